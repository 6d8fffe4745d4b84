"""The compile stage of a layout kernel: a config becomes a binary, and a binary a program.

A binary is a line of JSON with the config's choices, and then what `ahead` makes. The timing
process reads the choices there and not from its config, so equal binaries are timed once.
"""

import json
from typing import Any

import jax

from tilewright_core.values import Config, canonical, digest
from tilewright_worker.backends.jax import ahead
from tilewright_worker.backends.xla.fingerprint import fingerprint
from tilewright_worker.backends.xla.program import Program
from tilewright_worker.backends.xla.sites import DEFAULT, OPTION

_KEPT_BYTES = 64 * 2**20


class Stage:
    """One program's. Both directions raise `LayoutError` for a layout that XLA drops."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._made: dict[str, bytes] = {}

    def compile(self, config: Config, device: Any) -> bytes:
        """Configs that XLA compiles to one program get the binary of the first of them.

        Their own executables would differ, in names and source locations.
        """
        program = self.program
        binary, compiled = ahead.compile_on(
            device, program.jitted(config, device), *program.arguments
        )
        program.verify(compiled, config)
        # Options may change the machine code and leave the HLO as it is.
        options = {name: value for name, value in config.items() if name.startswith(OPTION)}
        key = digest([fingerprint(compiled), _chosen(options)])
        binary = self._made[key] = self._made.pop(key, b"") or uncompiled(config) + binary
        while sum(map(len, self._made.values())) > _KEPT_BYTES:
            del self._made[next(iter(self._made))]
        return binary

    def load(self, binary: bytes) -> Any:
        """The `jax.stages.Compiled`. It is compiled and checked here if no builder could."""
        choices, _, executable = binary.partition(b"\n")
        program, config, device = self.program, json.loads(choices), jax.local_devices()[0]
        if executable:
            traced = program.jitted(config, device).trace(*program.arguments)
            if compiled := ahead.restore(executable, traced, program.arguments):
                return compiled
        return program.compile(config, device)


def uncompiled(config: Config) -> bytes:
    """A binary that leaves the compiling to the process that loads it."""
    return canonical(_chosen(config)).encode() + b"\n"


def _chosen(config: Config) -> dict[str, Any]:
    return {name: value for name, value in config.items() if value != DEFAULT}

"""The compile stage of a layout kernel: a config becomes a binary, and a binary a program.

A binary is a line that identifies the compiled program, a line of JSON with the config's choices,
and then what `ahead` makes. The timing process reads the choices there and not from its config, so
configs with one identity are timed once.
"""

import json
from typing import Any

import jax

from tilewright_core.values import Config, canonical, digest
from tilewright_worker.frontends.jax import ahead
from tilewright_worker.frontends.xla.fingerprint import fingerprint
from tilewright_worker.frontends.xla.program import Program
from tilewright_worker.frontends.xla.sites import DEFAULT, OPTION
from tilewright_worker.sandbox.binaries import IDENTITY


class Stage:
    """One program's. Both directions raise `LayoutError` for a layout that XLA drops."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def compile(self, config: Config, device: Any) -> bytes:
        """Equal programs differ in names and source locations, so each says what it is."""
        program = self.program
        binary, compiled = ahead.compile_on(
            device, program.jitted(config, device), *program.arguments
        )
        program.verify(compiled, config)
        # Options may change the machine code and leave the HLO as it is.
        options = {name: value for name, value in config.items() if name.startswith(OPTION)}
        return _head(digest([fingerprint(compiled), _chosen(options)]), config) + binary

    def load(self, binary: bytes) -> Any:
        """The `jax.stages.Compiled`. It is compiled and checked here if no builder could."""
        _, choices, executable = binary.split(b"\n", 2)
        program, config, device = self.program, json.loads(choices), jax.local_devices()[0]
        if executable:
            traced = program.jitted(config, device).trace(*program.arguments)
            if compiled := ahead.restore(executable, traced, program.arguments):
                return compiled
        return program.compile(config, device)


def uncompiled(config: Config) -> bytes:
    """A binary that leaves the compiling to the process that loads it."""
    return _head(digest(_chosen(config)), config)


def _head(identity: str, config: Config) -> bytes:
    return IDENTITY + f"{identity}\n{canonical(_chosen(config))}\n".encode()


def _chosen(config: Config) -> dict[str, Any]:
    return {name: value for name, value in config.items() if value != DEFAULT}

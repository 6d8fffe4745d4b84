"""Tells whether XLA has compiled two configs to the same program."""

from typing import Any

from jaxlib import xla_client

from tilewright_core.values import digest
from tilewright_worker.frontends.xla.hlo_text import canonical_definition, with_names


def fingerprint(compiled: Any) -> str:
    """Of the optimized HLO with its schedule, layouts and backend settings, and without names."""
    options = xla_client.hlo.HloPrintOptions.canonical()
    options.print_backend_config = options.print_large_constants = True
    options.print_control_dependencies = True
    options.print_ids = False
    texts = (module.to_string(options) for module in compiled.runtime_executable().hlo_modules())
    # The module's own name ends at the first comma.
    return digest([_with_constants_inline(text.partition(",")[2]) for text in texts])


def _with_constants_inline(text: str) -> list[str]:
    """Constants take no time, and their place in the schedule varies between equal programs."""
    lines: list[str] = []
    # Each computation numbers its instructions from 0, and a called one is indented further.
    scopes: dict[int, dict[str, str]] = {}
    for line in text.splitlines():
        scope = scopes.setdefault(len(line) - len(line.lstrip()), {})
        if defined := canonical_definition(line):
            name, root, constant = defined
            scope[name] = digest(constant) if constant else f"line{len(lines)}"
            if constant and not root:
                continue
        lines.append(with_names(line, scope))
    return lines

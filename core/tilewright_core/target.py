"""Where a kernel runs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from tilewright_core.errors import InputError
from tilewright_core.values import digest

DEVICE_KINDS = ("tpu", "cuda", "hip", "cpu")
_ARCHES = {
    "cuda": r"(?:sm_?)?(\d{1,2}\.?\d)a?",
    "hip": r"(gfx[0-9a-f]{3,4})",
    "tpu": r"(v4|v5e|v5p|v6e|v7x)",
    "cpu": r"(|avx512|avx2|neon|generic)",
}


@dataclass(frozen=True)
class Target:
    """A device model with the software that builds for it. Times compare only within one."""

    kind: str
    """`cpu`, `cuda`, `hip` or `tpu`."""
    device: str = ""
    """The model's name, such as `NVIDIA H100 80GB HBM3`."""
    toolchain: str = ""
    """Compiler and library versions, ending in a fingerprint of the actual programs."""
    arch: str = ""
    """`avx512`, `avx2`, `neon` or `generic` on a CPU; `90`, `gfx942` or `v5e` on the others."""

    @classmethod
    def parse(cls, text: str) -> "Target":
        """Reads `cuda:90`, `hip:gfx942`, `tpu:v5e` or `cpu`."""
        kind, _, arch = text.strip().lower().partition(":")
        if kind not in _ARCHES or not (match := re.fullmatch(_ARCHES[kind], arch)):
            raise InputError(
                f"{text!r} is not a target. Write cuda:90, hip:gfx942, cpu, or tpu: with v4, v5e, "
                "v5p, v6e or v7x."
            )
        return cls(kind, arch=match[1].replace(".", ""))


def key_of(target: Target) -> str:
    """What ties a trial to the workers that may run it."""
    return _key(target.kind, target.device, target.toolchain)


@lru_cache(maxsize=1024)
def _key(*parts: str) -> str:
    return digest(parts)


def matching(devices: Iterable[tuple[str, str]], wanted: str) -> list[str]:
    """Of (kind, model) pairs, the models that `--device` names: by kind, whole name or part."""
    known, wanted = sorted(set(devices), key=lambda pair: pair[1]), wanted.casefold()
    found = (
        [model for kind, model in known if wanted and kind == wanted]
        or [model for _, model in known if wanted and model.casefold() == wanted]
        or [model for _, model in known if wanted in model.casefold()]
    )
    return list(dict.fromkeys(found))

"""Imports a kernel, and reads its declaration as data."""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import math
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np

from tilewright_core import constraint
from tilewright_core.blob import MAX_BLOB_BYTES
from tilewright_core.codec import to_data
from tilewright_core.errors import InputError, suggestion
from tilewright_core.garbage import collected_rarely
from tilewright_core.kernel import Kernel, default_for, program_of, rivals_for, space_for
from tilewright_core.target import Target
from tilewright_core.trial import ShapeDescription
from tilewright_core.values import Config, Shape, canonical, digest, format_values
from tilewright_worker.child.blame import CheckedShape, on_the_kernel
from tilewright_worker.child.shape_keys import respelt
from tilewright_worker.frontends.gpu.drawing import outlined
from tilewright_worker.kernels import FORMS, KERNELS, version_of
from tilewright_worker.sandbox.agreement import Declared

_MAX_PROGRAM_BYTES = MAX_BLOB_BYTES - 2**20
"""Whatever is stored beside it, a program then fits a blob."""


def load_file(path: Path, function: str) -> Kernel:
    sys.path.insert(0, str(path.parent))
    # A file called `select.py` must not take the place of the module that is already loaded.
    name = path.stem if path.stem not in sys.modules else "tilewright_kernel"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with on_the_kernel(f"Importing {path.name}"), collected_rarely():
        loader.exec_module(module)
    kernels = {key: value for key, value in vars(module).items() if isinstance(value, Kernel)}
    if function in kernels:
        return kernels[function]
    listed = f" Its kernels: {', '.join(kernels)}." if kernels else ""
    if function in vars(module):
        jitted = type(vars(module)[function]).__module__.startswith("triton.")
        how = "a function that launches it with @twt.kernel" if jitted else "it with @tw.kernel"
        raise InputError(
            f"{path.name} does not declare {function} as a kernel: decorate {how}.{listed}"
        )
    raise InputError(
        f"{path.name} has no kernel called {function!r}.{suggestion(function, kernels) or listed}"
    )


def load_built_in(name: str, kind: str = "") -> tuple[Kernel, str]:
    """A built-in or installed kernel, and its version: for the latter, a hash of its files.

    `kind` is that of the device that it is for.
    """
    if name not in KERNELS:
        known = list(KERNELS)
        raise InputError(
            f"This worker has no built-in or installed kernel {name!r}."
            f"{suggestion(name, known)} It has {', '.join(known)}."
        )
    place = FORMS[name, kind][0] if (name, kind) in FORMS else KERNELS.place(name)
    module_name, _, attribute = place.partition(":")
    with on_the_kernel(f"Importing {name}"), collected_rarely():
        module = importlib.import_module(module_name)
    kernel: object = module
    for key in attribute.split("."):
        kernel = getattr(kernel, key, None)
    if not isinstance(kernel, Kernel):
        raise InputError(
            f"The entry point {name} in {KERNELS.group} names {place}, which is not a kernel. "
            "Point it to a function decorated with @tw.kernel, as module:function."
        )
    if name in KERNELS.built_in:
        return kernel, version_of(name, kind)
    hashes = [hashlib.sha256(file.read_bytes()).hexdigest() for file in _source_files(module)]
    # Results are stored under the name that was asked for, so that `best` finds them by it.
    return replace(kernel, name=name), digest(hashes)


def _source_files(module: ModuleType) -> list[Path]:
    """A module in a package counts with that package, where its helpers and C sources lie."""
    folders = getattr(sys.modules.get(module.__package__ or ""), "__path__", [])
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.*"))]
    files = files or [Path(module.__file__ or "")]
    found = [file for file in files if file.is_file() and "__pycache__" not in file.parts]
    if not found:
        raise InputError(f"{module.__name__} has no files to take a version from; unzip it.")
    return found


def describe_shapes(
    kernel: Kernel, shapes: Sequence[Shape], target: Target, programs: bool = False
) -> tuple[ShapeDescription, ...]:
    """Fills in defaults, and respells keys that differ from the kernel's only in letter case."""
    spelling = {key.casefold(): key for key in kernel.shape_defaults}
    if not callable(kernel.constraints) and not callable(kernel.space):
        texts = [text for text in kernel.constraints if isinstance(text, str) and len(text) > 1]
        if isinstance(kernel.active, Mapping):
            texts += [text for text in kernel.active.values() if isinstance(text, str)]
        names = {name for text in texts for name in constraint.parse(text).names}
        spelling |= {name.casefold(): name for name in names if name not in kernel.space}
    probed: set[frozenset[str]] = set()
    described = []
    program_bytes = 0
    describe = partial(_describe, kernel, target=target, probed=probed)
    for given in shapes:
        shape, description = respelt(given, kernel.shape_defaults, spelling, describe)
        described.append(description)
        if programs and (describe_program := program_of(kernel)):
            with on_the_kernel("Reading the kernel's program"):
                program = describe_program(shape, target)
            described[-1] = replace(described[-1], program=program)
            program_bytes += len(canonical(to_data(program)))
            if program_bytes > _MAX_PROGRAM_BYTES:
                raise InputError(
                    f"A model is shown at most {_MAX_PROGRAM_BYTES >> 20} MiB of HLO text for all "
                    "of a job's shapes. Tune fewer at a time, or leave the model out."
                )
    return tuple(described)


def _describe(
    kernel: Kernel, shape: CheckedShape, target: Target, probed: set[frozenset[str]]
) -> ShapeDescription:
    if isinstance(dtype := dict(shape).get("dtype"), str) and re.fullmatch(r"fp(16|32|64)", dtype):
        raise InputError(f"Write dtype={dtype} as NumPy does: dtype=float{dtype[2:]}.")
    with on_the_kernel("Reading the kernel's space"):
        space = space_for(kernel, shape, target)
        default = default_for(kernel, shape, target, space)
        rivals = rivals_for(kernel, shape, target, space, default)
    if frozenset(shape) not in probed:
        # One call for each set of keys finds a missing one before any trial is spent.
        with on_the_kernel("The kernel's inputs()"):
            if target.kind in ("cuda", "hip"):
                outlined(kernel.inputs, shape)
            else:
                kernel.inputs(shape, np.random.default_rng(0))
        probed.add(frozenset(shape))
    flops, moved = _counted("flops", kernel.flops, shape), _counted("bytes", kernel.bytes, shape)
    return ShapeDescription(space, default, flops, bytes=moved, rivals=rivals)


def default_of(kernel: Kernel, shape: Shape, target: Target) -> Config:
    with on_the_kernel("Reading the kernel's space"):
        checked = CheckedShape(shape)
        return default_for(kernel, checked, target, space_for(kernel, checked, target))


def defaults_of(kernel: Kernel, shape: Shape, target: Target) -> list[Config]:
    """The default and, if that is only the first of an autotuner's list, the rest of the list."""
    with on_the_kernel("Reading the kernel's space"):
        checked = CheckedShape(shape)
        space = space_for(kernel, checked, target)
        default = default_for(kernel, checked, target, space)
        rivals = rivals_for(kernel, checked, target, space, default)
    return list(rivals.configs) if rivals and not rivals.picked else [default]


def declared(kernel: Kernel, shape: Shape, target: Target) -> Declared | None:
    """For comparing one process's reading with another's. None if it cannot be read here."""
    try:
        checked = CheckedShape(shape)
        space = space_for(kernel, checked, target)
        default = default_for(kernel, checked, target, space)
    except Exception:
        return None
    return {
        **{f"Values of {each.name}": list(each.values) for each in space.parameters},
        "The default": [format_values({name: value}) for name, value in default.items()],
        "Constraints": list(space.rules),
    }


def _counted(label: str, count: Callable[[Shape], float] | None, shape: Shape) -> float | None:
    with on_the_kernel(f"The kernel's {label}()"):
        amount = float(count(shape)) if count else 0.0
    return amount if 0 < amount < math.inf else None

"""What a KERNEL argument names: an installed kernel, a file's kernel, HLO, or a stored name."""

import ast
import inspect
import keyword
import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tilewright._workflows import foresight
from tilewright_core.answer import Query
from tilewright_core.bundle import MAX_BYTES, Bundle, SourceFile, gather_with_code
from tilewright_core.capture.folder import is_capture
from tilewright_core.errors import InputError, suggestion
from tilewright_core.files import read_past
from tilewright_core.kernel import Kernel
from tilewright_core.timing_modes import modes_named
from tilewright_core.values import Value, check_value, digest, storable
from tilewright_worker.kernels import KERNELS

HLO_SUFFIXES = (".hlo", ".txt", ".pb", ".mlir")
_HLO_KERNEL = "hlo_kernel.py"
_DECLARES = re.compile(r"(\w+\.)*(kernel|from_hlo|from_function)")


@dataclass(frozen=True)
class KernelSource:
    entry: str
    bundle: Bundle | None = None
    default_shapes: tuple[dict[str, Value], ...] = ()
    """What to tune when no shape is given: the empty shape, for HLO, which fixes its own sizes."""
    file: str = ""
    """As a request has it."""
    needs: frozenset[str] = frozenset()
    """What `foresight` takes it to need of a host."""
    is_hlo: bool = False
    """Its kernel file was written here, and is none of the user's."""

    @classmethod
    def of(cls, kernel: str | Kernel) -> "KernelSource":
        if isinstance(kernel, Kernel):
            return cls._declared(kernel)
        path, _, function = str(check_value(kernel, "The kernel's name")).rpartition(":")
        if path.endswith(".py") or (path and Path(path).is_file()):
            return cls._in_file(function, Path(path).expanduser())
        if kernel and is_capture(kernel):
            raise InputError(f"{kernel} is a capture, and this takes one kernel.")
        if kernel.endswith(HLO_SUFFIXES):
            return cls._of_hlo(Path(kernel).expanduser())
        if kernel.endswith(".py"):
            names = declared_in(Path(kernel).expanduser()) or ["my_kernel"]
            examples = " or ".join(f"{kernel}:{name}" for name in names[:5])
            raise InputError(f"Name the kernel in the file too, as in {examples}.")
        if path and os.path.isfile(f"{path}.py"):
            raise InputError(f"Give the file's whole name, as in {path}.py:{function}.")
        return cls._installed(kernel)

    @classmethod
    def _installed(cls, name: str) -> "KernelSource":
        return cls(name, needs=foresight.BUILT_IN_NEEDS.get(name, frozenset()))

    @classmethod
    def _declared(cls, kernel: Kernel) -> "KernelSource":
        if kernel.build.__module__.startswith("tilewright_worker.kernels."):
            return cls._installed(kernel.name)
        build = inspect.unwrap(kernel.build)
        scope = getattr(build, "declared_in", getattr(build, "__globals__", {}))
        names = [name for name, value in scope.items() if value is kernel]
        if not names or not Path(scope.get("__file__", "")).is_file():
            raise InputError(
                f"Workers import a kernel from its file, so declare {kernel.name} at the top level "
                "of a .py file, not in a notebook, a prompt or another function."
            )
        return cls._in_file(names[0], Path(scope["__file__"]))

    @classmethod
    def _in_file(cls, entry: str, path: Path) -> "KernelSource":
        bundle, code = gather_with_code(path, entry)
        programs = sorted({name for file, node in code if (name := _hlo_named_by(file, node))})
        held = {file.path for file in bundle.files}
        more = [
            SourceFile(name, _read(path.parent / name)) for name in programs if name not in held
        ]
        shapes: tuple[dict[str, Value], ...] = ({},) if programs else ()
        needs = foresight.needs_of(node for _, node in code)
        return cls(entry, Bundle((*bundle.files, *more)), shapes, _place(path), needs)

    @classmethod
    def _of_hlo(cls, path: Path) -> "KernelSource":
        """Writes the kernel file that the user would otherwise have to."""
        name = re.sub(r"\W", "_", path.name.partition(".")[0], flags=re.ASCII)
        if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("__"):
            name = f"hlo_{name}"
        text = (
            f"from tilewright import xla\n\n{name} = xla.from_hlo({path.name!r}, name={name!r})\n"
        )
        files = SourceFile(_HLO_KERNEL, text.encode()), SourceFile(path.name, _read(path))
        return cls(name, Bundle(files), ({},), _place(path), frozenset({"jax"}), is_hlo=True)

    def runnable_entry(self) -> str:
        if self.bundle or self.entry in KERNELS.built_in:
            return self.entry
        if self.entry not in (known := list(KERNELS)):
            if os.path.isdir(self.entry):
                raise InputError(
                    f"{self.entry} is a folder, and no capture. `tilewright capture` makes one."
                )
            if self.entry in declared_in(Path(f"{self.entry}.py")):
                raise InputError(f"Name the kernel's file too, as in {self.entry}.py:{self.entry}.")
            raise InputError(
                f"There is no built-in kernel {self.entry!r}, and no capture of that name here."
                f"{suggestion(self.entry, known)} "
                f"Give one of {', '.join(known)}, or your own as file.py:function."
            )
        return self.entry

    def sent_note(self) -> str:
        """Tells users which of their files have left their folder, if any have."""
        paths = [file.path for file in self.bundle.files] if self.bundle else []
        if self.is_hlo:
            paths.remove(_HLO_KERNEL)
        names = ", ".join(path if path.isprintable() else repr(path) for path in paths)
        hint = " (sources= adds others)" * (not self.is_hlo)
        return names and f"Sent to the store and the workers: {names}{hint}"

    def fetch(self, key: str) -> Bundle:
        assert self.bundle and self.bundle.address == key
        return self.bundle

    def query(self, shapes: Iterable[dict[str, Value]], device: str, timing: str = "") -> Query:
        version = self.bundle.version(self.entry) if self.bundle else ""
        check_value(device, "The device")
        if timing:
            modes_named(timing)
        return Query(self.entry, version, shapes=tuple(shapes), device=device, timing=timing)


def _place(path: Path) -> str:
    """In a git repository the path counts from its root, so that all clones agree."""
    path = path.resolve()
    root = next((folder for folder in path.parents if (folder / ".git").exists()), path.anchor)
    return digest(storable(str(path.relative_to(root))))


def declared_in(path: Path) -> list[str]:
    """The kernels that a file seems to declare, for hints. It is parsed and never run."""
    try:
        source = _read(path) if path.is_file() else b""
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source).body if b"tilewright" in source else []
    except (InputError, OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    names = []
    for statement in body:
        match statement:
            case ast.FunctionDef(name=name, decorator_list=[ast.Call(func=maker), *_]):
                pass
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=maker)):
                pass
            case _:
                continue
        if _DECLARES.fullmatch(ast.unparse(maker)):
            names.append(name)
    return names


def _hlo_named_by(file: str, call: ast.AST) -> str | None:
    """The path in a call of `from_hlo`, which may have any suffix."""
    if not (isinstance(call, ast.Call) and _is_from_hlo(call.func)):
        return None
    match [*call.args, *(k.value for k in call.keywords if k.arg == "path")]:
        case [ast.Constant(value=str() as text), *_]:
            return str(PurePosixPath(file).parent / text)
    raise InputError(
        f"{file}, line {call.lineno}: give from_hlo its path as a literal "
        "string, relative to this file, so that it can be sent to the workers."
    )


def _is_from_hlo(function: ast.expr) -> bool:
    match function:
        case ast.Attribute(ast.Name(id="xla") | ast.Attribute(attr="xla"), "from_hlo"):
            return True
    return isinstance(function, ast.Name) and function.id == "from_hlo"


def _read(path: Path) -> bytes:
    content = read_past(path, MAX_BYTES)
    if not content.strip():
        raise InputError(f"{path} is empty.")
    return content

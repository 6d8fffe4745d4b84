"""A jitted function as a module of its own, with the functions and constants that it uses.

The text is what identifies a captured kernel, and what a worker runs where it cannot import the
original. It leaves out comments, and the decorators that only choose a launch's values. This runs
inside the user's program, so it imports nothing heavy, and tells Triton's types by their names.
"""

import ast
import builtins
import enum
import inspect
import math
import sys
import textwrap
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import PurePath
from types import ModuleType
from typing import Any

from tilewright_core.bundle import Bundle, SourceFile
from tilewright_core.capture.kernels import TritonKernel
from tilewright_core.capture.launch import JitOrigin
from tilewright_core.errors import InputError
from tilewright_core.values import Value

ENTRY = "kernel"
_JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
_JITTED = {"JITFunction", "InterpretedFunction"}
_BUILT_IN = frozenset(vars(builtins))
_MISSING = object()


@dataclass(frozen=True)
class JitSource:
    module: str
    name: str
    """Its qualified name in that module."""
    installed: bool
    """Whether importing that module is safe, and gives this function under that name."""
    text: str
    problem: str = ""
    """Why the text does not run, if it does not."""

    @classmethod
    def of(cls, origin: JitOrigin) -> "JitSource":
        given: dict[str, Any] = origin.source
        if {name: type(value) for name, value in given.items()} != cls.__annotations__:
            raise InputError(f"The capture's source of {origin.qualname:.100} is damaged.")
        return cls(**given)


def describe(jit: Any) -> dict[str, Value]:
    """The fields of its `JitSource`."""
    function, writer = jit.fn, _ModuleWriter()
    writer.define(jit, function.__name__)
    module = sys.modules.get(function.__module__)
    folders = PurePath(getattr(module, "__file__", None) or "").parts
    installed = (
        function.__module__ not in ("__main__", "__mp_main__")
        and not {"site-packages", "dist-packages"}.isdisjoint(folders)
        and getattr(find(module, function.__qualname__), "fn", None) is function
    )
    text, problem = "\n".join(writer.lines) + "\n", next(iter(writer.problems), "")
    return asdict(JitSource(function.__module__, function.__qualname__, installed, text, problem))


def find(module: object, name: str) -> Any:
    """The jitted function of that name, from under its other decorators, or None."""
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    for _ in range(16):
        if found is None or _kinds(found) & _JITTED:
            return found
        found = getattr(found, "fn", None) or getattr(found, "__wrapped__", None)
    return None


def bundle(kernel: TritonKernel) -> tuple[str, Bundle]:
    """The entry and the file of a kernel that replays the launches in its private files."""
    source = JitSource.of(kernel.origin)
    if not source.installed:  # Moving or renaming a script does not make a new version.
        source = replace(source, module="", name=source.name.rpartition(".")[2])
    fields = "".join(f"    {key}={value!a},\n" for key, value in asdict(source).items())
    text = (
        "from tilewright_core.capture.source import JitSource\n"
        "from tilewright_worker.frontends.triton import replay\n\n"
        f"source = JitSource(\n{fields})\n"
        f"{ENTRY} = replay.kernel({kernel.name!a}, source, __file__)\n"
    )
    return ENTRY, Bundle((SourceFile("captured_kernel.py", text.encode()),))


def _kinds(value: object) -> set[str]:
    return {kind.__name__ for kind in type(value).__mro__ if kind.__module__.startswith("triton.")}


def _is_everywhere(module: str) -> bool:
    """Whether every worker has it, so that it is imported and not copied."""
    top = module.partition(".")[0]
    return top in ("triton", "torch") or top in sys.stdlib_module_names


class _ModuleWriter:
    """Gives each value one global name, since those of several modules may clash."""

    def __init__(self) -> None:
        # The interpreter patches the language through the globals of the function that it runs.
        self.lines = ["import triton", "import triton.language as tl"]
        self.problems: list[str] = []
        self._values: dict[str, Any] = {
            "triton": sys.modules["triton"],
            "tl": sys.modules["triton.language"],
        }

    def define(self, value: Any, wanted: str, avoid: frozenset[str] = frozenset()) -> str:
        """The name that the value has in the module: `wanted`, unless that means another."""
        name, count = wanted, 1
        while name in avoid or self._values.get(name, value) is not value:
            name = f"{wanted}_{(count := count + 1)}"
        if name not in self._values:
            self._values[name] = value
            self.lines.append(self._statement(value, name))
        return name

    def _statement(self, value: Any, name: str) -> str:
        if isinstance(value, ModuleType):
            if not _is_everywhere(value.__name__):
                self.problems.append(f"it uses the module {value.__name__} as a value")
            return f"import {value.__name__} as {name}"
        code = value.fn if _kinds(value) & {*_JITTED, "ConstexprFunction"} else value
        if not (inspect.isroutine(code) or inspect.isclass(code)):
            return f"{name} = {self.expression(value)}"
        if _is_everywhere(code.__module__ or "") and code.__qualname__.isidentifier():
            return f"from {code.__module__} import {code.__qualname__} as {name}"
        try:
            return self._definition(value, code, name)
        except (OSError, TypeError, SyntaxError, ValueError):
            if fields := getattr(code, "_fields", None):
                maker = self.define(sys.modules["collections"], "collections")
                return f"{name} = {maker}.namedtuple({code.__name__!r}, {fields!r})"
            self.problems.append(f"the source of {code.__name__} cannot be read")
            return f"{name} = None"

    def _definition(self, value: Any, code: Any, name: str) -> str:
        # Some libraries write a jitted function's source themselves.
        text = getattr(value, "src", None) if "JITCallable" in _kinds(value) else None
        text = text or inspect.getsource(code)
        # A docstring or a comment at the margin would defeat dedenting.
        node: Any = ast.parse(f"if 1:\n{textwrap.indent(text, ' ')}").body[0]
        if not isinstance(node := node.body[0], ast.FunctionDef | ast.ClassDef):
            raise ValueError
        if ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
        if isinstance(node, ast.ClassDef):
            _Renamer(self, node, vars(sys.modules[code.__module__])).visit(node)
            node.name = name
            return ast.unparse(node)
        if code is not value or code.__name__ == node.name:
            node.decorator_list = []
        cells = zip(code.__code__.co_freevars, code.__closure__ or (), strict=True)
        scope = code.__globals__ | {key: cell.cell_contents for key, cell in cells}
        # These were worked out when it was defined, from variables that may have gone since.
        node.args.defaults, node.returns = [], None
        _Renamer(self, node, scope).visit(node)
        node.args.defaults = [
            ast.parse(self.expression(default), mode="eval").body
            for default in code.__defaults__ or ()
        ]
        node.name = name
        return self._decorator(value) + ast.unparse(node)

    def _decorator(self, value: Any) -> str:
        if not _kinds(value) & _JITTED:
            return "@triton.constexpr_function\n" * ("ConstexprFunction" in _kinds(value))
        given = getattr(value, "kwargs", vars(value))
        options = [f"{key}={self.expression(given[key])}" for key in _JIT_OPTIONS if given.get(key)]
        maker = "triton"
        if "GluonJITFunction" in _kinds(value):
            maker = self.define(sys.modules["triton.experimental.gluon"], "gluon")
        return f"@{maker}.jit({', '.join(options)})\n"

    def expression(self, value: Any) -> str:
        kinds = _kinds(value)
        if isinstance(value, enum.Enum):
            return f"{self.define(type(value), type(value).__name__)}[{value.name!r}]"
        if isinstance(value, float):
            return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
        if value is None or type(value) in (bool, int, str, bytes):
            return repr(value)
        if "constexpr" in kinds:
            return f"tl.constexpr({self.expression(value.value)})"
        if "pointer_type" in kinds:
            return f"tl.pointer_type({self.expression(value.element_ty)})"
        if "dtype" in kinds:
            return repr(value)
        if isinstance(value, dict):
            pairs = (f"{self.expression(k)}: {self.expression(v)}" for k, v in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, tuple | list) or "tuple" in kinds:
            items = "".join(f"{self.expression(item)}, " for item in value)
            if hasattr(value, "_fields"):
                return f"{self.define(type(value), type(value).__name__)}({items})"
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
            return self.expression(value.item())
        code = value.fn if kinds & {*_JITTED, "ConstexprFunction"} else value
        if (inspect.isroutine(code) or inspect.isclass(code)) and code.__name__.isidentifier():
            return self.define(value, code.__name__)
        self.problems.append(f"it uses a {type(value).__name__}, which cannot be written out")
        return "None"


class _Renamer(ast.NodeTransformer):
    """Has each global that a definition reads defined, and calls it by the name that it got."""

    def __init__(self, writer: _ModuleWriter, root: ast.AST, scope: dict[str, Any]) -> None:
        self._writer, self._scope = writer, scope
        self._locals = frozenset(
            node.arg if isinstance(node, ast.arg) else node.id
            for node in ast.walk(root)
            if isinstance(node, ast.arg)
            or (isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load))
        )

    def _value(self, node: ast.AST) -> Any:
        """That of a global, or of an attribute of a module that is not imported."""
        if isinstance(node, ast.Name) and node.id not in self._locals:
            return self._scope.get(node.id, _MISSING)
        if isinstance(node, ast.Attribute):
            owner = self._value(node.value)
            if isinstance(owner, ModuleType) and not _is_everywhere(owner.__name__):
                with suppress(AttributeError):
                    return getattr(owner, node.attr)
        return _MISSING

    def visit(self, node: ast.AST) -> Any:
        if (value := self._value(node)) is _MISSING:
            return super().visit(node)
        wanted = node.id if isinstance(node, ast.Name) else vars(node)["attr"]
        return ast.Name(self._writer.define(value, wanted, self._locals | _BUILT_IN), ast.Load())

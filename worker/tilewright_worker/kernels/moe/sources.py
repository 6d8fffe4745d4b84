"""Runs single definitions of an installed package, without importing the package.

Importing vLLM or SGLang takes a GPU, their compiled extensions and a hundred other packages, and
a builder has no GPU. Their Triton kernels, launchers and config look-ups need none of that. So a
top-level statement of a module is run only once a name that it binds is needed, and the few names
that would ask the device or the server are given from outside.
"""

import __future__

import ast
import builtins
import copy
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tilewright_core.errors import InputError
from tilewright_worker.sandbox.faults import HostError


def folder_of(package: str) -> Path | None:
    """Looking for it is also what makes its code a part of each result's identity."""
    spec = importlib.util.find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else None


class PackageSources:
    def __init__(self, package: str, given: Mapping[str, Any]) -> None:
        """A name in `given` has that value in every module."""
        if not (folder := folder_of(package)):
            raise HostError(f"{package} is not installed. Its own MoE kernel is what is tuned.")
        self.package, self.given, self._root = package, given, folder.parent
        self.builtins = vars(builtins) | {"__import__": self._import}
        self._modules: dict[str, _LazyModule] = {}

    def first(self, *names: str) -> Any:
        """The first of these modules that exists, since releases move them."""
        for name in names:
            if module := self.module(f"{self.package}.{name}"):
                return module
        raise InputError(f"This release of {self.package} has no module {names[0]}.")

    def module(self, name: str) -> "_LazyModule | None":
        base = self._root.joinpath(*name.split("."))
        for path in (base / "__init__.py", base.with_suffix(".py"), base):
            if name not in self._modules and path.exists():
                self._modules[name] = _LazyModule(_Globals(self, name, path))
        return self._modules.get(name)

    def _import(
        self, name: str, scope: Any = None, _: Any = None, names: Sequence[str] = (), level: int = 0
    ) -> Any:
        if level:
            name = importlib.util.resolve_name("." * level + name, scope["__package__"])
        if name.partition(".")[0] != self.package:
            return builtins.__import__(name, fromlist=names)
        if not (module := self.module(name)):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return module if names else self.module(self.package)


class _Globals(dict[str, Any]):
    """Python asks `__missing__` for a global that is not there."""

    def __init__(self, sources: PackageSources, name: str, path: Path) -> None:
        is_package = path.name == "__init__.py" or path.is_dir()
        package = name if is_package else name.rpartition(".")[0]
        super().__init__(
            __name__=name, __package__=package, __file__=str(path), __builtins__=sources.builtins
        )
        self.sources, self._path = sources, path
        self._waiting: dict[str, list[ast.stmt]] | None = None

    def __missing__(self, name: str) -> Any:
        if not self.has(name):
            raise KeyError(name)
        return self[name]

    def has(self, name: str) -> bool:
        """Runs the statements that bind it, unless that is done."""
        if name not in self and name in self.sources.given:
            self[name] = self.sources.given[name]
        if name not in self:
            for statement in self._statements().pop(name, ()):
                self._run(statement)
        return name in self

    def _statements(self) -> dict[str, list[ast.stmt]]:
        if self._waiting is None:
            self._waiting = {}
            tree = ast.parse(b"" if self._path.is_dir() else self._path.read_bytes())
            for statement in (one for whole in tree.body for one in _apart(whole)):
                for name in set(_bound(statement)):
                    self._waiting.setdefault(name, []).append(statement)
        return self._waiting

    def _run(self, statement: ast.stmt) -> None:
        flags = __future__.annotations.compiler_flag
        code = compile(ast.Module([statement], []), self._path, "exec", flags, dont_inherit=True)
        # A class's body and Triton read globals in ways that pass `__missing__` by.
        for part in statement.body if isinstance(statement, ast.ClassDef) else ():
            if isinstance(part, ast.FunctionDef):
                self._load_names_in(*part.decorator_list, *part.args.defaults)
            else:
                self._load_names_in(part)
        exec(code, self)
        decorators = getattr(statement, "decorator_list", ())
        if any("triton.jit" in ast.unparse(decorator) for decorator in decorators):
            self._load_names_in(statement)

    def _load_names_in(self, *trees: ast.AST) -> None:
        for node in (node for tree in trees for node in ast.walk(tree)):
            if isinstance(node, ast.Name):
                self.has(node.id)


class _LazyModule:
    def __init__(self, scope: _Globals) -> None:
        self._scope = scope

    def __getattr__(self, name: str) -> Any:
        scope = self._scope
        if scope.has(name):
            return scope[name]
        if inner := scope.sources.module(f"{scope['__name__']}.{name}"):
            return inner
        if not name.startswith("__") and scope.has("__getattr__"):
            return scope["__getattr__"](name)
        raise AttributeError(f"{scope['__name__']} has no {name} in this release")


def _apart(statement: ast.stmt) -> Iterator[ast.stmt]:
    """An import of several names, as one import for each."""
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        yield statement
        return
    for alias in statement.names:
        one = copy.copy(statement)
        one.names = [alias]
        yield one


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)

"""Reads from a kernel's source which of its arguments it may read and write.

It errs one way: a pointer that reaches code that cannot be followed is both read and written.
"""

import ast
import builtins
import inspect
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

_READS = {"load", "load_tensor_descriptor", "gather"}
_WRITES = {"store", "store_tensor_descriptor", "scatter"}
_OPAQUE = {"inline_asm_elementwise", "extern_elementwise"}
_NO_POINTER = {"dtype", "type", "shape", "block_shape", "numel"}


@dataclass
class Access:
    tree: ast.FunctionDef
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)
    returns: set[str] = field(default_factory=set)
    helpers: list[ast.FunctionDef] = field(default_factory=list)
    """The jitted functions under it, outside Triton's own library."""
    followed: bool = True
    """Whether all that it calls could be read."""

    def nodes(self) -> Iterator[ast.AST]:
        for tree in (self.tree, *self.helpers):
            for statement in tree.body:
                yield from ast.walk(statement)

    def words(self) -> set[str]:
        """Every name and attribute in it and its helpers."""
        return set(filter(None, map(last_name, self.nodes())))


_known: dict[Any, Access] = {}


def last_name(node: ast.AST) -> str:
    """`load` of `tl.load`."""
    return node.id if isinstance(node, ast.Name) else str(getattr(node, "attr", ""))


def access_of(jit: Any) -> Access:
    if jit.fn not in _known:
        _known[jit.fn] = _PointerFlow(jit, ()).access
    return _known[jit.fn]


def _parse(jit: Any) -> ast.FunctionDef:
    text = getattr(jit, "src", None) or inspect.getsource(jit.fn)
    # A comment or a docstring at the margin would defeat dedenting.
    module = ast.parse(f"if 1:\n{textwrap.indent(text, ' ')}")
    return next(node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))


class _PointerFlow:
    """Follows each argument into the variables that may point where it does."""

    def __init__(self, jit: Any, callers: tuple[Any, ...]) -> None:
        function, self._callers = jit.fn, (*callers, jit.fn)
        self.access = Access(tree := _parse(jit))
        self._scope = dict(function.__globals__)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):
                self._scope[name] = cell.cell_contents
        for name in function.__code__.co_varnames:
            self._scope.pop(name, None)
        self._origins = defaultdict(set, {name: {name} for name in _parameters(tree)})
        size = -1
        while size < (size := sum(map(len, self._origins.values()))):
            for statement in tree.body:
                self._visit(statement)

    def _visit(self, node: ast.AST | None) -> set[str]:
        """The arguments that an expression may point into."""
        match node:
            case None:
                return set()
            case ast.Name(id=name):
                return set(self._origins.get(name, ()))
            case ast.Attribute(attr=name) if name in _NO_POINTER:
                return set()
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._assign(target, value)
            case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr():
                self._assign(node.target, node.value)
            case ast.For() | ast.comprehension():
                self._assign(node.target, node.iter)
                for child in ast.iter_child_nodes(node):
                    self._visit(child)
            case ast.Return(value=value):
                self.access.returns |= self._visit(value)
            case ast.Call():
                return self._call(node)
            case _:
                found = set().union(*map(self._visit, ast.iter_child_nodes(node)))
                return set() if isinstance(node, ast.Compare) else found
        return set()

    def _assign(self, target: ast.expr, value: ast.expr | None) -> None:
        pairs = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
        if pairs and len(vars(target)["elts"]) == len(vars(value)["elts"]):
            for one, other in zip(vars(target)["elts"], vars(value)["elts"], strict=True):
                self._assign(one, other)
            return
        origins = self._visit(value)
        for node in ast.walk(target):
            if isinstance(node, ast.Name):
                self._origins[node.id] |= origins

    def _call(self, call: ast.Call) -> set[str]:
        name, callee, access = last_name(call.func), self._resolved(call.func), self.access
        given = [self._visit(argument) for argument in call.args]
        named = {keyword.arg: self._visit(keyword.value) for keyword in call.keywords}
        is_method = callee is None and isinstance(call.func, ast.Attribute)
        if is_method:
            given.insert(0, self._visit(vars(call.func)["value"]))
        everything = set().union(*given, *named.values())
        home = str(getattr(getattr(callee, "fn", callee), "__module__", ""))
        if is_method:
            is_tritons = hasattr(_language().tensor, name) or name in _READS | _WRITES
        else:
            is_tritons = home.startswith("triton.") and "gluon" not in home
        if (is_tritons or is_method) and name.startswith("atomic_"):
            access.reads |= given[0] if given else everything
            access.writes |= given[0] if given else everything
        elif is_tritons and name in _READS | _WRITES:
            pointer = given[0] if given else named.get("pointer", everything)
            (access.reads if name in _READS else access.writes).update(pointer)
        elif (is_tritons and name not in _OPAQUE) or self._is_plain(call.func, callee):
            return everything
        elif inner := self._helper(callee, call):
            passed = dict(zip(_parameters(inner.tree), given, strict=False)) | named
            access.reads.update(*(passed.get(one, ()) for one in inner.reads))
            access.writes.update(*(passed.get(one, ()) for one in inner.writes))
            return set().union(*(passed.get(one, ()) for one in inner.returns))
        else:
            access.reads |= everything
            access.writes |= everything
            access.followed = False
            return everything
        return set()

    def _is_plain(self, node: ast.expr, callee: Any) -> bool:
        """Such as `range`, `min`, or a function of constants."""
        if callee is None:
            return isinstance(node, ast.Name) and node.id in vars(builtins)
        return type(callee).__name__ == "ConstexprFunction" or inspect.isbuiltin(callee)

    def _helper(self, callee: Any, call: ast.Call) -> Access | None:
        function = getattr(callee, "fn", None)
        spread = any(isinstance(one, ast.Starred) for one in call.args)
        if not inspect.isfunction(function) or function in self._callers or spread:
            return None
        if function.__code__.co_flags & inspect.CO_VARARGS:
            return None
        if function not in _known:
            _known[function] = _PointerFlow(callee, self._callers).access
        inner = _known[function]
        self.access.followed &= inner.followed
        self.access.helpers += [
            tree for tree in (inner.tree, *inner.helpers) if tree not in self.access.helpers
        ]
        return inner

    def _resolved(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            found: Any = self._scope.get(node.id)
            return found.value if type(found).__name__ == "constexpr" else found
        if isinstance(node, ast.Attribute) and isinstance(
            owner := self._resolved(node.value), ModuleType
        ):
            return getattr(owner, node.attr, None)
        return None


def _language() -> Any:
    return sys.modules["triton.language"]


def _parameters(tree: ast.FunctionDef) -> list[str]:
    return [one.arg for one in (*tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs)]

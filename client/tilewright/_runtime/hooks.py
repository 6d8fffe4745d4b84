"""Changes a package as the program imports it, and shows Triton's launches to a watcher."""

import functools
import importlib.util
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Watcher = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], None]
"""Takes the kernel, the grid, and the launch's other positional and keyword arguments."""

_said: set[str] = set()


def say(text: str) -> None:
    """One line on standard error, once in a process. A closed stream is no reason to stop."""
    if text not in _said:
        _said.add(text)
        with suppress(Exception):
            sys.stderr.write(f"tilewright: {text}\n")
            sys.stderr.flush()


def after_import(name: str, then: Callable[[], None]) -> None:
    """Calls `then` once the program has imported the module: now, if it has. Never raises."""

    def guarded() -> None:
        try:
            then()
        except Exception as error:
            say(f"{name} is left as it is: {type(error).__name__}: {error}")

    if name in sys.modules:
        guarded()
    else:
        sys.meta_path.insert(0, _ImportWatch(name, guarded))


class _ImportWatch:
    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name, self._then, self._finding, self._done = name, then, threading.local(), False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._done or getattr(self._finding, "now", False):
            return None
        self._finding.now = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.now = False
        if spec and spec.loader and spec.origin:
            execute = spec.loader.exec_module

            def execute_and_change(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name and not self._done:  # A zip file has one loader for all.
                    self._done = True
                    self._then()

            vars(spec.loader)["exec_module"] = execute_and_change
        return spec


def on_jit_classes(change: Callable[[Any], None]) -> None:
    """Calls `change` with each class that `triton.jit` makes, as Triton comes to define it."""
    modules = sys.modules
    after_import("triton", lambda: change(modules["triton.runtime.jit"].JITFunction))
    interpreter = "triton.runtime.interpreter"
    after_import(interpreter, lambda: change(modules[interpreter].InterpretedFunction))


class _Launching(threading.local):
    hidden = False
    """Whether this thread's launches are an autotuner's own, or have a winner."""


launching = _Launching()
watchers: list[Watcher] = []
on_tuned: list[Callable[[str, dict[str, Any]], None]] = []
"""Each gets a built-in name or `file.py:function`, and the shape, at every call of `tw.tuned`
that has no winner."""


def unwatched(run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    before, launching.hidden = launching.hidden, True
    try:
        return run(*args, **kwargs)
    finally:
        launching.hidden = before


def watch_launches(watcher: Watcher) -> None:
    """Calls `watcher` once before each launch of a Triton kernel, unless a winner is applied to it.

    For an autotuned kernel it gets the `Autotuner`, with what any wrappers outside it have added,
    and none of the launches that the autotuner makes. For a plain one it gets the jit function,
    with what its heuristics have added. Warm-ups are not launches. If the watcher raises, that is
    said, and the launch goes on.
    """

    def wrap(kind: Any) -> None:
        run = kind.run

        @functools.wraps(run)
        def watched(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            if launching.hidden or kwargs.get("warmup"):
                return run(self, *args, **kwargs)
            launching.hidden = True
            try:
                try:
                    own = {k: v for k, v in kwargs.items() if k not in ("grid", "warmup")}
                    watcher(self, kwargs.get("grid"), args, own)
                except Exception as error:
                    say(f"a launch was not recorded: {type(error).__name__}: {error}")
                return run(self, *args, **kwargs)
            finally:
                launching.hidden = False

        kind.run = watched

    watchers.append(watcher)
    on_jit_classes(wrap)
    after_import("triton", lambda: wrap(sys.modules["triton.runtime"].Autotuner))

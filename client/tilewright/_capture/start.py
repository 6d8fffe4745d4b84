"""What each Python process of a captured program runs as it starts."""

import functools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tilewright._runtime import hooks

if TYPE_CHECKING:
    from tilewright._capture.recorder import Recorder

FOLDER, TARGET = "_TILEWRIGHT_CAPTURE", "_TILEWRIGHT_TARGET"
_COMPILED = "The program or a library uses torch.compile. Kernels that it generates cannot be seen."
_GRAPHS = "The program uses CUDA graphs. A launch in one counts once, and its replays do not."
_DIRECT = "The program launches compiled Triton kernels directly. Those launches cannot be seen."
_UNTIMED = (
    "The program times something on the GPU, and read NaN. If it chooses by such times, capture it "
    "on a GPU."
)
_STALE = (
    "The program read integers that a skipped launch or a large tensor would have given, so later "
    "sizes and indices may be wrong. Capture it on a GPU, or with TRITON_INTERPRET=1."
)


def start() -> None:
    folder, target = os.environ[FOLDER], os.environ.get(TARGET, "")
    skips = bool(target) and not _interprets()

    @functools.cache
    def recorder() -> "Recorder":
        """Made when first needed, since most of a program's processes launch nothing."""
        from tilewright._capture.journal import Journal
        from tilewright._capture.recorder import Recorder

        return Recorder(Journal(folder), target, _has_stood_in_values if skips else _has_values)

    def tell(method: str, *args: Any) -> None:
        try:
            getattr(recorder(), method)(*args)
        except Exception as error:
            hooks.say(f"the capture is incomplete: {type(error).__name__}: {error}")

    def noting(owner: Any, name: str, text: str) -> None:
        _before(owner, name, lambda *args, **kwargs: tell("note", text))

    launched: list[Callable[..., None]] = [lambda *launch: tell("launched", *launch)]

    def hide_from_dynamo() -> None:
        """It would compile the recorder, where a compiled function launches a kernel eagerly."""
        launched[0] = sys.modules["torch._dynamo"].disable(launched[0])

    def watch_triton() -> None:
        recorder()  # Before there are threads that launch.
        if skips:
            _before(sys.modules["triton"].runtime.JITFunction, "run", _mark_skipped)
        hooks.watch_launches(lambda *launch: launched[0](*launch))
        _watch_autotuners(sys.modules["triton"].runtime.Autotuner, tell)
        noting(sys.modules["triton"].compiler.CompiledKernel, "__getitem__", _DIRECT)

    def watch_torch() -> None:
        torch = sys.modules["torch"]
        noting(getattr(torch, "_TorchCompileInductorWrapper", None), "__init__", _COMPILED)
        noting(getattr(torch, "_TorchCompileWrapper", None), "__init__", _COMPILED)
        noting(torch.cuda.CUDAGraph, "capture_begin", _GRAPHS)
        if skips:
            from tilewright_worker.frontends.gpu import operators

            operators.on_stale_read.append(lambda: tell("note", _STALE))

    if target:
        from tilewright_core.target import Target
        from tilewright_worker.frontends.gpu import impersonate

        def untimed() -> float:
            tell("note", _UNTIMED)
            return float("nan")

        _kept_open.append(
            impersonate(Target.parse(target), memory="host" if skips else True, program=untimed)
        )
    hooks.after_import("torch", watch_torch)
    hooks.after_import("torch._dynamo", hide_from_dynamo)
    hooks.after_import("triton", watch_triton)
    hooks.after_import("torch._inductor.runtime.triton_heuristics", lambda: tell("note", _COMPILED))
    hooks.on_tuned.append(functools.partial(tell, "declared"))


_kept_open: list[object] = []


def _interprets() -> bool:
    return os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "yes", "on", "y")


def _before(owner: Any, name: str, first: Callable[..., None]) -> None:
    if original := getattr(owner, name, None):

        @functools.wraps(original)
        def both(*args: Any, **kwargs: Any) -> Any:
            first(*args, **kwargs)
            return original(*args, **kwargs)

        setattr(owner, name, both)


def _watch_autotuners(kind: Any, tell: Callable[..., None]) -> None:
    for name in ("best_config", "cache", "configs"):
        setattr(kind, name, _watched_attribute(name, tell))
    bench = kind._bench

    @functools.wraps(bench)
    def unwatched(*args: Any, **kwargs: Any) -> Any:
        """For a subclass with a `run` of its own, whose last launch then passes for a plain one."""
        before, hooks.launching.hidden = hooks.launching.hidden, True
        try:
            return bench(*args, **kwargs)
        finally:
            hooks.launching.hidden = before

    kind._bench = unwatched


def _watched_attribute(name: str, tell: Callable[..., None]) -> property:
    """One from which a program can learn an autotuner's tile, and hand it to another kernel."""

    def read(tuner: Any) -> Any:
        if name not in vars(tuner):
            raise AttributeError(f"{type(tuner).__name__!r} object has no attribute {name!r}")
        caller = sys._getframe(1)
        package = str(caller.f_globals.get("__name__")).partition(".")[0]
        is_ours = package == "triton" or package.partition("_")[0] == "tilewright"
        # A subclass needs its own list and cache to do its job, as does torch.compile.
        owners = {"torch", *(kind.__name__ for kind in type(tuner).__mro__)}
        is_routine = not owners.isdisjoint([package, *caller.f_code.co_qualname.split(".")])
        if not is_ours and (name == "best_config" or not is_routine):
            tell("choice_was_read", tuner)
        return vars(tuner)[name]

    def write(tuner: Any, value: Any) -> None:
        vars(tuner)[name] = value
        if name == "best_config":
            tell("chose", tuner, value)

    return property(read, write, lambda tuner: vars(tuner).pop(name))


def _has_values(tensor: Any) -> bool:
    return bool(tensor.untyped_storage().device.type != "meta")


def _has_stood_in_values(tensor: Any) -> bool:
    from tilewright_worker.frontends.gpu import operators

    return _has_values(tensor) and operators.is_known(tensor) and not operators.is_stale(tensor)


def _mark_skipped(jit: Any, /, *args: Any, **kwargs: Any) -> None:
    """What the launch would have written is now wrong, and so is all that is made of it."""
    from tilewright._capture.access import access_of
    from tilewright._capture.arguments import tensors_of

    if kwargs.get("warmup") or "torch" not in sys.modules:
        return
    from tilewright_worker.frontends.gpu import operators

    given = dict(zip(jit.arg_names, args, strict=False)) | kwargs
    try:
        written = access_of(jit).writes
    except Exception:
        written = set(given)
    with suppress(RuntimeError):  # A sparse tensor has no storage.
        operators.mark_stale(tensors_of(tuple(given.get(name) for name in written)))
    if callable(grid := kwargs.get("grid")):  # The program may rely on what it does.
        defaults = {one.name: one.default for one in jit.params if one.has_default}
        grid({name: value for name, value in (defaults | given).items() if name in jit.arg_names})

"""The compile stage by itself, on this host's cores."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace

from tilewright._io.durations import seconds
from tilewright._io.shapes import ShapeLike, shapes_from
from tilewright._workflows.capture_source import GPUS, CaptureSource, KernelLike, Names, source_of
from tilewright._workflows.compilers import CompileOutcome, Compilers
from tilewright._workflows.kernel_source import KernelSource
from tilewright._workflows.notes import warn_of
from tilewright_core.errors import InputError
from tilewright_core.job import JobRequest
from tilewright_core.progress import ignore
from tilewright_core.target import Target
from tilewright_core.trial import Description, Status
from tilewright_core.values import canonical


@dataclass(frozen=True)
class Compilation:
    outcomes: list[CompileOutcome]
    notes: list[str]
    """On the shapes and kernels that have no outcome."""
    complete: bool
    """Whether some config compiled for every shape."""


def compile_configs(
    kernel: KernelLike,
    shapes: ShapeLike | Iterable[ShapeLike] = (),
    target: str = "",
    *,
    trials: int = 10,
    timeout: float | str = 120,
    seed: int = 0,
    builders: int | None = None,
    kernels: Names = (),
) -> list[CompileOutcome]:
    """Compiles configs for a device that need not be here, as `tilewright compile` does.

    Returns an object for each config, with `kernel`, `shape`, `config`, `status`, `message` and
    `build_s`. For a GPU it also has a thread's `registers` and `spill_bytes`, and a block's
    `shared_bytes`.

    Args:
        kernel: A declared kernel, `"file.py:function"`, a built-in name, or a capture's path.
        shapes: As `tune` takes them.
        target: Such as `"cuda:90"`, `"hip:gfx942"`, `"tpu:v5e"` or `"cpu"`. A capture has its own.
        trials: Configs per shape: the default, then random ones.
        timeout: The limit for one config.
        seed: Seeds the choice of configs.
        builders: How many are compiled at once. By default one per core.
        kernels: Of a capture, only the kernels with these names, which may have wildcards.
    """
    compiled = compile_all(
        source_of(kernel, kernels, shapes),
        shapes,
        target,
        trials=trials,
        timeout=timeout,
        seed=seed,
        builders=builders,
        progress=ignore,
    )
    warn_of(compiled.notes)
    return compiled.outcomes


def compile_all(
    source: KernelSource | CaptureSource,
    shapes: ShapeLike | Iterable[ShapeLike],
    target_text: str,
    *,
    trials: int,
    timeout: float | str,
    seed: int,
    builders: int | None,
    progress: Callable[[int, int], None],
) -> Compilation:
    """For each shape, the default and then random configs. `progress` takes done and total."""
    options = JobRequest("compile", ({},), trials=trials, timeout_s=seconds(timeout), seed=seed)
    options.validate()
    if isinstance(source, CaptureSource):
        return _of_capture(source.with_launches(), target_text, options, builders, progress)
    listed = tuple(shapes_from(shapes))
    replace(options, entry=source.runnable_entry(), shapes=listed).validate()
    if not target_text:
        raise InputError("Give the --target to compile for, such as cuda:90, tpu:v5e or cpu.")
    with closing(Compilers(target_text, [source], options, builders)) as compilers:
        [description] = compilers.describe([(source, listed)])
        if isinstance(description, InputError):
            raise description
        if obstacle := _obstacle(description):
            raise InputError(obstacle)
        outcomes, notes = compilers.compile([(source, description)], progress, strict=True)
    return Compilation(outcomes, notes, not notes and _all_fit(outcomes))


def _of_capture(
    source: CaptureSource,
    target_text: str,
    options: JobRequest,
    builders: int | None,
    progress: Callable[[int, int], None],
) -> Compilation:
    """A kernel that cannot be read fails alone. One that has nothing to compile is passed over."""
    outcomes, failures, notes = list[CompileOutcome](), source.errors(), list[str]()
    left = [kernel for kernel in source.kernels if not kernel.error]
    own = [source.capture.target, "cpu"]
    targets = [target_text] if target_text else list(filter(None, own))
    for target in targets:
        is_gpu, is_last = Target.parse(target).kind in GPUS, target == targets[-1]
        tried, left = (
            [k for k in left if is_gpu or not k.triton],
            [k for k in left if k.triton and not is_gpu],
        )
        with closing(Compilers(target, [k.source for k in tried], options, builders)) as compilers:
            asked = [(k.source, tuple(one.shape for one in k.shapes)) for k in tried]
            work = []
            for kernel, found in zip(tried, compilers.describe(asked), strict=True):
                if isinstance(found, InputError):
                    failures.append(f"{kernel.name}: {found}")
                elif not found.shapes and not is_last:
                    left.append(kernel)
                elif obstacle := _obstacle(found):
                    notes.append(obstacle)
                else:
                    work.append((kernel.source, found))
            compiled, empty = compilers.compile(work, progress, strict=False)
        outcomes, failures = outcomes + compiled, failures + empty
    if left:
        unknown = "" if target_text else " The capture names none, so give --target."
        (failures if unknown else notes).append(
            f"{', '.join(kernel.name for kernel in left):.300}: Triton compiles for a GPU.{unknown}"
        )
    complete = bool(outcomes) and not failures and _all_fit(outcomes)
    return Compilation(outcomes, failures + notes, complete)


def _obstacle(description: Description) -> str:
    if not description.shapes:
        kinds = " or ".join(description.device_kinds)
        return f"{description.name} runs on {kinds}, not on {description.target.kind}."
    if not description.compiles:
        return f"{description.name} declares no compile=, so it has no such stage to run."
    return ""


def _all_fit(outcomes: list[CompileOutcome]) -> bool:
    fitted = {canonical([one.kernel, one.shape]) for one in outcomes if one.status == Status.OK}
    return all(canonical([one.kernel, one.shape]) in fitted for one in outcomes)

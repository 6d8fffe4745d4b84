"""What a CAPTURE argument names: some of a capture's kernels, each with its source and shapes."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from tilewright._io.shapes import ShapeLike, shapes_from
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.bundle import Bundle
from tilewright_core.capture.folder import is_capture
from tilewright_core.errors import InputError, suggestion
from tilewright_core.job import MAX_SHAPES, JobKernel, JobRequest
from tilewright_core.kernel import Kernel
from tilewright_core.values import MAX_TEXT_LENGTH, Shape, Value, digest, format_values, storable

if TYPE_CHECKING:
    from tilewright_core.capture.kernels import Capture, DeclaredKernel, TritonKernel

KernelLike = str | os.PathLike[str] | Kernel
Names = str | Iterable[str]
GPUS = ("cuda", "hip")


class CalledShape(NamedTuple):
    shape: dict[str, Value]
    calls: int
    size: float | None = None


@dataclass(frozen=True)
class ChosenKernel:
    name: str
    source: KernelSource
    """Without its launches, which is all that looking results up needs."""
    shapes: tuple[CalledShape, ...]
    """The most called first."""
    calls: int
    """With those that no shape covers."""
    triton: "TritonKernel | None" = None
    reference: str = ""
    """A declared kernel's, as a command takes it."""
    error: str = ""
    """Why it cannot be run."""


@dataclass(frozen=True)
class CaptureSource:
    capture: "Capture"
    kernels: tuple[ChosenKernel, ...]

    @classmethod
    def of(
        cls,
        path: str | os.PathLike[str],
        names: Names = (),
        shapes: ShapeLike | Iterable[ShapeLike] | None = None,
    ) -> "CaptureSource":
        """`names` may have wildcards. A shape chooses those that have all of its values."""
        from tilewright_core.capture.reading import read

        capture = read(path)
        if not capture.kernels:
            raise InputError(f"The capture {os.fspath(path)} has no kernels: none was launched.")
        patterns = [names] if isinstance(names, str) else list(names)
        known = [kernel.name for kernel in capture.kernels]
        for pattern in patterns:
            if not any(_matches(name, [pattern]) for name in known):
                hint = suggestion(pattern, known) or f" It has: {', '.join(known):.1000}."
                raise InputError(f"The capture has no kernel {pattern!r:.100}.{hint}")
        chosen = [_chosen(k) for k in capture.kernels if not patterns or _matches(k.name, patterns)]
        if wanted := shapes_from(shapes or ()):
            chosen = [some for kernel in chosen if (some := _with_shapes(kernel, wanted)).shapes]
            if not chosen:
                raise InputError(f"The capture has no shape with {format_values(wanted[0]):.200}.")
        return cls(capture, tuple(chosen))

    @property
    def name(self) -> str:
        return storable(self.capture.folder.resolve().name)

    def with_launches(self) -> "CaptureSource":
        """Reads what running its kernels takes. One whose files are damaged fails alone."""
        from tilewright_core.capture.private import private_files

        shared: dict[bytes, bytes] = {}

        def filled(kernel: ChosenKernel) -> ChosenKernel:
            if kernel.error or not (kernel.triton and kernel.source.bundle):
                return kernel
            wanted = {digest(one.shape) for one in kernel.shapes}
            keys = tuple(key for key in kernel.triton.keys if digest(key.shape) in wanted)
            try:
                files = private_files(self.capture, replace(kernel.triton, keys=keys))
                once = {path: shared.setdefault(data, data) for path, data in files.items()}
                bundle = kernel.source.bundle.with_private(once)
            except InputError as error:
                return replace(kernel, error=str(error))
            return replace(kernel, source=replace(kernel.source, bundle=bundle))

        return replace(self, kernels=tuple(map(filled, self.kernels)))

    def for_one_job(self) -> "CaptureSource":
        """With no more shapes than a job takes: each kernel's first, then the dearest."""
        ranked = sorted(
            (bool(place), -one.calls * (one.size or 1.0), index, place)
            for index, kernel in enumerate(self.kernels)
            for place, one in enumerate(kernel.shapes)
        )
        kept = {(index, place) for *_, index, place in ranked[:MAX_SHAPES]}
        kernels = (
            replace(
                kernel, shapes=tuple(s for i, s in enumerate(kernel.shapes) if (index, i) in kept)
            )
            for index, kernel in enumerate(self.kernels)
        )
        return replace(self, kernels=tuple(kernels))

    def without_gpu(self, reason: str) -> "CaptureSource":
        kernels = (replace(k, error=k.error or reason) if k.triton else k for k in self.kernels)
        return replace(self, kernels=tuple(kernels))

    @property
    def shapes(self) -> int:
        return sum(len(kernel.shapes) for kernel in self.kernels)

    def request(self, options: JobRequest) -> JobRequest:
        """Fills in its kernels and shapes. Raises `InputError` if no kernel can be run."""
        if all(kernel.error for kernel in self.kernels):
            raise InputError("\n".join(self.errors()))
        called = [one for kernel in self.kernels for one in kernel.shapes]
        listed = (
            JobKernel(
                name=kernel.name,
                entry=kernel.source.entry,
                bundle=bundle.address if (bundle := _sent(kernel)) else "",
                shapes=len(kernel.shapes),
                file=kernel.source.file,
                device_kinds=GPUS if kernel.triton else (),
                calls=float(kernel.calls),
                error=storable(kernel.error[:MAX_TEXT_LENGTH]),
            )
            for kernel in self.kernels
        )
        shapes, weights = (one.shape for one in called), (float(one.calls) for one in called)
        return replace(
            options,
            entry=self.name,
            shapes=tuple(shapes),
            weights=tuple(weights),
            kernels=tuple(listed),
        )

    def bundles(self) -> list[Bundle]:
        return list({b.address: b for kernel in self.kernels if (b := _sent(kernel))}.values())

    def errors(self) -> list[str]:
        """A line for each reason, with the kernels that it keeps from running."""
        names: dict[str, list[str]] = {}
        for kernel in self.kernels:
            names.setdefault(kernel.error, []).append(kernel.name)
        return [f"{_listed(own)}: {error}" for error, own in names.items() if error]

    def sent_note(self) -> str:
        """Tells users which of their files and data have left their folder."""
        sent = [kernel for kernel in self.kernels if _sent(kernel)]
        notes = dict.fromkeys(kernel.source.sent_note() for kernel in sent if not kernel.triton)
        if any(kernel.triton for kernel in sent):
            notes[
                "Sent to the store: the Triton kernels' source and keys. "
                "Their launches and integers go only to the workers, until the job ends."
            ] = None
        return "\n".join(notes)


def source_of(
    kernel: KernelLike,
    names: Names = (),
    shapes: ShapeLike | Iterable[ShapeLike] | None = None,
) -> KernelSource | CaptureSource:
    """`shapes` matter only to a capture, among whose own they choose."""
    if isinstance(kernel, os.PathLike):
        kernel = os.fspath(kernel)
    if isinstance(kernel, str) and kernel and is_capture(kernel):
        return CaptureSource.of(kernel, names, shapes)
    if names:
        raise InputError("--kernel chooses among a capture's kernels, and this is no capture.")
    return KernelSource.of(kernel)


def _sent(kernel: ChosenKernel) -> Bundle | None:
    return None if kernel.error else kernel.source.bundle


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _with_shapes(kernel: ChosenKernel, wanted: Sequence[Shape]) -> ChosenKernel:
    kept = [one for one in kernel.shapes if any(w.items() <= one.shape.items() for w in wanted)]
    return replace(kernel, shapes=tuple(kept), calls=sum(one.calls for one in kept))


def _chosen(kernel: "TritonKernel | DeclaredKernel") -> ChosenKernel:
    from tilewright_core.capture import source
    from tilewright_core.capture.kernels import TritonKernel

    chosen = ChosenKernel(kernel.name, KernelSource(kernel.name), (), kernel.calls)
    try:
        if isinstance(kernel, TritonKernel):
            keys = tuple(CalledShape(key.shape, key.calls, key.mean_bytes) for key in kernel.keys)
            chosen = replace(chosen, shapes=keys, triton=kernel)
            # Its module stands for its file, and tells it from other kernels of its name.
            found = KernelSource(*source.bundle(kernel), file=digest(kernel.origin.module))
        else:
            shapes = tuple(CalledShape(*one) for one in kernel.shapes)
            chosen = replace(chosen, shapes=shapes, reference=kernel.reference)
            found = KernelSource.of(kernel.reference)
    except InputError as error:
        return replace(chosen, error=str(error))
    why = f"None of its launches can be replayed: {'; '.join(kernel.notes) or 'none was kept'}."
    return replace(chosen, source=found, error="" if chosen.shapes else why)

"""Counts every launch of a process, and has the first of each kind described."""

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

from tilewright._capture import spaces
from tilewright._capture.admission import Admission
from tilewright._capture.arguments import NotReplayable, Sight, origin_of, tensors_of
from tilewright._capture.describing import Describer
from tilewright._capture.journal import Journal
from tilewright._capture.signature import Signature, signature
from tilewright._runtime import keys, machine
from tilewright_core.capture import records
from tilewright_core.spelling import stored_config
from tilewright_core.values import digest

_MAX_NOTES = 200


@dataclass
class _Watched:
    """One kernel in this process."""

    id: str
    kernel: Any = None
    """Kept alive, so that its address stays its own."""
    describer: Describer | None = None
    names: tuple[str, ...] = ()
    variables: frozenset[str] = frozenset()
    seen: dict[Any, int] = field(default_factory=dict)
    unseen_values: set[Any] = field(default_factory=set)
    """Launches first met while a CUDA graph was being captured."""
    admission: Admission = field(default_factory=Admission)

    def __post_init__(self) -> None:
        self.number = int(self.id, 16)


class Recorder:
    def __init__(self, journal: Journal, target: str, has_values: Callable[[Any], bool]) -> None:
        self._journal, self._target, self._has_values = journal, target, has_values
        self._kernels: dict[Any, _Watched] = {}
        self._by_id: dict[str, _Watched] = {}
        self._written: set[Any] = set()
        self._were_read: WeakSet[Any] = WeakSet()
        self._notes = 0
        self._awaited = threading.local()

    def note(self, text: str, kernel: str = "") -> None:
        if (text, kernel) not in self._written and self._notes < _MAX_NOTES:
            self._notes += 1
            self._once((text, kernel), records.NoteRecord(text, kernel))

    def _once(self, name: Any, record: object) -> None:
        if name not in self._written:
            self._journal.write(record)
            self._written.add(name)

    def launched(self, kernel: Any, grid: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self._awaited.choice = None
        watched = self._kernels.get(id(kernel)) or self._meet(kernel)
        self._journal.count(watched.number)
        if not watched.describer:
            return
        try:
            found = signature(grid, watched.names, args, kwargs, watched.variables)
            number, calls = watched.seen.get(found), 1
            if number is None or (found in watched.unseen_values and not _in_graph(args, kwargs)):
                number, calls = self._admit(watched, found, grid, args, kwargs)
        except Exception as error:
            self.note(
                f"it could not be recorded ({type(error).__name__}: {error!s:.200})", watched.id
            )
            return
        if number:
            self._journal.count(number, calls)

    def _meet(self, kernel: Any) -> _Watched:
        with self._journal.lock:
            jit = keys.jit_of(kernel)
            origin, autotuned = origin_of(jit), kernel is not jit
            listed = list(getattr(kernel, "keys", ()))
            name = digest(
                [
                    origin.module.replace("__mp_", "__"),
                    origin.qualname,
                    origin.identity,
                    autotuned,
                    listed,
                ]
            )
            self._once(name, records.KernelRecord(name, origin, autotuned))
            self._once("machine", records.MachineRecord(self._gpu(), machine.triton_compiler()))
            variables = frozenset(jit.arg_names) - keys.constexprs_of(jit) - set(listed)
            watched = _Watched(name, kernel, None, tuple(jit.arg_names), variables)
            # A factory may make the same kernel anew for every call.
            first = self._by_id.setdefault(name, watched)
            watched.seen, watched.admission = first.seen, first.admission
            if len(self._kernels) > 4096:
                self._kernels.clear()
            try:
                watched.describer = Describer(kernel, name)
            except Exception as error:
                self.note(f"its source cannot be followed ({error!s:.200})", name)
            self._kernels[id(kernel)] = watched
            return watched

    def _gpu(self) -> str:
        torch = sys.modules.get("torch")
        if self._target or not (torch and torch.cuda.is_initialized()):
            return self._target
        try:
            seen = sys.modules["triton"].runtime.driver.active.get_current_target()
        except Exception:  # The interpreter needs no driver.
            return ""
        return f"{seen.backend}:{seen.arch}"

    def _admit(
        self, watched: _Watched, found: Signature, grid: Any, args: Any, kwargs: dict[str, Any]
    ) -> tuple[int, int]:
        """The number that counts the launch, or 0 for none, and the calls to add to it."""
        with self._journal.lock:
            is_new = found not in watched.seen
            calls = watched.admission.admit(hash(found[0]), hash(found)) if is_new else 1
        if not calls:
            return 0, 0
        number = watched.seen.get(found, 0)
        # Not under the lock: reading values waits for a device, which may wait for another thread.
        try:
            if self._journal.is_full():
                self.note("The capture is full: later kinds of launch were counted and not kept.")
            else:
                number = self._describe(watched, found, grid, args, kwargs)
        except NotReplayable as reason:
            self.note(str(reason), watched.id)
        finally:
            watched.seen[found] = number
        return number, calls

    def _describe(
        self, watched: _Watched, found: Signature, grid: Any, args: Any, kwargs: dict[str, Any]
    ) -> int:
        assert watched.describer
        in_graph = _in_graph(args, kwargs)
        (watched.unseen_values.add if in_graph else watched.unseen_values.discard)(found)
        sight = Sight(self._journal.keep, (lambda _: False) if in_graph else self._has_values)
        record, space, offer = watched.describer.describe(grid, args, kwargs, sight)
        self._once(space.id, space)
        self._journal.write(record)
        if offer.listed and (watched.describer.tile_escapes or watched.kernel in self._were_read):
            self.choice_was_read(watched.kernel)
        if offer.listed and not self._target:
            self._awaited.choice = watched, record.lookup, offer
        return int(record.launch.id, 16)

    def chose(self, tuner: Any, config: Any) -> None:
        """The autotuner has settled on a config for the launch in progress."""
        awaited, self._awaited.choice = getattr(self._awaited, "choice", None), None
        if awaited and awaited[0].kernel is tuner:
            watched, lookup, offer = awaited
            if (at := spaces.position(offer, config)) is None:
                self.note("its autotuner ran a config that it does not list", watched.id)
            else:
                record = records.ChoiceRecord(watched.id, lookup, offer.rows[at])
                self._once(digest([watched.id, lookup]), record)

    def choice_was_read(self, tuner: Any) -> None:
        """Perhaps before its first launch, as when a module sizes a buffer by its list."""
        self._were_read.add(tuner)
        if watched := self._kernels.get(id(tuner)):
            self._once(("shared", watched.id), records.SharedRecord(watched.id))

    def declared(self, reference: str, shape: dict[str, Any]) -> None:
        """`tw.tuned` was called."""
        with self._journal.lock:
            if not (watched := self._kernels.get(reference)):
                watched = self._kernels[reference] = _Watched(digest(reference))
                self._once(watched.id, records.DeclaredRecord(watched.id, reference))
            self._journal.count(watched.number)
            found, calls = repr(shape), 1
            if found not in watched.seen:
                calls = watched.admission.admit(hash(found), hash(found))
                if not calls or self._journal.is_full():
                    return
                id = digest([watched.id, values := stored_config(shape)])
                self._journal.write(records.ShapeRecord(id, watched.id, values))
                watched.seen[found] = int(id, 16)
            self._journal.count(watched.seen[found], calls)


def _in_graph(args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether reading a tensor now would break the capture of a CUDA graph."""
    on_gpu = any(tensor.is_cuda for tensor in tensors_of((*args, *kwargs.values())))
    try:
        return on_gpu and bool(sys.modules["torch"].cuda.is_current_stream_capturing())
    except RuntimeError:  # Fake tensors name a GPU that need not be there.
        return False

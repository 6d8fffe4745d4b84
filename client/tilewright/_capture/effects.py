"""Works out a launch's grid, heuristics and hook for configs that the program never ran.

They are closures, which only the running program has.
"""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tilewright._capture.arguments import NotReplayable, is_descriptor, is_tensor, scalar
from tilewright._capture.isolation import isolated, may_keep_things
from tilewright._runtime.keys import jit_of
from tilewright_core.capture.launch import Effect, Scalar
from tilewright_core.spelling import stored

_LAYOUT = {
    *("shape", "dtype", "device", "ndim", "size", "stride", "numel", "dim", "data_ptr"),
    *("element_size", "is_contiguous"),
}


@dataclass(frozen=True)
class Setting:
    """A config as the program would have it."""

    values: dict[str, Any]
    hook: Callable[..., Any] | None = None


class _Traced(dict[str, Any]):
    """Notes which entries are looked up. Any way of taking them all counts as reading all."""

    def __init__(self, entries: dict[str, Any], reads: set[str]) -> None:
        super().__init__(entries)
        self._reads = reads

    def __getitem__(self, name: str) -> Any:
        self._reads.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self._reads.add(name)
        return super().get(name, default)

    def __iter__(self) -> Any:
        self._reads.update(super().keys())
        return super().__iter__()

    def items(self) -> Any:
        return [(name, self[name]) for name in self]

    def values(self) -> Any:
        return [self[name] for name in self]

    def copy(self) -> dict[str, Any]:
        return dict(self.items())


class _HookTensor:
    """Stands for a tensor before a hook, which may look at its layout and clear it."""

    def __init__(self, tensor: Any, name: str, zeroed: list[str]) -> None:
        self._tensor, self._name, self._zeroed = tensor, name, zeroed

    def __getattr__(self, name: str) -> Any:
        if name not in _LAYOUT:
            raise NotReplayable(f"its config's pre_hook uses Tensor.{name}")
        return getattr(self._tensor, name)

    def zero_(self) -> "_HookTensor":
        if not self._name:
            raise NotReplayable("its config's pre_hook clears a tensor that is no argument")
        self._zeroed.append(self._name)
        return self

    def fill_(self, value: Any) -> "_HookTensor":
        return self.zero_() if value == 0 else self.__getattr__("fill_")


class Launcher:
    """What lies between an autotuner, or a plain launch, and the jitted function."""

    def __init__(self, kernel: Any, grid: Any, given: dict[str, Any]) -> None:
        self._jit, self._given = jit_of(kernel), given
        self._grid = isolated(grid) if callable(grid) else grid
        self._rules: list[tuple[str, Any]] = []
        while kernel is not self._jit and (kernel := kernel.fn) is not self._jit:
            if isinstance(getattr(kernel, "values", None), dict):
                self._rules += [(name, isolated(rule)) for name, rule in kernel.values.items()]
            elif hasattr(kernel, "configs"):
                raise NotReplayable("it has two autotuners")
        parameters = inspect.signature(self._jit.fn).parameters.values()
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.grid_reads: set[str] = set()
        self._hooks: dict[Any, Any] = {}
        self._constant: dict[int, Any] = {}

    def run(self, setting: Setting, reads: set[str]) -> tuple[dict[str, Any], Effect]:
        """What the heuristics set whatever the config, and the effect, with no `when` yet."""
        known, zeroed = self._given | setting.values, list[str]()
        shapes: dict[str, tuple[int, ...]] = {}
        if setting.hook:
            known, shapes = self._hooked(setting.hook, known, reads, zeroed)
        constant, varying = dict[str, Any](), dict[str, Scalar]()
        for number, (name, rule) in enumerate(self._rules):
            if number not in self._constant:
                own: set[str] = set()
                known[name] = rule(_Traced(known, own))
                reads |= own
                if name in setting.values or own & {*setting.values, *varying, *shapes}:
                    varying[name] = scalar(name, known[name])
                    continue
                self._constant[number] = known[name]
            known[name] = constant[name] = self._constant[number]
        grid = self._grid
        if callable(grid):
            bound = {n: v for n, v in (self.defaults | known).items() if n in self._jit.arg_names}
            grid = grid(_Traced(bound, self.grid_reads))
            reads |= self.grid_reads
        return constant, Effect((), tuple(map(int, grid)), varying, shapes, tuple(zeroed))

    def _hooked(
        self, hook: Any, known: dict[str, Any], reads: set[str], zeroed: list[str]
    ) -> tuple[dict[str, Any], dict[str, tuple[int, ...]]]:
        def stand_in(value: Any, name: str = "") -> Any:
            if is_descriptor(value):
                base, value = value.base, copy.copy(value)
                value.block_shape = list(value.block_shape)
                value.base = _HookTensor(base, name, zeroed)
            elif type(value) is tuple and any(map(is_tensor, value)):
                return tuple(map(stand_in, value))
            return _HookTensor(value, name, zeroed) if is_tensor(value) else value

        if hook not in self._hooks:
            self._hooks[hook] = isolated(hook, stand_in)
        shown = {name: stand_in(value, name) for name, value in known.items()}
        self._hooks[hook](_Traced(shown, reads))
        shapes = {}
        for name, old in known.items():
            if is_descriptor(old):
                new = shown[name]
                if [*new.shape, *new.strides] != [*old.shape, *old.strides]:
                    raise NotReplayable(f"its config's pre_hook reshapes the descriptor {name}")
                new.base, shapes[name] = old.base, tuple(map(int, new.block_shape))
        return known | {name: shown[name] for name in shapes}, shapes

    def table(self, settings: Sequence[Setting]) -> tuple[tuple[str, ...], tuple[Effect, ...]]:
        """The parameters that matter, and an effect for each of their values that works."""
        names = list(settings[0].values)
        reads = set(names) if len({setting.hook for setting in settings}) > 1 else set()
        while True:
            varied = [name for name in names if name in reads]
            effects: dict[str, Effect | None] = {}
            for setting in settings:
                when = [setting.values[name] for name in varied]
                if (text := repr(when)) not in effects:
                    effects[text] = self._effect(setting, reads, when)
            if varied == [name for name in names if name in reads]:
                return tuple(varied), tuple(filter(None, effects.values()))

    def may_keep_config(self) -> bool:
        """Asked after `table`, which finds the hooks, and the heuristics that read a parameter."""
        rules = [rule for n, (_, rule) in enumerate(self._rules) if n not in self._constant]
        return any(map(may_keep_things, (self._grid, *self._hooks, *rules)))

    def _effect(self, setting: Setting, reads: set[str], when: list[Any]) -> Effect | None:
        try:
            effect = self.run(setting, reads)[1]
        except Exception:  # The program would fail too, so the config is ruled out.
            return None
        return replace(effect, when=tuple(map(stored, when)))

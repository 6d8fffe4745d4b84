"""Makes the records of a kernel's launch that has not been seen before."""

import linecache
from dataclasses import replace
from typing import Any

from tilewright._capture import spaces
from tilewright._capture.access import access_of
from tilewright._capture.arguments import NotReplayable, SeenArguments, Sight, scalar, unobserved
from tilewright._capture.effects import Launcher, Setting
from tilewright._runtime import keys
from tilewright_core.capture import records
from tilewright_core.capture.launch import Call, Launch
from tilewright_core.values import digest


class Describer:
    """For one autotuner, or one jitted function that is launched plainly."""

    def __init__(self, kernel: Any, id: str) -> None:
        self._kernel, self._jit, self._id = kernel, keys.jit_of(kernel), id
        self._access = access_of(self._jit)
        self._offers: dict[Any, tuple[spaces.Offer, records.SpaceRecord]] = {}
        self.tile_escapes = _is_asked_for_its_tile(self._jit.fn)
        """Also set once a grid, hook or heuristic that sees the config may keep something."""

    def lookup(self, grid: Any, args: Any, kwargs: dict[str, Any]) -> keys.Key:
        if self._kernel is self._jit:
            return keys.launch_key(self._jit, grid, args, kwargs)
        return keys.autotune_key(self._kernel, args, kwargs)

    def describe(
        self, grid: Any, args: Any, kwargs: dict[str, Any], sight: Sight
    ) -> tuple[records.LaunchRecord, records.SpaceRecord, spaces.Offer]:
        kernel, names = self._kernel, self._jit.arg_names
        named = dict(zip(names, args, strict=False))
        given = named | kwargs
        launcher = Launcher(kernel, grid, given)
        if len(self._offers) > 64:
            self._offers = {}
        if kernel is self._jit:
            launcher.run(Setting({}), set())
            offer, space = self._plain(given, launcher, grid)
            kept = set(range(len(offer.rows)))
        else:
            offer, space = self._autotuned(given, launcher)
            kept = spaces.unpruned(kernel, offer, named, kwargs)
        try:
            constant, effect = launcher.run(offer.settings[min(kept, default=0)], set())
        except (TypeError, AttributeError) as error:
            raise NotReplayable(f"its hook or heuristics cannot be followed: {error}") from None
        reads, effects = launcher.table(offer.settings)
        self.tile_escapes |= launcher.may_keep_config()
        given |= constant
        with unobserved():
            found = SeenArguments({n: given[n] for n in names if n in given}, self._access, sight)
        options = {n: scalar(n, v) for n, v in given.items() if n not in names and v is not None}
        launch = Launch(
            "",
            Call(effect.grid, found.described, options),
            tuple(found.buffers),
            tuple(names),
            reads,
            effects,
            unknown=tuple(dict.fromkeys(found.unknown)),
        )
        whole = digest(keys.launch_key(kernel, grid, args, kwargs))
        id = digest([self._id, whole, space.id, records.layout_of(launch)])
        launch = replace(launch, id=id, digests=(whole,) * (kernel is not self._jit))
        pruned = tuple(sorted(set(range(len(offer.rows))) - kept))
        lookup = self.lookup(grid, args, kwargs)
        return records.LaunchRecord(self._id, lookup, space.id, launch, pruned), space, offer

    def _plain(
        self, given: dict[str, Any], launcher: Launcher, grid: Any
    ) -> tuple[spaces.Offer, records.SpaceRecord]:
        constants = keys.constexprs_of(self._jit) | {"num_warps", "num_stages"}
        own = [(n, v) for n, v in given.items() if n in constants and type(v) is int]
        site = getattr(grid, "__code__", None), spaces.binary_is_kept()
        alike = (*own, *site, *sorted(launcher.grid_reads))
        if not (found := self._offers.get(alike)):
            offer = spaces.for_plain(self._jit, self._access, given, launcher, grid)
            found = self._offers[alike] = offer, _record(offer)
        return found

    def _autotuned(
        self, given: dict[str, Any], launcher: Launcher
    ) -> tuple[spaces.Offer, records.SpaceRecord]:
        tuner = self._kernel
        # A library may have put a config of its own into the cache, under Triton's key.
        given = {name: value for name, value in given.items() if name in tuner.arg_names}
        dtypes = [str(value.dtype) for value in given.values() if hasattr(value, "dtype")]
        cached = tuner.cache.get((*(given[name] for name in tuner.keys if name in given), *dtypes))
        configs = [*tuner.configs, *[cached] * (cached is not None and cached not in tuner.configs)]
        if not (found := self._offers.get(alike := tuple(map(str, configs)))):
            offer = spaces.for_autotuner(configs, self._jit, self._access, launcher.defaults)
            found = self._offers[alike] = offer, _record(offer)
        return found


def _is_asked_for_its_tile(function: Any) -> bool:
    """By its own file, perhaps in a backward pass that this run of the program never reaches."""
    text = "".join(linecache.getlines(function.__code__.co_filename))
    return any(f"{function.__name__}.{name}" in text for name in ("best_config", "cache["))


def _record(offer: spaces.Offer) -> records.SpaceRecord:
    names, rows = tuple(offer.rows[0]), tuple(tuple(row.values()) for row in offer.rows)
    id = digest([names, rows, offer.listed, offer.held])
    return records.SpaceRecord(id, names, rows, offer.listed, offer.held)

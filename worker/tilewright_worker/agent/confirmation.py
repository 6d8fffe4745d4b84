"""Times a shape's finalists in turn, block by block. One that fails drops out, and no other.

The kernel's baseline takes its turn with them, as the empty config.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from tilewright_core import clock, stats
from tilewright_core.errors import InputError
from tilewright_core.trial import Lease, Measurement, Phase, Status, Trouble
from tilewright_core.values import Config, canonical
from tilewright_worker.sandbox.faults import Fault, trouble_of
from tilewright_worker.sandbox.manager import SETUP_TIMEOUT_S, ChildManager, ChildState

_TIME_S = 2.0
_MAX_TURNS_PER_BLOCK = 5
_QUICK_BUILD_S = 0.01
_SOAK_TURNS, _SOAK_S = 48, 0.5
"""Some faults show only after many calls, so the first process goes on for up to this long."""
_STARTS_S = 3.0
"""What fresh processes may cost any confirmation."""
_STARTS_SHARE = 0.25
"""After a long search they may cost this share of it as well."""
_FEWEST_PROCESSES = 2
_CLOSE_RACE_S = 4.0
"""What further takes may cost, where a challenger's lead is too small to tell without them."""
_SLOW_BASELINE_S = 0.02
"""One with longer samples, that also outlast the finalists' turn, is timed once in each block."""
_BASELINE = canonical({})


class Confirmation:
    def __init__(self, manager: ChildManager, lease: Lease, searched_s: float = 0.0) -> None:
        self._manager, self._lease = manager, lease
        self._allowance_s = _STARTS_S + _STARTS_SHARE * searched_s
        self._turns = self._soak_turns = 0
        self._on_end = False
        """Each switch of config runs the kernel function. If that is slow, a block has few."""
        self._last_group: list[Config] = []
        self._running: Config = {}
        self._samples: dict[str, list[float]] = {}
        self._costs: dict[str, dict[str, float]] = {}
        self._takes: dict[str, int] = {}
        """How many takes make one sample, for the configs where that is not one."""
        self.trouble = Trouble.NONE
        """Why some finalist is `lost`."""

    def run(self) -> list[Measurement]:
        alive = {canonical(config): config for config in self._lease.configs}
        state = self._manager.loaded(self._lease)
        self._has_rivals = state.has_rivals
        if state.has_baseline:
            alive[_BASELINE] = {}
        samples = self._samples = {key: [] for key in alive}
        failed: list[Measurement] = []
        excused, blocks, started = False, 0, clock.awake_s()
        while any(alive.values()):
            try:
                for timed in self._blocks(list(alive.values()), blocks, len(alive) > 1):
                    for key, new in zip(alive, timed, strict=True):
                        samples[key] += new
                    blocks += 1
                    if blocks == stats.SELECTION_BLOCKS:
                        self._look_closer([key for key in alive if key != _BASELINE])
                break
            except Fault as fault:
                accused, during_timing = self._running, blocks > 0
                self._manager.close()
                guilty = self._culprit(accused, fault, list(alive.values()))
                self._turns *= during_timing  # A plan for the accused alone suits nobody else.
                # A fault that will not recur still counts, unless its cause may lie elsewhere: in
                # a kill from outside, or in what the child ran before this confirmation.
                if not guilty and not excused and (fault.from_outside or not during_timing):
                    excused = True
                    continue
                if not guilty and accused and _BASELINE in alive:
                    guilty = {}, fault.of_the_reference()  # A finalist gets the benefit of a doubt.
                config, cause = guilty or (accused, fault)
                del alive[canonical(config)]
                self.trouble = (cause.trouble if config else None) or self.trouble
                failed.append(cause.measurement(config, _phase(config), self._lease.timeout_s))
        if not any(alive.values()):
            return failed
        share_s = (clock.awake_s() - started) / len(alive)
        return failed + [
            Measurement(
                config, _phase(config), Status.OK, "", tuple(samples[key]), timing_s=share_s
            )
            for key, config in alive.items()
        ]

    def _look_closer(self, finalists: list[str]) -> None:
        """Gives the challenger and the default more takes, if the device's clock needs them."""
        costs = [self._costs[key] for key in finalists]
        default = next((i for i, one in enumerate(costs) if one["is_default"]), None)
        if self._has_rivals:
            default = 0  # The fastest of an autotuner's list comes first.
        if default is None or len(finalists) < 2 or not costs[default]["device_clock"]:
            return
        samples = [self._samples[key] for key in finalists]
        best = stats.challenger(samples, default)
        take_s = sum(
            costs[i]["sample_s"] + costs[i]["make_s"] * (not self._on_end) for i in (best, default)
        )
        affordable = int(_CLOSE_RACE_S / (take_s * self._turns * stats.EVIDENCE_BLOCKS))
        takes = max(1, min(stats.takes_needed(samples[default], samples[best]), affordable))
        self._takes |= {finalists[best]: takes, finalists[default]: takes}

    def _culprit(
        self, accused: Config, fault: Fault, field: Sequence[Config]
    ) -> tuple[Config, Fault] | None:
        """Tries the accused alone, then beside each of the others, each time in a new child."""
        if fault.harmless or fault.trouble or (fault.is_timeout and not accused):
            return accused, fault
        if again := self._fails([accused]):
            return accused, again
        for other in field:
            if other is not accused and (again := self._fails([accused, other])):
                if again.harmless:
                    return self._running, again
                return other, again if self._running is other else again.of_the_reference()
        return None

    def _fails(self, configs: Sequence[Config]) -> Fault | None:
        try:
            for _ in self._blocks(configs, 0, restarts=False):
                pass
        except Fault as fault:
            return fault
        finally:
            self._manager.close()
        return None

    def _blocks(
        self, configs: Sequence[Config], first: int, restarts: bool
    ) -> Iterator[list[list[float]]]:
        """Yields each block's samples. Checks every config again in the first and last process."""
        if not self._turns:
            self._plan(configs)
        start_s, restarted = 0.0, False
        # After a failure in the last check, the configs that are left have yet to pass it.
        for block in range(min(first, stats.BLOCKS - 1), stats.BLOCKS):
            if restarts and block > first and starts_afresh(block, start_s, self._allowance_s):
                if not restarted:
                    self._block(configs, self._soak_turns, verifies=True, leaks=True, soaks=True)
                self._manager.restart(self._lease)
                restarted = True
            last = block == stats.BLOCKS - 1
            samples, start_s = self._block(configs, self._turns, last, leaks=not restarted)
            if block >= first:
                yield samples

    def _plan(self, configs: Sequence[Config]) -> None:
        state = self._manager.prepared(self._lease)
        costs = [self._build_and_check(state, config) for config in configs]
        own = [one for one, config in zip(costs, configs, strict=True) if config]
        slow_s = max(_SLOW_BASELINE_S, sum(one["sample_s"] for one in own))
        if own and len(own) < len(costs) and self._costs[_BASELINE]["sample_s"] > slow_s:
            self._takes[_BASELINE], costs = 0, own
        turn_s = sum(one["sample_s"] for one in costs)
        self._turns = _turns_per_block(turn_s)
        self._on_end = any(one["make_s"] > max(_QUICK_BUILD_S, one["sample_s"]) for one in costs)
        turn_s += 0.0 if self._on_end else sum(one["make_s"] for one in costs)
        self._soak_turns = min(_SOAK_TURNS, int(_SOAK_S / turn_s))

    def _block(
        self,
        configs: Sequence[Config],
        turns: int,
        verifies: bool,
        leaks: bool,
        soaks: bool = False,
    ) -> tuple[list[list[float]], float]:
        """Times the configs on new buffers. Also says what a fresh process adds to that."""
        state = self._manager.prepared(self._lease)
        keys = list(map(canonical, configs))
        state.resident = {key: costs for key, costs in state.resident.items() if key in keys}
        self._running = configs[0]
        state.child.call("move", SETUP_TIMEOUT_S, "copying the inputs", configs=configs)
        groups = [list(configs)]
        if self._on_end:
            groups = [[config] for config in random.sample(configs, len(configs))]
            groups.sort(key=lambda group: group != self._last_group)
        samples: dict[str, list[float]] = {}
        start_s = state.set_up_s
        for group in groups:
            costs = [self._build_and_check(state, config) for config in group]
            takes = [self._takes.get(canonical(config), 1) for config in group]
            takes = [min(count, 1) for count in takes] if soaks else takes
            work_s = 0.0
            for one, count in zip(costs, takes, strict=True):
                start_s += bool(count) * (one["check_s"] + one["make_s"] * (not self._on_end))
                total = max(1, count * turns)
                work_s += 8 * total * one["sample_s"] + (total + 2) * one["make_s"]
            call = partial(self._call, state, self._lease.timeout_s + work_s, group)
            timed = call("block", "being timed", turns=turns, takes=takes)
            samples |= zip(map(canonical, group), timed, strict=True)
            if verifies:
                call("verify", "running")
        self._last_group = groups[-1]
        limit_s = self._lease.timeout_s + 4 * sum(self._costs[key]["sample_s"] for key in keys)
        self._call(state, limit_s, configs, "compare", "running", leaks=leaks)
        return [samples[key] for key in keys], start_s

    def _build_and_check(self, state: ChildState, config: Config) -> dict[str, float]:
        self._running = config
        with self._excusing_the_baseline():
            costs = self._manager.build_and_check(state, self._lease, config)
        self._costs[canonical(config)] = costs
        return costs

    @contextmanager
    def _excusing_the_baseline(self) -> Iterator[None]:
        """An error in the declaration ends the job, but not one that only the baseline meets."""
        try:
            yield
        except InputError as error:
            if self._running:
                raise
            raise Fault(Status.CRASH, str(error), trouble=trouble_of(error)) from None

    def _call(
        self,
        state: ChildState,
        timeout_s: float,
        configs: Sequence[Config],
        operation: str,
        doing: str,
        **arguments: Any,
    ) -> Any:
        with self._excusing_the_baseline():
            try:
                return state.child.call(operation, timeout_s, doing, configs=configs, **arguments)
            except (Fault, InputError):
                self._running = configs[state.child.running % len(configs)]
                raise


def _phase(config: Config) -> Phase:
    return Phase.CONFIRM if config else Phase.BASELINE


def starts_afresh(block: int, start_s: float, allowance_s: float) -> bool:
    """Each block of evidence gets a process of its own, or else as many as the allowance buys."""
    evidence, processes = block - stats.SELECTION_BLOCKS, stats.EVIDENCE_BLOCKS
    while processes > _FEWEST_PROCESSES and processes * start_s > allowance_s:
        processes //= 2
    if processes == _FEWEST_PROCESSES and not evidence:
        return False  # The process that is already there has to be one of them.
    return evidence >= 0 and evidence % (stats.EVIDENCE_BLOCKS // processes) == 0


def _turns_per_block(turn_s: float) -> int:
    """Three turns let a block's median shrug off one disturbance; slow kernels suffer few."""
    fewest = 3 if turn_s < 0.2 else 1
    return max(fewest, min(_MAX_TURNS_PER_BLOCK, int(_TIME_S / stats.BLOCKS / turn_s)))

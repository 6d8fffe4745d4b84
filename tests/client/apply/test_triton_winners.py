"""Winners on Triton's real launch path. Only the driver and the compiled kernel are stubs."""

import copy
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime import Autotuner, Heuristics, JITFunction, OutOfResources, driver
from triton.runtime.interpreter import InterpretedFunction

from tilewright._runtime import hooks, keys, machine
from tilewright._runtime.apply import autotuned, memo, plain
from tilewright._runtime.apply.table import WinnerTable
from tilewright._runtime.apply.tally import Tally
from tilewright._runtime.apply.winners import WinnerEntry
from tilewright_core.values import digest

X = torch.zeros(4)


def by_block(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


def scaling(factor=2):
    constant = tl.constexpr(factor)

    @triton.jit
    def times(x):
        return x * constant

    def scale(x, n, k, alpha, BLOCK: tl.constexpr, KIND: tl.constexpr = None):
        tl.store(x, times(tl.load(x)))

    return triton.jit(scale)


def tuned(hook=None, blocks=(64, 128), kind=Autotuner, **options):
    configs = [triton.Config({"BLOCK": block}, pre_hook=hook) for block in blocks]
    jit, zeroed = scaling(), options.pop("reset_to_zero", None)
    return kind(jit, jit.arg_names, configs, ["k"], zeroed, None, **options)


class Gpus:
    """Each launch is noted as (grid, BLOCK, num_warps). No kernel of 32 warps fits."""

    def __init__(self, patch):
        self.names, self.current, self.launches, self.timed = ["A"], threading.local(), [], 0
        stub = SimpleNamespace(
            get_current_device=lambda: getattr(self.current, "index", 0),
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", 90, 32),
            get_benchmarker=lambda: self._time,
        )
        patch.setattr(driver, "_active", stub)
        patch.setattr(triton.compiler, "compile", self._compile)
        patch.setattr(torch.cuda, "get_device_name", lambda index: self.names[index])
        patch.setattr(torch.cuda, "device_count", lambda: len(self.names))
        patch.setattr(hooks, "watchers", [])
        for kind in (Autotuner, Heuristics, JITFunction, InterpretedFunction):
            for name in {"__init__", "__getitem__", "run", "prune_configs"}.intersection(dir(kind)):
                patch.setattr(kind, name, getattr(kind, name))
            for name in ("_tilewright_with_grid", "_tilewright_launch"):
                patch.setattr(kind, name, None, raising=False)
        self.tally = Tally()

    def _time(self, call, quantiles):
        self.timed += 1
        return [1.0, 1.0, 1.0]

    def _compile(self, source, target, options):
        def run(x, y, z, *rest):
            if options["num_warps"] == 32:
                raise OutOfResources(2048, 1024, "threads")
            self.launches.append((x, rest[-2], options["num_warps"]))

        nothing = dict.fromkeys(["function", "packed_metadata"])
        return SimpleNamespace(run=run, launch_metadata=lambda *_: None, **nothing)

    def apply(self, *winners, existing=False):
        table = WinnerTable(winners, self.tally)
        kernels = plain.PlainKernels(table)
        kernels.install_on_heuristics(Heuristics)
        kernels.install_on_jit(JITFunction, existing)
        autotuned.install(Autotuner, table, existing)

    def line(self):
        return self.tally.close()


@pytest.fixture
def gpus(monkeypatch):
    made = Gpus(monkeypatch)
    yield made
    made.tally.close()


def won(kind, key, config, **more):
    identity = keys.source_of(scaling()), "A", machine.triton_compiler()
    return WinnerEntry("scale", kind, *identity, key, config, **more)


def won_plain(config, grid=by_block):
    key = keys.launch_key(scaling(), grid, (X, 512, 1, 0.5), {"BLOCK": 64, "num_warps": 4})
    return won("plain", key, config)


def won_tuned(config, n=512, **more):
    launch = digest(keys.launch_key(scaling(), by_block, (X, n, 1, 0.5), {}))
    key = {"x": "float32", "k": 1}
    return won("autotuned", key, config, launches=[launch], integers=[n, 1], **more)


def test_a_plain_winner_reaches_a_launch_however_it_is_made(gpus):
    gpus.apply(won_plain({"BLOCK": 256, "num_warps": 8}))
    kernel = scaling()
    under_heuristics = triton.heuristics({"BLOCK": lambda given: given["n"] // 8})(kernel)
    for _ in range(2):
        kernel[by_block](X, 512, 1, 0.5, 64, num_warps=4)
        kernel[by_block](num_warps=4, BLOCK=64, alpha=7.0, k=1, n=512, x=X)
        kernel.run(X, 512, 1, 0.5, BLOCK=64, num_warps=4, grid=by_block, warmup=False)
        under_heuristics[by_block](X, 512, 1, 0.5, num_warps=4)
    assert gpus.launches == [(2, 256, 8)] * 8
    assert gpus.line() == "1 hit, 0 misses"


@pytest.mark.parametrize(
    "change",
    [
        {"BLOCK": 128},
        {"num_warps": 2},
        {"num_stages": 2},
        {"k": 2},
        {"x": X.half()},
        {"x": None},
        {"alpha": X},
        {"KIND": tl.float16},
        {"grid": (8,)},
        {"grid": lambda meta: (8,)},
    ],
)
def test_a_plain_launch_with_other_values_runs_as_it_is(gpus, change):
    gpus.apply(won_plain({"BLOCK": 256, "num_warps": 8}))
    kernel = scaling()
    own = {"x": X, "n": 512, "k": 1, "alpha": 0.5, "BLOCK": 64, "num_warps": 4, "grid": by_block}
    for given in (own, own | change) * 2:
        given = dict(given)
        kernel[given.pop("grid")](**given)
    other = own | change
    assert (
        gpus.launches
        == [(2, 256, 8), (512 // other["BLOCK"], other["BLOCK"], other["num_warps"])] * 2
    )
    assert gpus.line() == "1 hit, 1 miss (scale: tuned for other shapes)"


@pytest.mark.parametrize("part", ["source", "device", "compiler"])
def test_a_winner_is_held_to_its_source_device_and_compiler(gpus, part):
    other = {part: keys.source_of(scaling(factor=3))}
    winners = won_plain({"num_warps": 8}), won_tuned({"BLOCK": 128})
    gpus.apply(*(replace(winner, **other) for winner in winners))
    scaling()[by_block](X, 512, 1, 0.5, BLOCK=64, num_warps=4)
    tuned()[by_block](X, 512, 1, 0.5)
    assert (gpus.launches, gpus.timed) == ([(8, 64, 4)] * 2, 2)
    assert gpus.line().startswith(f"0 hits, 2 misses (scale: tuned for another {part}")


def test_the_source_is_the_same_under_the_interpreter(monkeypatch):
    compiled = keys.source_of(scaling())
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert isinstance(scaling(), InterpretedFunction)
    assert keys.source_of(scaling()) == compiled != keys.source_of(scaling(factor=3))


def test_each_thread_gets_the_winner_of_its_own_device(gpus):
    gpus.names = ["A", "B"]
    gpus.apply(won_plain({"num_warps": 8}), won_tuned({"BLOCK": 128, "num_warps": 16}))
    kernel, tuner = scaling(), tuned()

    def launch(index):
        gpus.current.index = index
        for _ in range(50):
            kernel[by_block](X, 512, 1, 0.5, BLOCK=64, num_warps=4)
            tuner[by_block](X, 512, 1, 0.5)

    launch(0)
    launch(1)
    assert set(gpus.launches[100:]) == {(8, 64, 4)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(launch, [0, 1, 0, 1]))
    counts = [gpus.launches.count(one) for one in ((8, 64, 8), (4, 128, 16), (8, 64, 4))]
    assert counts == [150, 150, 300]


def test_a_winner_that_does_not_fit_gives_way_for_good(gpus):
    gpus.apply(
        won_plain({"BLOCK": 256, "num_warps": 32}), won_tuned({"BLOCK": 128, "num_warps": 32})
    )
    kernel, tuner = scaling(), tuned()
    for _ in range(2):
        kernel[by_block](X, 512, 1, 0.5, BLOCK=64, num_warps=4)
        tuner[by_block](X, 512, 1, 0.5)
    assert (gpus.launches, gpus.timed) == ([(8, 64, 4)] * 4, 2)
    assert gpus.line() == "0 hits, 2 misses (scale: its winner failed with OutOfResources)"


def test_a_launchs_own_error_is_raised_and_costs_no_winner(gpus):
    gpus.apply(won_tuned({"BLOCK": 128}))
    tuner = tuned()
    with pytest.raises(KeyError, match="misspelt"):
        tuner[by_block](X, 512, 1, 0.5, misspelt=1)
    tuner[by_block](X, 512, 1, 0.5)
    assert gpus.launches == [(4, 128, 4)]


def test_an_autotuned_winner_skips_tuning_and_leaves_what_tuning_would(gpus):
    seen = []

    class Subclass(Autotuner):
        def run(self, *args, **kwargs):
            seen.append("subclass")
            return super().run(*args, **kwargs)

    def hook(given):
        seen.append((given["n"], given["BLOCK"]))

    gpus.apply(won_tuned({"BLOCK": 128, "num_warps": 16, "maxnreg": "py:None"}))
    tuner = tuned(hook, kind=Subclass, cache_results=True, reset_to_zero=["x"])
    tuner[by_block](first := torch.ones(4), 512, 1, 0.5)
    tuner[by_block](second := torch.ones(4), 1024, 1, 0.5)
    assert (gpus.launches, gpus.timed) == ([(4, 128, 16), (8, 128, 16)], 0)
    assert seen == ["subclass", (512, 128), "subclass", (1024, 128)]
    assert (first.sum(), second.sum()) == (0, 4)
    assert tuner.cache == {(1, "torch.float32"): tuner.best_config}
    assert isinstance(tuner, Subclass)
    assert [config.num_warps for config in tuner.configs] == [4, 4]
    tuner[by_block](X, 512, 2, 0.5)
    assert (gpus.launches[-1], gpus.timed) == ((8, 64, 4), 2)
    assert gpus.line() == "1 hit, 1 miss (scale: tuned for other shapes)"


@pytest.mark.parametrize(("default", "block", "timed"), [({"BLOCK": 128}, 128, 0), ({}, 64, 2)])
def test_an_unlisted_block_serves_only_the_launches_that_it_was_checked_on(
    gpus, default, block, timed
):
    older = won_tuned({"BLOCK": 32}, n=256)
    gpus.apply(older, won_tuned({"BLOCK": 256}, default=default))
    tuner = tuned()
    for n in (512, 384, 256) * 2:
        tuner[by_block](X, n, 1, 0.5)
        assert tuner.best_config.kwargs["BLOCK"] == gpus.launches[-1][1]
    assert [launch[1] for launch in gpus.launches] == [256, block, 32] * 2
    assert gpus.timed == timed
    assert gpus.line() == "1 hit, 1 miss (scale: checked on other launches)"


def test_a_winner_that_the_library_prunes_for_a_launch_is_left_out(gpus):
    def prune(configs, given, **_):
        return [config for config in configs if config.kwargs["BLOCK"] <= given["n"]]

    gpus.apply(won_tuned({"BLOCK": 128, "num_warps": 8}))
    tuner = tuned(prune_configs_by={"early_config_prune": prune})
    for n in (64, 512, 64):
        tuner[by_block](X, n, 1, 0.5)
    assert gpus.launches == [(1, 64, 4), (4, 128, 8), (1, 64, 4)]


def test_a_list_of_one_config_and_kernels_that_exist_already_get_winners(gpus):
    single = tuned(blocks=[64])
    gpus.apply(won_tuned({"BLOCK": 64, "num_warps": 8}), existing=True)
    for tuner in (single, copy.copy(single)):
        for k in (1, 2):
            tuner[by_block](X, 512, k, 0.5)
    assert gpus.launches == [(8, 64, 8), (8, 64, 4)] * 2


def test_kernels_without_winners_keep_their_class_and_are_counted(gpus):
    gpus.apply()
    for blocks, k in (([64], 1), ([64, 128], 2)):
        tuner = tuned(blocks=blocks)
        tuner[by_block](X, 512, k, 0.5)
        assert (type(tuner), type(tuner.fn)) == (Autotuner, JITFunction)
    assert gpus.line() == "0 hits, 2 misses (scale: not tuned)"


def test_a_recorder_sees_only_the_misses(gpus):
    seen = []
    gpus.apply(won_plain({"num_warps": 8}), won_tuned({"BLOCK": 256}, default={"BLOCK": 128}))
    hooks.watch_launches(
        lambda kernel, grid, args, _: seen.append((type(kernel).__name__, args[1]))
    )
    kernel, tuner = scaling(), tuned()
    for n in (512, 384, 512):
        kernel[by_block](X, n, 1, 0.5, BLOCK=64, num_warps=4)
        tuner[by_block](X, n, 1, 0.5)
    assert seen == [("JITFunction", 384), ("Autotuner", 384)]
    assert gpus.launches[-2:] == [(8, 64, 8), (2, 256, 4)]


def test_ever_new_integers_fill_no_memory_and_hide_no_winner(gpus, monkeypatch):
    monkeypatch.setattr(memo, "MAX_ENTRIES", 8)
    gpus.apply(won_plain({"num_warps": 8}))
    kernel, tensor = scaling(), X.clone()
    for seed in (*range(1000, 1100), 1):
        kernel[by_block](tensor, 512, seed, 0.5, BLOCK=64, num_warps=4)
    assert gpus.launches == [(8, 64, 4)] * 100 + [(8, 64, 8)]
    assert gpus.line().startswith("1 hit, 8 misses")
    alive = weakref.ref(tensor)
    del tensor
    gc.collect(0)
    assert alive() is None


def test_only_a_first_launch_takes_the_slow_way(gpus, monkeypatch):
    slow, get = [], memo.Memo.get
    monkeypatch.setattr(memo.Memo, "get", lambda *args: slow.append(1) or get(*args))
    gpus.apply(won_plain({"BLOCK": 256, "num_warps": 8}))
    kernel = scaling()
    for _ in range(3):
        kernel[by_block](X, 512, 1, 0.5, 64, num_warps=4)
        kernel[by_block](X, 512, k=1, alpha=0.5, BLOCK=64, num_warps=4)
        kernel[[3]](X, 512, 2, 0.5, 64)
    assert gpus.launches == [(2, 256, 8), (2, 256, 8), (3, 64, 4)] * 3
    assert len(slow) == 3


def test_hooks_and_wrappers_that_come_later_see_a_launch_as_it_was_written(gpus, monkeypatch):
    gpus.apply(won_plain({"BLOCK": 256, "num_warps": 8}))
    kernel, seen, run = scaling(), [], JITFunction.run

    def launch():
        kernel[by_block](X, 512, 1, 0.5, BLOCK=64, num_warps=4)

    launch()
    kernel.add_pre_run_hook(lambda *_, BLOCK, **__: seen.append(BLOCK))
    launch()
    kernel.pre_run_hooks.clear()
    monkeypatch.setattr(JITFunction, "run", lambda *a, **k: seen.append(k["BLOCK"]) or run(*a, **k))
    launch()
    assert (seen, gpus.launches) == ([256, 256], [(2, 256, 8)] * 3)


def test_a_cleared_cache_compiles_the_kernel_itself_again(gpus, monkeypatch):
    compiled = []
    monkeypatch.setattr(
        triton.knobs.runtime, "jit_cache_hook", lambda fn, **_: compiled.append(fn.jit_function)
    )
    gpus.apply(won_plain({"num_warps": 8}))
    kernel = scaling()
    for _ in range(3):
        for _ in range(2):
            kernel[by_block](X, 512, 1, 0.5, BLOCK=64, num_warps=4)
        kernel.device_caches.clear()
    assert [one is kernel for one in compiled] == [True] * 3
    assert gpus.launches == [(8, 64, 8)] * 6


def test_any_name_and_any_order_of_arguments_reach_triton(gpus):
    gpus.apply()

    @triton.jit
    def odd(args, a0, debug: tl.constexpr, skipped=5, won=6, last=7):
        pass

    kernel = scaling()
    for _ in range(2):
        odd[(1,)](X, a0=1, debug=True, won=9)
        with pytest.raises(TypeError, match="multiple values"):
            kernel[(1,)](X, 512, 1, 0.5, 64, n=3)
        with pytest.raises(KeyError, match="unrecognised"):
            kernel[(1,)](X, 512, 1, 0.5, 64, **{"'\"]{0}\n": 1})
    assert gpus.launches == [(1, 9, 4)] * 2


def test_a_kernel_that_cannot_be_looked_up_runs_as_it_is(gpus, monkeypatch):
    gpus.apply(won_plain({"num_warps": 8}))
    monkeypatch.setattr(keys, "source_of", None)
    kernel = scaling()
    run = kernel.run
    kernel.run = lambda *args, **kwargs: run(*args, **kwargs)
    kernel[by_block](X, 512, 1, 0.5, BLOCK=64, num_warps=4)
    assert gpus.launches == [(8, 64, 4)]
    assert gpus.line() == "0 hits, 1 miss (scale: looking it up failed with TypeError)"

"""What applied winners add to a launch, on Triton's real launch path with a stub driver.

Triton binds, specialises and looks up each launch as it would on a GPU. Only the compiled kernel
and the driver are stubs. Each case has a twin that Tilewright never touches, and the two are timed
in turns. The kernel has 25 arguments: 8 tensors, 12 integers, a float and 4 constexprs.
"""

import argparse
import os
import statistics
import tempfile
import timeit
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime import KernelInterface, driver

from tilewright._runtime import keys, machine
from tilewright._runtime.apply import process, winners
from tilewright_core.values import digest

GPU = "A stub"
GRID = (4,)
LISTED = [triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})]


class StubKernel:
    function = packed_metadata = last = None

    def __init__(self, source, target, options):
        self.num_warps = options["num_warps"]

    def launch_metadata(self, *args):
        pass

    def run(self, *args):
        StubKernel.last = self


def install_stubs():
    driver._active = driver._default = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_benchmarker=lambda: lambda call, quantiles: [1.0, 1.0, 1.0],
    )
    triton.compiler.compile = StubKernel
    torch.cuda.get_device_name, torch.cuda.device_count = lambda index: GPU, lambda: 8


def new_kernel(name, wrap):
    def wide(
        t0, t1, t2, t3, t4, t5, t6, t7, n0, n1, n2, n3, n4, n5, n6, n7, n8, n9, n10, n11, scale,
        A: tl.constexpr, B: tl.constexpr, C: tl.constexpr, BLOCK: tl.constexpr,
    ):  # fmt: skip
        pass

    wide.__name__ = name
    return wrap(triton.jit(wide))


def cases():
    """Each one's name, kind, decorator, arguments, and winner (None for a miss)."""
    values = {f"t{i}": torch.empty(16) for i in range(8)} | {f"n{i}": 1000 + i for i in range(12)}
    values |= {"scale": 0.5, "A": 1, "B": True, "C": None}
    whole, autotune = values | {"BLOCK": 64}, triton.autotune(LISTED, ["n0", "n1"])
    heuristics = triton.heuristics({"BLOCK": lambda given: 64})
    for outcome, won in (("hit", {"num_warps": 8}), ("miss", None)):
        values, whole = (given | {"B": bool(won)} for given in (values, whole))
        yield f"plain, by position, {outcome}", "plain", None, tuple(whole.values()), {}, won
        yield f"plain, by keyword, {outcome}", "plain", None, (), whole, won
        yield f"plain under heuristics, {outcome}", "plain", heuristics, (), values, won
    for name, block in (("listed", 128), ("unlisted", 256)):
        values = values | {"n0": block}
        won = {"BLOCK": block, "num_warps": 8}
        yield f"autotuned, {name} block size, hit", "autotuned", autotune, (), values, won
    values = values | {"n0": 7}
    yield "autotuned, kernel has no winners", "autotuned", autotune, (), values, None
    yield "autotuned, only other keys have", "autotuned", autotune, (), values, {}


def winner_for(kernel, kind, args, kwargs, config):
    given = kwargs | {"BLOCK": 64} if kind == "plain" and kwargs else kwargs
    launch = keys.launch_key(kernel, GRID, args, given)
    key = launch if kind == "plain" else keys.autotune_key(kernel, args, kwargs)
    identity = keys.source_of(kernel), GPU, machine.triton_compiler()
    name = keys.jit_of(kernel).__name__
    return winners.WinnerEntry(
        name, kind, *identity, key if config else {}, config or {"BLOCK": 64}, [digest(launch)]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--launches", type=int, default=2000)
    parser.add_argument("--turns", type=int, default=41)
    options = parser.parse_args()
    install_stubs()

    made, found = [], []
    for number, (name, kind, wrap, args, kwargs, config) in enumerate(cases()):
        twin, kernel = (new_kernel(f"{n}{number}", wrap or (lambda k: k)) for n in ("twin", "k"))
        made.append((name, twin, kernel, args, kwargs, config))
        if config is not None:
            found.append(winner_for(kernel, kind, args, kwargs, config))
    with tempfile.TemporaryDirectory() as folder:
        os.environ[process.VARIABLE] = str(file := Path(folder, "winners.json"))
        file.write_text(winners.text_of(found))
        process.start()

    def launch(with_grid, kernel, args, kwargs):
        with_grid(kernel, GRID)(*args, **kwargs)

    print(f"{'us a launch':40} {'Triton':>7} {'added':>7}")
    for name, twin, kernel, args, kwargs, config in made:
        calls = [
            partial(launch, KernelInterface.__getitem__, twin, args, kwargs),
            partial(launch, type(kernel).__getitem__, kernel, args, kwargs),
        ]
        for call, warps in zip(calls, (4, 8 if config else 4), strict=True):
            call()
            assert StubKernel.last.num_warps == warps, name
        turns = [
            [
                timeit.timeit(call, number=options.launches) / options.launches * 1e6
                for call in calls
            ]
            for _ in range(options.turns)
        ]
        added = statistics.median(ours - theirs for theirs, ours in turns)
        print(f"{name:40} {statistics.median(t for t, _ in turns):7.2f} {added:+7.2f}")


if __name__ == "__main__":
    main()

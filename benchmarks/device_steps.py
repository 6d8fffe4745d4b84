"""One of the steps that `device.py` runs on a GPU."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import device_bench
import numpy as np
import psutil

import tilewright as tw
from tilewright_core import stats
from tilewright_core.trial import Lease, Status, TrialKind
from tilewright_worker.devices import monitor, nvidia
from tilewright_worker.sandbox.faults import Disturbed, Fault

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))

KERNELS = HERE / "device_kernels.py"
PEERS = {"cold": "do_bench", "graph": "do_bench_cudagraph", "warm": None, "graph-cold": None}
"""Each mode, and Triton's timer of the same thing, if it has one."""
BUSY = """
import torch
x = torch.ones({0}, {0}, device="cuda")
print((x @ x)[0, 0].item(), flush=True)
while True:
    (x @ x)[0, 0].item()
"""


def candidate(bench, kernel, shape, config, mode):
    """What a worker's child makes of a config, checked and ready to be sampled."""
    from tilewright_worker.backends import open_backend
    from tilewright_worker.child.candidate import Candidate
    from tilewright_worker.child.placement import MovableWorkload
    from tilewright_worker.timers import open_timer, timing_mode

    make, target = partial(kernel, shape, config), bench.target
    default = None if kernel.reference else make
    workload = MovableWorkload(kernel, shape, open_backend(kernel, target), default)
    made = Candidate(make, workload, open_timer(timing_mode(kernel, target, mode)), target)
    made.qualify()
    return made


def peer_us(bench, name, kernel, shape, config):
    from triton import testing

    call = partial(kernel(shape, config), *kernel.inputs(shape, np.random.default_rng(0)))
    call()  # Or compiling would pass for the kernel's time, and leave few repeats.
    return 1e3 * getattr(testing, name)(call, **bench.size({}, {"rep": 1}))


def modes(bench):
    from device_kernels import add, spin

    wide = {"BLOCK": 1024, "num_warps": 4}
    cases = [(add, {"n": 2**n}, wide) for n in bench.size((20, 22, 24, 27), (10,))]
    cases += [(spin, {"steps": n}, {"rival": False}) for n in bench.size((1500, 400_000), (20,))]
    for kernel, shape, config in cases:
        theirs = {
            name: statistics.median(peer_us(bench, name, kernel, shape, config) for _ in range(3))
            for name in filter(None, PEERS.values())
        }
        ours = {}
        for mode, peer in PEERS.items():
            made = candidate(bench, kernel, shape, config, mode)
            ours[mode] = statistics.median(made.sample() for _ in range(bench.size(25, 3))) / 1e3
            if peer:
                name = f"{mode} / {peer}, {kernel.name} of {theirs[peer]:.1f} us"
                bench.figure(name, ours[mode] / theirs[peer], "between", 0.97, 1.03)
        bench.detail(kernel=kernel.name, shape=shape, us=ours | theirs)


def resolution(bench):
    """The worker's own confirmation, in one process so that there is time for many."""
    from device_kernels import spin

    from support.gpu import confirming
    from tilewright_worker.agent.confirmation import Confirmation

    def us(steps):
        case = spin, {"steps": steps}, {"rival": False}
        return statistics.median(peer_us(bench, "do_bench_cudagraph", *case) for _ in range(3))

    few, many = bench.size((500, 2500), (20, 100))
    per_step = (us(many) - (few_us := us(few))) / (many - few)
    # Whole multiples of 4 keep clear of the tail of the unrolled loop.
    fast = max(4, 4 * round((few + (5 - few_us) / per_step) / 4))
    slow = fast + max(4, 4 * round(0.1 / per_step / 4))
    pairs = [(us(slow), us(fast)) for _ in range(3)]
    bench.detail(steps=[slow, fast], us=pairs)
    lead = statistics.median(a / b for a, b in pairs)
    bench.figure(f"the lead to find, at {pairs[0][1]:.1f} us", lead, "between", 1.015, 1.025)

    def wins(mode, rival_steps, seed):
        shape = {"steps": slow, "rival_steps": rival_steps}
        pair = replace(spin, build=lambda _, config: spin(shape, config))
        configs = {"rival": False}, {"rival": True}
        lease = Lease(1, 1, TrialKind.CONFIRM, "", "", ({},), 60, 1, configs=configs)
        with open(os.devnull, "w") as marker, patch.object(confirming, "TARGET", bench.target):
            process = confirming.OneProcess(pair, mode, marker.fileno(), seed)
            taken = Confirmation(process, lease).run()
        assert all(one.status is Status.OK for one in taken), taken
        return stats.decide([one.samples_ns for one in taken], 0).winner == 1

    for mode, kept_s in (("graph", bench.left_s / 2), ("cold", 0)):
        runs = []
        while len(runs) < bench.size(40, 1) and (not runs or bench.left_s > kept_s):
            runs.append([wins(mode, steps, len(runs)) for steps in (fast, slow)])
        found, claimed = (statistics.fmean(column) for column in zip(*runs, strict=True))
        about, settled = f"{mode}, share of {len(runs)} runs", len(runs) >= 10
        bench.figure(f"2% lead confirmed: {about}", found, "at least", 0.9, settled=settled)
        bench.figure(
            f"equal kernels told apart: {about}", claimed, "at most", 0.05, settled=settled
        )


def command(*words):
    """What `tilewright` prints with --json, or nothing if it fails."""
    words = [*map(str, words), "--json"]
    print("tilewright", *words, flush=True)
    done = subprocess.run([sys.executable, "-m", "tilewright", *words], stdout=subprocess.PIPE)
    print(" ".join(done.stdout.decode().split()), flush=True)
    return [] if done.returncode else json.loads(done.stdout)


def commands(bench):
    """An engineer's round, from `check` to the profiler."""
    add = f"{KERNELS}:add", "--shape", f"n={bench.size(2**20 + 3, 1027)}"
    stored = *add, "--timing", "graph", "--db", bench.folder / "results.db"
    seed = {"BLOCK": 1024, "num_warps": 2}

    checks = command("check", *add)
    ran_there = [one["ok"] and one["device"] == bench.target.device for one in checks]
    bench.holds("check passes on the device", ran_there == [True])

    trials = "--trials", bench.size(8, 2), "--try", json.dumps(seed)
    [answer] = command("tune", *stored, *trials, "--no-ray", "--workers", 1)
    rows = bench.results()
    sound = answer["confirmed"] and all(row["status"] == "ok" for row in rows)
    bench.holds("tune confirms a winner in graphs", sound and answer["timing"] == "graph-warm")
    tried = [row["config"] for row in rows if row["origin"] == "given"]
    bench.holds("--try seeds the search", tried == [seed])
    bench.holds("with no reference, the answer says so", answer["checked_against"] == "default")
    bench.holds("the baseline is timed", answer["baseline_ns"])

    rows = command("bench", *stored, "--config", "BLOCK=512")
    timed = {label for row in rows if row["gb_per_s"] for label in row["labels"]}
    wanted = {"config 1", "winner", "default", "baseline"}
    bench.holds("bench times a config, the winner, the default and the baseline", timed == wanted)
    bench.holds("bench --profile runs", command("bench", *stored, "--profile"))


def layer(bench):
    """Mixtral's gate and up weights, which take 1.9 GB."""
    kernel, target = f"{KERNELS}:layer", bench.target
    shape = bench.size("experts=8,rows=64,n=14336,k=4096", "experts=2,rows=16,n=32,k=64")
    peak = 0
    with ThreadPoolExecutor() as pool:
        where = f"{target.kind}:{target.arch}"
        compiling = pool.submit(tw.compile_configs, kernel, shape, where, trials=1, builders=1)
        while not compiling.done():
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    peak = max(peak, child.memory_info().rss)
            time.sleep(0.02)
    [outcome] = compiling.result()
    bench.detail(**vars(outcome))
    known = outcome.registers and outcome.shared_bytes and outcome.spill_bytes is not None
    bench.holds("compile gives registers, spills and shared memory", known)
    compiled = outcome.status is Status.OK
    bench.figure("a layer's builder, peak GB", peak / 1e9, "at most", 1.5, settled=compiled)

    [answer] = bench.tune(kernel, shape, trials=4)
    failed = [row["message"] for row in bench.results() if row["status"] != "ok"]
    bench.detail(failed=failed, **answer.to_dict())
    bench.holds("a layer made on the device is tuned", answer.confirmed and not failed)


def capture(bench):
    from device_kernels import aside

    shape, db = {"n": bench.size(2**20, 1024)}, bench.folder / "none.db"
    rows = tw.bench(f"{KERNELS}:scaled", shape, {"waits": True}, timing="graph", db=db)
    waiting, default, baseline = rows
    bench.detail(rows=[row.to_dict() for row in rows])
    refused = waiting.status is Status.INVALID and "CUDA graph" in waiting.message
    bench.holds("a kernel that cannot be captured says why", refused)
    bench.holds("the config after it is timed", default.status is Status.OK)
    bench.holds("a cuBLAS baseline is timed in graphs", baseline.status is Status.OK)

    passed = []
    for forks, joins in itertools.product((True, False), repeat=2):
        with suppress(Fault):
            candidate(bench, aside, shape, {"forks": forks, "joins": joins}, "cold").check_streams()
            passed.append((forks, joins))
    bench.detail(passed=passed)
    if not bench.modelled:  # The double computes each launch at once, so nothing can race there.
        bench.holds("only a stream that waits and is waited for passes", passed == [(True, True)])


def disturbed(bench):
    import torch
    from device_kernels import spin

    def list_for_the_double(loads):
        if bench.modelled:
            from support.gpu import nvml

            nvml.processes(os.environ["NVML_DOUBLE"], loads)

    def refusal():
        try:
            made.sample()
        except Disturbed as fault:
            return str(fault)
        return ""

    bench.detail(**vars(bench.slot))
    bench.holds(
        "discovery names the GPU as torch does", bench.target.device == torch.cuda.get_device_name()
    )
    if nvidia.is_slice(bench.slot):
        return bench.figure("a disturbing process", "not run: NVML has no load for a MIG slice")
    made = candidate(bench, spin, {"steps": bench.size(1500, 20)}, {"rival": False}, "graph")
    bench.holds("a quiet GPU is timed", not refusal())
    busy = [sys.executable, "-c", BUSY.format(bench.size(4096, 8))]
    with subprocess.Popen(busy, stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline(), "The disturbing process did not start."
            list_for_the_double({os.getpid(): 0, other.pid: 90})
            # Where NVML lists no processes, it is found only when the timer next stands still.
            started, cause = time.monotonic(), ""
            for kept in itertools.count():
                if (cause := refusal()) or time.monotonic() > started + 30:
                    bench.detail(cause=cause, samples_kept=kept, s=time.monotonic() - started)
                    break
        finally:
            other.kill()
    list_for_the_double({})
    bench.holds("a GPU that another process keeps busy is refused", cause)
    bench.figure("samples kept beside that process", kept)
    well = not monitor.disturbance(bench.target, bench.slot.environment)
    bench.holds("it is timed again afterwards", well and not refusal())


def jax(bench):
    """The double has no side for JAX, so there the same lines run on the CPU."""
    ask = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    if subprocess.run(ask, stdout=subprocess.PIPE).stdout.strip() != b"gpu" and not bench.modelled:
        return bench.figure("JAX's profiler", "not run: JAX does not have the GPU")
    kernel, times = f"{HERE.parent / 'examples' / 'jax_attention.py'}:attention", {}
    options = {"device": bench.size(bench.target.kind, "cpu"), "db": bench.folder / "none.db"}
    for mode in ("device", "warm"):
        [row] = tw.bench(kernel, bench.size("n=512,d=128", "n=16,d=8"), timing=mode, **options)
        bench.detail(**row.to_dict())
        bench.holds(f"JAX is timed with --timing {mode}", row.status is Status.OK)
        times[mode] = row.median_ns
    if all(times.values()):
        ratio = times["device"] / times["warm"]
        bench.figure("JAX: the profiler's time / the host's", ratio, "at most", 1)


STEPS = {s.__name__: s for s in (modes, resolution, commands, layer, capture, disturbed, jax)}

if __name__ == "__main__":
    parser = device_bench.parser(__doc__, 60)
    parser.add_argument("step", choices=STEPS)
    with device_bench.opened(parser, "cuda", "hip") as bench:
        STEPS[bench.options.step](bench)

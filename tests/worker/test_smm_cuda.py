"""The CUDA form of smm: its own source run on the CPU, and compiled by the real NVRTC."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import tilewright as tw
from tilewright_core.kernel import default_for, space_for
from tilewright_core.limits import limits
from tilewright_core.sampling import pool
from tilewright_core.target import Target
from tilewright_core.values import canonical
from tilewright_worker.child.loading import load_built_in
from tilewright_worker.devices import accelerators
from tilewright_worker.frontends.cuda.binary import CudaBinary
from tilewright_worker.kernels import VERSIONS
from tilewright_worker.kernels.smm import cuda, smm
from tilewright_worker.kernels.smm.cuda import plan
from tilewright_worker.kernels.smm.workload import SmmShape

H100 = Target.parse("cuda:90")
SIZES = [
    (1, 1, 1), (4, 4, 4), (5, 7, 3), (3, 2, 31), (13, 13, 13), (23, 23, 23), (32, 32, 32),
    (2, 37, 1), (41, 1, 11), (9, 67, 18), (70, 33, 5),
]  # fmt: skip
HARNESS = """
#include "cuda_on_cpu.h"
static void *arrays[4];
static long long count;
// Each array gets an allocation of its exact size, for the sanitizer to watch.
static void run(void (*call)(), unsigned threads, void *shared, size_t bytes) {
  long long header[7];
  if (fread(header, sizeof header, 1, stdin) != 1) abort();
  for (int i = 0; i < 4; ++i) fread(arrays[i] = malloc(header[i]), 1, header[i], stdin);
  count = header[4];
  launch(call, {(unsigned)header[5], (unsigned)header[6]}, threads, shared, bytes);
  fwrite(arrays[2], 1, header[2], stdout);
  for (void *array : arrays) free(array);
}
"""


def shape_of(m, n, k, dtype="float64"):
    return {"m": m, "n": n, "k": k, "dtype": dtype}


def default_of(shape, target=H100):
    return default_for(smm, shape, target, space_for(smm, shape, target))


def cases(sizes, seed, target=H100):
    """For each size, a random config of each algorithm."""
    rng = np.random.default_rng(seed)
    for index, size in enumerate(sizes):
        shape = shape_of(*size, ("float64", "float32")[(index + seed) % 2])
        space = space_for(smm, shape, target)
        rows = pool(space).rows
        algorithms = rows[:, space.names.index("algorithm")]
        for algorithm in np.unique(algorithms):
            yield shape, space.config(rng.choice(rows[algorithms == algorithm]))


def workloads(shape, config, rng):
    """Small whole numbers, whose sums are exact in any order. The last group is partial."""
    m, n, k = (shape[key] for key in "mnk")
    unsorted = rng.integers((3, 4, 2), size=(config["grouping"] + 3, 3)).astype(np.int32)
    last_blocks = np.array([[2, 3, 1]], dtype=np.int32)
    for stack in (unsorted[:0], last_blocks, unsorted, unsorted[np.argsort(unsorted[:, 2])]):
        sizes = [(3, m, k), (4, k, n), (2, m, n)]
        yield *(rng.integers(-4, 5, size).astype(shape["dtype"]) for size in sizes), stack


def emulate(runs, folder, source=None, flags=("-fsanitize=address,undefined",)):
    """Returns C after each of `runs`, which are (shape, config, arrays)."""
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    source = source or cuda.SOURCE.read_text()
    parts, calls, given, built = [HARNESS], [], [], {}
    for shape, config, arrays in runs:
        p, key = SmmShape.of(shape), canonical([shape, config])
        size = plan.shared_bytes(p, config)
        if key not in built:
            name = built[key] = f"smm{len(built)}"
            macros = plan.macros(p, config) | {"smm": f"{name}_kernel"}
            parts += [
                *(f"#define {macro} {value}" for macro, value in macros.items()),
                f"namespace {name} {{\n{source}",
                f"__align__(16) unsigned char memory[{size or 1}];",
                "void call() { Real **x = (Real **)arrays;",
                "  smm(x[0], x[1], x[2], (int *)arrays[3], count); }\n}",
                *(f"#undef {macro}" for macro in macros),
            ]
        calls.append(f"run({built[key]}::call, {config['threads']}, {built[key]}::memory, {size});")
        count = len(arrays[3])
        header = np.array([*(x.nbytes for x in arrays), count, *plan.grid(p, config, count)])
        given += [x.tobytes() for x in (header.astype(np.int64), *arrays)]
    (folder / "main.cpp").write_text("\n".join([*parts, "int main() {", *calls, "}"]))
    build = ["g++", "-w", "-pthread", "-fno-sanitize-recover", *flags, f"-I{Path(__file__).parent}"]
    subprocess.run([*build, "main.cpp", "-o", "main"], cwd=folder, check=True)
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run([folder / "main"], input=b"".join(given), capture_output=True, env=env)
    assert done.returncode == 0, done.stderr.decode()[:3000]
    results, offset = [], 0
    for _, _, (_, _, c, _) in runs:
        results.append(np.frombuffer(done.stdout, c.dtype, c.size, offset).reshape(c.shape))
        offset += c.nbytes
    return results


def runs_of(chosen, seed=0):
    rng = np.random.default_rng(seed)
    return [(s, c, arrays) for s, c in chosen for arrays in workloads(s, c, rng)]


def wrong(runs, results):
    return [
        (shape, config)
        for (shape, config, arrays), got in zip(runs, results, strict=True)
        if not np.array_equal(got, smm.reference(*arrays, len(arrays[3])))
    ]


@pytest.mark.system
def test_the_source_is_right_on_any_stack_and_stays_inside_its_memory(tmp_path):
    shapes = [shape_of(23, 23, 23), shape_of(127, 65, 19, "float32")]
    runs = runs_of([*cases(SIZES, seed=0), *((shape, default_of(shape)) for shape in shapes)])
    assert {config["algorithm"] for _, config, _ in runs} == set(plan.BUFFERS)
    assert not wrong(runs, emulate(runs, tmp_path))


@pytest.mark.parametrize("barrier", ["if (BUFFERS == 1 && product) __", "      __"])
def test_the_emulation_notices_a_missing_barrier(barrier, tmp_path):
    source, shape = cuda.SOURCE.read_text(), shape_of(13, 13, 13)
    assert source.count(f"{barrier}syncthreads();") == 1
    # Every thread then reads the stack itself, so that the race cannot end in a wild address.
    source = source.replace(f"{barrier}syncthreads();", "").replace("entries + 3", "stack + 3")
    source = source.replace("entries[3", "stack[3")
    runs = runs_of([(shape, default_of(shape))])
    assert wrong(runs, emulate(runs, tmp_path, source, flags=()))


def test_a_partial_slab_keeps_infinities(tmp_path):
    shape = shape_of(5, 17, 7)
    config = default_of(shape) | {"algorithm": "slabs", "w": 4, "v": 9}
    a, b, c = np.ones((1, 5, 7)), np.ones((1, 7, 17)), np.ones((1, 5, 17))
    a[0, 1, 3] = a[0, 2, 0] = b[0, 3, 9] = np.inf
    runs = [(shape, config, (a, b, c, np.zeros((1, 3), np.int32)))]
    assert not wrong(runs, emulate(runs, tmp_path, flags=()))


@pytest.mark.parametrize("arch", ["75", "80", "86", "90"])
def test_every_shape_has_a_valid_default(arch):
    rng, target = np.random.default_rng(0), Target.parse(f"cuda:{arch}")
    edges = [1, 2, 3, 9, 33, 65, 127, 128]
    sizes = [*rng.choice(edges, (100, 3)).tolist(), *rng.integers(1, 129, (100, 3)).tolist()]
    for index, size in enumerate(sizes):
        shape = shape_of(*size, ("float64", "float32")[index % 2])
        assert space_for(smm, shape, target).allows(default_of(shape, target)), shape


@pytest.mark.parametrize("size", [(4, 4, 4), (23, 23, 23), (128, 100, 128)])
def test_configs_are_distinct_and_fit_the_device(size):
    shape, target = shape_of(*size), Target.parse("cuda:75")
    space, p, room = space_for(smm, shape, target), SmmShape.of(shape), limits(target)
    configs = [space.config(row) for row in pool(space).rows]
    assert len({canonical(plan.macros(p, config)) for config in configs}) == len(configs) > 300
    for config in configs:
        assert config["minblocks"] * plan.shared_bytes(p, config) <= room.shared_bytes
        assert config["minblocks"] * config["threads"] <= room.threads_per_unit


@pytest.mark.parametrize("arch", ["80", "90"])
@pytest.mark.system
def test_nvrtc_compiles_it_and_the_defaults_do_not_spill(arch):
    pytest.importorskip("cuda.bindings")
    target = Target.parse(f"cuda:{arch}")
    for shape, config in cases([(5, 7, 3), (23, 40, 23)], int(arch) // 10, target):
        assert CudaBinary.from_bytes(smm.compile(shape, config, target)).registers > 0
    for size in (4, 23, 128):
        shape = shape_of(size, size, size)
        binary = CudaBinary.from_bytes(smm.compile(shape, default_of(shape, target), target))
        assert (binary.spilled_bytes, binary.static_shared_bytes) == (0, 0)


@pytest.mark.system
def test_the_compile_command_builds_it(inline):
    pytest.importorskip("cuda.bindings")
    command = ["compile", "smm", "--target", "cuda:90", "--shape", "9x9x9", "--builders", 1]
    outcomes = inline.json(*command, "--trials", 3)
    assert [outcome["status"] for outcome in outcomes] == ["ok"] * 3
    assert outcomes[0]["config"] == default_of(shape_of(9, 9, 9))
    assert outcomes[0]["registers"] > 8 and outcomes[0]["spill_bytes"] == 0
    assert outcomes[0]["shared_bytes"] >= 2 * 9 * 9 * 8


def test_a_gpu_has_a_longer_stack_and_a_version_of_its_own():
    (on_gpu, new), (on_cpu, old) = (load_built_in("smm", kind) for kind in ("cuda", "cpu"))
    shape = shape_of(3, 4, 5)
    *arrays, count = on_gpu.inputs(shape, np.random.default_rng(0))
    assert count == len(arrays[3]) == 16_005 and on_gpu.flops(shape) == 120 * count
    assert on_cpu is smm and old == VERSIONS["smm"] != new
    assert [len(set(column)) for column in arrays[3].T] == [len(blocks) for blocks in arrays[:3]]
    assert on_gpu.bytes(shape) == sum(array.nbytes for array in [*arrays, arrays[2]])
    got = on_gpu.reference(*map(torch.from_numpy, arrays), count)
    np.testing.assert_allclose(got, smm.reference(*arrays, count), atol=1e-12)


def gpu():
    found = [slot.target for slot in accelerators.slots() if slot.target.kind == "cuda"]
    return found[0] if found else pytest.skip("needs an NVIDIA GPU")


@pytest.mark.device
def test_it_is_right_on_the_gpu():
    target = gpu()
    for shape, config in cases([*SIZES, (128, 128, 128)], 1, target):
        function = smm(shape, config, smm.compile(shape, config, target))
        runs = runs_of([(shape, config)])
        results = []
        for _, _, arrays in runs:
            a, b, c, stack = (torch.from_numpy(array).cuda() for array in arrays)
            function(a, b, c, stack, len(stack))
            results.append(c.cpu().numpy())
        assert not wrong(runs, results)


@pytest.mark.device
def test_it_is_tuned_on_the_gpu(tmp_path):
    target = gpu()
    [answer] = tw.tune("smm", "13x13x13", trials=8, device="cuda", db=tmp_path / "a.db", ray=False)
    assert answer.device == target.device and answer.config["algorithm"] in plan.BUFFERS

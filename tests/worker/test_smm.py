import ctypes
import mmap
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tilewright_core.errors import InputError
from tilewright_core.kernel import default_for, space_for
from tilewright_core.sampling import pool
from tilewright_core.target import Target
from tilewright_worker.frontends.c import compile_c, load_c
from tilewright_worker.kernels.smm import generate, smm, workload

ARCHES = ["avx512", "avx2", "neon", "generic"]
SIZES = [
    (1, 1, 1), (4, 4, 4), (5, 5, 5), (9, 9, 9), (3, 2, 31), (13, 3, 7), (7, 12, 18), (23, 23, 23),
    (2, 37, 1), (33, 17, 6), (16, 32, 8), (41, 1, 11),
]  # fmt: skip


def shape_of(m, n, k, dtype="float64"):
    return {"m": m, "n": n, "k": k, "dtype": dtype}


def space_of(shape, arch):
    return space_for(smm, shape, Target("cpu", arch=arch))


def default_of(shape, arch):
    return default_for(smm, shape, Target("cpu", arch=arch), space_of(shape, arch))


def require(arch):
    flag = {"avx512": "avx512vl", "avx2": "avx2"}.get(arch)
    cpuinfo = Path("/proc/cpuinfo")
    if flag and not (cpuinfo.exists() and flag in cpuinfo.read_text().split()):
        pytest.skip(f"this CPU lacks {arch}")


def cases(arch, seed):
    """For each size, a random config of each way to fold, which changes the code the most."""
    rng = np.random.default_rng(seed)
    for index, size in enumerate(SIZES):
        shape = shape_of(*size, ("float64", "float32")[(index + seed) % 2])
        space = space_of(shape, arch)
        rows = pool(space).rows
        folds = rows[:, [space.names.index("fold"), space.names.index("edge_fold")]]
        for fold in np.unique(folds, axis=0):
            yield shape, space.config(rng.choice(rows[(folds == fold).all(axis=1)]))


def joined(chosen, arch):
    return "".join(generate(s, c, arch, f"smm{i}") for i, (s, c) in enumerate(chosen))


def fenced(array, at_end):
    """A copy that touches an unreadable page, so that a stray access is a segfault."""
    page = mmap.PAGESIZE
    size = (array.nbytes // page + 3) * page
    raw = np.frombuffer(mmap.mmap(-1, size), dtype=np.uint8)
    for offset in (0, size - page):
        address = ctypes.c_void_p(raw.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = size - page - array.nbytes if at_end else page
    copy = raw[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def blocks(shape, rng):
    """Small whole numbers, whose sums are exact in any order."""
    m, n, k = (shape[key] for key in "mnk")
    sizes = [(3, m, k), (4, k, n), (2, m, n)]
    return [rng.integers(-4, 5, size).astype(shape["dtype"]) for size in sizes]


def stacks(rng):
    unsorted = rng.integers((3, 4, 2), size=(90, 3)).astype(np.int32)
    long_runs = unsorted[np.argsort(unsorted[:, 2])]
    return [unsorted[:0], np.array([[2, 3, 1]], dtype=np.int32), unsorted, long_runs]


def expected(a, b, c, stack):
    result = c.copy()
    np.add.at(result, stack[:, 2], np.einsum("pik,pkj->pij", a[stack[:, 0]], b[stack[:, 1]]))
    return result


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("arch", ["avx512", "avx2", "generic"])
@pytest.mark.system
def test_any_stack_is_right_and_stays_inside_its_arrays(arch, compiler, monkeypatch):
    require(arch)
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setenv("CC", compiler)
    chosen = list(cases(arch, seed=int(compiler == "clang")))
    binary = compile_c(joined(chosen, arch), flags=["-O2", "-Wall", "-Wextra", "-Werror"])
    rng = np.random.default_rng(0)
    for index, (shape, config) in enumerate(chosen):
        function = load_c(binary, f"smm{index}")
        for stack in stacks(rng):
            for at_end in (False, True):
                arrays = [fenced(array, at_end) for array in (*blocks(shape, rng), stack)]
                want = expected(*arrays)
                function(*arrays, len(stack))
                np.testing.assert_array_equal(arrays[2], want, err_msg=f"{shape} {config}")


@pytest.mark.system
def test_the_arm_build_is_right_and_uses_neon(tmp_path):
    for tool in ("aarch64-linux-gnu-gcc", "qemu-aarch64"):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    rng = np.random.default_rng(0)
    chosen = list(cases("neon", seed=2))
    calls, given, wanted = [], b"", b""
    for index, (shape, _) in enumerate(chosen):
        arrays = [*blocks(shape, rng), np.concatenate(stacks(rng))]
        reads = "".join(f"void *x{i} = take({x.nbytes}); " for i, x in enumerate(arrays))
        call = f"smm{index}(x0, x1, x2, x3, {len(arrays[3])});"
        calls.append(f"{{ {reads}{call} fwrite(x2, 1, {arrays[2].nbytes}, stdout); }}")
        given += b"".join(array.tobytes() for array in arrays)
        wanted += expected(*arrays).tobytes()
    (tmp_path / "main.c").write_text(
        joined(chosen, "neon")
        + "#include <stdio.h>\n#include <stdlib.h>\n"
        + "static void *take(size_t n) { void *p = malloc(n); fread(p, 1, n, stdin); return p; }\n"
        + f"int main(void) {{ {' '.join(calls)} }}\n"
    )
    build = ["aarch64-linux-gnu-gcc", "-O2", "-static", "-save-temps", "main.c", "-o", "main"]
    subprocess.run(build, cwd=tmp_path, check=True)
    run = subprocess.run(["qemu-aarch64", tmp_path / "main"], input=given, capture_output=True)
    assert (run.returncode, run.stdout) == (0, wanted)
    assert "fmla\tv" in (tmp_path / "main.s").read_text()


@pytest.mark.parametrize("arch", ["avx512", "avx2"])
def test_x86_source_builds_without_march(arch, tmp_path):
    if platform.machine() != "x86_64":
        pytest.skip("needs a compiler for x86-64")
    shape = shape_of(7, 11, 5)
    (tmp_path / "smm.c").write_text(generate(shape, default_of(shape, arch), arch, "smm"))
    subprocess.run(["cc", "-O2", "-c", "smm.c"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("arch", ["avx512", "avx2", "generic"])
def test_the_padding_of_a_fold_keeps_infinities(arch):
    require(arch)
    shape = shape_of(4, 2, 7, "float32")
    space = space_of(shape, arch)
    configs = map(space.config, pool(space).rows)
    rng = np.random.default_rng(0)
    for fold, config in {config["fold"]: config for config in configs}.items():
        a, b, c = (np.abs(array) + 1 for array in blocks(shape, rng))
        a[0, 1, -1] = b[0, -1, 0] = np.inf
        stack = np.zeros((1, 3), dtype=np.int32)
        want = expected(a, b, c, stack)
        load_c(compile_c(generate(shape, config, arch, "smm")), "smm")(a, b, c, stack, 1)
        np.testing.assert_array_equal(c, want, err_msg=f"fold={fold}")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_declared_kernel_matches_its_reference(dtype):
    shape, target = shape_of(6, 9, 5, dtype), Target("cpu", arch="generic")
    a, b, c, stack, count = inputs = smm.inputs(shape, np.random.default_rng(0))
    assert (len(a), len(b), len(c), len(stack), count) == (200, 200, 100, 2000, 2000)
    assert (np.diff(stack[:, 2]) >= 0).all() and a.min() < 0 < a.max()
    want = smm.reference(*inputs)
    config = default_of(shape, "generic")
    smm(shape, config, smm.compile(shape, config, target))(*inputs)
    assert want.dtype == c.dtype == dtype
    np.testing.assert_allclose(c, want, rtol=0, atol=1000 * np.finfo(dtype).eps)
    assert smm.flops(shape) == 2 * 6 * 9 * 5 * 2000


@pytest.mark.parametrize("arch", ARCHES)
def test_every_shape_has_a_valid_default_of_bounded_size(arch):
    rng = np.random.default_rng(0)
    edges = [1, 2, 3, 7, 127, workload.MAX_SIZE]
    sizes = [*rng.choice(edges, (40, 3)).tolist(), *rng.integers(1, 65, (60, 3)).tolist()]
    for index, size in enumerate(sizes):
        shape = shape_of(*size, ("float64", "float32")[index % 2])
        config = default_of(shape, arch)
        assert space_of(shape, arch).allows(config), (shape, config)
        assert generate(shape, config, arch, "smm").count("\n") < 4000


@pytest.mark.parametrize("arch", ARCHES)
def test_typical_shapes_have_thousands_of_configs(arch):
    assert pool(space_of(shape_of(23, 23, 23), arch)).size > 2000


@pytest.mark.parametrize("size", [(4, 4, 4), (3, 9, 2), (2, 3, 5)])
def test_no_two_configs_give_the_same_code(size):
    shape = shape_of(*size)
    space = space_of(shape, "avx512")
    rows = pool(space).rows
    assert len({generate(shape, space.config(row), "avx512", "smm") for row in rows}) == len(rows)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m": 0}, "from 1 to 128 for m, not 0"),
        ({"n": 129}, "from 1 to 128 for n, not 129"),
        ({"k": 2.5}, "for k, not 2.5"),
        ({"k": True}, "for k, not True"),
        ({"k": None}, "needs the shape key 'k'"),
        ({"dtype": "float16"}, "dtype=float64 or dtype=float32, not 'float16'"),
        ({"dtpye": "float32"}, "no shape key 'dtpye'"),
    ],
)
def test_a_bad_shape_is_refused(change, message):
    shape = {k: v for k, v in (shape_of(4, 4, 4) | change).items() if v is not None}
    with pytest.raises(InputError, match=message):
        space_of(shape, "avx2")

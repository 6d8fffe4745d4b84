"""The exported C file, built by both compilers and checked against NumPy."""

import ctypes
import random
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import tilewright as tw
from support import need
from tilewright._formats.base.writing import Export
from tilewright._formats.smm import c_source, cuda_source
from tilewright_core import sampling
from tilewright_core.answer import Answer, Found, Query
from tilewright_core.errors import InputError
from tilewright_core.kernel import default_for, space_for
from tilewright_core.sweep import Sweep, Sweeps
from tilewright_core.target import Target
from tilewright_worker.child.loading import load_built_in
from tilewright_worker.devices import discovery
from tilewright_worker.frontends.cuda.compiler import compile_cuda
from tilewright_worker.kernels.smm import generate
from tilewright_worker.kernels.smm.cuda import plan
from tilewright_worker.kernels.smm.vectors import PRELUDE
from tilewright_worker.kernels.smm.workload import SmmShape

SMM, VERSION = load_built_in("smm")
SHAPES = [(5, 13, 7, "float64"), (5, 13, 7, "float32"), (13, 5, 9, "float64"), (1, 1, 1, "float32")]
HERE = discovery._cpu_model()[1]


def winner(size, arch):
    shape, target = dict(zip(("m", "n", "k", "dtype"), size, strict=True)), Target("cpu", arch=arch)
    space = space_for(SMM, shape, target)
    config = space.config(random.Random(0).choice(sampling.pool(space).rows))
    device = f"CPU */ #error \\\n??/ {arch}"
    answer = Answer("smm", VERSION, device, "gcc", "wall", shape, config, confirmed=True)
    return Sweep(answer, "cpu", arch)


def source_of(sweeps):
    store = SimpleNamespace(sweeps=lambda _: Sweeps(tuple(sweeps)))
    job = Export(store, Query("smm"), Found(tuple(sweep.answer for sweep in sweeps)))
    return "".join(c_source.export(job))


def built(path, compiler="cc", *flags):
    need(shutil.which(compiler), compiler)
    library = path.with_name(f"{compiler}{len(list(path.parent.iterdir()))}.so")
    strict = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    command = [compiler, *strict, *flags, path, "-o", library]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return ctypes.CDLL(str(library))


def checked_call(library, m, n, k, dtype):
    rng = np.random.default_rng(0)
    a, b, c = (rng.standard_normal((4, *size)).astype(dtype) for size in [(m, k), (k, n), (m, n)])
    stack, wanted = rng.integers(4, size=(40, 3), dtype=np.int32), c.astype(np.float64)
    np.add.at(wanted, stack[:, 2], a[stack[:, 0]] @ b[stack[:, 1]])
    arrays = (array.ctypes for array in (a, b, c, stack))
    status = library[f"smm_f{dtype[-2:]}"](m, n, k, *arrays, ctypes.c_int64(len(stack)))
    np.testing.assert_allclose(
        c, wanted, rtol=0, atol=100 * np.finfo(dtype).eps * abs(wanted).max()
    )
    return status


@pytest.fixture(scope="module")
def sweeps():
    others = [
        winner((3, 6, 4 + i, "float64"), a) for i, a in enumerate(["avx2", "generic", "neon"])
    ]
    return [*(winner(size, HERE) for size in SHAPES), *others]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_tuned_and_other_shapes_agree_with_numpy(sweeps, tmp_path, compiler):
    (path := tmp_path / "smm.c").write_text(source_of(sweeps))
    library = built(path, compiler, "-std=c99")
    assert [checked_call(library, *size) for size in SHAPES] == [0] * len(SHAPES)
    runs = [HERE in ("avx2", "avx512"), True, HERE == "neon"]
    assert [checked_call(library, 3, 6, k, "float64") == 0 for k in (4, 5, 6)] == runs
    # The last would have the key of 5 x 13 x 7, if sizes were not bounded.
    for size in [(13, 5, 9, "float32"), (7, 13, 5, "float64"), (5, 12, 263, "float64")]:
        assert checked_call(library, *size) == 1
    assert library.smm_f64(0, 1, 1, None, None, None, None, ctypes.c_int64(1)) == -1


@pytest.mark.skipif(HERE not in ("avx2", "avx512"), reason="needs AVX2")
def test_a_cpu_without_the_features_runs_plain_loops(sweeps, tmp_path):
    (path := tmp_path / "smm.c").write_text(source_of(sweeps[:1]))
    older = built(path, "gcc", '-D__builtin_cpu_supports(x)=__builtin_strcmp(x, "fma")')
    assert checked_call(older, *SHAPES[0]) == 1


def test_the_file_is_its_own_header(sweeps, tmp_path):
    (tmp_path / "smm.c").write_text(source_of(sweeps[:1]))
    (user := tmp_path / "user.c").write_text(
        '#define SMM_DECLARATIONS_ONLY\n#include "smm.c"\n'
        "int has(int m) { return smm_find_f64(m, 13, 7) != 0; }\n"
    )
    library = built(user, "cc", tmp_path / "smm.c")
    assert (library.has(5), library.has(6)) == (1, 0)


def test_what_tune_timed_is_what_is_exported(cluster, tmp_path):
    [answer] = cluster.tune("smm", "4x6x5", trials=1, strategy="model")
    [source] = tw.export("smm", format="c", out=tmp_path / "smm.c", db=cluster.db)
    timed = generate(answer.shape, answer.config, HERE, f"smm_4x6x5_f64_{HERE}")
    assert timed.removeprefix(PRELUDE) in source.read_text()
    assert checked_call(built(source), 4, 6, 5, "float64") == 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"kernel": "blocked"}, "only for the built-in kernel smm, not for blocked"),
        ({"config": {"algorithm": "tiny"}}, "CUDA C.*--device cpu"),
        ({"kernel_version": "0123456789"}, "another version of smm's source .01234567"),
        ({"device": "Another CPU"}, "same instructions. Choose one with --device"),
    ],
)
def test_what_was_not_timed_as_this_code_is_refused(sweeps, change, words):
    with pytest.raises(InputError, match=words):
        source_of([replace(sweeps[0], answer=replace(sweeps[0].answer, **change)), sweeps[0]])


def test_imported_winners_are_refused(sweeps):
    with pytest.raises(InputError, match="imported"):
        source_of([replace(sweeps[0], answer=replace(sweeps[0].answer, source="imported"))])


def test_cuda_winners_compile_and_say_how_they_were_launched():
    pytest.importorskip("cuda.bindings")
    target, sweeps = Target.parse("cuda:90"), []
    for size in (4, 23, 100):
        shape = {"m": size, "n": size, "k": size, "dtype": "float64"}
        config = default_for(SMM, shape, target, space_for(SMM, shape, target))
        sweeps.append(Sweep(Answer("smm", VERSION, "H100", "", "", shape, config, confirmed=True)))
    answers = tuple(sweep.answer for sweep in sweeps)
    files = cuda_source.export(Export(None, Query("smm"), Found(answers)))
    for (name, source), answer in zip(files.items(), answers, strict=True):
        p, config = SmmShape.of(answer.shape), answer.config
        x, y = plan.grid(p, config, 1001)
        source += f'static_assert(SMM_GRID_X(1001) == {x} && SMM_GRID_Y == {y}, "the grid");'
        assert compile_cuda(source, name.removesuffix(".cu"), target, block=config["threads"])

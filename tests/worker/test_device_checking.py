"""Arguments and checks on a GPU. Most tests run both on the double and on a real one."""

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

import tilewright as tw
from support import gpu as double
from support.checked_kernels import BF16, E4M3, F16, F32, gpu_backend, refusal, tf32, verdicts
from support.checked_kernels import workload as on_host
from tilewright_worker.child.checking import arrays, compare, pieces, scales


@pytest.fixture(params=["double", pytest.param("real", marks=pytest.mark.device)])
def any_gpu(request):
    """The double, or None on a real GPU."""
    if request.param == "double":
        return request.getfixturevalue("device")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return None


def workload(inputs, reference, **options):
    return on_host(inputs, reference, gpu_backend, **options)


def normal(*sizes, dtype=F32):
    return lambda shape, rng: tuple(torch.randn(size, device="cuda").to(dtype) for size in sizes)


def given(inputs, **options):
    """What the reference, and then the kernel, is called with for the first case."""
    seen = []
    work = workload(inputs, lambda *args: seen.append(args) or 1, **options)
    assert refusal(work, lambda *args: seen.append(args) or 1) is None
    return seen[0], seen[2]


def product(a, b):
    return (a.double() @ b.double()).to(a.dtype)


def test_draws_on_the_device_repeat_and_differ_by_case(any_gpu):
    def drawn():
        seen = []
        workload(normal(300), lambda x: seen.append(x.tolist()) or x)
        return seen[:2]

    first, second = drawn()
    assert first != second and drawn() == [first, second]


VIEWS = {
    "transposed": lambda a: a.T,
    "padded rows": lambda a: a[:, :5],
    "every other": lambda a: a[::2, ::3],
    "off alignment": lambda a: a[1:, 1:],
    "empty": lambda a: a[:0],
    "scalar": lambda a: a[0, :1].reshape(()),
    "broadcast": lambda a: np.broadcast_to(a[0], (3, 8)),
    "windows": lambda a: sliding_window_view(a[0], 3),
}


@pytest.mark.parametrize("name", VIEWS)
def test_strides_and_alignment_survive_from_numpy(any_gpu, name):
    view = VIEWS[name](np.arange(48, dtype="f4").reshape(6, 8))
    for (x,) in given(lambda shape, rng: view):
        assert x.is_cuda and x.tolist() == view.tolist()
        if view.size:
            assert tuple(4 * stride for stride in x.stride()) == view.strides
            assert x.data_ptr() % 16 == view.ctypes.data % 16


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_strides_and_alignment_survive_from_torch(any_gpu, where):
    def inputs(shape, rng):
        whole = torch.arange(48.0, device=where).reshape(6, 8)
        return (
            whole[1:, 1::2],
            whole[0, :1].expand(4, 3),
            torch.ones(3, device=where).requires_grad_(),
        )

    for gaps, expanded, weight in given(inputs):
        assert (gaps.stride(), gaps.data_ptr() % 16, gaps[0].tolist()) == (
            (8, 2),
            4,
            [9, 11, 13, 15],
        )
        assert expanded.stride() == (0, 0) and weight.requires_grad and weight.is_leaf


def test_a_layout_that_no_tensor_has_keeps_its_values(any_gpu):
    a = np.arange(12, dtype="f4").reshape(3, 4)
    record = np.array([(1, 2), (3, 4)], [("a", "i2"), ("b", "f4")])
    views = a, a.T[::-1], a.astype(">f4"), record["b"]
    for args in given(lambda shape, rng: views):
        assert [x.tolist() for x in args] == [view.tolist() for view in views]
        assert args[1].stride() == (1, 4)
    with pytest.raises(tw.InputError, match="negative or unaligned strides"):
        workload(lambda shape, rng: (a[::-1], a), lambda x: x, outputs=[1])


@pytest.mark.parametrize("make", [np.arange, lambda n: torch.arange(n, device="cuda")])
def test_overlapping_arguments_still_overlap(any_gpu, make):
    def inputs(shape, rng):
        whole = make(40)
        return whole[1:30], whole[4:], whole[4:]

    for a, b, c in given(inputs):
        assert a.is_cuda and (a[0].item(), b[0].item(), a.data_ptr() % 16) == (1, 4, 8)
        assert b.data_ptr() == c.data_ptr() == a.data_ptr() + 24


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"])
def test_numpys_narrow_floats_become_torchs(any_gpu, name):
    dtype = getattr(pytest.importorskip("ml_dtypes"), name)

    def inputs(shape, rng):
        return rng.uniform(1, 9, (32, 32)).astype(dtype).T, np.empty((32, 32), dtype)

    work = workload(inputs, lambda x: x, outputs=[1])
    assert refusal(work, lambda x, out: out.view(getattr(torch, name)).copy_(x)) is None
    assert refusal(work, lambda x, out: out.copy_(x.T))
    assert "never written" in refusal(work, lambda x, out: None) or name.endswith("fnu")


@pytest.mark.parametrize("dtype", [torch.float4_e2m1fn_x2, torch.int4, torch.uint8, torch.uint32])
def test_packed_types_are_compared_as_bytes(any_gpu, dtype):
    def inputs(shape, rng):
        packed = torch.randint(256, (2, 2048), dtype=torch.uint8, device="cuda")
        return packed[0].view(dtype), packed[1].view(dtype)

    def copy(x, out, flip=0):
        out.view(torch.uint8).copy_(x.view(torch.uint8) ^ flip)

    work = workload(inputs, lambda x: x, outputs=[1])
    assert refusal(work, copy) is None
    assert "integers must be equal" in refusal(work, lambda x, out: copy(x, out, 1))


def test_unpacked_nibbles_are_explained(device):
    int4 = pytest.importorskip("ml_dtypes").int4
    with pytest.raises(tw.InputError, match=r"int4.*Pack"):
        workload(lambda shape, rng: np.zeros(4, int4), lambda x: x)


@pytest.mark.parametrize("offset", [-1, 300])
def test_a_write_just_outside_an_argument_is_caught(any_gpu, offset):
    def run(x):
        x.as_strided((1,), (1,), x.storage_offset() + offset).zero_()
        return x + 1

    assert "outside the bounds" in refusal(workload(normal(300), lambda x: x + 1), run)


def test_a_changed_input_is_found_and_restored(any_gpu):
    work = workload(normal(300, 301), lambda x, y: x + 1)
    call = work.bind(lambda x, y: (y[7:8].neg_(), x + 1)[1], 0)
    assert work.check(call, 0)[1] == {1}


@pytest.mark.parametrize("dtype", [F32, F16, BF16])
def test_a_wrong_tile_is_found(any_gpu, dtype):
    def short(a, b):
        c = product(a, b)
        c[48:64, 32:48] = product(a[48:64, 8:], b[8:, 32:48])
        return c

    work = workload(normal((100, 256), (256, 70), dtype=dtype), product)
    assert refusal(work, lambda a, b: (a.float() @ b.float()).to(dtype)) is None
    assert "only [48:64, 32:48] is off" in refusal(work, short)


@pytest.mark.parametrize("mean", [0, 3])
def test_tf32_is_named_with_a_tolerance_that_admits_it(any_gpu, mean):
    def inputs(shape, rng):
        return tuple(x + mean for x in normal((64, 512), (512, 64))(shape, rng))

    def run(a, b):
        return product(tf32(a, truncate=True), tf32(b, truncate=True))

    message = refusal(workload(inputs, product), run)
    assert all(words in message for words in ("TF32", '"ieee"', "allow_tf32", "tolerance=1e-2"))
    assert refusal(workload(inputs, product, tolerance=1e-2), run) is None


@pytest.mark.device
def test_torchs_own_tf32_is_named(monkeypatch):
    if not (torch.version.cuda and torch.cuda.is_available() and torch.cuda.is_tf32_supported()):
        pytest.skip("needs a GPU with TF32")
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert "TF32" in refusal(workload(normal((512, 512), (512, 512)), product), torch.matmul)


def test_a_result_or_a_reference_on_the_host_is_still_compared(any_gpu):
    for reference in (lambda x: 2 * x, lambda x: 2 * x.cpu().numpy()):
        work = workload(normal(300), reference)
        for move in (torch.Tensor.cpu, torch.Tensor.cuda):
            assert refusal(work, lambda x, move=move: move(x + x)) is None
            assert "factor of 1.5" in refusal(work, lambda x, move=move: move(3 * x))


def test_the_default_stands_in_on_the_device(any_gpu):
    def run(x, out, stop=500):
        out[:stop] = x[:stop].exp()

    work = workload(normal(512, 512, dtype=BF16), None, default=run, outputs=[1])
    assert refusal(work, run) is None
    assert "[490:500] is never written" in refusal(work, lambda x, out: run(x, out, 490))


@pytest.mark.system
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(F32, None), (BF16, None), (E4M3, None), (F16, 1e-2), (torch.int32, None), (torch.int8, 1)],
)
def test_checking_a_right_config_fetches_only_scalars(device, dtype, tolerance, monkeypatch):
    monkeypatch.setattr(compare, "_MOST_KEPT_BYTES", 0)  # Or the repeat would pass at a glance.

    def scaled(x, by=20.0):
        return (x.float() * by).to(dtype)

    work = workload(normal((300, 400)), scaled, tolerance=tolerance)
    by = 20.0 if dtype == torch.int32 else 20.00001
    assert refusal(work, lambda x: scaled(x, by)) is None
    before = device.to_host_bytes
    work.check(work.bind(lambda x: scaled(x, by), 0), 0)
    assert device.to_host_bytes - before < 100
    assert before < 300 * 400  # Nor did preparing fetch a result.


def test_only_the_very_bits_that_passed_are_spared_the_judging(device):
    space = torch.empty(300, device="cuda", dtype=BF16)

    def judged(factor):
        before = device.launches
        message = refusal(work, lambda x: torch.mul(x, factor, out=space))
        return message, device.launches - before

    work = workload(normal(300, dtype=BF16), lambda x: x * 2)
    assert judged(3)[0] and judged(3)[0] and not judged(2)[0]
    (message, again), (rounded, other) = judged(2), judged(2.005)
    assert not message and not rounded and again < other / 2
    assert "factor of 1.5" in judged(3)[0]


def test_three_copies_of_the_inputs_are_held_and_temporaries_are_small(device, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 2**14)
    size = 4 * 2**20

    def inputs(shape, rng):
        return torch.randn(1024, 1024, device="cuda"), torch.randn(1024, device="cuda")

    assert refusal(workload(inputs, torch.mv), torch.mv) is None
    assert 3 * size < device.peak_bytes < 3.2 * size


def test_a_device_that_is_too_small_is_explained():
    for memory in (2**19, 3 * 2**19, 5 * 2**19):
        with (
            double.installed(memory_bytes=memory),
            pytest.raises(tw.InputError, match=r"too little memory.*three copies"),
        ):
            workload(normal(2**18), torch.sum)


def test_parts_cover_an_array_once():
    rng = np.random.default_rng(0)
    for _ in range(100):
        counts, most = np.zeros(rng.integers(1, 7, rng.integers(4)), int), rng.integers(1, 40)
        for at in arrays.parts(counts.shape, most):
            assert counts[at].size <= most
            counts[at] += 1
        assert (counts == 1).all()


def test_a_large_result_is_explained_by_its_first_wrong_part(any_gpu, monkeypatch):
    def run(x):
        y = x + 1
        y[70:72, 5] = 0
        return y

    monkeypatch.setattr(pieces, "PIECE", 2048)
    message = refusal(workload(normal((100, 64)), lambda x: x + 1), run)
    assert "a part, [64:96], that is wrong in 2 of 2,048" in message and "[6:8, 5:6]" in message


def mistaken(found):
    found = list(found)
    assert len(found) > 50
    return [verdict.name for verdict in found if verdict.right == bool(verdict.refusal)]


@pytest.mark.system
def test_the_family_is_judged_alike_on_the_device(any_gpu):
    assert mistaken(verdicts(seed=0, on_gpu=True, every=5 if any_gpu else 1)) == []


@pytest.mark.system
def test_the_family_is_judged_alike_in_small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 3000)
    monkeypatch.setattr(scales, "_MOST_KEPT", 0)
    assert mistaken(verdicts(seed=0, every=3)) == []


@pytest.mark.system
def test_jax_results_stay_on_an_accelerator(monkeypatch):
    jnp = pytest.importorskip("jax.numpy")
    from tilewright_worker.backends.jax import Jax

    fetched, fetch = [], arrays.to_numpy
    monkeypatch.setattr(arrays, "to_numpy", lambda v: fetched.append(np.size(v)) or fetch(v))
    monkeypatch.setattr(arrays, "_platform", lambda array: "tpu")
    monkeypatch.setattr(pieces, "_LEAST_JAX_ARRAY", 256)
    monkeypatch.setattr(pieces, "PIECE", 2048)

    def run(x, by=3):
        return (x * by).astype(jnp.bfloat16), (x > 0).astype(jnp.int32)

    work = on_host(lambda shape, rng: rng.standard_normal((64, 64), np.float32), run, Jax)
    assert refusal(work, lambda x: run(x, 3.001)) is None
    fetched.clear()
    assert refusal(work, lambda x: run(x, 3.001)) is None and max(fetched) < 16
    assert "factor of 1.02" in refusal(work, lambda x: run(x, 3.07))
    assert "Result 1" in refusal(work, lambda x: (run(x)[0], run(-x)[1]))


ROWS = """
import torch
import tilewright as tw

def inputs(shape, rng):
    x = torch.randn(64, 65, device="cuda", dtype=torch.bfloat16)[:, 1:]
    return x, torch.empty_like(x)

@tw.kernel(
    space={"n": [64, 60, 100]}, default={"n": 64}, inputs=inputs, outputs=[1], device="cuda"
)
def rows(shape, config):
    n = config["n"]
    return lambda x, out: out[:n].copy_(x[:n] * 3)
"""


def test_a_kernel_with_device_inputs_and_no_reference_is_tuned(cli, gpu, tmp_path):
    (tmp_path / "rows.py").write_text(ROWS)
    [answer] = cli.json("tune", f"{tmp_path}/rows.py:rows", "--shape", "m=1", "--no-ray")
    failed = [(row["config"], row["status"]) for row in cli.results() if row["status"] != "ok"]
    assert answer["config"]["n"] >= 64
    assert [("60" in str(config), status) for config, status in failed] == [(True, "wrong_result")]

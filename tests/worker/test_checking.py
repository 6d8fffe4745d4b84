"""Which results are right, and what a refusal says."""

import re
from collections import OrderedDict

import numpy as np
import pytest
import torch

import tilewright as tw
from support.checked_kernels import BF16, E4M3, F16, refusal, tf32, verdicts, workload
from support.kernels.sums import sums
from tilewright_worker.backends.cpu import Cpu
from tilewright_worker.child.checking import aliases
from tilewright_worker.child.checking.workload import Workload

E8M0 = torch.float8_e8m0fnu
PAIR = np.dtype([("value", "f4"), ("index", "i4")])


def normal(*sizes, dtype=torch.float32):
    return lambda shape, rng: tuple(
        torch.tensor(rng.standard_normal(s), dtype=dtype) for s in sizes
    )


def vector(shape, rng):
    return rng.standard_normal(512, np.float32)


def ranked(x):
    return np.sort(x), np.argsort(x)


@pytest.mark.system
def test_no_wrong_kernel_of_the_family_passes_and_the_right_ones_do():
    found = list(verdicts(seed=0))
    right, wrong = ([v for v in found if v.right == side] for side in (True, False))
    assert len(right) >= 100 and len(wrong) >= 100
    assert [v.name for v in wrong if not v.refusal] == []
    assert len([v for v in right if v.refusal]) <= 1
    assert all("Likely cause" in v.refusal for v in wrong)


@pytest.mark.parametrize(("n", "dtype"), [(4544, BF16), (4224, F16)])
def test_a_norm_that_lacks_its_tail_is_wrong(n, dtype):
    def normed(x, used=n):
        return (x * (x[:, :used].float().square().sum(1, keepdim=True) / n).rsqrt()).to(dtype)

    work = workload(normal((8, n), dtype=dtype), normed)
    assert refusal(work, normed) is None
    assert re.search(r"factor.* 1\.0[15]", refusal(work, lambda x: normed(x, 4096)))


def refusals_of_sums(configs, **shape):
    shape = sums.shape_defaults | shape
    work = Workload(sums, shape, Cpu(tw.Target("cpu")))
    return [refusal(work, sums(shape, {"tile": tile, "skip": skip})) for tile, skip in configs]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_sum_that_skips_its_tail_is_wrong(dtype):
    whole, short = refusals_of_sums([(128, 0), (256, 0)], k=384, dtype=dtype)
    assert whole is None and "relative error" in short


@pytest.mark.parametrize("m", [1, 4, 16])
def test_a_long_half_precision_sum_is_right_unless_part_is_left_out(m):
    *whole, short = refusals_of_sums([(128, 0), (256, 0), (128, 128)], k=32768, m=m)
    assert whole == [None, None]
    assert short or m == 1  # A single number may be off by little through luck.


def with_tile(value):
    def run(a, b):
        c = a @ b
        c[48:, 32:48] = value(c[48:, 32:48])
        return c

    return run


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda a, b: tf32(a) @ tf32(b), "TF32"),
        (lambda a, b: tf32(a, truncate=True) @ tf32(b, truncate=True), "TF32"),
        (lambda a, b: (a.to(BF16) @ b.to(BF16)).float(), "sums in bfloat16"),
        (lambda a, b: (a @ b).half(), "It is float16 where the reference is float32"),
        (lambda a, b: a @ b * 1.001, "a scale factor of 1.001"),
        (lambda a, b: a @ b + 0.5, "an offset of +0.5"),
        (lambda a, b: a @ b * torch.linspace(1, 2, 64)[:, None], "factor for each row"),
        (lambda a, b: a[:, :-1] @ b[:-1], "terms that are left out"),
        (with_tile(lambda tile: np.nan), "[48:64, 32:48] is never written"),
        (with_tile(lambda tile: 0), "[48:64, 32:48] is left at zero"),
        (with_tile(torch.neg), "only [48:64, 32:48] is off"),
    ],
)
def test_a_refusal_names_the_likely_cause(function, words):
    assert words in refusal(workload(normal((64, 256), (256, 64)), torch.matmul), function)


def test_a_refusal_of_the_whole_gives_its_error_and_the_limit():
    work = workload(normal((64, 256), (256, 64), dtype=BF16), torch.matmul)
    signs = torch.from_numpy(np.random.default_rng(5).choice([-1, 1], (64, 64)))
    message = refusal(work, lambda a, b: (a @ b * (1 + 0.02 * signs)).to(BF16))
    assert "relative error of 0.02, where rounding explains 0.01" in message


def test_a_declared_tolerance_is_the_only_rule_for_a_float():
    work = workload(vector, np.sort, tolerance=0.02)
    assert refusal(work, lambda x: np.sort(x) * 1.015 + 0.015) is None
    assert "tolerance 0.02" in refusal(work, lambda x: np.sort(x) + 0.03)
    exact = workload(vector, np.sort, tolerance=0)
    assert refusal(exact, np.sort) is None
    assert refusal(exact, lambda x: np.nextafter(np.sort(x), np.float32(9)))


@pytest.mark.parametrize("tolerance", [1e-2, 2, [1e-2], {0: 1e-2, 1: None}])
def test_a_tolerance_for_floats_leaves_the_integers_beside_them_exact(tolerance):
    work = workload(vector, ranked, tolerance=tolerance)
    assert refusal(work, lambda x: (np.sort(x) * 1.005, np.argsort(x))) is None
    assert "an offset of +1" in refusal(work, lambda x: (np.sort(x), np.argsort(x) + 1))


@pytest.mark.parametrize(
    ("pack", "tolerance"),
    [
        (lambda q, scale: (q, scale), {0: 1}),
        (lambda q, scale: (q, scale), (1, None)),
        (lambda q, scale: {"scale": scale, "q": q}, {"q": 1}),
        (lambda q, scale: (scale, {"q": [q]}), {1: {"q": 1}}),
        (lambda q, scale: q, 1),
    ],
)
def test_one_output_may_be_allowed_one_step(pack, tolerance):
    def quantised(x, steps=0, factor=1):
        scale = np.abs(x).max() / 100
        return pack(np.rint(x / scale).astype("i1") + np.int8(steps), scale * np.float32(factor))

    work = workload(vector, quantised, tolerance=tolerance)
    assert refusal(work, lambda x: quantised(x, -1)) is None
    assert "error 2; tolerance 1" in refusal(work, lambda x: quantised(x, 2))
    assert tolerance == 1 or refusal(work, lambda x: quantised(x, factor=1.01))
    assert refusal(workload(vector, quantised), lambda x: quantised(x, -1))
    one = np.arange(512) == 7
    assert "a tolerance of 1" in refusal(workload(vector, quantised), lambda x: quantised(x, one))


def test_large_integers_are_compared_in_all_their_bits():
    work = workload(lambda shape, rng: rng.integers(2**61, 2**62, 9), np.sort, tolerance=1)
    assert refusal(work, lambda x: np.sort(x) - 1) is None
    assert refusal(work, lambda x: np.sort(x) + 2)


@pytest.mark.parametrize(
    ("tolerance", "words"),
    [
        ({2: 1}, r"entry \[2\], but the reference's results have \[0\], \[1\]"),
        ([None, {"q": 1}], r"no parts in \[1\]"),
        ({0: -1}, "zero or more"),
        ("0.1", "zero or more"),
        (float("nan"), "zero or more"),
    ],
)
def test_a_mistaken_tolerance_is_explained(tolerance, words):
    with pytest.raises(tw.InputError, match=words):
        workload(vector, ranked, tolerance=tolerance)


def test_a_float32_output_is_not_excused_by_a_narrow_one_beside_it():
    def inputs(shape, rng):
        return *normal(512)(shape, rng), torch.empty(512, dtype=E4M3), torch.empty(512)

    work = workload(inputs, lambda x: (x.to(E4M3), 2 * x), outputs=[1, 2])
    assert refusal(work, lambda x, small, wide: (small.copy_(x), wide.copy_(x + x))) is None
    assert "Result 1" in refusal(
        work, lambda x, small, wide: (small.copy_(x), wide.copy_(x * 2.001))
    )


def test_an_output_is_excused_only_by_the_inputs_that_it_depends_on():
    def inputs(shape, rng):
        return *normal(512)(shape, rng), *normal(512, dtype=BF16)(shape, rng)

    work = workload(inputs, lambda x, y: (3 * x, 3 * y.float()))
    assert refusal(work, lambda x, y: (3 * x, (3 * y).float())) is None
    assert "Result 0" in refusal(work, lambda x, y: ((3 * x).to(BF16).float(), 3 * y.float()))


@pytest.mark.parametrize("factor", [1 / 1024, 0.5, 2])
def test_scales_that_are_powers_of_two_are_compared_by_exponent(factor):
    def scales(x, by=1):
        return (x.abs() * by).to(E8M0)

    work = workload(normal(512), scales)
    assert refusal(work, scales) is None
    assert "exponent" in refusal(work, lambda x: scales(x, factor))
    lenient = workload(normal(512), scales, tolerance=1)
    assert bool(refusal(lenient, lambda x: scales(x, factor))) == (factor < 0.5)


@pytest.mark.parametrize("name", ["int4", "uint4", "float4_e2m1fn", "float8_e8m0fnu", "bfloat16"])
def test_numpys_narrow_types_may_be_outputs(name):
    dtype = getattr(pytest.importorskip("ml_dtypes"), name)

    def inputs(shape, rng):
        return rng.uniform(1, 3, 512).astype("f4"), np.empty(512, dtype)

    work = workload(inputs, lambda x: x.astype(dtype), outputs=[1])
    assert refusal(work, lambda x, out: np.copyto(out, x.astype(dtype))) is None
    assert refusal(work, lambda x, out: np.copyto(out, (2 * x).astype(dtype)))
    assert refusal(work, lambda x, out: None)


def test_packed_four_bit_floats_are_compared_as_bytes():
    def inputs(shape, rng):
        return torch.from_numpy(rng.integers(256, size=64, dtype="u1")).view(torch.float4_e2m1fn_x2)

    work = workload(inputs, lambda x: x)
    assert refusal(work, lambda x: x) is None
    assert refusal(work, lambda x: (x.view(torch.uint8) ^ 1).view(x.dtype))


def test_a_masks_sentinels_excuse_nothing_and_must_be_there():
    def masked(x, fill=-1e9):
        return np.where(np.arange(512) < 100, x, np.float32(fill))

    work = workload(vector, masked)
    assert refusal(work, masked) is None
    assert refusal(work, lambda x: masked(x * 1.001)) and refusal(work, lambda x: masked(x, 0))


def test_complex_results_are_checked_in_both_parts():
    work = workload(vector, lambda x: np.fft.fft(x).astype("c8"))
    assert refusal(work, lambda x: np.fft.fft(x.astype("f8"))) is None
    assert refusal(work, lambda x: np.fft.fft(x).conj()) and refusal(
        work, lambda x: np.fft.fft(x).real
    )


def test_a_reference_that_refuses_changed_inputs_still_checks():
    def inputs(shape, rng):
        half = rng.standard_normal((32, 32))
        return half + half.T

    def squared(a):
        assert (a == a.T).all()
        return a @ a

    work = workload(inputs, squared)
    assert refusal(work, lambda a: a @ a.T) is None and refusal(work, lambda a: a * a)


def test_records_are_compared_field_by_field():
    def paired(x, out=None, factor=1.000001, shift=0):
        out = np.empty(len(x), PAIR) if out is None else out
        out["value"], out["index"] = np.sort(x) * factor, np.argsort(x) + shift
        return out

    returning = workload(vector, lambda x: paired(x, factor=1))
    writing = workload(lambda s, rng: (vector(s, rng), np.empty(512, PAIR)), paired, outputs=[1])
    for work in (returning, writing):
        assert refusal(work, paired) is None
        assert "['value']" in refusal(work, lambda *args: paired(*args, factor=1.01))
        assert "['index']" in refusal(work, lambda *args: paired(*args, shift=1))
    assert "never written" in refusal(writing, lambda x, out: None)
    assert (
        refusal(workload(vector, paired, tolerance={"index": 1}), lambda x: paired(x, shift=1))
        is None
    )
    with pytest.raises(tw.InputError, match=r"\['name'\]"):
        workload(vector, lambda x: np.zeros(3, [("name", "U4"), ("x", "f4")]))


@pytest.mark.parametrize(
    "pack",
    [
        list,
        tuple,
        lambda parts: dict(enumerate(parts)),
        lambda parts: OrderedDict(enumerate(parts)),
    ],
)
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("role", ["outputs", "inplace"])
def test_a_written_argument_may_hold_several_arrays(pack, count, role):
    def inputs(shape, rng):
        return vector(shape, rng), pack([vector(shape, rng) for _ in range(count)])

    def fill(x, parts, first=0):
        for part in list(parts.values() if isinstance(parts, dict) else parts)[first:]:
            part[:] = -x

    for wrap in (lambda result: result, lambda result: (result,)):
        work = workload(inputs, lambda x, *_, wrap=wrap: wrap(pack([-x] * count)), **{role: [1]})
        assert refusal(work, fill) is None
        assert "The result[" in refusal(work, lambda x, parts: fill(x, parts, 1))


def test_a_reference_that_does_not_match_a_written_list_is_explained():
    with pytest.raises(tw.InputError, match="does not match the arguments"):
        workload(lambda s, rng: ([vector(s, rng)] * 3,), lambda parts: parts[:2], inplace=[0])


class Copying(Cpu):
    """Moves each array to a tensor of its own, as a GPU's backend does."""

    def place(self, value):
        return torch.as_tensor(value).clone()


@pytest.mark.parametrize(
    ("convert", "backend"), [(np.asarray, Cpu), (torch.from_numpy, Cpu), (np.asarray, Copying)]
)
@pytest.mark.parametrize("shift", [0, 3])
def test_an_output_that_overlaps_an_input_still_does(convert, backend, shift):
    def inputs(shape, rng):
        whole = convert(rng.standard_normal(16 + shift))
        return (whole[:16], whole[shift:]) if shift else (whole, whole)

    def reverse(x, out):
        assert (x is out) == (not shift)
        for i in range(16):
            out[i] = x[15 - i]

    work = workload(inputs, lambda x: x[list(range(15, -1, -1))], backend, outputs=[1])
    assert refusal(work, reverse)

    def careful(x, out):
        out[:] = x[list(range(15, -1, -1))]

    assert refusal(work, careful) is None
    _, changes = work.check(work.bind(careful, 1), 1)
    assert changes and work.undeclared(changes) == set()


def test_the_reference_sees_the_same_overlap():
    def inputs(shape, rng):
        whole = rng.standard_normal(9)
        return whole[1:], torch.from_numpy(whole)[:-1]

    def step(a, b):
        a += 1
        return a + b.numpy()

    assert refusal(workload(inputs, step), step) is None


def test_only_views_that_share_elements_are_kept_together():
    a = np.zeros((4, 8))
    views = [a[:, :4], a[:, 4:], 1.0, a[0, :2], np.zeros(3), a[::-1, 3], a[:0]]
    assert aliases.groups(views) == [[0, 3, 5]]


def test_a_changed_input_is_undeclared_unless_it_is_written():
    def run(a, b, total):
        a.sort()
        total += b

    work = workload(
        lambda s, rng: tuple(vector(s, rng) for _ in range(3)), lambda a, b, t: t + b, inplace=[2]
    )
    _, changes = work.check(work.bind(run, 0), 0)
    assert len(changes) == 2 and work.undeclared(changes) == {0}

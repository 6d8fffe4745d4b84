"""A seeded family of right and wrong kernels, and the check's verdict on each."""

import math
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch

import tilewright as tw
from tilewright_worker.backends.cpu import Cpu
from tilewright_worker.backends.torch_gpu import Gpu
from tilewright_worker.child.checking.workload import Workload
from tilewright_worker.sandbox.faults import Fault

F64, F32, F16, BF16 = torch.float64, torch.float32, torch.float16, torch.bfloat16
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
FLOATS = F64, F32, F16, BF16


def workload(inputs, reference, backend=Cpu, default=None, **options):
    declared = tw.kernel(
        space={"x": [0]}, default={"x": 0}, inputs=inputs, reference=reference, **options
    )(lambda shape, config: None)
    return Workload(declared, {}, backend(tw.Target("cpu")), lambda: default)


def gpu_backend(_):
    return Gpu(tw.Target("hip" if torch.version.hip else "cuda"))


def refusal(work, function):
    """The message that the function is refused with, or None."""
    try:
        for case in (0, 1):
            work.check(work.bind(function, case), case)
    except Fault as fault:
        return fault.message
    return None


@dataclass
class Problem:
    """Its kernels compute in `up`'s type, and the family rounds their results to `out`."""

    name: str
    sizes: list
    exact: object
    right: dict
    wrong: dict
    given: torch.dtype
    out: torch.dtype
    spread: float = 1.0
    mean: float = 0.0
    narrow: object = None
    """The same in the inputs' own type, as a plain reference would have it."""


def up(x):
    return x if x.dtype == F64 else x.float()


def split_sum(parts, dtype):
    total = torch.zeros_like(parts[0], dtype=dtype)
    for part in parts:
        total = total + part.to(dtype)
    return total


def tf32(x, truncate=False):
    bits = x.contiguous().view(torch.int32)
    return ((bits + (0 if truncate else 0x1000)) & ~0x1FFF).view(F32)


def matmul(m, n, k, given, out=None, mean=0.0):
    out = out or given
    summed = given if given.itemsize > 1 else BF16

    def exact(a, b):
        return up(a) @ up(b)

    def split(ways, dtype, a, b):
        parts = up(a).reshape(m, ways, -1).transpose(0, 1) @ up(b).reshape(ways, -1, n)
        return split_sum(parts, dtype)

    def dropping(count, a, b):
        return exact(a[:, :-count], b[:-count])

    def one_tile_short(a, b):
        c = exact(a, b)
        c[-16:, -16:] = dropping(max(1, k // 256), a[-16:], b[:, -16:])
        return c

    right = {"split 4": partial(split, 4, up(torch.empty(0, dtype=given)).dtype)}
    if not mean:
        right["split 32, added narrow"] = partial(split, 32, summed)
    if given == F16 and k >= 16384:
        right["split 256, added narrow"] = partial(split, 256, F16)
    wrong = {"tail of 2%": partial(dropping, math.ceil(k * (0.02 if mean else 0.0004)))}
    if out.itemsize == 1:
        wrong = {"tail of 10%": partial(dropping, math.ceil(k / 100))}
    elif min(m, n) >= 32 and not mean:
        wrong["one tile's tail"] = one_tile_short
    if given == out == F32 and not mean:
        wrong["TF32"] = lambda a, b: tf32(a) @ tf32(b)
        wrong["TF32, truncated"] = lambda a, b: tf32(a, True) @ tf32(b, True)
        wrong["added in float16"] = partial(split, 4, F16)
    if given == out == F64:
        wrong["float32"] = lambda a, b: a.float() @ b.float()
    narrow = (lambda a, b: exact(a, b).to(given)) if given == out else None
    name = f"matmul {m}x{n}x{k}" + " of positives" * bool(mean)
    return Problem(name, [(m, k), (k, n)], exact, right, wrong, given, out, 1, mean, narrow)


def softmax(rows, n, given, spread):
    def exact(x):
        return up(x).softmax(-1)

    def stepwise(x):
        e = (x - x.amax(-1, keepdim=True)).exp()
        return e / e.sum(-1, keepdim=True)

    def base_two(x):
        e = torch.exp2((up(x) - up(x).amax(-1, keepdim=True)) * math.log2(math.e))
        return e * (1 / e.sum(-1, keepdim=True))

    def short_sum(x):
        e = up(x).exp()
        return e / e[:, : -n // 16].sum(-1, keepdim=True)

    right = {"in its own type": stepwise, "base 2": base_two}
    wrong = {"tail out of the sum": short_sum, "temperature": lambda x: exact(up(x) * 1.05)}
    name = f"softmax {rows}x{n} of spread {spread}"
    return Problem(name, [(rows, n)], exact, right, wrong, given, given, spread, 0, stepwise)


def attention(n, d, given, out=None, causal=False, spread=1.0):
    def scores(q, k, diagonal=1, scale=d**-0.5):
        s = q @ k.T * scale
        return s + torch.full_like(s, -math.inf).triu(diagonal) if causal else s

    def exact(q, k, v, **options):
        return scores(up(q), up(k), **options).softmax(-1) @ up(v)

    def flash(q, k, v, rescale=True):
        s, top, total, result = scores(up(q), up(k)), torch.tensor(-1e30), 0, 0
        for block, values in zip(s.split(32, 1), up(v).split(32), strict=True):
            new = torch.maximum(top, block.amax(1, keepdim=True))
            p, fade = (block - new).exp(), (top - new).exp()
            total = total * fade + p.sum(1, keepdim=True)
            result = result * (fade if rescale else 1) + up(p.to(given)) @ values
            top = new
        return result / total

    def plain(q, k, v):
        s = scores(up(q), up(k), scale=1).to(given) * d**-0.5
        return (up(s.softmax(-1)) @ up(v)).to(given)

    right = {"online, weights rounded": flash, "in its own type": plain}
    wrong = {"no rescaling": partial(flash, rescale=False)}
    if causal:
        wrong["sees one ahead"] = partial(exact, diagonal=2)
    else:
        wrong["last key lost"] = lambda q, k, v: exact(q, k[:-1], v[:-1])
    name = f"{'causal ' * causal}attention {n}x{d} of spread {spread}"
    narrow = None if out else plain
    return Problem(name, [(n, d)] * 3, exact, right, wrong, given, out or given, spread, 0, narrow)


def norm(rows, n, given, centred, out=None):
    def normed(x, w, used=n):
        x = x - x.mean(-1, keepdim=True) if centred else x
        return x * (x[:, :used].square().sum(-1, keepdim=True) / n + 1e-6).rsqrt() * w

    def exact(x, w):
        return normed(up(x), up(w))

    right = {"in its own type": normed, "in float64": lambda x, w: normed(x.double(), w.double())}
    wrong = {
        "tail of 10%": lambda x, w: normed(up(x), up(w), n - n // 10),
        "tail of 3%": lambda x, w: normed(up(x), up(w), n - n // 32),
    }
    name = f"{'layer' if centred else 'rms'}norm {rows}x{n}"
    narrow = None if out else normed
    return Problem(
        name, [(rows, n), (n,)], exact, right, wrong, given, out or given, 1, 0.5, narrow
    )


def sums(rows, n, given, mean, out=None):
    def exact(x):
        return up(x).sum(-1).squeeze()

    def split(ways, dtype, x):
        return split_sum(up(x).reshape(rows, ways, -1).sum(-1).T, dtype).squeeze()

    right = {"split 8, added narrow": partial(split, 8, given)}
    if not mean:
        right["split 32, added narrow"] = partial(split, 32, given)
    if given.itemsize > 2:
        right["one by one"] = lambda x: torch.as_tensor(x.numpy().cumsum(-1)[:, -1]).squeeze()
    wrong = {"tail": lambda x: exact(x[:, : -n // 64])}
    name = f"sums {rows}x{n}" + " of positives" * bool(mean)
    return Problem(name, [(rows, n)], exact, right, wrong, given, out or given, 1, mean)


def scan(rows, n, given):
    def exact(x):
        return up(x).cumsum(-1)

    def blocked(x, lose=False):
        inner = up(x).reshape(rows, 8, -1).cumsum(-1).to(given)
        totals = inner[..., -1].clone()
        if lose:
            totals[:, -2] = 0
        return (inner + (totals.cumsum(-1).roll(1, -1) * (torch.arange(8) > 0))[..., None]).flatten(
            1
        )

    right = {
        "in blocks": blocked,
        "one by one": lambda x: torch.as_tensor(up(x).numpy().cumsum(-1)),
    }
    wrong = {"a carry lost": partial(blocked, lose=True), "exclusive": lambda x: exact(x) - up(x)}
    if given.itemsize == 2 and n > 4096:
        del wrong["exclusive"]  # One term in so many is less than rounding may cost.
    return Problem(f"scan {rows}x{n}", [(rows, n)], exact, right, wrong, given, given)


def gated(n, given, spread):
    def stepwise(x, y):
        return x / (1 + (-x).exp()) * y + x * 0.3

    def exact(x, y):
        return torch.nn.functional.silu(up(x)) * up(y) + 0.3 * up(x)

    wrong = {"gelu": lambda x, y: torch.nn.functional.gelu(up(x)) * up(y) + 0.3 * up(x)}
    right = {"in its own type": stepwise}
    name = f"gated silu {n} of spread {spread}"
    return Problem(name, [(n,), (n,)], exact, right, wrong, given, given, spread, 0, stepwise)


def quantise(given, out):
    def exact(x, rows=slice(None)):
        return up(x) / (up(x).abs().amax(-1, keepdim=True)[rows] / 240)

    right = {
        "by the reciprocal": lambda x: up(x) * (240 / up(x).abs().amax(-1, keepdim=True)),
        "in its own type": lambda x: x * (240 / x.abs().amax(-1, keepdim=True)),
    }
    wrong = {"the first row's scale": partial(exact, rows=slice(1))}
    return Problem("quantise 32x256", [(32, 256)], exact, right, wrong, given, out)


def problems():
    for given in FLOATS:
        yield from (matmul(*mnk, given) for mnk in [(64, 96, 2496), (4, 4, 2496), (1, 300, 512)])
        yield matmul(32, 32, 512, given, mean=2)
        yield from (softmax(32, 1000, given, 1), softmax(64, 256, given, 3))
        yield from (attention(128, 64, given), attention(128, 32, given, causal=True))
        yield from (norm(8, 4544, given, False), norm(64, 512, given, True))
        yield from (sums(1, 8192, given, 0), sums(1, 8192, given, 2), sums(300, 512, given, 0))
        yield from (scan(16, 512, given), scan(1, 32768, given))
        yield from (gated(20_000, given, 1), gated(3000, given, 3))
    yield from (matmul(16, 16, 32768, F16), matmul(512, 512, 64, BF16), norm(1, 4096, BF16, False))
    yield from (matmul(48, 48, 2496, given, F32) for given in (F16, BF16, E4M3))
    yield from (matmul(48, 48, 2496, E4M3, BF16), matmul(64, 64, 1024, BF16, E4M3))
    yield from (attention(128, 64, BF16, F32), attention(128, 64, BF16, spread=2))
    yield from (norm(32, 512, F32, True, BF16), norm(32, 512, BF16, False, E4M3))
    yield from (sums(1, 8192, BF16, 2, F32), sums(8, 4096, F16, 0, F32))
    yield from (quantise(given, out) for given in (F32, BF16) for out in (E4M3, E5M2))


def spoilt(problem, rng):
    """Faults that any kernel may have, as changes to its right result."""
    at = rng.random()

    def changing(pick, change):
        def run(*inputs):
            result = problem.exact(*inputs).clone()
            part = pick(torch.atleast_2d(result))
            part.copy_(change(part))
            return result

        return run

    def row(matrix):
        return matrix[int(at * len(matrix))]

    def largest(matrix):
        return matrix.view(-1)[matrix.abs().argmax()]

    coarse = problem.out.itemsize == 1
    bias = (1.03 if problem.out == E5M2 else 1.01) ** rng.choice([-1, 1])
    return {
        "bias": changing(lambda matrix: matrix, lambda part: part * bias),
        "one row off": changing(row, lambda part: part * (1.3 if coarse else 1.08)),
        "one element's sign": changing(largest, torch.neg),
        "last columns zero": changing(lambda matrix: matrix[:, -16:], torch.zeros_like),
    }


def verdicts(seed, by_default=False, on_gpu=False, every=1):
    """For each kernel: its name, whether it is right, and the message that refused it or None.

    `by_default` has one of the right kernels stand in for the reference. `on_gpu` has the
    arguments and results on a GPU, though the kernels still compute on the host.
    """
    rng = np.random.default_rng(seed)
    for problem in list(problems())[::every]:
        kind = rng.choice(["rounded", "wide", "narrow" if problem.narrow else "rounded"])
        right = {"exact": problem.exact} | problem.right
        default = None
        if by_default:
            kind = rng.choice(list(right))
            default = right[kind]
        work, adapt = _prepared(problem, str(kind), int(rng.integers(2**32)), default, on_gpu)
        given, out = (str(dtype).removeprefix("torch.") for dtype in (problem.given, problem.out))
        for kernels in (right, problem.wrong | spoilt(problem, rng)):
            for name, function in kernels.items():
                yield SimpleNamespace(
                    name=f"{problem.name}, {given} to {out}, {kind} reference: {name}",
                    right=kernels is right,
                    refusal=refusal(work, adapt(function)),
                )


def _prepared(problem, kind, seed, default, on_gpu):
    def drawn(shape, rng):
        rng = np.random.default_rng([seed, rng.integers(2**32)])
        values = (rng.normal(problem.mean, problem.spread, size) for size in problem.sizes)
        return tuple(torch.from_numpy(value).to(problem.given) for value in values)

    def wide(*inputs):
        return problem.exact(*(x.double() for x in inputs))

    def rounded(function, dtype=problem.out):
        return lambda *x: function(*(each.cpu() for each in x)).to(x[0].device, dtype)

    prepare = partial(workload, backend=gpu_backend if on_gpu else Cpu)
    if default:
        return prepare(drawn, None, default=rounded(default)), rounded
    if kind != "wide":
        return prepare(drawn, rounded(problem.narrow if kind == "narrow" else wide)), rounded
    size = wide(*drawn({}, np.random.default_rng(0))).shape
    work = prepare(
        lambda shape, rng: (*drawn(shape, rng), torch.empty(size, dtype=problem.out)),
        rounded(wide, F64),
        outputs=[len(problem.sizes)],
    )
    return work, lambda f: lambda *x: x[-1].copy_(rounded(f)(*x[:-1]))

"""The corpus's array programs: reductions, elementwise work, products and data movement."""

import jax
import jax.numpy as jnp
from graph_corpus_networks import cross_entropy, layer_norm, rms_norm
from graph_corpus_programs import family
from jax import lax, nn

reduction = family("reduction", m=(96, 1), n=(96, 1))


@reduction(trained=True)
def row_softmax(w, m, n):
    return nn.softmax(w(m, n) * w(n))


@reduction(trained=True)
def normalised(w, m, n):
    return layer_norm(w, w(m, n) + w(m, n))


@reduction()
def root_mean_square(w, m, n):
    return rms_norm(w, w(m, n))


@reduction()
def column_moments(w, m, n):
    x = w(m, n)
    centred = x - x.mean(0)
    return [(centred**power).mean(0) for power in (2, 3, 4)]


@reduction()
def log_sum_exp(w, m, n):
    return nn.logsumexp(w(m, n), 0)


@reduction()
def extremes(w, m, n):
    x = w(m, n)
    return (x - x.min(1, keepdims=True)) / (x.max(0) - x.min() + 1)


@reduction()
def arg_max(w, m, n):
    return jnp.argmax(w(m, n) + w(n), 1)


@reduction()
def running_sum(w, m, n):
    return jnp.cumsum(jnp.abs(w(m, n)), 1)


@reduction()
def global_norm(w, m, n):
    parts = [w(m, n), w(n, m // 2), w(n)]
    norm = jnp.sqrt(sum((part**2).sum() for part in parts))
    return [part / jnp.maximum(norm, 1) for part in parts]


@reduction()
def middle_axis(w, m, n):
    x = w(m // 4, 16, n)
    return x.sum(1) * jnp.abs(x).max(1)


@reduction()
def token_loss(w, m, n):
    return cross_entropy(w, w(m, n))


@reduction()
def divergence(w, m, n):
    p, q = nn.log_softmax(w(m, n)), nn.log_softmax(w(m, n))
    return (jnp.exp(p) * (p - q)).sum(1)


@reduction()
def masked_mean(w, m, n):
    x, keep = w(m, n), w(m, n) > 0
    return jnp.where(keep, x, 0).sum(1) / (keep.sum(1) + 1), keep.any(0)


@reduction()
def manhattan(w, m, n):
    return jnp.abs(w(m, 1, 8) - w(1, n, 8)).sum(-1).min(1)


@reduction()
def moving_average(w, m, n):
    return lax.reduce_window(w(m, n), 0.0, lax.add, (1, 7), (1, 1), "VALID") / 7


elementwise = family("elementwise", m=(96, 1), n=(96, 1))


@elementwise()
def triad(w, m, n):
    return w(m, n) + 3 * w(m, n)


@elementwise()
def adam(w, m, n):
    slope = w(m, n)
    first, second = 0.9 * w(m, n) + 0.1 * slope, 0.99 * w(m, n) ** 2 + 0.01 * slope**2
    return w(m, n) - 1e-3 * first / (jnp.sqrt(second) + 1e-8), first, second


@elementwise()
def polynomial(w, m, n):
    return jnp.polyval(jnp.linspace(0.1, 1, 12), w(m, n), unroll=16)


@elementwise()
def option_prices(w, m, n):
    spot, years = jnp.exp(w(m, n)), jnp.abs(w(m, n)) + 0.1
    d = (jnp.log(spot) + 0.07 * years) / (0.3 * jnp.sqrt(years))
    return spot * (1 + lax.erf(d)) - jnp.exp(-0.02 * years) * (1 + lax.erf(d - 0.3))


@elementwise()
def great_circle(w, m, n):
    a, b = w(m, 1), w(1, n)
    h = jnp.sin(a - b) ** 2 + jnp.cos(a) * jnp.cos(b) * jnp.sin(w(m, 1) - w(1, n)) ** 2
    return jnp.sqrt(jnp.abs(h))


@elementwise(trained=True)
def mish(w, m, n):
    x = w(m, n) + w(n)
    return x * jnp.tanh(nn.softplus(x))


@elementwise()
def quantise(w, m, n):
    return jnp.clip(jnp.round(w(m, n) * 40 + w(m, 1)), -127, 127).astype(jnp.int8)


@elementwise()
def dropout(w, m, n):
    keep = jax.random.bernoulli(jax.random.key(w.indices(99)), 0.9, (m, n))
    return jnp.where(keep, w(m, n) / 0.9, 0)


@elementwise()
def huber(w, m, n):
    gap = jnp.abs(w(m, n) - w(m, n))
    return jnp.where(gap < 1, 0.5 * gap**2, gap - 0.5)


@elementwise()
def integer_hash(w, m, n):
    x = w.indices(2**30, m, n)
    for shift in (15, 13, 16):
        x = (x ^ (x >> shift)) * 73244475
    return x % 1009


@elementwise()
def gaussian_density(w, m, n):
    scale = nn.softplus(w(n))
    return jnp.exp(-0.5 * ((w(m, n) - w(n)) / scale) ** 2 - jnp.log(scale))


@elementwise()
def five_point_stencil(w, m, n):
    x = jnp.pad(w(m, n), 1)
    return x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] - 4 * x[1:-1, 1:-1]


@elementwise()
def focal_loss(w, m, n):
    p = nn.sigmoid(w(m, n))
    return -jnp.where(w(m, n) > 0, (1 - p) ** 1.5 * jnp.log(p), p**1.5 * jnp.log1p(-p))


product = family("product", m=(48, 1), n=(48, 1), k=(48, 1))


@product()
def matmul(w, m, n, k):
    return w(m, k) @ w(k, n)


@product()
def gram(w, m, n, k):
    x = w(k, m + n)
    x = x - x.mean(0)
    return x.T @ x / k


@product(trained=True)
def cosine_similarity(w, m, n, k):
    a, b = (x / jnp.linalg.norm(x, axis=1, keepdims=True) for x in (w(m, k), w(n, k)))
    return a @ b.T


@product()
def radial_kernel(w, m, n, k):
    a, b = w(m, k), w(n, k)
    return jnp.exp(-((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T) / k) @ w(n)


@product()
def small_batches(w, m, n, k):
    return w(m * n // 64, 8, k) @ w(m * n // 64, k, 8)


@product()
def matrix_vector(w, m, n, k):
    a = w(m * 4, n * k // 16)
    return jnp.tanh(a @ w(a.shape[1])) @ a


@product()
def tensor_contraction(w, m, n, k):
    return jnp.einsum("aib,bjc,ij->ac", w(m, 4, k), w(k, 4, n), w(4, 4))


@product()
def newton_schulz(w, m, n, k):
    x = w(m, n + k) / (m + n + k)
    for _ in range(3):
        x = 1.5 * x - 0.5 * (x @ x.T) @ x
    return x


@product()
def nearest_centre(w, m, n, k):
    points, centres = w(4 * m, k), w(n // 2, k)
    nearest = ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)
    return nn.one_hot(nearest, n // 2).T @ points


@product()
def dequantised(w, m, n, k):
    return w(m, k) @ ((w.indices(16, k, n) - 8) * w(n))


@product()
def rank_one_updates(w, m, n, k):
    return w(m, n) @ w(n, k) + jnp.outer(w(m), w(k)) - jnp.outer(w(m), w(k))


movement = family("movement", m=(96, 1), n=(64, 1))


@movement()
def symmetrise(w, m, n):
    return w(m, n).T + w(n, m)


@movement()
def embedding_bag(w, m, n):
    return w(512, n)[w.indices(512, m, 4)].mean(1)


@movement()
def segment_sums(w, m, n):
    return jax.ops.segment_sum(w(m, n), w.indices(32, m), 32)


@movement()
def messages(w, m, n):
    x = w(m, n)
    sent = nn.relu(x[w.indices(m, 2 * m)] * w(2 * m, 1))
    return x.at[w.indices(m, 2 * m)].add(sent)


@movement()
def sorted_rows(w, m, n):
    return jnp.sort(w(m // 4, n), 1)


@movement()
def ranks(w, m, n):
    x = w(m // 4, n // 2)
    return jnp.take_along_axis(w(*x.shape), jnp.argsort(x, 1), 1)


@movement()
def top_eight(w, m, n):
    return nn.softmax(lax.top_k(w(m, n + 8), 8)[0])


@movement()
def pixel_shuffle(w, m, n):
    return w(m // 2, n // 2, 2, 2, 3).transpose(0, 2, 1, 3, 4).reshape(m, n, 3)


@movement()
def rolled(w, m, n):
    x = w(m, n)
    return jnp.roll(x, 3, 0) - jnp.roll(x, -5, 1) + x[::-1]


@movement()
def interleave(w, m, n):
    return jnp.concatenate([jnp.stack([w(m, n), w(m, n)], -1).reshape(m, -1), w(m, n)[:, ::2]], 1)


@movement()
def reflect_and_tile(w, m, n):
    return jnp.tile(jnp.pad(w(m, n), 2, "reflect"), (2, 1)) * 2


@movement()
def table_lookup(w, m, n):
    at, table = jnp.abs(w(m, n)) * 50, w(256)
    low = jnp.minimum(at.astype(int), 254)
    return table[low] + (at - low) * (table[low + 1] - table[low])

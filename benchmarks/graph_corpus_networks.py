"""The corpus's neural networks: perceptrons, attention, convolutions and recurrent cells.

A structure is a function of `w`, which hands out its arguments, and of its family's sizes.
"""

import jax
import jax.numpy as jnp
from graph_corpus_programs import family
from jax import lax, nn


def layer_norm(w, x):
    centred = x - x.mean(-1, keepdims=True)
    spread = lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)
    return centred * spread * w(x.shape[-1]) + w(x.shape[-1])


def rms_norm(w, x):
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w(x.shape[-1])


def dense(w, x, width):
    return x @ w.weight(x.shape[-1], width) + w(width)


def cross_entropy(w, logits):
    labels = w.indices(logits.shape[-1], *logits.shape[:-1], 1)
    return -jnp.take_along_axis(nn.log_softmax(logits), labels, -1)


mlp = family("mlp", b=(16, 1), d=(48, 2))


@mlp(trained=True)
def relu_stack(w, b, d):
    x = w(b, d)
    for _ in range(3):
        x = nn.relu(dense(w, x, d))
    return x


@mlp(trained=True)
def gelu_block(w, b, d):
    x = w(b, d)
    return x + dense(w, nn.gelu(dense(w, layer_norm(w, x), 4 * d)), d)


@mlp(trained=True)
def swiglu(w, b, d):
    x = rms_norm(w, w(b, d))
    return (nn.silu(x @ w.weight(d, 3 * d)) * (x @ w.weight(d, 3 * d))) @ w.weight(3 * d, d)


@mlp(trained=True)
def classifier(w, b, d):
    return cross_entropy(w, dense(w, jnp.tanh(dense(w, w(b, 2 * d), d)), 10))


@mlp()
def autoencoder(w, b, d):
    x = h = w(b, 2 * d)
    for width in (d, d // 4, d, 2 * d):
        h = nn.sigmoid(dense(w, h, width))
    return ((h - x) ** 2).sum(-1)


@mlp()
def highway(w, b, d):
    x = w(b, d)
    for _ in range(2):
        gate = nn.sigmoid(dense(w, x, d))
        x = gate * nn.elu(dense(w, x, d)) + (1 - gate) * x
    return x


@mlp()
def densely_connected(w, b, d):
    x = w(b, d)
    for _ in range(4):
        x = jnp.concatenate([x, nn.leaky_relu(dense(w, x, d // 2))], -1)
    return x


@mlp(trained=True)
def low_rank_adapter(w, b, d):
    x = w(b, d)
    return x @ w.weight(d, d) + 0.5 * (x @ w.weight(d, 8)) @ w.weight(8, d)


@mlp()
def soft_experts(w, b, d):
    x = w(b, d)
    each = nn.relu(jnp.einsum("bd,edf->ebf", x, w.weight(4, d, d)))
    return jnp.einsum("be,ebf->bf", nn.softmax(dense(w, x, 4)), each)


@mlp()
def mixer(w, b, d):
    x = w(b, 16, d)
    x = x + nn.gelu(dense(w, layer_norm(w, x).swapaxes(1, 2), 16)).swapaxes(1, 2)
    return x + nn.gelu(dense(w, layer_norm(w, x), d))


@mlp()
def sine_field(w, b, d):
    x = w(4 * b, 3)
    for _ in range(3):
        x = jnp.sin(dense(w, x, d))
    return dense(w, x, 4)


@mlp()
def maxout(w, b, d):
    x = w(b, d)
    for _ in range(2):
        x = dense(w, x, 4 * d).reshape(b, d, 4).max(-1)
    return x


@mlp(trained=True)
def batch_normed(w, b, d):
    x = w(b, d)
    for _ in range(2):
        x = x @ w.weight(d, d)
        x = nn.softplus((x - x.mean(0)) * lax.rsqrt(x.var(0) + 1e-5))
    return x


attention = family("attention", h=(2, 1), n=(32, 2), d=(16, 1))


def scores(q, k):
    return jnp.einsum("...qd,...kd->...qk", q, k) * q.shape[-1] ** -0.5


def causal(s):
    return jnp.where(jnp.tri(s.shape[-1], dtype=bool), s, -1e9)


def heads(w, x, h):
    return (x @ w.weight(x.shape[-1], x.shape[-1])).reshape(len(x), h, -1).swapaxes(0, 1)


@attention(trained=True)
def plain(w, h, n, d):
    return nn.softmax(scores(w(h, n, d), w(h, n, d))) @ w(h, n, d)


@attention(trained=True)
def causal_heads(w, h, n, d):
    x = w(n, h * d)
    mixed = nn.softmax(causal(scores(heads(w, x, h), heads(w, x, h)))) @ heads(w, x, h)
    return dense(w, mixed.swapaxes(0, 1).reshape(n, -1), h * d)


@attention()
def grouped_queries(w, h, n, d):
    weights = nn.softmax(jnp.einsum("qhgd,khd->hgqk", w(n, h, 4, d), w(n, h, d)))
    return jnp.einsum("hgqk,khd->qhgd", weights, w(n, h, d))


@attention()
def rotary(w, h, n, d):
    angle = jnp.arange(n)[:, None] * 0.9 ** jnp.arange(d // 2)

    def turn(x):
        a, b = jnp.split(x, 2, -1)
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)

    return nn.softmax(scores(turn(w(h, n, d)), turn(w(h, n, d)))) @ w(h, n, d)


@attention(trained=True)
def linearised(w, h, n, d):
    q, k = nn.elu(w(h, 4 * n, d)) + 1, nn.elu(w(h, 4 * n, d)) + 1
    return q @ (k.swapaxes(1, 2) @ w(h, 4 * n, d)) / (q @ k.sum(1)[..., None])


@attention()
def decode_one(w, h, n, d):
    cache = lax.dynamic_update_slice(w(h, 8 * n, d), w(h, 1, d), (0, w.indices(n), 0))
    return nn.softmax(scores(w(h, 1, d), cache)) @ w(h, 8 * n, d)


@attention()
def windowed(w, h, n, d):
    q, k, v = (w(h, n // 4, 16, d) for _ in range(3))
    return nn.softmax(scores(q, k) + w(h, 1, 16, 16)) @ v


@attention()
def soft_capped(w, h, n, d):
    distance = jnp.abs(jnp.arange(n)[:, None] - jnp.arange(n))
    capped = 30 * jnp.tanh(scores(w(h, n, d), w(h, n, d)) / 30)
    return nn.softmax(capped - 0.01 * distance * jnp.abs(w(h, 1, 1))) @ w(h, n, d)


@attention()
def additive(w, h, n, d):
    energy = jnp.tanh(w(h, n, 1, d) + w(h, 1, n // 2, d)) @ w(d)
    return nn.softmax(energy) @ w(h, n // 2, d)


@attention()
def query_chunks(w, h, n, d):
    k, v = w(h, n, d), w(h, n, d)
    return lax.map(lambda q: nn.softmax(scores(q, k)) @ v, w(4, h, n // 4, d))


@attention(trained=True)
def encoder_layer(w, h, n, d):
    x = w(n, h * d)
    mixed = nn.softmax(scores(heads(w, x, h), heads(w, x, h))) @ heads(w, x, h)
    x = layer_norm(w, x + mixed.swapaxes(0, 1).reshape(n, -1))
    return layer_norm(w, x + dense(w, nn.relu(dense(w, x, 2 * h * d)), h * d))


@attention()
def latent_queries(w, h, n, d):
    context, latents = w(h, 4 * n, d), w(h, 16, d)
    for _ in range(2):
        latents = rms_norm(w, latents + nn.softmax(scores(latents, context)) @ context)
    return latents


@attention()
def talking_heads(w, h, n, d):
    mixed = jnp.einsum("hqk,hg->gqk", scores(w(h, n, d), w(h, n, d)), w.weight(h, h))
    return nn.sigmoid(mixed) @ w(h, n, d)


convolution = family("convolution", b=(1, 1), s=(12, 2), c=(8, 2))


def conv(w, x, width, size=3, stride=1, groups=1, dilation=1):
    rank = x.ndim - 2
    space = "DHW"[-rank:]
    return lax.conv_general_dilated(
        x,
        w.weight(*[size] * rank, x.shape[-1] // groups, width) / size,
        (stride,) * rank,
        "SAME",
        rhs_dilation=(dilation,) * rank,
        dimension_numbers=(f"N{space}C", f"{space}IO", f"N{space}C"),
        feature_group_count=groups,
    )


def pool(x, size=2, stride=2, mean=False):
    start, join = (0.0, lax.add) if mean else (-jnp.inf, lax.max)
    out = lax.reduce_window(x, start, join, (1, size, size, 1), (1, stride, stride, 1), "SAME")
    return out / size**2 if mean else out


@convolution(trained=True)
def conv_relu_pool(w, b, s, c):
    x = nn.relu(conv(w, w(b, s, s, c), c) + w(c))
    return pool(nn.relu(conv(w, x, 2 * c)))


@convolution(trained=True)
def residual(w, b, s, c):
    x = w(b, s, s, c)
    return nn.relu(x + conv(w, nn.relu(conv(w, x, c) * w(c) + w(c)), c))


@convolution()
def bottleneck(w, b, s, c):
    x = w(b, s, s, 4 * c)
    return x + conv(w, nn.relu(conv(w, nn.relu(conv(w, x, c, 1)), c)), 4 * c, 1)


@convolution()
def separable(w, b, s, c):
    return nn.relu6(conv(w, nn.relu6(conv(w, w(b, s, s, c), c, groups=c)), 2 * c, 1))


@convolution(trained=True)
def strided_stem(w, b, s, c):
    x = pool(nn.relu(conv(w, w(b, 2 * s, 2 * s, 3), c, 7, 2)), 3)
    return dense(w, conv(w, x, 2 * c, stride=2).mean((1, 2)), 10)


@convolution()
def dilated_gates(w, b, s, c):
    x = w(b, s * s, c)
    for dilation in (1, 2, 4):
        a, gate = jnp.split(conv(w, x, 2 * c, dilation=dilation), 2, -1)
        x = x + jnp.tanh(a) * nn.sigmoid(gate)
    return x


@convolution()
def inception(w, b, s, c):
    x = w(b, s, s, c)
    towers = [conv(w, x, c // 2, size) for size in (1, 3, 5)]
    return nn.relu(jnp.concatenate([*towers, conv(w, pool(x, 3, 1), c // 2, 1)], -1))


@convolution()
def squeeze_excite(w, b, s, c):
    x = nn.silu(conv(w, w(b, s, s, c), c))
    return x * nn.sigmoid(dense(w, nn.relu(dense(w, x.mean((1, 2)), 4)), c))[:, None, None]


@convolution()
def down_and_up(w, b, s, c):
    skip = nn.relu(conv(w, w(b, s, s, c), c))
    low = nn.relu(conv(w, pool(skip, mean=True), 2 * c))
    return conv(w, jnp.concatenate([low.repeat(2, 1).repeat(2, 2), skip], -1), c)


@convolution()
def transposed(w, b, s, c):
    x = lax.conv_transpose(w(b, s // 2, s // 2, 2 * c), w.weight(4, 4, 2 * c, c), (2, 2), "SAME")
    return jnp.tanh(conv(w, nn.leaky_relu(x), 3))


@convolution()
def volume(w, b, s, c):
    return nn.relu(conv(w, w(b, 4, s, s, c), c)).max(1)


@convolution()
def channels_first(w, b, s, c):
    x = nn.relu(lax.conv(w(b, c, s + 4, s + 4), w(c, c, 5, 5) / c, (1, 1), "VALID"))
    return (x - x.mean((0, 2, 3), keepdims=True)) / (x.std((0, 2, 3), keepdims=True) + 1)


@convolution()
def group_normed(w, b, s, c):
    x = conv(w, w(b, s, s, c), c, groups=2).reshape(b, s * s, 4, -1)
    x = (x - x.mean((1, 3), keepdims=True)) * lax.rsqrt(x.var((1, 3), keepdims=True) + 1e-5)
    return nn.gelu(x.reshape(b, s, s, c))


@convolution(trained=True)
def patches(w, b, s, c):
    x = conv(w, w(b, 4 * s, 4 * s, 3), 2 * c, 4, 4).reshape(b, s * s, -1)
    return layer_norm(w, x + w(s * s, 2 * c))


recurrent = family("recurrent", t=(6, 1), b=(4, 1), d=(24, 2))


@recurrent(trained=True)
def elman(w, t, b, d):
    u, v = w.weight(d, d), w.weight(d, d)
    return lax.scan(lambda h, x: (jnp.tanh(h @ u + x @ v),) * 2, w(b, d), w(t, b, d))[1]


@recurrent(trained=True)
def lstm(w, t, b, d):
    u = w.weight(2 * d, 4 * d)

    def step(state, x):
        i, f, g, o = jnp.split(jnp.concatenate([state[0], x], -1) @ u, 4, -1)
        cell = nn.sigmoid(f) * state[1] + nn.sigmoid(i) * jnp.tanh(g)
        return (h := nn.sigmoid(o) * jnp.tanh(cell), cell), h

    return lax.scan(step, (w(b, d), w(b, d)), w(t, b, d))[1]


@recurrent()
def gru(w, t, b, d):
    u, v = w.weight(d, 2 * d), w.weight(d, d)

    def step(h, x):
        z, r = jnp.split(nn.sigmoid(h @ u + x[:, : 2 * d]), 2, -1)
        return (1 - z) * h + z * jnp.tanh((r * h) @ v + x[:, 2 * d :]), None

    return lax.scan(step, w(b, d), dense(w, w(t, b, d), 3 * d))[0]


@recurrent()
def stacked_layers(w, t, b, d):
    return lax.scan(lambda x, u: (x + nn.gelu(x @ u) / t, None), w(4 * b, d), w.weight(t, d, d))[0]


@recurrent()
def gated_recurrence(w, t, b, d):
    x = w(4 * t, b, d)
    gates = nn.sigmoid(dense(w, x, d))
    return lax.scan(lambda h, gx: (gx[0] * h + gx[1],) * 2, w(b, d), (gates, x))[1]


@recurrent()
def parallel_scan(w, t, b, d):
    pairs = nn.sigmoid(w(16, t * b, d)), w(16, t * b, d)
    return lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), pairs)[1]


@recurrent()
def power_iteration(w, t, b, d):
    a = w.weight(2 * d, 2 * d)

    def step(_, x):
        y = a @ x
        return y / jnp.linalg.norm(y, axis=0)

    return lax.fori_loop(0, t, step, w(2 * d, b))


@recurrent()
def viterbi(w, t, b, d):
    moves = w(d, d)
    return lax.scan(lambda s, x: ((s[..., None] + moves).max(1) + x, None), w(b, d), w(t, b, d))[0]


@recurrent()
def sinkhorn(w, t, b, d):
    def step(_, x):
        x = x - nn.logsumexp(x, 1, keepdims=True)
        return x - nn.logsumexp(x, 2, keepdims=True)

    return jnp.exp(lax.fori_loop(0, t, step, w(b, d, d)))


@recurrent()
def descent(w, t, b, d):
    x, y = w(8 * b, d), w(8 * b, d)
    slope = jax.grad(lambda u: ((jnp.tanh(x @ u) - y) ** 2).mean())
    return lax.fori_loop(0, t, lambda _, u: u - 0.1 * slope(u), w.weight(d, d))

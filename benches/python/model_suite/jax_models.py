"""Models that are written in JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .data import Array, Weights, normal, sentence, tokens
from .jax_layers import LAYOUT, attention, batch_norm, conv, dense, layer_norm, split_heads


@dataclass(frozen=True)
class JaxModel:
    apply: Callable[..., Array]
    inputs: Callable[[], list[Array]]
    constant_weights: bool = False
    #: How many of the last inputs are donated.
    state: int = 0

    def function(self) -> tuple[Callable[..., Array], list[Array]]:
        """A function of arrays, and its arguments: the weights, unless constant, and the inputs."""
        w, inputs = Weights(), self.inputs()
        jax.eval_shape(partial(self.apply, w), *inputs)
        given = [] if self.constant_weights else w.made

        def main(*arrays: Array) -> Array:
            weights = Weights(list(arrays[: len(given)]) or w.made)
            return self.apply(weights, *arrays[len(given) :])

        return main, given + inputs


def resnet18(w: Weights, x: Array) -> Array:
    def unit(x: Array, out: int, size: int, stride: int = 1) -> Array:
        return batch_norm(w, conv(w, x, out, size, stride))

    x, pads = jax.nn.relu(unit(x, 64, 7, 2)), [(0, 0), (1, 1), (1, 1), (0, 0)]
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), pads)
    for out in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = out // x.shape[-1]
        y = unit(jax.nn.relu(unit(x, out, 3, stride)), out, 3)
        x = jax.nn.relu(y + (x if stride == 1 else unit(x, out, 1, stride)))
    return dense(w, x.mean((1, 2)), 1000)


def bert(w: Weights, ids: Array, mask: Array) -> Array:
    x = layer_norm(w, jnp.asarray(w(8192, 512, std=1))[ids] + w(ids.shape[1], 512))
    for _ in range(4):
        q, k, v = (split_heads(dense(w, x, 512), 8) for _ in "qkv")
        x = layer_norm(w, x + dense(w, attention(q, k, v, mask[:, None, None] != 0), 512))
        wide = jax.nn.gelu(dense(w, x, 2048), approximate=False)
        x = layer_norm(w, x + dense(w, wide, 512))
    return x


def gpt2(w: Weights, ids: Array, start: Array = 0, *cache: Array) -> Array:
    """Four layers. It gives the next token's scores, and each layer's keys and values."""
    words, count, kept = jnp.asarray(w(8192, 768, std=0.1)), ids.shape[1], []
    x = words[ids] + lax.dynamic_slice_in_dim(w(256, 768), start, count)
    for layer in range(4):
        parts = jnp.split(dense(w, layer_norm(w, x), 3 * 768), 3, -1)
        q, k, v = (split_heads(part, 12) for part in parts)
        if cache:
            k = lax.dynamic_update_slice_in_dim(cache[2 * layer], k, start, 1)
            v = lax.dynamic_update_slice_in_dim(cache[2 * layer + 1], v, start, 1)
        kept += [k, v]
        is_past = jnp.arange(k.shape[1]) <= start + jnp.arange(count)[:, None]
        x += dense(w, attention(q, k, v, is_past), 768)
        x += dense(w, jax.nn.gelu(dense(w, layer_norm(w, x), 3072)), 768)
    return layer_norm(w, x[:, -1]) @ words.T, *kept


def one_token() -> list[Array]:
    cache = [normal(1, 256, 12, 64, seed=seed) for seed in range(8)]
    return [tokens(1, 1, below=8192), np.array(200, "i4"), *cache]


def llama(w: Weights, ids: Array) -> Array:
    def rms(x: Array) -> Array:
        return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w(512, mean=1)

    def rotate(x: Array) -> Array:
        angles = jnp.arange(x.shape[1])[:, None, None] * 1e4 ** (-jnp.arange(32) / 32)
        low, high = jnp.split(x, 2, -1)
        cos, sin = jnp.cos(angles), jnp.sin(angles)
        return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)

    x = jnp.asarray(w(2048, 512, std=1))[ids]
    for _ in range(2):
        y = rms(x)
        q, k, v = (split_heads(y @ w(512, 64 * heads), heads) for heads in (8, 2, 2))
        x += attention(
            rotate(q), rotate(k).repeat(4, 2), v.repeat(4, 2), jnp.tri(ids.shape[1], dtype=bool)
        ) @ w(512, 512)
        y = rms(x)
        x += (jax.nn.silu(y @ w(512, 1376)) * (y @ w(512, 1376))) @ w(1376, 512)
    return rms(x) @ w(512, 2048)


def vit(w: Weights, images: Array) -> Array:
    x = conv(w, images, 192, 16, 16).reshape(len(images), -1, 192)
    x = jnp.concatenate([jnp.broadcast_to(w(1, 1, 192), (len(x), 1, 192)), x], 1)
    x += w(x.shape[1], 192)
    for _ in range(4):
        qkv = dense(w, layer_norm(w, x), 3 * 192).reshape(*x.shape[:2], 3, 3, 64)
        x += dense(w, attention(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2]), 192)
        x += dense(w, jax.nn.gelu(dense(w, layer_norm(w, x), 768)), 192)
    return dense(w, layer_norm(w, x)[:, 0], 100)


def convnext(w: Weights, x: Array) -> Array:
    for width, size in [(48, 4), (96, 2), (192, 2), (384, 2)]:
        x = layer_norm(w, conv(w, x, width, size, size))
        for _ in range(2):
            y = layer_norm(w, conv(w, x, width, 7, groups=width) + w(width))
            x += w(width) * dense(w, jax.nn.gelu(dense(w, y, 4 * width)), width)
    return dense(w, layer_norm(w, x.mean((1, 2))), 100)


def unet(w: Weights, x: Array) -> Array:
    def block(x: Array, out: int) -> Array:
        for _ in range(2):
            x = jax.nn.relu(batch_norm(w, conv(w, x, out, 3)))
        return x

    skips = []
    for out in (16, 32, 64):
        skips.append(block(x, out))
        x = lax.reduce_window(skips[-1], -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    x = block(x, 128)
    for level, skip in enumerate(reversed(skips)):
        out = skip.shape[-1]
        if level == 1:
            x = conv(w, x.repeat(2, 1).repeat(2, 2), out, 1)
        else:
            x = lax.conv_transpose(x, w(2, 2, x.shape[-1], out), (2, 2), "VALID")
        x = block(jnp.concatenate([skip, x], -1), out)
    return jax.nn.sigmoid(conv(w, x, 2, 1))


def lstm(w: Weights, x: Array) -> Array:
    x = x.swapaxes(0, 1)

    def layer(x: Array) -> Array:
        into, recurrent, bias = w(x.shape[-1], 1024), w(256, 1024), w(1024)

        def step(state: Array, row: Array) -> Array:
            i, f, g, o = jnp.split(row @ into + state[0] @ recurrent + bias, 4, -1)
            cell = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
            return (hidden, cell), hidden

        return lax.scan(step, (jnp.zeros((x.shape[1], 256)),) * 2, x)[1]

    return dense(w, layer(layer(x)).mean(0), 10)


def recommender(w: Weights, numbers: Array, ids: Array) -> Array:
    x = numbers
    for out in (512, 256, 32):
        x = jax.nn.relu(dense(w, x, out))
    bags = [
        jnp.asarray(w(10000, 32, std=0.2))[ids[:, table]].sum(1) for table in range(ids.shape[1])
    ]
    features = jnp.stack([x, *bags], 1)
    rows, columns = np.tril_indices(features.shape[1], -1)
    x = jnp.concatenate([x, jnp.einsum("bif,bjf->bij", features, features)[:, rows, columns]], 1)
    for out in (512, 256):
        x = jax.nn.relu(dense(w, x, out))
    return jax.nn.sigmoid(dense(w, x, 1))


def mlp_training(w: Weights, x: Array, labels: Array) -> Array:
    sizes = [784, 512, 512, 10]
    layers = [(w(into, out), w(out)) for into, out in pairwise(sizes)]

    def loss(layers: Array) -> Array:
        y = x
        for kernel, bias in layers[:-1]:
            y = jax.nn.relu(y @ kernel + bias)
        logits = y @ layers[-1][0] + layers[-1][1]
        return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, 10)).sum(-1).mean()

    value, slopes = jax.value_and_grad(loss)(layers)
    return value, *jax.tree.leaves(jax.tree.map(lambda p, slope: p - 0.5 * slope, layers, slopes))


def cnn_training(w: Weights, x: Array, labels: Array) -> Array:
    parameters = [w(3, 3, 3, 32), w(3, 3, 32, 64), w(3, 3, 64, 64), w(64, 10)]

    def loss(parameters: Array) -> Array:
        y = x
        for kernel, stride in zip(parameters[:-1], (1, 2, 1), strict=True):
            y = jnp.tanh(
                lax.conv_general_dilated(y, kernel, (stride,) * 2, "SAME", dimension_numbers=LAYOUT)
            )
        return (
            -(jax.nn.log_softmax(y.mean((1, 2)) @ parameters[-1]) * jax.nn.one_hot(labels, 10))
            .sum(-1)
            .mean()
        )

    value, slopes = jax.value_and_grad(loss)(parameters)
    return value, *slopes


MODELS = {
    "ResNet-18, JAX": JaxModel(resnet18, lambda: [normal(1, 224, 224, 3)], constant_weights=True),
    "BERT-small": JaxModel(bert, lambda: sentence(8192)),
    "GPT-2, 128 tokens": JaxModel(gpt2, lambda: sentence(8192)[:1]),
    "GPT-2, one token": JaxModel(gpt2, one_token, state=8),
    "Llama, batch 2": JaxModel(llama, lambda: [tokens(2, 48, below=2048)]),
    "ViT, batch 4": JaxModel(vit, lambda: [normal(4, 128, 128, 3)]),
    "ConvNeXt, batch 2": JaxModel(
        convnext, lambda: [normal(2, 128, 128, 3)], constant_weights=True
    ),
    "U-Net, JAX": JaxModel(unet, lambda: [normal(1, 96, 96, 3)], constant_weights=True),
    "LSTM, batch 8": JaxModel(lstm, lambda: [normal(8, 48, 128)]),
    "Recommender, batch 256": JaxModel(
        recommender, lambda: [normal(256, 13), tokens(256, 16, 4, below=10000)]
    ),
    "MLP training, batch 128": JaxModel(
        mlp_training, lambda: [normal(128, 784), tokens(128, below=10)]
    ),
    "CNN training, batch 8": JaxModel(
        cnn_training, lambda: [normal(8, 32, 32, 3), tokens(8, below=10)]
    ),
}

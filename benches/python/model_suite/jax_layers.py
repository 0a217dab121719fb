"""Layers on arrays whose channels come last."""

import jax
import jax.numpy as jnp
from jax import lax

from .data import Array, Weights

LAYOUT = ("NHWC", "HWIO", "NHWC")


def dense(w: Weights, x: Array, out: int) -> Array:
    return x @ w(x.shape[-1], out) + w(out)


def conv(w: Weights, x: Array, out: int, size: int, stride: int = 1, groups: int = 1) -> Array:
    """It is padded, unless its windows tile the image."""
    kernel, pad = w(size, size, x.shape[-1] // groups, out), 0 if size == stride else size // 2
    return lax.conv_general_dilated(
        x, kernel, [stride] * 2, [(pad, pad)] * 2, None, None, LAYOUT, feature_group_count=groups
    )


def batch_norm(w: Weights, x: Array) -> Array:
    mean, variance, scale, bias = (w(x.shape[-1], mean=centre) for centre in (0, 1, 1, 0))
    return (x - mean) * (scale * lax.rsqrt(variance + 1e-5)) + bias


def layer_norm(w: Weights, x: Array) -> Array:
    x -= x.mean(-1, keepdims=True)
    x *= lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)
    return x * w(x.shape[-1], mean=1) + w(x.shape[-1])


def split_heads(x: Array, heads: int) -> Array:
    return x.reshape(*x.shape[:-1], heads, -1)


def attention(q: Array, k: Array, v: Array, mask: Array = None) -> Array:
    """Each operand's dimensions are the batch, the position, the head and the feature."""
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / q.shape[-1] ** 0.5
    shares = jax.nn.softmax(scores if mask is None else jnp.where(mask, scores, -1e30))
    return jnp.einsum("bhqk,bkhd->bqhd", shares, v).reshape(*q.shape[:2], -1)

"""Pytrees, names, scalars and donation."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mlir.jit

random = np.random.default_rng(0)
table = random.standard_normal((8, 8), "f4")


def step(weights, x, place, cache, unused):
    y = jnp.tanh(x @ weights["w"] + weights["b"]) @ table
    cache = [jax.lax.dynamic_update_slice(rows, y[None], (place, 0)) for rows in cache]
    return {"before": cache[0] * 2, "bright": (abs(y) + 200).astype("u1")}, cache


weights = {"w": random.standard_normal((4, 8)), "b": jnp.ones(8)}
x, cache = random.standard_normal(4, "f4"), [np.zeros((3, 8), "f4"), np.ones((3, 8), "f4")]
model = mlir.jit.from_jax(
    step, weights, x, 0, cache, jax.ShapeDtypeStruct((), "f4"), donate=["cache"]
)
assert model.inputs == ("weights", "x", "place", "cache", "unused")

for place, run in enumerate([model, pickle.loads(pickle.dumps(model))]):
    expected = jax.tree.map(np.array, step(weights, x, place, cache, 0.0))
    got = run(weights, x, cache=cache, place=place, unused=0)
    assert got[1][0] is cache[0] and got[1][1] is cache[1]
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5, strict=True), got, expected
    )

# JAX's own arrays cannot be written, so a copy is updated.
frozen = [jnp.zeros((3, 8))] * 2
assert model(weights, x, 2, frozen, 0.0)[1][0].any() and not frozen[0].any()
with pytest.raises(TypeError, match="'place'.*int32.*float64"):
    model(weights, x, 0.5, cache, 0.0)
with pytest.raises(ValueError, match="'x' cannot be donated"):
    mlir.jit.from_jax(step, weights, x, 0, cache, 0.0, donate=[1])
with pytest.raises(ValueError, match="no input 'other'"):
    mlir.jit.from_jax(step, weights, x, 0, cache, 0.0, donate=["other"])
print("passed")

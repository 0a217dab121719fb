"""Ops that have no form in linalg."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mlir.jit


def irregular(x, rows):
    added = x.at[rows].add(1.0)
    slope = jax.grad(lambda x: (x[rows] ** 2).sum())(x)
    steps = jax.lax.fori_loop(0, 3, lambda at, y: y.at[at].set(y[at + 1] + x[at]), x)
    fresh = [jnp.zeros((6, 8)).at[rows].add(value) for value in (1.0, 2.0)]
    return added, x * 2, slope, steps, fresh, jnp.cumsum(added, 1), jnp.sort(x), jax.lax.top_k(x, 2)


x, rows = np.random.default_rng(0).standard_normal((6, 8), "f4"), np.array([3, 1, 1], "i4")
model, expected = mlir.jit.from_jax(irregular, x, rows), jax.jit(irregular)(x.copy(), rows)
for _ in range(2):
    got = model(x, rows)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), got, expected)
with pytest.raises(mlir.jit.CompileError, match="cannot import inv: .*cannot convert `"):
    mlir.jit.from_jax(jnp.linalg.inv, x[:, :6])
print("passed")

"""Seeded inputs and weights."""

from typing import Any

import numpy as np

Array = Any


def normal(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype="f4")


def tokens(*shape: int, below: int) -> Array:
    return np.random.default_rng(shape).integers(0, below, shape, dtype="i4")


def sentence(below: int) -> list[Array]:
    """128 tokens, and a mask that says that 100 of them count."""
    return [tokens(1, 128, below=below), (np.arange(128) < 100).astype("i4")[None]]


class Weights:
    """A model calls this for each parameter. It makes new ones, unless it has a list to replay."""

    def __init__(self, replayed: list[Array] | None = None) -> None:
        self.replayed = None if replayed is None else iter(replayed)
        self.made: list[Array] = []

    def __call__(self, *shape: int, mean: float = 0.0, std: float | None = None) -> Array:
        if self.replayed:
            return next(self.replayed)
        # A product with such a matrix is about as large as its input.
        std = std or (0.1 if len(shape) == 1 else float(np.prod(shape[:-1])) ** -0.5)
        self.made.append(mean + std * normal(*shape, seed=1 + len(self.made)))
        return self.made[-1]

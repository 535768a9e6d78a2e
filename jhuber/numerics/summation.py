"""Running sums that stay accurate over millions of float32 terms."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax


class Sum(NamedTuple):
    """Kahan's compensated sum: `value`, and what rounding has so far left out of it."""

    value: Array
    remainder: Array

    @classmethod
    def of(cls, value: Array) -> Self:
        return cls(value, jnp.zeros_like(value))

    def add(self, term: Array) -> Self:
        term = lax.optimization_barrier(term + self.remainder)  # Both uses see one rounding.
        value = self.value + term
        return type(self)(value, term - (value - self.value))

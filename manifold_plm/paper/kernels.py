"""Kernels on [0, 1). Their constants cancel in the weights and are left out."""

from collections.abc import Callable

import numpy as np

from manifold_plm.arrays import Floats

type Kernel = Callable[[Floats], Floats]


def quadratic(u: Floats) -> Floats:
    """The paper's kernel, (1 - u²)², also known as the biweight."""
    return np.maximum(1 - u * u, 0) ** 2


def epanechnikov(u: Floats) -> Floats:
    """1 - u²."""
    return np.maximum(1 - u * u, 0)


def triweight(u: Floats) -> Floats:
    """(1 - u²)³."""
    return np.maximum(1 - u * u, 0) ** 3


def tricube(u: Floats) -> Floats:
    """(1 - u³)³."""
    return np.maximum(1 - u * u * u, 0) ** 3


def triangular(u: Floats) -> Floats:
    """1 - u."""
    return np.maximum(1 - u, 0)


def uniform(u: Floats) -> Floats:
    """One."""
    return (u < 1).astype(float)


KERNELS: dict[str, Kernel] = {
    kernel.__name__: kernel
    for kernel in (quadratic, epanechnikov, triweight, tricube, triangular, uniform)
}

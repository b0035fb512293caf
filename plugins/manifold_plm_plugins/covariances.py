"""Covariance matrices as they arrive: rounded, as triangles, or singular by construction.

They are judged as correlations, so that the units of the variables do not matter.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from manifold_plm import Floats, InputError
from manifold_plm_plugins.common import ROUNDING, triangle

# A correlation matrix with a smaller eigenvalue is singular but for rounding.
LEAST_EIGENVALUE = 1e-13
# Rounding makes about half of all singular matrices indefinite, and a mistake only a few.
_ROUNDED_SHARE = 0.2
# A variance counts if it is this many times the rounding error.
_MARGIN = 10


def is_symmetric(matrices: Floats) -> NDArray[np.bool_]:
    """Whether each matrix is symmetric but for rounding."""
    correlations = _correlations(matrices)
    return np.abs(correlations - correlations.mT).max(axis=(1, 2)) <= ROUNDING


def least_eigenvalue(matrices: Floats) -> Floats:
    """That of each symmetric matrix's correlations."""
    return np.linalg.eigvalsh(_correlations(matrices))[:, 0]


def common_range(matrices: Floats) -> tuple[int, Floats] | None:
    """If most matrices take the same vectors to zero, their rank and axes that end in those."""
    matrices = (matrices + matrices.mT) / 2
    least = least_eigenvalue(matrices)
    error = float(np.quantile(least, _ROUNDED_SHARE, method="lower"))
    if not -ROUNDING < error <= LEAST_EIGENVALUE:
        return None
    floor = _MARGIN * max(-error, LEAST_EIGENVALUE)
    singular = matrices[np.abs(least) <= floor]
    variances = np.median(np.diagonal(singular, axis1=1, axis2=2), axis=0)
    spreads = np.sqrt(np.where(variances > 0, variances, 1.0))
    scaled = singular / spreads[:, None] / spreads
    sizes = np.einsum("nii->n", scaled)[:, None, None] / len(spreads)
    values, vectors = np.linalg.eigh((scaled / np.where(sizes > 0, sizes, 1.0)).mean(axis=0))
    rank = int(np.count_nonzero(values > floor))
    return (rank, vectors[:, ::-1] / spreads[:, None]) if 0 < rank < len(values) else None


def triangle_side(count: int) -> int | None:
    """The side of the matrix whose triangle has `count` entries, if there is one."""
    side = math.isqrt(2 * count)
    return side if side * (side + 1) == 2 * count else None


def require_upper_triangle(names: Sequence[str], n: int) -> None:
    """Refuse columns whose names, such as Dxy or s1_2, show another order of the entries."""
    pairs = [re.search(r"(\d+)\D(\d+)\W*$|(.)_?(.)$", name) for name in names]
    entries = [frozenset(filter(None, pair.groups())) for pair in pairs if pair]
    variables = [entry for entry in entries if len(entry) == 1]
    if len(variables) != n:
        return
    wanted = [variables[i] | variables[j] for i, j in zip(*triangle(n)[:2], strict=True)]
    if set(wanted) == set(entries) and wanted != entries:
        order = ", ".join(names[entries.index(entry)] for entry in wanted)
        raise InputError(f"spd takes the upper triangle row by row. Give the columns as {order}")


def _correlations(matrices: Floats) -> Floats:
    variances = np.diagonal(matrices, axis1=1, axis2=2)
    spreads = np.sqrt(np.where(variances > 0, variances, 1.0))
    return matrices / spreads[:, :, None] / spreads[:, None, :]

"""The matrix B'WB of the normal equations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.solver.multifrontal import permute_upper_triangle
from manifold_plm.solver.ordering import EliminationTree


@dataclass(frozen=True)
class Gram:
    """A symmetric matrix whose leading rows and columns are dense, and whose others are sparse.

    Attributes
    ----------
    corner : ndarray of shape (d, d)
    border : ndarray of shape (s, d), or None
    sparse : csr_array of shape (s, s), or None
    tree : EliminationTree or None
        The symbolic factorization of `sparse`. These three are None if s is zero.
    """

    corner: Floats
    border: Any = None
    sparse: Any = None
    tree: EliminationTree | None = None

    def __matmul__(self, columns: Floats) -> Floats:
        if self.tree is None:
            return self.corner @ columns
        head, tail = np.split(columns, [len(self.corner)])
        upper = self.corner @ head + self.border.T @ tail
        return np.concatenate([upper, self.border @ head + self.sparse @ tail])

    @cached_property
    def diagonal(self) -> Floats:
        leading = self.corner.diagonal()
        return leading if self.tree is None else np.append(leading, self.sparse.diagonal())

    @cached_property
    def permuted_upper(self) -> Any:
        assert self.tree is not None
        return permute_upper_triangle(self.sparse, self.tree)

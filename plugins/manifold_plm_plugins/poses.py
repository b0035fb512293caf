"""Rigid motions, SE(2) and SE(3): where a body is, and how it is turned."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manifold_plm import Floats, InputError, Product
from manifold_plm_plugins.common import ROUNDING, require, split_words
from manifold_plm_plugins.flat import TURN, Circle, Euclidean
from manifold_plm_plugins.projective import Rotations
from manifold_plm_plugins.rotation_formats import require_rotation_vector_names, require_rotations

_ROTATION_WORDS = {"rx", "ry", "rz", "rot", "rotation", "rotvec", "rvec", "roll", "pitch", "yaw"}


class Poses(Product):
    """A position in `n` dimensions and then an orientation; each gets its own bandwidth.

    In the plane a pose is x, y and a heading with this `period`. In space it is x, y, z and a unit
    quaternion. Matrices [R t], with or without a last row 0 … 0 1, are read as these. So is a
    position followed by a rotation vector.
    """

    def __init__(self, n: int = 3, period: float = TURN, scalar_first: bool = True) -> None:
        if n not in (2, 3):
            raise InputError(f"n must be 2 for poses in the plane or 3 for space, not {n!r}")
        if n == 3 and period != TURN:
            raise InputError("period is that of a heading in the plane, and so needs n=2")
        turning = Circle(period) if n == 2 else Rotations(scalar_first)
        super().__init__(Euclidean(n), turning)
        self.n, self.period, self.scalar_first = n, period, scalar_first
        names = ("heading",) if n == 2 else (f"q{name}" for name in turning.coordinate_names)
        self.for_sample = self._check_column_names
        self.coordinate_names = (*"xyz"[:n], *names)

    def __repr__(self) -> str:
        option = f"period={self.period!r}" if self.n == 2 else f"scalar_first={self.scalar_first}"
        return f"Poses(n={self.n}, {option})"

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        # Six numbers in a row are more often a position and three angles than a 2 × 3 matrix.
        return {"n": 2 if n_coords in (3, 9) else 3}

    def from_matrices(self, matrices: Floats) -> Floats:
        n = self.n
        if matrices.shape[1:] == (6,) and n == 3:
            return np.hstack([matrices[:, :3], self.factors[1].from_matrices(matrices[:, 3:])])
        if matrices.ndim == 2:
            if matrices.shape[1] not in (n * (n + 1), (n + 1) ** 2):
                return matrices
            matrices = matrices.reshape(len(matrices), matrices.shape[1] // (n + 1), n + 1)
        if matrices.shape[1:] not in [(n, n + 1), (n + 1, n + 1)]:
            raise InputError(
                f"with n={n}, a pose's matrix is {n + 1} × {n + 1} or {n} × {n + 1}, not "
                f"{' × '.join(map(str, matrices.shape[1:]))}"
            )
        require(
            (np.abs(matrices[:, n:] - np.eye(n + 1)[n]) <= ROUNDING).all(axis=(1, 2)),
            lambda row: "the last row of this matrix is not 0 … 0 1; transpose it",
        )
        turns, position = matrices[:, :n, :n], matrices[:, :n, n]
        if n == 2:
            require_rotations(turns)
            angle = np.arctan2(turns[:, 1, 0] - turns[:, 0, 1], turns[:, 0, 0] + turns[:, 1, 1])
            return np.column_stack([position, angle * (self.period / TURN)])
        return np.column_stack([position, self.factors[1].from_matrices(turns)])

    def _check_column_names(self, points: Floats, names: Sequence[str]) -> Poses:
        if self.n == 3 and points.shape[1:] == (6,):
            if any(split_words(name) & _ROTATION_WORDS for name in names[:3]):
                raise InputError(
                    "poses takes the position and then the rotation vector, but the columns are "
                    f"{', '.join(names)}. Put the position first"
                )
            require_rotation_vector_names(names[3:])
        return self

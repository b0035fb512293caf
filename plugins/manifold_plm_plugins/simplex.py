"""Compositions: the shares of some parts in a whole."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from manifold_plm import Axis, Chart, Floats, InputError, require_count, require_positive
from manifold_plm_plugins.common import Converted, choose, finite, helmert, require
from manifold_plm_plugins.flat import Euclidean
from manifold_plm_plugins.sphere import Sphere

METRICS = {"aitchison": "aitchison", "fisher_rao": "fisher_rao"}


@dataclass(frozen=True)
class Simplex(Converted):
    """Amounts of `parts` things, in any unit; only their shares of each row's total count.

    With ``metric="aitchison"`` the distance is that of the centred log-ratios, and a zero is
    infinitely far away: it is refused, unless `zero` gives the share that stands in for it. With
    ``metric="fisher_rao"`` it is 2 arccos Σ √(p q), and zeros are ordinary points.
    """

    parts: int = 3
    metric: str = "aitchison"
    zero: float | None = None

    def __post_init__(self) -> None:
        require_count("parts", self.parts, least=2)
        object.__setattr__(self, "metric", choose("metric", self.metric, METRICS))
        if self.zero is not None:
            require_positive("zero", self.zero)
            if self.zero * self.parts >= 1:
                raise InputError(
                    f"zero must be a share below 1/{self.parts}, such as 0.001, not {self.zero!r}"
                )

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        return {"parts": max(n_coords, 2)}

    @property
    def n_coords(self) -> int:
        return self.parts

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return tuple(f"part{i + 1}" for i in range(self.parts))

    @property
    def _is_flat(self) -> bool:
        return self.metric == "aitchison"

    @cached_property
    def working_manifold(self) -> Any:
        return Euclidean(self.parts - 1) if self._is_flat else Sphere(self.parts - 1, radius=2.0)

    # The square roots of shares fill one orthant of the sphere.
    injectivity_radius = diameter = property(lambda self: math.inf if self._is_flat else math.pi)
    volume = property(lambda self: self.working_manifold.volume * 0.5**self.parts)

    def to_working(self, points: Floats) -> Floats:
        return helmert(np.log(points)) if self._is_flat else np.sqrt(_shares(points))

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.dirichlet(np.full(self.parts, 3.0 if self._is_flat else 0.5), n)

    def check_points(self, points: Floats) -> Floats:
        points = finite(points)
        least, lowest = points.min(axis=1), points.argmin(axis=1)
        negative = (
            "is negative. Give amounts or shares, and replace codes for missing values with NaN"
        )
        require(least >= 0, lambda row: f"the part {least[row]:g} {negative}", lowest)
        require(
            points.max(axis=1) > 0,
            lambda row: "every part is zero, so it has no share; drop the row",
        )
        shares = _shares(points)
        if self.zero is not None:
            # The other parts shrink alike, and so keep their ratios.
            absent = shares == 0
            return np.where(absent, self.zero, shares * (1 - self.zero * absent.sum(1))[:, None])
        require(
            (least > 0) | (not self._is_flat),
            lambda row: (
                "this part is zero, which has no log-ratio. Pass metric='fisher_rao', which allows "
                "zeros, or as zero= the share to put in their place, such as two thirds of the "
                "least that can be detected"
            ),
            lowest,
        )
        return shares

    @property
    def chart(self) -> Chart | None:
        if self.parts == 2:
            axis = Axis("share of the first part", 0.0, 1.0)
            return Chart("curve", (axis,), lambda points: _shares(points)[..., :1], _break_stick)
        if self.parts == 3:
            axes = (
                Axis("share of the first part", 0.0, 1.0),
                Axis("share of the second part in the rest", 0.0, 1.0),
            )
            return Chart("plane", axes, _pieces, _break_stick)
        return None


def _shares(amounts: Floats) -> Floats:
    return amounts / amounts.sum(axis=-1, keepdims=True)


def _pieces(amounts: Floats) -> Floats:
    """Each part but the last, as a share of itself and those after it."""
    rest = np.cumsum(amounts[..., ::-1], axis=-1)[..., ::-1]
    return (amounts / np.where(rest > 0, rest, 1))[..., :-1]


def _break_stick(pieces: Floats) -> Floats:
    pieces = np.clip(pieces, 1e-16, 1 - 1e-16)  # the ends of an axis have no log-ratio
    whole = np.ones_like(pieces[..., :1])
    rest = np.cumprod(np.concatenate([whole, 1 - pieces], axis=-1), axis=-1)
    return rest * np.concatenate([pieces, whole], axis=-1)

"""New manifolds from old: products and rescalings.

Capabilities are bound on the instance, so that each is present only if the parts provide it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.errors import InputError, PointError
from manifold_plm.geometry.capabilities import adapted, working_form
from manifold_plm.geometry.chart import Chart
from manifold_plm.geometry.options import require_positive
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.geometry.registry import resolve_manifold


def product(*manifolds: str | Manifold) -> Manifold:
    """Form the Riemannian product, whose points are the factors' coordinates side by side.

    Squared distances add and volume densities multiply. A fit gives each factor a bandwidth of
    its own, so the factors need not share a unit.

    Parameters
    ----------
    *manifolds : str or Manifold
        The factors. A single one is returned as it is.
    """
    if not manifolds:
        raise InputError("a product needs at least one manifold")
    return Product(*manifolds) if len(manifolds) > 1 else resolve_manifold(manifolds[0])


def scaled(manifold: str | Manifold, factor: float) -> Manifold:
    """Multiply every length by `factor`, leaving the coordinates of points as they are.

    Parameters
    ----------
    manifold : str or Manifold
    factor : float
        Positive. It multiplies lengths, so the metric tensor is multiplied by its square.
    """
    require_positive("factor", factor)
    return Scaled(resolve_manifold(manifold), factor)


class Product:
    """A Riemannian product. Subclass it to give a product a name and options of its own."""

    def __init__(self, *factors: str | Manifold) -> None:
        self.factors: tuple[Any, ...] = tuple(map(resolve_manifold, factors))
        self.dim: int = sum(part.dim for part in self.factors)
        self.n_coords: int = sum(part.n_coords for part in self.factors)
        self.injectivity_radius: float = min(part.injectivity_radius for part in self.factors)
        self.ricci_lower_bound: float = min(part.ricci_lower_bound for part in self.factors)

        for name in ("normal_coordinates", "embed", "sample"):
            if self._all_have(name):
                setattr(self, name, getattr(self, f"_{name}"))
        for name in ("check_points", "check_sample", "fill_gaps", "for_sample", "to_working"):
            if any(self._having(name)):
                setattr(self, name, getattr(self, f"_{name}"))
        if hasattr(self, "to_working"):
            parts = (getattr(part, "working_manifold", part) for part in self.factors)
            self.working_manifold = Product(*parts)
        if approximate := self._having("distance_tolerance"):
            self.distance_tolerance = max(part.distance_tolerance for part, _ in approximate)
        if split := self._having("piece_gap"):
            self.piece_gap = min(part.piece_gap for part, _ in split)
        if self._all_have("coordinate_names"):
            self.coordinate_names = sum((tuple(p.coordinate_names) for p in self.factors), ())
        if self._all_have("diameter"):
            self.diameter = math.hypot(*(part.diameter for part in self.factors))
        if self._all_have("volume"):
            self.volume = math.prod(part.volume for part in self.factors)

    def __repr__(self) -> str:
        return f"product({', '.join(map(repr, self.factors))})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Product) and self.factors == other.factors

    def __hash__(self) -> int:
        return hash(self.factors)

    def distance(self, a: Floats, b: Floats) -> Floats:
        return np.sqrt(sum(d * d for d in self._each("distance", a, b)))

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        return np.asarray(math.prod(self._each("volume_density", t, s)))

    @property
    def chart(self) -> Chart | None:
        charts: list[Any] = [getattr(part, "chart", None) for part in self.factors]
        if self.dim > 2 or any(chart is None or chart.kind != "curve" for chart in charts):
            return None
        pairs = list(zip(charts, (columns for _, columns in self._parts()), strict=True))
        axes = tuple(
            axis if axis.column is None else replace(axis, column=columns.start + axis.column)
            for chart, columns in pairs
            for axis in chart.axes
        )
        return Chart(
            "plane" if self.dim == 2 else "curve",
            axes,
            lambda points: _join([c.to_chart(points[..., columns]) for c, columns in pairs]),
            lambda places: _join([c.from_chart(places[..., [i]]) for i, c in enumerate(charts)]),
        )

    def _for_sample(self, points: Floats, names: Sequence[str]) -> Manifold:
        if len(names) != self.n_coords:
            return self
        rows = points.reshape(len(points), self.n_coords)
        parts = tuple(
            adapted(part, rows[:, columns], names[columns]) for part, columns in self._parts()
        )
        return self if parts == self.factors else Product(*parts)

    def _normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        return _join(self._each("normal_coordinates", base, points))

    def _embed(self, points: Floats) -> Floats:
        return _join(self._each("embed", points))

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        return _join([part.sample(n, rng) for part in self.factors])

    def _to_working(self, points: Floats) -> Floats:
        return _join([working_form(part, points[..., cols])[1] for part, cols in self._parts()])

    def _check_points(self, points: Floats) -> Floats:
        checked, faults = np.array(points, dtype=float), []
        for part, columns in self._having("check_points"):
            try:
                checked[:, columns] = part.check_points(checked[:, columns])
            except PointError as fault:
                within = 0 if part.n_coords == 1 else fault.coordinate
                coordinate = None if within is None else columns.start + within
                faults.append(PointError(fault.problem, fault.row, coordinate))
        if faults:
            raise min(faults, key=lambda fault: fault.row)
        return checked

    def _check_sample(self, points: Floats, names: Sequence[str]) -> None:
        for part, columns in self._having("check_sample"):
            part.check_sample(points[:, columns], names[columns])

    def _fill_gaps(self, points: Floats) -> Floats:
        filled = np.array(points, dtype=float)
        for part, columns in self._having("fill_gaps"):
            filled[:, columns] = part.fill_gaps(filled[:, columns])
        return filled

    def _parts(self) -> Iterator[tuple[Any, slice]]:
        first = 0
        for part in self.factors:
            yield part, slice(first, first + part.n_coords)
            first += part.n_coords

    def _having(self, name: str) -> list[tuple[Any, slice]]:
        return [(part, columns) for part, columns in self._parts() if hasattr(part, name)]

    def _all_have(self, name: str) -> bool:
        return all(hasattr(part, name) for part in self.factors)

    def _each(self, method: str, *arguments: Floats) -> list[Floats]:
        """Call a method of every factor on that factor's columns."""
        return [
            getattr(part, method)(*(np.asarray(points)[..., columns] for points in arguments))
            for part, columns in self._parts()
        ]


class Scaled:
    """A manifold with every length multiplied by `factor`."""

    _UNCHANGED = (
        "build_interpolation_matrix",
        "check_points",
        "check_sample",
        "compute_layout",
        "coordinate_names",
        "distance_tolerance",
        "fill_gaps",
        "from_matrices",
        "geographic",
        "hemispheres",
        "sample",
        "segments",
        "to_working",
        "triangulation",
    )

    _STRETCHED = (
        "compute_laplacian_eigenpairs",
        "coordinates_within",
        "embed",
        "embedding_for",
        "for_sample",
        "nearest",
        "normal_coordinates",
    )

    def __init__(self, base: Any, factor: float) -> None:
        self.base, self.factor = base, factor
        self.dim: int = base.dim
        self.n_coords: int = base.n_coords
        self.injectivity_radius: float = factor * base.injectivity_radius
        self.ricci_lower_bound: float = base.ricci_lower_bound / factor**2

        for name in self._UNCHANGED:
            if hasattr(base, name):
                setattr(self, name, getattr(base, name))
        for name in self._STRETCHED:
            if hasattr(base, name):
                setattr(self, name, getattr(self, f"_{name}"))
        if hasattr(base, "working_manifold"):
            self.working_manifold = Scaled(base.working_manifold, factor)
        if hasattr(base, "factors"):
            self.factors = tuple(Scaled(part, factor) for part in base.factors)
        if hasattr(base, "diameter"):
            self.diameter = factor * base.diameter
        if hasattr(base, "piece_gap"):
            self.piece_gap = factor * base.piece_gap
        if hasattr(base, "volume"):
            self.volume = factor**base.dim * base.volume

    def __repr__(self) -> str:
        return f"scaled({self.base!r}, {self.factor!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scaled) and (self.base, self.factor) == (other.base, other.factor)

    def __hash__(self) -> int:
        return hash((self.base, self.factor))

    def distance(self, a: Floats, b: Floats) -> Floats:
        return self.factor * self.base.distance(a, b)

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        return self.base.volume_density(t, s)

    @property
    def chart(self) -> Chart | None:
        return getattr(self.base, "chart", None)

    def _normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        return self.factor * self.base.normal_coordinates(base, points)

    def _coordinates_within(self, base: Floats, points: Floats, radius: Floats) -> Floats:
        return self.factor * self.base.coordinates_within(base, points, radius / self.factor)

    def _compute_laplacian_eigenpairs(self, count: int) -> tuple[Floats, Floats]:
        eigenvalues, values = self.base.compute_laplacian_eigenpairs(count)
        return eigenvalues / self.factor**2, values

    def _nearest(self, centres: Floats, points: Floats) -> tuple[Floats, Integers]:
        distances, rows = self.base.nearest(centres, points)
        return self.factor * distances, rows

    def _embed(self, points: Floats) -> Floats:
        return self._stretch(self.base.embed, points)

    def _embedding_for(self, points: Floats) -> Callable[[Floats], Floats]:
        return partial(self._stretch, self.base.embedding_for(points))

    def _for_sample(self, points: Floats, names: Sequence[str]) -> Manifold:
        return Scaled(self.base.for_sample(points, names), self.factor)

    def _stretch(self, embed: Callable[[Floats], Floats], points: Floats) -> Floats:
        return self.factor * embed(points)


def _join(blocks: list[Floats]) -> Floats:
    return np.concatenate(blocks, axis=-1)

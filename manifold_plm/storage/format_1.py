"""Evaluates the functions and the limits in files of format 1, which no fit produces any more."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NoReturn

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.new_data import NewData
from manifold_plm.data.sample import Schema
from manifold_plm.data.smooths import Smooth
from manifold_plm.errors import RowsNeededError
from manifold_plm.families.distribution import Distribution
from manifold_plm.families.negative_binomial import NegativeBinomial
from manifold_plm.families.noise import NoiseModel
from manifold_plm.fitting.local_scale import LocalScale
from manifold_plm.geometry.capabilities import working_form, working_manifold
from manifold_plm.geometry.neighbours import NeighbourIndex, Pairs
from manifold_plm.geometry.protocol import HasNormalCoordinates, factors_of
from manifold_plm.geometry.voronoi import Ruler, compute_squared_distances, typical_size
from manifold_plm.inference.levels import critical_value
from manifold_plm.inference.limits import ResidualLimits, ResponseLimits, Tails
from manifold_plm.storage.functions import Record
from manifold_plm.storage.values import numbers
from manifold_plm.terms.function import FittedFunction, iterate_blocks

# A point is covered if the patches' kernels add up to the value of one at 0.9 of its radius.
_MIN_COVERAGE = (1 - 0.9**2) ** 2


@dataclass(frozen=True)
class _Piece:
    """A function of some `columns` of t, for the rows of one `level`, times a `multiplier`."""

    term_name: str | None
    function: Any
    columns: list[int]
    sign: int = 1
    level: tuple[int, int] | None = None
    multiplier: tuple[int, float, float] | None = None


@dataclass(frozen=True)
class _Sum:
    pieces: tuple[_Piece, ...]

    def evaluate(self, t: Floats) -> tuple[Floats, Floats]:
        total, remoteness = np.zeros((2, len(t)))
        for piece in self.pieces:
            rows = np.arange(len(t))
            if piece.level:
                rows = rows[t[:, piece.level[0]] == piece.level[1]]
            for block in (rows[s] for s in iterate_blocks(len(rows), piece.function.block_size)):
                values, distances = piece.function.evaluate(t[np.ix_(block, piece.columns)])
                if piece.multiplier:
                    column, origin, unit = piece.multiplier
                    values = values * (t[block, column] - origin) / unit
                total[block] += piece.sign * values
                remoteness[block] = np.maximum(remoteness[block], distances)
        return total, remoteness

    def select_term(self, name: str) -> _Sum:
        return _Sum(tuple(piece for piece in self.pieces if piece.term_name == name))


class _Levels:
    """An effect for each code, and zero for -1. A constant has one effect and no column."""

    block_size = 1 << 20

    def __init__(self, record: Record, smooth: Smooth | None) -> None:
        self._effects = np.append(numbers(record["effects"], None), 0.0)

    def evaluate(self, t: Floats) -> tuple[Floats, Floats]:
        return self._effects[t.sum(axis=1).astype(np.intp)], np.zeros(len(t))


class _Landmarks(Ruler):
    """Gaussian kernels. An unsupported point takes the value at its nearest landmark."""

    block_size = 1 << 11

    def __init__(self, record: Record, smooth: Any) -> None:
        self._manifold, space = smooth.manifold, working_manifold(smooth.manifold)
        super().__init__(space, _read_points(record["landmarks"], space))
        self._width, self._level, self._reach = (
            float(record[key]) for key in ("width", "level", "reach")
        )
        self._weights = numbers(record["weights"], len(self))

    def evaluate(self, t: Floats) -> tuple[Floats, Floats]:
        squares = self._compute_squares(working_form(self._manifold, t)[1])
        remoteness = np.sqrt(squares.min(axis=1)) / self._reach
        if (is_far := remoteness >= 1).any():
            squares[is_far] = self._compute_squares(self.centres)[squares[is_far].argmin(axis=1)]
        kernels = np.exp(np.maximum(squares / -(self._width**2), -700))
        return self._level + kernels @ self._weights, remoteness

    def _compute_squares(self, points: Floats) -> Floats:
        """Return the mean over factors of the squared distance: embedded if possible."""
        embedded = self._in_units(self._embedding(points)[0])
        total, subset = np.zeros((len(points), len(self))), self.centres[:: 1 + len(self) // 30]
        for index, (factor, columns) in enumerate(self._embedding.factors):
            if hasattr(factor, "embed") or hasattr(factor, "embedding_for"):
                axes = self._axis_factor == index
                total += compute_squared_distances(embedded[:, axes], self._embedded[:, axes])
                continue
            unit = typical_size(factor.distance(subset[:, None, columns], subset[:, columns]))
            for k, centre in enumerate(self.centres[:, None, columns]):
                total[:, k] += (factor.distance(centre, points[:, columns]) / unit) ** 2
        return total / len(self.units)


class _Patches:
    """A blend of local polynomials. An unsupported point takes the value at the nearest data."""

    block_size = 1 << 17

    def __init__(self, record: Record, smooth: Any) -> None:
        self._manifold, space = smooth.manifold, working_manifold(smooth.manifold)
        self._space, self._anchors = space, _read_points(record["anchors"], space)
        self._outline = _read_points(record["outline"], space)
        count, factors, degree = len(self._anchors), factors_of(space), record["degree"]
        term_count = math.comb(space.dim + degree, space.dim)
        self._coefficients = numbers(record["coefficients"], count, term_count)
        self._monomials = [
            list(axes)
            for power in range(degree + 1)
            for axes in combinations_with_replacement(range(space.dim), power)
        ]
        self._radii = _read_radii(record["radii"], count, len(factors))
        self._bandwidth = _read_radii(record["bandwidth"], len(factors))
        self._level, self._trusted_reach = float(record["level"]), float(record["trusted_reach"])
        self._limits = numbers(record["limits"], count, 2)
        self._is_trusted = numbers(record["reach"], count) <= self._trusted_reach
        self._frames: list[Any] = []
        for frame, (factor, _) in zip(record["frames"], factors, strict=True):
            if frame is None and not isinstance(factor, HasNormalCoordinates):
                raise ValueError("its manifold has lost its normal coordinates")
            shapes = {"pivots": [factor.n_coords], "squares": [], "triangles": [factor.dim]}
            self._frames.append(
                frame and [numbers(frame[k], count, factor.dim, *s) for k, s in shapes.items()]
            )

    def evaluate(self, t: Floats) -> tuple[Floats, Floats]:
        points = working_form(self._manifold, t)[1]
        sums = self._sum_patches(points)
        total, trusted = sums[:2]
        remoteness = np.sqrt(1 - np.sqrt(np.clip(trusted, _MIN_COVERAGE, 1)))
        if len(rows := np.flatnonzero(trusted < _MIN_COVERAGE)):
            distances, nearest = self._outline_index.nearest(points[rows], self._bandwidth)
            remoteness[rows] = np.where(
                total[rows] >= _MIN_COVERAGE,
                distances / self._trusted_reach,
                np.maximum(distances, 1),
            )
            if (is_far := remoteness[rows] >= 1).any():
                sums[:, rows[is_far]] = self._sum_patches(self._outline[nearest[is_far]])
        values, lower, upper = sums[2:] / (sums[0] + 1e-300)
        return self._level + np.clip(values, lower, upper), remoteness

    @cached_property
    def _outline_index(self) -> NeighbourIndex:
        return NeighbourIndex(self._space, self._outline)

    def _sum_patches(self, points: Floats) -> Floats:
        """Return kernel-weighted sums of 1, the trust flag, the polynomial and its two limits."""
        sums = np.zeros((5, len(points)))

        def add_pairs(pairs: Pairs) -> None:
            anchors = np.arange(len(self._anchors))[pairs.centres].repeat(np.diff(pairs.start))
            is_inside = 1 - pairs.distance**2 > 1e-6
            if not is_inside.any():
                return
            anchors, rows = anchors[is_inside], pairs.row[is_inside]
            kernels = (1 - pairs.distance[is_inside] ** 2) ** 2
            coordinates = self._compute_coordinates(anchors, points[rows])
            values = sum(
                coefficients[anchors] * coordinates[axes].prod(axis=0)
                for coefficients, axes in zip(self._coefficients.T, self._monomials, strict=True)
            )
            addends = 1, self._is_trusted[anchors], values, *self._limits[anchors].T
            for total, addend in zip(sums, addends, strict=True):
                np.add.at(total, rows, kernels * addend)

        index = NeighbourIndex(self._space, points, self._outline_index.embedding)
        index.map_within(add_pairs, self._anchors, self._radii, n_jobs=1)
        return sums

    def _compute_coordinates(self, anchors: Integers, points: Floats) -> Floats:
        """Return each point's normal coordinates at its anchor over the radii, by axis."""
        scaled: list[Floats] = []
        factor: Any
        for index, (factor, columns) in enumerate(factors_of(self._space)):
            bases, ends = self._anchors[anchors, columns], points[:, columns]
            radii = self._radii[anchors, index]
            if self._frames[index]:  # Gram-Schmidt on inner products with pivots, from distances
                pivots, pivot_squares, triangles = (part[anchors] for part in self._frames[index])
                squares, axes = factor.distance(bases, ends) ** 2, list[Floats]()
                for k in range(factor.dim):
                    across = factor.distance(pivots[:, k], ends)
                    inner = (squares + pivot_squares[:, k] - across**2) / 2
                    inner -= sum(triangles[:, k, j] * axes[j] for j in range(k))
                    axes.append(inner / triangles[:, k, k])
            elif hasattr(factor, "coordinates_within"):
                axes = factor.coordinates_within(bases, ends, radii).T
            else:
                axes = factor.normal_coordinates(bases, ends).T
            scaled.extend(axis / radii for axis in axes)
        return np.array(scaled)


class _Cells:
    """The Voronoi cells of a term, over which the scale of the noise varies."""

    def __init__(self, smooth: Any, centres: Any) -> None:
        self._smooth, space = smooth, working_manifold(smooth.manifold)
        self._ruler = Ruler(space, _read_points(centres, space))
        self.gaps = self._ruler.gaps

    def locate(self, t: Floats) -> Integers:
        return self._ruler.locate(working_form(self._smooth.manifold, self._smooth.points(t))[1])


class _LogLinkLimits(ResponseLimits):
    """Limits of a count or an amount, which are not rounded again after they are widened."""

    def around(
        self,
        predicted: Floats,
        linear: Floats,
        rows: NewData,
        far: Floats,
        excess: Floats,
        alpha: float,
    ) -> Floats:
        assert isinstance(self.spread, Distribution)
        limits = np.array(
            [self.spread.compute_quantiles(predicted, p) for p in (alpha / 2, 1 - alpha / 2)]
        )
        if excess.any():
            widths = np.log((limits + self.spread.grain / 2) / predicted)
            limits *= np.exp((np.hypot(widths, excess) - np.abs(widths)) * [[-1], [1]])
        return limits


@dataclass(frozen=True)
class UnseenLevels:
    """Replaces `Posterior`: the column of t, standard deviation and df of each random term."""

    terms: tuple[tuple[int, float, float], ...]

    def compute_band(self, *arguments: Any) -> NoReturn:
        raise RowsNeededError("A confidence band from a file of format 1")

    def compute_excess_half_width(
        self, function: Any, covariance: Any, t: Floats, x: Floats, alpha: float
    ) -> Floats:
        squares = np.zeros(len(t))
        for column, std, df in self.terms:
            squares += (critical_value(alpha, df) * std * (t[:, column] < 0)) ** 2
        return np.sqrt(squares)


def read_estimate(
    record: Record, schema: Schema
) -> tuple[FittedFunction, UnseenLevels, ResponseLimits | None]:
    """Return g, what replaces its posterior, and the limits from a model's `record`."""
    g, limits, smooths = record["g"], record["limits"], schema.smooths
    single = {"term": 0, "function": g, "columns": smooths[0].reads, "sign": 1}
    pieces = g["pieces"] if g["kind"] == "sum" else [single]
    function = _Sum(tuple(_read_piece(piece, smooths) for piece in pieces))
    if limits is None:
        return function, UnseenLevels(()), None
    unseen = tuple((int(column), float(std), float(df)) for column, std, df in limits["unseen"])
    if not {column for column, _, _ in unseen} <= {smooth.by for smooth in smooths}:
        raise ValueError("a random term is missing")
    return function, UnseenLevels(unseen), _read_limits(limits, schema)


def _read_piece(record: Record, smooths: tuple[Smooth, ...]) -> _Piece:
    columns, function = list(record["columns"]), record["function"]
    # A main effect that is subtracted from an interaction is on the manifold of another term.
    smooth = next((each for each in smooths if list(each.columns) == columns), None)
    cls = {"levels": _Levels, "landmarks": _Landmarks, "patches": _Patches}[function["kind"]]
    name = None if record["term"] is None else smooths[record["term"]].name
    level, multiplier = record.get("level"), record.get("multiplier")
    return _Piece(name, cls(function, smooth), columns, int(record["sign"]), level, multiplier)


def _read_limits(record: Record, schema: Schema) -> ResponseLimits:
    if "dispersion" in record:
        return _LogLinkLimits(NegativeBinomial(float(record["grain"]), float(record["dispersion"])))
    tails = tuple(Tails(float(alpha), *numbers(table, 3, None)) for alpha, table in record["tails"])
    if not (tails and all(0 < each.alpha < 1 and len(each.knots) for each in tails)):
        raise ValueError("the tails of the residuals are missing")
    noise = record["noise"]
    columns = numbers(noise["columns"], None, kind=int)
    width = len(columns) + 1
    curves: list[Any] = [
        (numbers(combination, width), *numbers(table, 2, None))
        for combination, table in noise["curves"]
    ]
    cells: list[Any] = [
        (_Cells(schema.smooths[index], centres), numbers(values, len(centres)))
        for index, centres, values in noise["places"]
    ]
    scale = LocalScale(
        scale=np.empty(0),
        model=NoiseModel(float(noise["base"]), curves, cells),
        centres=numbers(noise["centres"], width),
        units=numbers(noise["units"], width),
        beta=numbers(noise["beta"], len(schema.x_names)),
        modelled=columns,
    )
    ranges = (tuple(numbers(record[key], 2)) for key in ("bounds", "fitted_range"))
    return ResponseLimits(ResidualLimits(scale, tails, *ranges))


def _read_points(value: Any, space: Any) -> Floats:
    points = numbers(value, None, space.n_coords)
    if not (len(points) and np.isfinite(points).all()):
        raise ValueError("some points are missing")
    return points


def _read_radii(value: Any, *shape: int) -> Floats:
    radii = numbers(value, *shape)
    if not (np.isfinite(radii) & (radii > 0)).all():
        raise ValueError("a radius is not positive")
    return radii

"""Rivers, roads and other networks, on which paths follow the lines."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from manifold_plm import Floats, InputError, require_positive
from manifold_plm_plugins import geography
from manifold_plm_plugins.common import Converted, finite, norm, require
from manifold_plm_plugins.networks.graph import MetricGraph, merge_chains
from manifold_plm_plugins.networks.layout import KNOT_FRACTIONS, compute_knot_positions
from manifold_plm_plugins.networks.lines import connect_lines, select_lines
from manifold_plm_plugins.networks.segments import Segments, divide_edges
from manifold_plm_plugins.surfaces.options import spell, table
from manifold_plm_plugins.surfaces.triangles import Integers, Mask, size_of
from manifold_plm_plugins.vector_data import import_shapely, read_vector_file

# The default tolerance, as a fraction of the diagonal of the bounding box.
_TOLERANCE_FRACTION = 0.01
# A plot divides the total length into at least this number of segments.
_MIN_SEGMENT_COUNT = 3000


class Network(Converted):
    """A metric graph, such as a river or a road network, on which paths follow the edges.

    With `path`, `lines` or `vertices`, a point is x, y, and is snapped to the nearest line.
    Otherwise it is the index of an edge and the fraction of the way from its first node.

    Parameters
    ----------
    edges : array_like of shape (e, 2)
        The two nodes of each edge: any labels, or rows of `vertices` if those are given.
    lengths : array_like of shape (e,), optional
        Positive lengths, or costs such as travel times. With `vertices` the default is the
        geometric length.
    vertices : array_like of shape (v, 2), optional
        The x and y of each node.
    path : str or path, optional
        A GeoJSON, WKT, shapefile or GeoPackage file of lines, in place of `edges`.
    lines : geometry or sequence, optional
        Lines from shapely or geopandas, as GeoJSON or WKT, or as arrays of x and y.
    tolerance : float, optional
        How far from a line a point may be; by default 1% of the diagonal of the bounding box.
    join_distance : float, optional
        A line that ends within this distance of another joins it. By default it must touch.
    geographic : bool, optional
        Whether x and y are longitude and latitude in degrees. All lengths are then in km on the
        globe. By default the source decides, and otherwise the column names in a fit.
    layer : str, optional
        The layer to read from a file that has several.
    """

    n_coords = 2

    def __init__(
        self,
        edges: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        vertices: ArrayLike | None = None,
        path: str | PathLike[str] | None = None,
        lines: Any = None,
        tolerance: float | None = None,
        join_distance: float | None = None,
        geographic: bool | None = None,
        layer: str | None = None,
    ) -> None:
        options = {"lengths": lengths, "vertices": vertices, "tolerance": tolerance}
        options |= {"join_distance": join_distance, "geographic": geographic, "layer": layer}
        _check_options(edges, path, lines, options)
        self.vertices: Floats | None = None
        if edges is None:
            name = "lines" if path is None else repr(str(path))
            data = select_lines(name, lines if path is None else read_vector_file(path, layer))
            corners = import_shapely().get_coordinates(data.parts)
            geographic = geography.resolve_geographic(geographic, data.geographic, corners)
            self.vertices, self.edges = connect_lines(data, bool(geographic), join_distance)
            arguments: dict[str, Any] = {"lines": data, "join_distance": join_distance}
        elif vertices is None:
            self.edges, arguments = _number_nodes(edges), {}
        else:
            self.vertices = table("vertices", vertices, 2, "x and y")
            self.edges = _check_edges(edges, self.vertices)
            geographic = geography.resolve_geographic(geographic, None, self.vertices)
            arguments = {"edges": self.edges, "lengths": lengths, "vertices": self.vertices}
        # Kept only while the column names of a fit may still make the network geographic.
        is_undecided = geographic is None and self.vertices is not None
        arguments["tolerance"] = tolerance
        self._arguments = arguments if is_undecided else None
        self.geographic, self.tolerance = bool(geographic), 0.0
        self.coordinate_names: tuple[str, ...] = ("edge", "fraction")
        self.distance_unit = "units of lengths"
        if self.vertices is not None:
            self.coordinate_names = geography.COORDINATE_NAMES if geographic else ("x", "y")
            self._segments = Segments(self.vertices[self.edges], self.geographic)
            size = size_of(self._segments.to_cartesian(self.vertices))
            self.tolerance = float(tolerance or _TOLERANCE_FRACTION * size)
            if lengths is None:
                lengths = self._segments.lengths
            if np.array_equal(lengths, self._segments.lengths):
                self.distance_unit = "km" if geographic else "units of {0}"
        self.lengths = _check_lengths(lengths, len(self.edges))
        self._graph, self._chains, self._chain_fractions = merge_chains(self.edges, self.lengths)
        if self._graph.component_count > 1:
            self.piece_gap = self._graph.gap

    def __repr__(self) -> str:
        details = f"length={self.volume:.6g}, pieces={self._graph.component_count}"
        return f"Network({details}{', geographic=True' * self.geographic})"

    @property
    def stored_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"edges": self.edges, "lengths": self.lengths}
        if self.vertices is not None:
            options |= {"vertices": self.vertices, "tolerance": self.tolerance}
            options |= {"geographic": self.geographic}
        return options

    @property
    def working_manifold(self) -> MetricGraph:
        return self._graph

    def to_working(self, points: Floats) -> Floats:
        rows = np.reshape(points, (-1, 2))
        if self.vertices is None:
            indices, fractions = self._check_edge_indices(rows[:, 0]), rows[:, 1]
        else:
            indices, fractions = self._segments.snap(rows)
        start, end = self._chain_fractions[indices].T
        working = np.c_[self._chains[indices], start + fractions * (end - start)]
        return working.reshape(np.shape(points))

    def for_sample(self, points: Floats, names: Sequence[str]) -> Network:
        if self.geographic:
            geography.check_column_names("network", names)
        elif self._arguments and geography.check_column_names("network", names):
            if self._arguments["tolerance"] or self._arguments.get("join_distance"):
                raise InputError(
                    geography.describe_unknown_unit("tolerance or join_distance", names)
                )
            return Network(**self._arguments, geographic=True)
        return self

    def contains(self, points: ArrayLike) -> Mask:
        """Return which `points`, of shape (n, 2), are accepted in fits and predictions."""
        rows = np.asarray(points, dtype=float)
        if rows.ndim != 2 or rows.shape[1] != 2:
            raise InputError(f"points must have 2 columns, not shape {rows.shape}")
        if self.vertices is None:
            return np.isin(rows[:, 0], range(len(self.edges))) & _is_fraction(rows[:, 1])
        return self._snap(rows)[1] <= self.tolerance

    def check_points(self, points: Floats) -> Floats:
        points = finite(points)
        if self.vertices is None:
            edges, fractions = self._check_edge_indices(points[:, 0]), points[:, 1]
            require(
                _is_fraction(fractions),
                lambda row: (
                    f"the fraction {fractions[row]:g} is outside 0 to 1; divide the distance along "
                    "the edge by its length"
                ),
                coordinate=1,
            )
            return np.c_[edges, fractions.clip(0, 1)]
        if self.geographic:
            geography.check_coordinates(points)
        (snapped, offsets), unit = self._snap(points), " km" * self.geographic
        is_near = offsets <= self.tolerance
        require(
            is_near,
            lambda row: (
                f"{spell(points[row])} is {offsets[row]:.3g}{unit} from the network, whose nearest "
                f"point is {spell(snapped[row])}. Rows beyond the tolerance of "
                f"{self.tolerance:.3g}{unit}: {np.sum(~is_near):,} of {len(is_near):,}. Check the "
                "units and the order of the columns, drop such rows, or give a larger tolerance="
            ),
        )
        return snapped

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        indices = rng.choice(len(self.edges), n, p=self.lengths / self.lengths.sum())
        return self._make_points(indices, rng.random(n))

    @property
    def segments(self) -> Floats:
        counts = np.ceil(self.lengths * _MIN_SEGMENT_COUNT / self.volume).astype(np.int64)
        indices, fractions = divide_edges(counts)
        ends = self._make_points(indices.repeat(2), fractions.ravel()).reshape(-1, 2, 2)
        if self.geographic:  # wrap both ends of a segment alike
            middles = ends.mean(axis=1, keepdims=True)
            ends += self.compute_layout(middles) - middles
        return ends

    def compute_layout(self, points: Floats) -> Floats:
        if self.vertices is not None:
            centre = geography.find_central_longitude(self.vertices)
            return geography.wrap_longitudes(points, centre) if self.geographic else points
        chains, fractions = self.to_working(points).T
        weights = np.column_stack([np.interp(fractions, KNOT_FRACTIONS, row) for row in np.eye(4)])
        return np.einsum("nk,nkc->nc", weights, self._knot_positions[chains.astype(np.int64)])

    @cached_property
    def _knot_positions(self) -> Floats:
        return compute_knot_positions(self._graph)

    def _make_points(self, indices: Integers, fractions: Floats) -> Floats:
        if self.vertices is None:
            return np.c_[indices, fractions]
        return self._segments.interpolate(indices, fractions)

    def _snap(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the nearest points of the network, and the distances to them."""
        snapped = self._segments.interpolate(*self._segments.snap(points))
        return snapped, norm(np.subtract(*map(self._segments.to_cartesian, (snapped, points))))

    def _check_edge_indices(self, values: Floats) -> Integers:
        require(
            (values >= 0) & (values < len(self.edges)) & (values % 1 == 0),
            lambda row: (
                f"{values[row]:.10g} is not the index of an edge; they run from 0 to "
                f"{len(self.edges) - 1}. For points that are x and y, give vertices= or path="
            ),
            coordinate=0,
        )
        return values.astype(np.int64)


def _is_fraction(values: Floats) -> Mask:
    return np.abs(values - 0.5) <= 0.5 + 1e-9


def _check_options(edges: Any, path: Any, lines: Any, options: dict[str, Any]) -> None:
    if sum(source is not None for source in (edges, path, lines)) != 1:
        raise InputError(
            'a network needs one of: edges= with lengths= or vertices=, path="a file of lines", '
            "or lines="
        )
    given = {name for name, value in options.items() if value is not None}
    if edges is None:
        source = "lines" if path is None else "path"
        valid = {"tolerance", "join_distance", "geographic", *["layer"] * (path is not None)}
    elif "vertices" in given:
        source, valid = "edges", {"vertices", "lengths", "tolerance", "geographic"}
    else:
        source, valid = "edges and no vertices", {"lengths"}
    if given - valid:
        raise InputError(f"a network with {source} takes no {', '.join(sorted(given - valid))}")
    if edges is not None and not given & {"lengths", "vertices"}:
        raise InputError("edges needs lengths=, or vertices= with the x and y of each node")
    for name in given & {"tolerance", "join_distance"}:
        require_positive(name, options[name])


def _number_nodes(edges: Any) -> Integers:
    """Return `edges` with their node labels replaced by 0, 1, … in order of appearance."""
    labels = np.array(edges, dtype=object)
    if labels.ndim != 2 or labels.shape[1] != 2 or not len(labels):
        raise InputError(f"edges must have two nodes in each row, but its shape is {labels.shape}")
    codes = pd.factorize(labels.ravel())[0].reshape(-1, 2)
    if (codes < 0).any():
        raise InputError(f"edge {codes.argmin() // 2} has a missing node; correct or remove it")
    return codes.astype(np.int64)


def _check_edges(edges: Any, vertices: Floats) -> Integers:
    numbers = table("edges", edges, 2, "two row numbers of vertices")
    is_invalid = ~np.isin(numbers, range(len(vertices))).all(axis=1)
    if is_invalid.any():
        raise InputError(
            f"edge {is_invalid.argmax()} is {spell(numbers[is_invalid.argmax()])}, but the "
            f"vertices are numbered 0 to {len(vertices) - 1}; correct it"
        )
    indices = numbers.astype(np.int64)
    if (is_empty := np.equal(*vertices[indices.T]).all(axis=1)).any():
        raise InputError(f"both ends of edge {is_empty.argmax()} are at one position; remove it")
    return indices


def _check_lengths(lengths: Any, edge_count: int) -> Floats:
    try:
        values = np.array(lengths, dtype=float)
    except TypeError, ValueError:
        raise InputError("lengths must be an array of numbers") from None
    if values.shape != (edge_count,):
        raise InputError(
            f"lengths must have one value for each of the {edge_count} edges, but its shape is "
            f"{values.shape}"
        )
    if (is_invalid := ~((values > 0) & np.isfinite(values))).any():
        raise InputError(
            f"edge {is_invalid.argmax()} has the length {values[is_invalid.argmax()]:g}; give "
            "finite lengths above zero"
        )
    return values

"""The straight segments of a network with coordinates: their lengths, and snapping to them."""

import numpy as np
from scipy.spatial import KDTree

from manifold_plm import Floats
from manifold_plm_plugins import geography
from manifold_plm_plugins.common import TINY, dot, norm
from manifold_plm_plugins.surfaces.triangles import Integers, Mask

# On the globe a chord spans at most this many degrees, and so is within 25 m of its segment.
_MAX_CHORD_DEGREES = 0.25
_MAX_CANDIDATE_COUNT = 1_000_000


class Segments:
    """Segments between `ends`, of shape (n, 2, 2), in the plane or in longitude and latitude.

    Attributes
    ----------
    lengths : ndarray of shape (n,)
        In km if `geographic`.
    """

    def __init__(self, ends: Floats, geographic: bool) -> None:
        self._starts, self._steps, self._geographic = (
            ends[:, 0],
            ends[:, 1] - ends[:, 0],
            geographic,
        )
        if geographic:  # take the shorter way, across the antimeridian if need be
            self._steps[:, 0] -= 360 * np.round(self._steps[:, 0] / 360)
        # Chords of similar length bound the search for the nearest one.
        extents = norm(self._steps)
        max_extent = min(float(extents.mean()), _MAX_CHORD_DEGREES if geographic else np.inf)
        counts = np.ceil(extents / max_extent).astype(np.int64)
        self._segment_indices, self._fractions = divide_edges(counts)
        chords = self.to_cartesian(
            self.interpolate(self._segment_indices[:, None], self._fractions)
        )
        self._chord_starts, self._chord_steps = chords[:, 0], chords[:, 1] - chords[:, 0]
        self.lengths: Floats = np.bincount(self._segment_indices, norm(self._chord_steps)).astype(
            float
        )
        self._tree, self._max_radius = (
            KDTree(chords.mean(axis=1)),
            norm(self._chord_steps).max() / 2,
        )

    def to_cartesian(self, points: Floats) -> Floats:
        """Return coordinates in which short distances are Euclidean."""
        return geography.to_cartesian(points) if self._geographic else points

    def interpolate(self, indices: Integers, fractions: Floats) -> Floats:
        """Return the points at `fractions` of the segments with these `indices`."""
        return self._starts[indices] + fractions[..., None] * self._steps[indices]

    def snap(self, points: Floats) -> tuple[Integers, Floats]:
        """Return the index of the nearest segment to each point, and the fraction along it."""
        positions, chord_count = self.to_cartesian(points), len(self._chord_starts)
        chords, fractions = np.zeros(len(points), np.int64), np.full(len(points), np.nan)
        pending, count = np.flatnonzero(np.isfinite(norm(positions))), 4
        while len(pending):
            count = min(2 * count, chord_count)
            unresolved = []
            for rows in np.array_split(pending, 1 + len(pending) * count // _MAX_CANDIDATE_COUNT):
                chords[rows], fractions[rows], is_final = self._search(positions[rows], count)
                unresolved.append(rows[~is_final & (count < chord_count)])
            pending = np.concatenate(unresolved)
        return self._convert_chord_fractions(chords, fractions)

    def find_within(
        self, points: Floats, radius: float
    ) -> tuple[Integers, Integers, Floats, Floats]:
        """Return the rows and the segments within `radius`, with fractions and distances."""
        positions = self.to_cartesian(points)
        limit = radius + 1.01 * self._max_radius  # on the globe, a segment bulges over its chord
        pairs = KDTree(positions).sparse_distance_matrix(self._tree, limit, output_type="ndarray")
        rows, chords = pairs["i"], pairs["j"]
        indices, fractions = self._convert_chord_fractions(
            chords, self._project(positions[rows], chords)[0]
        )
        distances = norm(self.to_cartesian(self.interpolate(indices, fractions)) - positions[rows])
        is_near = distances <= radius
        return rows[is_near], indices[is_near], fractions[is_near], distances[is_near]

    def _search(self, positions: Floats, count: int) -> tuple[Integers, Floats, Mask]:
        """Return the best of `count` chords, the fraction along it, and whether none is nearer."""
        radii, candidates = self._tree.query(positions, range(1, count + 1))
        fractions, distances = self._project(positions[:, None], candidates)
        best = np.arange(len(positions)), distances.argmin(axis=1)
        return candidates[best], fractions[best], distances[best] <= radii[:, -1] - self._max_radius

    def _project(self, positions: Floats, chords: Integers) -> tuple[Floats, Floats]:
        """Return the fraction of the nearest point of each chord, and the distance to it."""
        offsets, steps = positions - self._chord_starts[chords], self._chord_steps[chords]
        fractions = np.clip(dot(offsets, steps) / np.maximum(dot(steps, steps), TINY), 0, 1)
        return fractions, norm(offsets - fractions[..., None] * steps)

    def _convert_chord_fractions(
        self, chords: Integers, fractions: Floats
    ) -> tuple[Integers, Floats]:
        low, high = self._fractions[chords].T
        return self._segment_indices[chords], low + fractions * (high - low)


def divide_edges(counts: Integers) -> tuple[Integers, Floats]:
    """Cut edge k into ``counts[k]`` equal parts; return each part's edge and its two fractions."""
    indices = np.repeat(np.arange(len(counts)), counts)
    offsets = np.arange(len(indices)) - (np.cumsum(counts) - counts)[indices]
    return indices, np.c_[offsets, offsets + 1] / counts[indices, None]

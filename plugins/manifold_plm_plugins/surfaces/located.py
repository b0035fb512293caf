"""A triangulated surface whose points know their face: the working form of meshes and regions."""

import math
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from manifold_plm import Floats
from manifold_plm_plugins.common import TINY, batch_shape, norm
from manifold_plm_plugins.surfaces import laplacian, marching
from manifold_plm_plugins.surfaces.locating import Locator
from manifold_plm_plugins.surfaces.triangles import Integers, areas_of, groups

# The embedding has x, y and z, and the main axes of the distances from some far-apart beacons. The
# first tell close points apart in a narrow channel, and the others the two sides of a fold.
_BEACONS, _BEACON_AXES, _SHARE_OF_SPACE = 16, 3, 0.5
_FACE, _PLACE = 0, slice(1, 4)


class LocatedSurface:
    """A point is the number of a face, and x, y and z in that face.

    No path joins two pieces. They count as a gap apart, which exceeds every path within a piece,
    plus the straight line.
    """

    dim, n_coords = 2, 4
    # Corners and boundaries leave no true radius or bound, so neither is claimed.
    injectivity_radius, ricci_lower_bound = math.inf, -math.inf
    # The worst, for a path of a few edges past a corner. Most are within a hundredth of this.
    distance_tolerance = 0.1

    def __init__(self, vertices: Floats, faces: Integers) -> None:
        self._graph, self.locate = marching.graph_of(vertices, faces), Locator(vertices, faces)
        links = np.vstack([faces[:, :2], faces[:, 1:]])
        self._piece = groups(links, len(vertices))[faces[:, 0]]
        self._is_flat = not vertices[:, 2].any()
        self.areas = areas_of(vertices, faces)
        self._beacons = self._place_beacons()
        lengths = self._beacons[:, faces[:, 0], marching.LENGTH].T
        self.gap = 2 * float(lengths.max() + self._graph.patience.max())
        self._mean = np.average(lengths, axis=0, weights=self.areas)
        axes = np.linalg.eigh(np.cov(lengths.T, aweights=self.areas, ddof=0))[1]
        self._axes = axes[:, -_BEACON_AXES:] * math.sqrt((1 - _SHARE_OF_SPACE) / _BEACONS)
        # One more axis parts the pieces, the large ones most.
        rank = np.argsort(np.argsort(-np.bincount(self._piece, self.areas), kind="stable"))
        self._heights = self.gap / 2 / (1 + rank[:, None]) if rank.any() else np.empty((1, 0))
        self.pieces = len(rank)
        self._eigenpairs: dict[int, tuple[Floats, Floats]] = {}

    def embed(self, points: Floats) -> Floats:
        rows = points.reshape(-1, 4)
        beacons = np.zeros((len(rows), _BEACON_AXES))
        for paths, mean, axes in zip(self._beacons, self._mean, self._axes, strict=True):
            beacons += (self._read_off(paths, rows)[0] - mean)[:, None] * axes
        space = math.sqrt(_SHARE_OF_SPACE) * rows[:, _PLACE]
        embedded = np.hstack([space, beacons, self._heights[self._piece_of(rows)]])
        return embedded.reshape(*points.shape[:-1], embedded.shape[1])

    def distance(self, a: Floats, b: Floats) -> Floats:
        # Both err a little, and a search for neighbours counts on the embedding not to stretch.
        return np.maximum(norm(self.normal_coordinates(a, b)), norm(self.embed(a) - self.embed(b)))

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        return np.ones(batch_shape(t, s))

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        return self.coordinates_within(base, points, np.array(np.inf))

    def coordinates_within(self, base: Floats, points: Floats, radius: Floats) -> Floats:
        shape = batch_shape(base, points)
        base, points = (
            np.broadcast_to(ends, (*shape, self.n_coords)).reshape(-1, self.n_coords)
            for ends in (base, points)
        )
        radius = np.broadcast_to(radius, shape).ravel()
        joined = self._piece_of(base) == self._piece_of(points)
        least = norm(points[:, _PLACE] - base[:, _PLACE]) + self.gap * ~joined

        pairs = np.flatnonzero(joined & (least < radius))
        pairs = pairs[np.argsort(base[pairs, _PLACE] @ [1, math.e, math.pi], kind="stable")]
        marched, found = np.empty((len(pairs), 3)), np.zeros((len(base), 3))
        starts, ends = np.ascontiguousarray(base[pairs]), np.ascontiguousarray(points[pairs])
        front = marching.new_front(self._graph)
        marching.find_logs(self._graph, front, starts, ends, radius[pairs], marched)
        found[pairs] = marched

        lengths, logs = np.maximum(found[:, 0], least), found[:, 1:]
        if self._is_flat:
            # Behind an island all paths set out alike, and so would lose a coordinate. The straight
            # line keeps it, which halves the error of a fit among many islands.
            logs = points[:, 1:3] - base[:, 1:3]
        logs[norm(logs) < TINY] = 1, 0  # to another piece, any direction will do
        logs *= (np.where(lengths < radius, lengths, 0) / norm(logs))[:, None]
        logs[~(lengths < radius)] = np.inf
        return logs.reshape(*shape, 2)

    def nearest(self, centres: Floats, points: Floats) -> tuple[Floats, Integers]:
        lengths, sources = self._read_off(self._flood(points), centres)
        # A flood loses the points that are nearest to no vertex, and those on other pieces. Where
        # faces touch, a straight line is as good as a path.
        rivals = KDTree(self.embed(points)).query(self.embed(centres))[1]
        own, other = (self._graph.faces[_face_of(each)] for each in (centres, points[rivals]))
        touching = (own[:, :, None] == other[:, None]).any(axis=(1, 2))
        direct = norm(points[rivals, _PLACE] - centres[:, _PLACE]) + self.gap * ~touching
        return np.minimum(direct, lengths), np.where(direct < lengths, rivals, sources.astype(int))

    def compute_laplacian_eigenpairs(self, count: int) -> tuple[Floats, Floats]:
        if count not in self._eigenpairs:
            vertices, faces = self._graph[:2]
            pairs = laplacian.compute_eigenpairs(vertices, faces[self.locate.wide], count)
            self._eigenpairs[count] = pairs
        return self._eigenpairs[count]

    def build_interpolation_matrix(self, points: Floats) -> Any:
        vertices, faces = self._graph[:2]
        corners = faces[_face_of(points)]
        return laplacian.build_interpolation_matrix(vertices, corners, points[:, _PLACE])

    def _place_beacons(self) -> Floats:
        """The paths from each beacon. Every piece has its own, each the farthest from the last."""
        vertices, faces = self._graph[:2]
        middles: Floats = np.column_stack([np.arange(len(faces)), vertices[faces].mean(axis=1)])
        by_piece = np.argsort(self._piece, kind="stable")
        starts = np.flatnonzero(np.diff(self._piece[by_piece], prepend=-1))
        gaps, beacons = norm(middles[:, _PLACE]), []
        for count in range(_BEACONS):
            # Only a face that can be located has a plane to set out in.
            farthest = np.lexsort((-gaps * self.locate.wide, self._piece))[starts]
            beacons.append(self._flood(middles[farthest]))
            lengths = beacons[-1][faces[:, 0], marching.LENGTH]
            gaps = np.minimum(gaps, lengths) if count else lengths
        return np.array(beacons)

    def _flood(self, sources: Floats) -> Floats:
        front = marching.new_front(self._graph)
        marching.flood(self._graph, front, np.array(sources, order="C"))
        return front.paths

    def _read_off(self, paths: Floats, points: Floats) -> Floats:
        found = np.empty((len(points), 2))
        marching.read_off(self._graph, paths, np.array(points, order="C"), found)
        return found.T

    def _piece_of(self, points: Floats) -> Integers:
        return self._piece[_face_of(points)]


def _face_of(points: Floats) -> Integers:
    return points[:, _FACE].astype(np.int64)

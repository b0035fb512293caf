"""What distances alone reveal: paths, cut points, and the volume density."""

from dataclasses import dataclass

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.testing.surface import Surface


@dataclass(frozen=True)
class Walks:
    """Smooth paths in steps of nearly equal length; NaN from where one leaves the range.

    Attributes
    ----------
    places, points : ndarray of shape (paths, steps + 1, n_coords)
        The same paths before and after `check_points`, which may wrap coordinates.
    distance : ndarray of shape (paths, steps + 1)
        From the start of the path.
    leaps : ndarray of shape (m, 2, n_coords)
        Steps that proved far longer than the one before, and so ended a path.
    """

    places: Floats
    points: Floats
    distance: Floats
    leaps: Floats


def walk(surface: Surface, starts: Floats, steps: Floats, length: float, count: int) -> Walks:
    """Go straight ahead in coordinates, returning to the surface after each step."""
    places, points, leaps = [starts], [starts], []
    for _ in range(count):
        place = surface.project(places[-1] + steps).copy()
        point = surface.accept(place)
        stride = surface.distance(points[-1], point) / length
        leaps.append(np.stack([places[-1], place], axis=1)[stride > 2])
        # Follow check_points where it projects, and so knows more equations; not where it wraps.
        slight = np.linalg.norm(point - place, axis=1) < np.linalg.norm(steps, axis=1) / 2
        place[slight] = point[slight]
        place[~((stride > 0.5) & (stride <= 2))] = np.nan
        steps = (place - places[-1]) / stride[:, None]
        places.append(place)
        points.append(np.where(np.isnan(place), np.nan, point))
    path = np.stack(points, axis=1)
    distance = surface.distance(starts[:, None], path)
    return Walks(np.stack(places, axis=1), path, distance, np.concatenate(leaps))


def seam_pairs(surface: Surface, walks: Walks) -> tuple[Floats, Floats]:
    """Narrow the longest steps down to pairs of all but equal coordinates.

    An angle's seam lies just beyond its range, so free coordinates are followed out of it here.
    """

    def settle(places: Floats) -> Floats:
        return surface.vouch(surface.project(places))

    def gap(a: Floats, b: Floats) -> Floats:
        return surface.distance(settle(a), settle(b))

    leaps = [walks.leaps]
    for j in np.flatnonzero(surface.free):
        line = np.tile(walks.places[0, 0], (100, 1))
        line[:, j] = surface.low[j] + np.linspace(-0.5, 1.5, 100) * (surface.high - surface.low)[j]
        longest = np.nan_to_num(gap(line[:-1], line[1:])).argmax()
        leaps.append(line[None, longest : longest + 2])
    low, high = np.concatenate(leaps).swapaxes(0, 1)
    for _ in range(30 if len(low) else 0):
        middle = (low + high) / 2
        first = (gap(low, middle) > gap(middle, high))[:, None]
        low, high = np.where(first, low, middle), np.where(first, middle, high)
    return settle(low), settle(high)


def creases(surface: Surface, walks: Walks, length: float) -> tuple[Floats, Floats]:
    """Find pairs on each other's cut locus: where the distance along a path has a crease."""
    bends = np.nan_to_num(np.diff(walks.distance, 2) / length)
    padded = np.pad(bends, ((0, 0), (1, 1)))
    path, step = np.nonzero((bends < -0.1) & (bends <= padded[:, :-2]) & (bends < padded[:, 2:]))
    start, low, high = walks.points[path, 0], walks.places[path, step], walks.places[path, step + 2]
    each, shares = np.arange(len(path)), np.linspace(0, 1, 9)[:, None]
    # A crease keeps its angle under magnification, where a smooth bend flattens out.
    for _ in range(6):
        grid = surface.project(low[:, None] + shares * (high - low)[:, None])
        bends = np.diff(surface.distance(start[:, None], surface.accept(grid)), 2)
        sharpest = np.nan_to_num(bends).argmin(axis=1)
        low, middle, high = (grid[each, sharpest + i] for i in range(3))
    width = surface.distance(surface.accept(low), surface.accept(high))
    crease = (bends[each, sharpest] < -0.025 * width) & (width < 0.01 * length)
    # A path that is mirrored at a boundary has a crease too, but is itself bent there.
    line = surface.settle(np.stack([2 * low - high, low, high, 2 * high - low]))
    pace = surface.distance(line[::2], line[1::2]).mean(axis=0)
    crease &= surface.distance(line[0], line[3]) > 3 * pace * (1 - 1e-5)
    return start[crease], surface.accept(middle)[crease]


def summits(surface: Surface, starts: Floats, ends: Floats, length: float) -> tuple[Floats, Floats]:
    """Climb from `ends` until no step leads farther from `starts`: cut points that paths miss."""
    dim, each = surface.manifold.dim, np.arange(len(starts))

    def around(frames: Floats) -> tuple[Floats, Floats]:
        beside = surface.nudge(ends, frames).reshape(len(ends), 2 * dim, -1)
        here = surface.distance(starts, ends)[:, None]
        return beside, surface.distance(starts[:, None], beside) - here

    frames = length * surface.frames(ends, dim)
    for _ in range(30):
        beside, gains = around(frames)
        best = np.nan_to_num(gains).argmax(axis=1)
        rises = gains[each, best] > 0
        ends = np.where(rises[:, None], beside[each, best], ends)
        frames[~rises] /= 2
    # Elsewhere the gradient has length one, so a step along some axis gains 1/√dim of its length.
    step = 0.01 * length
    frames = step * surface.frames(ends, dim)
    # A boundary would cut a step short, or fold it back.
    whole = np.abs(surface.span(ends, frames) / step - 1) < 0.01
    top = whole.all(axis=1) & (around(frames)[1] < 0.1 * step / np.sqrt(dim)).all(axis=1)
    return starts[top], ends[top]


@dataclass(frozen=True)
class Derivatives:
    """Finite differences of the distance ρ between `t` and `s`, in units of the nudges.

    Attributes
    ----------
    nudged : ndarray of shape (n, 2, dim, n_coords)
        The points around `t`.
    metric, gradient : ndarray
        The inner products of those nudges, and the change in ρ along each.
    slope : ndarray
        The length of the gradient of ρ.
    density : ndarray
        θ as the van Vleck determinant gives it.
    """

    t: Floats
    s: Floats
    nudged: Floats
    metric: Floats
    gradient: Floats
    slope: Floats
    density: Floats


def differentiate(surface: Surface, t: Floats, s: Floats, dim: int, step: float) -> Derivatives:
    """Differentiate with two step sizes, and keep the pairs at which they agree."""
    frames = [surface.frames(ends, dim) for ends in (t, s)]
    for frame in frames:  # a step must also be small beside the range of each coordinate
        frame /= np.maximum(np.abs(100 * step * frame / surface.spread).max(axis=2)[..., None], 1)

    def estimate(size: float) -> list[Floats]:
        at_t, at_s = surface.nudge(t, size * frames[0]), surface.nudge(s, size * frames[1])
        metric, far_metric, mixed = (
            surface.mixed_derivatives(*ends) for ends in ((at_t, at_t), (at_s, at_s), (at_t, at_s))
        )
        volumes = np.linalg.slogdet(np.stack([metric, far_metric, mixed])).logabsdet
        density = np.exp((volumes[0] + volumes[1]) / 2 - volumes[2])
        ahead, behind = surface.distance(at_t, s[:, None, None]).swapaxes(0, 1)
        gradient = (ahead - behind) / 2
        solvable = np.where(np.isfinite(volumes[0])[:, None, None], metric, np.nan)
        slope = np.sqrt((gradient * np.linalg.solve(solvable, gradient[..., None])[..., 0]).sum(1))
        return [t, s, at_t, metric, gradient, slope, density]

    fine, coarse = Derivatives(*(parts := estimate(step))), Derivatives(*estimate(2 * step))
    agree = np.abs(fine.density / coarse.density - 1) + np.abs(fine.slope - coarse.slope) < 5e-4
    return Derivatives(*(part[agree] for part in parts))

"""The check that no covariate, and no combination of them, is a smooth function of t.

Interpolation with a wide Gaussian kernel predicts a smooth function at a left-out row to several
digits, whereas it magnifies noise. So a few rows tell the two apart, whatever the bandwidth.
"""

from collections.abc import Callable, Iterator

import numpy as np

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.data.columns import quote
from manifold_plm.data.sample import Sample
from manifold_plm.data.smooths import Smooth
from manifold_plm.errors import InputError
from manifold_plm.geometry.capabilities import AdaptsEmbedding, working_form
from manifold_plm.geometry.neighbours import Embedding
from manifold_plm.geometry.protocol import HasEmbedding, Manifold, factors_of

# Errors of prediction, as shares of the standard deviation.
_SUSPECT, _SMOOTH = 0.12, 0.003
_MOST_ROWS = 600
_FEWEST_POINTS = 8
# Rows within 3% of the typical distance count as one point, so that jitter changes nothing.
_MAX_TIED_SQUARE = 1e-3
# In more, g is a function of the embedding, and each geodesic distance may cost a decomposition.
_FEW_DIMENSIONS = 6


def require_own_variation(sample: Sample) -> None:
    """Refuse covariates whose effect a smooth term could absorb entirely."""
    if not sample.x_names:
        return
    probe = Probe(lambda rows: sample.x[rows], len(sample.x_names), sample.t)
    for term in sample.smooths:
        if term.is_random or term.varies:
            continue
        involved = probe.smooth_in(term)
        if involved.any():
            names = [name for name, flag in zip(sample.x_names, involved, strict=True) if flag]
            subject = quote(names) if len(names) == 1 else f"a combination of {quote(names)}"
            points = quote([sample.t_names[j] for j in term.columns])
            raise InputError(
                f"Not identifiable: {subject} is a smooth function of {points}, so g "
                "can take over its effect. Remove it from the linear part."
            )


class Probe:
    """Tests `width` columns, which `columns_at` gives for the few rows that are asked for."""

    def __init__(self, columns_at: Callable[[Integers], Floats], width: int, t: Floats) -> None:
        self._columns_at, self._t = columns_at, t
        count = max(60, round(4 * len(t) ** (1 / 3) + 30), 3 * width + 20)
        self._few = self._draw(min(count, _MOST_ROWS))

    def smooth_in(self, term: Smooth) -> Mask:
        """Mark the columns that, alone or combined, are a smooth function of a term's points."""
        suspect = _predictable(*self._few, term, (1.5,), _SUSPECT)
        if not suspect.any():
            return suspect
        return _predictable(*self._draw(_MOST_ROWS), term, (3.0, 1.5, 0.75), _SMOOTH)

    def _draw(self, count: int) -> tuple[Floats, Floats]:
        n = len(self._t)
        rows = np.random.default_rng(0).choice(n, min(n, count), replace=False)
        return self._columns_at(rows), self._t[rows]


def _predictable(
    x: Floats, t: Floats, term: Smooth, widths: tuple[float, ...], limit: float
) -> Mask:
    """Mark the columns that, alone or combined, these rows predict within `limit`."""
    assert term.manifold is not None
    t = term.points(t)
    squares = _squared_chords(term.manifold, t)
    # A row tied with another, or nearly so, would predict anything that is constant at each site.
    distinct = np.argmax(squares < _MAX_TIED_SQUARE, axis=1) == np.arange(len(t))
    if not distinct.all():
        x, t, squares = x[distinct], t[distinct], squares[np.ix_(distinct, distinct)]
    involved = np.zeros(x.shape[1], bool)
    if len(t) < _FEWEST_POINTS:
        return involved
    both = _unit_columns(np.concatenate([x, t], axis=1))
    x, t = both[:, : x.shape[1]], both[:, x.shape[1] :]
    # The trend catches a coordinate itself, even one with a corner, such as a polar length.
    trend = 1 + t @ t.T + 1e-9 * np.eye(len(t))
    for width in widths:
        inverse = np.linalg.inv(np.exp(-np.minimum(squares / width**2, 50)) + trend)
        precision = inverse.diagonal()
        inner = np.argsort(np.abs(precision))[len(t) // 5 :]  # not at an edge, and not alone
        errors = (inverse @ x)[inner] / precision[inner, None]
        involved |= _small_combinations(errors, _centred(x[inner]), limit)
    return involved


def _small_combinations(errors: Floats, x: Floats, limit: float) -> Mask:
    sizes = np.linalg.norm(x, axis=0)
    single = (np.linalg.norm(errors, axis=0) < limit * sizes) & (sizes > 1e-9)
    if single.any() or not 1 < x.shape[1] < len(x) / 2:
        return single
    # As a rule this is clearly positive definite, and then every combination exceeds the limit.
    excess = np.linalg.eigvalsh(errors.T @ errors - limit**2 * (x.T @ x))
    if excess[0] > 1e-9 * abs(excess[-1]):
        return single
    # Combinations that happen to be constant on these rows say nothing.
    _, lengths, axes = np.linalg.svd(x, full_matrices=False)
    whitening = axes[lengths > 1e-6].T / lengths[lengths > 1e-6]
    _, ratios, turns = np.linalg.svd(errors @ whitening, full_matrices=False)
    loadings = np.abs(whitening @ turns[ratios < limit].T) * sizes[:, None]
    return np.asarray((loadings > 0.05).any(axis=1))


def _squared_chords(manifold: Manifold, t: Floats) -> Floats:
    """Squared distances, with each factor in a unit of its own, and smooth across the cut locus."""
    squares = np.zeros((len(t), len(t)))
    for distance in _chords_by_factor(manifold, t):
        some = np.sort(distance[:8][distance[:8] > 0])
        if len(some):
            squares += (distance / some[3 * len(some) // 4]) ** 2
    return squares


def _chords_by_factor(manifold: Manifold, t: Floats) -> Iterator[Floats]:
    for part, own in factors_of(manifold):
        if getattr(part, "distance_tolerance", 0):  # its errors would hide a smooth function
            yield np.linalg.norm(t[:, None, own] - t[:, own], axis=-1)
        else:
            space, points = working_form(part, t[:, own])
            yield from (_chords(each, points[:, columns]) for each, columns in factors_of(space))


def _chords(factor: Manifold, points: Floats) -> Floats:
    if factor.dim > _FEW_DIMENSIONS and isinstance(factor, HasEmbedding | AdaptsEmbedding):
        embedded = Embedding(factor, points)(points)[0]
        return np.array([np.linalg.norm(embedded - row, axis=1) for row in embedded])
    distance = factor.distance(points[:, None], points[None])
    if np.isfinite(factor.injectivity_radius):
        return np.sin(np.pi / 2 * np.minimum(distance / factor.injectivity_radius, 1))
    return distance


def _centred(values: Floats) -> Floats:
    return values - values.sum(axis=0) / len(values)


def _unit_columns(values: Floats) -> Floats:
    centred = _centred(values - values[0])
    sizes = np.abs(centred).max(axis=0)
    return centred / np.where(sizes > 0, sizes, 1.0)

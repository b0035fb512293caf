"""Checks of the shapes and indices in a loaded model, which compiled loops and SciPy trust."""

from typing import Any

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.sample import Schema
from manifold_plm.data.smooths import Smooth
from manifold_plm.fitting.imputation import Imputation
from manifold_plm.geometry.capabilities import working_form
from manifold_plm.geometry.protocol import factors_of
from manifold_plm.inference.limits import ResidualLimits, ResponseLimits
from manifold_plm.inference.posterior import Posterior
from manifold_plm.terms.basis import (
    Basis,
    ByLevelBasis,
    ConstantBasis,
    LevelBasis,
    LinearBasis,
    OutlyingLevelBasis,
)
from manifold_plm.terms.embedding import Points, TermEmbedding
from manifold_plm.terms.fixed_edf import FixedEdfBasis
from manifold_plm.terms.function import AdditiveFunction, get_levels, make_level_points
from manifold_plm.terms.local import ControlBasis, LocalBasis, PeakBasis
from manifold_plm.terms.spectral import NodalFunctions, SpectralBasis


def validate_function(function: AdditiveFunction, schema: Schema, t: Floats) -> None:
    """Raise `ValueError` unless the parts of `function` fit together. `t` has some valid rows."""
    _require_shape(function.coefficients, None)
    names = [term.smooth.name for term in function.terms]
    _require_condition(
        names == [smooth.name for smooth in schema.smooths], "g does not match its terms"
    )
    for term in function.terms:
        if term.smooth.manifold is None:
            _require_condition(term.embedding is None, "a random term has an embedding")
            points = make_level_points(np.asarray(get_levels(term.smooth, t)))
        else:
            assert term.embedding is not None and term.support is not None, "a term is incomplete"
            points = _validate_embedding(term.embedding, term.smooth, t)
            axes = points.coordinates if term.smooth.is_random else points.separated
            _require_shape(term.support.centres, len(axes), None)
            _require_condition(term.support.margin > 0, "a margin is not positive")
        for component in term.components:
            _validate_basis(component.basis, points, len(term.smooth.levels or ()))
            is_inside = 0 < component.start <= component.columns.stop <= len(function.coefficients)
            _require_condition(is_inside, "a basis lies outside the coefficients")


def validate_posterior(posterior: Posterior, coefficient_count: int, slope_count: int) -> None:
    """Raise `ValueError` unless `posterior` has a row for each coefficient of g."""
    _require_shape(posterior.root, coefficient_count, None)
    _require_shape(posterior.covariate_coefficients, coefficient_count, slope_count)
    _require_shape(posterior.prior_variances, coefficient_count)
    _require_shape(posterior.basis_means, coefficient_count)
    _require_shape(posterior.shrinkage, coefficient_count)
    _require_condition(
        min(posterior.df, posterior.level_df) > 0, "the degrees of freedom are not positive"
    )


def validate_imputation(imputation: Imputation, schema: Schema, t: Floats) -> None:
    """Raise `ValueError` unless `imputation` has a regression for each of its columns."""
    count, width = len(imputation.functions), len(schema.x_names) + len(schema.t_names)
    for function in imputation.functions:
        validate_function(function, schema, t)
    _require_shape(imputation.columns, count)
    _require_range(imputation.columns, 0, width)
    _require_shape(imputation.slopes, len(schema.x_names), count)
    _require_shape(imputation.covariance, count, count)
    _require_shape(imputation.effects, count)
    for sentinel in imputation.sentinels:
        _require_condition(0 <= sentinel.column < width, "a sentinel has no column")
        _require_shape(sentinel.missing_indices, None)
        _require_range(sentinel.missing_indices, 0, count)


def validate_limits(limits: ResponseLimits, schema: Schema, t: Floats) -> None:
    """Raise `ValueError` unless the tails and the noise model fit together, and fit `schema`."""
    if not isinstance(spread := limits.spread, ResidualLimits):
        return
    _require_condition(len(spread.tails) > 0, "the tails of the residuals are missing")
    for tails in spread.tails:
        _require_condition(0 < tails.alpha < 1 and tails.knots.size > 0, "a tail is invalid")
        for array in (tails.knots, tails.below, tails.above):
            _require_shape(array, tails.knots.size)
    noise, width = spread.noise, spread.noise.modelled.size + 1
    _require_shape(noise.beta, len(schema.x_names))
    _require_shape(noise.modelled, None)
    _require_range(noise.modelled, 0, len(schema.x_names))
    _require_shape(noise.centres, width)
    _require_shape(noise.units, width)
    for combination, knots, values in noise.model.curves:
        _require_shape(combination, width)
        _require_shape(knots, None)
        _require_shape(values, max(len(knots), 1))
        _require_shape(knots, len(values))
    cells: Any
    for cells, values in noise.model.places:
        points = _validate_embedding(cells.embedding, cells.smooth, t)
        _require_shape(values, None)
        _require_shape(cells.centres, len(points.coordinates), len(values))


def _validate_embedding(embedding: TermEmbedding, smooth: Smooth, t: Floats) -> Points:
    """Return the term's points in `t`, which show how many axes its bases must have."""
    assert smooth.manifold is not None, "a random term has an embedding"
    points = smooth.points(t)
    for factor, (space, columns) in zip(
        embedding.factors, factors_of(smooth.manifold), strict=True
    ):
        is_same = (
            type(factor.manifold) is type(space) and factor.manifold.n_coords == space.n_coords
        )
        _require_condition(is_same, "an embedding belongs to another manifold")
        if factor.references is not None:
            _require_shape(factor.references, None, space.n_coords)
            _require_condition(
                np.isfinite(factor.references).all(), "a reference point is infinite"
            )
            _require_condition(len(factor.references) > 0, "the reference points are missing")
        axis_count = len(factor.embed(working_form(space, points[:, columns])[1]))
        _require_shape(factor.median, axis_count)
        _require_shape(factor.centre, axis_count)
        _require_condition(min(factor.radius, factor.inlier_radius) > 0, "a radius is not positive")
    return embedding.transform(points, get_levels(smooth, t))


def _validate_basis(basis: Basis, points: Points, level_count: int) -> None:
    match basis:
        case ConstantBasis():
            pass
        case LinearBasis():
            _require_range(np.array(basis.axes), 0, len(points.linear))
        case LevelBasis():
            _require_condition(
                basis.level_count == level_count > 0, "a basis does not match its levels"
            )
        case OutlyingLevelBasis():
            _require_shape(basis.codes, max(basis.size, 1))
            _require_range(basis.codes, 0, level_count)
        case ByLevelBasis():
            _require_condition(
                len(basis.copies) == level_count > 0, "a basis does not match its levels"
            )
            for copy in set(basis.copies):
                _validate_basis(copy, points, 0)
                _require_condition(
                    copy.size == basis.copies[0].size, "the levels' bases differ in size"
                )
        case FixedEdfBasis():
            _require_shape(basis.log_variances, sum(part.size for part in basis.parts))
            for part in basis.parts:
                _validate_basis(part, points, level_count)
        case LocalBasis():
            _require_shape(basis.centres, len(points.separated), None)
            _require_condition(basis.support > 0, "a support is not positive")
        case ControlBasis():
            _validate_basis(basis.level, points, level_count)
            _require_shape(basis.weights, basis.level.size)
        case PeakBasis():
            _require_shape(basis.transform, len(points.separated), len(points.separated))
            _require_shape(basis.heights, basis.size)
            _require_shape(basis.supports, None)
            _require_shape(basis.centres, len(points.separated), basis.size)
            _require_condition((basis.supports > 0).all(), "a support is not positive")
        case SpectralBasis():
            _validate_spectral_basis(basis, points)
        case _:
            raise TypeError(f"{type(basis).__name__} has no case in storage.validation")


def _validate_spectral_basis(basis: SpectralBasis, points: Points) -> None:
    _require_shape(basis.squared_frequencies, None, len(basis.factors))
    _require_shape(basis.indices, len(basis.factors), basis.size)
    for functions, indices in zip(basis.factors, basis.indices, strict=True):
        start, stop = functions.axes
        if isinstance(functions, NodalFunctions):
            _require_condition(0 <= start < stop <= len(points.located), "an axis is out of range")
            _require_condition(
                stop - start == functions.factor.space.n_coords, "an axis is out of range"
            )
            _require_shape(functions.values, None, None)
            function_count = functions.values.shape[1]
        else:
            _require_condition(
                0 <= start < stop <= len(points.coordinates), "an axis is out of range"
            )
            function_count = functions.offsets.size
            _require_shape(functions.offsets, function_count)
            _require_shape(functions.landmarks, stop - start, None)
            _require_shape(functions.weights, function_count, functions.landmarks.shape[1])
        _require_range(indices, -1, function_count)


def _require_condition(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _require_shape(array: Any, *shape: int | None) -> None:
    """Require the `shape`, in which None stands for any length."""
    is_equal = array.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    _require_condition(is_equal, f"an array has the shape {array.shape}, where {shape} is expected")


def _require_range(indices: Any, start: int, stop: int) -> None:
    is_inside = ((start <= indices) & (indices < stop)).all()
    _require_condition(is_inside, f"an index is outside range({start}, {stop})")

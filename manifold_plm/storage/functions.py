"""The smooth terms, and the functions that were fitted to them."""

from dataclasses import replace
from typing import Any

from manifold_plm.arrays import Floats
from manifold_plm.data.sample import Schema
from manifold_plm.data.smooths import Smooth, side_by_side
from manifold_plm.fitting.imputation import Imputation
from manifold_plm.inference.limits import ResidualLimits, ResponseLimits
from manifold_plm.inference.posterior import Posterior
from manifold_plm.storage.manifolds import read_manifold, store_manifold
from manifold_plm.storage.objects import ObjectReader, ObjectWriter
from manifold_plm.storage.validation import (
    validate_function,
    validate_imputation,
    validate_limits,
    validate_posterior,
)
from manifold_plm.storage.values import labels
from manifold_plm.terms.function import AdditiveFunction, FittedFunction

type Record = dict[str, Any]


def store_smooth(smooth: Smooth) -> Record:
    return {
        "name": smooth.name,
        "manifold": None if smooth.manifold is None else store_manifold(smooth.manifold),
        "has_by": smooth.by is not None,
        "levels": None if smooth.levels is None else list(smooth.levels),
        "origin": smooth.origin,
        "has_slope": smooth.manifold is None and bool(smooth.columns),
        "has_random_curves": smooth.has_random_curves,
        "edf_option": smooth.edf,
    }


def read_smooths(records: list[Record]) -> tuple[Smooth, ...]:
    found = []
    for each in records:
        manifold = None if each["manifold"] is None else read_manifold(each["manifold"])
        columns = tuple(
            range(bool(each.get("has_slope")) if manifold is None else manifold.n_coords)
        )
        levels = None if each["levels"] is None else tuple(labels(each["levels"]))
        by, origin = 0 if each["has_by"] else None, float(each["origin"])
        smooth = Smooth(str(each["name"]), manifold, columns, by, levels, origin=origin)
        is_random, edf = bool(each.get("has_random_curves")), each.get("edf_option")
        if levels is None and (is_random or manifold is None):
            raise ValueError("a random term has no levels")
        found.append(replace(smooth, has_random_curves=is_random, edf=edf and float(edf)))
    return side_by_side(found)


def store_estimate(
    function: FittedFunction, posterior: Posterior, limits: ResponseLimits | None, schema: Schema
) -> Record:
    """Return the keys of a model's record that hold g, its posterior, limits and imputation."""
    writer = ObjectWriter(schema.smooths)
    parts = {
        "g": function,
        "posterior": posterior,
        "limits": limits and _drop_unused_cells(limits),
        "imputation": schema.imputation,
    }
    return {key: writer.encode(part) for key, part in parts.items()} | {"objects": writer.entries}


def read_estimate(
    record: Record, schema: Schema, t: Floats
) -> tuple[FittedFunction, Posterior, ResponseLimits | None]:
    """Undo `store_estimate`, and validate the result on some rows `t`."""
    reader = ObjectReader(record["objects"], schema.smooths)
    function = reader.decode(record["g"], AdditiveFunction)
    posterior = reader.decode(record["posterior"], Posterior)
    limits = reader.decode(record["limits"], ResponseLimits | None)
    validate_function(function, schema, t)
    validate_posterior(posterior, len(function.coefficients), len(schema.x_names))
    if limits is not None:
        validate_limits(limits, schema, t)
    return function, posterior, limits


def read_imputation(record: Record, schema: Schema, t: Floats) -> Imputation | None:
    """Return what replaces sentinel values of x, validated on some rows `t`."""
    if record.get("imputation") is None:
        return None
    reader = ObjectReader(record["objects"], schema.smooths)
    imputation = reader.decode(record["imputation"], Imputation)
    validate_imputation(imputation, schema, t)
    return imputation


def _drop_unused_cells(limits: ResponseLimits) -> ResponseLimits:
    if not isinstance(spread := limits.spread, ResidualLimits):
        return limits
    cells = [pair for pair in spread.noise.model.places if pair[1].any()]
    noise = replace(spread.noise, model=replace(spread.noise.model, places=cells))
    return replace(limits, spread=replace(spread, noise=noise))

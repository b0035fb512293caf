"""Saving and loading. The parts of a file are spelt out in `manifold_plm.storage`."""

import io
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats
from manifold_plm.data.new_data import XRange
from manifold_plm.data.responses import LINKS
from manifold_plm.data.sample import Schema
from manifold_plm.data.smooths import joint_space
from manifold_plm.errors import ModelFileError, PluginError
from manifold_plm.files import require_folder, whole
from manifold_plm.fitting.estimate import TermSummary
from manifold_plm.inference.constancy import ConstantTest
from manifold_plm.inference.likelihood import FitStatistics
from manifold_plm.inference.outline import Outline
from manifold_plm.inference.posterior import Posterior
from manifold_plm.model.multinomial import Multinomial
from manifold_plm.model.predictor import Predictor
from manifold_plm.model.quantiles import Quantiles
from manifold_plm.model.result import Result
from manifold_plm.model.saved import SavedCovariance, SavedModel, SavedTerm
from manifold_plm.model.summary import Summary
from manifold_plm.parallel import serial_blas
from manifold_plm.storage import format_1
from manifold_plm.storage.archive import pack_archive, unpack_archive
from manifold_plm.storage.functions import (
    Record,
    read_estimate,
    read_imputation,
    read_smooths,
    store_estimate,
    store_smooth,
)
from manifold_plm.storage.objects import ObjectReader, ObjectWriter
from manifold_plm.storage.validation import validate_function
from manifold_plm.storage.values import labels, numbers
from manifold_plm.terms.function import AdditiveFunction
lazy from manifold_plm.storage.formulas import read_design, store_design

# Loading evaluates g at so many points, and allows for another machine's rounding.
_PROBES, _TOLERANCE = 8, 1e-4


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a model or `Quantiles`, once the bytes are known to load."""
    several, path = isinstance(model, Quantiles), Path(path)
    require_folder(path)
    models = list(model.values()) if several else [model]
    originals = [each._format_1_record for each in models if isinstance(each, SavedModel)]
    if isinstance(model, Multinomial):
        data = pack_archive({"multinomial": _store_multinomial(model)})
    elif any(originals):  # such a model has no posterior, which later formats require
        data = pack_archive({"several": several, "models": originals}, file_format=1)
    else:
        data = pack_archive({"several": several, "models": [_store(each) for each in models]})
    _load(io.BytesIO(data), Path("The model"))
    with whole(path) as draft:
        draft.write_bytes(data)


@serial_blas
def load(path: str | PathLike[str]) -> Any:
    """Open a file that `Result.save` wrote. No code in it is run, now or in a prediction.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    SavedModel
        Or `Quantiles` of them, or a `Multinomial`.

    Raises
    ------
    ModelFileError
        If the file is cut, altered, of a newer format or no model at all.
    PluginError
        If a manifold's plugin is missing, or no longer computes as it did.
    """
    with open(path, "rb") as file:
        return _load(file, Path(path))


def _load(file: Any, name: Path) -> Any:
    try:
        with np.errstate(all="ignore"):
            content, file_format = unpack_archive(file, name)
            if "multinomial" in content:
                return _read_multinomial(content["multinomial"])
            models = [_read_record(each, file_format) for each in content["models"]]
        if content["several"]:
            levels: list[Any] = [each.schema.quantile for each in models]
            return Quantiles(dict(zip(map(float, levels), models, strict=True)))
        return models[0]
    except ModelFileError, PluginError:
        raise
    except Exception as error:  # anything may stand anywhere in a damaged file
        raise ModelFileError(
            f"{name} is cut, altered or no model file ({str(error).rstrip('.')}). "
            "Copy it again, or save the model anew."
        ) from error


def _store(model: Result | SavedModel) -> Record:
    schema, design = model.schema, None
    # What may be refused comes first, before any costly report.
    smooths = [store_smooth(each) for each in schema.smooths]
    if model.design is not None:
        design = store_design(model.design)
    saved = SavedModel.of(model) if isinstance(model, Result) else model
    assert saved.x_range is not None and isinstance(saved._posterior, Posterior)
    errors, summary, probes = (
        saved._errors,
        saved._summary,
        _build_probe_points(schema, saved.outlines),
    )
    terms = zip(smooths, saved._terms, saved.outlines, strict=True)
    return {
        **_store_schema(schema),
        "formula": design,
        "beta": saved.beta,
        "covariance": {"kind": errors.kind, "matrix": errors.matrix, "df": errors.df},
        "x_range": np.array([saved.x_range.low, saved.x_range.high]),
        "typical": saved.typical,
        "column_scales": {name: list(scale) for name, scale in saved._column_scales.items()},
        "terms": [smooth | _store_term(term, outline) for smooth, term, outline in terms],
        **store_estimate(saved.g_hat, saved._posterior, saved._limits, schema),
        "statistics": saved._statistics and np.array(saved._statistics),
        "nobs": saved.nobs,
        "edf": saved.edf,
        "df_resid": saved.df_resid,
        "scale": saved.scale,
        "converged": saved.converged,
        "test": [saved._test.statistic, saved._test.pvalue],
        "variance_components": saved._variance_components,
        "summary": {"title": summary.title, "facts": summary.facts, "notes": list(summary.notes)},
        "probes": {"t": probes, "g": saved.g_hat.evaluate(probes)[0]},
    }


def _store_schema(schema: Schema) -> Record:
    names = {"y": schema.y_name, "x": list(schema.x_names), "t": list(schema.t_names)}
    return {"family": schema.family, "quantile": schema.quantile, "names": names}


def _store_multinomial(model: Multinomial) -> Record:
    first, summary = model._predictors[0], model._summary
    schema, writer = first.schema, ObjectWriter(first.schema.smooths)
    assert first.x_range is not None
    probes, terms = (
        _build_probe_points(schema, model._outlines),
        zip(schema.smooths, model._outlines, strict=True),
    )
    return {
        **_store_schema(schema),
        "formula": first.design and store_design(first.design),
        "terms": [store_smooth(smooth) | {"outline": vars(outline)} for smooth, outline in terms],
        "classes": list(model.classes),
        "predictors": [
            {
                "beta": predictor.beta,
                "g": writer.encode(predictor.function),
                "prior_variances": variances,
                "smooth_means": np.array([means[smooth.name] for smooth in schema.smooths]),
                "probes": predictor.function.evaluate(probes)[0],
            }
            for predictor, variances, means in zip(
                model._predictors, model._prior_variances, model._smooth_means, strict=True
            )
        ],
        "objects": writer.entries,
        "probes": probes,
        "x_range": np.array([first.x_range.low, first.x_range.high]),
        "covariance": {"kind": model.cov_type, "root": model._root, "df": model._df},
        "typical": first.typical,
        "statistics": np.array([model.aic, model.deviance_explained]),
        "nobs": model.nobs,
        "converged": model.converged,
        "summary": {"title": summary.title, "facts": summary.facts, "notes": list(summary.notes)},
    }


def _read_multinomial(record: Record) -> Multinomial:
    schema, design = _read_schema(record)
    reader, p = ObjectReader(record["objects"], schema.smooths), len(schema.x_names)
    probes, x_range = (
        _read_probes(record["probes"], schema),
        XRange(*numbers(record["x_range"], 2, p)),
    )
    classes, predictors, variances = tuple(labels(record["classes"])), [], []
    smooth_names, smooth_means = [smooth.name for smooth in schema.smooths], []
    for _, own in zip(classes, record["predictors"], strict=True):
        function = reader.decode(own["g"], AdditiveFunction)
        validate_function(function, schema, probes)
        _require_same_g(schema, function, probes, numbers(own["probes"], len(probes)))
        beta, typical = numbers(own["beta"], p), dict(record["typical"])
        predictors.append(Predictor(schema, beta, function, design, x_range, typical))
        means = numbers(own["smooth_means"], len(smooth_names)).tolist()
        smooth_means.append(dict(zip(smooth_names, means, strict=True)))
        variances.append(numbers(own["prior_variances"], len(function.coefficients)))
    errors, terms = record["covariance"], zip(record["terms"], schema.smooths, strict=True)
    aic, deviance_explained = numbers(record["statistics"], 2).tolist()
    model = Multinomial(
        *(classes, int(record["nobs"]), bool(record["converged"]), str(errors["kind"])),
        *(aic, deviance_explained, tuple(predictors)),
        numbers(errors["root"], sum(p + len(own) for own in variances), None),
        float(errors["df"]),
        tuple(variances),
        tuple(smooth_means),
        tuple(_read_outline(term["outline"], len(smooth.columns)) for term, smooth in terms),
        _read_summary(record["summary"]),
    )
    repr(model.summary())
    return model


def _read_schema(record: Record) -> tuple[Schema, Any]:
    """Return the schema, and the design of any formula."""
    smooths, names = read_smooths(record["terms"]), record["names"]
    x_names, t_names = (tuple(map(str, names[key])) for key in "xt")
    family, space = record["family"], joint_space(smooths)
    if family not in LINKS or space.n_coords != len(t_names):
        raise ValueError("its family or its coordinates are unknown")
    schema = Schema(space, str(names["y"]), x_names, t_names, smooths, family, record["quantile"])
    return schema, None if record["formula"] is None else read_design(record["formula"], schema)


def _read_summary(record: Record) -> Summary:
    facts = {str(name): str(text) for name, text in record["facts"].items()}
    return Summary(str(record["title"]), facts, pd.DataFrame(), tuple(map(str, record["notes"])))


def _read_record(record: Record, file_format: int) -> SavedModel:
    schema, design = _read_schema(record)
    smooths, p = schema.smooths, len(schema.x_names)
    probes = _read_probes(record["probes"]["t"], schema)
    function, posterior, limits = (
        read_estimate(record, schema, probes)
        if file_format > 1
        else format_1.read_estimate(record, schema)
    )
    if file_format > 1:
        schema = replace(schema, imputation=read_imputation(record, schema, probes))
    errors, statistics = record["covariance"], record.get("statistics")
    model = SavedModel(
        *(schema, numbers(record["beta"], p), function, design),
        nobs=int(record["nobs"]),
        edf=float(record["edf"]),
        df_resid=float(record["df_resid"]),
        scale=float(record["scale"]),
        converged=bool(record["converged"]),
        _errors=SavedCovariance(
            str(errors["kind"]), numbers(errors["matrix"], p, p), numbers(errors["df"], p)
        ),
        _response_limits=limits,
        _terms=tuple(map(_read_term, record["terms"])),
        _test=ConstantTest(*map(float, record["test"])),
        _summary=_read_summary(record["summary"]),
        _posterior=posterior,
        _column_scales={
            str(name): (float(centre), float(scale))
            for name, (centre, scale) in record.get("column_scales", {}).items()
        },
        _variance_components={
            str(name): numbers(row, 3)
            for name, row in record.get("variance_components", {}).items()
        },
        _statistics=None if statistics is None else FitStatistics(*map(float, statistics)),
        _format_1_record=record if file_format == 1 else None,
        x_range=XRange(*numbers(record["x_range"], 2, p)),
        typical=dict(record["typical"]),
        outlines=tuple(
            _read_outline(each["outline"], len(smooth.columns))
            for each, smooth in zip(record["terms"], smooths, strict=True)
        ),
    )
    _require_same_g(schema, function, probes, numbers(record["probes"]["g"], len(probes)))
    repr(model.summary())  # what is wrong should show now, and not later
    return model


def _store_term(term: SavedTerm, outline: Outline) -> Record:
    return {
        "edf": term.summary.edf,
        "bandwidth": _store_bandwidth(term.summary.bandwidth),
        "test": [term.test.statistic, term.test.pvalue],
        "outline": {
            "points": outline.points,
            "codes": outline.codes,
            "counts": outline.counts,
            "mean": outline.mean,
        },
    }


def _read_term(record: Record) -> SavedTerm:
    test = ConstantTest(*map(float, record["test"]))
    return SavedTerm(TermSummary(float(record["edf"]), _read_bandwidth(record["bandwidth"])), test)


def _read_outline(record: Record, n_coords: int) -> Outline:
    points = numbers(record["points"], None, n_coords)
    codes = numbers(record["codes"], len(points), kind=int)
    return Outline(points, codes, numbers(record["counts"], None, kind=int), float(record["mean"]))


def _store_bandwidth(bandwidth: Any) -> Any:
    if isinstance(bandwidth, dict):
        return {"levels": [[code, _store_bandwidth(each)] for code, each in bandwidth.items()]}
    return list(bandwidth) if isinstance(bandwidth, tuple) else bandwidth


def _read_bandwidth(record: Any) -> Any:
    if isinstance(record, dict) and "levels" in record:
        return {int(code): _read_bandwidth(each) for code, each in record["levels"]}
    if isinstance(record, dict):  # a kernel width of format 1
        return float(record["width"])
    return tuple(record) if isinstance(record, list) else record


def _build_probe_points(schema: Schema, outlines: tuple[Outline, ...]) -> Floats:
    """A few rows of t, put together from the terms' outlines."""
    t = np.zeros((_PROBES, len(schema.t_names)))
    for smooth, outline in zip(schema.smooths, outlines, strict=True):
        if smooth.manifold is None:
            t[:, smooth.columns] = smooth.origin + 1
        else:
            chosen = np.arange(_PROBES) * len(outline.points) // _PROBES
            t[:, smooth.columns] = outline.points[chosen]
            if smooth.by is not None:
                t[:, smooth.by] = smooth.origin + 1 if smooth.varies else outline.codes[chosen]
    return t


def _read_probes(value: Any, schema: Schema) -> Floats:
    t = numbers(value, None, len(schema.t_names))
    if not (len(t) and np.isfinite(t).all()):
        raise ValueError("its probes are missing")
    for smooth in schema.smooths:
        if (
            smooth.levels is not None
            and not np.isin(t[:, smooth.by], range(len(smooth.levels))).all()
        ):
            raise ValueError("a probe has an unknown level")
    return t


def _require_same_g(schema: Schema, function: Any, t: Floats, expected: Floats) -> None:
    """A manifold is stored by name, and the code behind a name can change."""
    tolerance = _TOLERANCE * (np.ptp(expected) + 1e-6 * np.abs(expected).max())
    if not np.abs(function.evaluate(t)[0] - expected).max() <= tolerance:
        raise PluginError(
            f"Made from its name and options, {schema.manifold!r} does not give the g that "
            "was fitted. Its plugin must be the same as in the fit, and take all that defines it "
            "as options."
        )

"""The files that the command writes."""

import json
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import matplotlib.pyplot as plt

from manifold_plm.cli.reading import Chunk
from manifold_plm.cli.text_files import OPENERS
from manifold_plm.errors import InputError, RowsNeededError
from manifold_plm.files import as_text, require_folder, whole
from manifold_plm.inference.prediction import support
from manifold_plm.model.multinomial import Multinomial
from manifold_plm.model.quantiles import Quantiles
from manifold_plm.model.result import Result

SUMMARY_FORMATS = {".tex": "as_latex", ".md": "as_markdown", ".csv": "as_csv"}
NOT_CSV = (".zip", ".zst", ".tar", ".parquet", ".xlsx", ".xls", ".nc", ".nc4")


def check_targets(targets: Iterable[Path | None], sources: Iterable[Path | None]) -> None:
    """Refuse, before any work, to write over an input or an output, or into no folder."""
    taken = [source for source in sources if source]
    for target in filter(None, targets):
        for other in taken:
            linked = target.exists() and other.exists() and target.samefile(other)
            if linked or target.resolve() == other.resolve():
                raise InputError(f"Writing {target} would overwrite {other}. Choose another name.")
        require_folder(target)
        taken.append(target)


def check_tables(*paths: Path | None) -> None:
    """Refuse a name that promises another kind of file."""
    for path in (path for path in paths if path and path.suffix.lower() in NOT_CSV):
        raise InputError(f"Cannot write {path}: tables are CSV, plain or as .gz, .bz2 or .xz.")


def summary_format(path: Path) -> str:
    """Return the method of a summary that the name of a file asks for."""
    if path.suffix.lower() not in SUMMARY_FORMATS:
        raise InputError(f"--summary takes a .tex, .md or .csv file, not {path}.")
    return SUMMARY_FORMATS[path.suffix.lower()]


def write_summary(summary: Any, path: Path) -> None:
    with whole(path) as draft:
        draft.write_text(getattr(summary, summary_format(path))(), encoding="utf-8")


def write_json(
    result: Result | Quantiles | Multinomial, summary: Any, formula: str, path: Path
) -> None:
    """Write the figures of the summary, unrounded; for several quantiles, a list of them."""
    several = isinstance(result, Quantiles)
    fits: Iterable[Any] = result.values() if isinstance(result, Quantiles) else [result]
    pairs = zip(fits, summary if several else [summary], strict=True)
    build_record = _build_multinomial_record if isinstance(result, Multinomial) else _record
    records = [build_record(*pair, formula) for pair in pairs]
    with whole(path) as draft:
        draft.write_text(
            json.dumps(records if several else records[0], indent=2) + "\n", encoding="utf-8"
        )


def _build_multinomial_record(result: Multinomial, summary: Any, formula: str) -> Any:
    limits, coefficients = result.conf_int(), {}
    for label in result.classes[1:]:
        table = pd.DataFrame({"estimate": result.params[label], "se": result.bse[label]})
        table["p"] = result.pvalues[label]
        coefficients[label] = table.join(limits.loc[label]).to_dict("index") if len(table) else {}
    members = "nobs", "cov_type", "aic", "deviance_explained", "converged"
    record = {
        "formula": formula,
        "family": "multinomial",
        "classes": list(map(_to_json_key, result.classes)),
        "coefficients": coefficients,
        **{name: getattr(result, name) for name in members},
        "notes": summary.notes,
    }
    return _finite(record)


def _record(result: Result, summary: Any, formula: str) -> Any:
    sample, test = result.sample, result.constant_test()
    columns = {"estimate": result.params, "se": result.bse, "p": result.pvalues}
    coefficients = pd.DataFrame(columns).join(result.conf_int())
    record = {
        "formula": formula,
        "method": result.method,
        "family": sample.family,
        "quantile": sample.quantile,
        "nobs": result.nobs,
        "n_dropped": sample.n_dropped,
        "missing": sample.missing,
        "coefficients": coefficients.to_dict("index"),
        "cov_type": result.cov_type,
        "bandwidth": result.bandwidth,
        "scale": result.scale,
        "edf": result.edf,
        "aic": result.aic,
        "deviance_explained": result.deviance_explained,
        "variance_components": result.variance_components.to_dict("index"),
        "constant_test": {"statistic": test.statistic, "p": test.pvalue},
        "terms": {
            name: {"edf": term.edf, "p": term.constant_test().pvalue}
            for name, term in result.terms.items()
        },
        "converged": result.converged,
        "notes": summary.notes,
    }
    return _finite(record)


def write_fitted(result: Result | Quantiles, keys: pd.DataFrame, path: Path) -> None:
    """Write a row for each row of the input; one that was dropped has only its `keys`."""
    table = _fitted(result) if isinstance(result, Result) else _escape_header(result.fittedvalues)
    _write_tables([_prepend_keys(keys, table.reindex(keys.index))], path)


def _fitted(result: Result) -> pd.DataFrame:
    columns = {"fitted": result.fittedvalues, "g": result.g(), "resid": result.resid}
    if result.sample.quantile is None:
        reasons = result.outliers()["reason"].reindex(result.sample.index)
        columns |= {"weight": result.weights, "outlier": reasons.notna(), "reason": reasons}
    return pd.DataFrame(columns)


def write_predictions(
    model: Any, chunks: Iterable[Chunk], path: Path, exclude: Sequence[str] = ()
) -> None:
    """Write each chunk's copied columns, and its predictions without the terms in `exclude`."""
    tables = (
        _prepend_keys(chunk.copied, _predict_table(model, chunk.values, exclude or None))
        for chunk in chunks
    )
    _write_tables(tables, path)


def _prepend_keys(keys: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    for name in {"line", *map(str, table)}.intersection(keys.columns):
        raise InputError(f"Cannot keep {name!r}: the output has such a column. Rename it.")
    escaped = keys.rename(columns=as_text)
    for name in (name for name in escaped.columns if escaped[name].dtype.kind == "O"):
        cells = [as_text(cell) if isinstance(cell, str) else cell for cell in escaped[name]]
        escaped[name] = pd.Series(cells, keys.index, object)
    return pd.concat([escaped, table], axis=1)


def _predict_table(model: Any, new: pd.DataFrame, exclude: Any) -> pd.DataFrame:
    """With limits for the response, or failing that for the prediction, which take the rows."""
    if isinstance(model, Multinomial):
        table = model.predict_mean_interval(new, exclude=exclude)
        limits = (table[side].add_suffix(f" {side}") for side in ("lower", "upper"))
        return _escape_header(pd.concat([table["predicted"], *limits], axis=1))
    if isinstance(model, Quantiles):
        with suppress(RowsNeededError):
            return model.predict_mean_interval(new, exclude=exclude)
        return model.predict(new, exclude=exclude)
    if model._limits is not None:
        return model.predict_interval(new, exclude=exclude)
    with suppress(RowsNeededError):  # a file of format 1 has no covariance of g
        return model.predict_mean_interval(new, exclude=exclude)
    predictor = model._build_predictor(exclude)
    rows = predictor.read_rows(new)
    linear, *remoteness = predictor.evaluate(rows)
    predicted = predictor.link.inverse(linear)
    blank = dict.fromkeys(["se", "bias", "lower", "upper"], np.full(len(predicted), np.nan))
    return rows.table({"predicted": predicted, **blank, **support(*remoteness)})


def _escape_header(table: pd.DataFrame) -> pd.DataFrame:
    """Class labels come from the data, so a spreadsheet must not compute them."""
    return table.rename(columns=lambda name: as_text(str(name)))


def _write_tables(tables: Iterable[pd.DataFrame], path: Path) -> None:
    opener = OPENERS.get(path.suffix.lower(), open)
    with whole(path) as draft, opener(draft, "wt", encoding="utf-8", newline="") as file:
        for number, table in enumerate(tables):
            table.to_csv(file, header=not number)


def plot_format(path: Path) -> str:
    """Return the image format that the name of a file asks for."""
    import manifold_plm.plots  # noqa: F401  (says how to install matplotlib)

    suffix = path.suffix.lower()
    if suffix not in (".png", ".pdf", ".svg", ".jpg"):
        raise InputError(f"--plot takes a .png, .pdf, .svg or .jpg file, not {path}.")
    return suffix[1:]


def write_plot(result: Result | Quantiles, path: Path) -> None:
    """Write the plot of g, without opening a window."""
    plt.switch_backend("agg")
    figure = np.ravel(result.plot())[0].figure
    with whole(path) as draft:
        figure.savefig(draft, dpi=200, format=plot_format(path))
    plt.close(figure)


def _to_json_key(level: Any) -> Any:
    """Return a level that JSON cannot hold, such as a date, as text."""
    return level if isinstance(level, str | int | float) else str(level)


def _finite(value: Any) -> Any:
    """Replace what JSON cannot hold, such as the infinite statistic of an exact fit, by null."""
    if isinstance(value, dict):
        return {_to_json_key(key): _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value

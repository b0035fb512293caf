"""The commands that fit a model and predict from one."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click
import pandas as pd

from manifold_plm.cli import writing
from manifold_plm.cli.reading import Chunk, parse_dates, read_chunks
from manifold_plm.cli.request import Dialect, Request
from manifold_plm.data.columns import is_temporal
from manifold_plm.data.responses import LINKS
from manifold_plm.errors import InputError
from manifold_plm.formula.design import find_date_kinds, list_euclidean_columns
from manifold_plm.formula.language import require_plain
from manifold_plm.formula.parse import (
    EVERY_OTHER,
    ParsedFormula,
    is_builtin,
    names_in,
    parse_formula,
    quote_dotted,
)
from manifold_plm.model.files import load
from manifold_plm.model.fit import METHODS
from manifold_plm.model.fit_formula import fit_formula
from manifold_plm.model.multinomial import Multinomial
from manifold_plm.model.quantiles import Quantiles
from manifold_plm.progress import progress

SOURCE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
TARGET = click.Path(dir_okay=False, writable=True, path_type=Path)
FAMILIES = (*LINKS, "multinomial")
CHUNK_CELLS = 1 << 19
_REMEDY = "If you trust the formula, pass --allow-code to run it as Python."


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else [float(radius) for radius in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number, or several such as 0.5,0.9.") from None


def _encoding(context: click.Context, option: click.Parameter, name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise click.BadParameter(f"{name!r} is unknown. Try cp1252 or utf-16.") from None
    return name


def _dialect_options(command: Any) -> Any:
    """The options that say how a file is written, which reach the command as one `Dialect`."""

    @click.option("--time-format", metavar="FORMAT", help="For other dates, such as %d/%m/%Y.")
    @click.option("--decimal", type=click.Choice([".", ","]), default=".", help="The decimal mark.")
    @click.option(
        "--thousands", type=click.Choice([",", ".", " ", "'"]), help="The thousands mark."
    )
    @click.option("--encoding", default="utf-8", callback=_encoding, help="Such as cp1252.")
    @click.option("--na", multiple=True, metavar="[COLUMN=]CODE", help="Missing value; repeatable.")
    @wraps(command)
    def with_dialect(**options: Any) -> Any:
        dialect = Dialect(**{each.name: options.pop(each.name) for each in fields(Dialect)})
        if dialect.decimal == dialect.thousands:
            raise InputError(
                "--decimal and --thousands must differ, as in --decimal , --thousands ."
            )
        return command(dialect=dialect, **options)

    return with_dialect


@click.command()
@click.argument("file", type=SOURCE)
@click.argument("formula")
@click.option("--method", type=click.Choice(METHODS), default="mm", help="Estimator (default mm).")
@click.option(
    "--family",
    type=click.Choice(FAMILIES),
    default="robust",
    metavar="NAME",
    help=", ".join(FAMILIES),
)
@click.option(
    "--quantile", callback=_numbers, metavar="P[,P...]", help="Fit quantiles, such as 0.9."
)
@click.option("--no-robust", is_flag=True, help="Give every row its full weight.")
@click.option("--bandwidth", callback=_numbers, metavar="H[,H...]", help="One, or one a factor.")
@click.option("--neighbors", type=int, help="Nearest-neighbour weights, for gm and ls.")
@click.option("--weights", metavar="COLUMN", help="Prior weights.")
@click.option("--groups", metavar="COLUMN", help="Clusters of dependent rows.")
@click.option("--time", metavar="COLUMN", help="Numbers or ISO dates, for serial correlation.")
@click.option("--time-block", metavar="LENGTH", help="Stretches for the errors, such as 90D.")
@click.option("--no-time", is_flag=True, help="Never take the order of the rows as time.")
@click.option("--jobs", "n_jobs", type=int, help="Number of threads; -1 for all.")
@click.option("--allow-code", is_flag=True, help="Let the formula run any Python code.")
@click.option("--save", type=TARGET, help="Write the model, for the predict command.")
@click.option("--summary", type=TARGET, help="Write the summary to a .tex, .md or .csv file.")
@click.option("--json", "json_path", type=TARGET, help="Write the summary's figures.")
@click.option("--fitted", type=TARGET, help="Write fitted values and outlier flags as CSV.")
@click.option("--predict", type=SOURCE, help="Predict for this file's rows.")
@click.option("--predictions", type=TARGET, help="Write those predictions as CSV.")
@click.option("--plot", type=TARGET, help="Draw g to a .png, .pdf, .svg or .jpg file.")
@_dialect_options
def fit(
    file: Path,
    formula: str,
    no_time: bool,
    no_robust: bool,
    allow_code: bool,
    save: Path | None,
    summary: Path | None,
    json_path: Path | None,
    fitted: Path | None,
    predict: Path | None,
    predictions: Path | None,
    plot: Path | None,
    dialect: Dialect,
    **options: Any,
) -> None:
    """Fit FORMULA to the table in FILE (- for standard input) and print the summary.

    \b
    manifold-plm fit air.csv "pm10 ~ nox + polar(wind_dir, wind_speed, period=360)"
    """
    if (predict is None) != (predictions is None):
        raise InputError("--predict NEW.csv and --predictions OUT.csv go together.")
    if no_time and options["time"]:
        raise InputError("--time and --no-time contradict each other. Give one of them.")
    if save and options["method"] != "mm":
        raise InputError("--save needs the default method, for gm and ls predict from every row.")
    if options["family"] == "multinomial" and plot:
        raise InputError("--family multinomial has no --plot. Fit one class as binomial for that.")
    writing.check_targets([save, summary, json_path, fitted, predictions, plot], [file, predict])
    writing.check_tables(fitted, predictions)
    if plot:
        writing.plot_format(plot)
    if summary:
        writing.summary_format(summary)
    if (levels := options["quantile"]) and len(levels) == 1:
        options["quantile"] = levels[0]

    table, request, checked = _read_data(file, predict, formula, dialect, allow_code, options)
    if no_time:
        options["time"] = False

    result = fit_formula(checked, table.values, robust=not no_robust, **options)
    click.echo(report := result.summary())
    _say_skipped(request)
    if save:
        result.save(save)
    if summary:
        writing.write_summary(report, summary)
    if json_path:
        writing.write_json(result, report, formula, json_path)
    if fitted:
        writing.write_fitted(result, table.copied, fitted)
    if plot:
        writing.write_plot(result, plot)
    if predict and predictions:
        writing.write_predictions(result, _new_rows(result, predict, (), dialect), predictions)


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("file", type=SOURCE)
@click.option("--output", type=TARGET, required=True, help="Write the predictions as CSV.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy it to the output; repeatable.")
@click.option("--exclude", multiple=True, metavar="TERM", help="Leave this term out; repeatable.")
@_dialect_options
def predict(
    model: Path,
    file: Path,
    output: Path,
    keep: tuple[str, ...],
    exclude: tuple[str, ...],
    dialect: Dialect,
) -> None:
    """Predict for each row of FILE (- for standard input) from a MODEL that fit --save wrote."""
    writing.check_targets([output], [model, file])
    writing.check_tables(output)
    loaded = load(model)
    writing.write_predictions(
        loaded, _new_rows(loaded, file, keep, dialect, exclude), output, exclude
    )
    if (
        not isinstance(loaded, Quantiles | Multinomial)
        and loaded._limits is None
        and loaded._format_1_record is not None
    ):
        click.echo("Note: The limits are blank. A file of format 1 lacks them; fit and save again.")


def _read_data(
    file: Path,
    new: Path | None,
    formula: str,
    dialect: Dialect,
    allow_code: bool,
    options: dict[str, Any],
) -> tuple[Chunk, Request, str]:
    """Return the rows, their request, and the checked formula, with dotted names in backticks."""
    formula = quote_dotted(formula, _could_be_a_column)
    parsed = parse_formula(formula, [EVERY_OTHER])
    if EVERY_OTHER in (names := parsed.names()):
        raise InputError("Name the columns in place of '.': their names identify the header.")
    code = [] if allow_code else [*parsed.responses, *parsed.predictors]
    require_plain(code, names, _REMEDY)
    require_plain([] if allow_code else parsed.options, (), _REMEDY)
    names_read = [name for name in names_in(parsed.predictors) if not is_builtin(name)]
    if new and names_read and str(new) != "-":  # standard input can be read only once
        header_request = Request(dialect, [], copied=names_read, chunk_cells=1)
        with closing(read_chunks(new, header_request)) as chunks:
            next(chunks)
    extras = [options[role] for role in ("weights", "groups", "time") if options[role]]
    kinds = find_date_kinds(parsed)
    if dialect.time_format and options["time"]:
        kinds[options["time"]] = "date"
    labels = [*_labels(parsed), *filter(None, [options["groups"]])]
    labels += [parsed.response.text] * (options["family"] == "multinomial")
    by = [smooth.by for smooth in parsed.smooths if smooth.by]
    terms = [part.text for part in [*parsed.covariates, *by] if part.is_column]
    request = Request(dialect, list(dict.fromkeys(names + extras)), kinds, labels, terms)
    (table,) = read_chunks(file, request)
    # A name that is no column is Python's own.
    require_plain(code, list(map(str, table.values)), _REMEDY)
    if dialect.time_format:
        _parse_date_coordinates(table.values, parsed, dialect.time_format)
    return table, request, formula


def _parse_date_coordinates(data: pd.DataFrame, parsed: ParsedFormula, time_format: str) -> None:
    """Replace each coordinate of ``euclidean`` that is written in `time_format` by dates."""
    for name in data.columns.intersection(list_euclidean_columns(parsed)):
        if data[name].dtype.kind == "O" and not is_temporal(data[name]):
            data[name] = parse_dates(data[name], time_format)
        elif data[name].dtype.kind == "i":
            with suppress(InputError):  # integers are dates only if all match, as for %Y%m%d
                data[name] = parse_dates(data[name], time_format)


def _new_rows(
    model: Any, file: Path, keep: tuple[str, ...], dialect: Dialect, exclude: tuple[str, ...] = ()
) -> Iterator[Chunk]:
    """Read the columns that a model needs, each as what it held in the fit."""
    model = next(iter(model.values())) if isinstance(model, Quantiles) else model
    if isinstance(model, Multinomial):
        predictor = model._exclude_terms(exclude or None)._predictors[0]
    else:
        predictor = model._build_predictor(exclude or None, model._limits is not None)
    design: Any = predictor.design
    if design is None:
        raise InputError(
            "This model was fitted to arrays, so it has no formula that names the columns. "
            "Fit it with fit_formula, or predict from Python."
        )
    names = predictor.list_columns()
    request = Request(dialect, names, design.code.kinds, copied=keep, chunk_cells=CHUNK_CELLS)
    yield from progress(read_chunks(file, request), label="Chunks")
    _say_skipped(request)


def _say_skipped(request: Request) -> None:
    counts = [f"{n} row{'s' * (n > 1)} {kind}" for kind, n in request.skipped.items() if n]
    if counts:
        click.echo(f"\nNote: Skipped {' and '.join(counts)}.")


def _could_be_a_column(dotted: str) -> bool:
    return dotted.partition(".")[0] not in ("np", "contr") and ".dt." not in dotted


def _labels(parsed: ParsedFormula) -> list[str]:
    """The columns that the formula declares to be factors."""
    by = [each.by for each in parsed.smooths if each.by]
    calls = [
        call for part in [*parsed.covariates, *by] if (call := part.call()) and call.name == "C"
    ]
    factors = [part for call in calls for part in call.arguments[:1]]
    factors += [each.by for each in parsed.smooths if each.by and each.is_random]
    return [part.text for part in factors if part.is_column]

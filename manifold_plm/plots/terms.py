"""g, or each of its terms, on a figure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.columns import quote
from manifold_plm.errors import InputError
from manifold_plm.plots.canvas import Panels, label
from manifold_plm.plots.drawing import Drawing, Subject, response_name, term_drawing, whole_drawing
from manifold_plm.plots.effects import Effects
from manifold_plm.plots.panels import Labels, Panel, Style
from manifold_plm.plots.slices import Slicer


def plot_g(subject: Subject, ax: Any = None, **options: Any) -> Any:
    """Draw a model, as `Model.plot` describes."""
    return plot_quantiles([subject], ax, **options)


def plot_quantiles(
    subjects: Sequence[Subject],
    ax: Any = None,
    *,
    at: Any = None,
    link: bool = False,
    what: str = "estimate",
    **style: Any,
) -> Any:
    """Draw the models of some quantiles together, with the options of `plot_g`."""
    subjects = [subject.select(what) for subject in subjects]
    schema, looks = subjects[0].schema, Style(**style)
    if not schema.is_sum:
        zero = isinstance(at, int | float) and at == 0
        given = {} if zero else _as_dict(at)
        of_x = None if zero else given
        name = response_name(subjects, link)
        drawings = [whole_drawing(each, name, of_x, link) for each in subjects]
        drawings = drawings if what == "se" else _uncrossed(drawings)
        return _draw(
            [_panel(subjects[0], _by_quantile(subjects, drawings), given, looks, True)], ax
        )[0]
    if looks.limits is not None:
        raise InputError("The terms have axes of their own. Give limits to terms[name].plot().")
    numbers = range(len(schema.smooths))
    if ax is not None and np.size(ax) != len(numbers):
        raise InputError(f"The sum needs {len(numbers)} axes, one for each term.")
    return _draw_terms(subjects, numbers, ax, at, looks).view(Panels)


def plot_term(
    subject: Subject,
    number: int,
    ax: Any = None,
    *,
    at: Any = None,
    link: bool = True,
    what: str = "estimate",
    **style: Any,
) -> Any:
    """Draw one centred term, which is on the scale of the link whatever `link` says."""
    return _draw_terms([subject.select(what)], [number], ax, at, Style(**style))[0]


def _draw_terms(
    subjects: Sequence[Subject], numbers: Sequence[int], ax: Any, at: Any, style: Style
) -> Any:
    schema, given = subjects[0].schema, _as_dict(at)
    known = {schema.t_names[j] for number in numbers for j in schema.smooths[number].columns}
    if unknown := [name for name in given if name not in known]:
        raise InputError(
            f"Terms are drawn centred, which no covariate changes, so at cannot take "
            f"{quote(unknown)}. It can hold a coordinate of a product at some values."
        )
    axes = _draw([_term(subjects, number, given, style) for number in numbers], ax)
    for own, number in zip(axes, numbers, strict=True):
        smooth, outline = schema.smooths[number], subjects[0].outlines[number]
        notes = [smooth.name] if len(numbers) > 1 else []
        shown, count = len(outline.largest), np.count_nonzero(outline.counts)
        if smooth.manifold is not None and shown < count:
            notes.append(f"the {shown} commonest of {count} levels")
        label(own, title=": ".join(notes))
    return axes


def _term(
    subjects: Sequence[Subject], number: int, at: Mapping[str, Any], style: Style
) -> Panel | Effects:
    schema = subjects[0].schema
    smooth = schema.smooths[number]
    if smooth.manifold is None:
        return Effects(subjects, number, style)
    at = {name: at[name] for j in smooth.columns if (name := schema.t_names[j]) in at}
    drawings: dict[Labels, Drawing] = {}
    factor, response = schema.t_names[smooth.reads[-1]], response_name(subjects, link=True)
    for code in [None] if smooth.levels is None else subjects[0].outlines[number].largest:
        level = () if code is None or not smooth.levels else (f"{factor} = {smooth.levels[code]}",)
        own = [term_drawing(each, response, number, code) for each in subjects]
        if len(own) > 1:  # each level is centred apart, so no residuals belong to all
            own = [replace(each, rows=None) for each in own]
        drawings |= {(*key, *level): each for key, each in _by_quantile(subjects, own).items()}
    is_ordered = len(subjects) > 1 or smooth.levels is None
    return _panel(subjects[0], drawings, at, style, is_ordered)


def _panel(
    subject: Subject,
    drawings: dict[Labels, Drawing],
    at: Mapping[str, Any],
    style: Style,
    ordered: bool,
) -> Panel:
    slicer = Slicer(list(drawings.values()), at)
    cut = {(*a, *b): piece for a, each in drawings.items() for b, piece in slicer(each).items()}
    return Panel(cut, style, ordered, subject.date_names)


def _by_quantile(subjects: Sequence[Subject], drawings: list[Drawing]) -> dict[Labels, Drawing]:
    """Name the drawings of several quantiles. The one nearest the median shows the rows."""
    if len(subjects) == 1:
        return {(): drawings[0]}
    levels = np.array([each.schema.quantile for each in subjects])
    middle = np.abs(levels - 0.5).argmin()
    return {
        (f"quantile = {level:g}",): each if k == middle else replace(each, rows=None)
        for k, (level, each) in enumerate(zip(levels, drawings, strict=True))
    }


def _uncrossed(drawings: list[Drawing]) -> list[Drawing]:
    """Sort the quantiles at each point, as their predictions are."""

    def evaluate(k: int, t: Floats) -> tuple[Floats, Floats]:
        values, remoteness = zip(*(each.evaluate(t) for each in drawings), strict=True)
        return np.sort(values, axis=0)[k], remoteness[k]

    return [replace(each, evaluate=partial(evaluate, k)) for k, each in enumerate(drawings)]


def _draw(panels: Sequence[Panel | Effects], ax: Any) -> Any:
    axes = _new_axes(panels) if ax is None else np.ravel(ax)
    if len(axes) != len(panels):
        raise InputError("One term is drawn on one set of axes, which small multiples divide.")
    for panel, own in zip(panels, axes, strict=True):
        panel.draw(own)
    return axes


def _new_axes(panels: Sequence[Panel | Effects]) -> Any:
    """Two panels to a row, and a whole row for small multiples."""
    rows: list[list[Panel | Effects]] = []
    for panel in panels:
        if rows and len(rows[-1]) == 1 and not (panel.is_divided or rows[-1][0].is_divided):
            rows[-1].append(panel)
        else:
            rows.append([panel])
    shrink = [1.0 if len(panels) == 1 or row[0].is_divided else 0.85 for row in rows]
    sizes = [
        k * np.array([panel.size for panel in row]) for k, row in zip(shrink, rows, strict=True)
    ]
    width, heights = max(each[:, 0].sum() for each in sizes), [each[:, 1].max() for each in sizes]
    figure = plt.figure(figsize=(width, sum(heights)), layout="constrained")
    page, axes = figure.add_gridspec(len(rows), 1, height_ratios=heights, hspace=0.04), []
    for k, (row, size) in enumerate(zip(rows, sizes, strict=True)):
        spare = max(width - size[:, 0].sum(), 0) / 2 if len(row) == 1 else 0
        widths = [spare, *size[:, 0], spare] if spare > 0.5 else list(size[:, 0])
        cells = page[k].subgridspec(1, len(widths), width_ratios=widths, wspace=0.06)
        for j, panel in enumerate(row, int(spare > 0.5)):
            axes.append(figure.add_subplot(cells[j], projection=panel.projection))
    return np.array(axes)


def _as_dict(at: Any) -> dict[str, Any]:
    if at is not None and not hasattr(at, "items"):
        raise InputError(f"at takes a dict from the names of columns to values, not {at!r}.")
    return {} if at is None else dict(at.items())

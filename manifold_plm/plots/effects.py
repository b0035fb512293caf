"""Random effects with their intervals, from the least to the greatest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from manifold_plm.plots.canvas import SIZE, label, legend, name_ticks, shade
from manifold_plm.plots.drawing import Subject, response_name, term_function
from manifold_plm.plots.panels import Style

MOST_NAMED = 30  # levels along an axis


@dataclass(frozen=True)
class Effects:
    """The panel of a random term, in one model or in one for each quantile."""

    subjects: Sequence[Subject]
    number: int
    style: Style

    size, projection, is_divided = SIZE, None, False

    def draw(self, ax: Any) -> None:
        subjects, number, alpha = self.subjects, self.number, self.style.alpha
        schema, several = subjects[0].schema, len(subjects) > 1
        smooth, codes = schema.smooths[number], np.flatnonzero(subjects[0].outlines[number].counts)
        t = np.full((len(codes), len(schema.t_names)), smooth.origin + 1)  # gives slopes
        t[:, smooth.by] = codes
        effects = np.array([term_function(each, number).evaluate(t)[0] for each in subjects])
        order, named = np.argsort(effects.mean(axis=0)), len(codes) <= MOST_NAMED
        if subjects[0].shows_errors:
            bands = (each.compute_band for each in subjects if each.compute_band)
            effects = np.array([band(t, alpha, term_name=smooth.name)["se"] for band in bands])
        colours = self.style.line_colours(len(subjects), ordered=True)
        for k, (subject, own) in enumerate(zip(subjects, effects[:, order], strict=True)):
            ranks = np.arange(len(codes)) + 0.5 * ((k + 0.5) / len(subjects) - 0.5)
            name = f"quantile = {subject.schema.quantile}" if several else None
            ax.plot(ranks, own, "o" if named else ".", color=colours[k], label=name)
            if subject.compute_band is None or not self.style.band or subject.shows_errors:
                continue
            band = subject.compute_band(t[order], alpha, term_name=smooth.name)
            ends = band["lower"], band["upper"]
            text = None if several else f"{100 * (1 - alpha):g}% interval"
            if named:
                ax.vlines(ranks, *ends, color=colours[k], label=text)
            else:
                shade(ax, ranks, own, *ends, alpha=0.3, step="mid", color=colours[k], label=text)
        ax.axhline(0, color="0.7", lw=1, zorder=1)
        legend(ax, beside=several)
        factor = schema.t_names[smooth.reads[-1]]
        if named and smooth.levels:
            names = [str(smooth.levels[code]) for code in codes[order]]
            name_ticks(ax, names)
        title = f"effect on {response_name(subjects, link=True)}"
        if smooth.columns:
            title = f"departure from the slope in {schema.t_names[smooth.columns[0]]}"
        title = f"standard error of {title}" if subjects[0].shows_errors else title
        label(ax, factor if named else f"{factor}, ranked by its effect", title)

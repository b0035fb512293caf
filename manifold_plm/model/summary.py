"""The summary of a fit: as text, HTML, Markdown, LaTeX and CSV."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.files import as_text

WIDTH = 88
RATIO_LIMITS = ("ratio lower", "ratio upper")  # the last columns under a link, after the ratio
LONGEST_LABEL = 24  # of a fact; a longer one gets a line of its own
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: "{" + sign + "}" for sign in "[]*"},  # after \\ they would be its argument
    **{sign: f"${sign}$" for sign in "<>|"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"β": r"$\beta$", "ĝ": r"$\hat g$", "η": r"$\eta$", "`": r"\textasciigrave{}"},
}


@dataclass(frozen=True, repr=False)
class Summary:
    """A fit at a glance. Print it, let a notebook display it, or export it.

    Attributes
    ----------
    title : str
    facts : dict of str to str
        The lines above the coefficients.
    coefficients : pandas.DataFrame
        Estimates, standard errors, tests and confidence limits, unrounded.
    notes : tuple of str
        What the reader should know before trusting the numbers.
    terms : pandas.DataFrame or None
        For a sum, each smooth term's degrees of freedom, bandwidth and test of being constant.
    """

    title: str
    facts: dict[str, str]
    coefficients: pd.DataFrame
    notes: tuple[str, ...]
    terms: pd.DataFrame | None = None

    def __repr__(self) -> str:
        margin = _margin(list(self.facts), LONGEST_LABEL) + 2
        facts = [
            _beside(name, _wrap(text, " " * margin), margin) for name, text in self.facts.items()
        ]
        parts = [self.title, "\n".join(facts), *map(_as_text, self._rounded())]
        return "\n\n".join(parts + [_wrap(note, "Note: ") for note in self.notes])

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        facts = "".join(
            f"<tr><th {left}>{html.escape(name)}</th><td {left}>{html.escape(text)}</td></tr>"
            for name, text in self.facts.items()
        )
        tables = "".join(table.to_html(border=0) for table in self._rounded())
        notes = "".join(f"<p><b>Note:</b> {html.escape(note)}</p>" for note in self.notes)
        # The classes stop MathJax from reading a pair of $ in column names as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{html.escape(self.title)}</b></p><table>{facts}</table>{tables}{notes}</div>"
        )

    def as_markdown(self) -> str:
        """Return the summary as Markdown with pipe tables."""
        facts = (f"- {_markdown(name)}: {_markdown(text)}" for name, text in self.facts.items())
        parts = [f"**{_markdown(self.title)}**", "\n".join(facts)]
        for table in self._rounded():
            header, *rows = (f"| {' | '.join(map(_markdown, row))} |" for row in _cells(table))
            parts.append("\n".join([header, "|---|" + "--:|" * table.shape[1], *rows]))
        return "\n\n".join(parts + [f"Note: {_markdown(note)}" for note in self.notes]) + "\n"

    def as_latex(self) -> str:
        """Return the summary as LaTeX, for a document that loads the package booktabs."""

        def tabular(columns: str, lines: list[str]) -> str:
            body = "\n".join([r"\toprule", *lines, r"\bottomrule"])
            return f"\\noindent\\begin{{tabular}}{{{columns}}}\n{body}\n\\end{{tabular}}"

        def line(cells: Any) -> str:
            return " & ".join(map(_latex, cells)) + r" \\"

        facts = tabular(r"p{0.28\linewidth}p{0.64\linewidth}", list(map(line, self.facts.items())))
        parts = [rf"\noindent\textbf{{{_latex(self.title)}}}", facts]
        for table in self._rounded():
            header, *rows = map(line, _cells(table))
            parts.append(tabular("l" + "r" * table.shape[1], [header, r"\midrule", *rows]))
        parts += [rf"\noindent Note: {_latex(note)}" for note in self.notes]
        return "\n\n\\medskip\n".join(parts) + "\n"

    def as_csv(self) -> str:
        """Return the summary as CSV, unrounded, with a blank row between its parts."""
        tables = [self.coefficients] if len(self.coefficients) else []
        if self.terms is not None:
            radii = self.terms["bandwidth"].map(lambda each: _radii(each, str))
            tables.append(self.terms.assign(bandwidth=radii))
        notes = [["Note", note] for note in self.notes]
        parts: list[Any] = [[[self.title], *self.facts.items()], *map(_cells, tables), notes]
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        for part in filter(None, parts):
            writer.writerows([*([as_text(str(cell)) for cell in row] for row in part), []])
        return text.getvalue()[:-1]

    def _rounded(self) -> Iterator[pd.DataFrame]:
        styles: dict[Any, Callable[[Any], str]] = {
            "t": lambda t: f"{t:.2f}" if abs(t) < 1e5 else f"{t:.2g}",
            "P>|t|": pvalue,
            "edf": "{:.1f}".format,
            "bandwidth": lambda each: _radii(each, number),
            "unit": str,
            "P(constant)": "{:.3f}".format,
        }
        coefficients, ratios = self.coefficients, None
        if RATIO_LIMITS[0] in coefficients and len(coefficients):
            coefficients, ratios = coefficients.iloc[:, :-3], coefficients.iloc[:, -3:]
            ratios = ratios.apply(_format_ratios, axis=1)
            ratios.columns = pd.Index([ratios.columns[0], *coefficients.columns[-2:]])
        for table in (coefficients, ratios, self.terms):
            if table is ratios is not None:
                yield ratios
            elif table is not None and len(table):
                yield pd.DataFrame({k: v.map(styles.get(k, number)) for k, v in table.items()})


class Summaries(tuple[Summary, ...]):
    """Several summaries, shown and exported one after another."""

    def __repr__(self) -> str:
        return "\n\n\n".join(map(repr, self))

    def _repr_html_(self) -> str:
        return "".join(each._repr_html_() for each in self)

    def as_markdown(self) -> str:
        """As `Summary.as_markdown`."""
        return "\n".join(each.as_markdown() for each in self)

    def as_latex(self) -> str:
        """As `Summary.as_latex`."""
        return "\n\\bigskip\n".join(each.as_latex() for each in self)

    def as_csv(self) -> str:
        """As `Summary.as_csv`."""
        return "\n".join(each.as_csv() for each in self)


def number(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:#.4g}"


def _format_ratios(ratios: pd.Series) -> pd.Series:
    """Format a ratio and its limits with three digits of their distance from one."""
    distance = (ratios - 1).abs().max()
    if not 0 < distance < 0.1:
        return ratios.map(number)
    return ratios.map(f"{{:.{min(2 - int(np.floor(np.log10(distance))), 12)}f}}".format)


def pvalue(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _radii(bandwidth: Any, style: Callable[[float], str]) -> str:
    if bandwidth is None or isinstance(bandwidth, dict):
        return "by level" if bandwidth else ""
    return ", ".join(map(style, np.atleast_1d(bandwidth).tolist()))


def _cells(table: pd.DataFrame) -> list[list[Any]]:
    return [["", *table.columns], *map(list, table.itertuples())]


def _as_text(table: pd.DataFrame) -> str:
    rows = _cells(table)
    widths = [max(9, *map(len, column)) + 1 for column in list(zip(*rows, strict=True))[1:]]
    margin = _margin([row[0] for row in rows], max(WIDTH - sum(widths), 0))
    lines = (" " * margin + "".join(map(str.rjust, row[1:], widths, strict=True)) for row in rows)
    return "\n".join(_beside(row[0], line, margin) for row, line in zip(rows, lines, strict=True))


def _margin(names: list[str], most: int) -> int:
    return max(len(name) for name in names if len(name) <= most)


def _beside(name: str, indented: str, margin: int) -> str:
    """Write a name into the margin of some text, or above the text if it is too long for that."""
    name = " ".join(name.splitlines())
    if len(name) <= margin and (len(name) < margin or indented[margin] == " "):
        return name.ljust(margin) + indented[margin:]
    return f"{textwrap.fill(name, WIDTH)}\n{indented}"


def _wrap(text: str, label: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=label, subsequent_indent=" " * len(label))


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.split()))


def _latex(text: str) -> str:
    if re.fullmatch(r"-\d[\d.e+-]*", text):
        return f"$-${text[1:]}"
    return " ".join(text.split()).translate(str.maketrans(_LATEX))

"""What is drawn: a function on a manifold, and over it, if they are at hand, the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.responses import IDENTITY, LINKS, LOG, LOGIT
from manifold_plm.data.sample import Schema
from manifold_plm.errors import InputError
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.derived import compute_link_slopes
from manifold_plm.inference.outline import Outline
from manifold_plm.inference.parts import parts_of
from manifold_plm.plots.canvas import downweighted
from manifold_plm.terms.function import FittedFunction


@dataclass(frozen=True)
class Subject:
    """A model, as the plots of g see it.

    Attributes
    ----------
    outlines : tuple of Outline
        One for each smooth term.
    covariates : callable
        From the values of some covariates to a row of x and its offset, with the others typical.
    fit : Analysis or None
        The rows.
    compute_band : callable or None
        `Model._compute_band`, if the model has bands.
    date_names : frozenset of str
        The columns that held dates, which t holds as days since 1970.
    shows_errors : bool
        Whether to draw standard errors in place of estimates.
    """

    schema: Schema
    beta: Floats
    g_hat: FittedFunction
    outlines: tuple[Outline, ...]
    covariates: Callable[[Mapping[str, Any]], tuple[Floats, float]]
    fit: Analysis | None
    compute_band: Callable[..., dict[str, Any]] | None
    date_names: frozenset[str] = frozenset()
    shows_errors: bool = False

    def select(self, what: Any) -> Subject:
        """Return the subject for the option `what` of `Model.plot`."""
        if not isinstance(what, str) or what not in ("estimate", "se"):
            raise InputError(f'what must be "estimate" or "se", not {what!r}.')
        if what == "se" and self.compute_band is None:
            raise InputError('This model has no standard errors of g. Fit it with method="mm".')
        return replace(self, shows_errors=what == "se")


@dataclass(frozen=True)
class Rows:
    """The rows behind a function.

    Attributes
    ----------
    t, partial : ndarray
        Their points, and the function there plus their residuals.
    flagged, isolated : ndarray
        Which have little weight, and which no neighbour.
    binned : bool
        Whether the residuals say something only when averaged, as those of a 0 or a 1 do.
    has_residuals : bool
        Whether `partial` is on the scale of what is drawn.
    """

    t: Floats
    partial: Floats
    flagged: Mask
    isolated: Mask
    binned: bool = False
    has_residuals: bool = True

    def take(self, rows: Any) -> Rows:
        each = (self.t, self.partial, self.flagged, self.isolated)
        t, partial, flagged, isolated = (part[rows] for part in each)
        return replace(self, t=t, partial=partial, flagged=flagged, isolated=isolated)


@dataclass(frozen=True)
class Drawing:
    """A function on a manifold.

    Attributes
    ----------
    title : str
        What its values are.
    outline : ndarray
        Points that show where the data lie.
    evaluate : callable
        From points to values and remoteness.
    rows : Rows or None
    band : callable or None
        From points and α to the lower and upper limits of a pointwise band.
    """

    title: str
    manifold: Manifold
    t_names: Sequence[str]
    outline: Floats
    evaluate: Callable[[Floats], tuple[Floats, Floats]]
    rows: Rows | None = None
    band: Callable[[Floats, float], tuple[Floats, Floats]] | None = None


def whole_drawing(subject: Subject, name: str, at: Mapping[str, Any] | None, link: bool) -> Drawing:
    """The prediction of `name` over the manifold of a single term; if `at` is None, at x = 0."""
    schema, fit, own = subject.schema, subject.fit, LINKS[subject.schema.family]
    x, offset = (np.zeros(len(subject.beta)), 0.0) if at is None else subject.covariates(at)
    level, scale = x @ subject.beta + offset, IDENTITY if link else own
    inverse = scale.inverse

    def evaluate(t: Floats) -> tuple[Floats, Floats]:
        g, remoteness = subject.g_hat.evaluate(t)
        return inverse(level + g), remoteness

    def compute_band(t: Floats, alpha: float = 0.05) -> dict[str, Any]:
        assert subject.compute_band is not None
        columns = subject.compute_band(t, alpha, x=np.tile(x, (len(t), 1)))
        columns["se"] = columns["se"] * compute_link_slopes(scale, inverse(level + columns["g"]))
        return columns | {side: inverse(level + columns[side]) for side in ("lower", "upper")}

    title = name
    if at is None:
        title += " at x = 0" if schema.x_names else ""
    elif given := [f"{key} = {short(at[key])}" for key in at if key not in schema.t_names]:
        title += f" at {', '.join(given)}"
    elif schema.x_names or offset:
        title += " at typical covariates"
    surface = title, schema.manifold, schema.t_names, subject.outlines[0].points, evaluate
    if fit is None:
        return _add_band(Drawing(*surface), subject, compute_band)
    middle = inverse(level + fit.estimate.g)
    if link or own is IDENTITY:
        partial = middle + link_residuals(fit)
    else:  # under a log link, a covariate multiplies y
        partial = middle * fit.sample.y / fit.fitted if own is LOG else middle + fit.resid
    rows = Rows(fit.sample.t, partial, downweighted(fit), fit.estimate.isolated, own is LOGIT)
    return _add_band(Drawing(*surface, rows), subject, compute_band)


def term_drawing(subject: Subject, name: str, number: int, code: int | None = None) -> Drawing:
    """A centred term at one level of its factor; or its coefficient, if a number multiplies it."""
    schema, fit, outline = subject.schema, subject.fit, subject.outlines[number]
    smooth, function = schema.smooths[number], term_function(subject, number)
    assert smooth.manifold is not None

    def whole(points: Floats) -> Floats:
        by = smooth.origin + 1 if code is None else code
        t = np.full((len(points), len(schema.t_names)), by, float)
        t[:, smooth.columns] = points
        return t

    def evaluate(points: Floats) -> tuple[Floats, Floats]:
        values, remoteness = function.evaluate(whole(points))
        return values - outline.mean, remoteness

    def compute_band(points: Floats, alpha: float = 0.05) -> dict[str, Any]:
        assert subject.compute_band is not None
        return subject.compute_band(whole(points), alpha, term_name=smooth.name)

    title = f"effect on {name}"
    if smooth.varies:
        title = f"slope of {name} in {schema.t_names[smooth.reads[-1]]}"
    names = [schema.t_names[j] for j in smooth.columns]
    surface = title, smooth.manifold, names, outline.points[outline.codes == (code or 0)], evaluate
    if fit is None:
        return _add_band(Drawing(*surface), subject, compute_band)
    part, t = parts_of(fit)[number], fit.sample.t

    values, resid = part.values, link_residuals(fit)
    if smooth.varies:  # a row says the more of the coefficient, the larger its multiplier is
        z = smooth.multiplier(t) * (fit.estimate.design_weights > 0)
        values, resid = evaluate(smooth.points(t))[0], resid * z / np.mean(z * z)
    binned = LINKS[schema.family] is LOGIT
    rows = Rows(smooth.points(t), values + resid, downweighted(fit), fit.estimate.isolated, binned)
    rows = rows if code is None else rows.take(t[:, smooth.by] == code)
    return _add_band(Drawing(*surface, rows), subject, compute_band)


def _add_band(drawing: Drawing, subject: Subject, compute_band: Callable[..., Any]) -> Drawing:
    """Give `drawing` the limits from `compute_band`, or make it one of the standard errors."""
    if subject.shows_errors:
        title = f"standard error of {drawing.title}"
        get_errors = itemgetter("se", "remoteness")
        rows = drawing.rows and replace(drawing.rows, has_residuals=False)
        return replace(
            drawing, title=title, evaluate=lambda t: get_errors(compute_band(t)), rows=rows
        )
    if subject.compute_band is None:
        return drawing
    return replace(drawing, band=lambda *call: itemgetter("lower", "upper")(compute_band(*call)))


def term_function(subject: Subject, number: int) -> FittedFunction:
    """One term, before it is centred."""
    return subject.g_hat.select_term(subject.schema.smooths[number].name)


def link_residuals(fit: Analysis) -> Floats:
    """Residuals on the scale of the linear predictor."""
    return fit.resid if fit.sample.link is IDENTITY else fit.estimate.resid


def response_name(subjects: Sequence[Subject], link: bool) -> str:
    """What the model predicts, on the scale of y or of its link."""
    schema = subjects[0].schema
    own = LINKS[schema.family]
    if schema.quantile is not None and len(subjects) == 1:
        return f"{schema.quantile:g} quantile of {schema.y_name}"
    if own is LOGIT:
        return f"{'log odds' if link else 'probability'} of {schema.y_name}"
    return f"log {schema.y_name}" if link and own is LOG else schema.y_name


def short(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)

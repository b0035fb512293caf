"""What the summary says of a fit."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from manifold_plm.data.columns import listed
from manifold_plm.data.responses import LINKS, LOG
from manifold_plm.data.sample import Schema
from manifold_plm.data.smooths import Smooth
from manifold_plm.errors import InputError
from manifold_plm.geometry.capabilities import distance_unit
from manifold_plm.geometry.protocol import factors_of
from manifold_plm.inference.covariance import Covariance
from manifold_plm.inference.levels import confidence_limits
from manifold_plm.inference.losses import choose_loss, compute_losses
from manifold_plm.inference.resample import on_scale_of_y
from manifold_plm.inference.variance_components import compute_variance_components
from manifold_plm.inference.wald import term_tests
from manifold_plm.model.notes import notes
from manifold_plm.model.summary import RATIO_LIMITS, Summary, number, pvalue
lazy from manifold_plm.model.result import Result

METHOD_TITLES = {
    "mm": "Robust partly linear fit (mm)",
    "gm": "Robust partly linear fit (gm, Henry and Rodriguez)",
    "ls": "Least-squares partly linear fit (ls)",
}
FAMILY_TITLES = {
    "gaussian": "Partly linear fit of the mean (gaussian)",
    "binomial": "Partly linear fit of the probability (binomial, logit link)",
}
COV_TITLES = {
    "sandwich": "sandwich, for independent rows",
    "theorem": "normal limit, for independent rows of equal variance",
    "cluster": "clustered, {} groups",
    "serial": "robust to serial correlation",
    "two-way": "clustered, {} groups, and robust to serial correlation",
}
TIME_TITLES: dict[str | None, str] = {
    "index": ", taking the date index as time",
    "rows": ", taking the row order as time",
}


def build_summary(result: Result, alpha: float, cov_type: str | None) -> Summary:
    sample, covariance = result.sample, result._analysis.covariance(cov_type)
    coefficients = coefficient_table(result.params, sample.family, covariance, alpha)
    facts = {
        "Response": sample.y_name,
        **({} if sample.is_sum else {"Smooth term": _smooth_term(result)}),
        "Rows": _describe_rows(result),
        **({} if sample.is_sum else {"Bandwidth": _describe_bandwidth(result)}),
        "Degrees of freedom": f"{result.edf:.1f} for g, {result.df_resid:.1f} residual",
        **_describe_spread(result),
    }
    if result.method != "ls" and sample.resists_outliers:
        facts["Downweighted"] = _describe_downweighting(result)
    if sample.x_names:
        facts["Standard errors"] = _describe_errors(result, covariance.kind)
    if sample.is_sum:
        with suppress(InputError):  # too few rows or groups to hold any out
            facts["Held-out error"] = _held_out(result)
    else:
        facts["Test of constant g"] = str(result.constant_test())
    if any(smooth.is_random for smooth in sample.smooths):
        for name, std, lower, upper in compute_variance_components(result._analysis).itertuples():
            facts[f"SD of {name}"] = f"{number(std)} (95%: {number(lower)} to {number(upper)})"
    facts.update(_factor_tests(result, covariance))
    remarks = tuple(notes(result._analysis, covariance))
    return Summary(_format_title(result), facts, coefficients, remarks, term_table(result))


def coefficient_table(beta: pd.Series, family: str, covariance: Any, alpha: float) -> pd.DataFrame:
    limits = confidence_limits(beta.to_numpy(), covariance.matrix, covariance.df, alpha)
    errors = np.sqrt(np.diag(covariance.matrix))
    t = (beta / errors).fillna(0.0)  # an exact fit can give 0 / 0
    table = pd.DataFrame(
        {
            "coef": beta,
            "std err": errors,
            "t": t,
            "P>|t|": 2 * special.stdtr(covariance.df, -t.abs()),
            f"[{alpha / 2:g}": limits[:, 0],
            f"{1 - alpha / 2:g}]": limits[:, 1],
        }
    )
    if ratio := LINKS[family].ratio:
        table[[ratio, *RATIO_LIMITS]] = LOG.inverse(np.column_stack([beta, limits]))
    return table


def term_table(model: Any) -> pd.DataFrame | None:
    if not model.schema.is_sum:
        return None
    rows = []
    for term, smooth in zip(model.terms.values(), model.schema.smooths, strict=True):
        own = term.bandwidth
        own = next(iter(own.values()), None) if isinstance(own, dict) else own
        units = ", ".join(_units(smooth, model.schema, own))
        rows.append([term.edf, term.bandwidth, units, term.constant_test().pvalue])
    names = ["edf", "bandwidth", "unit", "P(constant)"]
    table = pd.DataFrame(rows, list(model.terms), names, object)
    return table.astype({"edf": float, "P(constant)": float})


def _units(smooth: Smooth, schema: Schema, bandwidth: Any) -> list[str]:
    """The unit of each of a term's radii."""
    if smooth.manifold is None or bandwidth is None:
        return []
    names = [schema.t_names[j] for j in smooth.columns]
    parts = factors_of(smooth.manifold) if np.ndim(bandwidth) else [(smooth.manifold, slice(None))]
    return [distance_unit(factor, names[own]) for factor, own in parts]


def _format_title(result: Result) -> str:
    if (level := result.sample.quantile) is not None:
        return f"Partly linear fit of the {level:g} quantile"
    if result.sample.link is LOG:
        kind = "Robust partly" if result.sample.robust else "Partly"
        return f"{kind} linear fit of the mean ({result.sample.family}, log link)"
    return FAMILY_TITLES.get(result.sample.family, METHOD_TITLES[result.method])


def _describe_spread(result: Result) -> dict[str, str]:
    sample = result.sample
    if (distribution := result.estimate.distribution) is not None:
        return {"Variance": distribution.format_variance()}
    if sample.quantile is not None:
        return {"Below the fit": f"{np.mean(result.resid < 0):.1%} of the rows"}
    return {"Residual scale": number(result.scale)} if sample.additive else {}


def _held_out(result: Result) -> str:
    fit = result._analysis
    sample, weights = fit.sample, fit.estimate.design_weights
    y, level, loss = sample.y, sample.quantile, choose_loss([sample])
    offset = sample.link.inverse(np.broadcast_to(sample.offset, len(y)))
    if loss in ("absolute", "pinball"):
        constant = offset + np.quantile(y - offset, level or 0.5)
    elif sample.link is LOG:
        constant = offset * (weights @ y) / (weights @ offset)
    else:
        offset = offset * sample.additive
        constant = offset + np.average(y - offset, weights=weights)
    name = {"absolute": "mean absolute", "pinball": "pinball"}.get(loss, "root mean squared")
    name = "Brier score" if sample.family == "binomial" else name
    loss = "squared" if loss == "deviance" else loss
    both = on_scale_of_y(sample, fit.estimate, fit.held_out_resid), y - constant
    ours, flat = (float(np.average(compute_losses(sample, e, loss), weights=weights)) for e in both)
    if name == "root mean squared":
        ours, flat = np.sqrt([ours, flat])
    how = "single rows" if fit.dependence.independent else "five folds of whole blocks"
    return f"{number(ours)} {name} ({how}); a constant has {number(flat)}"


def _smooth_term(result: Result) -> str:
    manifold = result.sample.manifold
    has_repr = type(manifold).__repr__ is not object.__repr__
    name = repr(manifold) if has_repr else type(manifold).__name__
    return f"g({listed(result.sample.t_names)}) on {name}"


def _describe_rows(result: Result) -> str:
    sample = result.sample
    text = f"{result.nobs:,} used"
    if sample.n_dropped:
        causes = ", ".join(f"{name}: {count:,}" for name, count in sample.missing.items() if count)
        text += f", {sample.n_dropped:,} dropped ({causes})"
    return text + (", with prior weights" if np.ptp(sample.weights) else "")


def _describe_bandwidth(result: Result) -> str:
    how = " (chosen by REML)" if result.method == "mm" else " (cross-validated)"
    how = " (given)" if result.estimate.is_bandwidth_given else how
    if (edf := result.schema.smooths[0].edf) is not None:
        return f"none, since edf={edf:g} was given"
    if result.bandwidth is None and result.neighbors is None:
        return "none, since t never varies"
    if result.bandwidth is None:
        return f"{result.neighbors} nearest neighbours{how}"
    units = _units(result.schema.smooths[0], result.schema, result.bandwidth)
    radii = zip(np.atleast_1d(result.bandwidth), units, strict=True)
    return "; ".join(f"{number(radius)} {unit}" for radius, unit in radii) + how


def _describe_downweighting(result: Result) -> str:
    fit = result.estimate
    x_cause = "an imputed x" if fit.wrong_x else "leverage in x"
    counts = {
        "their response": np.count_nonzero((fit.weights < 0.5) & (fit.design_weights > 0)),
        x_cause: np.count_nonzero(fit.design_weights < 0.5 * result.sample.weights),
    }
    causes = [f"{n:,} ({n / result.nobs:.1%}) for {cause}" for cause, n in counts.items() if n]
    return f"rows below half weight: {', '.join(causes) or 'none'}"


def _describe_errors(result: Result, kind: str) -> str:
    sample = result.sample
    text = COV_TITLES[kind].format(0 if sample.groups is None else sample.groups.max() + 1)
    if kind in ("serial", "two-way"):
        text += TIME_TITLES.get(sample.time_source, "")
        text += ", in stretches of the given length" if sample.time_block else ""
    return text


def _factor_tests(result: Result, covariance: Covariance) -> dict[str, str]:
    factors = {name: at for name, at in result.sample.terms.items() if len(at) > 1}
    tests = term_tests(replace(result.sample, terms=factors), covariance)
    return {
        f"Test of {name}": "too few independent blocks"
        if np.isnan(f)
        else f"F({q:.0f}, {df:.0f}) = {number(f)}, p {'' if p < 0.001 else '= '}{pvalue(p)}"
        for name, f, q, df, p in tests.itertuples()
    }

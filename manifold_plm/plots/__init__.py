"""Plots of a fit. Each draws on the axes that it is given, or on a new figure, and returns them."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("Plots need matplotlib: pip install matplotlib") from error

from manifold_plm.plots.bandwidth import plot_bandwidth
from manifold_plm.plots.drawing import Subject
from manifold_plm.plots.residuals import plot_diagnostics, plot_partial_residuals
from manifold_plm.plots.terms import plot_g, plot_quantiles, plot_term

__all__ = [
    "Subject",
    "plot_bandwidth",
    "plot_diagnostics",
    "plot_g",
    "plot_partial_residuals",
    "plot_quantiles",
    "plot_term",
]

"""Robust partly linear regression, y = x'β + g(t) + ε, with t on a Riemannian manifold."""

from typing import TYPE_CHECKING, Any
lazy from importlib import metadata as _metadata

from manifold_plm.arrays import Floats
from manifold_plm.compiled import compiled as compiled_loop
from manifold_plm.datasets import load_delays, load_insolation
from manifold_plm.errors import (
    ConvergenceWarning,
    ExtrapolationWarning,
    InputError,
    ManifoldPLMError,
    ManifoldPLMWarning,
    ModelFileError,
    PluginError,
    PointError,
    RowsNeededError,
)
from manifold_plm.geometry.chart import Axis, Chart
from manifold_plm.geometry.combine import Product, product, scaled
from manifold_plm.geometry.covering import covering_number_bound, entropy_bound, model_ball_volume
from manifold_plm.geometry.nets import delta_net
from manifold_plm.geometry.options import require_count, require_positive
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.geometry.registry import available_manifolds, get_manifold, register_manifold
from manifold_plm.model.files import load
from manifold_plm.model.fit import fit
from manifold_plm.model.fit_formula import fit_formula
from manifold_plm.model.multinomial import Multinomial
from manifold_plm.model.quantiles import Quantiles
from manifold_plm.model.result import Result
from manifold_plm.model.saved import SavedModel
from manifold_plm.model.selection import compare_models
from manifold_plm.paper.settings import Search, Settings
from manifold_plm.robust.scores import Bisquare, Huber

if TYPE_CHECKING:
    from manifold_plm.regressor import PartlyLinearClassifier as PartlyLinearClassifier
    from manifold_plm.regressor import PartlyLinearRegressor as PartlyLinearRegressor

__all__ = [
    "Axis",
    "Bisquare",
    "Chart",
    "ConvergenceWarning",
    "ExtrapolationWarning",
    "Floats",
    "Huber",
    "InputError",
    "Manifold",
    "ManifoldPLMError",
    "ManifoldPLMWarning",
    "ModelFileError",
    "PluginError",
    "PointError",
    "Product",
    "Multinomial",
    "Quantiles",
    "Result",
    "RowsNeededError",
    "SavedModel",
    "Search",
    "Settings",
    "available_manifolds",
    "compare_models",
    "compiled_loop",
    "covering_number_bound",
    "entropy_bound",
    "delta_net",
    "fit",
    "fit_formula",
    "get_manifold",
    "load",
    "load_delays",
    "load_insolation",
    "model_ball_volume",
    "product",
    "register_manifold",
    "require_count",
    "require_positive",
    "scaled",
]


def __getattr__(name: str) -> Any:
    """Load scikit-learn, which is optional and slow to import, only for its estimators.

    A `lazy import` would list them in `dir`, so `help` would fail without scikit-learn.
    `__version__` is read from the installed metadata, on request too.
    """
    if name == "__version__":
        return _metadata.version("manifold-plm")
    if name in ("PartlyLinearClassifier", "PartlyLinearRegressor"):
        from manifold_plm import regressor

        return getattr(regressor, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

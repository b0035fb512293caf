"""Importing geomstats on demand, without its side effects."""

import importlib
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from manifold_plm import PluginError

# Their arrays are NumPy's.
BACKENDS = ("numpy", "autograd")

# An import changes and restores process-wide state, so two must not overlap.
_IMPORT_LOCK = threading.RLock()


@cache
def geomstats_space(path: str, *arguments: Any) -> Any:
    """Make a space of ``geomstats.geometry``, given as ``"module.Class"``."""
    module, name = path.split(".")
    return getattr(import_geomstats(module), name)(*arguments)


def import_geomstats(module: str = "manifold") -> Any:
    """Import geomstats, keeping the user's logging configuration and warning filters.

    A plain ``import geomstats`` of release 2.8.0 fails until this function has been called.

    Parameters
    ----------
    module : str, default "manifold"
        The name of a module of ``geomstats.geometry``, such as ``"stiefel"``.

    Returns
    -------
    module
        ``geomstats.geometry.<module>``.

    Raises
    ------
    PluginError
        If geomstats is not installed, or its backend is not one of `BACKENDS`.
    """
    # geomstats reads the variable once, when it is first imported.
    requested_backend = os.environ.get("GEOMSTATS_BACKEND", "numpy")
    backend = getattr(sys.modules.get("geomstats._backend"), "BACKEND_NAME", requested_backend)
    remedy = "Unset GEOMSTATS_BACKEND, or set it to numpy, before geomstats is first imported"
    if backend not in BACKENDS:
        raise PluginError(
            f"this manifold needs geomstats on NumPy, but its backend is {backend!r}. {remedy}"
        )
    try:
        with _IMPORT_LOCK, _patch_import_environment():
            return importlib.import_module(f"geomstats.geometry.{module}")
    except RuntimeError as error:  # geomstats raises this if the backend is not installed
        raise PluginError(f"geomstats cannot load its backend ({error}). {remedy}") from error
    except ImportError as error:
        raise PluginError(
            f"this manifold needs geomstats, which did not import ({error}). Install the extra: "
            "pip install 'manifold-plm[geomstats]', or pip install '.[geomstats]' in a checkout"
        ) from error


@contextmanager
def _patch_import_environment() -> Iterator[None]:
    """Supply what geomstats 2.8.0 needs to import, and restore the global state on exit."""
    if "geomstats" not in sys.modules:  # a failed plain import leaves orphaned submodules
        for name in [name for name in sys.modules.copy() if name.startswith("geomstats.")]:
            del sys.modules[name]
    root_logger, finder = logging.getLogger(), _BackendFinder()
    with warnings.catch_warnings(action="ignore"), ExitStack() as cleanup:
        cleanup.callback(root_logger.setLevel, root_logger.level)
        cleanup.callback(setattr, root_logger, "handlers", root_logger.handlers[:])
        if "trapz" not in vars(np):  # geomstats imports this name, which NumPy has removed
            vars(np)["trapz"] = np.trapezoid
            cleanup.callback(delattr, np, "trapz")
        sys.meta_path.insert(0, finder)
        cleanup.callback(sys.meta_path.remove, finder)
        yield


class _BackendFinder(MetaPathFinder, Loader):
    """Adapts the loader of ``geomstats.backend``, which implements only ``load_module``.

    The import system requires a `ModuleSpec`, `create_module` and `exec_module`.
    """

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname == "geomstats.backend" else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        importer = sys.modules["geomstats._backend"].BackendImporter(spec.name)
        return importer.load_module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Do nothing: `create_module` returns the module fully initialized."""

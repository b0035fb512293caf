"""Construction of geomstats spaces from class names and plain options.

A model file may supply the names, so they resolve only to geomstats' own spaces and metrics.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Any

from manifold_plm import InputError
from manifold_plm_plugins.geomstats_import import import_geomstats

_PACKAGES = ("geomstats.geometry", "geomstats.information_geometry")
_DESCRIPTION_KEYS = {"space", "space_options", "metric", "metric_options"}
# geomstats makes these metrics only as quotients by a group action.
_GROUP_ACTIONS = {"KendallShapeMetric": "rotations"}


def build_space(
    space: str,
    space_options: Mapping[str, Any] | None = None,
    metric: str | None = None,
    metric_options: Mapping[str, Any] | None = None,
) -> Any:
    """Return the space of class `space`, equipped with `metric` or with its default metric."""
    space_class = _find_class("space", space)
    options = _build_options("space_options", space_options)
    metric_arguments = _build_options("metric_options", metric_options)
    metric_class = None if metric is None else _find_class("metric", metric, space_class.__module__)
    action = _GROUP_ACTIONS.get(metric or "")
    has_default_metric = bool(action) or not (metric or metric_arguments)
    if "equip" in _get_parameters(space_class):
        options["equip"] = has_default_metric
    try:
        instance = space_class(**options)
    except Exception as error:  # geomstats has no single error type for invalid arguments
        raise InputError(
            f"geomstats cannot make {space} from space_options={space_options or {}} ({error}). "
            f"Its options are: {_list_options(space_class)}"
        ) from error
    try:
        if action:
            return instance.equip_with_group_action(action).equip_with_quotient()
        if not (has_default_metric and hasattr(instance, "metric")):
            instance.equip_with_metric(metric_class, **metric_arguments)
    except Exception as error:
        metrics = ", ".join(_list_metrics(space_class.__module__)) or "none"
        valid = f"Its options are: {_list_options(metric_class)}. " if metric_class else ""
        raise InputError(
            f"geomstats cannot equip {space} with {metric or 'a default metric'} ({error}). "
            f"{valid}The metrics that are defined beside {space} are: {metrics}"
        ) from error
    return instance


def _build_options(name: str, options: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(options, Mapping | None):
        raise InputError(f"{name} must be a dict, such as {{'n': 3}}, not {options!r}")
    return {key: _build_value(value) for key, value in (options or {}).items()}


def _build_value(value: Any) -> Any:
    """Replace each dict that describes a space, such as a factor of a product, with that space."""
    if isinstance(value, Mapping) and "space" in value and set(value) <= _DESCRIPTION_KEYS:
        return build_space(**value)
    return type(value)(map(_build_value, value)) if type(value) in (list, tuple) else value


def _find_class(kind: str, name: Any, preferred_module: str = "") -> type:
    classes = _index_classes()[kind]
    if not isinstance(name, str) or name not in classes:
        similar = get_close_matches(str(name), classes, 5, 0.5) or sorted(classes)
        raise InputError(
            f"{kind}={name!r} is not the name of a {kind} class of geomstats; "
            f"choose one such as {', '.join(similar)}"
        )
    return max(classes[name], key=lambda candidate: candidate.__module__ == preferred_module)


@cache
def _index_classes() -> dict[str, dict[str, list[type]]]:
    """Return geomstats' public spaces and metrics, by kind and by name."""
    spaces = import_geomstats().Manifold, import_geomstats("complex_manifold").ComplexManifold
    metric = import_geomstats("riemannian_metric").RiemannianMetric
    index: dict[str, dict[str, list[type]]] = {"space": {}, "metric": {}}
    for module in _import_modules():
        for name, member in inspect.getmembers(module, inspect.isclass):
            if member.__module__ != module.__name__ or name[0] == "_" or inspect.isabstract(member):
                continue
            # Some public classes, such as SpecialOrthogonal, only dispatch to private ones.
            dispatch_parameters = _get_parameters(member) if "__new__" in vars(member) else []
            if issubclass(member, spaces) or "equip" in dispatch_parameters:
                index["space"].setdefault(name, []).append(member)
            elif issubclass(member, metric) or "space" in dispatch_parameters:
                index["metric"].setdefault(name, []).append(member)
    return index


def _import_modules() -> list[Any]:
    modules = []
    for package in _PACKAGES:
        for entry in pkgutil.iter_modules(importlib.import_module(package).__path__):
            with suppress(ImportError):  # a few modules need optional packages
                if not entry.name.startswith("_") and not entry.ispkg:
                    modules.append(importlib.import_module(f"{package}.{entry.name}"))
    return modules


def _get_parameters(constructor: type) -> list[str]:
    return list(inspect.signature(constructor).parameters)


def _list_options(constructor: type) -> str:
    names = [
        name for name in _get_parameters(constructor) if name not in ("space", "equip", "kwargs")
    ]
    return ", ".join(names) or "none"


def _list_metrics(module_name: str) -> list[str]:
    metrics = _index_classes()["metric"].items()
    return [name for name, found in metrics if any(c.__module__ == module_name for c in found)]

"""Manifolds by name: entry points, and factories registered at run time."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from manifold_plm.errors import InputError, PluginError
from manifold_plm.geometry.protocol import Manifold

GROUP = "manifold_plm.manifolds"
REQUIRED_MEMBERS = (
    "dim",
    "n_coords",
    "injectivity_radius",
    "ricci_lower_bound",
    "distance",
    "volume_density",
)

type Factory = Callable[..., Manifold]

_MADE_FROM = "_manifold_plm_made_from"  # an attribute, so that it travels in a pickle
_registered: dict[str, Factory] = {}


def available_manifolds() -> list[str]:
    """List the names that `get_manifold` accepts, without importing any plugin."""
    return sorted({*_installed(), *_registered})


def register_manifold(name: str, factory: Factory, *, replace: bool = False) -> None:
    """Make a manifold available by name in this process.

    Parameters
    ----------
    name : str
        A Python identifier, so that it can be a term of a formula.
    factory : callable
        A class or function that takes the options as keywords and returns the manifold.
    replace : bool
        Whether to take over a name that is in use.
    """
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(f"a manifold's name must be a Python identifier, not {name!r}")
    if not callable(factory):
        raise InputError(f"register a class or function that makes the manifold, not {factory!r}")
    if name in available_manifolds() and _registered.get(name) is not factory and not replace:
        raise InputError(f"the name {name!r} is taken; choose another or pass replace=True")
    _registered[name] = factory


def get_manifold(name: str, /, **options: Any) -> Manifold:
    """Make the manifold called `name`, importing its plugin if need be.

    Parameters
    ----------
    name : str
        One of `available_manifolds`.
    **options
        The manifold's own options, such as ``period=360``.

    Raises
    ------
    InputError
        If the name or an option is unknown.
    PluginError
        If the plugin cannot be loaded.
    """
    return _make(name, manifold_factory(name), options)


def _make(name: str, factory: Factory, options: dict[str, Any]) -> Manifold:
    try:
        manifold = factory(**options)
    except TypeError:
        _require_known_options(name, factory, options)
        raise
    if missing := _missing_members(manifold):
        raise PluginError(f"the plugin for {name!r} made an object that lacks {missing}")
    with suppress(AttributeError):  # it has slots
        object.__setattr__(manifold, _MADE_FROM, (name, options))
    return manifold


def _require_known_options(name: str, factory: Factory, options: dict[str, Any]) -> None:
    signature = inspect.signature(factory)
    try:
        signature.bind(**options)
    except TypeError as error:
        valid = ", ".join(signature.parameters) or "none"
        raise InputError(f"manifold {name!r}: {error}. Its options are: {valid}") from None


def name_and_options(manifold: Manifold) -> list[tuple[str, dict[str, Any]]]:
    """The calls of `get_manifold` that should make this manifold again.

    One is the call that did make it. Another names its class, with each option read from the
    attribute of that name. A manifold's `stored_options` overrule both; they are the options of its
    class, if that is registered, and else of the factory that made it.
    """
    kind, own = type(manifold), getattr(manifold, "stored_options", None)
    calls = [made] if (made := getattr(manifold, _MADE_FROM, None)) else []
    package = kind.__module__.partition(".")[0]  # no other plugin need be imported
    near = [name for name, (entry, *_) in _installed().items() if entry.module.startswith(package)]
    for name in [*_registered, *near]:
        with suppress(PluginError, AttributeError):
            if manifold_factory(name) is kind:
                keys = () if own else inspect.signature(kind).parameters
                call = name, {key: getattr(manifold, key) for key in keys}
                calls.insert(0 if own else len(calls), call)
    return [(name, options if own is None else own) for name, options in calls]


def resolve_manifold(
    manifold: str | Manifold, n_coords: int | None = None, /, **options: Any
) -> Manifold:
    """Turn a name or an object into a manifold.

    Given the number of coordinates in the data, a factory with an ``infer_options(n_coords)``
    method supplies the options that the caller left out. Whether the manifold then fits the data
    is for the caller to check.
    """
    if isinstance(manifold, str):
        factory = manifold_factory(manifold)
        infer = getattr(factory, "infer_options", None)
        inferred = infer(n_coords) if infer and n_coords else {}
        return _make(manifold, factory, inferred | options)
    if isinstance(manifold, type):
        raise InputError(f"pass an instance, {manifold.__name__}(), not the class")
    if missing := _missing_members(manifold):
        raise InputError(
            f"{manifold!r} is not a manifold: it lacks {missing}. "
            f"Pass an object that has them, or one of: {', '.join(available_manifolds())}"
        )
    if options:
        raise InputError(f"options ({', '.join(options)}) go with a name, not with {manifold!r}")
    return manifold


def provider(name: str) -> str | None:
    """The package that provides a name, or None if it was registered at run time."""
    entries = [] if name in _registered else _installed().get(name, [])
    return ", ".join(entry.dist.name for entry in entries if entry.dist) or None


def manifold_factory(name: str) -> Factory:
    """Load the class or function behind a name; its signature lists the options."""
    if name in _registered:
        return _registered[name]
    if name not in _installed():
        raise InputError(
            f"unknown manifold {name!r}; choose from: {', '.join(available_manifolds())}"
        )
    entry, *rivals = _installed()[name]
    if rivals:
        claims = ", ".join(map(_origin, [entry, *rivals]))
        raise PluginError(
            f"several plugins claim the name {name!r}: {claims}. "
            "Uninstall all but one, or choose with register_manifold(..., replace=True)"
        )
    try:
        factory = entry.load()
    except Exception as error:  # importing someone else's code can raise anything
        raise PluginError(
            f"cannot load manifold {name!r} from {_origin(entry)}: {error}"
        ) from error
    if not callable(factory):
        raise PluginError(f"manifold {name!r}: {_origin(entry)} is not a class or function")
    return factory


@cache
def _installed() -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        claims = found.setdefault(entry.name, [])
        if all(entry.value != claim.value for claim in claims):
            claims.append(entry)
    return found


def _origin(entry: EntryPoint) -> str:
    return f"{entry.value} (package {entry.dist.name})" if entry.dist else entry.value


def _missing_members(candidate: object) -> str:
    return ", ".join(name for name in REQUIRED_MEMBERS if not hasattr(candidate, name))

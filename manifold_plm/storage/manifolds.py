"""A manifold is stored as its registered name and options."""

from contextlib import suppress
from typing import Any

from manifold_plm.errors import InputError, PluginError
from manifold_plm.geometry.combine import Product, Scaled, scaled
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.geometry.registry import (
    available_manifolds,
    get_manifold,
    name_and_options,
    provider,
)
from manifold_plm.storage.values import to_json


def store_manifold(manifold: Manifold) -> dict[str, Any]:
    for name, options in name_and_options(manifold):
        if options.get("path") is not None:
            raise InputError(
                f"Cannot save {name!r} with a path, which may hold something else later. "
                "Its plugin must give the contents as stored_options."
            )
        with suppress(InputError):  # an option may be an object, which its class can do without
            to_json(options, [])
            return {"name": name, "options": options, "package": provider(name)}
    if type(manifold) is Product:
        return {"product": [store_manifold(factor) for factor in manifold.factors]}
    if type(manifold) is Scaled:
        return {"scaled": store_manifold(manifold.base), "factor": manifold.factor}
    raise InputError(
        f"Cannot save the manifold {manifold!r}: it has no registered name with options that are "
        "numbers, text or arrays. Give options that are objects by name if the plugin allows it, "
        "as in space='Stiefel'. Or register a function that makes it, as in "
        'register_manifold("mine", make), and fit with get_manifold("mine").'
    )


def read_manifold(record: dict[str, Any]) -> Manifold:
    if "product" in record:
        return Product(*map(read_manifold, record["product"]))
    if "scaled" in record:
        return scaled(read_manifold(record["scaled"]), record["factor"])
    name, package = record["name"], record["package"]
    if name not in available_manifolds():
        remedy = f"It came from the package {package!r}" if package else "Call register_manifold"
        raise PluginError(
            f"The model needs the manifold {name!r}, which is not installed. "
            f"{remedy}{'; install that' if package else ' for it before loading'}."
        )
    if record["options"].get("path") is not None:
        raise ValueError("a manifold names another file")
    return get_manifold(name, **record["options"])

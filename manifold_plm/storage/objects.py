"""A graph of dataclasses as a flat table, in which each shared object or array appears once.

An entry is an array, or a dict with a "type" from `TYPES` and the fields of that class. A field
refers to an earlier entry as {"entry": index}. So the names of the types and of their fields are
part of the file format, and a field that is added needs a default for older files.
"""

import operator
from dataclasses import fields
from functools import cache
from types import NoneType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.smooths import Smooth
from manifold_plm.families.negative_binomial import NegativeBinomial
from manifold_plm.families.noise import Cells, NoiseModel
from manifold_plm.families.tweedie import Tweedie
from manifold_plm.fitting.cells import SpatialCells
from manifold_plm.fitting.imputation import Imputation, Sentinel
from manifold_plm.fitting.local_scale import LocalScale
from manifold_plm.geometry.protocol import Manifold, factors_of
from manifold_plm.inference.limits import ResidualLimits, ResponseLimits, Tails
from manifold_plm.inference.posterior import Posterior
from manifold_plm.terms.basis import (
    ByLevelBasis,
    ConstantBasis,
    LevelBasis,
    LinearBasis,
    OutlyingLevelBasis,
)
from manifold_plm.terms.embedding import FactorEmbedding, TermEmbedding
from manifold_plm.terms.fixed_edf import FixedEdfBasis
from manifold_plm.terms.function import AdditiveFunction, Component, TermFunction
from manifold_plm.terms.local import ControlBasis, LocalBasis, PeakBasis
from manifold_plm.terms.random_curves import RandomCurveBasis
from manifold_plm.terms.spectral import NodalFunctions, NystromFunctions, SpectralBasis
from manifold_plm.terms.support import Support

# The only classes that a file can instantiate.
TYPES: dict[str, type] = {
    "sum": AdditiveFunction,
    "term": TermFunction,
    "component": Component,
    "embedding": TermEmbedding,
    "factor_embedding": FactorEmbedding,
    "support": Support,
    "constant_basis": ConstantBasis,
    "linear_basis": LinearBasis,
    "level_basis": LevelBasis,
    "outlying_level_basis": OutlyingLevelBasis,
    "by_level_basis": ByLevelBasis,
    "random_curve_basis": RandomCurveBasis,
    "fixed_edf_basis": FixedEdfBasis,
    "spectral_basis": SpectralBasis,
    "nystrom_functions": NystromFunctions,
    "nodal_functions": NodalFunctions,
    "local_basis": LocalBasis,
    "peak_basis": PeakBasis,
    "control_basis": ControlBasis,
    "posterior": Posterior,
    "limits": ResponseLimits,
    "distribution": NegativeBinomial,
    "tweedie": Tweedie,
    "residual_limits": ResidualLimits,
    "tails": Tails,
    "local_scale": LocalScale,
    "noise_model": NoiseModel,
    "cells": SpatialCells,
    "imputation": Imputation,
    "sentinel": Sentinel,
}
_TYPE_NAMES = {cls: name for name, cls in TYPES.items()}
_get_field_types = cache(get_type_hints)


class ObjectWriter:
    """Appends objects to its `entries`. Terms and their manifolds are stored by index."""

    def __init__(self, smooths: tuple[Smooth, ...]) -> None:
        self.entries: list[Any] = []
        self._term_names = [smooth.name for smooth in smooths]
        # Each object is retained with its reference, so that its id is not reused.
        self._references: dict[int, tuple[Any, dict[str, int]]] = {}

    def encode(self, value: Any) -> Any:
        """Return what stands for `value` in the document."""
        if id(value) in self._references:
            return dict(self._references[id(value)][1])
        if isinstance(value, Smooth):
            return {"term": self._term_names.index(value.name)}
        if isinstance(value, tuple | list):
            return [self.encode(item) for item in value]
        if value is None or isinstance(value, int | float | np.generic):
            return value
        self.entries.append(value if isinstance(value, np.ndarray) else self._encode_fields(value))
        self._references[id(value)] = value, {"entry": len(self.entries) - 1}
        return self.encode(value)

    def _encode_fields(self, value: Any) -> dict[str, Any]:
        if type(value) not in _TYPE_NAMES:
            raise TypeError(f"{type(value).__name__} has no entry in storage.objects.TYPES")
        if embedding := getattr(value, "embedding", None):
            for index, factor in enumerate(embedding.factors):
                reference = self.encode(value.smooth) | {"factor": index}
                self._references[id(factor.manifold)] = factor.manifold, reference
        encoded = {field.name: self.encode(getattr(value, field.name)) for field in fields(value)}
        return {"type": _TYPE_NAMES[type(value)], **encoded}


class ObjectReader:
    """Rebuilds the `entries` of an `ObjectWriter`, and checks each field against its annotation."""

    def __init__(self, entries: list[Any], smooths: tuple[Smooth, ...]) -> None:
        self._smooths, self._objects = smooths, list[Any]()
        for entry in entries:
            self._objects.append(entry if isinstance(entry, np.ndarray) else self._build(entry))

    def decode(self, value: Any, annotation: Any) -> Any:
        """Return the object that `value` stands for, which must have the type `annotation`."""
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Union:
            *alternatives, last = arguments
            for alternative in alternatives:
                try:
                    return self.decode(value, alternative)
                except TypeError:
                    continue
            return self.decode(value, last)
        if origin in (tuple, list):
            items = _require_type(value, list)
            if origin is list or arguments[-1] is ...:
                arguments = arguments[:1] * len(items)
            return origin(map(self.decode, items, arguments, strict=True))
        if annotation is float:
            return _require_no_nan(float(_require_type(value, int | float)))
        if annotation in (int, bool, NoneType):
            return _require_type(value, annotation)
        if annotation in (Smooth, Manifold):
            smooth = _get_item(self._smooths, value["term"])
            if annotation is Smooth:
                return smooth
            return _get_item(factors_of(smooth.manifold), value["factor"])[0]
        target = _get_item(self._objects, value["entry"])
        if annotation in (Floats, Integers):
            dtype = _require_type(target, np.ndarray).dtype
            if dtype not in ((np.float32, np.float64) if annotation is Floats else (np.int64,)):
                raise TypeError(f"an array has the dtype {dtype}")
            return _require_no_nan(target)
        # Protocols, such as Basis, do not support isinstance.
        if (SpatialCells if annotation is Cells else annotation) not in type(target).__mro__:
            raise TypeError(f"expected {annotation.__name__}, got {type(target).__name__}")
        return target

    def _build(self, entry: dict[str, Any]) -> Any:
        cls = TYPES[entry["type"]]
        types, names = _get_field_types(cls), entry.keys() - {"type"}
        return cls(**{name: self.decode(entry[name], types[name]) for name in names})


def _get_item(items: Any, index: Any) -> Any:
    if not 0 <= operator.index(index) < len(items):
        raise ValueError(f"the reference {index} is out of range")
    return items[index]


def _require_type(value: Any, expected: Any) -> Any:
    if not isinstance(value, expected):
        raise TypeError(f"a field has the unexpected type {type(value).__name__}")
    return value


def _require_no_nan(value: Any) -> Any:
    if np.isnan(value).any():
        raise ValueError("a field holds NaN")
    return value

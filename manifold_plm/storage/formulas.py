"""A formula, taken apart, with all that it learnt from the data.

The response and the options of manifolds are left out, for no prediction evaluates them.
"""

from typing import Any, get_args

import numpy as np
import pandas as pd

from manifold_plm.data.sample import Schema
from manifold_plm.errors import InputError
from manifold_plm.formula.code import Code
from manifold_plm.formula.design import FormulaDesign
from manifold_plm.formula.formulaic_internals import coded_levels, spec_of, spelled, term_of
from manifold_plm.formula.frames import Kind
from manifold_plm.formula.language import FUNCTIONS, require_plain
from manifold_plm.formula.linear import INTERCEPT, LinearTerms
from manifold_plm.formula.parse import Call, Expression, ParsedFormula, SmoothCall, names_in
from manifold_plm.storage.functions import Record
from manifold_plm.storage.values import labels, numbers

_REMEDY = "A saved model holds no code. Compute that column before the fit, and name it instead."
_RESERVED = {name.partition(".")[0] for name in FUNCTIONS}


def store_design(design: Any) -> Record:
    parsed, kinds, spec = design.parsed, design.code.kinds, design.linear.spec
    names, code = names_in(parsed.predictors), [p for p in parsed.predictors if not p.is_column]
    for name, value in design.code.context.items():
        used = name in names or any(name in part.functions() for part in code)
        if used and name not in kinds and (callable(value) or name in _RESERVED):
            raise InputError(f"Cannot save {name!r}, a function from context=. {_REMEDY}")
    constants = {
        k: design.code.context[k] for k in names if k in design.code.context and k not in kinds
    }
    columns = {name: kinds[name] for name in names if name in kinds}
    require_plain(code, {*columns, *constants}, _REMEDY)
    return {
        "version": design.code.version,
        "columns": columns,
        "constants": constants,
        "linear": [[list(factor) for factor in spelled(term)] for term in parsed.linear],
        "offsets": list(map(_store, parsed.offsets)),
        "smooths": [
            {
                "factors": [list(map(_store, call.arguments)) for call in each.factors],
                "by": each.by and _store(each.by),
                "slope": each.slope and _store(each.slope),
            }
            for each in parsed.smooths
        ],
        "levels": [
            [_store(part), levels.tolist()] for part, levels in design.linear.levels.items()
        ],
        "learnt": design.state,
        "learnt_in_linear": spec.transform_state if spec else {},
        "factors": {k: list(v) for k, v in coded_levels(spec).items()} if spec else {},
        "coded": design.linear.coded,
        "kept": np.array(design.linear.kept, int),
    }


def read_design(record: Record, schema: Schema) -> FormulaDesign:
    smooths = schema.smooths
    linear = [term_of(factors) for factors in record["linear"]]
    calls = [
        SmoothCall(
            tuple(Call("", tuple(map(_read, own)), {}) for own in each["factors"]),
            _read(each["by"]),
            _read(each.get("slope")),
        )
        for each in record["smooths"]
    ]
    offsets = tuple(map(_read, record["offsets"]))
    parsed = ParsedFormula(Expression(schema.y_name, True), tuple(linear), tuple(calls), offsets)
    columns, constants = dict(record["columns"]), dict(record["constants"])
    valid_kinds = get_args(Kind.__value__)
    if not all(isinstance(kind, str) and kind in valid_kinds for kind in columns.values()):
        raise ValueError(f"the kind of a column is not one of {valid_kinds}")
    require_plain(parsed.predictors, {*columns, *constants}, "The file was altered.")
    # A column of matrices gives many coordinates, so those are counted when rows are read.
    kinds = [(not each.factors, not each.by, not each.coordinates) for each in calls]
    expected = [(each.manifold is None, each.by is None, not each.columns) for each in smooths]
    if _RESERVED & constants.keys() or kinds != expected:
        raise ValueError("its formula does not match its terms")
    spec = spec_of([INTERCEPT, *linear], dict(record["learnt_in_linear"]), record["factors"])
    coded, kept = list(map(str, record["coded"])), numbers(record["kept"], None, kind=int).tolist()
    if tuple(coded[j] for j in kept) != schema.x_names:
        raise ValueError("its formula does not match its coefficients")
    levels = {_read(k): pd.Index(labels(own), tupleize_cols=False) for k, own in record["levels"]}
    code = Code(constants, columns, version=int(record.get("version", 1)))
    manifolds = [each.manifold for each in smooths]
    terms = LinearTerms(parsed, code, coded, kept, levels, spec if linear else None)
    return FormulaDesign(parsed, code, terms, manifolds, smooths, dict(record["learnt"]))


def _store(part: Expression) -> list[str]:
    return [part.text, "lookup" if part.is_column else "python"]


def _read(pair: Any) -> Any:
    return pair and Expression(str(pair[0]), pair[1] == "lookup")

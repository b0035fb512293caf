"""The formulas that are safe to take from a stranger, because they can only compute with columns.

Every function here works row by row or keeps what it learnt, so no row's result depends on which
others are predicted with it.
"""

import ast
from collections.abc import Collection, Iterator
from functools import lru_cache

import numpy as np

from manifold_plm.errors import InputError
from manifold_plm.formula.evaluation import Evaluator, unparse_with_backticks
from manifold_plm.formula.formulaic_internals import learns, syntax_tree
from manifold_plm.formula.parse import Expression

_ELEMENTWISE = [n for n, f in vars(np).items() if isinstance(f, np.ufunc) and f.signature is None]
_CONTRASTS = ("treatment", "SAS", "sum", "helmert", "diff", "poly", "custom")
FUNCTIONS = {
    *("I", "C", "Q", "bs", "cc", "cr", "cs", "poly", "center", "scale", "standardize"),
    *("log", "log2", "log10", "exp", "exp2", "exp10", "abs", "round"),
    *("Treatment", "Sum", "Helmert", "Diff", "Poly"),
    *(f"contr.{name}" for name in _CONTRASTS),
    *(f"np.{name}" for name in _ELEMENTWISE),
    *("np.clip", "np.where", "np.round", "np.sinc", "np.interp", "np.isin", "np.digitize"),
}
CONSTANTS = {"np.pi", "np.e", "np.inf", "np.nan"}
DATE_PARTS = {
    *("year", "quarter", "month", "day", "hour", "minute", "second", "microsecond", "date"),
    *("weekday", "dayofweek", "day_of_week", "dayofyear", "day_of_year", "days_in_month"),
    *("is_leap_year", "is_month_start", "is_month_end", "days", "seconds"),
}
DATE_METHODS = {"day_name", "month_name", "total_seconds"}
_STRUCTURE = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
    *(ast.Tuple, ast.List, ast.Load, ast.Constant),
)


def require_plain(expressions: list[Expression], values: Collection[str], remedy: str) -> None:
    """Refuse code outside the language. `values` are the names of columns and of constants."""
    for part in (part for part in expressions if not part.is_column):
        tree, quoted = syntax_tree(part.text)
        names = {*values, *(alias for alias, name in quoted.items() if name in values)}
        for node in _outside(tree, names):
            raise InputError(
                f"In {part.text!r}, {unparse_with_backticks(node, quoted)!r} is not a column, a "
                f"number, an operator, a part of a date or a known function. {remedy}"
            )
        for node in _find_constant_operations(tree, names - {"np", "contr"}):
            _require_computable(ast.unparse(node), part)


@lru_cache(1024)
def uses_only_language(part: Expression) -> bool:
    """Whether an expression is in the language, if each of its variables is a column."""
    if part.is_column:
        return True
    tree, quoted = syntax_tree(part.text)
    return not any(_outside(tree, {*part.names(), *quoted}))


def _find_constant_operations(node: ast.AST, names: Collection[str]) -> Iterator[ast.AST]:
    """Yield the largest operations that read none of the `names`."""
    identifiers = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    if isinstance(node, ast.BinOp | ast.Compare | ast.Call) and not identifiers & {*names, "Q"}:
        yield node
    else:
        for child in ast.iter_child_nodes(node):
            yield from _find_constant_operations(child, names)


def _require_computable(code: str, part: Expression) -> None:
    try:
        with np.errstate(all="ignore", over="raise"):
            Evaluator({}, {}, {}).evaluate(code)
    except FloatingPointError, OverflowError:
        raise InputError(
            f"In {part.text!r}, {code!r} exceeds the range of float64. Use a smaller constant."
        ) from None
    except Exception as error:  # a function may raise anything for a wrong argument
        raise InputError(f"In {part.text!r}, cannot evaluate {code!r}: {error}.") from None


def _outside(node: ast.AST, names: Collection[str]) -> Iterator[ast.AST]:
    """Yield the parts of some code that the language lacks."""
    inner: list[ast.AST] = []
    match node:
        case ast.Name(name) if name in names:
            pass
        case ast.Name() | ast.Attribute() if ast.unparse(node) in FUNCTIONS | CONSTANTS:
            pass
        case ast.Attribute(ast.Attribute(dates, "dt"), part) if part in DATE_PARTS:
            inner = [dates]
        case ast.Call(ast.Attribute(ast.Attribute(dates, "dt"), part), [], []) if (
            part in DATE_METHODS
        ):
            inner = [dates]
        case ast.Call(function, arguments, keywords):
            name = ast.unparse(function)
            if name not in FUNCTIONS:
                yield function
            elif learns(name) and '"' in ast.unparse(node):
                yield node
            # Keywords with an underscore are formulaic's way in to its own objects.
            yield from (each for each in keywords if (each.arg or "_").startswith("_"))
            inner = [*arguments, *(each.value for each in keywords)]
        case ast.Compare(ops=[_, _, *_] | [ast.In() | ast.NotIn()]):  # neither is elementwise
            yield node
        case _ if isinstance(node, _STRUCTURE):
            inner = list(ast.iter_child_nodes(node))
        case _:
            yield node
    for each in inner:
        yield from _outside(each, names)

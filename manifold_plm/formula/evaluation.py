"""Evaluation of one expression. Its operators, calls and date parts are routed through here."""

import ast
import copy
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.data.dates import as_time
from manifold_plm.formula import costs
from manifold_plm.formula.arithmetic import (
    MAX_EXACT_INTEGER,
    apply_in_float64,
    compute_exp10,
    convert_to_float64,
    get_dtype_kind,
    has_float64_loop,
    shift_left,
)
from manifold_plm.formula.formulaic_internals import (
    build_namespace,
    call_transform,
    is_stateful,
    replace_backticks,
    syntax_tree,
)

DURATION_PARTS = ("days", "seconds", "total_seconds")
# pandas deprecates the keys.
_DATE_PART_ALIASES = {
    "weekday": "day_of_week",
    "dayofweek": "day_of_week",
    "dayofyear": "day_of_year",
    "daysinmonth": "days_in_month",
}
_OPERATORS: dict[str, tuple[Callable[..., Any], np.ufunc]] = {
    "Add": (operator.add, np.add),
    "Sub": (operator.sub, np.subtract),
    "Mult": (operator.mul, np.multiply),
    "Div": (operator.truediv, np.divide),
    "FloorDiv": (operator.floordiv, np.floor_divide),
    "Mod": (operator.mod, np.remainder),
    "Pow": (operator.pow, np.power),
    "MatMult": (operator.matmul, np.matmul),
    "USub": (operator.neg, np.negative),
    "LShift": (operator.lshift, np.left_shift),
    "BitAnd": (operator.and_, np.bitwise_and),
    "BitOr": (operator.or_, np.bitwise_or),
    "BitXor": (operator.xor, np.bitwise_xor),
    "RShift": (operator.rshift, np.right_shift),
    "Eq": (operator.eq, np.equal),
    "NotEq": (operator.ne, np.not_equal),
    "Lt": (operator.lt, np.less),
    "LtE": (operator.le, np.less_equal),
    "Gt": (operator.gt, np.greater),
    "GtE": (operator.ge, np.greater_equal),
}
_FLOAT_INPUT_FUNCTIONS = ("poly", "scale", "center", "standardize", "np.sinc")
_EVALUATOR = "__evaluator__"


@dataclass(frozen=True)
class Evaluator:
    """Evaluates expressions on some columns.

    Attributes
    ----------
    columns, context : mapping
        The values of names. A column takes precedence.
    state : dict
        What transforms such as ``center`` have learnt, by the text of the call. It is updated.
    index : pandas.Index or None
        The row labels for error messages.
    checks_costs : bool
        Whether to refuse operations of unbounded cost, as the safe language does.
    version : int
        2 for a new fit. The coefficients of a stored model of version 1 belong to columns in
        which ``exp10(x)`` is x¹⁰, and integer and boolean arrays are computed in their own dtype.
    """

    columns: Mapping[str, Any]
    context: Mapping[str, Any]
    state: dict[str, Any]
    index: pd.Index | None = None
    checks_costs: bool = True
    version: int = 2

    def evaluate(self, code: str) -> Any:
        """Return the value of `code`."""
        return eval(_compile_code(code), {_EVALUATOR: self}, self._build_namespace())

    def apply_operator(self, name: str, *operands: Any) -> Any:
        """Apply the operator whose class in `ast` has this `name`."""
        native, ufunc = _OPERATORS[name]
        if self.checks_costs:
            costs.require_bounded_operator(ufunc, operands)
        return self._apply_elementwise(ufunc, native, operands)

    def call_function(
        self, name: str, text: str, function: Any, /, *arguments: Any, **options: Any
    ) -> Any:
        """Call `function`, which is written `name` in the call `text`."""
        function = np.absolute if function is abs else function
        if isinstance(function, np.ufunc):
            if self.checks_costs:
                costs.require_bounded_ufunc(function, arguments, options)
            if options or len(arguments) != function.nin:
                return function(*arguments, **options)
            operands = [np.asarray(x) if isinstance(x, list | tuple) else x for x in arguments]
            return self._apply_elementwise(function, function, tuple(operands))
        if self.checks_costs:
            costs.require_bounded_call(name, arguments, options)
        if self.version > 1 and name in _FLOAT_INPUT_FUNCTIONS and arguments:
            arguments = (convert_to_float64(arguments[0]), *arguments[1:])
        if not is_stateful(function):
            return function(*arguments, **options)
        state = self.state.setdefault(text if self.version > 1 else replace_backticks(text), {})
        return call_transform(function, arguments, options, state, self._build_namespace())

    def get_date_part(self, values: Any, text: str, part: str) -> Any:
        """Return ``values.dt.part``. Text and objects are read by the clock as it is written."""
        if isinstance(values, pd.Series) and not hasattr(values, "dt"):
            if part in DURATION_PARTS and get_dtype_kind(values) == "O":
                values = pd.to_timedelta(values)
            else:
                values = as_time(values, repr(text), self.index, local=True)
            if not hasattr(values, "dt"):
                raise ValueError(f"{text!r} holds numbers. Store it as dates, or as ISO 8601 text")
        result = getattr(values.dt, _DATE_PART_ALIASES.get(part, part))
        is_widened = self.version > 1 and get_dtype_kind(result) == "i"
        return result.astype(np.int64) if is_widened else result

    def _apply_elementwise(
        self, ufunc: np.ufunc, native: Callable[..., Any], operands: tuple[Any, ...]
    ) -> Any:
        is_numeric = all(get_dtype_kind(operand) in "biuf" for operand in operands)
        if not is_numeric or (self.version == 1 and any(map(np.ndim, operands))):
            return native(*operands)
        if ufunc is np.left_shift:
            return apply_in_float64(shift_left, operands)
        return apply_in_float64(ufunc, operands) if has_float64_loop(ufunc) else native(*operands)

    def _build_namespace(self) -> Mapping[str, Any]:
        functions = {"exp10": compute_exp10} if self.version > 1 else {}
        return build_namespace(self.columns, {**functions, **self.context})


@lru_cache(1024)
def _compile_code(code: str) -> CodeType:
    tree, quoted_names = syntax_tree(code)
    routed = ast.Expression(_Router(quoted_names).visit(tree))
    return compile(ast.fix_missing_locations(routed), "<formula>", "eval")


def unparse_with_backticks(node: ast.AST, quoted_names: Mapping[str, str]) -> str:
    """Return the text of a node of `syntax_tree`, with the names as the user quoted them."""
    node = copy.deepcopy(node)
    for name in ast.walk(node):
        if isinstance(name, ast.Name) and name.id in quoted_names:
            name.id = f"`{quoted_names[name.id]}`"
    return ast.unparse(node)


class _Router(ast.NodeTransformer):
    """Replaces operators, calls and date parts by calls of the methods of `Evaluator`."""

    def __init__(self, quoted_names: Mapping[str, str]) -> None:
        self._quoted_names = quoted_names

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(self._quoted_names.get(node.id, node.id), node.ctx)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        # NumPy holds an integer beyond 64 bits as an object, whose powers have no bound.
        if isinstance(node.value, int) and node.value > MAX_EXACT_INTEGER:
            return ast.Constant(float(node.value))
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return self._route_operator(node, node.op, [node.left, node.right])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return self._route_operator(node, node.op, [node.operand])

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1:
            return self.generic_visit(node)
        return self._route_operator(node, node.ops[0], [node.left, *node.comparators])

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node:
            case ast.Attribute(ast.Attribute(values, "dt"), part):
                text = ast.Constant(unparse_with_backticks(values, self._quoted_names))
                return _build_call("get_date_part", [self.visit(values), text, ast.Constant(part)])
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        texts = [unparse_with_backticks(each, self._quoted_names) for each in (node.func, node)]
        self.generic_visit(node)
        arguments = [*map(ast.Constant, texts), node.func, *node.args]
        return _build_call("call_function", arguments, *node.keywords)

    def _route_operator(self, node: ast.AST, symbol: ast.AST, operands: list[ast.expr]) -> ast.AST:
        if (name := type(symbol).__name__) not in _OPERATORS:
            return self.generic_visit(node)
        return _build_call("apply_operator", [ast.Constant(name), *map(self.visit, operands)])


def _build_call(method: str, arguments: list[ast.expr], *keywords: ast.keyword) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(_EVALUATOR), method), arguments, list(keywords))

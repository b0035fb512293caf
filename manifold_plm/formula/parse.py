"""A formula split into its response, its linear terms and its smooth ones."""

import ast
import builtins
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS

from manifold_plm.data.columns import quote
from manifold_plm.errors import InputError
from manifold_plm.formula import formulaic_internals
from manifold_plm.formula.costs import require_bounded_expansion
from manifold_plm.geometry.registry import available_manifolds

EXAMPLE = "y ~ x + circle(hour, period=24)"
# Anything already in quotes, or else a name with dots in it that is not called.
DOTTED = (
    r"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])"""
    r"([^\W\d]\w*\.(?:[\w.]+?(?=\.dt\.)|[\w.]*(?![\w.(])))"
)
DATE_PART = r"""(?:`[^`]*`|(?<![\w.])[^\W\d]\w*)\.dt\.\w+(?:\(\))?|`[^`]*`"""
_RANDOM_HINT = (
    "Write random(subject) for intercepts and random(subject, by=days) for slopes. For nested "
    "factors, join their labels in one column."
)
BACKTICK_HINT = "In a formula, put a name with spaces or signs in backticks"
RANDOM, MGCV_SMOOTHS = "random", ("s", "te", "ti", "t2")
EVERY_OTHER = "__every_other_column__"  # stands for "." until the other columns are known


@dataclass(frozen=True)
class Expression:
    """A column's name, or Python code that computes a column; backticks quote odd names."""

    text: str
    is_column: bool = False

    def names(self) -> list[str]:
        """List the variables that it reads."""
        if self.is_column:
            return [self.text]
        tree, quoted = _syntax_tree(self.text)
        nodes = list(ast.walk(tree))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        names = [node for node in nodes if isinstance(node, ast.Name)]
        functions = {call.func for call in calls}
        own = {node.arg for node in nodes if isinstance(node, ast.arg)}
        own |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        read = [name.id for name in names if name not in functions and name.id not in own]
        by_q = [call.args[0] for call in calls if _callee(call) == "Q" and call.args]
        return [quoted.get(name, name) for name in read] + [
            str(name.value) for name in by_q if isinstance(name, ast.Constant)
        ]

    def functions(self) -> set[str | None]:
        """The functions that it calls by name."""
        nodes = [] if self.is_column else ast.walk(_syntax_tree(self.text)[0])
        return {_callee(node) for node in nodes if isinstance(node, ast.Call)}

    def list_date_parts(self) -> list[tuple[str, str]]:
        """List each variable that it reads before a ``.dt.``, with the part after it."""
        if self.is_column:
            return []
        pairs = []
        tree, quoted = _syntax_tree(self.text)
        for node in ast.walk(tree):
            match node:
                case ast.Attribute(ast.Attribute(ast.Name(name), "dt"), part):
                    pairs.append((quoted.get(name, name), part))
                case ast.Attribute(
                    ast.Attribute(ast.BinOp(ast.Name(a), ast.Sub(), ast.Name(b)), "dt")
                ):
                    pairs += [(quoted.get(name, name), "date") for name in (a, b)]
        return pairs

    def call(self) -> Call | None:
        """Take it apart if it calls a function by name."""
        if self.is_column:
            return None
        tree, quoted = _syntax_tree(self.text)
        if not isinstance(tree, ast.Call) or (name := _callee(tree)) is None:
            return None

        def expression(node: ast.expr) -> Expression:
            if isinstance(node, ast.Starred):
                raise InputError(f"In {self.text!r}, list the columns in place of *.")
            if isinstance(node, ast.Name):
                return Expression(quoted.get(node.id, node.id), is_column=True)
            text = ast.unparse(node)
            for alias, column in quoted.items():
                text = text.replace(alias, f"`{column}`")
            return Expression(text)

        def column(node: ast.expr) -> Expression:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                return Expression(node.value, is_column=True)
            return expression(node)

        options = {str(keyword.arg): ast.unparse(keyword.value) for keyword in tree.keywords}
        by = [column(keyword.value) for keyword in tree.keywords if keyword.arg == "by"]
        options.pop("by", None)
        return Call(name, tuple(map(expression, tree.args)), options, *by)


@dataclass(frozen=True)
class Call:
    """A call such as ``cylinder(direction, speed, period=360)``, with its options as code."""

    name: str
    arguments: tuple[Expression, ...]
    options: dict[str, str]
    by: Expression | None = None


@dataclass(frozen=True)
class SmoothCall:
    """A smooth term: the factors of its manifold, or none for ``random``, and its ``by``.

    For ``random(subject, by=days)``, `by` is the subject and `slope` the days. `edf` is code.
    """

    factors: tuple[Call, ...]
    by: Expression | None
    slope: Expression | None = None
    has_random_curves: bool = False
    edf: str | None = None

    @property
    def is_random(self) -> bool:
        return self.has_random_curves or not self.factors

    @property
    def coordinates(self) -> list[Expression]:
        arguments = [argument for call in self.factors for argument in call.arguments]
        return [self.slope] if self.slope else arguments

    @property
    def reads(self) -> list[Expression]:
        return self.coordinates + ([] if self.by is None else [self.by])

    @property
    def name(self) -> str:
        """As it was written, without the options of its manifolds."""
        by = [] if self.by is None else [f"by={self.by.text}" if self.factors else self.by.text]
        by += [f"by={self.slope.text}"] if self.slope else []
        calls = [(call.name, [part.text for part in call.arguments]) for call in self.factors]
        *first, (name, arguments) = calls or [(RANDOM, [])]
        return ":".join(
            f"{name}({', '.join(own)})" for name, own in [*first, (name, arguments + by)]
        )


@dataclass(frozen=True)
class ParsedFormula:
    """The parts of ``response ~ linear terms + smooths``; `linear` holds formulaic's terms."""

    response: Expression
    linear: tuple[Any, ...]
    smooths: tuple[SmoothCall, ...]
    offsets: tuple[Expression, ...]

    @property
    def responses(self) -> list[Expression]:
        """The response, or the successes and the failures of ``cbind``."""
        return _split_response(self.response)

    @property
    def coordinates(self) -> list[Expression]:
        """All that the smooth terms read, in the order of the columns of t."""
        return [part for smooth in self.smooths for part in smooth.reads]

    @cached_property
    def covariates(self) -> list[Expression]:
        return list(dict.fromkeys(part for term in self.linear for part in parts_of(term)))

    @property
    def predictors(self) -> list[Expression]:
        """All that a prediction reads."""
        return [*self.covariates, *self.offsets, *self.coordinates]

    @property
    def options(self) -> list[Expression]:
        """The options of all the manifolds, and each ``edf``."""
        calls = (call for smooth in self.smooths for call in smooth.factors)
        codes = [code for call in calls for code in call.options.values()]
        return [Expression(code) for code in codes + [s.edf for s in self.smooths if s.edf]]

    def names(self) -> list[str]:
        """List the variables that the formula reads."""
        return names_in([self.response, *self.predictors])


def parse_formula(formula: str, columns: Iterable[str]) -> ParsedFormula:
    """Split a formula, in which ``.`` stands for those of `columns` that it does not name."""
    with _reading(formula):
        formula = _brace_date_parts(formula)
        _require_quoted_hyphens(formula)
    parsed = _parse(formula, [EVERY_OTHER])
    named = parsed.names()
    if EVERY_OTHER not in named:
        return parsed
    taken = names_in([parsed.response, *parsed.offsets, *parsed.coordinates])
    return _parse(formula, [column for column in columns if column not in taken])


def quote_dotted(formula: str, is_column: Callable[[str], bool]) -> str:
    """Put backticks round names such as R's ``wind.dir``, which Python reads as an attribute."""

    def quoted(match: re.Match[str]) -> str:
        return f"`{match[1]}`" if match[1] and is_column(match[1]) else match[0]

    return re.sub(DOTTED, quoted, formula)


def parts_of(term: Any) -> list[Expression]:
    """List the expressions that a term multiplies, without plain numbers."""
    return [Expression(*factor) for factor in formulaic_internals.factor_texts(term)]


def names_in(expressions: list[Expression]) -> list[str]:
    """List the variables that the expressions read, each once."""
    return list(dict.fromkeys(name for part in expressions for name in part.names()))


def is_builtin(name: str) -> bool:
    """Tell whether a formula knows `name` without any data, as it does ``np``."""
    return name in TRANSFORMS or hasattr(builtins, name)


def columns_read(
    expressions: list[Expression], columns: Collection[Any], context: Mapping[str, Any]
) -> list[str]:
    """List the columns that the expressions read, and refuse a name that stands for nothing."""
    for part in expressions:
        for name in part.names():
            known = name in context or (is_builtin(name) and not part.is_column)
            if name not in columns and not known:
                raise InputError(no_such_column(name, columns))
    return [name for name in names_in(expressions) if name in columns]


def no_such_column(name: str, columns: Collection[Any]) -> str:
    """Say that a column is absent, and which one may be meant."""
    labels = list(map(str, columns))
    # An unquoted name such as wind-speed is read as its words.
    close = [label for label in labels if name in re.split(r"\W+", label)][:1]
    close = close or get_close_matches(name, labels, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {quote(labels, 30)}."
    if close and not close[0].replace(".", "_").isidentifier():
        hint += f" {BACKTICK_HINT}: `{close[0]}`."
    return f"The data has no column {name!r}. {hint}"


def _split_response(response: Expression) -> list[Expression]:
    call = response.call()
    if not call or call.name != "cbind":
        return [response]
    if len(call.arguments) != 2 or call.options or call.by:
        raise InputError("cbind() takes two columns, as in cbind(successes, failures).")
    return list(call.arguments)


def _find_outside_code(pattern: str, formula: str) -> list[re.Match[str]]:
    """List the matches that start neither inside Python code nor on a name in backticks alone."""
    spans = formulaic_internals.list_code_spans(formula)
    return [
        match
        for match in re.finditer(pattern, formula)
        if not match[0].endswith("`") and not any(match.start() in span[1:] for span in spans)
    ]


def _brace_date_parts(formula: str) -> str:
    """Mark a term such as ``stamp.dt.hour`` as code, for formulaic takes it for a name."""
    for match in reversed(_find_outside_code(DATE_PART, formula)):
        if not formula.startswith(("(", ".", "["), match.end()):  # longer code, such as a method
            formula = f"{formula[: match.start()]}{{{match[0]}}}{formula[match.end() :]}"
    return formula


def _require_quoted_hyphens(formula: str) -> None:
    """Refuse ``wind-speed`` as a term, where it would mean `wind` without the absent `speed`."""
    if re.search(r"(?<![\w)`])\.(?!\w)", formula):  # the dot stands for columns to remove
        return
    for match in _find_outside_code(r"`[^`]*`|\w+(?:-([^\W\d]\w*))+", formula):
        if len(re.findall(rf"\b{match[1]}\b", formula)) == 1:
            raise InputError(
                f"In {match[0]!r}, the minus sign removes a term that the formula lacks. "
                f"{BACKTICK_HINT}: `{match[0]}`. For a difference, write I({match[0]})."
            )


def check_random_factors(parsed: ParsedFormula) -> None:
    """Refuse lme4's ``a/b`` or ``x | a`` in ``random()``, which would compute with the labels."""
    for factor in (smooth.by for smooth in parsed.smooths if smooth.by and smooth.is_random):
        if re.fullmatch(r"[\w\s.+]+[+*/|]\s*[^\W\d]\w*", factor.text) and not factor.is_column:
            raise InputError(
                f"The factor {factor.text!r} would be computed from the labels as numbers; "
                f"write I({factor.text}) if that is intended. {_RANDOM_HINT}"
            )


@contextmanager
def _reading(formula: str) -> Iterator[None]:
    try:
        yield
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        hint = f" {BACKTICK_HINT}." if re.search(r"between .* and `\w", reason) else ""
        hint += f" {_RANDOM_HINT}" * bool(re.search(r"\brandom\([^(),]*:|\([^()]*\|", formula))
        raise InputError(f"Cannot read the formula {formula!r}: {reason}.{hint}") from None
    except RecursionError:
        raise InputError("The formula is too long or too deeply nested. Shorten it.") from None


def _parse_side(text: str, others: list[str]) -> Any:
    """Parse either side as a right-hand one, because formulaic runs parts of a response."""
    formula = f"__response__ ~ {text}"
    require_bounded_expansion(formulaic_internals.parse_operators(formula), len(others))
    return formulaic_internals.parse(formula, others).rhs


def _parse(formula: str, others: list[str]) -> ParsedFormula:
    left: Any = ()
    right: Any = ()
    with _reading(formula):
        tildes = formulaic_internals.find_tildes(formula)
        if len(tildes) == 1 and (left_text := formula[: tildes[0]].strip()):
            left = _parse_side(f"0 + {left_text}", others)
            right = _parse_side(formula[tildes[0] + 1 :], others)
    if isinstance(left, tuple) or isinstance(right, tuple) or len(left) != 1:
        raise InputError(f"A formula has one response and one right-hand side, as in {EXAMPLE!r}.")
    if len(parts_of(left[0])) != 1 or len(left[0].factors) != 1:
        raise InputError(f"To compute the response, write I(...) around {str(left[0])!r}.")

    registered = available_manifolds()
    linear, smooths, offsets = [], [], []
    for term in right:
        if smooth := _smooth_call(term, registered):
            smooths.append(smooth)
        elif offset := _offset(term):
            offsets.append(offset)
        elif parts_of(term):
            linear.append(term)
    if not smooths:
        raise InputError(
            f"The formula has no manifold term, as {EXAMPLE!r} has. "
            f"The manifolds are: {', '.join(registered)}."
        )
    parsed = ParsedFormula(parts_of(left[0])[0], tuple(linear), tuple(smooths), tuple(offsets))
    for response in (part for part in parsed.responses if part in parsed.predictors):
        raise InputError(f"{response.text!r} is on both sides of the formula. Remove one.")
    return parsed


def _offset(term: Any) -> Expression | None:
    calls = [call for part in parts_of(term) if (call := part.call()) and call.name == "offset"]
    if calls and (len(term.factors) > 1 or len(calls[0].arguments) != 1 or calls[0].options):
        raise InputError("offset() takes one expression and stands alone, as in offset(log(area)).")
    return calls[0].arguments[0] if calls else None


def _smooth_call(term: Any, registered: Collection[str]) -> SmoothCall | None:
    """Read a term as a smooth, unless it is linear."""
    calls = [call for part in parts_of(term) if (call := part.call())]
    for call in calls:
        if call.name in MGCV_SMOOTHS and call.name not in registered:
            columns = ", ".join(part.text for part in call.arguments)
            raise InputError(
                f"{call.name}() is mgcv's. Name the space instead: euclidean({columns}), or "
                f"circle({columns}, period=...) for a cycle, or {RANDOM}({columns}) for levels."
            )
    factors = [call for call in calls if call.name in (*registered, RANDOM)]
    if not factors:
        return None
    if len(factors) < len(term.factors):
        raise InputError(
            f"{str(term)!r} multiplies a manifold by a covariate. Add the two with +, or give the "
            "covariate as by=, as in circle(hour, period=24, by=site)."
        )
    if any(not part.names() for call in factors for part in call.arguments):
        raise InputError(
            f"In {str(term)!r}, give the columns first and then the options as keywords, as "
            "in circle(hour, period=24)."
        )
    if any(call.name == RANDOM for call in factors):
        if len(factors) > 1 or len(factors[0].arguments) != 1 or factors[0].options:
            raise InputError(
                f"{RANDOM}() takes one column and stands alone, as in {RANDOM}(site). Its only "
                f"option is by=, for slopes: {RANDOM}(subject, by=days)."
            )
        return SmoothCall((), factors[0].arguments[0], slope=factors[0].by)
    return _parse_manifold_term(factors, str(term))


def _parse_manifold_term(factors: list[Call], text: str) -> SmoothCall:
    """Separate the options of a term, which any factor may carry, from those of its manifolds."""

    def get_single(name: str, values: Iterable[Any]) -> Any:
        if len(distinct := set(filter(None, values))) > 1:
            raise InputError(f"{text!r} has more than one {name}=. Keep one.")
        return next(iter(distinct), None)

    factors = [replace(call, options=dict(call.options)) for call in factors]
    by = get_single("by", (call.by for call in factors))
    edf, random = (
        get_single(name, [call.options.pop(name, None) for call in factors])
        for name in ("edf", RANDOM)
    )
    if random not in (None, "True", "False"):
        raise InputError(f"In {text!r}, random= must be True or False, not {random}.")
    if random == "True" and not by:
        raise InputError(
            f"In {text!r}, random=True needs the factor whose levels get curves, as in "
            "circle(hour, period=24, by=subject, random=True)."
        )
    if random == "True" and edf:
        raise InputError(f"In {text!r}, random=True estimates the smoothness. Remove edf=.")
    return SmoothCall(tuple(factors), by, has_random_curves=random == "True", edf=edf)


@lru_cache(1024)
def _syntax_tree(code: str) -> tuple[ast.expr, dict[str, str]]:
    """Parse code, and return the columns that were in backticks under their stand-in names."""
    quoted = {f"_quoted_{i}_": name for i, name in enumerate(re.findall("`([^`]*)`", code))}
    for alias, name in quoted.items():
        code = code.replace(f"`{name}`", alias)
    return ast.parse(code.strip(), mode="eval").body, quoted


def _callee(call: ast.Call) -> str | None:
    return call.func.id if isinstance(call.func, ast.Name) else None

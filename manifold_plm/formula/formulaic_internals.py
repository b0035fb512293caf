"""Every use of a name that formulaic does not promise to keep. Each has a test of its own."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.materializers import PandasMaterializer
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.constraints import LinearConstraints
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_transform


def parse(formula: str, others: list[str]) -> Any:
    """Parse a formula in which ``.`` stands for `others`, without any data."""
    return Formula(formula, _context={"__formulaic_variables_available__": others})


def parse_operators(formula: str) -> Any:
    """Return the tree of a formula's operators, before they are expanded into terms."""
    return DefaultFormulaParser().get_ast(formula)


def list_code_spans(formula: str) -> list[range]:
    """Return the positions in a formula of each piece of Python code."""
    tokens = (token for token in tokenize(formula) if token.kind.value == "python")
    return [range(token.source_start, token.source_end + 1) for token in tokens]


def find_tildes(formula: str) -> list[int]:
    """Return the position of each ``~`` that is outside Python code and backticks."""
    operators = (token for token in tokenize(formula) if token.kind.value == "operator")
    spans = (range(token.source_start, token.source_end + 1) for token in operators)
    return [position for span in spans for position in span if formula[position] == "~"]


def factor_texts(term: Any) -> list[tuple[str, bool]]:
    """The code of each factor of a term but plain numbers, and whether it only names a column."""
    methods = [(factor.expr, factor.eval_method.value) for factor in term.factors]
    return [(code, method == "lookup") for code, method in methods if method != "literal"]


def spelled(term: Any) -> list[tuple[str, str]]:
    """Each factor of a term, with whether it is a "lookup", "python" code or a "literal"."""
    return [(factor.expr, factor.eval_method.value) for factor in term.factors]


def term_of(factors: Iterable[tuple[str, str]]) -> Any:
    """The term that is `spelled` so."""
    return Term(Factor(code, eval_method=method) for code, method in factors)


def spec_of(terms: list[Any], transforms: dict[str, Any], levels: dict[str, list[Any]]) -> Any:
    """A model spec whose transforms have learnt so much, and whose factors have these levels."""
    coded = {code: (Factor.Kind.CATEGORICAL, {"categories": own}) for code, own in levels.items()}
    return ModelSpec(SimpleFormula(terms), transform_state=transforms, encoder_state=coded)


def syntax_tree(code: str) -> tuple[ast.expr, dict[str, str]]:
    """Parse code as formulaic does, and return the names in backticks by their stand-ins."""
    quoted: dict[str, str] = {}
    sanitized = sanitize_variable_names(code, {}, quoted, template="_quoted_{}")
    return ast.parse(sanitized, mode="eval").body, quoted


def replace_backticks(code: str) -> str:
    """Return the key under which formulaic itself keeps the state of the call `code`."""
    return ast.unparse(ast.parse(sanitize_variable_names(code, {}, {}), mode="eval"))


def learns(function: str) -> bool:
    """Whether a function keeps a state, whose key formulaic pastes into code between quotes."""
    return is_stateful(TRANSFORMS.get(function))


def is_stateful(function: Any) -> bool:
    """Whether `function` is a transform that learns from the data, such as ``center``."""
    return hasattr(function, "__is_stateful_transform__")


def call_transform(
    function: Any,
    arguments: Sequence[Any],
    options: Mapping[str, Any],
    state: dict[str, Any],
    namespace: Mapping[str, Any],
) -> Any:
    """Call a stateful transform, which reads or fills `state`."""
    return function(*arguments, **options, _state=state, _context=namespace)


def build_namespace(columns: Mapping[str, Any], context: Mapping[str, Any]) -> Any:
    """Return what the names in code stand for."""
    return LayeredMapping(LayeredMapping(columns, name="data"), context, OWN_TRANSFORMS, TRANSFORMS)


def model_matrix(spec: Any, columns: Any, context: Any, values: Mapping[str, Any]) -> Any:
    """Encode a model spec. `values` holds the value of each factor that is code, by its text."""
    materializer = PandasMaterializer(columns, context)
    materializer._evaluate = lambda code, metadata, spec: (values[code], set())
    return materializer.get_model_matrix(spec, output="numpy", na_action="ignore")


def unwrap(value: Any) -> Any:
    """The plain array or series inside one of formulaic's proxies."""
    return getattr(value, "__wrapped__", value)


def coded_levels(spec: Any) -> dict[str, list[Any]]:
    """The levels by which a model spec codes each of its factors."""
    states = {code: state for code, (_, state) in spec.encoder_state.items()}
    return {code: state["categories"] for code, state in states.items() if "categories" in state}


def linear_constraints(equations: str, names: list[str]) -> tuple[Any, Any]:
    """R and the value in Rβ = value."""
    parsed = LinearConstraints.from_spec(equations, names)
    return parsed.constraint_matrix, parsed.constraint_values


def spline_ranges(spec: Any) -> dict[str, tuple[float, float]]:
    """The range that each spline in a model spec was built on, unless it is cyclic."""
    return {
        code: (state["lower_bound"], state["upper_bound"])
        for code, state in spec.transform_state.items()
        if "lower_bound" in state and not state.get("cyclic")
    }


def _bs(x: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
    """formulaic's ``bs``, which would refuse a whole prediction for one value out of its range."""
    if _state and options.get("extrapolation", "raise") == "raise":
        options["extrapolation"] = "clip"
    return TRANSFORMS["bs"](x, *arguments, _state=_state, **options)


OWN_TRANSFORMS = {"bs": stateful_transform(_bs)}

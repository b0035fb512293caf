"""What we rely on in formulaic beyond its documented names."""

import numpy as np
import pandas as pd
import pytest
from formulaic import Formula

import manifold_plm as mp
from manifold_plm.data.table import Table
from manifold_plm.formula import formulaic_internals as internals
from manifold_plm.formula.evaluation import Evaluator
from manifold_plm.formula.parse import parse_formula


def test_a_dot_expands_without_data_and_columns_are_told_from_code():
    terms = internals.parse("y ~ . + 2:log(a):b", ["y", "a"]).rhs
    assert [internals.factor_texts(term) for term in terms] == [
        [],
        [("a", True)],
        [("log(a)", False), ("b", True)],
    ]


def test_parsing_runs_no_code_of_the_response(capsys):
    parsed = parse_formula("center(print('ran') or `a~b`) ~ -1 + I(~x) + euclidean(t)", [])
    assert parsed.names() == ["a~b", "x", "t"] and capsys.readouterr().out == ""


def test_a_transform_repeats_what_it_learnt():
    state = {}
    first = Evaluator({"a": np.array([1.0, 3.0])}, {"k": 2}, state).evaluate("center(a) * k")
    second = Evaluator({"a": np.array([7.0])}, {"k": 2}, state).evaluate("center(a) * k")
    assert (first.tolist(), second.tolist()) == ([-2, 2], [10])


def test_a_matrix_gives_up_its_array_and_its_levels():
    data = pd.DataFrame({"a": [1.0, 2.0], "f": ["u", "v"]})
    matrix = Formula("a + C(f)").get_model_matrix(data, output="numpy")
    assert type(internals.unwrap(matrix)) is np.ndarray
    assert internals.coded_levels(matrix.model_spec) == {"C(f)": ["u", "v"]}


def test_a_table_is_coded_as_its_data_frame_is():
    data = pd.DataFrame({"a": [1.0, 2.0, 4.0], "f": pd.Categorical(["u", "v", "u"])})
    formula = Formula("center(a) * f + Q('a')")
    values = {"center(a)": data.a - data.a.mean(), "Q('a')": data.a}
    matrix = internals.model_matrix(formula, Table.of(data), {}, values)
    assert matrix.tolist() == formula.get_model_matrix(data).to_numpy().tolist()


def test_equations_become_a_matrix():
    rows, values = internals.linear_constraints("a = 2 * b + 1", ["a", "b"])
    assert (rows.tolist(), values.tolist()) == ([[1, -2]], [1])


@pytest.mark.parametrize("term", ["airport.str.lower()", "C(airport, levels=['LGA', 'EWR'])"])
def test_a_level_that_formulaic_would_code_as_the_baseline_is_refused(term):
    days = mp.load_delays()
    result = mp.fit_formula(f"delay ~ {term} + euclidean(wind_speed)", days[days.airport != "JFK"])
    with pytest.raises(mp.InputError, match="(?i)never saw the level 'jfk'"):
        result.predict(days)

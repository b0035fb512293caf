"""Each function of the safe language against NumPy, SciPy or pandas, and its bounds on cost."""

import calendar

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline, CubicSpline

import manifold_plm as mp
from manifold_plm.data.table import Table
from manifold_plm.formula import language
from manifold_plm.formula.code import Code
from manifold_plm.formula.design import FormulaDesign
from manifold_plm.formula.parse import Expression, parse_formula, quote_dotted

ROW_COUNT = 60
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "a": RNG.uniform(0.1, 0.9, ROW_COUNT),
        "b": RNG.uniform(1.1, 3, ROW_COUNT),
        "flag": RNG.random(ROW_COUNT) < 0.5,
        "small": RNG.integers(90, 120, ROW_COUNT).astype("int8"),
        "site": np.resize(["u", "v", "w"], ROW_COUNT),
        "stamp": pd.Timestamp("1990") + pd.to_timedelta(RNG.integers(10**15, size=ROW_COUNT), "us"),
    }
)
DATA["elapsed"] = DATA.stamp - pd.Timestamp("1989")
A, B, FLAG = DATA.a.to_numpy(), DATA.b.to_numpy(), DATA.flag.to_numpy(float)
YEAR, HOUR, DAY = (getattr(DATA.stamp.dt, part).to_numpy(float) for part in ("year", "hour", "day"))
UFUNC_NAMES = sorted(
    name for name in language.FUNCTIONS if isinstance(getattr(np, name[3:], None), np.ufunc)
)
EXPRESSIONS = {
    "I(a + b - 2 * a / b)": A + B - 2 * A / B,
    "I(b // a + b % a + -(a**b))": B // A + B % A - A**B,
    "I((a < 0.5) & ~(b >= 2) | (site == 'u'))": (A < 0.5) & (B < 2) | (DATA.site == "u"),
    "I((a > 0.5) + flag)": (A > 0.5) + FLAG,
    "I(flag - (a > 0.5))": FLAG - (A > 0.5),
    "I(-flag)": -FLAG,
    "I(small * small)": DATA.small.to_numpy(float) ** 2,
    "I(stamp.dt.year**7)": YEAR**7,
    "I(stamp.dt.year**-1)": 1 / YEAR,
    "I(stamp.dt.year << 60)": YEAR * 2.0**60,
    "I(np.where(flag, 10, 7)**30)": np.where(FLAG, 1e30, 7.0**30),
    "I(a * np.pi * np.e)": A * np.pi * np.e,
    "Q('a')": A,
    "log(a)": np.log(A),
    "log2(a)": np.log2(A),
    "log10(a)": np.log10(A),
    "exp(flag)": np.exp(FLAG),
    "exp2(a)": 2**A,
    "exp10(a)": 10**A,
    "exp10(stamp.dt.hour)": 10**HOUR,
    "abs(a - 0.5)": np.abs(A - 0.5),
    "round(b, 1)": B.round(1),
    "np.round(b, 1)": B.round(1),
    "np.clip(a, 0.3, 0.6)": A.clip(0.3, 0.6),
    "np.where(flag, a, b)": np.where(FLAG, A, B),
    "np.sinc(b)": np.sin(np.pi * B) / (np.pi * B),
    "np.interp(a, [0, 1], [2, 4])": 2 + 2 * A,
    "np.isin(site, ['u', 'w'])": DATA.site != "v",
    "np.digitize(a, [0.3, 0.6])": (A >= 0.3).astype(int) + (A >= 0.6),
    "center(a)": A - A.mean(),
    "scale(a)": (A - A.mean()) / A.std(ddof=1),
    "standardize(a)": (A - A.mean()) / A.std(),
    "poly(stamp.dt.year, 3, raw=True)": YEAR[:, None] ** [1, 2, 3],
}
KNOTS = np.array([A.min(), 0.4, 0.6, A.max()])
BASES = {
    "poly(a, 3)": np.vander(A, 4),
    "bs(a, knots=[0.4, 0.6])": BSpline.design_matrix(A, np.pad(KNOTS, 3, "edge"), 3).toarray(),
    "cr(a, knots=[0.4, 0.6])": CubicSpline(KNOTS, np.eye(4), bc_type="natural")(A),
    "cs(a, knots=[0.4, 0.6])": CubicSpline(KNOTS, np.eye(4), bc_type="natural")(A),
    "cc(a, knots=[0.4, 0.6])": CubicSpline(KNOTS, np.eye(3)[[0, 1, 2, 0]], bc_type="periodic")(A),
}
CONTRASTS = {
    ("contr.treatment", "Treatment"): [[0, 0], [1, 0], [0, 1]],
    ("contr.SAS",): [[1, 0], [0, 1], [0, 0]],
    ("contr.sum", "Sum"): [[1, 0], [0, 1], [-1, -1]],
    ("contr.helmert", "Helmert"): [[-1, -1], [1, -1], [0, 2]],
    ("contr.diff", "Diff"): np.array([[-2, -1], [1, -1], [1, 2]]) / 3,
    ("contr.poly", "Poly"): np.array([[-1, 1], [0, -2], [1, 1]]) / np.sqrt([2, 6]),
    ("contr.custom",): [[1, 5], [2, 3], [4, 0]],
}


def build_design(term, data=DATA):
    formula = quote_dotted(f"y ~ {term} + euclidean(t)", data.__contains__)
    design = FormulaDesign.of(parse_formula(formula, []), {})
    language.require_plain(design.parsed.covariates, list(data), "")
    return design


def compute_columns(term, data=DATA):
    return build_design(term, data).covariates(Table.of(data)).values


def evaluate_code(code):
    return build_design("a").code.run_on_table(Expression(code), Table.of(DATA), {})


def test_every_function_has_a_reference():
    tested = {Expression(code).text.partition("(")[0] for code in [*EXPRESSIONS, *BASES]}
    contrasts = {name for names in CONTRASTS for name in names}
    assert tested | contrasts | {"C", *UFUNC_NAMES} == language.FUNCTIONS


@pytest.mark.parametrize("code", EXPRESSIONS)
def test_expression_equals_numpy_in_float64(code):
    expected = np.asarray(EXPRESSIONS[code], float).reshape(ROW_COUNT, -1)
    assert_allclose(compute_columns(code), expected, rtol=1e-13)


@pytest.mark.parametrize("name", UFUNC_NAMES)
def test_ufunc_equals_numpy_in_float64(name):
    ufunc = getattr(np, name[3:])
    integers = {"stamp.dt.year": YEAR, "stamp.dt.day": DAY}
    if ufunc is np.isnat:
        cases = [{"stamp": DATA.stamp}]
    elif any(loop.startswith("d" * ufunc.nin + "->") for loop in ufunc.types):
        cases = [
            {"a": A, "b": B},
            {"b": B, "a": A},
            integers,
            {"flag": FLAG, "(a > 0.5)": (A > 0.5) * 1.0},
        ]
    else:
        cases = [{code: values.astype(np.int64) for code, values in integers.items()}]
        if ufunc is np.ldexp:
            cases = [{"a": A, "stamp.dt.day": DAY.astype(int)}]
    for case in cases:
        actual = evaluate_code(f"{name}({', '.join(list(case)[: ufunc.nin])})")
        with np.errstate(all="ignore"):
            expected = ufunc(*list(case.values())[: ufunc.nin])
        assert_allclose(np.asarray(actual, float), np.asarray(expected, float), rtol=1e-14)


@pytest.mark.parametrize("code", BASES)
def test_basis_spans_the_reference_space(code):
    actual, expected = np.column_stack([np.ones(ROW_COUNT), compute_columns(code)]), BASES[code]
    assert actual.shape == expected.shape
    assert_allclose(actual @ np.linalg.lstsq(actual, expected)[0], expected, atol=1e-10)


@pytest.mark.parametrize(
    ("name", "matrix"), [(name, matrix) for names, matrix in CONTRASTS.items() for name in names]
)
def test_contrast_equals_its_definition(name, matrix):
    actual = compute_columns(f"C(site, {name}({matrix if name == 'contr.custom' else ''}))")
    assert_allclose(actual, np.resize(matrix, (ROW_COUNT, 2)), atol=1e-12)


def compute_date_part(part, stamp, elapsed):
    """Use only the standard library."""
    stamp, elapsed = stamp.to_pydatetime(), elapsed.to_pytimedelta()
    day_count = calendar.monthrange(stamp.year, stamp.month)[1]
    derived = {
        **dict.fromkeys(("weekday", "dayofweek", "day_of_week"), stamp.weekday()),
        **dict.fromkeys(("dayofyear", "day_of_year"), stamp.timetuple().tm_yday),
        "quarter": (stamp.month + 2) // 3,
        "date": stamp.date(),
        "days_in_month": day_count,
        "is_leap_year": calendar.isleap(stamp.year),
        "is_month_start": stamp.day == 1,
        "is_month_end": stamp.day == day_count,
        "days": elapsed.days,
        "seconds": elapsed.seconds,
        "total_seconds": pytest.approx(elapsed.total_seconds()),
        "day_name": f"{stamp:%A}",
        "month_name": f"{stamp:%B}",
    }
    return derived[part] if part in derived else getattr(stamp, part)


@pytest.mark.parametrize("part", sorted(language.DATE_PARTS | language.DATE_METHODS))
def test_date_part_equals_the_standard_library(part):
    column = "elapsed" if part in ("days", "seconds", "total_seconds") else "stamp"
    actual = evaluate_code(f"{column}.dt.{part}{'()' * (part in language.DATE_METHODS)}")
    pairs = zip(DATA.stamp, DATA.elapsed, strict=True)
    assert actual.tolist() == [compute_date_part(part, *pair) for pair in pairs]


@pytest.mark.parametrize("name", ["stamp", "`time stamp`", "obs.time"])
def test_date_part_is_a_term_without_i(name):
    data = DATA.rename(columns={"stamp": name.strip("`")})
    actual = compute_columns(f"{name}.dt.hour + a:{name}.dt.day", data)
    assert_array_equal(actual, np.column_stack([HOUR, A * DAY]))
    assert compute_columns(f"{name}.dt.day_name()", data).shape[1] == 6


def test_integer_levels_keep_integer_names():
    names = build_design("C(stamp.dt.hour // 12)").covariates(Table.of(DATA)).names
    assert names == ("C(stamp.dt.hour // 12)[T.1]",)


def test_every_call_of_a_transform_keeps_its_state():
    data = DATA.assign(**{"a b": A, "a_b": B})
    design = build_design("I(center(`a b`) * center(`a b`) + center(a_b))", data)
    expected = (A - A.mean()) ** 2 + B - B.mean()
    assert_allclose(design.covariates(Table.of(data)).values[:, 0], expected)
    assert_allclose(design.covariates(Table.of(data[:3])).values[:, 0], expected[:3])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(a * 9**9**9)", "range of float64"),
        ("I(a + (1 << 10**10))", "range of float64"),
        ("I(a * np.power(10**30, 10**9))", "range of float64"),
        ("I(site == 'a' * 10**12)", "not text"),
        ("I(site == '%99999999999d' % 1)", "not text"),
        ("I(site == '%99999999999d' % (1,))", "not text"),
        ("np.isin(a, [0] * np.where(1, 10**12, 0))", "repeated list"),
        ("I(poly(a, 1) @ [b])", "must be a vector"),
        ("I(poly(a, 1) < np.clip(a, 0, 1) < 1)", "is not a column"),
        ("np.isin(a, [0] * 10**12)", "repeated list"),
        ("np.isin(a, [[0] * 1000] * 1000)", "repeated list"),
        ("C(site * stamp.dt.microsecond * stamp.dt.microsecond)", "not text"),
        ("C(np.multiply(site, 10**12))", "not text"),
        ("I(np.where(flag, 9, None)**10**12)", "not text"),
        ("np.power(stamp.dt.year, 10**12, dtype='O')", "no options"),
        ("np.add(a, 1, b)", "no options"),
        ("I(a * round(5, -10**12))", "decimals"),
        ("I(poly(a, 1) + np.clip(a, 0, 1))", "outer product"),
        ("scale(poly(a, 1), center=b)", "outer product"),
        ("bs(a, df=10**9)", "1,000 columns"),
        ("cr(a, 10**9)", "1,000 columns"),
        ("poly(a, 10**9)", "1,000 columns"),
        ("bs(a, degree=900)", "degree"),
        ("bs(bs(a, df=900), df=900)", "single column"),
        ("bs(a, df=900):bs(b, df=900):bs(small, df=900)", "Too few rows"),
        ("(a + b)**999999999", "exponent"),
        ("(a + b + site)**50", "expands to over"),
        (" * ".join(f"log(a + {k})" for k in range(40)), "expands to over"),
        (f"I({'-' * 5000}a)", "too deeply nested"),
        (f"I({'a + ' * 5000}a)", "too deeply nested"),
    ],
    ids=lambda value: value[:40],
)
def test_unbounded_work_is_refused(term, message):
    with pytest.raises(mp.InputError, match=message):
        compute_columns(term)


def test_duration_from_the_context_may_be_multiplied():
    code = Code({"day": pd.Timedelta(days=1)})
    actual = code.run("(stamp + day * 7).dt.day_of_week", DATA, {})
    assert_array_equal(actual, DATA.stamp.dt.day_of_week)


@pytest.mark.parametrize("term", ["sphere(b, dim=2000)", "spd(b, n=101)", "kendall(b, k=200)"])
def test_size_beyond_the_coordinates_is_refused_before_the_manifold_is_built(term):
    with pytest.raises(mp.InputError, match="needs more than the 1 coordinate"):
        mp.fit_formula(f"a ~ {term}", DATA)


def test_code_beyond_the_language_may_format_text():
    code = "['%02d' % hour for hour in stamp.dt.hour]"
    assert evaluate_code(code) == list(DATA.stamp.dt.strftime("%H"))

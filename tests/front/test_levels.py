"""The levels of a factor keep their identity from the fit to new rows and to the reports."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import manifold_plm as mp
from manifold_plm.cli import main

CIRCLE = "circle(dir, period=360)"
RANDOM = f"y ~ x + {CIRCLE} + random(code)"


def predicted_by_command(folder, data, new):
    files = [str(folder / name) for name in ("data.csv", "new.csv", "out.csv")]
    data.to_csv(files[0], index=False)
    new.to_csv(files[1], index=False)
    assert main(["fit", files[0], RANDOM, "--predict", files[1], "--predictions", files[2]]) == 0
    return pd.read_csv(files[2])["predicted"]


def test_codes_that_were_text_are_text_in_the_new_file(wind, tmp_path):
    wind["code"] = wind.z.map("{:03d}".format).replace("008", "X1")
    new = wind[wind.z < 8][:9]
    expected = mp.fit_formula(RANDOM, wind).predict(new)
    assert_allclose(predicted_by_command(tmp_path, wind, new), expected, atol=1e-6)


def test_codes_that_were_numbers_stay_so_beside_a_new_one_that_is_text(wind, tmp_path):
    wind["code"] = wind.z
    new = wind[:9].assign(code=["X1", *wind.z[1:9]])
    expected = mp.fit_formula(RANDOM, wind).predict(new)
    assert_allclose(predicted_by_command(tmp_path, wind, new), expected, atol=1e-6)


@pytest.mark.parametrize("kind", [int, float, "datetime64[s]"])
def test_known_levels_in_another_type_are_refused(wind, kind):
    codes = (86400 * wind.z).astype(kind)
    for fitted, given in [(codes, codes.astype(str)), (codes.astype(str), codes)]:
        result = mp.fit_formula(RANDOM, wind.assign(code=fitted))
        with pytest.raises(mp.InputError, match="'code' is (not )?text here"):
            result.predict(wind.assign(code=given))
        assert np.isfinite(result.predict(wind.assign(code="new"))).all()


def test_by_may_be_in_quotes(wind):
    plain, quoted = (
        mp.fit_formula(f"y ~ x + circle(dir, period=360, by={by})", wind)
        for by in ("site", "'site'")
    )
    assert list(quoted.terms) == list(plain.terms)
    assert_allclose(quoted.predict(wind), plain.predict(wind))


@pytest.mark.parametrize("labels", [["east", "north", "west"], [2, 0, 1], [1, 2, 3]])
def test_bandwidths_go_by_the_labels_of_levels(wind, labels):
    site = wind.site.map(dict(zip(["east", "north", "west"], labels, strict=True)))
    wind["site"] = pd.Categorical(site, labels)
    formula, name = "y ~ x + z + circle(dir, period=360, by=site)", "circle(dir, by=site)"
    chosen = mp.fit_formula(formula, wind).bandwidth
    assert list(chosen[name]) == labels
    assert mp.fit_formula(formula, wind, bandwidth=chosen).bandwidth == chosen
    given = dict(zip(labels, [60.0, 90.0, 120.0], strict=True))
    assert mp.fit_formula(formula, wind, bandwidth={name: given}).terms[0].bandwidth == given
    with pytest.raises(mp.InputError, match="no level 'south'"):
        mp.fit_formula(formula, wind, bandwidth={name: {"south": 60}})

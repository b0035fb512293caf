import pytest
from saved_models import stations

import manifold_plm as mp


@pytest.fixture(scope="session")
def rows():
    return stations(300, 0)


@pytest.fixture(scope="session")
def fitted(rows):
    return mp.fit_formula("y ~ log(area) + site + circle(hour, period=24) + random(unit)", rows)


@pytest.fixture(scope="session")
def saved(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.plm"
    fitted.save(path)
    return path

import numpy as np
import pandas as pd
import pytest

import bayesbic as bb

RNG = np.random.default_rng(0)
BATCH = np.arange(30) % 3
DATA = pd.DataFrame(RNG.normal(size=(100, 30)))
DATA.iloc[:40] += RNG.normal(0, 3, (40, 3))[:, BATCH]


def terms(covariate, name="x", **options):
    model = bb.models.fabia(DATA, 2, covariates=pd.DataFrame({name: covariate}), **options)
    return list(model.coords["covariate"])


def test_numbered_batches_make_no_bicluster_and_rebuild_as_batches(tmp_path):
    model = bb.models.fabia(DATA, covariates=pd.DataFrame({"batch": BATCH + 1.0}))
    result = bb.fit(model, rng=0, chains=2, draws=40)
    assert bb.summary(result)["k"] == bb.summary(result)["parameters"]["dense_factors"] == 0
    bb.save(result, tmp_path / "result.nc")
    assert bb.rebuild(bb.load(tmp_path / "result.nc")).coords["covariate"] == ("batch=2", "batch=3")


def test_amounts_stay_a_straight_line():
    assert terms(RNG.normal(size=30)) == terms(RNG.integers(20, 70, 30)) == ["x"]
    assert terms(BATCH, as_is=True) == terms(BATCH == 1) == ["x"]


def test_dates_and_numbered_categories_are_levels():
    assert terms(20240101 + 7 * BATCH) == ["x=20240108", "x=20240115"]
    assert terms(pd.Categorical(BATCH), as_is=True) == ["x=1", "x=2"]


@pytest.mark.parametrize(("name", "first"), [("x", 1), ("donor", 101)])
def test_many_numbered_groups_are_asked_about(name, first):
    pairs = first + np.arange(30) // 2
    with pytest.raises(bb.InputError, match=f"covariate {name} .* labels or amounts"):
        terms(pairs, name)
    assert len(terms([f"b{number}" for number in pairs], name)) == 14

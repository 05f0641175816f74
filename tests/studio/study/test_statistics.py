import warnings

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from polypstudio.study.statistics import Estimate, kappa, proportion, ratio, resampled


def test_kappa_agrees_with_scikit_learn_even_where_it_is_undefined():
    rng, undefined = np.random.default_rng(0), 0
    for _ in range(150):
        classes = list(range(rng.integers(2, 5)))
        one = rng.choice(classes, rng.integers(1, 12), p=rng.dirichlet([0.4] * len(classes)))
        other = np.where(rng.random(len(one)) < 0.7, one, rng.choice(classes, len(one)))
        with warnings.catch_warnings(action="ignore"):
            expected = cohen_kappa_score(one, other, labels=classes)
            table = confusion_matrix(one, other, labels=classes).astype(float)
        assert kappa(table) == pytest.approx(expected, nan_ok=True)
        undefined += np.isnan(expected)
    assert 10 < undefined < 100


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ([[20, 5], [10, 15]], 0.4),
        ([[0, 4], [4, 0]], -1),
        ([[7, 3], [0, 0]], 0),
        ([[9, 0], [0, 0]], None),
        ([[0, 0], [0, 0]], None),
    ],
)
def test_worked_examples_of_kappa_from_one_patient_have_no_interval(table, expected):
    assert resampled(np.array([table], float), kappa) == Estimate(pytest.approx(expected))


def test_the_interval_comes_from_patients_and_not_from_frames():
    few = np.array([[90, 100], [10, 100], [80, 100], [30, 100], [50, 100]], float)
    estimate = resampled(few, ratio)
    assert estimate == pytest.approx(resampled(few * 100, ratio))
    rng = np.random.default_rng(1)
    means = few[rng.integers(5, size=(20_000, 5)), 0].mean(axis=1) / 100
    assert estimate == pytest.approx((0.52, *np.quantile(means, [0.025, 0.975])), abs=0.025)


def test_wilson_intervals_match_newcombes_worked_examples():
    assert proportion(81, 263) == pytest.approx((0.308, 0.2553, 0.3662), abs=1e-4)
    assert proportion(0, 20) == pytest.approx((0, 0, 0.1611), abs=1e-4)
    assert proportion(0, 0) == Estimate(None)

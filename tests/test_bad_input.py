import numpy as np
import pandas as pd
import pytest
from samples import blobs
from scipy import sparse

from suffice import SequentialClassifier, SufficeError

X, y = blobs(60)
PRICES = dict.fromkeys(X.columns, 2)


def shared(**columns):
    return pd.DataFrame({"cost": 1.0, **columns}, index=X.columns)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prices": PRICES | {"f1": -1}}, "price of 'f1' is -1"),
        ({"prices": PRICES | {"f1": np.inf}}, "price of 'f1' is inf"),
        ({"prices": PRICES | {"f1": "expensive"}}, "price of 'f1' is expensive"),
        ({"prices": PRICES | {"f1": None}}, "price of 'f1' is empty"),
        ({"prices": PRICES | {"f11": 1}}, "'f11', but the table has no such column. Did you mean 'f1'"),
        ({"prices": {"f0": 1}}, "no price for 'f1', 'f2'"),
        ({"prices": 3}, "prices must be a mapping"),
        ({"prices": "absent.csv"}, "absent.csv"),
        ({"prices": shared(group="g", group_cost=[1, 2, 1, 1, 1])}, "'g' needs one group_cost"),
        ({"prices": shared(group_cost=3)}, "has a group_cost but no group"),
        ({"prices": PRICES, "budget": 1.9}, "buys nothing: the cheapest feature costs 2"),
        ({"prices": PRICES, "max_cost": 1}, "buys nothing"),
        ({"budget": 3, "tolerance": 0.1}, "tolerance and budget are different goals"),
        ({"budget": float("nan")}, "budget is nan"),
        ({"error": 5}, "0.05 for 5%"),
        ({"max_features": 1.5}, "whole number"),
        ({"min_recall": {"d": 0.9}}, "'d', which is no class"),
        ({"mistake_costs": [[0, 1], [1, 0]]}, "must be 3 x 3"),
        ({"mistake_costs": np.eye(3)}, "no mistake costs more"),
        ({"class_prior": {"a": 0.5, "b": 0.4, "c": 0.4}}, "sum to 1.3"),
        ({"categorical": ["f9"]}, "categorical names 'f9'"),
        ({"n_jobs": 0}, "n_jobs is 0"),
        ({"estimator": "svm"}, "Give a scikit-learn classifier"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(SufficeError, match=message):
        SequentialClassifier(**settings).fit(X, y)


@pytest.mark.parametrize(
    ("table", "labels", "groups", "message"),
    [
        (X, ["a"] * 60, None, "only one class, 'a'"),
        (X, y[:-1], None, "60 rows but y has 59"),
        (X, [None, *y[1:]], None, "label of row 1 is empty"),
        (X, np.array([1, *y[1:]], object), None, "mix text and numbers"),
        (X, np.linspace(0, 1, 60), None, "continuous"),
        (X.assign(f2=X.f2.mask(X.index == 4, np.inf)), y, None, "'f2' has an infinite value in row 5"),
        (X.assign(f2=X.f2.astype(object).mask(X.index == 6, "oops")), y, None, "row 7: 'f2' holds 'oops'"),
        (X.assign(day=pd.Timestamp("2020-01-01")), y, None, "'day' holds dates"),
        (X.set_axis(list("aabcd"), axis=1), y, None, "More than one column is named 'a'"),
        (sparse.csr_array(X.to_numpy()), y, None, "sparse"),
        (X, y, [1, 2], "one group for each row"),
        (X, y, [None, *range(59)], "group of row 1 is empty"),
        (X, y, y, "No row can be held out"),
    ],
)
def test_a_bad_table_is_named(table, labels, groups, message):
    with pytest.raises(SufficeError, match=message):
        SequentialClassifier().fit(table, labels, groups=groups)


def test_bad_cases_are_named(fitted):
    with pytest.raises(SufficeError, match="no column 'f0'"):
        fitted.predict(X.drop(columns="f0"))
    with pytest.raises(SufficeError, match="X has 4 features"):
        fitted.predict(X.to_numpy()[:, 1:])
    with pytest.raises(SufficeError, match="infinite"):
        fitted.predict(X.assign(f0=np.inf))


def test_at_names_what_it_cannot_do(fitted):
    with pytest.raises(SufficeError, match="Did you mean 'budget'"):
        fitted.at(budjet=3)
    with pytest.raises(SufficeError, match="Fit again with max_features=2"):
        fitted.at(max_features=2)
    with pytest.raises(SufficeError, match="buys nothing"):
        fitted.at(budget=0.5)

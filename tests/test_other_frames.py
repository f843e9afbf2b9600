"""Polars and Arrow tables give the results of the same pandas table."""

import io

import numpy as np
import pandas as pd
import pytest
from cli_samples import PRICES, clinic
from samples import same_rows

from suffice import SequentialClassifier, SubsetSelector


def polars(table, coded=False, lazy=False):
    pl = pytest.importorskip("polars")
    frame = pl.from_pandas(table).cast({pl.String: pl.Categorical} if coded else {})
    return frame.lazy() if lazy else frame


def arrow(table):
    return pytest.importorskip("pyarrow").Table.from_pandas(table).replace_schema_metadata()


@pytest.fixture
def table():
    rows = clinic(200, seed=0).astype({"age": "Int64"})
    rows.loc[3, "age"], rows.loc[4, "sex"], rows.loc[5, "scan"] = None, None, np.nan
    return rows


@pytest.mark.parametrize("convert", [polars, lambda table: polars(table, coded=True), arrow])
def test_features_labels_groups_and_prices(convert, table):
    X, prices = table.drop(columns=["patient", "diagnosis"]), pd.read_csv(io.StringIO(PRICES))
    expected, other = (
        SequentialClassifier(prices, evidence="linear").fit(X, table.diagnosis, table.patient).decide(X),
        convert(table),
    )
    model = SequentialClassifier(convert(prices), evidence="linear").fit(
        convert(X), other["diagnosis"], other["patient"]
    )
    decisions = model.decide(convert(X.iloc[:, ::-1]))
    assert same_rows(decisions, expected, atol=1e-6) == 1
    assert decisions.cost.tolist() == expected.cost.tolist()
    selector = SubsetSelector(1).fit(convert(X), other["diagnosis"])
    assert selector.get_feature_names_out().tolist() == ["scan"]


def test_a_lazy_frame_is_collected(fitted, new_cases):
    assert fitted.predict(polars(new_cases[0], lazy=True)).tolist() == fitted.predict(new_cases[0]).tolist()

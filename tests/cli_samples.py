"""A small invented clinic, for the tests of the command line and of the docs."""

import numpy as np
import pandas as pd

PRICES = "feature,cost,group,group_cost\nage,1,,\nsex,1,,\nglucose,2,blood,5\ninsulin,8,blood,5\nscan,40,,\n"
MISTAKES = "true,ill,well\nill,0,500\nwell,100,0\n"


def clinic(rows, seed):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.4
    return pd.DataFrame(
        {
            "patient": [f"P{seed}-{number:04}" for number in range(rows)],
            "age": rng.normal(50 + 8 * ill, 10).round().astype(int),
            "sex": np.where(rng.random(rows) < 0.3 + 0.4 * ill, "m", "f"),
            "glucose": rng.normal(5 + 2.5 * ill, 1).round(2),
            "insulin": rng.normal(60 + 30 * ill, 15).round(1),
            "scan": rng.normal(4 * ill, 1).round(3),
            "diagnosis": np.where(ill, "ill", "well"),
        }
    )


def write_clinic(folder):
    clinic(1500, seed=0).to_csv(folder / "train.csv", index=False)
    clinic(300, seed=1).to_csv(folder / "test.csv", index=False)
    clinic(5, seed=2).drop(columns="diagnosis").to_csv(folder / "new.csv", index=False)
    (folder / "prices.csv").write_text(PRICES)
    (folder / "mistakes.csv").write_text(MISTAKES)

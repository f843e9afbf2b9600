"""Features at equal accuracy: fitted boundaries beside the paper's three values of r, over repeated splits.

python benchmarks/boundaries.py [SPLITS]

All share the order by divergence and the fitted shrinkage. Each curve is averaged over the splits, on test rows: the
fitted one over budgets, the others over heights. The targets lie 90, 95 and 98% of the way from guessing to the lower
of the two sides' best accuracies.
"""

import sys

import numpy as np
import pandas as pd
from yardstick import geometric_mean, tasks

from suffice import Closing, SPRTClassifier
from suffice.experiments.tables_1970 import RATES
from suffice.training.splits import first_of_each

CENTRES = (286, 317, 368, 428, 473, 526, 585, 643, 707, 780, 864, 966, 1070,
           1157, 1290, 1425, 1560, 1713, 1901, 2087, 2316, 2550, 2814)  # fmt: skip
VOWEL_BANDS = [round(hertz / 31.25) for hertz in CENTRES]
CROP_BANDS = np.linspace(0, 199, 12).round().astype(int)
PAIRS = {
    "aa, ao": ("phoneme", VOWEL_BANDS, ["aa", "ao"]),
    "ao, iy": ("phoneme", VOWEL_BANDS, ["ao", "iy"]),
    "corn, soybean": ("indian_pines", CROP_BANDS, ["Corn-notill", "Soybean-mintill"]),
}
BUDGETS, HEIGHTS = np.geomspace(1, 16, 30), np.geomspace(0.05, 20, 40)


def curves(X, y, seed):
    turn = np.random.default_rng(seed).permutation(y.size)
    train = np.isin(np.arange(y.size), turn[first_of_each(y[turn], 75)])
    test, truth = X[~train], y[~train]

    def figures(label, cost):
        return cost.mean(), np.mean([np.mean(label[truth == own] == own) for own in (0, 1)])

    fitted = SPRTClassifier(n_jobs=1).fit(X[train], y[train])
    decided = (fitted.at(budget=budget).decide(test) for budget in BUDGETS)
    found = {"fitted": [figures(own.label, own.cost) for own in decided]}
    for r in RATES:
        plan = SPRTClassifier(boundary=Closing(1, r), n_jobs=1).fit(X[train], y[train]).plan_
        values = np.ascontiguousarray(test[:, plan.policy.features])
        ends = (
            plan.policy.decide(values, plan.decision_policy.parts._replace(threshold=-height), 1) for height in HEIGHTS
        )
        found[f"r = {r:g}"] = [figures(own.belief.argmax(axis=1), own.cost) for own in ends]
    return found


if __name__ == "__main__":
    splits, lines = int(sys.argv[1]) if sys.argv[1:] else 20, {}
    for name, (source, bands, pair) in PAIRS.items():
        table = pd.read_csv(tasks.TABLES / f"{source}.csv.gz")
        table = table[table.label.isin(pair)]
        X, y = table.iloc[:, bands].to_numpy(float), pd.factorize(table.label)[0]
        runs = [curves(X, y, seed) for seed in range(splits)]
        mean = {rule: np.mean([run[rule] for run in runs], axis=0) for rule in runs[0]}
        tops = [curve[:, 1].max() for curve in mean.values()]
        for target in tasks.targets(0.5, min(tops[0], max(tops[1:]))):
            costs = {rule: tasks.cost_at(list(map(tuple, curve)), target) for rule, curve in mean.items()}
            lines[name, f"{target:.1%}"] = costs | {"fitted / best": costs["fitted"] / min(list(costs.values())[1:])}
        print(name, "best accuracy:", ", ".join(f"{rule} {top:.1%}" for rule, top in zip(mean, tops, strict=True)))
    table = pd.DataFrame(lines).T
    print(table.round(2).to_string(), f"\nGeometric mean: {geometric_mean(table['fitted / best']):.3f}")

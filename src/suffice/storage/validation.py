"""Whether the plan in a file hangs together. Checksums only show that it is as its writer left it."""

from typing import Any

import numpy as np

from suffice.arrays import Floats, Ints, Labels
from suffice.engine.evidence.gaussian import Gaussians
from suffice.engine.fixed_policy import FixedPolicy
from suffice.engine.order.fixed import Fixed
from suffice.engine.policy import Policy
from suffice.engine.stopping.boundary import Boundary
from suffice.goals.row_outcomes import MARK_COUNT
from suffice.plans.imitation.synthetic_rows import ROW_COUNT
from suffice.runtime.validation import Sizes, demand, demand_within
from suffice.storage.frontier_validation import check_choice, check_classes, check_frontier


def check_table_plan(plan: Any) -> None:
    fitted, levels = plan.fitted, plan.fitted.columns.levels
    sizes = check_table(fitted.columns, fitted.frontier.classes, fitted.frontier.prior, fitted.costs)
    check_frontier(fitted.frontier, len(fitted.policies), levels.size)
    check_choice(plan, len(fitted.policies))
    demand(plan.counted_statistics is None or plan.counted_statistics.reference_rates, "reference rates")
    for policy in fitted.policies:
        check_policy(policy, sizes, levels)
    if fitted.tree is not None:
        _check_tree(fitted.tree, sizes, levels)
    if fitted.value_cuts is not None:
        sizes.of(fitted, value_cuts=f"f8! features {MARK_COUNT}")
        demand_within(np.nan_to_num(fitted.value_cuts[levels > 0]), 0, levels[levels > 0, None], "category")


def check_imitation_plan(plan: Any) -> None:
    check_table_plan(plan)
    check_original(plan.original, plan.fitted.columns, plan.classes_)
    demand(plan.score_bands, "score bands")
    for bands in plan.score_bands:
        bands.validate()


def check_original(original: Any, columns: Any, classes: Labels) -> None:
    cutoff = original.cutoff
    sizes = Sizes(features=len(columns.names))
    sizes.of(original, needed="b1 features")
    if original.fingerprint.size:
        sizes.of(original, fingerprint=f"f8! {ROW_COUNT} scores")
        demand(np.isfinite(original.fingerprint).any() and not np.isinf(original.fingerprint).any(), "fingerprint")
    demand(len(original.dtypes) == sizes["features"] and original.levels.keys() == columns.categories.keys(), "columns")
    demand(cutoff.classes.ndim == 1 and np.unique(cutoff.classes).size == cutoff.classes.size, "classes")
    demand(np.isin(classes, cutoff.classes).all(), "classes")
    demand(cutoff.flagged == -1 or (cutoff.flagged in (0, 1) and cutoff.classes.size == 2), "classes")


def check_full_plan(plan: Any) -> None:
    sizes = check_table(plan.table, plan.classes_, plan.frontier.prior, plan.costs)
    check_frontier(plan.frontier, 0, len(plan.table.names))
    check_choice(plan, 1)
    sizes.of(plan, places="i8 classes")
    demand_within(plan.places, 0, sizes["classes"], "class")
    own, levels = _check_features(plan, sizes, plan.table.levels)
    if hasattr(plan.model, "validate"):
        plan.model.validate(own, levels)
        return
    holder = plan.model.first_layer if hasattr(plan.model, "first_layer") else plan.model.mapping
    if hasattr(holder, "filling"):
        holder.filling.scaling.validate(own, levels)
        demand(holder.filling.noise > 1e-3 and np.abs(holder.filling.loadings).max() < 1e4, "filling")
    # The rest is plain NumPy, which checks for itself.
    belief = plan.model.believe(np.array([[0.0], [np.nan]]).repeat(levels.size, axis=1))
    own.of_array(belief, "f8 2 classes", "the probabilities")
    if hasattr(plan.model, "grids"):
        demand(plan.model.grids.shape[1:] == holder.shape and plan.model.grids.dtype.kind == "i", "grids")
        demand_within(plan.model.grids, 0, len(plan.model.chances), "grids")


def check_table(columns: Any, classes: Any, prior: Floats, costs: Any) -> Sizes:
    sizes = Sizes(check_classes(classes, prior), features=len(columns.names))
    sizes.of(columns, low="f8! features", high="f8! features", gaps="f8 features")
    demand(len(set(columns.names)) == len(columns.names) and columns.categories.keys() <= set(columns.names), "columns")
    costs.validate(sizes.copy())
    columns.about.validate(columns.categories)
    if columns.sketch is not None:
        columns.sketch.validate(len(columns.names))
    known = set(range(len(columns.names))) - columns.derived.keys()
    for feature, formula in columns.derived.items():
        demand(known.issuperset(formula.sources) and not columns.levels[feature], "formula")
        known.add(feature)
    return sizes


def _check_features(reader: Any, sizes: Sizes, levels: Ints) -> tuple[Sizes, Ints]:
    """The sizes and levels as a part sees them that reads only its own `features`."""
    own = sizes.only("classes")
    own.of(reader, features="i8 features")
    demand_within(reader.features, 0, levels.size, "feature")
    demand(0 < np.unique(reader.features).size == reader.features.size, "features")
    return own, levels[reader.features]


def check_policy(policy: Any, sizes: Sizes, levels: Ints) -> None:
    own, levels = _check_features(policy, sizes, levels)
    demand(isinstance(policy, Policy) and policy.classes == sizes["classes"] and policy.final is None, "policy")
    parts = policy.parts
    parts.evidence.validate(own.copy(), levels)
    for part in (parts.order, parts.stopping, parts.costs, parts.calibration):
        part.validate(own.copy())
    demand(hasattr(parts.evidence, "concluded") == isinstance(parts.order, Fixed), "mix of parts")
    if isinstance(policy, FixedPolicy):
        steps, classes = own["features"], own["classes"]
        own.of(policy, spent=f"f8 {steps + 1}")
        if policy.weights.size:
            demand(isinstance(parts.evidence, Gaussians) and isinstance(parts.stopping, Boundary), "mix of parts")
            own.of(policy, weights=f"f8 {steps} {classes + classes % 2} {steps + 2}")


def _check_tree(tree: Any, sizes: Sizes, levels: Ints) -> None:
    sizes.of(tree, node="i8 asked", column="i8 asked", cut="f8 asked", gap_is_yes="b1 asked")
    sizes["nodes"] = 2 * sizes["asked"] + 1
    sizes.of(tree, reach="f8 nodes", grown="f8 nodes classes", held="i8 nodes classes", held_cost="f8 nodes classes")
    demand_within(tree.node, 0, 2 * np.arange(tree.node.size) + 1, "chart")
    demand_within(tree.column, 0, levels.size, "chart")
    is_category = levels[tree.column] > 0
    demand_within(tree.cut[is_category], 0, levels[tree.column][is_category], "chart")

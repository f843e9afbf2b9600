"""Classification when measurements cost: learn what to measure next and when to stop.

The examples in the docstrings take these names as given: `np`, `pd`, `suffice`, and `X`, `y` and `model` as follows.

>>> from sklearn.datasets import load_iris
>>> iris = load_iris()
>>> X = pd.DataFrame(iris.data, columns=["sepal_length", "sepal_width", "petal_length", "petal_width"])
>>> y = iris.target_names[iris.target]
>>> model = suffice.SequentialClassifier().fit(X, y)
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from suffice.engine.stopping.shapes import Closing as Closing
    from suffice.engine.stopping.shapes import Wald as Wald
    from suffice.errors import SufficeError as SufficeError
    from suffice.errors import SufficeWarning as SufficeWarning
    from suffice.estimators.automaton import AutomatonClassifier as AutomatonClassifier
    from suffice.estimators.daid import DAIDClassifier as DAIDClassifier
    from suffice.estimators.early import EarlyClassifier as EarlyClassifier
    from suffice.estimators.front_end import SpeechFrontEnd as SpeechFrontEnd
    from suffice.estimators.gaussian import GaussianBayes as GaussianBayes
    from suffice.estimators.gaussian import SPRTClassifier as SPRTClassifier
    from suffice.estimators.imitation import imitate as imitate
    from suffice.estimators.linear import LinearClassifier as LinearClassifier
    from suffice.estimators.selector import SubsetSelector as SubsetSelector
    from suffice.estimators.sequential import SequentialClassifier as SequentialClassifier
    from suffice.evaluation.certification.certify import certify_plan as certify_plan
    from suffice.evaluation.comparison import compare as compare
    from suffice.evaluation.findings import assess as assess
    from suffice.evaluation.monitoring.monitor import monitor as monitor
    from suffice.evaluation.monitoring.status import Status as Status
    from suffice.plans.chart.chart import Chart as Chart
    from suffice.plans.decisions import Decision as Decision
    from suffice.plans.decisions import Decisions as Decisions
    from suffice.plans.imitation.plan import ImitationPlan as ImitationPlan
    from suffice.plans.listening import Word as Word
    from suffice.plans.live.case import Case as Case
    from suffice.plans.live.explanation import Explanation as Explanation
    from suffice.plans.plan import Plan as Plan
    from suffice.plans.series import EarlyPlan as EarlyPlan
    from suffice.raster.cubes import map_cube as map_cube
    from suffice.raster.pixels import read_pixels as read_pixels
    from suffice.raster.scenes import map_clusters as map_clusters
    from suffice.raster.scenes import map_scene as map_scene
    from suffice.report.page import write_report as write_report
    from suffice.storage.model_file import load as load
    from suffice.storage.model_file import save as save

# The imports above are the one list of public names. Each runs on first use: scikit-learn and Numba take over a second.
_HOMES = {
    node.names[0].name: str(node.module)
    for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
    if isinstance(node, ast.ImportFrom) and node.names[0].asname
}
# `import *` must work without the raster extra.
__all__ = [name for name, home in _HOMES.items() if not home.startswith("suffice.raster.")]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("suffice")
    if name not in _HOMES:
        raise AttributeError(f"module 'suffice' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]

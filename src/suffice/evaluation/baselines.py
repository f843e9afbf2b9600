"""The methods that `compare` knows: those of Morgan and Gold's lecture, from scikit-learn, and suffice's own."""

from collections.abc import Callable
from typing import Any

from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from suffice.estimators.automaton import AutomatonClassifier
from suffice.estimators.daid import DAIDClassifier
from suffice.estimators.gaussian import GaussianBayes, SPRTClassifier
from suffice.estimators.sequential import SequentialClassifier
from suffice.training.linear_baselines import LINEAR

REDUCTIONS = ("pca", "lda")


# Each is made for a count of classes.
METHODS: dict[str, Callable[[int], Any]] = {
    "euclidean": LINEAR["euclidean"],
    "mahalanobis": LINEAR["mahalanobis"],
    "nearest": lambda _: KNeighborsClassifier(1),
    "knn": lambda _: KNeighborsClassifier(5),
    "fisher": LINEAR["fisher"],
    # Without shrinkage, the covariance of a class with fewer rows than features is singular.
    "quadratic": lambda _: QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.01),
    "perceptron": LINEAR["perceptron"],
    "mlp": lambda _: MLPClassifier((64,), learning_rate_init=0.005),
    "daid": lambda _: DAIDClassifier(),
    "automaton": lambda _: AutomatonClassifier(),
    "bayes": lambda _: GaussianBayes(),
    "sprt": lambda _: SPRTClassifier(),
    "sequential": lambda _: SequentialClassifier(),
}

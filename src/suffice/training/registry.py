"""The default method's candidates. A new kind of evidence is one module, and one line here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf

from suffice.data.names import pick_names
from suffice.engine.stopping.risk_rule import RiskRule
from suffice.engine.stopping.value_of_information import ValueOfInformation
from suffice.errors import SufficeError
from suffice.training.candidates import Candidate
from suffice.training.evidence.distilled import MOST_STEPS, fit_distilled
from suffice.training.evidence.linear import fit_linear
from suffice.training.evidence.mixture import SHARP, SMOOTH, WHOLE, fit_mixture, sample_rows
from suffice.training.evidence.network import LARGE, SMALL, fit_network
from suffice.training.greedy_learner import EvidenceFit, GreedyOrder

_SHARP = EvidenceFit(partial(fit_mixture, settings=SHARP), 32, fold_effort=0.5)
_SMOOTH = EvidenceFit(partial(fit_mixture, settings=SMOOTH), 120, fold_effort=0.5)
_WHOLE = EvidenceFit(partial(fit_mixture, settings=WHOLE), 32)
_LINEAR = EvidenceFit(fit_linear, 256, trees_above=inf)
_SMALL = EvidenceFit(partial(fit_network, settings=SMALL), 64)
_LARGE = EvidenceFit(partial(fit_network, settings=LARGE), 48, quick_effort=0.15)
_DISTILLED = EvidenceFit(fit_distilled, 64, trees_above=64, quick_effort=0.22, fold_effort=0.22)
_USUAL = ValueOfInformation(trust=0.6)
_TRUSTING = ValueOfInformation(trust=0.75)  # a network has learned its gains, and looks ahead by itself

DISTILLED = Candidate("distilled", _DISTILLED, GreedyOrder(MOST_STEPS, tilted=False), RiskRule(), seed=6)
CANDIDATES: tuple[Candidate, ...] = (
    Candidate("mixture", _SHARP, GreedyOrder(24, 12_000, sample_rows), _USUAL, seed=0),
    Candidate("network", _SMALL, GreedyOrder(48), _TRUSTING, seed=1),
    Candidate("linear", _LINEAR, GreedyOrder(256, 4000), _USUAL, seed=2),
    Candidate("wide mixture", _SMOOTH, GreedyOrder(60, 6000, sample_rows), _USUAL, seed=3),
    Candidate("quadratic", _WHOLE, GreedyOrder(32, 12_000, sample_rows), _USUAL, seed=4),
    Candidate("large network", _LARGE, GreedyOrder(40), _TRUSTING, seed=5, least_rows=2000, must_beat=_SMALL),
    DISTILLED,
)
_REDUNDANT = _SHARP, _SMOOTH  # with two classes
_FEW_GROUPS, _LARGE_GROUP = 80, 20


def candidates_for(evidence: str | Sequence[str] | None, rows: int, groups: int, classes: int) -> list[Candidate]:
    """Those that the user names, or else all that suit the table."""
    if evidence is not None:
        named = [CANDIDATES[index] for index in pick_names("evidence", evidence, [own.name for own in CANDIDATES])]
        if DISTILLED in named and classes != 2:
            raise SufficeError(f"The evidence 'distilled' is for two classes, and there are {classes}. Name another.")
        return named
    others = [own for own in CANDIDATES if own is not DISTILLED and rows >= own.least_rows]
    if classes != 2 and groups < _FEW_GROUPS and rows > _LARGE_GROUP * groups:
        # A few fields or speakers say little about the next one, and the most flexible model wins by luck.
        return [own if own.fit is _LINEAR else replace(own, yields_to=_LINEAR, margin=1.0) for own in others]
    if classes != 2:
        return others
    return [DISTILLED, *(replace(own, yields_to=_DISTILLED) for own in others if own.fit not in _REDUNDANT)]

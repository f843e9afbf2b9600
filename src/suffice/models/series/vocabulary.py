"""Whether a sound is one of the known words at all. Probabilities cannot say, since they always add up to 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from suffice.arrays import Flags, Floats, Ints
from suffice.models.series.states import States
from suffice.runtime.stored import stored


@stored("Vocabulary", "states weight hurdle", since=2)
@dataclass(frozen=True, eq=False)
class Vocabulary:
    states: States  # a chain for each class, and a last one for any other word
    weight: Floats  # of each lead
    hurdle: Floats  # look x class: the weighted sum of leads that confirms a word

    def passes(self, leads: Floats, look: Any, leading: Ints) -> Flags:
        return leads @ self.weight >= self.hurdle[look, leading]


def leads_of(of_chains: Floats, of_convolutions: Floats, leading: Ints) -> Floats:
    """How far the leading class's score is above the mean, by each of the two. The last axis of each is the class."""
    leads = (
        np.take_along_axis(scores, leading[..., None], -1)[..., 0] - scores.mean(axis=-1)
        for scores in (of_chains, of_convolutions)
    )
    return np.stack(list(leads), axis=-1)

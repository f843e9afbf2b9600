"""Upper confidence bounds on a rate that hold at any sample size."""

from typing import NamedTuple

import numpy as np
import scipy

from suffice.arrays import Floats

# Multiples of the bet that suits groups of the greatest variance. A larger one suits groups that vary less.
_BET_MULTIPLES = np.array([1.1, 1.5, 4.0])
_MAX_BET = 0.999


def binomial_bound(bad: float, trials: float, confidence: float) -> float:
    """Clopper and Pearson's exact one-sided bound."""
    return 1.0 if bad >= trials else float(scipy.special.betaincinv(bad + 1, trials - bad, confidence))


class Sample(NamedTuple):
    """Sums over independent units of the fractions of their rows that fail, and that count at all.

    A unit is a row or a whole group, and each has the same weight.
    """

    unit_count: int
    failed: float
    counted: float
    design_effect: float = 1.0  # units that rest on the same values are worth this many times fewer
    # Of groups only: the sums of failed², failed x counted and counted², and a bound on any one's failed fraction.
    group_moments: Floats | None = None

    @property
    def rate(self) -> float:
        return self.failed / self.counted if self.counted else 0.0

    def bound(self, confidence: float) -> float:
        """On the share of counted cases that fail."""
        if self.group_moments is None:
            return binomial_bound(self.failed / self.design_effect, self.counted / self.design_effect, confidence)
        low, high = 0.0, 1.0
        for _ in range(30):
            rate = (low + high) / 2
            low, high = (low, rate) if self._refutes(rate, confidence, 1.0) else (rate, high)
        return high

    def needed(self, allowed: float, confidence: float) -> int | None:
        """How many units would show `allowed`, if they went as these did; None if no number would."""
        if self.group_moments is None:
            trials = trials_needed(self.rate, allowed, confidence)
            return trials and int(np.ceil(trials * self.design_effect))
        times = (own for own in np.geomspace(1, 1e6, 600) if self._refutes(allowed, confidence, own))
        return next((int(np.ceil(own * self.unit_count)) for own in times), None)

    def _refutes(self, rate: float, confidence: float, times: float) -> bool:
        """Whether a gambler who bets against this rate would have profited from these units, repeated so many times.

        Were the true rate that high, no bet would gain on average, so by Markov's inequality his capital reaches
        1 / (1 - confidence) with at most the chance 1 - confidence. The capital rises with the rate.
        """
        log_target, weight = -np.log1p(-confidence), times / self.design_effect
        # The bets depend on the count of units alone, never on their outcomes.
        base_bet = np.sqrt(2 * log_target * (1 - rate) / (rate * weight * self.unit_count))
        log_capital = self.bound_log_capital(rate, np.minimum(base_bet * _BET_MULTIPLES, _MAX_BET))
        return bool(np.logaddexp.reduce(weight * log_capital) - np.log(log_capital.size) >= log_target)

    def bound_log_capital(self, rate: float, bets: Floats) -> Floats:
        """Return the least sum of log(1 + bet x payoff) that groups with these moments can have, for each of `bets`.

        A group's payoff is (rate x counted - failed) / (1 - rate). The logarithm's third derivative is positive, so
        the least is at two payoffs, of which one is the worst possible (as in Bennett's inequality).
        """
        assert self.group_moments is not None
        failed_squares, products, counted_squares, max_failed = self.group_moments.tolist()
        scale = 1 / (1 - rate)
        mean = (rate * self.counted - self.failed) * scale / self.unit_count
        mean_square = (rate**2 * counted_squares - 2 * rate * products + failed_squares) * scale**2 / self.unit_count
        variance = max(mean_square - mean**2, 0)
        is_all_counted = self.counted == self.unit_count
        worst = min((rate - max_failed) * scale if is_all_counted else -max_failed, mean - 1e-12)
        worst_weight = variance / (variance + (mean - worst) ** 2)
        payoffs = np.maximum([worst, mean + variance / (mean - worst)], -1)
        return self.unit_count * np.log1p(np.outer(bets, payoffs)) @ [worst_weight, 1 - worst_weight]


def trials_needed(seen_rate: float, allowed: float, confidence: float) -> int | None:
    """How many independent cases would show `allowed`, if they went as those seen did; None if no number would."""
    if seen_rate >= allowed:
        return None
    low = 0
    high = 2**40
    while high - low > 1:
        trials = (low + high) // 2
        low, high = (
            (low, trials) if binomial_bound(seen_rate * trials, trials, confidence) <= allowed else (trials, high)
        )
    return high

"""The options of the Gaussian methods."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from suffice.errors import SufficeError


@dataclass(frozen=True, kw_only=True)
class GaussianOptions:
    """How --method sprt and bayes are set up.

    Parameters
    ----------
    order
        divergence (the default), given, dispersion, or features separated by commas.
    wald
        ALPHA BETA: Wald's boundaries for these error rates. Default: a fitted boundary.
    closing
        HEIGHT R: boundaries of plus and minus HEIGHT x (1 - n/N)^R.
    truncate
        N, the count of features or components at which a decision is forced.
    shrinkage
        From 0, for each class's sample covariance, to 1. Default: fitted.
    """

    order: str | None = None
    wald: tuple[float, float] | None = None
    closing: tuple[float, float] | None = None
    truncate: int | None = None
    shrinkage: float | None = None

    def arguments(self, names: Iterable[str]) -> dict[str, Any]:
        """The options that were given, as the library takes them."""
        from suffice.data.names import names_in
        from suffice.engine.stopping.shapes import Closing, Wald
        from suffice.estimators.gaussian import ORDERS

        if self.wald and self.closing:
            raise SufficeError("--wald and --closing are different boundaries. Give one of them.")
        boundary = Wald(*self.wald) if self.wald else Closing(*self.closing) if self.closing else None
        order = self.order if self.order is None or self.order in ORDERS else names_in([self.order], names, "--order")
        given = {"order": order, "boundary": boundary, "truncate": self.truncate, "shrinkage": self.shrinkage}
        return {name: value for name, value in given.items() if value is not None}


Method = Annotated[GaussianOptions, Parameter(name="*", group=Group("For --method sprt and bayes", sort_key=3))]
AS_FITTED = GaussianOptions()

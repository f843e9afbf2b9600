"""Shows a fitted model in a notebook as its report."""

from typing import Any

from suffice.errors import SufficeError


class Viewable:
    """It comes before scikit-learn's classes, whose diagram an estimator keeps until it is fitted."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        # The one import that points upwards: it is the notebook that asks, not the model.
        from suffice.report.page import render

        try:
            return {"text/plain": repr(self), "text/html": render(self, whole=False)}
        except SufficeError:  # not fitted, or no report extra
            return getattr(super(), "_repr_mimebundle_", lambda **_: {"text/plain": repr(self)})(**options)

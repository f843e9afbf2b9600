"""The options of the commands that can write a report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from cyclopts import Group, Parameter

from suffice.cli.terminal import say
from suffice.errors import SufficeError
from suffice.io.outputs import check_output
from suffice.runtime.extras import require

if TYPE_CHECKING:
    from suffice.evaluation.findings import Findings
    from suffice.evaluation.monitoring.status import Status
    from suffice.io.training import Training


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """A page to decide from.

    Parameters
    ----------
    report
        An HTML file to write, which needs no network.
    protocol
        The features that you measure today, to show in the report. Repeat the option, or separate names with commas.
    """

    report: Path | None = None
    protocol: list[str] | None = None

    def check(self, files: Iterable[str | Path | None]) -> None:
        """Refuse now what would fail after the work. `files` are those that the command reads or writes."""
        if self.report is None:
            if self.protocol:
                raise SufficeError("--protocol is only for the report. Give --report FILE.html too, or leave it out.")
            return
        files = list(files)
        if any(path and Path(path).resolve() == self.report.resolve() for path in files):
            raise SufficeError(f"The report would overwrite {self.report}. Give --report another name.")
        check_output(self.report, files)
        for module in ("jinja2", "matplotlib"):
            require(module, "report", "A report")

    def features(self, names: Iterable[str]) -> list[str] | None:
        """The protocol's features, checked against a table's."""
        from suffice.data.names import names_in

        return names_in(self.protocol, names, "--protocol") if self.protocol else None

    def write(self, findings: Findings | Status, **source: object) -> None:
        """`source` names the data and the model."""
        from suffice.report.page import write_report

        assert self.report is not None
        if source:
            names = {kind: "standard input" if own == "-" else Path(str(own)).name for kind, own in source.items()}
            findings = replace(cast("Findings", findings), source=names)
        write_report(findings, self.report)
        say(f"Wrote {self.report}.")

    def write_for(self, fitted: Any, table: Training, train: Sequence[Any] | None = None, **source: object) -> None:
        """Write the report, if one was asked for, of a model or a comparison that was made from this table."""
        if self.report is not None:
            from suffice.evaluation.findings import assess

            protocol = self.features(table.features.columns)
            self.write(assess(fitted, train=train, protocol=protocol, left_out=table.left_out), **source)


Reporting = Annotated[ReportOptions, Parameter(name="*", group=Group("Report", sort_key=0))]
NO_REPORT = ReportOptions()

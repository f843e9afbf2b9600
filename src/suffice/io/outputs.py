"""Checks a file that is to be written."""

import os
from collections.abc import Iterable
from pathlib import Path

from suffice.errors import SufficeError
from suffice.runtime.atomic import check_writable


def check_output(output: Path, inputs: Iterable[str | os.PathLike[str] | None]) -> None:
    """Refuse, before the work starts, an output that cannot be written or that is one of the inputs."""
    check_writable(output)
    for path in inputs:
        source = "/dev/stdin" if path == "-" else path
        if source and output.is_file() and os.path.exists(source) and output.samefile(source):
            raise SufficeError(f"The output {output} is also an input. Give -o another name.")

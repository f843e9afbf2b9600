"""Puts a failure to read a file into words."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from suffice.errors import SufficeError


@contextmanager
def reading(name: str, *faults: type[Exception]) -> Iterator[None]:
    """Turn a failure to read, and a parser's own `faults`, into a message."""
    damage: tuple[type[Exception], ...] = (EOFError, zlib.error, gzip.BadGzipFile, pd.errors.ParserError, *faults)
    try:
        yield
    except SufficeError:
        raise
    except UnicodeError as error:
        raise SufficeError(f"Cannot decode {name}: {error}. Name its encoding, as in --encoding cp1252.") from error
    except damage as error:
        raise SufficeError(f"{name} is damaged or is not a table ({error}). Export it again.") from error
    except OSError as error:
        raise SufficeError(f"Cannot read {name}: {error.strerror or error}. Check the path.") from error

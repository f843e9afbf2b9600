"""Optional libraries."""

from importlib import import_module
from types import ModuleType

from suffice.errors import SufficeError


def require(module: str, extra: str, job: str) -> ModuleType:
    """Import a module that an extra brings, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SufficeError(
            f'{job} needs the {extra} extra ({error}). In a clone of suffice, run: pip install ".[{extra}]"'
        ) from error

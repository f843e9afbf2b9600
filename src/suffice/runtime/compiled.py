"""How kernels are compiled, and how they call the methods of evidence, orders and stopping rules.

A part of the loop is a NamedTuple of arrays whose methods are compiled. The loop calls ``evidence.observe(...)`` and
Numba resolves the call from the tuple's class, so a new part needs no change to the loop.
"""

import contextlib
import functools
import logging
import pickle
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import config, njit, types
from numba.core import caching, event
from numba.extending import overload, overload_method

from suffice.errors import SufficeError
from suffice.runtime.pipelines import FOR_INNER_FUNCTIONS, FOR_KERNELS

_COMPILED = rb"from (suffice.runtime.compiled|numba.extending|llvmlite) import"
_methods: set[str] = set()
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Every fast-math flag but those that assume away NaN and infinity, which mark gaps and open limits here.
    "fastmath": {"nsz", "arcp", "contract", "reassoc"},
    # Kernels never allocate. Counting references to shared arrays would make threads fight over the counts.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_INNER = _OPTIONS | {"pipeline_class": FOR_INNER_FUNCTIONS}
_INLINED = _INNER | {"forceinline": True}


if config.DISABLE_JIT:
    raise SufficeError("NUMBA_DISABLE_JIT is set, but suffice's kernels run only when compiled. Unset it.")


class _Cache(caching.FunctionCache):
    """Loads a kernel without setting up the compiler, which takes far longer. A file cut short is compiled again."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return self._load_overload(*arguments)
        except EOFError, OSError, pickle.UnpicklingError:
            with contextlib.suppress(OSError):
                self.flush()
            return None


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that Python calls, compiled on first use and kept on disk where some folder allows it."""
    function.__qualname__ += f"_{_sources_digest()}"
    compiled = njit(**_OPTIONS, pipeline_class=FOR_KERNELS)(function)
    try:
        compiled._cache = _Cache(function)  # as enable_caching does
    except RuntimeError:  # Numba's word for "no writable folder"
        _Notice.ending = "and again on every run until NUMBA_CACHE_DIR names a writable folder"
    return compiled


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call. It gets no entry from Python, which would double the time to compile."""
    overload(function, jit_options=_INNER)(functools.wraps(function)(lambda *kinds: function))
    return function


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inner`, for a short function that must melt into its caller's loop."""
    overload(function, jit_options=_INLINED)(functools.wraps(function)(lambda *kinds: function))
    return function


def method[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inner`, for a method of a NamedTuple. All methods of one name must take the same count of arguments."""
    name = function.__name__
    if name not in _methods:
        _methods.add(name)
        resolve = functools.wraps(function)(lambda part, *kinds: getattr(part.instance_class, name))
        overload_method(types.BaseNamedTuple, name, jit_options=_INLINED, strict=False)(resolve)
    return function


@functools.cache
def _sources_digest() -> str:
    """Numba's cache watches a kernel's own file, but not those of what it calls. This covers them all."""
    return f"{zlib.crc32(b''.join(kernel_sources())):08x}"


def kernel_sources() -> list[bytes]:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return [text for text in sources if re.search(_COMPILED, text)]


class _Notice(event.Listener):
    """Says once that the wait is for the compiler."""

    said = False
    ending = "and they are kept for later runs"

    def on_start(self, compilation: event.Event) -> None:
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith("suffice."):
            self.said = True
            # A warning, so that it shows in a program that has not set up logging.
            logging.getLogger("suffice").warning(
                "Compiling the kernels that this job needs. This takes up to a minute, %s.", self.ending
            )

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())

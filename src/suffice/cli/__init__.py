"""The command line. To add a command, write a module with one function and name it in COMMANDS.

A command imports heavy libraries inside its function, so that `--help` answers at once.
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from cyclopts import App, CycloptsError, Parameter

import suffice
from suffice.cli import (
    ask,
    certify,
    chart,
    compare,
    demo,
    evaluate,
    fit,
    imitate,
    listen,
    map,
    monitor,
    predict,
    reproduce,
    select,
    serve,
)
from suffice.cli.terminal import notes_on_stderr, say
from suffice.errors import SufficeError

COMMANDS: tuple[Callable[..., int | None], ...] = (
    demo.demo,
    fit.fit,
    imitate.imitate,
    predict.predict,
    evaluate.evaluate,
    certify.certify,
    monitor.monitor,
    map.map,
    listen.listen,
    ask.ask,
    serve.serve,
    chart.chart,
    compare.compare,
    select.select,
    reproduce.reproduce,
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if arguments is None:  # the process is ours. Most of a short run is imports, which leave nothing to collect
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    app = App(
        name="suffice",
        help="Learn, for each case, what to measure next and when to stop.",
        version=lambda: suffice.__version__,
        default_parameter=Parameter(negative=(), show_default=False),
        help_format="plaintext",
        suppress_keyboard_interrupt=False,
        result_action="return_value",
    )
    for order, command in enumerate(COMMANDS):
        if isinstance(command, App):  # a group takes no settings here
            command.sort_key = order
            app.command(command)
        else:
            app.command(command, sort_key=order)
    try:
        with notes_on_stderr(), _terminated_as_interrupted():
            status = app(arguments, exit_on_error=False, print_error=False)
            sys.stdout.flush()
    except CycloptsError as error:
        say(f"error: {error} See --help.")
        return 2
    except SufficeError as error:
        say(f"error: {error}")
        return 1
    except MemoryError:
        say("error: Out of memory. Use fewer rows or columns, or a larger machine.")
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        # Python flushes standard output again on leaving, and would fail again.
        if sys.stdout is sys.__stdout__:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return 141
        say(f"error: {error}")
        return 1
    return status or 0


@contextmanager
def _terminated_as_interrupted() -> Iterator[None]:
    """Let a job that is killed remove its half-written file, as it does on Ctrl-C."""
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)

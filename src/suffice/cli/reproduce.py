"""suffice reproduce. To add an experiment, write a module with one function and name it in EXPERIMENTS."""

from collections.abc import Callable

from cyclopts import App

from suffice.cli import reproduce_automaton, reproduce_sprt

EXPERIMENTS: tuple[Callable[..., None], ...] = (reproduce_sprt.sprt, reproduce_automaton.automaton)

reproduce = App(name="reproduce", help="Rerun a published experiment.")
for experiment in EXPERIMENTS:
    reproduce.command(experiment)

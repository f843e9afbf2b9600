"""suffice listen"""

import json as json_text
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from suffice.cli.cases import load_plan
from suffice.cli.options import NO_GOAL, Goal, Input
from suffice.cli.terminal import say, show
from suffice.errors import SufficeError
from suffice.report.wording import percent

if TYPE_CHECKING:
    from suffice.plans.listening import Word
    from suffice.plans.stream import Stream


def listen(
    model: Path,
    audio: Input,
    /,
    *,
    once: bool = False,
    raw: int | None = None,
    wake: Annotated[float | None, Parameter(validator=validators.Number(gte=-200, lt=0))] = None,
    json: bool = False,
    goal: Goal = NO_GOAL,
) -> None:
    """Listen to a file or a pipe, and print each word as soon as it is sure, with its times.

    Parameters
    ----------
    model
        A file that fit wrote from speech.
    audio
        WAV, FLAC, Ogg, MP3 or AIFF; - for WAV on standard input.
    once
        Print one answer, and end.
    raw
        The sample rate, if the sound is 16-bit little-endian mono with no header.
    wake
        As --once, but hear nothing before the first sample above this level in dB of full scale, such as -30.
    json
        Print a line of JSON for each word.
    """
    from suffice.io.audio import blocks_of, open_sound

    plan = load_plan(model, goal, None)
    if plan.reads != "speech":
        raise SufficeError(f"{model} was not fitted on sound. Use suffice predict, or fit on a folder of clips.")
    with _stoppable(), open_sound(audio, raw) as sound:
        if once or wake is not None:
            stream = plan.stream(sound.samplerate, None if wake is None else 10 ** (wake / 20))
            next(filter(None, map(stream.push, blocks_of(sound))), None)
            return _show_answer(stream, plan.classes_.tolist(), json)
        for word in plan.listen(blocks_of(sound), sound.samplerate):
            _show_word(word, json)
            sys.stdout.flush()


def _show_word(word: Word, json: bool) -> None:
    times = f"from {word.start:.2f} to {word.end:.2f} s"
    if json:
        print(json_text.dumps(vars(word) | {"probability": word.probability and round(word.probability, 6)}))
    elif word.probability is None:
        show(f"none of these {times}")
    else:
        show(f"{word.label} {times} (probability {percent(word.probability)}, {word.reason})")


def _show_answer(stream: Stream, classes: list[Any], json: bool) -> None:
    decision = stream.close()
    if heard_nothing := decision.label is None or (decision.reason == "exhausted" and not decision.cost):
        say("note: The sound ended before any word was heard.")
    reason = "undecided" if heard_nothing else decision.reason
    label = None if reason == "undecided" else decision.label
    chance = float(decision.proba.max() if decision.label is None else decision.proba[classes.index(decision.label)])
    if json:
        facts = {"label": label, "probability": round(chance, 6), "seconds": stream.seconds}
        print(json_text.dumps(facts | {"cost": decision.cost, "reason": reason}))
    elif label is None:
        show(f"undecided at {stream.seconds:.2f} s")
    else:
        show(f"{label} at {stream.seconds:.2f} s (probability {percent(chance)}, {reason})")
    sys.stdout.flush()


@contextmanager
def _stoppable() -> Iterator[None]:
    """libsndfile goes on waiting through a signal that Python handles. Nothing is written here, so let it kill."""
    before = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

"""Puts a generator's questions to a callback, which may be plain or async."""

import inspect
from collections.abc import Callable, Generator
from typing import Any

type Questions = Generator[tuple[Any, ...], Any, Any]


def drive(questions: Questions, measure: Callable[..., Any]) -> Any:
    """The generator's result; or an awaitable of it, if the callback's answers must be awaited."""
    if inspect.iscoroutinefunction(measure):
        return _drive_async(questions, measure, None)
    answer = None
    while not inspect.isawaitable(answer):
        try:
            question = questions.send(answer)
        except StopIteration as end:
            return end.value
        answer = measure(*question)
    return _drive_async(questions, measure, answer)


async def _drive_async(questions: Questions, measure: Callable[..., Any], answer: Any) -> Any:
    while True:
        answer = await answer if inspect.isawaitable(answer) else answer
        try:
            question = questions.send(answer)
        except StopIteration as end:
            return end.value
        answer = measure(*question)

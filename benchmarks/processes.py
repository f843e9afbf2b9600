"""Time and peak memory of a job in a process of its own. Linux only."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

_ENOUGH_SECONDS = 0.5  # a quicker job is repeated


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # of the whole process


def of_call(job: Callable[[], object]) -> Cost:
    """The best of some runs, in a fork, so that the peak is this job's and not an earlier one's."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        times: list[float] = []
        try:
            while sum(times) < _ENOUGH_SECONDS:
                start = time.perf_counter()
                job()
                times.append(time.perf_counter() - start)
            os.write(writer, pickle.dumps(min(times)))
        except Exception as error:
            os.write(writer, pickle.dumps(repr(error)[:500]))
        os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pickle.loads(pipe.read())
    megabytes = os.wait4(child, 0)[2].ru_maxrss / 1024
    if isinstance(answer, str):
        raise RuntimeError(answer)
    return Cost(answer, megabytes)


def of_command(command: Sequence[object], given: bytes = b"", runs: int = 2) -> Cost:
    """From start to exit. A quick command counts with the best of its runs."""
    # A child's peak would begin at this large process's, so a small one starts the command and reports on it.
    starter = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    costs: list[Cost] = []
    while len(costs) < runs and all(cost.seconds < 5 for cost in costs):
        done = subprocess.run(
            [sys.executable, "-S", "-c", starter, *map(str, command)], input=given, capture_output=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr.decode()[-2000:])
        costs.append(Cost(*map(float, done.stdout.split())))
    return min(costs)

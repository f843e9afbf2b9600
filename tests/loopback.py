"""A Dask scheduler and workers, each a process of its own, that can bind and connect only to 127.0.0.1."""

import asyncio
import os
import subprocess
import sys
import tempfile

HOST = "127.0.0.1"
_ALONE = {"host": HOST, "dashboard": False, "dashboard_address": f"{HOST}:0"}  # Dask opens that port in any case


class Cluster:
    def __init__(self, workers):
        self._scratch = tempfile.TemporaryDirectory()
        self.scheduler, self.workers = self._start(), []
        self.address = self._ready(self.scheduler)
        self.grow_to(workers)

    def grow_to(self, count):
        new = [self._start(self.address) for _ in range(count - len(self.workers))]
        self.workers += new
        for worker in new:
            self._ready(worker)

    def kill_worker(self, place=0):
        _end(self.workers.pop(place))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (*self.workers, self.scheduler):
            _end(process)
        self._scratch.cleanup()

    def _start(self, *address):
        command = [sys.executable, __file__, self._scratch.name, *address]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def _ready(self, process):
        address = process.stdout.readline().strip()
        assert address.startswith(f"tcp://{HOST}:"), "Dask did not start"
        return address


def _end(process):
    process.kill()
    process.communicate()


def _stay_on_loopback(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and arguments[1][0] != HOST:
        raise PermissionError(f"{event} {arguments[1]}")


async def _serve(scratch, scheduler=None):
    import dask
    import distributed

    os.chdir(scratch)  # as on another machine, where a relative path leads nowhere
    quiet = {f"distributed.{kind}.http.routes": [] for kind in ("scheduler", "worker")}
    dask.config.set(quiet | {"temporary-directory": scratch})
    if scheduler is None:
        node = await distributed.Scheduler(port=0, **_ALONE)
    else:
        node = await distributed.Worker(scheduler, nthreads=1, memory_limit=0, **_ALONE)
    print(node.address, flush=True)
    await asyncio.to_thread(sys.stdin.read)  # which ends if the parent does


if __name__ == "__main__":
    import logging

    logging.disable(logging.WARNING)
    sys.addaudithook(_stay_on_loopback)
    asyncio.run(_serve(*sys.argv[1:]))

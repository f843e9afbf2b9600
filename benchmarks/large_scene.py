"""Peak memory of mapping a generated scene, and the gain from a second Dask worker. Run on Linux.

python benchmarks/large_scene.py memory|workers [--gigabytes 4]

The scene is Indian Pines again and again, with all 200 bands of a pixel stored together. It is deleted afterwards.
"""

import argparse
import math
import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import rasterio
from maps import IMAGE, fitted
from rasterio.windows import Window
from yardstick import best_seconds

import suffice

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from loopback import Cluster

_TILE = 256
# A child's getrusage would count the memory of its parent too.
_WATCHED = "from suffice.cli import main; assert main() == 0; print(open('/proc/self/status').read())"


def generate(path: Path, gigabytes: float) -> int:
    with rasterio.open(IMAGE) as image:
        tile = np.tile(image.read(), (1, 2, 2))[:, :_TILE, :_TILE]
    across = math.ceil(math.sqrt(gigabytes * 1e9 / tile.nbytes))
    profile = {"count": len(tile), "dtype": tile.dtype, "tiled": True, "interleave": "pixel", "bigtiff": "yes"}
    with rasterio.Env(GDAL_CACHEMAX=2**26), rasterio.open(path, "w", "GTiff", *[across * _TILE] * 2, **profile) as file:
        for row, column in np.ndindex(across, across):
            file.write(tile, window=Window(column * _TILE, row * _TILE, _TILE, _TILE))
    return (across * _TILE) ** 2


def memory(folder: Path, gigabytes: float) -> None:
    pixels = generate(folder / "scene.tif", gigabytes)
    fitted("sprt", "pixel", folder)
    print(f"{(folder / 'scene.tif').stat().st_size / 1e9:.2f} GB, {pixels:,} pixels")
    for jobs in ("2", "16"):
        command = [sys.executable, "-c", _WATCHED, "map", "sprt-pixel.suffice", "scene.tif", "-o", "map.tif"]
        start = time.perf_counter()
        done = subprocess.run([*command, "--jobs", jobs], cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
        seconds, peak = time.perf_counter() - start, int(re.findall(r"VmHWM:\s+(\d+) kB", done.stdout)[0]) * 1024
        print(f"{jobs} threads: {seconds:.0f} s, peak memory {peak / 1e9:.2f} GB")


def workers(folder: Path, gigabytes: float) -> None:
    pixels, plan = generate(folder / "scene.tif", gigabytes), fitted("sprt", "pixel", folder)
    run = partial(suffice.map_scene, plan, folder / "scene.tif", folder / "map.tif", preview=False)
    with Cluster(workers=1) as one, Cluster(workers=2) as two:
        jobs = partial(run, n_jobs=1), partial(run, scheduler=one.address), partial(run, scheduler=two.address)
        local, alone, paired = best_seconds(*jobs, repeats=3)
        processes = [psutil.Process(), *(psutil.Process(own.pid) for own in (two.scheduler, *two.workers))]
        before = np.array([sum(own.cpu_times()[:2]) for own in processes])
        jobs[-1]()
        spent = [sum(own.cpu_times()[:2]) for own in processes] - before
    print(f"{pixels:,} pixels: no cluster {local:.1f} s, one worker {alone:.1f} s, two {paired:.1f} s")
    print(f"Two workers are {alone / paired:.2f} times as fast as one.")
    print("Processor seconds of the command, the scheduler and the two workers:", *spent.round(2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["memory", "workers"])
    parser.add_argument("--gigabytes", type=float, default=4)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        {"memory": memory, "workers": workers}[arguments.figure](Path(scratch), arguments.gigabytes)

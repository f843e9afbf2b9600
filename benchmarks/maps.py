"""Mapping Indian Pines beside Spectral Python, one thread each: python benchmarks/maps.py [--keep FOLDER] [METHOD...]

Each method is fitted twice: judged by whole fields, which is the default, and by single pixels, which buys more bands.
"""

import argparse
import logging
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import spectral
from threadpoolctl import threadpool_limits
from yardstick import SHARED, best_seconds

import suffice

IMAGE, LABELS = (SHARED / "data" / "rasters" / f"indian_pines{end}.tif" for end in ("", "_labels"))
METHODS = {"sprt": "SPRTClassifier", "default": "SequentialClassifier"}


def fitted(method: str, group: str, folder: Path):
    path = folder / f"{method}-{group}.suffice"
    if not path.exists():
        pixels = suffice.read_pixels(IMAGE, LABELS, group=group)
        suffice.save(getattr(suffice, METHODS[method])().fit(pixels.X, pixels.y, pixels.groups), path)
    return suffice.load(path, n_jobs=1)


def peer_on_file(peer, image: Path, output: Path) -> None:
    spectral.envi.save_classification(str(output), peer.classify_image(spectral.open_image(image).load()), force=True)


def measure(methods: list[str], folder: Path, scratch: Path) -> pd.DataFrame:
    with rasterio.open(IMAGE) as image, rasterio.open(LABELS) as labels:
        cube, truth = np.ascontiguousarray(image.read().transpose(1, 2, 0)), labels.read(1)
    # It leaves out the four classes that have fewer pixels than there are bands, and so has less to do.
    peer = spectral.GaussianClassifier(spectral.create_training_classes(cube, truth))
    # The file holds the scene four times, so that opening and closing count for less.
    header = scratch / "scene.hdr"
    spectral.envi.save_image(str(header), np.tile(cube, (2, 2, 1)), interleave="bsq")
    plans = {(method, group): fitted(method, group, folder) for method in methods for group in ("field", "pixel")}
    in_memory = [partial(suffice.map_cube, plan, cube, band_axis=-1) for plan in plans.values()]
    on_file = [partial(suffice.map_scene, plan, header, scratch / "map.tif", preview=False) for plan in plans.values()]
    with threadpool_limits(1):
        summaries = [job() for job in on_file]
        theirs, *ours = best_seconds(partial(peer.classify_image, cube), *in_memory, repeats=5)
        their_file, *our_files = best_seconds(
            partial(peer_on_file, peer, header, scratch / "map.hdr"), *on_file, repeats=2
        )
    print(f"Spectral Python: {theirs / truth.size * 1e6:.1f} us a pixel")
    figures = {
        "held-out accuracy": [plan.estimate_.accuracy for plan in plans.values()],
        "bands needed": [len(own.bands_needed) for own in summaries],
        "a pixel": [own.mean_bands for own in summaries],
        "us a pixel": np.array(ours) / truth.size * 1e6,
        "x peer, array": theirs / np.array(ours),
        "x peer, file": their_file / np.array(our_files),
    }
    return pd.DataFrame(figures, pd.MultiIndex.from_tuples(plans))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the fitted models for the next run")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("spectral").setLevel(logging.ERROR)
    spectral.settings.show_progress = False
    with tempfile.TemporaryDirectory() as scratch:
        print(measure(arguments.methods, arguments.keep or Path(scratch), Path(scratch)).round(3).to_string())

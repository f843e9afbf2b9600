"""Fitting on a scene, and mapping one."""

import re
import shutil
import signal
import subprocess
import sys
import tracemalloc
from contextlib import chdir
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scene_samples import (
    BANDS,
    CROPS,
    CRS,
    LABELS,
    TRANSFORM,
    TRUTH,
    cube,
    rasterio,
    read,
    refused,
    run,
    write,
    write_farm,
)

import suffice
from suffice import SufficeError, SufficeWarning
from suffice.raster import rasters
from suffice.raster.clusters import Centres
from suffice.raster.summary import MapSummary

FIT, INSIDE = "fit farm.tif --label labels.tif", np.pad(np.ones((40, 40), bool), 4)
TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("farm")
    write_farm(folder)
    with chdir(folder):
        run(f"{FIT} -o model --method sprt")
        run("map model farm.tif -o first.tif")
    return folder


@pytest.fixture(autouse=True)
def farm(fitted, tmp_path, monkeypatch):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def mapped(image, options="", model="model"):
    run(f"map {model} {image} -o map.tif --no-preview {options}")
    return read("map.tif")


def categories(path):
    """The names as GDAL itself reads them."""
    from rasterio.shutil import copy

    copy(path, "seen.vrt", driver="VRT")
    return [own.text for own in ElementTree.parse("seen.vrt").iterfind("VRTRasterBand[1]/CategoryNames/Category")]


@pytest.mark.parametrize("method", ["sequential", "sprt", "bayes", "automaton", "daid"])
def test_every_method_maps_as_it_decides_rows(method):
    assert "36 fields" in run(f"{FIT} -o model --method {method}").err
    layers = mapped(write("new.tif", cube(1)))
    decisions = suffice.load("model").decide(pd.DataFrame(cube(1).reshape(5, -1).T, columns=BANDS))
    assert np.array_equal(np.array(CROPS)[layers[0].ravel()], decisions.label)
    assert np.array_equal(layers[1].ravel(), np.rint(100 * decisions.proba.max(axis=1)))
    assert np.array_equal(layers[2].ravel(), decisions.measured.sum(axis=1))
    assert (layers[0] == TRUTH).mean() > 0.95


def test_class_0_is_kept_with_names_and_colours_that_gdal_reads():
    with rasterio.open("first.tif") as file:
        assert file.descriptions == ("class", "confidence")
        assert (file.nodata, np.unique(file.read(1, masked=True)).tolist()) == (255, [0, 1, 2])
        assert file.colorinterp[0].name == "palette"
        assert len({file.colormap(1)[value] for value in (0, 1, 2, 254, 255)}) == 5
        assert file.tags(1)["class_1"] == "wheat"
    names = categories("first.tif")
    assert (*names[:3], names[254]) == (*CROPS, "undecided")


def test_the_preview_shows_each_class_in_its_colour():
    from matplotlib.image import imread

    picture = (255 * imread("first.png")).round()
    with rasterio.open("first.tif") as file:
        shares = [(picture == file.colormap(1)[value]).all(axis=2).mean() for value in range(3)]
    assert min(shares) > 0.08


def test_odd_names_large_values_and_own_colours_survive():
    Path("classes.csv").write_text('value,name,colour\n0,<b>a&b</b>,#010203\n1,$\\frac$ 森,\n255,"_x\x01y",\n', "utf-8")
    write(
        "wide.tif",
        np.select([LABELS == 2, LABELS == 255], [255, 999], LABELS.astype(int)).astype("uint16"),
        nodata=999,
    )
    run("fit farm.tif --label wide.tif --classes classes.csv -o model --method sprt")
    run("map model farm.tif -o map.tif --class-only")
    names = categories("map.tif")
    assert [names[0], names[1], names[255]] == ["<b>a&b</b>", "$\\frac$ 森", "_x y"]
    Path("map.tif.aux.xml").unlink()
    with rasterio.open("map.tif") as file:
        assert (file.count, file.nodata, np.unique(file.read()).tolist()) == (1, 65535, [0, 1, 255])
        assert file.colormap(1)[0] == (1, 2, 3, 255)


@pytest.mark.parametrize("driver", ["GTiff", "ENVI"])
def test_the_map_keeps_crs_transform_and_size(driver):
    assert np.array_equal(mapped(write("new.img", cube()[:, :40], driver=driver)), read("first.tif")[:, :40])
    with rasterio.open("map.tif") as file:
        assert (file.crs.to_string(), file.transform, file.shape) == (CRS, TRANSFORM, (40, 48))


def test_the_map_keeps_control_points():
    from rasterio.control import GroundControlPoint

    points = [GroundControlPoint(row, column, 5e5 + column, 5e6 - row) for row, column in ((0, 0), (0, 48), (48, 0))]
    mapped(write("swath.tif", cube(), transform=None, gcps=points))
    with rasterio.open("map.tif") as file:
        assert ([point.x for point in file.gcps[0]], file.gcps[1].to_string()) == ([5e5, 5e5 + 48, 5e5], CRS)


@pytest.mark.parametrize("kind", [-9999, np.nan, "mask"])
def test_nodata_is_nodata_in_every_layer(kind):
    values = np.where(INSIDE, cube().astype("float32"), 7 if kind == "mask" else kind)
    write("edge.tif", values, nodata=kind if kind == -9999 else None, mask=INSIDE if kind == "mask" else None)
    assert np.array_equal(mapped("edge.tif"), np.where(INSIDE, read("first.tif"), 255))


def test_undecided_is_not_nodata_and_goals_and_limits_apply():
    write("noisy.tif", cube(noise=900))
    run("fit noisy.tif --label labels.tif -o model --method sprt --block 2 --abstain 0.3 --max-features 2")
    write("edge.tif", cube(1, noise=900) * INSIDE, nodata=0)
    shown, layers = run("map model edge.tif -o map.tif").out, read("map.tif")
    assert np.array_equal(layers[0] == 255, ~INSIDE)
    assert 0.05 < (layers[0, INSIDE] == 254).mean() < 0.4
    assert re.search(rf"undecided +254 +{(layers[0] == 254).sum()} ", shown)
    assert re.search(rf"Distinct bands needed: [12] of 5. Mean per pixel: {layers[2, INSIDE].mean():.2f}", shown)
    assert mapped("edge.tif", "--max-cost 1")[2, INSIDE].max() == 1


def test_with_mistake_costs_the_confidence_is_that_of_the_answer():
    write("noisy.tif", values := cube(noise=900))
    Path("costs.csv").write_text("true,water,wheat,wood\nwater,0,900,900\nwheat,50,0,50\nwood,50,50,0\n")
    run("fit noisy.tif --label labels.tif -o model --method sprt --mistake-costs costs.csv")
    layers, decisions = mapped("noisy.tif").reshape(3, -1), suffice.load("model").decide(values.reshape(5, -1).T)
    assert np.array_equal(np.array(CROPS)[layers[0]], decisions.label)
    assert np.array_equal(layers[1], np.rint(100 * decisions.proba[np.arange(48 * 48), layers[0]]))
    assert layers[1].min() < 30


def test_only_the_bands_that_the_plan_can_ask_for_are_read(monkeypatch):
    run(f"{FIT} -o model --method sprt --order nir,red")
    asked, original = set(), rasters.Scene.read
    monkeypatch.setattr(rasters.Scene, "read", lambda *own: asked.update(own[1]) or original(*own))
    whole = mapped("farm.tif")
    assert asked == {2, 3}
    assert np.array_equal(mapped(write("two.tif", cube()[[3, 2]], names=("NIR", "red"))), whole)


@pytest.mark.parametrize("layout", [TILED, {"blockysize": 3}, {"blockysize": 48, "compress": "lzw"}])
@pytest.mark.parametrize("jobs", [1, 3])
def test_tiles_and_threads_change_nothing(layout, jobs, monkeypatch):
    monkeypatch.setattr(rasters, "_TILE_PIXELS", 256)
    monkeypatch.setattr(rasters, "_TILE_CELLS", 2000)
    monkeypatch.setattr("suffice.raster.summary._THUMBNAIL_SIDE", 10)
    write("cut.tif", cube()[:, :45, :41], **layout)
    summary = suffice.map_scene(suffice.load("model"), "cut.tif", "map.tif", n_jobs=jobs, preview=False)
    expected = read("first.tif")[:, :45, :41]
    assert np.array_equal(read("map.tif"), expected)
    assert np.array_equal(summary.thumbnail, expected[:, ::5, ::5])
    assert summary.classes.pixels.tolist() == np.bincount(expected[0].ravel()).tolist()


def test_memory_does_not_grow_with_the_scene():
    plan, peaks = suffice.load("model"), []
    for repeats in (6, 24):
        write("large.tif", np.tile(cube(), (1, repeats, 10)))
        tracemalloc.start()
        suffice.map_scene(plan, "large.tif", "map.tif", n_jobs=1, preview=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_bands_are_found_by_name_position_or_option():
    first = read("first.tif")
    assert np.array_equal(mapped(write("a.tif", cube()[::-1], names=BANDS[::-1])), first)
    assert "in that order" in run(f"map model {write('b.tif', cube(), names=None)} -o map.tif --no-preview").err
    assert np.array_equal(read("map.tif"), first)
    assert "has 4 bands" in refused(f"map model {write('c.tif', cube()[:4], names=None)} -o map.tif")
    assert "--band-names" in refused(f"map model {write('d.tif', cube()[::-1], names='edcba')} -o map.tif")
    assert np.array_equal(mapped("d.tif", "--band-names swir,nir,red,green,blue"), first)
    Path("bands").mkdir()
    for name, band in zip(BANDS, cube(), strict=True):
        write(f"bands/may_{name}.tif", band)
    for _ in range(2):  # the first map is no band of the second
        run("map model bands -o bands/map.tif --no-preview")
    assert np.array_equal(read("bands/map.tif"), first)


def test_wavelengths_come_before_names():
    lengths = np.array([480, 560, 660, 860, 1600])
    run(f"fit {write('a.tif', cube(), names=None, wavelengths=lengths)} --label labels.tif -o model --method sprt")
    turned = write("b.tif", cube()[::-1], names=None, wavelengths=lengths[::-1] + 0.5)
    assert np.array_equal(mapped(turned), read("first.tif"))
    assert " nm), which c.tif lacks" in refused(
        f"map model {write('c.tif', cube(), wavelengths=lengths + 30)} -o m.tif"
    )
    names = ",".join(f"band_{number}" for number in range(1, 6))
    assert np.array_equal(mapped("c.tif", f"--band-names {names}"), read("first.tif"))


def test_an_unstated_offset_gets_a_warning_and_a_cloud_no_refusal(monkeypatch):
    assert "unlike the training" in run(f"map model {write('a.tif', cube() + 400)} -o map.tif --no-preview").err
    monkeypatch.setattr(rasters, "_TILE_PIXELS", 256)
    cloudy = np.full_like(cube(), 9000)
    cloudy[:, :16, :16] = cube()[:, :16, :16]
    assert np.array_equal(mapped(write("b.tif", cloudy, **TILED))[:, :16, :16], read("first.tif")[:, :16, :16])


def test_a_stated_scaling_is_converted_and_another_refused():
    first = read("first.tif")[0]
    write("old.tif", cube(), settings={"scales": 1e-4})
    write("new.tif", cube() + 1000, settings={"scales": 1e-4, "offsets": -0.1})
    write("fractions.tif", cube() / 1e4)
    assert "is not scaled as" in refused("map model fractions.tif -o map.tif")
    assert "is not scaled as" in refused("map model new.tif -o map.tif")
    assert np.array_equal(mapped("fractions.tif", "--scale 10000")[0], first)
    assert np.array_equal(mapped("new.tif", "--offset -1000")[0], first)
    assert np.array_equal(mapped("old.tif")[0], first)
    run("fit old.tif --label labels.tif -o model --method sprt")
    assert "value x 1 + -1000" in run("map model new.tif -o map.tif --no-preview").err
    for image in ("new.tif", "fractions.tif", "farm.tif"):
        assert np.array_equal(mapped(image)[0], first)


def test_a_derived_band_is_worked_out_without_wrapping_round():
    prices = pd.DataFrame({"cost": [50, 50, 1, 1, 50, 0], "formula": [*[None] * 5, "red - nir"]}, [*BANDS, "gap"])
    pixels = suffice.read_pixels("farm.tif", "labels.tif")
    model = suffice.SPRTClassifier(prices, order=["gap", "red", "nir"])
    model.fit(pixels.X.assign(gap=pixels.X.red - pixels.X.nir), pixels.y, pixels.groups)
    assert suffice.map_scene(model, "farm.tif", "map.tif", preview=False).bands_read == ["red", "nir"]
    assert model.plan_.estimate_.usage["gap"] > 0
    assert (read("map.tif")[0] == TRUTH).mean() > 0.95


def test_a_model_of_a_plain_array_maps_files_and_cubes():
    model = suffice.GaussianBayes().fit(cube().reshape(5, -1).T, 10 * TRUTH.ravel())
    suffice.map_scene(model, "farm.tif", "map.tif", preview=False)
    assert np.array_equal(read("map.tif")[0], 10 * TRUTH)
    masked = np.ma.MaskedArray(cube(), np.broadcast_to(~INSIDE, (5, 48, 48))).transpose(1, 2, 0)
    assert np.array_equal(suffice.map_cube(model, masked, band_axis=-1)[:3], np.where(INSIDE, read("map.tif"), 255))
    with pytest.raises(SufficeError, match="band_axis=-1"):
        suffice.map_cube(model, masked)
    with pytest.raises(SufficeError, match="not scaled as"):
        suffice.map_cube(model, cube() / 1e4)
    assert np.array_equal(suffice.map_cube(model, cube() / 1e4, scale=1e4).label, 10 * TRUTH)


def test_evaluate_knows_classes_by_number_and_tells_of_training_places():
    other = write("other.tif", np.where(LABELS == 255, TRUTH, 255).astype("uint8"), nodata=255)
    done = run(f"evaluate model {write('new.tif', cube(1) / 100)} --label {other} --scale 100 --report page.html")
    assert f"{(LABELS == 255).sum():,} rows" in done.out
    assert "independent groups" in done.out
    assert float(re.search(r"accuracy +([\d.]+)", done.out)[1]) > 95
    assert "training table" not in done.out
    assert "wheat" in Path("page.html").read_text("utf-8")
    assert "training table" in run("evaluate model farm.tif --label labels.tif").out
    assert "Give --label" in refused("evaluate model farm.tif")


def test_fit_takes_prices_ignores_bands_and_reports():
    Path("prices.csv").write_text("feature,cost\n" + "".join(f"{name},7\n" for name in BANDS))
    run(f"{FIT} -o model --method sprt --prices prices.csv --ignore blue,swir --report page.html")
    assert suffice.load("model").everything_.cost == 21
    assert "nir" in Path("page.html").read_text("utf-8")
    assert (mapped(write("bare.tif", cube(), names=None))[0] == TRUTH).mean() > 0.95


def test_select_takes_a_scene():
    assert "give fit --features=nir\n" in run("select farm.tif --label labels.tif -k 4").out
    run(f"{FIT} -o model --method sprt --features=nir")
    assert suffice.load("model").columns.names == ("nir",)


def test_clusters_find_the_crops():
    write("edge.tif", cube()[1:4] * INSIDE, nodata=0)
    assert "cluster 3" in run("map edge.tif --clusters 3 -o map.tif").out
    found = read("map.tif")[0]
    assert np.array_equal(found == 255, ~INSIDE)
    counts = pd.crosstab(found[INSIDE], TRUTH[INSIDE])
    assert counts.max().sum() > 0.98 * INSIDE.sum()
    assert sorted(counts.idxmax()) == [1, 2, 3]


def test_the_nearest_centre_is_that_of_the_bands_at_hand():
    rng = np.random.default_rng(0)
    centres, values = rng.normal(size=(4, 5)), np.where(rng.random((5, 50)) < 0.2, np.nan, rng.normal(size=(5, 50)))
    distances = np.sqrt(np.nansum((values.T[:, None] - centres) ** 2, axis=2))
    answers = Centres(np.zeros(5), np.ones(5), centres).answer(values, BANDS)
    assert np.array_equal(answers.label, distances.argmin(axis=1))
    np.testing.assert_allclose(answers.confidence, 1 - np.divide(*np.sort(distances)[:, :2].T))


def test_a_scene_with_no_data_gives_an_empty_map_and_a_warning():
    with pytest.warns(SufficeWarning, match="has no data"):
        suffice.map_scene(suffice.load("model"), write("empty.tif", cube() * 0, nodata=0), "map.tif")
    assert (read("map.tif") == 255).all()


def test_bad_requests_are_refused():
    write("flat.tif", cube() * 0 + 1)
    for command, words in {
        "map model farm.tif -o farm.tif": "also an input",
        "map model farm.tif -o map.png": "End its name with .tif",
        "map model farm.tif -o absent/map.tif": "no folder",
        "map model absent.tif -o map.tif": "no raster at",
        "map model model -o map.tif": "Cannot read model as a raster",
        "map model farm.tif -o map.tif --scale nan": "finite",
        "map farm.tif -o map.tif": "Give a model and an image",
        "map farm.tif --clusters 1 -o map.tif": "from 2 to 250",
        "map farm.tif --clusters 3 --budget 1 -o map.tif": "are for a model",
        "map flat.tif --clusters 3 -o map.tif": "fewer than 3 different",
        "predict model farm.tif": "Use suffice map",
    }.items():
        assert words in refused(command)
    assert not Path("map.tif").exists()


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("step", ["summary.MapSummary.add", "scenes.write_side_file", "preview.draw_preview"])
def test_an_interrupted_run_leaves_the_old_map_or_none(step, monkeypatch):
    write("new.tif", cube(1), **TILED)
    before = contents()
    monkeypatch.setattr(f"suffice.raster.{step}", lambda *_: signal.raise_signal(signal.SIGINT))
    for output in ("first.tif", "second.tif"):
        run(f"map model new.tif -o {output}", 130)
    assert contents() == before


def test_a_run_that_is_killed_leaves_nothing_under_the_maps_name():
    script = (
        "import os, suffice, suffice.raster.summary as own; own.MapSummary.add = lambda *_: os._exit(9);"
        "suffice.map_scene(suffice.load('model'), 'farm.tif', 'map.tif')"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert not list(Path().glob("map*"))


def test_a_full_disk_is_an_error_and_no_map():
    resource = pytest.importorskip("resource")
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path("first.tif").stat().st_size - 200, limits[1]))
    try:
        message = refused("map model farm.tif -o map.tif --no-preview")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Cannot write map.tif:" in message
    assert contents() == before


def test_a_new_map_drops_the_old_ones_overviews():
    Path("first.tif.ovr").write_bytes(b"old")
    assert isinstance(suffice.map_scene(suffice.load("model"), "farm.tif", "first.tif", preview=False), MapSummary)
    assert not Path("first.tif.ovr").exists()


def test_without_the_extra_the_cure_is_named():
    script = "import sys; sys.modules['rasterio'] = None; from suffice.cli import main; sys.exit(main(sys.argv[1:]))"
    done = subprocess.run([sys.executable, "-c", script, *f"{FIT} -o other".split()], capture_output=True, text=True)
    assert done.returncode == 1
    assert 'pip install ".[raster]"' in done.stderr

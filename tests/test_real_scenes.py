"""Clouds, borders, fields and areas; and a map in other people's tools."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scene_samples import CROPS, CRS, TRANSFORM, TRUTH, cube, rasterio, read, refused, run, write, write_farm

import suffice
from suffice.raster import rasters
from suffice.raster.areas import adjusted
from suffice.training.calibration import steady_prior


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    write_farm(folder := tmp_path_factory.mktemp("farm"))
    pixels = suffice.read_pixels(folder / "farm.tif", folder / "labels.tif")
    suffice.save(
        suffice.SequentialClassifier(evidence="linear").fit(pixels.X, pixels.y, pixels.groups), folder / "model"
    )
    return folder


@pytest.fixture(autouse=True)
def farm(fitted, tmp_path, monkeypatch):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_a_cloud_and_a_border_of_zeros_are_undecided_and_counted():
    values = cube(1)
    values[:, :, :2] = 0
    values[:, 20:25, 20:25] = 3900  # as a wood is in the infrared, which alone would settle it
    shown = run(f"map model {write('cloudy.tif', values)} -o map.tif --no-preview").out
    odd = np.isin(values.max(axis=0), 0) | (values.min(axis=0) == 3900)
    layers = read("map.tif")
    assert np.array_equal(layers[0] == 254, odd)
    assert not layers[1][odd].any()
    assert "unlike any training pixel, and got no class of their own: 121." in shown
    assert np.array_equal(suffice.map_cube(suffice.load("model"), values).label, layers[0])


@pytest.mark.parametrize(
    ("crs", "transform", "hectares"),
    [
        (CRS, TRANSFORM, 0.09),
        ("EPSG:2263", rasterio.Affine(100, 0, 1e6, 0, -100, 2e5), 0.0929),  # in feet
        ("EPSG:4326", rasterio.Affine(0.001, 0, 10, 0, -0.001, 60.024), 111.41 * 55.80 / 1e4),
        ("EPSG:3857", rasterio.Affine(60, 0, 0, 0, -60, 8_401_177), 0.0903),  # at 60 degrees, half as long as stated
        (None, TRANSFORM, np.nan),
    ],
)
def test_the_summary_has_each_class_area_on_the_ground(crs, transform, hectares):
    write("new.tif", cube(), crs=crs, transform=transform)
    classes = suffice.map_scene(suffice.load("model"), "new.tif", "map.tif", preview=False).classes
    np.testing.assert_allclose(classes.hectares, classes.pixels * hectares, rtol=0.002)
    assert ("hectares" in run("map model new.tif -o map.tif --no-preview").out) == (crs is not None)


def test_areas_match_the_worked_example_of_olofsson_and_others():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    mapped, truth = np.divmod(np.arange(16).repeat(counts.ravel()), 4)
    found = adjusted(truth, mapped, np.arange(640), np.array([0.02, 0.015, 0.32, 0.645]))
    hectares = 900_000 * found.shares
    np.testing.assert_allclose(hectares.value, [21_158, 11_686, 285_770, 581_386], atol=1)
    np.testing.assert_allclose(hectares.high - hectares.value, [6_158, 3_756, 15_510, 16_282], rtol=0.01)
    assert found.accuracy.value == pytest.approx(0.9465, abs=1e-4)


def test_evaluate_corrects_the_areas_of_a_map_that_errs():
    truth = TRUTH.copy()
    truth[:24][truth[:24] == 1] = 2  # half of what looks like wheat is wood
    sample = np.where(np.random.default_rng(0).random(truth.shape) < np.array([0.9, 0.3, 0.3])[TRUTH], truth, 255)
    write("checks.tif", sample.astype("uint8"), nodata=255)
    shown = run(f"evaluate model {write('new.tif', cube(1))} --label checks.tif --block 1").out
    for crop, name in enumerate(CROPS):
        on_map, _, low, high = map(
            float, re.search(rf"{name} +([\d.]+) +([\d.]+) \(([\d.]+) to ([\d.]+)\)\n", shown).groups()
        )
        assert on_map == pytest.approx(69.12, abs=1)
        assert low < 0.09 * np.sum(truth == crop) < high < low + 20
    assert float(re.search(r"Area-adjusted accuracy: ([\d.]+)", shown)[1]) == pytest.approx(83.3, abs=4)


def test_a_field_takes_the_class_of_most_of_its_pixels(monkeypatch):
    def box(left, top, right, bottom):
        ring = [
            rasterio.transform.xy(TRANSFORM, *at[::-1], offset="ul")
            for at in ((left, top), (right, top), (right, bottom), (left, bottom), (left, top))
        ]
        return {"type": "Feature", "properties": {}, "geometry": {"type": "Polygon", "coordinates": [ring]}}

    def save(*boxes):
        crs = {"type": "name", "properties": {"name": CRS}}
        Path("fields.geojson").write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": boxes}))

    values = cube(1)
    values[:, 0, 0] = 0
    values[:, 40:46, :8] = 9000
    write("new.tif", values, nodata=0, blockysize=3)
    monkeypatch.setattr(rasters, "_TILE_PIXELS", 256)
    run("map model new.tif -o plain.tif --no-preview")
    save(box(0, 0, 10, 8), box(0, 40, 8, 48))
    shown = run("map model new.tif -o map.tif --no-preview --fields fields.geojson").out
    expected = read("plain.tif")
    expected[:2, :8, :10] = np.array([0, 80])[:, None, None]
    expected[:2, 40:, :8] = np.array([254, 75])[:, None, None]
    expected[:, 0, 0] = 255
    assert np.array_equal(read("map.tif"), expected)
    assert re.search(rf"water +0 +{np.sum(expected[0] == 0)} ", shown)
    assert not list(Path().glob(".*"))
    save(box(100, 100, 110, 110))
    assert "same ground" in refused("map model new.tif -o map.tif --fields fields.geojson")


@pytest.mark.skipif(not shutil.which("gdalwarp"), reason="needs gdalwarp on PATH")
@pytest.mark.parametrize("command", ["gdalwarp -t_srs EPSG:4326", "gdalwarp -of COG", "gdal_translate -of COG"])
def test_the_default_map_keeps_its_colours_through_gdal(command):
    run("map model farm.tif -o map.tif --no-preview")
    done = subprocess.run([*command.split(), "map.tif", "out.tif"], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    Path("out.tif.aux.xml").unlink(missing_ok=True)
    with rasterio.open("map.tif") as before, rasterio.open("out.tif") as after:
        assert [after.colormap(1)[value] for value in range(3)] == [before.colormap(1)[value] for value in range(3)]
        assert set(np.unique(after.read(1))) <= {0, 1, 2, 255}


def test_a_crs_that_a_geotiff_cannot_state_is_kept():
    crs = rasterio.CRS.from_proj4("+proj=eqearth +lon_0=10 +datum=WGS84")
    write("new.tif", cube(), crs=crs)
    run("map model new.tif -o map.tif --no-preview")
    for name in ("map.tif", "map.bands.tif"):
        with rasterio.open(name) as file:
            assert file.crs == crs
    assert not list(Path().glob(".*"))


def test_the_prior_is_drawn_in_only_where_a_few_large_groups_set_it():
    size = np.array([2000, 400, 300, 200, 100, 100, 50, 50])
    truth, prior = np.repeat([0, 0, 1, 1, 2, 2, 3, 3], size), np.array([0.75, 0.15625, 0.0625, 0.03125])
    np.testing.assert_array_equal(steady_prior(truth, np.arange(3200)), prior)
    np.testing.assert_array_equal(steady_prior(truth, np.arange(3200) % 10), prior)
    steady = steady_prior(truth, np.arange(8).repeat(size))
    assert steady[0] < 0.7 and (np.diff(steady) < 0).all()


def test_select_recommends_the_smallest_set_and_fit_takes_it():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 5)), columns=["a", "b, c", "d", "e", "f"])
    table.assign(y=table.a + table["b, c"] > 0).to_csv("table.csv", index=False)
    options = re.search("give fit (.*)", run("select table.csv --label y").out)[1]
    run(f"fit table.csv --label y --method bayes -o model {options}")
    assert suffice.load("model").columns.names == ("a", "b, c")
    assert "no column 'z'" in refused("fit table.csv --label y -o model --features z")

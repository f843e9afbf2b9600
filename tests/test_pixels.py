"""Reading a scene's labelled pixels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scene_samples import BANDS, CROPS, CRS, LABELS, TRANSFORM, TRUTH, cube, rasterio, refused, run, write, write_farm
from scipy import ndimage

from suffice import SufficeError, SufficeWarning, read_pixels
from suffice.io.scene_files import is_scene, names_of
from suffice.raster import pixels as pixels_module
from suffice.raster import rasters

pyogrio, shapely = pytest.importorskip("pyogrio"), pytest.importorskip("shapely")
KNOWN = LABELS != 255


@pytest.fixture(autouse=True)
def farm(tmp_path, monkeypatch):
    write_farm(tmp_path)
    monkeypatch.chdir(tmp_path)


def as_raster(pixels):
    labels = np.full(LABELS.shape, 255)
    labels[tuple(np.array(pixels.y.index.tolist()).T)] = [CROPS.index(n) if n in CROPS else int(n) for n in pixels.y]
    return labels


def write_shapes(path, shapes, crs=CRS, layer=None, **attributes):
    """`shapes` are in columns and rows of the farm."""
    from rasterio.warp import transform

    def to_ground(points):
        return np.transpose(transform(CRS, crs, 500_000 + 30 * points[:, 0], 5_000_000 - 30 * points[:, 1]))

    wkb, cells = shapely.to_wkb(shapely.transform(shapes, to_ground)), [np.array(own) for own in attributes.values()]
    pyogrio.raw.write(path, wkb, cells, list(attributes), layer=layer, crs=crs, geometry_type=shapes[0].geom_type)


def fields():
    corners = [(left, top) for top in range(2, 48, 8) for left in range(2, 48, 8)]
    crops = np.array([CROPS[TRUTH[top, left]] for left, top in corners], object)
    return [shapely.box(left, top, left + 5, top + 5) for left, top in corners], crops


def test_pixels_come_with_names_values_and_fields():
    pixels = read_pixels("farm.tif", "labels.tif")
    assert tuple(pixels.X.columns) == BANDS
    assert np.array_equal(pixels.X, cube()[:, KNOWN].T)
    assert np.array_equal(as_raster(pixels), LABELS)
    assert pixels.groups.value_counts().tolist() == [25] * 36


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", [{"tiled": True, "blockxsize": 16, "blockysize": 16}, {"blockysize": 1}])
def test_fields_across_tiles_are_those_of_the_whole_raster(seed, layout, monkeypatch):
    monkeypatch.setattr(rasters, "_TILE_PIXELS", 256)
    labels = np.random.default_rng(seed).choice([1, 2, 0], LABELS.shape, p=[0.38, 0.3, 0.32]).astype("uint8")
    pixels = read_pixels(write("a.tif", cube(), **layout), write("b.tif", labels, nodata=0), group="field")
    whole = sum(ndimage.label(labels == own, np.ones((3, 3)))[0] * (10_000**own) for own in np.array([1, 2]))
    assert np.array_equal(pd.factorize(pixels.groups)[0], pd.factorize(whole[labels > 0])[0])


def test_a_class_in_one_field_is_named():
    labels = LABELS.copy()
    labels[2:7, 2:7] = 7
    with pytest.warns(SufficeWarning, match="Too few fields to be judged: '7'"):
        assert read_pixels("farm.tif", write("one.tif", labels, nodata=255)).unjudged == ["7"]


def test_labels_that_are_one_patch_a_class_are_judged_by_blocks():
    halves = np.repeat(np.array([1, 2], "uint8"), 24)[:, None].repeat(48, axis=1)
    assert read_pixels("farm.tif", write("halves.tif", halves)).groups.name == "block"
    assert read_pixels("farm.tif", "halves.tif", block=16).groups.value_counts().tolist() == [256] * 9


def test_single_pixels_are_taken_only_when_asked_for_and_with_a_warning():
    with pytest.warns(SufficeWarning, match="optimistic"):
        assert read_pixels("farm.tif", "labels.tif", group="pixel").groups is None


@pytest.mark.parametrize("kind", ["stated", "unstated", "nan", "mask", "option"])
def test_nodata_is_left_out_of_fitting(kind):
    values, inside = cube().astype("float32"), np.pad(np.ones((40, 40), bool), 4)
    values[:, ~inside] = {"nan": np.nan, "mask": 5, "option": 0}.get(kind, -9999)
    write("edge.tif", values, nodata=-9999 if kind == "stated" else None, mask=inside if kind == "mask" else None)
    pixels = read_pixels("edge.tif", "labels.tif", nodata=0 if kind == "option" else None)
    assert np.array_equal(pixels.X, cube()[:, KNOWN & inside].T)


def test_an_alpha_band_is_a_mask_unless_it_holds_measurements():
    values, inside = (cube()[:4] // 20).astype("uint8"), np.pad(np.ones((40, 40), bool), 4)
    write("infrared.tif", values, photometric="rgb", alpha="yes")
    assert read_pixels("infrared.tif", "labels.tif").X.shape == (KNOWN.sum(), 4)
    values[3] = 255 * inside
    write("alpha.tif", values, photometric="rgb", alpha="yes")
    assert read_pixels("alpha.tif", "labels.tif").X.shape == ((KNOWN & inside).sum(), 3)


def test_uint16_does_not_wrap_round():
    values = cube()
    values[:3, 2, 2] = 200, 700, 300
    first = read_pixels(write("small.tif", values), "labels.tif").X.iloc[:1]
    assert [(first.blue - first.green).item(), (first.red**2).item()] == [-500, 90_000]


@pytest.mark.parametrize("crs", [CRS, None])
def test_labels_one_pixel_east_are_aligned_by_coordinates(crs):
    east = rasterio.Affine(30, 0, 500_030, 0, -30, 5_000_000)
    pixels = read_pixels(write("a.tif", cube(), crs=crs), write("b.tif", LABELS, nodata=255, transform=east, crs=crs))
    assert np.array_equal(as_raster(pixels), np.roll(LABELS, 1, axis=1))


def test_finer_labels_with_a_mask_in_another_crs_are_aligned():
    fine, south = LABELS.repeat(3, 0).repeat(3, 1), rasterio.Affine(10, 0, 500_000, 0, -10, 15_000_000)
    write("fine.tif", fine, mask=fine != 255, crs="EPSG:32733", transform=south)  # the same zone, counted from the pole
    assert np.array_equal(as_raster(read_pixels("farm.tif", "fine.tif")), LABELS)


@pytest.mark.filterwarnings("ignore:Too few")
def test_zero_is_a_class_until_it_is_declared_none():
    write("zeros.tif", LABELS + np.uint8(1))
    with pytest.warns(SufficeWarning, match="--unlabelled 0"):
        assert set(read_pixels("farm.tif", "zeros.tif").y) == set("0123")
    assert set(read_pixels("farm.tif", "zeros.tif", unlabelled=[0]).y) == set("123")


def test_envi_files_bring_their_wavelengths_bad_bands_and_class_names():
    write("scene.dat", cube(), names=None, driver="ENVI")
    write("truth.dat", LABELS + np.uint8(1), driver="ENVI")
    with open("scene.hdr", "a") as header:
        header.write("wavelength units = Micrometers\nwavelength = {0.48,0.56,0.66,0.86,1.6}\nbbl = {0,1,1,1,1}\n")
    with open("truth.hdr", "a") as header:
        header.write("classes = 4\nclass names = {Unclassified, water, wheat, wood}\n")
    with pytest.warns(SufficeWarning, match="lists as bad"):
        pixels = read_pixels("scene.hdr", "truth.hdr")
    assert np.array_equal(as_raster(pixels), LABELS)
    assert list(json.loads(pixels.X.attrs["scene_notes"])["wavelengths"].values()) == [480, 560, 660, 860, 1600]
    assert np.array_equal(pixels.X, cube()[1:, KNOWN].T)


def test_a_table_of_classes_names_and_merges_them():
    Path("classes.csv").write_text("value,name,colour\n0,wet,#0000ff\n1,dry,\n02,dry,\n")
    pixels = read_pixels("farm.tif", "labels.tif", classes="classes.csv")
    assert pixels.y.value_counts().to_dict() == {"dry": 600, "wet": 300}


def test_a_file_per_band_may_have_coarser_bands_and_hold_the_labels():
    Path("bands").mkdir()
    for number, band in zip((2, 3, 4, 8), cube(), strict=False):
        write(f"bands/T33_2020_B{number}_30m.tif", band)
    write("bands/T33_2020_B11_60m.tif", cube()[4, ::2, ::2], transform=rasterio.Affine(60, 0, 500_000, 0, -60, 5e6))
    with pytest.warns(SufficeWarning, match="'B11': coarser"):
        pixels = read_pixels("bands", write("bands/labels.tif", LABELS, nodata=255))
    assert list(pixels.X.columns) == ["B2", "B3", "B4", "B8", "B11"]
    assert np.array_equal(pixels.X.B11, cube()[4, ::2, ::2].repeat(2, 0).repeat(2, 1)[KNOWN])
    assert list(read_pixels("bands/*_30m.tif", "labels.tif").X.columns) == ["B2", "B3", "B4", "B8"]
    assert names_of([Path("may_2020_red.tif"), Path("may_2020_near_ir.tif")]) == ["red", "near_ir"]


@pytest.mark.parametrize(("name", "crs"), [("a.gpkg", CRS), ("a.geojson", "EPSG:4326"), ("a.shp", "EPSG:3857")])
def test_polygons_in_any_crs_equal_the_label_raster(name, crs):
    shapes, crops = fields()
    write_shapes(name, shapes, crs, crop=crops)
    pixels = read_pixels("farm.tif", name)
    assert np.array_equal(as_raster(pixels), LABELS)
    assert pixels.groups.nunique() == 36


def test_points_take_their_pixel_and_are_judged_by_blocks():
    rows, columns = np.mgrid[1:48:3, 1:48:3].reshape(2, -1)
    write_shapes("points.geojson", shapely.points(columns + 0.9, rows + 0.1), "EPSG:4326", label=TRUTH[rows, columns])
    pixels = read_pixels("farm.tif", "points.geojson")
    assert pixels.y.to_dict() == {(row, own): str(TRUTH[row, own]) for row, own in zip(rows, columns, strict=True)}
    assert pixels.groups.name == "block"


@pytest.mark.filterwarnings("ignore:Too few")
def test_overlaps_of_two_classes_are_left_out_and_tiny_polygons_kept():
    boxes = [(0, 0, 4, 1), (2, 0, 6, 1), (9.1, 9.1, 9.3, 9.3), (90, 90, 95, 95)]
    write_shapes("a.gpkg", [shapely.box(*own) for own in boxes], label=[1, 2, 2, 1])
    with pytest.warns(SufficeWarning, match="1 of the 4 shapes"):
        labels = read_pixels("farm.tif", "a.gpkg").y
    assert labels.to_dict() == {(0, 0): "1", (0, 1): "1", (0, 4): "2", (0, 5): "2", (9, 9): "2"}


def test_attribute_layer_and_group_are_chosen_by_name(monkeypatch):
    shapes, crops = fields()
    write_shapes("a.gpkg", shapes, layer="crops", crop=crops, owner=np.arange(36) // 6)
    write_shapes("a.gpkg", shapes, layer="roads", kind=crops)
    fit = "fit farm.tif --label a.gpkg -o model --method sprt"
    assert "--layer" in refused(fit)
    assert "--attribute, one of 'crop', 'owner'" in refused(f"{fit} --layer crops")
    assert "Did you mean 'crop'" in refused(f"{fit} --layer crops --attribute crp")
    assert "6 values of 'owner'" in run(f"{fit} --layer crops --attribute crop --group owner").err
    monkeypatch.setattr("suffice.raster.shapes.MOST_SHAPES", 10)
    assert "the limit is 10" in refused(f"{fit} --layer roads")


def test_of_too_many_pixels_a_sample_is_drawn_that_keeps_rare_classes(monkeypatch):
    monkeypatch.setattr(pixels_module, "_MOST_PIXELS", 200)
    monkeypatch.setattr(pixels_module, "_LEAST_OF_CLASS", 10)
    labels = LABELS.copy()
    labels[0, [0, 1, 2, 40, 41]] = 9
    pixels = read_pixels("farm.tif", write("rare.tif", labels, nodata=255))
    assert 150 < len(pixels.y) < 260
    assert (pixels.y == "9").sum() == 5
    assert pixels.groups.nunique() == 38  # fields are found before the sample is drawn


def test_bad_scenes_and_labels_are_refused():
    Path("cut.tif").write_bytes(Path("farm.tif").read_bytes()[:9000])
    Path("notes.txt").write_text("no shapes")
    Path(write("cut.dat", cube(), driver="ENVI")).write_bytes(bytes(100))
    write("far.tif", LABELS, nodata=255, transform=rasterio.Affine(30, 0, 600_000, 0, -30, 5e6))
    write("loose.tif", LABELS[:40], crs=None, transform=None)
    write("heights.tif", cube()[0] / 7)
    write("empty.tif", cube() * 0, nodata=0)
    write("radar.tif", cube().astype("complex64"))
    for arguments, words in {
        "cut.tif --label labels.tif": "Cannot read cut.tif",
        "cut.dat --label labels.tif": "shorter than",
        "farm.tif --label crop": "There is no file crop",
        "farm.tif --label notes.txt": "Cannot read shapes",
        "farm.tif --label farm.tif": "has 5 bands",
        "farm.tif --label far.tif": "same ground",
        "farm.tif --label loose.tif": "no coordinates",
        "farm.tif --label heights.tif": "not classes",
        "empty.tif --label labels.tif": "is nodata",
        "radar.tif --label labels.tif": "real numbers",
        "farm.tif --label labels.tif --group owner": "'field', 'block', 'pixel'",
        "farm.tif --label labels.tif --block 0": "at least 1",
        "farm.tif --label labels.tif --band-names a,b": "has 5 bands",
        "notes.txt --label a --nodata 0": "--nodata is for a scene",
    }.items():
        assert words in refused(f"fit {arguments} -o model")
    assert "also an input" in refused("fit farm.tif --label labels.tif -o labels.tif")
    with pytest.raises(SufficeError, match="do not cover the same ground"):
        read_pixels(["heights.tif", "far.tif"], "labels.tif")


@pytest.mark.parametrize(("width", "height", "bands"), [(2_000_000, 1, 1), (900_000, 900_000, 1), (1, 1, 5001)])
def test_a_scene_past_the_limits_is_refused_unread(width, height, bands):
    lines = '<VRTRasterBand dataType="Byte"/>' * bands
    Path("huge.vrt").write_text(f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{lines}</VRTDataset>')
    assert "the limit is" in refused("map huge.vrt --clusters 3 -o map.tif")


def test_tables_are_not_taken_for_scenes():
    Path("farm.csv").write_text("a,b\n1,2\n")
    Path("farm.hdr").write_text("ENVI\n")
    Path("no suffix").write_bytes(Path("farm.tif").read_bytes())
    assert [is_scene(name) for name in ("farm.csv", "absent.csv", "no suffix", ".")] == [False, False, True, True]
    assert rasters.open_scene("no suffix").grid.transform == TRANSFORM

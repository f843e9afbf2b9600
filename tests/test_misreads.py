"""Inputs that could be misread in silence. Each gives the right value, or a refusal that names the cause."""

import json
import os
import shutil
import subprocess
import sys
import threading
import unicodedata
import zipfile
from contextlib import chdir
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import StringIO
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from scene_samples import CRS, LABELS, TRANSFORM, TRUTH, cube, rasterio, read, refused, run, write, write_farm
from signal_samples import word, words

import suffice
from suffice import EarlyClassifier, GaussianBayes, SufficeError, SufficeWarning
from suffice.data.prices import cost_model_of
from suffice.io.tables import Kinds, open_table

pytestmark = pytest.mark.filterwarnings("ignore::suffice.SufficeWarning")
FIT = "--method bayes -o other"


def lo_hi(rows=60):
    y = np.array(["lo", "hi"] * (rows // 2))
    return pd.DataFrame({"x": np.random.default_rng(0).normal(10 + 10 * (y == "hi"), 0.5).round(2), "y": y})


def runs(cases, seed):
    """Channel a drifts up or down, and b is noise."""
    rng, time = np.random.default_rng(seed), np.arange(10)
    each = (
        pd.DataFrame({"run": case, "time": time, "a": (-1) ** case * (1 + time) + rng.normal(size=10)}).assign(
            b=rng.normal(size=10), state=["up", "down"][case % 2]
        )
        for case in range(cases)
    )
    return pd.concat(each, ignore_index=True).round(2)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("misreads")):
        lo_hi().to_csv("lo_hi.csv", index=False)
        run("fit lo_hi.csv --label y --method bayes -o model")
        runs(40, 0).to_csv("runs.csv", index=False)
        run("fit runs.csv --case run --label state -o series")
        write_farm(folder)
    return folder


@pytest.fixture(autouse=True)
def inside(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def saved(name, content, encoding="utf-8"):
    Path(name).write_text(content, encoding)
    return name


def predicted(file, model="model", column="label"):
    return pd.read_csv(StringIO(run(f"predict {model} {file}").out), dtype=str)[column].tolist()


def numbers(content, name="a"):
    with open_table(saved("table.csv", content)) as table:
        return table.read(Kinds(numbers=[name]))[0][name].tolist()


def test_a_columns_numbers_never_depend_on_another_columns_text():
    assert numbers('a,codes\n1.005,"1,3"\n1.029,2\n') == [1.005, 1.029]
    assert numbers("a\tb\n1.005\t2,5\n1.029\t3,5\n") == [1.005, 1.029]
    assert numbers("a;b;c\n1.005;2,5;3,5\n0.5;1;1\n") == [1.005, 0.5]
    assert numbers("a;b;c\n1,005;2.5;3.5\n0,5;1;1\n") == [1.005, 0.5]
    for content in ('a,b\n"1,234",2.5\n', "a;b\n1.234;2,5\n", 'a,b\n1.005,1\n"1,3",2\n'):
        with pytest.raises(SufficeError, match="--decimal"):
            numbers(content)


def test_a_ledgers_negatives_are_numbers_but_bands_and_codes_are_not():
    assert numbers('a\n(0.5)\n12.25-\n"$(1,234.50)"\n($3)\n7\n') == [-0.5, -12.25, -1234.5, -3, 7]
    content = "balance,age,code\n(0.5),65-,(1)\n2.5-,65-,(2)\n(7),18-64,(1)\n3,65-,(2)\n"
    with open_table(saved("table.csv", content)) as table:
        (rows,) = table.read(Kinds(inferred=table.names))
    assert rows.iloc[0].tolist() == [-0.5, "65-", "(1)"]


def book(rows, *merged):
    sheet = (workbook := openpyxl.Workbook()).active
    for row in rows:
        sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    workbook.save("book.xlsx")
    return "book.xlsx"


def test_a_merged_value_belongs_to_each_cell_under_it():
    rows = [["Results"], ["x", "vial", "rack"], [20.2, 7, 1], [None, 3, 1], [None, 5, 1], [10.1, 4, 1]]
    assert predicted(book(rows, "A3:A5", "A1:C1")) == ["hi", "hi", "hi", "lo"]
    assert predicted(book([["w", "x"], [20.2, None], [1, 10.125]], "A2:B2")) == ["hi", "lo"]


@pytest.mark.parametrize(("result", "due", "right"), [("", 1, None), ("0", 1, None), ("20", 1, "hi"), ("0", 0, "lo")])
def test_a_formula_that_was_never_calculated_is_named(result, due, right):
    with zipfile.ZipFile(book([["dose", "x"], [10, "=A2*2"]])) as old, zipfile.ZipFile("new.xlsx", "w") as new:
        for name in old.namelist():
            text = old.read(name).decode().replace('fullCalcOnLoad="1"', f'fullCalcOnLoad="{due}"')
            new.writestr(name, text.replace("<v />", "<v></v>").replace("<v></v>", f"<v>{result}</v>"))
    if right is None:
        assert "cell B2: its formula was never calculated" in refused("predict model new.xlsx")
    else:
        assert predicted("new.xlsx") == [right]


def open_document(span):
    cells = (
        '<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell>',
        f'<table:table-cell office:value-type="float" office:value="20.2" table:number-rows-spanned="{span}"/>',
        '<table:table-cell office:value-type="float" office:value="10.1"/>',
    )
    rows = "".join(f"<table:table-row>{cell}</table:table-row>" for cell in cells)
    with zipfile.ZipFile("book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest></manifest:manifest>")
        archive.writestr("content.xml", f'<table:table table:name="results">{rows}</table:table>')
    return "book.ods"


def test_an_open_document_sheet_is_read_unless_it_has_merged_rows():
    assert predicted(open_document(span=1)) == ["hi", "lo"]
    assert "merged" in refused(f"predict model {open_document(span=2)}")


def test_a_workbook_with_a_password_is_named():
    with zipfile.ZipFile("locked.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        entry = "<manifest:file-entry><manifest:encryption-data></manifest:encryption-data></manifest:file-entry>"
        archive.writestr("META-INF/manifest.xml", f"<manifest:manifest>{entry}</manifest:manifest>")
    assert "protected by a password" in refused("predict model locked.ods")
    Path("locked.xlsx").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600) + "EncryptedPackage".encode("utf-16-le"))
    assert "protected by a password" in refused("predict model locked.xlsx")


def test_a_guessed_encoding_is_stated_with_its_cure():
    lo_hi().replace({"lo": "陰性", "hi": "陽性"}).to_csv("japanese.csv", index=False, encoding="cp932")
    assert "give --encoding" in run(f"fit japanese.csv --label y {FIT}").err
    assert "--encoding" not in run(f"fit japanese.csv --label y --encoding cp932 {FIT}").err
    assert suffice.load("other").classes_.tolist() == ["陰性", "陽性"]


def test_an_accent_after_the_first_megabyte_is_read_as_utf_8():
    saved("late.csv", "x,name\n" + 200_000 * "10,abc\n" + "20,é\n")
    done = run("predict model late.csv --id name")
    assert (done.err, done.out.splitlines()[-1][:4]) == ("", "é,hi")


def test_parquet_text_that_is_stored_as_bytes_is_text():
    lo_hi().assign(y=lambda table: table.y.map(str.encode)).to_parquet("bytes.parquet")
    run(f"fit bytes.parquet --label y {FIT}")
    assert suffice.load("other").classes_.tolist() == ["hi", "lo"]


def test_no_part_of_a_folder_is_passed_over_in_silence():
    for name, x in (("parts/a.parquet", 10.0), ("parts/b.parquet.gzip", 20.0), ("far/c.snappy", 20.0)):
        Path(name).parent.mkdir(exist_ok=True)
        pd.DataFrame({"x": [x]}).to_parquet(name)
    Path("parts/linked").symlink_to(Path("far").absolute())
    Path("parts/loop").symlink_to(Path("parts").absolute())
    saved("parts/notes.txt", "no table")
    assert predicted("parts") == ["lo", "hi", "hi"]
    assert "passed over 'notes.txt'" in run("predict model parts").err
    Path("parts/_delta_log").mkdir()
    assert "Delta" in refused("predict model parts")


@pytest.mark.parametrize("name", ["changed.parquet", "folder"])
def test_a_parquet_page_that_fails_its_checksum_is_refused(name):
    Path("folder").mkdir()
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"x": [10.0, 11.0]}), "whole.parquet", write_page_checksum=True, **plain)
    changed = Path("whole.parquet").read_bytes().replace(np.float64(11).tobytes(), np.float64(20).tobytes())
    for path in ("changed.parquet", "folder/part.parquet"):
        Path(path).write_bytes(changed)
    assert "is damaged" in refused(f"predict model {name}")


def test_arff_with_tabs_comments_weights_and_fractions_in_an_integer():
    head = "@relation\tr\n@attribute\tx\tinteger\n@attribute z string % why\n@data\n"
    assert predicted(saved("a.arff", head + "10,'5 % off' % checked\n20,b\n")) == ["lo", "hi"]
    assert "line 5: the row has a weight" in refused(f"predict model {saved('b.arff', head + '10,a,{2}')}")
    with open_table(saved("c.arff", head + "10.7,'5 % off'\n")) as table:
        assert table.read(Kinds(numbers=["x"], text=["z"]))[0].iloc[0].tolist() == ["5 % off", 10.7]


def test_a_long_quoted_cell_is_read():
    assert predicted(saved("long.csv", f'x,note\n10,"{"a, b " * 30_000}"\n20,short\n')) == ["lo", "hi"]


def test_a_totals_row_is_named():
    table = lo_hi().to_csv(index=False) + f"{lo_hi().x.sum():.2f},Total\n,\n"
    for command in (f"fit {saved('total.csv', table)} --label y {FIT}", "predict model total.csv"):
        assert "row 62: the last row says 'Total', so it is likely a totals row" in refused(command)
    lo_hi().assign(kind=["total", "part", "part"] * 20).to_csv("kinds.csv", index=False)
    saved("prices.csv", "feature,cost\nx,1\nkind,1\n")
    run(f"fit kinds.csv --label y --prices prices.csv {FIT}")
    assert predicted(saved("new.csv", "x,kind\n10,part\n20,total\n"), "other") == ["lo", "hi"]


def test_all_spellings_of_a_category_are_one():
    rng, ill = np.random.default_rng(0), np.arange(200) % 2 == 0
    swab = np.where(ill, "positivé", "negative").astype(object)
    swab[0] = "Positivé"
    table = pd.DataFrame({"swab": swab, "gene": rng.choice(["AA", "Aa", "aa"], 200), "age": rng.normal(size=200)})
    model = GaussianBayes().fit(table, np.where(ill, "ill", "well"))
    assert model.plan_.columns.categories == {"swab": ("negative", "positivé"), "gene": ("AA", "Aa", "aa")}
    spellings = ["positivé", "Positivé", " POSITIVÉ ", unicodedata.normalize("NFD", "positivé")]
    decisions = model.decide(pd.DataFrame({"SWAB ": spellings, "gene": "Aa ", "age": 0}))
    assert (decisions.label.tolist(), decisions.failed.any()) == (["ill"] * 4, False)


def test_a_stray_spelling_of_a_label_is_that_label_but_two_common_ones_stay_apart():
    table = lo_hi()
    assert GaussianBayes().fit(table[["x"]], table.y.map({"lo": "i", "hi": "I"})).classes_.tolist() == ["I", "i"]
    table.loc[[0, 2], "y"] = "LO", "lo "
    with pytest.warns(SufficeWarning, match="'LO' were taken for 'lo'"):
        assert GaussianBayes().fit(table[["x"]], table.y).classes_.tolist() == ["hi", "lo"]
    table.to_csv("stray.csv", index=False)
    assert "2 classes" in run(f"fit stray.csv --label y --threshold lo=0.2 {FIT}").err


def test_a_set_up_or_panel_is_charged_once_however_it_is_spelt():
    prices = pd.DataFrame({"cost": [1, 1, 4, 4], "group": ["blood", "Blood ", None, None]}, list("abcd"))
    prices = prices.assign(group_cost=[5, 5, None, None], panel=[None, None, "é", unicodedata.normalize("NFD", "É")])
    assert cost_model_of(prices, list("abcd")).bill(np.ones((1, 4), bool)).tolist() == [11]


def test_a_frames_cells_mean_what_a_files_do():
    table = lo_hi().assign(grade=np.array([1, 2, 3, 4, 5] * 12, object))
    table.loc[7, "grade"] = "3x"
    with pytest.raises(SufficeError, match="row 8: 'grade' holds '3x'"):
        GaussianBayes().fit(table[["x", "grade"]], table.y)
    model = GaussianBayes().fit(table[["x", "grade"]].replace({"3x": "?"}), table.y)
    assert model.plan_.columns.categories == {}
    typed = pd.DataFrame({"x": ["19,5", "<10", "NA"], "grade": 1})
    assert np.array_equal(model.predict_proba(typed), model.predict_proba(typed.assign(x=[19.5, 10, np.nan])))


def test_truth_values_in_a_file_are_those_of_the_frame():
    table = lo_hi().assign(flag=lambda own: own.x > 15)
    suffice.save(GaussianBayes().fit(table[["flag"]], table.y), "other")
    table.to_parquet("flags.parquet")
    saved("flags.csv", table.to_csv().replace("True", "TRUE"))
    assert predicted("flags.parquet", "other") == predicted("flags.csv", "other") == table.y.tolist()


@pytest.mark.parametrize(("dtype", "kind"), [("boolean", "b"), ("Int64", "i"), ("int64[pyarrow]", "i")])
def test_labels_keep_their_type(dtype, kind):
    table = lo_hi()
    assert GaussianBayes().fit(table[["x"]], (table.y == "hi").astype(dtype)).classes_.dtype.kind == kind


@pytest.mark.parametrize(
    "column",
    [np.append(1, np.arange(1, 60)) * 7, 1.7e9 + 3600.5 * np.arange(60), 1_700_000_000_000 - 99_991 * np.arange(60)],
)
def test_an_id_with_a_repeat_or_a_time_stamp_is_named_from_a_frame_and_a_file(column):
    table = lo_hi().sort_values("y").assign(when=column)
    with pytest.warns(SufficeWarning, match="'when' looks like"):
        GaussianBayes().fit(table[["x", "when"]], table.y)
    table.to_csv("sorted.csv", index=False)
    assert "Left out 'when'" in run(f"fit sorted.csv --label y {FIT}").err


def test_what_numpy_masks_is_a_gap():
    plan, cells = suffice.load("model"), np.ma.masked_equal([[10], [-999]], -999)
    for given in (cells, list(cells)):
        assert plan.decide(given).failed[:, 0].tolist() == [False, True]
    assert plan.run(lambda name, keys: cells[:, 0], rows=2).failed[:, 0].tolist() == [False, True]
    assert plan.run(lambda name: np.ma.masked).steps[0].value is None
    with pytest.raises(SufficeError, match="label of row 2 is empty"):
        GaussianBayes().fit([[1], [2], [3]], np.ma.masked_equal([0, 9, 1], 9))
    series, steps = suffice.load("series"), runs(1, 1)[["a", "b"]].to_numpy().T.copy()
    steps[0, 1] = -999
    gappy = np.where(steps == -999, np.nan, steps)
    assert np.array_equal(series.predict_proba(np.ma.masked_equal([steps], -999)), series.predict_proba([gappy]))


def nodata_in(image):
    run(f"map {image} --clusters 2 -o map.tif --no-preview")
    return read("map.tif")[0] == 255


HOLE = np.pad(np.ones((10, 10), bool), ((0, 38), (4, 34)))


@pytest.mark.parametrize(("dtype", "bands", "nodata"), [("float32", 3, None), ("uint16", 5, None), ("uint16", 3, 9)])
def test_alpha_is_a_mask_and_no_band(dtype, bands, nodata):
    write("alpha.tif", np.concatenate([cube()[:bands], [200 * ~HOLE]]).astype(dtype), nodata=nodata)
    with rasterio.open("alpha.tif", "r+") as file:
        file.colorinterp = [*file.colorinterp[:-1], rasterio.enums.ColorInterp.alpha]
    assert np.array_equal(nodata_in("alpha.tif"), HOLE)
    assert suffice.read_pixels("alpha.tif", "labels.tif").X.shape[1] == bands


def test_a_nodata_that_was_rounded_is_masked_as_gdal_masks_it():
    write("rounded.tif", np.where(HOLE, np.finfo("float32").min, cube()).astype("float32"), nodata=-3.4028e38)
    with rasterio.open("rounded.tif") as file:
        assert np.array_equal(file.read_masks(1) == 0, HOLE)
    assert np.array_equal(nodata_in("rounded.tif"), HOLE)


def test_a_coarser_band_keeps_its_mask():
    Path("bands").mkdir()
    write("bands/B1.tif", cube()[0])
    coarse = rasterio.Affine(60, 0, TRANSFORM.c, 0, -60, TRANSFORM.f)
    write("bands/B2.tif", cube()[3, ::2, ::2], mask=~HOLE[::2, ::2], transform=coarse)
    band = suffice.read_pixels("bands", "labels.tif").X.B2
    expected = np.where(HOLE, np.nan, cube()[3, ::2, ::2].repeat(2, 0).repeat(2, 1))
    np.testing.assert_array_equal(band, expected[LABELS != 255])


@pytest.mark.parametrize(("driver", "suffix"), [("netCDF", "nc"), ("AAIGrid", "asc")])
def test_other_rasters_serve_as_a_scene_and_as_labels(driver, suffix):
    from rasterio.shutil import copy

    copy(write("nir.tif", cube()[3]), f"nir.{suffix}", driver=driver)
    copy(
        write("codes.tif", np.where(LABELS == 255, 9, LABELS).astype("int16"), nodata=9),
        f"codes.{suffix}",
        driver=driver,
    )
    assert "900 rows, 1 features and 3 classes" in run(f"fit nir.{suffix} --label codes.{suffix} {FIT}").err


def points(names, crs=None):
    features = [
        {
            "type": "Feature",
            "properties": {"class": names[TRUTH[row, column]][(row + column) // 3 % 2]},
            "geometry": {"type": "Point", "coordinates": rasterio.transform.xy(TRANSFORM, row, column)},
        }
        for row in range(0, 48, 3)
        for column in range(0, 48, 3)
    ]
    crs = crs or {"type": "name", "properties": {"name": CRS}}
    return json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}, ensure_ascii=False)


SPELLINGS = [("water", "Water "), ("2", "2.0"), ("forêt", unicodedata.normalize("NFD", "forêt"))]


def test_shapes_classes_are_one_however_they_are_spelt():
    assert suffice.read_pixels("farm.tif", saved("a.geojson", points(SPELLINGS))).y.nunique() == 3


def test_a_shape_that_gdal_passes_over_is_counted():
    saved("a.geojson", points(SPELLINGS).replace('"Feature"', '"feature"', 1))
    assert "256 geometries, but 255 features" in run(f"fit farm.tif --label a.geojson {FIT}").err
    saved("a.geojson", points(SPELLINGS))
    assert "geometries" not in run(f"fit farm.tif --label a.geojson {FIT}").err


def test_shapes_in_the_wrong_encoding_are_named():
    saved("a.geojson", points([("a", "a"), ("b", "b"), ("forêt", "forêt")]), "cp1252")
    assert "Save it as UTF-8" in refused(f"fit farm.tif --label a.geojson {FIT}")


@pytest.fixture
def server():
    asked = []

    class Counter(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Counter) as own:
        threading.Thread(target=own.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{own.server_port}", asked
        own.shutdown()


def vrt(source):
    band = f'<SourceFilename relativeToVRT="1">{source}</SourceFilename><SourceBand>4</SourceBand>'
    band = f'<VRTRasterBand dataType="UInt16"><SimpleSource>{band}</SimpleSource></VRTRasterBand>'
    return f'<VRTDataset rasterXSize="48" rasterYSize="48">{band}</VRTDataset>'


def test_no_local_file_makes_a_request(server):
    url, asked = server

    def message(command):
        # In a process of its own, since GDAL can hold the interpreter's lock, which the server needs.
        arguments = [sys.executable, "-m", "suffice", *command.split()]
        environment = os.environ | {"no_proxy": "127.0.0.1"}
        return subprocess.run(arguments, capture_output=True, text=True, env=environment, timeout=120).stderr

    saved("inner.vrt", vrt(f"/vsicurl/{url}/b.tif"))
    saved("service.tif", f'<GDAL_WMS><Service name="TMS"><ServerUrl>{url}</ServerUrl></Service></GDAL_WMS>')
    for source in (f"{url}/a.tif", "inner.vrt", "service.tif"):
        assert "local file" in message(f"map {saved('a.vrt', vrt(source))} --clusters 2 -o map.tif")
    layer = f'<OGRVRTLayer name="a"><SrcDataSource>{url}/a.geojson</SrcDataSource></OGRVRTLayer>'
    saved("labels.vrt", f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
    assert "local file" in message(f"fit farm.tif --label labels.vrt {FIT}")
    saved("linked.geojson", points(SPELLINGS, {"type": "link", "properties": {"href": f"{url}/crs", "type": "proj4"}}))
    assert "Traceback" not in message(f"fit farm.tif --label linked.geojson {FIT}")
    assert asked == []
    assert not nodata_in(saved("local.vrt", vrt("farm.tif"))).any()


def test_the_index_of_a_long_table_is_no_channel():
    runs(40, 0).to_csv("indexed.csv")
    assert "Left out 'column1'" in run("fit indexed.csv --case run --label state -o other").err
    assert suffice.load("other").channels == ("a", "b")


def test_a_guessed_time_must_rise_within_each_case():
    runs(40, 0).drop(columns="time").rename(columns={"a": "T"}).to_csv("ovens.csv", index=False)
    run("fit ovens.csv --case run --label state -o other")
    assert suffice.load("other").channels == ("T", "b")
    assert predicted("ovens.csv", "other") == ["up", "down"] * 20
    runs(40, 0).sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    assert "'time' does not rise within its case" in refused("fit shuffled.csv --case run --label state -o other")
    run("fit shuffled.csv --case run --label state --time time -o other")


def test_a_case_whose_deciding_channel_is_empty_is_undecided():
    new = runs(6, 1)
    new.assign(a=np.nan).to_csv("dead.csv", index=False)
    new.assign(b=np.nan).to_csv("spare.csv", index=False)
    assert predicted("dead.csv", "series", "reason") == ["undecided"] * 6
    assert predicted("dead.csv --budget 2", "series", "reason") == ["undecided"] * 6
    assert predicted("spare.csv", "series") == ["up", "down"] * 3

    plan, late = suffice.load("series"), new[["a", "b"]][:10].to_numpy().T.copy()
    late[0, :4] = np.nan
    stream, whole = plan.stream(), plan.decide([late])
    streamed = next(filter(None, map(stream.push, late.T)))
    assert (streamed.label, streamed.cost) == (whole.label[0], whole.cost[0])
    assert (streamed.label, streamed.cost >= 5) == ("up", True)


def test_clock_times_may_cross_midnight():
    new = runs(6, 1)
    new.to_csv("plain.csv", index=False)
    clock = (pd.Timestamp("2024-01-01 23:58") + pd.to_timedelta(new.time, "min")).dt.strftime("%H:%M:%S")
    new.assign(time=clock).to_csv("night.csv", index=False)
    assert predicted("night.csv", "series", "probability") == predicted("plain.csv", "series", "probability")
    new.assign(time=clock).sample(frac=1, random_state=0).to_csv("mixed.csv", index=False)
    assert "may cross midnight" in refused("predict series mixed.csv")


def test_sound_that_is_inverted_lacks_a_length_or_is_listed_in_another_encoding():
    sounds, names = words(30, rate=8000)
    model = EarlyClassifier(suffice.SpeechFrontEnd(8000)).fit(sounds, names)
    sound = word("rise", 77, 8000)
    np.testing.assert_allclose(*model.predict_proba([sound, np.column_stack([sound, -sound])]), atol=1e-6)

    suffice.save(model, "speech")
    for name, span in (("a.wav", slice(40, 44)), ("a.flac", slice(22, 26))):
        soundfile.write(name, sound, 8000)
        data = bytearray(Path(name).read_bytes())
        data[span] = bytes(4)
        data[4:8] = bytes(4) if name == "a.wav" else data[4:8]
        Path(name).write_bytes(data)
        assert "does not state its length" in refused(f"predict speech {name}")

    for number, own in enumerate(sounds):
        soundfile.write(f"é{number}.wav", own, 8000)
    table = pd.DataFrame({"path": [f"é{number}.wav" for number in range(30)], "word": names})
    for encoding in ("cp1252", "utf-16"):
        table.to_csv("clips.csv", index=False, encoding=encoding)
        assert "30 clips" in run("fit clips.csv --label word -o other").err


def test_a_cut_file_in_the_compilers_cache_is_compiled_again(tmp_path):
    script = "from suffice.models.automaton.rules import np, sweep; print(sweep(np.ones((1, 2), int), 0, 9)[1])"

    def ran(**more):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | more
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)

    assert "that this job needs" in ran().stderr
    for pattern, size in (("*.nbc", 100), ("*.nbi", 0)):
        (path,) = (tmp_path / "cache").rglob(pattern)
        path.write_bytes(path.read_bytes()[:size])
        assert ran().stdout == "1\n"
    assert ran().stderr == ""


def test_without_the_compiler_there_is_one_clear_message():
    command = [sys.executable, "-m", "suffice", "predict", "model", "lo_hi.csv"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert (done.returncode, done.stderr.count("\n"), "NUMBA_DISABLE_JIT is set" in done.stderr) == (1, 1, True)

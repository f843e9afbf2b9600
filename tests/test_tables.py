import gzip
import io
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from suffice.errors import SufficeError, SufficeWarning
from suffice.io import delimited
from suffice.io.options import ReadOptions
from suffice.io.prices import read_mistake_costs, read_prices
from suffice.io.tables import Kinds, open_table

pytestmark = pytest.mark.filterwarnings("ignore::suffice.errors.SufficeWarning")

FORMATS = Path(__file__).parents[2] / "shared" / "data" / "formats"
CLEAN = "age,dose,town,label\n63,1.5,Zürich,ill\n41,,Oslo,well\n57,2250.25,Oslo,ill\n38,-0.125,Zürich,well\n"
EXPECTED = {
    "age": [63, 41, 57, 38],
    "dose": [1.5, None, 2250.25, -0.125],
    "town": ["Zürich", "Oslo", "Oslo", "Zürich"],
    "label": ["ill", "well", "ill", "well"],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ARFF = (
    "% A comment\n@RELATION r\n@attribute age numeric\n@attribute dose real\n@attribute town {Zürich, Oslo}\n"
    "@attribute 'label' {ill,well}\n@data\n" + CLEAN.split("\n", 1)[1].replace(",,", ",?,")
)


def contents(frame):
    return {name: [None if pd.isna(cell) else cell for cell in column] for name, column in frame.items()}


@pytest.fixture
def file(tmp_path):
    def write(data):
        path = tmp_path / "table"
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return write


def read(path, kinds=None, **options):
    with open_table(path, ReadOptions(**options)) as table:
        text = [name for name in table.names if name == "label"]
        return contents(table.read(kinds or Kinds(text=text, inferred=table.names))[0])


def streamed(path, kinds):
    with open_table(path) as table:
        return [frame for (frame,) in table.chunks(kinds)]


def workbook(**sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    pytest.importorskip("python_calamine")
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


SAME_TABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("2250", "2.250"),
    "thousands commas": CLEAN.replace("2250.25", '"2,250.25"'),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "title": "Lab export, March\n\n" + CLEAN,
    "padded title": "Lab export,,,\n,,,\n" + CLEAN,
    "delimiter hint": "sep=;\n" + GERMAN,
    "empty rows": "\n" + CLEAN.replace("well\n", "well\n\n,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": CLEAN.replace("ll\n", "ll,\n"),
    "no final newline": CLEAN.strip(),
    **{f"gap {gap}": CLEAN.replace(",,", f",{gap},") for gap in ("?", "NA", "#N/A", " NA ")},
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_clean_result(file, form):
    assert read(file(SAME_TABLE[form])) == EXPECTED


def test_excel_below_a_title_on_the_largest_sheet(file):
    rows = [["Lab export"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]
    path = file(workbook(notes=[["by"], ["me"]], data=rows))
    with pytest.warns(SufficeWarning, match="'data'.*--sheet"):
        assert read(path) == EXPECTED
    assert read(path, sheet="notes") == {"by": ["me"]}
    with pytest.raises(SufficeError, match="no sheet 'x'"):
        read(path, sheet="x")


def test_a_sheet_may_mix_numbers_with_numbers_typed_as_text(file):
    assert read(file(workbook(data=[["a"], [1.234], ["1 234"], ["2,5"]])), decimal=",") == {"a": [1.234, 1234, 2.5]}


def test_parquet(file):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(EXPECTED, index=[7, 3, 9, 1])
    assert read(file(frame.to_parquet())) == EXPECTED
    ids = pd.DataFrame({"id": pd.array([2**60 + 1, None], dtype="Int64")})
    assert contents(*streamed(file(ids.to_parquet()), Kinds(text=["id"]))) == {"id": [str(2**60 + 1), None]}
    with pytest.raises(SufficeError, match="damaged"):
        read(file(frame.to_parquet()[:-30]))


def test_arff(file):
    pytest.importorskip("arff")
    assert read(file(ARFF)) == EXPECTED
    coded = "@relation r\n@attribute a {1,2}\n@attribute d date 'yyyy'\n@data\n1,x\n2,y\n"
    assert read(file(coded)) == {"a": ["1", "2"], "d": ["x", "y"]}
    with pytest.raises(SufficeError, match="line 9"):
        read(file(ARFF.replace("41,?,Oslo", "41,?,Bergen")))


def test_a_missing_extra_names_its_install_command(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "arff", None)
    with pytest.raises(SufficeError, match=r'pip install "\.\[arff\]"'):
        read(file(ARFF))


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode("utf-16"))))
    assert read("-") == EXPECTED


def test_no_header(file):
    with pytest.warns(SufficeWarning, match="no header"):
        table = read(file(CLEAN.split("\n", 1)[1]))
    assert table == {f"column{place}": cells for place, cells in enumerate(EXPECTED.values(), 1)}


def test_a_sparse_first_row_is_not_taken_for_a_title(file):
    assert read(file(",,,ill\n1,2,3,well\n4,5,6,ill\n"))["column4"] == ["ill", "well", "ill"]


def test_a_sparse_header_is_known_by_an_expected_name(file):
    with open_table(file("a,,,,label\n1,2,3,4,x\n"), expected=["label"]) as table:
        assert table.names == ["a", "column2", "column3", "column4", "label"]


def test_numbers_can_be_names(file):
    assert list(read(file("400,410,kind\n" + "0.1,0.2,oak\n0.3,0.4,ash\n" * 3))) == ["400", "410", "kind"]
    assert read(file("400,410\n1,2\n"), header_row=1) == {"400": [1], "410": [2]}


@pytest.mark.parametrize("labels", [["None", "NA", "mild"], ["01", "1", "1.0"], ["TRUE", "true", "False"]])
def test_labels_stay_as_given(file, labels):
    rows = [["a", "label"], *enumerate(labels)]
    assert read(file("".join(f"{a},{label}\n" for a, label in rows)))["label"] == labels
    assert read(file(workbook(data=rows)))["label"] == labels


def test_na_is_a_category_among_words_and_a_gap_among_codes(file):
    kinds = Kinds(categories={"code": None}, inferred=["area", "flag"])
    table = read(file("area,code,flag\nEU,01,True\nNA,NA,False\n?,2,True\n"), kinds)
    assert table == {"area": ["EU", "NA", None], "code": ["01", None, "2"], "flag": ["True", "False", "True"]}


def test_a_models_categories_stay_text_and_may_look_like_gaps(file):
    kinds = Kinds(categories={"c": ("01", "1", "2", "NA", "red")})
    (frame,) = streamed(file("c,x\n" + "".join(f"{c},0\n" for c in ("01", "1", "2.0", "NA", "RED", "?", "sky"))), kinds)
    assert contents(frame) == {"c": ["01", "1", "2.0", "NA", "RED", None, "sky"]}


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_floats_come_back_exactly(file, style):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(500, 2)) * 10.0 ** rng.integers(-30, 30, (500, 2)), columns=["a", "b"])
    assert read(file(frame.to_csv(index=False, **style))) == contents(frame)


def test_limits_are_read_at_the_limit_and_reported(file):
    with pytest.warns(SufficeWarning, match="row 3: 'tsh' holds '<0.01'"):
        assert read(file("tsh\n2.5\n<0.01\n>1000\n")) == {"tsh": [2.5, 0.01, 1000]}


def test_bands_are_categories(file):
    assert read(file("age\n<18\n18-65\n>65\n")) == {"age": ["<18", "18-65", ">65"]}


def test_a_mark_that_reads_either_way_follows_its_column_or_the_option(file):
    assert read(file("a;b\n1.234;1\n2,5;1\n"))["a"] == [1234, 2.5]
    assert read(file("a;b\n1.234;1\n2.5;1\n"))["a"] == [1.234, 2.5]
    assert read(file("a;b\n1,234;2\n"), decimal=",")["a"] == [1.234]
    assert read(file("a;b\n1,234;2\n"), decimal=".")["a"] == [1234]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("Title\n\n" + CLEAN.replace("57", "old"), "row 6: 'age' holds 'old'"),
        ("a;b\n1,234;2\n", "row 2.*--decimal"),
        ("a;b\n1.234;2\n", "row 2.*--decimal"),
        (CLEAN.replace("63,", "63,9,"), "row 2: more cells"),
        (CLEAN.replace("Oslo", '"Oslo'), "row 3: a quote"),
        (CLEAN.replace("-0.125", '"-0.125'), "row 5: a quote"),
        (CLEAN.replace("2250", "22\x0050"), "NUL|not a table"),
        (CLEAN.replace("dose", "age"), "2 columns named 'age'"),
        ("", "empty"),
        ("a,b\n\n", "no rows"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged"),
        (bytes(range(256)), "not a table"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(file, data, cause):
    with pytest.raises(SufficeError, match=cause):
        read(file(data))


def test_damaged_files_load_or_are_refused_clearly(file):
    rng = np.random.default_rng(0)
    loaded = 0
    for _ in range(300):
        data = bytearray([CLEAN, GERMAN, ARFF][rng.integers(3)].encode())
        for place in rng.integers(len(data), size=rng.integers(1, 12)):
            data[place] = rng.choice(list(b"\",;'\n\r\t .1e<\\\xff\0"))
        with suppress(SufficeError):
            loaded += bool(read(file(bytes(data[: rng.integers(1, 2 * len(data))]))))
    assert 0 < loaded < 300


def test_blocks_keep_every_row_in_order(file, monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLE_CHARACTERS", 1)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 50)
    frame = pd.DataFrame(
        {"id": [f"{n:03}" for n in range(200)], "x": np.arange(200.0), "note": 'two\n"lines",\n\nor so'}
    )
    frame.loc[[77, 199]] = None
    with pytest.warns(SufficeWarning, match="every cell"):
        blocks = streamed(file(frame.to_csv(index=False)), Kinds(text=["id", "note"], numbers=["x"]))
    assert len(blocks) > 20
    assert contents(pd.concat(blocks)) == contents(frame)


def test_a_word_far_down_a_long_file_is_named_with_its_row(file):
    path = file("a,b\n" + "1.5,2\n" * 300_000 + "lost,2\n")
    with warnings.catch_warnings(), pytest.raises(SufficeError, match="row 300002: 'a' holds 'lost'"):
        warnings.simplefilter("error")
        read(path)


def test_prices(file):
    prices = read_prices(file("Feature;Cost;Group;Group cost;Note\n01;1,50 €;blood;2,1;fasting\nNA;3;;;\n"))
    assert prices.index.tolist() == ["01", "NA"]
    assert contents(prices) == {
        "cost": [1.5, 3],
        "group": ["blood", None],
        "group_cost": [2.1, None],
        "note": ["fasting", None],
    }


@pytest.mark.parametrize("classes", [["ill", "well"], ["0", "1"]])
@pytest.mark.parametrize("corner", ["", "true"])
def test_mistake_costs(file, classes, corner):
    a, b = classes
    costs = read_mistake_costs(file(f"{corner},{a},{b}\n{a},0,50\n{b},5,0\n"), classes)
    assert costs.to_dict("index") == {a: {a: 0, b: 50}, b: {a: 5, b: 0}}


@pytest.mark.skipif(not FORMATS.is_dir(), reason="needs the public sample files")
@pytest.mark.parametrize(
    ("name", "rows", "columns", "gaps"),
    [
        ("vote.arff", 435, 17, 392),
        ("iris.data", 150, 5, 0),
        ("processed.cleveland.data", 303, 14, 6),
        ("bank.csv", 4521, 17, 0),
    ],
)
def test_public_files(name, rows, columns, gaps):
    frame = pd.DataFrame(read(FORMATS / name))
    assert (*frame.shape, frame.isna().sum().sum()) == (rows, columns, gaps)

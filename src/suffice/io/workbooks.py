"""A workbook's sheet as CSV. People lay the two out alike, so one piece of code finds the table in both."""

import csv
import io
import re
import zipfile
from typing import Any, TextIO
from xml.etree import ElementTree

from suffice.data.cells import cell_text
from suffice.errors import SufficeError, listed, note
from suffice.io.faults import reading
from suffice.runtime.extras import require

# A cell with a formula, and what follows that: no result, or the one that programs put in its place.
_FORMULA = rb'<c r="(\w+)"[^>]*>\s*<f(?:[^>]*/>|[^>]*>[^<]*</f>)\s*(?:</c>%s)'
_MANIFEST = "META-INF/manifest.xml"
_STAND_IN = rb"|<v\s*/>|<v>0?</v>"


def sheet_as_csv(file: Any, name: str, chosen: str | None) -> TextIO:
    calamine = require("python_calamine", "excel", f"Reading the workbook {name}")
    with reading(name, calamine.CalamineError, zipfile.BadZipFile):
        try:
            book = calamine.CalamineWorkbook.from_filelike(file)
        except calamine.CalamineError:
            if _is_locked(file):
                raise SufficeError(f"{name} is protected by a password. Save a copy without one.") from None
            raise
        with book:
            try:
                sheet = _sheet(book, name, chosen, calamine.SheetVisibleEnum.Visible, merged=True)
                merged = sheet.merged_cell_ranges if sheet else []
            except calamine.MergedCellsNotSupported:
                _refuse_merged(file, name)
                sheet, merged = _sheet(book, name, chosen, calamine.SheetVisibleEnum.Visible, merged=False), []
        if sheet is None:
            return io.StringIO()
        rows = sheet.to_python(skip_empty_area=False)
        _spread_merged(rows, merged)
        if zipfile.is_zipfile(file):
            _refuse_uncalculated(file, name, sheet.name)
    text = io.StringIO(newline=None)
    csv.writer(text).writerows(map(_written, row[sheet.start[1] :]) for row in rows)
    text.seek(0)
    return text


def _is_locked(file: Any) -> bool:
    """The library says so only of a path whose suffix names the format."""
    if not zipfile.is_zipfile(file):
        file.seek(0)
        return "EncryptedPackage".encode("utf-16-le") in file.read()
    with zipfile.ZipFile(file) as archive:
        return _MANIFEST in archive.namelist() and b"encryption-data" in archive.read(_MANIFEST)


def _sheet(book: Any, name: str, chosen: str | None, visible: Any, merged: bool) -> Any:
    if chosen is not None and chosen not in book.sheet_names:
        raise SufficeError(f"{name} has no sheet {chosen!r}. Choose from {listed(book.sheet_names, 20)}.")
    shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
    read = (book.get_sheet_by_name(own, load_merged_cells=merged) for own in ([chosen] if chosen else shown))
    sheets = [sheet for sheet in read if sheet.height]
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width, default=None)
    if sheet is not None and len(sheets) > 1:
        note(f"{name}: read the largest sheet, {sheet.name!r}, of {listed(shown)}. Choose another with --sheet.")
    return sheet


def _written(cell: object) -> str:
    """With no line break, so that line numbers are the sheet's; and a number with no mark that reads either way."""
    text = " ".join(cell_text(cell).splitlines())
    return text + "0" * (isinstance(cell, float) and text[-4:-3] == "." and text[-3:].isdigit())


def _spread_merged(rows: list[list[object]], ranges: list[Any]) -> None:
    """A merged value is that of each cell under it, unless it is a title over several columns."""
    for (top, left), (bottom, right) in ranges:
        if top < len(rows) and left < len(rows[top]):
            is_title = not any(isinstance(cell, int | float) for cell in rows[top])
            for row in rows[top : bottom + 1]:
                span = slice(left, left + 1 if is_title else right + 1)
                row[span] = [rows[top][left]] * len(row[span])


def _refuse_merged(file: Any, name: str) -> None:
    with zipfile.ZipFile(file) as archive:
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            raise SufficeError(f"{name} has cells merged over several rows. Unmerge them, or save it as .xlsx.")


def _refuse_uncalculated(file: Any, name: str, sheet: str) -> None:
    """The library gives a formula's stored result, and does not say whether there is one."""
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{own}")) for own in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        (entry,) = (own.attrib for own in book.iterfind(".//{*}sheet") if own.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(own.attrib["Target"] for own in links if own.get("Id") == link)
        cells = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    is_due = any(own.get("fullCalcOnLoad") in ("1", "true") for own in book.iterfind("{*}calcPr"))
    if b"<f" in cells and (found := re.search(_FORMULA % (_STAND_IN * is_due), cells)):
        raise SufficeError(
            f"{name}, cell {found[1].decode()}: its formula was never calculated. Open the workbook in a spreadsheet "
            "program and save it, or write values in place of formulas."
        )

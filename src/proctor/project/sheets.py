"""Tables in CSV and xlsx files, as people save them."""

import csv
import io
import math
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from proctor.checks.base import join, quote
from proctor.checks.text import fold
from proctor.errors import SetupError
from proctor.store.files import MAX_FILE_BYTES, read_bytes, read_text

MAX_CELLS = 10_000_000
HEADER_WITHIN = 50
"""The header is among this many rows from the top."""

Needs = Sequence[str | tuple[str, ...]]
"""Column names. A tuple is met by any one of its names."""
_Line = tuple[int, list[str]]

# What a spreadsheet would run as a formula, or turn into a date or another number.
_REINTERPRETED = re.compile(r"'*(?:[=+\-@\t\r]|(?:0\d+|\d{16,}|\d+[eE]\d+|\d+\.\d*0|\d+(?:[-/:]\d+)+)\Z)")
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,10})"[^<>/]*>')
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([,. '])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")


class Row(Struct, frozen=True):
    number: int
    """The row of a workbook, or the line of a CSV file on which the row starts."""
    cells: dict[str, str]
    """Text for every column, with "" for an empty cell."""


class Sheet(Struct, frozen=True):
    file: str
    columns: dict[str, str]
    """Each column's heading as it was typed, by its name."""
    header_number: int
    rows: list[Row]
    separator: str
    """Empty for a workbook."""
    positions: dict[str, int]

    def first_of(self, *names: str) -> str | None:
        return next((name for name in names if name in self.columns), None)

    def number(self, row: Row, column: str, *, whole: bool = False) -> float:
        """A cell as a finite number, typed in any locale's way that can be read in one way only."""
        typed = row.cells[column]
        text = fold(typed)
        scale, text = (100, text[:-1].rstrip()) if text.endswith("%") else (1, text)
        fix = "Type digits, with a point before any decimals."
        if grouped := _GROUPED.fullmatch(text):
            mark = grouped[2]
            if grouped[3] or text.count(mark) > 1 or mark in " '":
                text = f"{grouped[1].replace(mark, '')}.{grouped[3] or 0}"
            elif mark == "," or whole or self.separator == ";":
                text = ""
                fix = "Its mark may stand for thousands or for decimals. Leave it out, or add a last 0 to the decimals."
        try:
            value = float(text.replace(",", ".")) / scale
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or (whole and not value.is_integer()):
            message = f"{column} is {quote(typed)}, which cannot be read as a {'whole ' * whole}number."
            raise SetupError.of(message, fix, self.file, row.number)
        return int(value) if whole else value


def column_name(heading: str) -> str:
    """The name that a heading stands for: " Max Steps" is max_steps."""
    return re.sub(r"[ -]+", "_", fold(heading))


def _tidy(text: str) -> str:
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


class _BadQuotes(SetupError):
    """Above the header, this says only that the separator may be another."""


def _csv_lines(text: str, separator: str, file: str) -> Iterator[_Line]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield (
                number,
                [_tidy(cell[1:] if cell[:1] == "'" and _REINTERPRETED.match(cell) else cell) for cell in cells],
            )
            number = reader.line_num + 1
    except csv.Error:
        fix = 'Put the whole cell in quotes, and double each quote inside it: "She said ""no"" twice".'
        raise _BadQuotes.of("A cell's quotes do not close at its end.", fix, file, number) from None


def _cell_text(value: Any) -> str:
    if isinstance(value, str):
        return _tidy(value.replace("\r\n", "\n"))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"  # as many digits as a spreadsheet keeps
    return value.isoformat() if isinstance(value, date) else str(getattr(value, "value", value))


def _refuse_huge(book: zipfile.ZipFile, file: str) -> None:
    if sum(part.file_size for part in book.infolist()) > MAX_FILE_BYTES:
        raise SetupError.of(f"Unpacked, it is over the limit of {MAX_FILE_BYTES >> 20} MiB.", "Split it.", file)
    # A sheet is read as a full grid, so one value typed in a far corner could take all the memory there is.
    for name in (name for name in book.namelist() if "worksheets/" in name):
        letters, rows = b"", 0
        for cell in _FILLED_CELL.finditer(book.read(name)):
            letters, rows = max(letters, cell[1].rjust(3)), max(rows, int(cell[2]))
        if rows * reduce(lambda number, letter: number * 26 + letter - 64, letters.strip(), 0) > MAX_CELLS:
            message = f"Its values reach column {letters.strip().decode()} and row {rows}: over {MAX_CELLS:,} cells."
            raise SetupError.of(message, "Delete the values that lie outside the table.", file)


def _workbook_lines(path: Path, file: str) -> dict[str, list[_Line]]:
    """The rows of each visible sheet, by its name."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    content = io.BytesIO(read_bytes(path, file))
    found = {}
    try:
        _refuse_huge(zipfile.ZipFile(content), file)
        content.seek(0)
        book = CalamineWorkbook.from_filelike(content)
        for about in (about for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible):
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
            rows = [list(map(_cell_text, row)) for row in sheet.to_python(False, preserve_errors=True)]
            # A cell that is merged down several rows holds for each of them.
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
                for row in rows[top + 1 : bottom + 1]:
                    if any(row) and left < len(row):
                        row[left] = rows[top][left]
            found[about.name] = list(enumerate(rows, 1))
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        fix = "Save it again as .xlsx, without a password."
        raise SetupError.of(f"This is not a workbook that can be read: {error}.", fix, file) from None
    return found


def _lacking(cells: list[str], needs: Needs) -> list[str]:
    names = set(map(column_name, cells))
    options = [(need,) if isinstance(need, str) else need for need in needs]
    return [" or ".join(map(quote, option[:3])) for option in options if names.isdisjoint(option)]


def _header(lines: Iterator[_Line], needs: Needs, seen: list[_Line]) -> _Line | None:
    with suppress(_BadQuotes):
        for line in islice(lines, HEADER_WITHIN):
            if not _lacking(line[1], needs):
                return line
            seen.append(line)
    return None


def _table(lines: Iterable[_Line], needs: Needs, separator: str, file: str, seen: list[_Line]) -> Sheet | None:
    """None without a header. The rows that were tried as one are added to `seen`."""
    filled = (line for line in lines if any(line[1]))
    if not (found := _header(filled, needs, seen)):
        return None
    header_number, header = found
    positions: dict[str, int] = {}
    for position, heading in enumerate(header):
        if heading and positions.setdefault(column_name(heading), position) != position:
            raise SetupError.of(f"The column {quote(heading)} is a duplicate.", "Keep one.", file, header_number)
    # Nameless columns on the left are a margin, or the row index that a data frame writes.
    accounted = {*range(min(positions.values())), *positions.values()}
    rows = []
    for number, cells in filled:
        if stray := next((cell for at, cell in enumerate(cells) if cell and at not in accounted), None):
            fix = "Give the column a heading" + (
                f", or quote a cell that holds {quote(separator)}." if separator else "."
            )
            raise SetupError.of(f"{quote(stray)} is in a column that has no heading.", fix, file, number)
        # A table that was copied from a chat ends in its code fence.
        if cells != header and cells != ["```"]:
            cells += [""] * (len(header) - len(cells))
            rows.append(Row(number, {name: cells[position] for name, position in positions.items()}))
    columns = {name: header[position] for name, position in positions.items()}
    return Sheet(file, columns, header_number, rows, separator, positions)


def read_sheet(path: Path, needs: Needs, file: str = "") -> Sheet:
    """The table whose header has every column in `needs`. Messages call it `file`."""
    file = file or str(path)
    seen: list[_Line] = []
    if path.suffix.lower() == ".xlsx":
        books = _workbook_lines(path, file).items()
        found = {name: table for name, lines in books if (table := _table(lines, needs, "", file, seen))}
        if len(filled := [name for name, table in found.items() if table.rows]) > 1:
            message = f"The sheets {join(map(quote, filled), ' and ')} each hold such a table."
            raise SetupError.of(message, "Keep one, and hide the others or save them as files of their own.", file)
        if found:
            return found[(filled or list(found))[0]]
    else:
        text, faults = read_text(path, file), []
        for separator in ",;\t":
            try:
                if table := _table(_csv_lines(text, separator, file), needs, separator, file, seen):
                    return table
            except SetupError as fault:
                faults.append(fault)
        if faults:
            raise faults[0]
    raise _no_header(seen, needs, file)


def _no_header(seen: list[_Line], needs: Needs, file: str) -> SetupError:
    if not seen:
        return SetupError.of("The sheet has no header.", f"It needs the columns {join(_lacking([], needs))}.", file)
    number, cells = min(seen, key=lambda line: (len(_lacking(line[1], needs)), -sum(map(bool, line[1])), line[0]))
    message = f"The header has no column {join(_lacking(cells, needs), ', and no column ')}."
    return SetupError.of(message, f"Its columns are {join(map(quote, filter(None, cells)), most=12)}.", file, number)


def csv_text(rows: Iterable[Iterable[Any]], separator: str = ",") -> str:
    """Text that a spreadsheet would run or convert gets an apostrophe before it, which `read_sheet` takes off."""
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(
        [f"'{cell}" if isinstance(cell, str) and _REINTERPRETED.match(cell) else cell for cell in row] for row in rows
    )
    return out.getvalue()


def csv_bytes(rows: Iterable[Iterable[Any]]) -> bytes:
    """A whole file, header first, with the byte-order mark that Excel needs to read UTF-8."""
    return csv_text(rows).encode("utf-8-sig")

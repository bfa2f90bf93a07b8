"""Tables in CSV and xlsx files, as people save them."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from msgspec import Struct

from proctor.errors import SetupError
from proctor.files.io import MAX_FILE_BYTES, read_text
from proctor.files.workbooks import MAX_CELLS, UNCALCULATED, SheetLine, tidy, workbook_lines
from proctor.text.folding import fold
from proctor.text.wording import join, quote

HEADER_WITHIN = 50
"""The header is among this many rows from the top."""

Needs = Sequence[str | tuple[str, ...]]
"""Column names. A tuple is met by any one of its names."""

_SEPARATORS = ",;\t"
# What a spreadsheet would run as a formula, or turn into a date or another number.
_REINTERPRETED = re.compile(r"'*(?:[=+\-@\t\r]|(?:0\d+|\d{16,}|\d+[eE]\d+|\d+\.\d*0|\d+(?:[-/:]\d+)+)\Z)")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([,. '])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")


class Row(Struct, frozen=True):
    """One row of a table, below its header."""

    number: int
    """The row of a workbook, or the line of a CSV file on which the row starts."""
    cells: dict[str, str]
    """Text for every column, with "" for an empty cell."""


class Sheet(Struct, frozen=True):
    """The table that was found in a CSV file or a workbook."""

    file: str
    columns: dict[str, str]
    """Each column's heading as it was typed, by its name."""
    header_number: int
    rows: list[Row]
    separator: str
    """Empty for a workbook."""
    positions: dict[str, int]

    def first_of(self, *names: str) -> str | None:
        """Return the first of these columns that the table has."""
        return next((name for name in names if name in self.columns), None)

    def number(self, row: Row, column: str, *, whole: bool = False) -> float:
        """A cell as a finite number, typed in any locale's way that can be read in one way only."""
        typed = row.cells[column]
        text = fold(typed)
        scale = 1
        if text.endswith("%"):
            scale, text = 100, text[:-1].rstrip()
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
            wanted = "a whole number" if whole else "a number"
            message = f"{column} is {quote(typed)}, which cannot be read as {wanted}."
            raise SetupError.of(message, fix, self.file, row.number)
        return int(value) if whole else value


def column_name(heading: str) -> str:
    """The name that a heading stands for: " Max Steps" is max_steps."""
    return re.sub(r"[ -]+", "_", fold(heading))


class _BadQuotes(SetupError):
    """Above the header, this says only that the separator may be another."""


def _unescaped(cell: str) -> str:
    """Take off the apostrophe that `csv_text` puts before text that a spreadsheet would run or convert."""
    return cell[1:] if cell.startswith("'") and _REINTERPRETED.match(cell) else cell


def _refuse_huge(text: str, separator: str, file: str) -> None:
    """Refuse a table of too many cells before any is read. Short rows count as wide as the widest."""
    if (text.count("\n") + 1) * (text.count(separator) + 1) <= MAX_CELLS:
        return
    lines = re.sub(rf'"(?<![^{separator} \n]")[^"]*+(?:""[^"]*+)*+"', "x", text).split("\n")
    columns = 1 + max(line.count(separator) for line in lines)
    rows = sum(1 for line in lines if line.strip(separator))
    if rows * columns > MAX_CELLS:
        message = f"It has {rows:,} rows of up to {columns:,} columns: over {MAX_CELLS:,} cells."
        raise SetupError.of(message, "Split it, or delete the columns that you do not need.", file)


def _csv_lines(text: str, separator: str, file: str) -> Iterator[SheetLine]:
    _refuse_huge(text, separator, file)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield SheetLine(number, [tidy(_unescaped(cell)) for cell in cells])
            number = reader.line_num + 1
    except csv.Error:
        fix = 'Put the whole cell in quotes, and double each quote inside it: "She said ""no"" twice".'
        raise _BadQuotes.of("A cell's quotes do not close at its end.", fix, file, number) from None


def _alternatives(needs: Needs) -> list[tuple[str, ...]]:
    return [(need,) if isinstance(need, str) else need for need in needs]


def _lacking(cells: list[str], needs: Needs) -> list[str]:
    """Name the needed columns that a row of headings does not have."""
    names = set(map(column_name, cells))
    return [" or ".join(map(quote, option[:3])) for option in _alternatives(needs) if names.isdisjoint(option)]


def _header(lines: Iterator[SheetLine], needs: Needs, seen: list[SheetLine]) -> SheetLine | None:
    """Find the first row that has every needed column. The rows before it are added to `seen`."""
    with suppress(_BadQuotes):
        for line in islice(lines, HEADER_WITHIN):
            if not _lacking(line.cells, needs):
                return line
            seen.append(line)
    return None


def _refuse_uncalculated(line: SheetLine, header: list[str], file: str) -> None:
    for cell, heading in zip_longest(line.cells, header, fillvalue=""):
        if cell == UNCALCULATED and not heading.startswith("#"):
            where = f" under {quote(heading)}" if heading not in ("", UNCALCULATED) else ""
            fix = "Open the workbook in a spreadsheet program and save it, or type the value."
            raise SetupError.of(f"The formula{where} has no saved result.", fix, file, line.number)


def _table(lines: Iterable[SheetLine], needs: Needs, separator: str, file: str, seen: list[SheetLine]) -> Sheet | None:
    """Find the header and read the rows below it, or return None. Rows tried as a header are added to `seen`."""
    filled = (line for line in lines if any(line.cells))
    found = _header(filled, needs, seen)
    if not found:
        return None
    header_number, header = found
    _refuse_uncalculated(found, header, file)
    positions: dict[str, int] = {}
    for position, heading in enumerate(header):
        if heading and positions.setdefault(column_name(heading), position) != position:
            raise SetupError.of(f"The column {quote(heading)} is a duplicate.", "Keep one.", file, header_number)
    # Nameless columns on the left are a margin, or the row index that a data frame writes.
    accounted = {*range(min(positions.values())), *positions.values()}
    rows = []
    for number, cells in filled:
        if UNCALCULATED in cells:
            _refuse_uncalculated(SheetLine(number, cells), header, file)
            cells = [cell.replace(UNCALCULATED, "") for cell in cells]
        if stray := next((cell for at, cell in enumerate(cells) if cell and at not in accounted), None):
            fix = "Give the column a heading."
            if separator:
                fix = f"Give the column a heading, or quote a cell that holds {quote(separator)}."
            raise SetupError.of(f"{quote(stray)} is in a column that has no heading.", fix, file, number)
        # A table that was copied from a chat ends in its code fence.
        if cells != header and cells != ["```"]:
            cells += [""] * (len(header) - len(cells))
            rows.append(Row(number, {name: cells[position] for name, position in positions.items()}))
    columns = {name: header[position] for name, position in positions.items()}
    return Sheet(file, columns, header_number, rows, separator, positions)


def _resembles_header(cells: list[str], table: Sheet, needs: Needs, known: Collection[str]) -> bool:
    """Say whether a row looks like a header with a mistake in it.

    It does if it has two of the `known` columns or, spelling aside, the needed ones and half of the table's.
    """
    wanted = {*known, *table.columns}.union(*_alternatives(needs))
    names = {name for cell in filter(None, cells) for name in get_close_matches(column_name(cell), wanted, 1, 0.8)}
    alike = not _lacking(list(names), needs) and 2 * len(names) >= len(table.columns)
    return alike or len(names.intersection(known)) > 1


def _workbook_table(path: Path, needs: Needs, known: Collection[str], file: str) -> Sheet:
    """Find the one table in a workbook's visible sheets. A second table is an error, since it would be ignored."""
    sheets = workbook_lines(path, file)
    seen: dict[str, list[SheetLine]] = {name: [] for name in sheets}
    found = {}
    for name, lines in sheets.items():
        if table := _table(lines, needs, "", file, seen[name]):
            found[name] = table
    if not found:
        raise _no_header([line for lines in seen.values() for line in lines], needs, file)
    filled = [name for name, table in found.items() if table.rows]
    if len(filled) > 1:
        message = f"The sheets {join(map(quote, filled), ' and ')} each hold such a table."
        raise SetupError.of(message, "Keep one, and hide the others or save them as files of their own.", file)
    chosen = filled[0] if filled else next(iter(found))
    table = found[chosen]
    for name in sheets:
        if name in found:
            continue
        for number, cells in seen[name][:-1]:
            if _resembles_header(cells, table, needs, known):
                message = (
                    f"The sheet {quote(name)} looks like the table in {quote(chosen)}, "
                    f"but has no column {join(_lacking(cells, needs), ', and no column ')}."
                )
                fix = "Its rows would be ignored. Move them to that table or to a file of their own, or hide the sheet."
                raise SetupError.of(message, fix, file, number)
    return table


def read_sheet(path: Path, needs: Needs, file: str = "", *, known: Collection[str] = ()) -> Sheet:
    """Read the table whose header has every column in `needs`, and may have those in `known`.

    Messages call the file `file`.
    """
    file = file or str(path)
    if path.suffix.lower() == ".xlsx":
        return _workbook_table(path, needs, known, file)
    seen: list[SheetLine] = []
    text, faults = read_text(path, file), []
    # With no column to look for, any separator would give a table, so the first line has to tell.
    separators = _SEPARATORS if needs else max(_SEPARATORS, key=text.lstrip().partition("\n")[0].count)
    for separator in separators:
        try:
            if table := _table(_csv_lines(text, separator, file), needs, separator, file, seen):
                return table
        except SetupError as fault:
            faults.append(fault)
    raise faults[0] if faults else _no_header(seen, needs, file)


class MissingColumn(SetupError):
    """A sheet has a header, which lacks a column that is needed."""


def _no_header(seen: list[SheetLine], needs: Needs, file: str) -> SetupError:
    """Describe what is missing from the row that came closest to being a header."""
    if not seen:
        return SetupError.of("The sheet has no header.", f"It needs the columns {join(_lacking([], needs))}.", file)
    number, cells = min(
        seen, key=lambda line: (len(_lacking(line.cells, needs)), -sum(map(bool, line.cells)), line.number)
    )
    headings = ("a formula with no saved result" if cell == UNCALCULATED else cell for cell in cells if cell)
    message = f"The header has no column {join(_lacking(cells, needs), ', and no column ')}."
    return MissingColumn.of(message, f"Its columns are {join(map(quote, headings), most=12)}.", file, number)


def csv_text(rows: Iterable[Iterable[Any]], separator: str = ",") -> str:
    """Write rows as CSV.

    Text that a spreadsheet would run or convert gets an apostrophe before it, which `read_sheet` takes off.
    """
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(
        [f"'{cell}" if isinstance(cell, str) and _REINTERPRETED.match(cell) else cell for cell in row] for row in rows
    )
    return out.getvalue()

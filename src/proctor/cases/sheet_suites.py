"""A suite in a sheet: one case a row, with a column for each key of a case or of its `expect`."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import structs

from proctor.cases import Case, Expect
from proctor.checks.base import CellFormat
from proctor.checks.expect import CHECKS
from proctor.errors import Problem, SetupError, suggest
from proctor.files.documents import Document, RowsDocument, parse_json
from proctor.files.sheets import Row, Sheet, read_sheet
from proctor.files.yaml_reader import parse_typed_yaml, parse_yaml
from proctor.text.wording import quote

NEEDS = ("id", ("input", "turns"))
CHECK_COLUMNS = frozenset(Expect.__struct_fields__)
COLUMNS = CHECK_COLUMNS | set(Case.__struct_fields__) - {"expect"}

# Each check declares its own format. A column that is not here is text.
_FORMATS: dict[str, CellFormat] = {
    "input": "text or JSON",
    "timeout": "number",
    **dict.fromkeys(("only_tools", "hard", "soft", "tags"), "names"),
    **dict.fromkeys(("options", "files"), "lines"),
    **dict.fromkeys(("relax", "stubs", "user", "turns", "messages", "approvals"), "YAML"),
    **dict.fromkeys(("smoke", "pinned", "other_calls", "only_successful"), "flag"),
    **{name: kind.cell_format for name, kind in CHECKS.items()},
}
_TICKS = {"x": True, "1": True, "0": False}
_FORMULA_ERROR = re.compile(r"#(N/A|REF!|NAME\?|VALUE!|DIV/0!|NUM!|NULL!|SPILL!|CALC!)")
_BULLET = re.compile(r"[-*•] +")


def cell_lines(cell: str) -> list[str]:
    """A list's items: one a line, with or without bullets, or a JSON list of texts."""
    with suppress(ValueError, RecursionError):
        if cell.startswith("[") and (items := json.loads(cell)) and all(isinstance(item, str) for item in items):
            return list(items)
    lines = [line.strip() for line in cell.split("\n") if line.strip()]
    return [_BULLET.sub("", line, 1) for line in lines] if all(map(_BULLET.match, lines)) else lines


def cell_names(cell: str) -> list[Any]:
    """Split a cell into names, at line ends, commas, semicolons or bars. A call with arguments is a mapping on a line
    of its own.
    """
    if cell.startswith("["):
        return list(parse_yaml(cell, ""))
    names: list[Any] = []
    for line in cell_lines(cell):
        if line.startswith("{"):
            names.append(parse_yaml(line, ""))
        else:
            names += [name.strip() for name in re.split("[,;|]", line) if name.strip()]
    return names


def _value(sheet: Sheet, row: Row, column: str) -> Any:
    cell = row.cells[column]
    if _FORMULA_ERROR.fullmatch(cell):
        raise SetupError.of(f"{cell} is a formula's error.", "Mend the formula, or type the value.")
    form = _FORMATS.get(column, "text")
    if form == "YAML" or (column in ("judge", "label") and cell.startswith("{")):
        return parse_typed_yaml(cell)
    if form == "names":
        return cell_names(cell)
    if form == "lines":
        return cell_lines(cell)
    if form in ("number", "whole number"):
        return sheet.number(row, column, whole=form == "whole number")
    if form == "flag":
        return _TICKS.get(cell.lower(), cell)
    if form == "text or JSON" and cell.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            json.loads(cell)
            return parse_json(cell, "")  # It is JSON, so a repeated key is an error, and does not make it text.
    return cell.lower() if column in ("order", "source") else cell


def case_of_row(sheet: Sheet, row: Row) -> dict[str, Any]:
    """The row as a case would be written in any other format."""
    case: dict[str, Any] = {}
    for column, cell in row.cells.items():
        if not cell or column not in COLUMNS:
            continue
        try:
            value = _value(sheet, row, column)
        except SetupError as error:
            [problem] = error.problems
            message = problem.message if problem.file else f"{column}: {problem.message}"
            raise SetupError(structs.replace(problem, message=message, file=sheet.file, line=row.number)) from None
        if column in CHECK_COLUMNS:
            case.setdefault("expect", {})[column] = value
        else:
            case[column] = value
    return case


def row_of_case(case: dict[str, Any]) -> dict[str, Any]:
    """The cells that `case_of_row` reads as this case."""

    def cell(column: str, value: Any) -> Any:
        if isinstance(value, str) or type(value) in (int, float):
            return value
        if _FORMATS.get(column) in ("names", "lines") and value and all(isinstance(item, str) for item in value):
            lines = "\n".join(value)
            if cell_lines(lines) == value:
                return lines
        return json.dumps(value, ensure_ascii=False)

    flat = {key: value for key, value in case.items() if key != "expect"} | (case.get("expect") or {})
    return {column: cell(column, value) for column, value in flat.items()}


def read_sheet_suite(path: Path, file: str, problems: list[Problem]) -> Document:
    """Read a sheet's rows as cases. A row that cannot be read is left out, and added to `problems`."""
    sheet = read_sheet(path, NEEDS, file, known=COLUMNS)
    for column, heading in sheet.columns.items():
        if column not in COLUMNS and not column.startswith("#"):
            fix = f'{suggest(column, COLUMNS, "columns")} The heading of a column of notes starts with "#".'
            problems.append(Problem(f"unknown column {quote(heading)}.", fix, file, sheet.header_number))
    cases, numbers = [], []
    for row in sheet.rows:
        try:
            if case := case_of_row(sheet, row):
                cases.append(case)
                numbers.append(row.number)
        except SetupError as error:
            problems += error.problems
    return RowsDocument(file, cases, numbers)

"""Adds cases to the text of a suite's file, or removes one, in the file's own format and with its own line ends."""

import csv
import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from proctor.cases.sheet_suites import NEEDS, row_of_case
from proctor.cases.suite_files import Origin
from proctor.files.sheets import Sheet, csv_text, read_sheet
from proctor.files.yaml_writer import with_cases, without_case


def _line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def extended(text: str, path: Path, file: str, cases: list[dict[str, Any]], commented: Mapping[str, str]) -> str:
    """Append cases to `text`, which is that of `path`. `commented` has some cases' YAML as it was typed, by id."""
    suffix, newline = Path(file).suffix.lower(), _line_end(text)
    if suffix not in (".jsonl", ".csv"):
        return with_cases(text, cases, newline, is_json=suffix == ".json", typed=commented)
    if text and not text.endswith(("\r", "\n")):
        text += newline
    if suffix == ".jsonl":
        return text + "".join(json.dumps(case, ensure_ascii=False) + newline for case in cases)
    return _with_rows(text, read_sheet(path, NEEDS, file), cases, newline)


def shortened(text: str, path: Path, origin: Origin) -> str:
    """Remove from `text`, which is that of `path`, the case that is written at `origin`."""
    file = origin.document.file
    suffix = Path(file).suffix.lower()
    if suffix not in (".jsonl", ".csv"):
        return without_case(text, int(origin.path[-1]), _line_end(text))
    lines, first, count = list(io.StringIO(text, newline="")), (origin.document.line(origin.path) or 1) - 1, 1
    if suffix == ".csv":  # A quoted cell may have several lines.
        reader = csv.reader(lines[first:], delimiter=read_sheet(path, NEEDS, file).separator, skipinitialspace=True)
        next(reader)
        count = reader.line_num
    return "".join(lines[:first] + lines[first + count :])


def _with_rows(text: str, sheet: Sheet, cases: list[dict[str, Any]], newline: str) -> str:
    """Append cases to a CSV file's text, and add to its header any column that they need."""
    rows = [row_of_case(case) for case in cases]
    lines = re.split(r"(?<=\n)", text)
    header = lines[sheet.header_number - 1].rstrip("\r\n")
    positions = dict(sheet.positions)
    for row in rows:
        for column in row:
            if column not in positions:
                positions[column] = header.count(sheet.separator) + 1
                header += sheet.separator + column
    lines[sheet.header_number - 1] = header + newline
    column_at = {position: column for column, position in positions.items()}
    columns = [column_at.get(position, "") for position in range(max(column_at) + 1)]
    cells = [[row.get(column, "") for column in columns] for row in rows]
    return "".join(lines) + csv_text(cells, sheet.separator).replace("\r\n", newline)

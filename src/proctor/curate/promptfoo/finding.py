"""Finds promptfoo's tests: in a config, its scenarios, and the files and sheets that those name."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from proctor.curate.promptfoo.assertions import TYPES, comma_separated, flattened
from proctor.curate.promptfoo.references import DATA, References, Unconvertible, reason_of
from proctor.curate.sources import SHEETS
from proctor.errors import SetupError
from proctor.files.documents import Document, KeyPath
from proctor.files.sheets import Row, Sheet, read_sheet

MAX_TESTS = 100_000
"""The most tests that scenarios may multiply to."""

# In a sheet, text before a colon is a type only if promptfoo has that type. Any other cell is an expected answer.
_IN_CELL = re.compile(
    rf"(?P<type>(?:not-)?(?:{'|'.join(sorted(TYPES, key=len, reverse=True))})|(?:fn|eval|grade)(?=:))"
    r"(?:\((?P<threshold>\d+(?:\.\d+)?)\))?(?::(?P<value>.*))?",
    re.DOTALL,
)
_OLD_TYPES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_CODE_FILE = re.compile(r"file://.*\.(?:(py)|[cm]?[jt]s)(?::[\w.]+)?")
_THRESHOLD_COLUMN = re.compile(r"__config:__expected(\d*):threshold")
_MERGED = ("vars", "options", "metadata")


class Test(Struct):
    """One test with its references followed, or the reason why some cannot be read."""

    file: str
    line: int | None
    written: dict[str, Any] = {}
    """`vars`, `options` and `metadata` are mappings, and `assert` is a list."""
    fault: str = ""
    scenario: int = 0
    """Tests that were made with one entry of a scenario's config have one number, and share a conversation."""


def merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Lay one test over another, as promptfoo does with `defaultTest` and with a scenario's `config`."""
    mappings = {key: first[key] | second[key] for key in _MERGED}
    return first | second | mappings | {"assert": first["assert"] + second["assert"]}


def _assertion_in_cell(cell: str) -> dict[str, Any]:
    if code := _CODE_FILE.fullmatch(cell):
        return {"type": "python" if code[1] else "javascript", "value": cell}
    found = _IN_CELL.fullmatch(cell)
    if not found:
        return {"type": "equals", "value": cell}
    kind, value = _OLD_TYPES.get(found["type"], found["type"]), (found["value"] or "").strip()
    threshold = float(found["threshold"]) if found["threshold"] else None
    # In a cell the list is split before its variables are filled in, so a comma inside one parts nothing.
    return {
        "type": kind,
        "value": comma_separated(value) if kind.endswith(("-all", "-any")) else value,
        "threshold": threshold,
    }


def _test_in_row(sheet: Sheet, row: Row) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    thresholds = {}
    for column, cell in row.cells.items():
        heading = sheet.columns[column]
        if not column.startswith("__"):
            test["vars"][heading] = cell
        elif not cell:
            continue
        elif column.startswith("__expected"):
            test["assert"].append(_assertion_in_cell(cell))
        elif column.startswith("__metadata:") and column.endswith("[]"):
            items = [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", cell)]
            test["metadata"][heading.partition(":")[2][:-2]] = items
        elif column.startswith("__metadata:"):
            test["metadata"][heading.partition(":")[2]] = cell
        elif found := _THRESHOLD_COLUMN.fullmatch(column):
            thresholds[int(found[1] or 1)] = sheet.number(row, column)
        elif column in ("__prefix", "__suffix"):
            test["options"][column[2:]] = cell
        elif column in ("__description", "__threshold", "__provideroutput"):
            test[column[2:].replace("output", "Output")] = cell
        elif column != "__metric":
            test[heading] = cell
    for number, assertion in enumerate(test["assert"], 1):
        assertion["metric"] = row.cells.get("__metric") or None
        assertion["threshold"] = thresholds.get(number, assertion.get("threshold"))
    return test


def tests_in_sheet(sheet: Sheet) -> list[Test]:
    return [Test(sheet.file, row.number, _test_in_row(sheet, row)) for row in sheet.rows]


class TestFinder:
    def __init__(self, references: References) -> None:
        self._references = references

    def whole(self, written: Any, document: Document) -> dict[str, Any]:
        """Follow a test's references, and check its form."""
        references = self._references
        test = references.followed(references.loaded(written), document)
        if not isinstance(test, dict):
            raise Unconvertible("a test is a mapping")
        parts = {key: test.get(key) or {} for key in _MERGED}
        if isinstance(parts["vars"], str | list):
            parts["vars"] = self._variables_in(parts["vars"], Path(document.file).parent)
        parts = {key: references.loaded(part) for key, part in parts.items()}
        if wrong := [key for key, part in parts.items() if not isinstance(part, dict)]:
            raise Unconvertible(f"{wrong[0]} is not a mapping")
        return test | parts | {"assert": list(flattened(test.get("assert"), references))}

    def _variables_in(self, files: str | list[Any], folder: Path) -> dict[str, Any]:
        variables: dict[str, Any] = {}
        for reference in files if isinstance(files, list) else [files]:
            if not isinstance(reference, str):
                raise Unconvertible("vars is neither a mapping nor a list of files")
            for path in self._references.paths(reference, folder):
                data = self._references.document(path).data if path.suffix.lower() in DATA else None
                if not isinstance(data, dict):
                    raise Unconvertible(f"{path.name} holds no mapping of variables")
                variables |= data
        return variables

    def _entries(
        self, value: Any, document: Document, path: KeyPath, including: tuple[Path, ...] = ()
    ) -> Iterator[tuple[Any, Document, KeyPath] | Test]:
        """Yield each item of a list with its place, and in place of a file the items of that file.

        A sheet's rows, and a file that cannot be read, come as tests. `including` has the files that led here.
        """
        for index, entry in enumerate(value if isinstance(value, list) else filter(None, [value])):
            place = (*path, index) if isinstance(value, list) else path
            try:
                if isinstance(entry, dict) and isinstance(entry.get("$ref"), str):
                    yield from self._entries(self._references.followed(entry, document), document, place, including)
                elif isinstance(entry, str) or (isinstance(entry, dict) and "path" in entry):
                    for file in self._references.paths(entry if isinstance(entry, str) else str(entry["path"])):
                        if file.suffix.lower() in SHEETS:
                            yield from tests_in_sheet(read_sheet(file, []))
                        elif file.suffix.lower() in DATA and file.resolve() not in including:
                            inner = self._references.document(file)
                            yield from self._entries(inner.data, inner, (), (*including, file.resolve()))
                        else:
                            raise Unconvertible(f"{file.name} is not a file of tests, or includes itself")
                else:
                    yield entry, document, place
            except (Unconvertible, SetupError) as why:
                yield Test(document.file, document.line(place), fault=f"these tests cannot be read: {reason_of(why)}")

    def tests(self, value: Any, document: Document, path: KeyPath) -> Iterator[Test]:
        """Read the tests that `value`, which stands at `path` in `document`, lists or names."""
        for entry in self._entries(value, document, path):
            if isinstance(entry, Test):
                yield entry
                continue
            written, home, place = entry
            try:
                yield Test(home.file, home.line(place), self.whole(written, home))
            except (Unconvertible, SetupError) as why:
                yield Test(home.file, home.line(place), fault=f"this test cannot be read: {reason_of(why)}")

    def scenarios(self, document: Document) -> Iterator[Test]:
        """Make each test of each scenario with each entry of its `config`."""
        made = 0
        for entry in self._entries(document.data.get("scenarios"), document, ("scenarios",)):
            if isinstance(entry, Test):
                yield Test(entry.file, entry.line, fault=entry.fault or "a scenario cannot be a row of a sheet")
                continue
            scenario, home, place = entry
            if not isinstance(scenario, dict) or not scenario.get("config"):
                yield Test(home.file, home.line(place), fault="this scenario has no config")
                continue
            configs = list(self.tests(scenario["config"], home, (*place, "config")))
            tests = list(self.tests(scenario.get("tests") or [{}], home, (*place, "tests")))
            yield from (test for test in configs + tests if test.fault)
            if len(configs) * len(tests) > MAX_TESTS:
                yield Test(home.file, home.line(place), fault=f"this scenario makes over {MAX_TESTS:,} tests")
                continue
            others = {key: value for key, value in scenario.items() if key not in ("config", "tests")}
            for config in (config for config in configs if not config.fault):
                made += 1
                for test in (test for test in tests if not test.fault):
                    yield Test(test.file, test.line, merged(others | config.written, test.written), scenario=made)

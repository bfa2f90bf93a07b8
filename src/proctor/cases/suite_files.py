"""Finding the files under evals/, and reading each as a suite or as part of one."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct, structs

from proctor.cases import Call, Case, Suite
from proctor.cases.suite import given
from proctor.errors import Problem, SetupError
from proctor.files.decoding import decode
from proctor.files.documents import Document, JsonDocument, KeyPath, YamlDocument, json_lines
from proctor.files.io import read_text
from proctor.files.layout import EVALS
from proctor.files.strict import Strict
from proctor.user_code.imports import run_file

SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".xlsx", ".py")
_ONLY_ROWS = (".jsonl", ".csv", ".xlsx")


class Origin(Struct, frozen=True):
    """Where a case is written."""

    document: Document
    path: tuple[str | int, ...]
    in_part: bool = False
    """Keys that are not known were left out, so the case may lack what they were meant to give it."""
    names_the_case: bool = True
    """False where problems are shown beside their case, and so need not start with its id."""

    @property
    def written(self) -> Any:
        """The case as its file has it."""
        return reduce(getitem, self.path, self.document.data)

    def case_problem(self, case_id: str, path: KeyPath, message: str, fix: str) -> Problem:
        return self.problem(path, f"{case_id}: {message}" if self.names_the_case else message, fix)

    def problem(self, path: KeyPath, message: str, fix: str = "", *, warning: bool = False) -> Problem:
        return self.document.problem((*self.path, *path), message, fix, warning=warning)


class ParsedSuiteFile(Struct):
    """What could be read of one file."""

    document: Document
    settings: Suite
    """Without its cases."""
    cases: list[tuple[Case, Origin]]
    unreadable_ids: set[str]


def is_skipped(path: Path) -> bool:
    """Whether a file or folder under evals is no suite, and is not meant to be."""
    # Excel keeps a "~$" lock file beside a sheet that is open. Emacs and Vim keep "#a.yaml#" and "a.yaml~".
    name = path.name
    return name.startswith(("_", ".", "~$")) or name.endswith(("~", "#")) or name.lower().partition(".")[0] == "readme"


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not is_skipped(child):
            yield from _files_under(child)


def find_suite_files(root: Path, problems: list[Problem]) -> dict[str, list[Path]]:
    """The files of each suite, by its name."""
    found: dict[str, list[Path]] = {}
    entries: dict[str, Path] = {}
    if not (root / EVALS).is_dir():
        return found
    for entry in sorted((root / EVALS).iterdir()):
        if is_skipped(entry):
            continue
        name = entry.name if entry.is_dir() else entry.stem
        for path in _files_under(entry):
            file = path.relative_to(root).as_posix()
            if path.suffix.lower() not in SUFFIXES:
                fix = f"A suite ends in {', '.join(SUFFIXES)}. Move anything else to {EVALS}/_files/."
                problems.append(Problem("This stray file is not a suite, so nothing would run it.", fix, file))
            elif entries.setdefault(name, entry) != entry:
                fix = f"Rename one, or move both into the folder {EVALS}/{name}/."
                problems.append(
                    Problem(f'The suite "{name}" is a duplicate of {EVALS}/{entries[name].name}.', fix, file)
                )
            else:
                found.setdefault(name, []).append(path)
    return found


def may_have_settings(root: Path, suite: str) -> bool:
    """False for a suite whose files are all of a kind that holds only cases. None of them is read."""
    return any(path.suffix.lower() not in _ONLY_ROWS for path in find_suite_files(root, []).get(suite, ()))


class _PythonDocument(Document):
    """A Python file that defines one `Suite`."""

    def __init__(self, path: Path, file: str) -> None:
        self._text = read_text(path, file)
        names = vars(run_file(path, file))
        suites = {id(value): value for value in names.values() if isinstance(value, Suite)}
        if len(suites) != 1:
            fix = f"Assign one, as suite = Suite(cases=[...]). Helper modules go in {EVALS}/_files/."
            raise SetupError.of(f"A Python suite defines one Suite; this file has {len(suites)}.", fix, file, 1)
        # Constructors check no types, so the suite takes the same road as a data file.
        super().__init__(file, _as_data(*suites.values()))

    def line(self, path: KeyPath) -> int | None:
        case = self.data["cases"][path[1]] if len(path) > 1 and path[0] == "cases" else None
        needles = [f"{mark}{case.get('id')}{mark}" for mark in "\"'"] if isinstance(case, dict) else []
        for needle in [*needles, "Suite("]:
            if needle in self._text:
                return self._text.count("\n", 0, self._text.index(needle)) + 1
        return 1


def _as_data(value: Any) -> Any:
    """Turn a suite that was built in Python into the plain data that a file would give."""
    if isinstance(value, Strict):
        return {name: item if name == "input" else _as_data(item) for name, item in given(value).items()}
    if type(value) in (list, tuple):
        return [_as_data(item) for item in value]
    if isinstance(value, Call):
        return {name: item for name, item in structs.asdict(value).items() if item is not UNSET}
    return value


def _parse(path: Path, file: str, problems: list[Problem]) -> Document:
    match path.suffix.lower():
        case ".py":
            return _PythonDocument(path, file)
        case ".csv" | ".xlsx":
            from proctor.cases.sheet_suites import read_sheet_suite

            return read_sheet_suite(path, file, problems)
        case ".jsonl":
            return json_lines(file, read_text(path, file), problems)
        case ".json":
            return JsonDocument(file, read_text(path, file))
        case _:
            return YamlDocument(file, read_text(path, file))


def _empty_checks(data: Any) -> list[tuple[str | int, ...]]:
    """The path to each key of an `expect` that has no value: most often a list that lost its indentation."""
    if not isinstance(data, dict):
        return []
    expect, turns = data.get("expect"), data.get("turns")
    paths: list[tuple[str | int, ...]] = []
    if isinstance(expect, dict):
        paths += [("expect", key) for key, value in expect.items() if value is None and key != "equals"]
    if isinstance(turns, list):
        paths += [("turns", index, *path) for index, turn in enumerate(turns) for path in _empty_checks(turn)]
    return paths


def read_suite_file(path: Path, file: str, problems: list[Problem]) -> ParsedSuiteFile:
    """Read as much of the file as can be read, and add what is wrong to `problems`."""
    document = _parse(path, file, problems)
    data, settings = document.data or {}, Suite()
    rows: Any = data
    prefix: tuple[str, ...] = ()
    if not isinstance(data, list):
        prefix = ("cases",)
        rows = (data.get("cases") or []) if isinstance(data, dict) else None
        if not isinstance(rows, list):
            raise SetupError(document.problem(prefix, "A suite holds a list of cases.", 'Put them under "cases".'))
        header = {key: value for key, value in data.items() if key not in ("cases", "$schema")}
        settings = decode(header, Suite, document, (), problems) or settings
        for empty in _empty_checks(header.get("defaults")):
            problems.append(document.problem(("defaults", *empty), f"{empty[-1]} has no value.", "Give it one."))
    read = ParsedSuiteFile(document, settings, [], set())
    for index, row in enumerate(rows):
        origin = Origin(document, (*prefix, index))
        case_id = str(row.get("id", "")) if isinstance(row, dict) else ""
        label = f"{case_id}: " if case_id else ""
        problems_before = len(problems)
        case = decode(row, Case, document, origin.path, problems, label)
        if case:
            if len(problems) > problems_before:
                origin = Origin(document, origin.path, in_part=True)
            read.cases.append((case, origin))
        else:
            read.unreadable_ids.add(case_id)
        for empty in _empty_checks(row):
            problems.append(origin.problem(empty, f"{label}{empty[-1]} has no value.", "Give it one, or remove it."))
    return read

"""`proctor import` adds another tool's tests to a suite, as cases."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from proctor.curate import flat_rows
from proctor.curate.candidates import Candidate, Candidates, case_id
from proctor.curate.destination import Destination
from proctor.curate.flat_rows import Conversion, ConvertedRow, IntentAs, RowOptions
from proctor.curate.promptfoo.converting import EXPECTED, PromptfooReader, is_promptfoo
from proctor.curate.promptfoo.references import DATA, read_data
from proctor.curate.sources import SHEETS
from proctor.errors import Problem, SetupError
from proctor.files.sheets import MissingColumn, Sheet, read_sheet
from proctor.project.project import Project
from proctor.text.wording import join, quote

logger = logging.getLogger(__name__)


class Imported(Struct, kw_only=True):
    """What `import_cases` added to a suite, and what it could not."""

    format: int = 1
    suite: str
    file: str
    cases: list[str] = []
    """The ids of those that were added."""
    present: int = 0
    """Rows that the suite has already, from an earlier import or an earlier row."""
    refused: list[Problem] = []
    """Why rows were not added."""
    waiting: list[str] = []
    """The refused rows that wait as candidates, to be mended in review."""
    lost: list[Problem] = []
    """Assertions, settings and columns that were not carried over."""
    notes: list[str] = []


def _read_sheet(path: Path, options: RowOptions) -> Sheet:
    try:
        return read_sheet(path, [(*options.message_names, *EXPECTED)])
    except MissingColumn as error:
        [problem] = error.problems
        message = f"The header has no column {quote(options.column or 'message')}."
        fix = f"{problem.fix} Name the column of messages with --column, and that of labels with --label-column."
        raise SetupError(structs.replace(problem, message=message, fix=fix)) from None


def _convert(project: Project, path: Path, options: RowOptions, input_var: str | None) -> tuple[Conversion, bool]:
    """Convert a file's rows. Also returns whether the file is promptfoo's."""
    if path.suffix.lower() not in (*SHEETS, *DATA):
        fix = f"Import a file that ends in {', '.join((*SHEETS, *DATA))}. No code is run, so write a config as YAML."
        raise SetupError.of("This kind of file is not read.", fix, str(path))
    source = _read_sheet(path, options) if path.suffix.lower() in SHEETS else read_data(path)
    if source.first_of(*EXPECTED) if isinstance(source, Sheet) else is_promptfoo(source.data):
        if options.column or options.label_columns:
            fix = "Leave them out. --input-var names the variable that is the input."
            raise SetupError.of(
                "These are promptfoo's tests, which take no --column or --label-column.", fix, str(path)
            )
        reader = PromptfooReader(path, project.root, input_var)
        return reader.from_sheet(source) if isinstance(source, Sheet) else reader.from_document(source), True
    if input_var:
        fix = "Name the column of messages with --column."
        raise SetupError.of(
            "These are not promptfoo's tests, so they have no variable for --input-var.", fix, str(path)
        )
    if isinstance(source, Sheet):
        return flat_rows.from_sheet(source, options), False
    if not isinstance(source.data, list):
        fix = "Give a list of rows with a message each, or promptfoo's config or tests."
        raise SetupError(source.problem((), "There is nothing to import here.", fix))
    if cut := source.cut_texts():
        raise SetupError(*cut)
    return flat_rows.from_list(source, options), False


def _require_some_check(conversion: Conversion, destination: Destination, path: Path) -> None:
    """Refuse a file in which no row has a check, though a column that was not read may hold the labels."""
    has_checks = destination.defaults and destination.defaults.expect
    cases = [row.case for row in conversion.rows if not row.fault]
    if cases and conversion.spare_columns and not has_checks and not any("expect" in case for case in cases):
        raise SetupError.of(
            f"No row has a check. These columns were not read: {join(map(quote, conversion.spare_columns), most=12)}.",
            "Name the column of labels with --label-column. To add checks by hand, use `proctor sample`.",
            str(path),
        )


def _generated_id(row: ConvertedRow) -> str:
    return case_id(row.title or row.case["input"], row.case)


def _with_id(row: ConvertedRow) -> dict[str, Any]:
    """Return the row's case with an id as its first key: its own, as text, or else a generated one."""
    id = str(row.case["id"]) if "id" in row.case else _generated_id(row)
    return {"id": id} | {key: value for key, value in row.case.items() if key != "id"}


def _notes_on(project: Project, cases: Iterable[dict[str, Any]], from_promptfoo: bool) -> list[str]:
    """Warn of checks that behave differently here than in the tool that they came from."""
    checks = {check for case in cases for check in case.get("expect", ())}
    notes = []
    if from_promptfoo and checks & {"contains", "contains_any", "excludes"}:
        notes.append("Phrases are compared without letter case here. Use `matches` where case matters.")
    if from_promptfoo and checks & {"matches", "never_matches"}:
        notes.append(r"Patterns are Python's here: \w, \d and \b know every script, and $ allows a last line end.")
    if "judge" in checks:
        missing = "" if "judge" in project.config.roles else " Add the role judge to proctor.toml."
        notes.append(f"The judge's criteria give a score, and cannot fail a case until it is calibrated.{missing}")
    return notes


def import_cases(
    project: Project,
    path: Path | str,
    *,
    suite: str | None = None,
    agent: str | None = None,
    intent_as: IntentAs = "label",
    input_var: str | None = None,
    column: str | None = None,
    label_column: str | Sequence[str] = (),
) -> Imported:
    """Add each row that lint would accept to `suite`, which is named after the file by default."""
    project, path = Project(project.root), Path(path)
    destination = Destination(project, suite or re.sub(r"[^\w-]+", "-", path.stem).strip("-_"), agent)
    destination.require_writable()
    result = Imported(suite=destination.suite, file=destination.file)
    labels = (label_column,) if isinstance(label_column, str) else tuple(dict.fromkeys(label_column))
    conversion, from_promptfoo = _convert(project, path, RowOptions(intent_as, column, labels), input_var)
    _require_some_check(conversion, destination, path)
    everything, result.lost = conversion.rows, conversion.lost
    logger.info("Read %d rows of %s as %s", len(everything), path, "promptfoo's" if from_promptfoo else "a flat list")
    if not everything:
        raise SetupError(
            Problem("The file has no rows to import.", "Check that it is the right one.", str(path)), *result.lost
        )
    for row in everything:
        result.lost += [Problem(lost, "", row.file, row.line) for lost in row.lost]
        if row.fault:
            result.refused.append(Problem(row.fault, "", row.file, row.line))
    rows = [structs.replace(row, case=_with_id(row)) for row in everything if not row.fault]
    new: dict[str, dict[str, Any]] = {}
    waiting = []
    for row, problems in zip(rows, destination.problems([row.case for row in rows]), strict=True):
        id = row.case["id"]
        other = new.get(id) or destination.written(id)
        if other == row.case:
            result.present += 1
            continue
        if other:
            problems.append(Problem(f'there is another case "{id}".', "Change its id."))
        result.refused += [structs.replace(problem, file=row.file, line=row.line) for problem in problems]
        if problems:
            name, origin = _generated_id(row), f"{row.file}:{row.line}"
            waiting.append(Candidate(suite=destination.suite, id=name, case=row.case, origin=origin, agent=agent))
        else:
            new[id] = row.case
    if new:
        destination.add(list(new.values()))
    Candidates(project).save(waiting)
    result.cases = list(new)
    result.waiting = [candidate.name for candidate in waiting]
    result.lost = list(dict.fromkeys(result.lost))
    result.notes = [*conversion.notes, *_notes_on(project, new.values(), from_promptfoo)]
    logger.info(
        "Left out %d rows that could not be converted, %d that the suite has already, and %d that wait for review",
        len(everything) - len(rows),
        result.present,
        len(waiting),
    )
    return result

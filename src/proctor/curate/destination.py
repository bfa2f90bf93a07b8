"""Adds new cases to a suite: checks that lint would accept them there, and writes them into its file."""

import codecs
import json
import logging
import re
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import structs

from proctor.cases import Case, Selection, Suite
from proctor.cases.content import content_of, with_code
from proctor.cases.selecting import SMOKE
from proctor.cases.selection import SuitePlan
from proctor.cases.sheet_suites import NEEDS, row_of_case
from proctor.cases.suite import Defaults, with_defaults
from proctor.cases.suite_files import Origin, read_suite_file
from proctor.checks.tool_names import tool_mentions
from proctor.curate.candidates import decode_case
from proctor.errors import Problem, SetupError, suggest
from proctor.files.decoding import decode
from proctor.files.documents import RowsDocument
from proctor.files.io import read_bytes, write_whole
from proctor.files.layout import EVALS
from proctor.files.sheets import Sheet, csv_text, read_sheet
from proctor.files.yaml_writer import as_yaml, with_cases
from proctor.lint.agents import agent_problems
from proctor.lint.cases import case_problems
from proctor.project.project import Project
from proctor.worker.loop import run_sync
from proctor.worker.resources import trial_resources

ADDED = "added.yaml"
"""Where new cases go in a folder of several files."""
_WRITABLE = (".yaml", ".yml", ".json", ".jsonl", ".csv")
_NEW_NAME = re.compile(r"[^\W_][\w-]{0,99}")


logger = logging.getLogger(__name__)


class Destination:
    """The suite that new cases join. It need not exist yet. If none is named, it is the only non-safety suite."""

    def __init__(self, project: Project, suite: str | None, agent: str | None = None) -> None:
        self.project = project
        self.suite = _only_suite(project) if suite is None else suite
        if self.suite in project.loader.files:
            self.settings = project.suites[self.suite].settings
        else:
            _check_new_name(project, self.suite)
            self.settings = Suite(agent=agent)
        self.agent = self._choose_agent()
        self.file = self._choose_file()
        self.defaults = self._defaults_of_file()

    def _choose_agent(self) -> str:
        agents = self.project.config.agents
        agent = self.settings.agent or ""
        if not agent and len(agents) == 1:
            [agent] = agents
        if agent not in agents:
            fix = f"Name one with --agent. {suggest(agent, agents, 'agents')}"
            raise SetupError.of(f'The suite "{self.suite}" has no agent of this project.', fix)
        return agent

    def _only_writable_file(self) -> str | None:
        files = self.project.loader.files.get(self.suite, [])
        if len(files) == 1 and files[0].document.file.lower().endswith(_WRITABLE):
            return files[0].document.file
        return None

    def _is_folder(self) -> bool:
        return (self.project.root / EVALS / self.suite).is_dir()

    def _choose_file(self) -> str:
        """Choose the file that new cases go to, by its path from the project's root."""
        if only := self._only_writable_file():
            return only
        if self._is_folder():
            return f"{EVALS}/{self.suite}/{ADDED}"
        files = self.project.loader.files.get(self.suite)
        if files is None:
            return f"{EVALS}/{self.suite}.yaml"
        if not files:
            raise SetupError(*self.project.loader.problems)
        return files[0].document.file

    def _defaults_of_file(self) -> Defaults | None:
        """Return the defaults that a case takes on in the chosen file."""
        if self._only_writable_file() or not self._is_folder():
            return self.settings.defaults
        # A file's defaults are its own if it has cases, and else the whole folder's.
        files = self.project.loader.files.get(self.suite, [])
        own = [read for read in files if read.document.file == self.file]
        shared = [read for read in files if not read.cases]
        return next((read.settings.defaults for read in own + shared if read.settings.defaults), None)

    @property
    def cases(self) -> list[Case]:
        """The cases that the suite has now."""
        plan = self.project.suites.get(self.suite)
        return [selection.case for selection in plan.selections] if plan else []

    def written(self, id: str) -> Any:
        """Return the case with this id as its file has it, or None."""
        origin = self.project.loader.origins.get(f"{self.suite}/{id}")
        return origin.written if origin else None

    def problems(self, cases: list[dict[str, Any]]) -> list[list[Problem]]:
        """List for each case the errors that lint would find if it joined. Its attachments need not exist yet."""
        document = RowsDocument("", cases, range(1, len(cases) + 1))
        # Lint runs on a copy of the project that holds only these cases, each on the line of its position.
        view = copy(self.project)
        view.loader, view.selections = copy(self.project.loader), {}
        view.loader.origins = {}
        view.suites = view.loader.suites = {self.suite: SuitePlan(self.suite, self.settings, [])}
        found: list[Problem] = []
        with self.project.inside():
            for index, data in enumerate(cases):
                case = decode(data, Case, document, (index,), found)
                if case is None:
                    continue
                try:
                    # Problems are told apart by the case's position, since two cases may have one id.
                    case = structs.replace(with_code(with_defaults(case, self.defaults)), id=str(index))
                    content = content_of(structs.replace(case, files=None), self.project.root)
                except SetupError as error:
                    found += [document.problem((index,), wrong.message, wrong.fix) for wrong in error.problems]
                    continue
                key, safety = f"{self.suite}/{index}", bool(self.settings.safety)
                view.selections[key] = Selection(
                    key, self.suite, case, self.agent, None, safety, "", has_placeholders=b"${" in content
                )
                view.loader.origins[key] = Origin(document, (index,), names_the_case=False)
        found += case_problems(view)
        # Importing an agent is slow, so it is done only for cases that name its tools.
        view.selections = {key: item for key, item in view.selections.items() if _needs_agent(item.case)}
        if view.selections:
            found += run_sync(_agent_problems(view))
        if elsewhere := [problem for problem in found if problem.file]:
            raise SetupError(*elsewhere)
        by_case: list[list[Problem]] = [[] for _ in cases]
        for problem in (problem for problem in found if not problem.warning):
            by_case[(problem.line or 1) - 1].append(Problem(problem.message, problem.fix))
        return by_case

    def require_writable(self) -> None:
        if not self.file.lower().endswith(_WRITABLE):
            fix = f"Move it into a folder {EVALS}/{self.suite}/, and new cases will go to {ADDED} beside it."
            raise SetupError.of("Proctor does not rewrite this kind of file.", fix, self.file)

    def add(self, cases: list[dict[str, Any]]) -> None:
        """Append cases to the file in one step, provided that it then reads as before with just these added."""
        self.require_writable()
        path = (self.project.root / self.file).resolve()
        if path.exists():
            before, raw = self._read(path), read_bytes(path, self.file)
        else:
            before = Suite(agent=None if self.suite in self.project.suites else self.settings.agent)
            raw = as_yaml({"agent": before.agent}).encode() if before.agent else b""
        content = self._extended(path, raw, cases).encode()
        if raw.startswith(codecs.BOM_UTF8):
            content = codecs.BOM_UTF8 + content
        with TemporaryDirectory() as folder:
            draft = Path(folder, Path(self.file).name)
            draft.write_bytes(content)
            try:
                after = self._read(draft)
            except SetupError as error:
                refusal = Problem("With the new cases the file would be wrong, so it is unchanged.", file=self.file)
                raise SetupError(refusal, *error.problems) from None
        added = [decode_case(case) for case in cases]
        if after != structs.replace(before, cases=[*before.cases, *filter(None, added)]):
            fix = f"Move the file into a folder {EVALS}/{self.suite}/ beside an {ADDED} that holds `cases: []`."
            raise SetupError.of("The new cases would not read back from this file as they are.", fix, self.file)
        write_whole(path, content)
        logger.info("Added %d cases to %s", len(cases), self.file)

    def _read(self, path: Path) -> Suite:
        problems: list[Problem] = []
        read = read_suite_file(path, self.file, problems)
        if problems:
            raise SetupError(*problems)
        return structs.replace(read.settings, cases=[case for case, _ in read.cases])

    def _extended(self, path: Path, raw: bytes, cases: list[dict[str, Any]]) -> str:
        """Return the file's text with the cases appended, in its own format and with its own line ends."""
        text, suffix = raw.decode("utf-8-sig"), Path(self.file).suffix.lower()
        newline = "\r\n" if "\r\n" in text else "\n"
        if suffix not in (".jsonl", ".csv"):
            return with_cases(text, cases, newline, is_json=suffix == ".json")
        if text and not text.endswith(("\r", "\n")):
            text += newline
        if suffix == ".jsonl":
            return text + "".join(json.dumps(case, ensure_ascii=False) + newline for case in cases)
        return _with_rows(text, read_sheet(path, NEEDS, self.file), cases, newline)


def _only_suite(project: Project) -> str:
    usual = [name for name, plan in project.suites.items() if not plan.settings.safety]
    if len(usual) != 1:
        raise SetupError.of("No suite is named.", f"Name one, or a new one. {suggest('', usual, 'suites')}")
    return usual[0]


def _check_new_name(project: Project, suite: str) -> None:
    if suite == SMOKE or not _NEW_NAME.fullmatch(suite):
        fix = f'A new name has letters, digits, "-" and "_". {suggest(suite, project.suites, "suites")}'
        raise SetupError.of(f'"{suite}" cannot name a suite.', fix)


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


def _needs_agent(case: Case) -> bool:
    names_tools = any(next(tool_mentions(expect), None) for expect in case.expects)
    return bool(names_tools or case.stubs or case.approvals)


async def _agent_problems(project: Project) -> list[Problem]:
    async with trial_resources(project) as local:
        return await agent_problems(project, local.agent)

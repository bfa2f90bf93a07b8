"""The suite that new cases join: checks that lint would accept them there, and writes them into its file or out."""

import codecs
import logging
import re
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import structs

from proctor.cases import Case, Selection, Suite
from proctor.cases.content import content_of, with_code
from proctor.cases.selecting import SMOKE
from proctor.cases.selection import SuitePlan
from proctor.cases.suite import Defaults, with_defaults
from proctor.cases.suite_files import Origin, read_suite_file
from proctor.checks.tool_names import tool_mentions
from proctor.curate.candidates import decode_case
from proctor.curate.suite_text import extended, shortened
from proctor.errors import Conflict, Problem, SetupError, suggest
from proctor.files.decoding import decode
from proctor.files.documents import RowsDocument
from proctor.files.io import read_bytes, write_whole
from proctor.files.layout import EVALS
from proctor.files.yaml_writer import as_yaml, comments_in
from proctor.lint.agents import agent_problems
from proctor.lint.cases import case_problems
from proctor.project.project import Project
from proctor.text.wording import quote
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
        if self.suite in project.loader.incomplete:
            # Its agent, defaults and ids are not known, so anything else that was said of it would mislead.
            raise SetupError(*project.loader.incomplete[self.suite])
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
        """Append cases to the file in one step."""
        write_whole(self._path, self.with_added(cases, {}))
        logger.info("Added %d cases to %s", len(cases), self.file)

    def with_added(self, cases: list[dict[str, Any]], commented: Mapping[str, str]) -> bytes:
        """Return the file's content with cases appended, provided that it reads as before with just these added.

        `commented` has the YAML of the cases into which comments were typed, by id.
        """
        self.require_writable()
        if self._path.exists():
            before, raw = self._read(self._path), read_bytes(self._path, self.file)
        else:
            before = Suite(agent=None if self.suite in self.project.suites else self.settings.agent)
            raw = as_yaml({"agent": before.agent}).encode() if before.agent else b""
        text = extended(raw.decode("utf-8-sig"), self._path, self.file, cases, commented)
        if lost := [comment for typed in commented.values() for comment in comments_in(typed) if comment not in text]:
            fix = "Only a YAML list with dashes can. Take the comment out."
            raise SetupError.of(f"This file cannot hold the comment {quote(lost[0])}.", fix, self.file)
        content = _encoded_like(raw, text)
        added = [decode_case(case) for case in cases]
        if self._read_draft(content) != structs.replace(before, cases=[*before.cases, *filter(None, added)]):
            fix = f"Move the file into a folder {EVALS}/{self.suite}/ beside an {ADDED} that holds `cases: []`."
            raise SetupError.of("The new cases would not read back from this file as they are.", fix, self.file)
        return content

    def remove(self, case: dict[str, Any], commented: str) -> int:
        """Take out a case that was added, unless it has been edited since. Returns how many the file has left."""
        name = f"{self.suite}/{case['id']}"
        origin, by_hand = self.project.loader.origins[name], "Remove it there by hand."
        edited = Conflict(origin.problem((), f"{name} has been edited or moved since it was kept.", by_hand))
        if origin.document.file != self.file:
            raise edited
        before, raw = self._read(self._path), read_bytes(self._path, self.file)
        old = raw.decode("utf-8-sig")
        new = shortened(old, self._path, origin)
        if decode_case(case) not in before.cases:
            raise edited
        if self.file.lower().endswith((".yaml", ".yml")):
            lost = set(comments_in(old)).difference(comments_in(new), comments_in(commented))
            if lost:
                raise edited
        content, left = _encoded_like(raw, new), [other for other in before.cases if other.id != case["id"]]
        if self._read_draft(content) != structs.replace(before, cases=left):
            raise SetupError(origin.problem((), f"{name} cannot be taken out without changing others.", by_hand))
        write_whole(self._path, content)
        return len(left)

    @property
    def _path(self) -> Path:
        return (self.project.root / self.file).resolve()

    def _read_draft(self, content: bytes) -> Suite:
        with TemporaryDirectory() as folder:
            draft = Path(folder, Path(self.file).name)
            draft.write_bytes(content)
            try:
                return self._read(draft)
            except SetupError as error:
                refusal = Problem("With this change the file would be wrong, so it is unchanged.", file=self.file)
                raise SetupError(refusal, *error.problems) from None

    def _read(self, path: Path) -> Suite:
        problems: list[Problem] = []
        read = read_suite_file(path, self.file, problems)
        if problems:
            raise SetupError(*problems)
        return structs.replace(read.settings, cases=[case for case, _ in read.cases])


def _encoded_like(old: bytes, text: str) -> bytes:
    return text.encode("utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8")


def _only_suite(project: Project) -> str:
    usual = [name for name, plan in project.suites.items() if not plan.settings.safety]
    if len(usual) != 1:
        raise SetupError.of("No suite is named.", f"Name one, or a new one. {suggest('', usual, 'suites')}")
    return usual[0]


def _check_new_name(project: Project, suite: str) -> None:
    if suite == SMOKE or not _NEW_NAME.fullmatch(suite):
        fix = f'A new name has letters, digits, "-" and "_". {suggest(suite, project.suites, "suites")}'
        raise SetupError.of(f'"{suite}" cannot name a suite.', fix)


def _needs_agent(case: Case) -> bool:
    names_tools = any(next(tool_mentions(expect), None) for expect in case.expects)
    return bool(names_tools or case.stubs or case.approvals)


async def _agent_problems(project: Project) -> list[Problem]:
    async with trial_resources(project) as local:
        return await agent_problems(project, local.agent)

"""Loads the suites: applies settings and defaults, resolves includes, and gives each case its key and hash."""

import logging
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from proctor.cases import Case, Expect, Selection, Suite
from proctor.cases.content import content_of, with_code
from proctor.cases.selection import SuitePlan
from proctor.cases.suite import given, with_defaults
from proctor.cases.suite_files import Origin, ParsedSuiteFile, find_suite_files, read_suite_file
from proctor.errors import Problem, SetupError, suggest
from proctor.files.documents import Document
from proctor.files.io import digest
from proctor.text.wording import counted

log = logging.getLogger(__name__)


class _LoadedCase(Struct):
    """A case before any suite has selected it."""

    home: str
    case: Case
    content: str
    has_placeholders: bool


def is_held_out(case: Case, share: float | None) -> bool:
    """Say whether a case is in the share that its suite holds out. The id alone decides, so new cases move no other."""
    if not share or case.smoke or case.pinned:
        return False
    return int(digest(case.id.encode()), 16) / 2**64 < share


def _with_soft_label(case: Case) -> Case:
    """Make a case's label check soft, unless the case is pinned or says otherwise.

    Floors on precision and recall allow some wrong labels, so one wrong label must not fail the run.
    """
    expect = case.expect
    if not expect or not expect.label or case.pinned or "label" in [*(expect.hard or ()), *(expect.soft or ())]:
        return case
    return structs.replace(case, expect=structs.replace(expect, soft=[*(expect.soft or ()), "label"]))


def _under_settings(case: Case, of_file: Suite, of_suite: Suite) -> Case:
    case = with_defaults(case, of_file.defaults)
    if of_suite.defaults is not of_file.defaults:  # the folder's, from another file
        case = with_defaults(case, of_suite.defaults)
    return _with_soft_label(case) if of_suite.min_precision or of_suite.min_recall else case


class SuiteLoader:
    """Loads all that can be loaded, and keeps a problem for each thing that cannot."""

    def __init__(self, root: Path, agent_roles: Mapping[str, str | None]) -> None:
        """`agent_roles` has each agent of the project, with the role that its table names."""
        self.root = root
        self.agent_roles = agent_roles
        self.suites: dict[str, SuitePlan] = {}
        self.problems: list[Problem] = []
        self.origins: dict[str, Origin] = {}
        self.files: dict[str, list[ParsedSuiteFile]] = {}
        self.incomplete: dict[str, list[Problem]] = {}
        """The suites that could not be read whole, and why."""
        self.depends_on_other_files = False
        """Whether code or attachments outside the suite files have a say in what the cases are."""
        self._unparsed: set[str] = set()
        self._settings: dict[str, Suite] = {}
        self._as_read: dict[str, tuple[Case, Suite]] = {}
        """Each case before any defaults, with the settings of its file."""
        self._written: dict[str, dict[str, _LoadedCase]] = {}

    def load(self) -> None:
        for name, paths in find_suite_files(self.root, self.problems).items():
            before = len(self.problems)
            self._read(name, paths)
            if len(self.problems) > before:
                self.incomplete[name] = self.problems[before:]
        self.suites = {name: self._plan(name) for name in self.files}
        log.info("Loaded %s with %s", counted(len(self.suites), "suite"), counted(len(self.origins), "case"))

    def _read(self, name: str, paths: list[Path]) -> None:
        files = self.files[name] = []
        for path in paths:
            file = path.relative_to(self.root).as_posix()
            self.depends_on_other_files |= path.suffix == ".py" or path.resolve() != path
            try:
                files.append(read_suite_file(path, file, self.problems))
                log.debug("Read %s: %s", file, counted(len(files[-1].cases), "case"))
            except SetupError as error:
                self._unparsed.add(name)
                self.problems += [structs.replace(problem, file=problem.file or file) for problem in error.problems]
        settings = self._settings[name] = self._merged_settings(files)
        self._written[name] = {}
        for read in files:
            for case, origin in read.cases:
                self._as_read.setdefault(f"{name}/{case.id}", (case, read.settings))
                self._add(name, _under_settings(case, read.settings, settings), origin)

    def own_expect(self, name: str) -> Expect:
        """The `expect` of the case "suite/id" as its file has it, without the suite's defaults."""
        return self._as_read[name][0].expect or Expect()

    def with_expect(self, name: str, expect: Expect) -> Case:
        """The case as it would be loaded if its file had this `expect`."""
        case, of_file = self._as_read[name]
        edited = structs.replace(case, expect=expect)
        return with_code(_under_settings(edited, of_file, self._settings[name.partition("/")[0]]))

    def _merged_settings(self, files: list[ParsedSuiteFile]) -> Suite:
        """Join the settings of a folder's files. A file with no cases also gives the others their defaults."""
        merged: dict[str, Any] = {"include": [entry for read in files for entry in read.settings.include]}
        for read in files:
            for key, value in given(read.settings).items():
                if key in ("cases", "include") or (key == "defaults" and read.cases and len(files) > 1):
                    continue
                if merged.setdefault(key, value) != value and key != "description":
                    message = f"{key} has another value in another file of this suite."
                    self.problems.append(read.document.problem((key,), message, "Set it once for the whole folder."))
        return Suite(**merged)

    def _add(self, suite: str, case: Case, origin: Origin) -> None:
        first = self.origins.setdefault(f"{suite}/{case.id}", origin)
        if first is not origin:
            other = f"{first.document.file}:{first.document.line(first.path)}"
            self.problems.append(
                origin.problem(("id",), f'The id "{case.id}" is a duplicate of {other}.', "Rename one.")
            )
            return
        try:
            written, case = case, with_code(case)
            self.depends_on_other_files |= case is not written or bool(case.files)
            content = content_of(case, self.root)
        except SetupError as error:
            self.problems += [origin.problem((), f"{case.id}: {wrong.message}", wrong.fix) for wrong in error.problems]
            return
        self._written[suite][case.id] = _LoadedCase(suite, case, digest(content), b"${" in content)

    def _plan(self, name: str) -> SuitePlan:
        settings = self._settings[name]
        written = list(self._written[name].values())
        for read in self.files[name]:
            for index, entry in enumerate(read.settings.include):
                written += self._included(entry, read.document, index)
        selections = [self._select(item, settings) for item in written]
        by_key = {selection.key: selection for selection in selections}  # a case may be included twice
        return SuitePlan(name, settings, list(by_key.values()))

    def _included(self, entry: str, document: Document, index: int) -> list[_LoadedCase]:
        """Find the cases that an entry of `include` names, as "suite/id" or with a "*" in the id."""
        suite, _, case_id = entry.partition("/")
        cases = self._written.get(suite, {})
        if case_id in cases:
            return [cases[case_id]]
        found = [item for other, item in cases.items() if fnmatchcase(other, case_id)] if "*" in case_id else []
        unread = suite in self._unparsed or any(case_id in read.unreadable_ids for read in self.files.get(suite, ()))
        if not found and not unread and entry not in self.origins:
            whole = [name for name in self.origins if name.endswith(f"/{entry}")]
            fix = f'Did you mean "{whole[0]}"?' if whole else suggest(entry, self.origins, "cases")
            self.problems.append(
                document.problem(("include", index), f'include names "{entry}", which is not a case.', fix)
            )
        return found

    def _select(self, written: _LoadedCase, selecting: Suite) -> Selection:
        """Describe a case as the suite `selecting` runs it. Another agent, role or safety setting gives another key."""
        home, agents = self._settings[written.home], self.agent_roles
        home_agent = home.agent or (next(iter(agents)) if len(agents) == 1 else "")
        agent = selecting.agent or home_agent
        usual_role = agents.get(agent)
        role = selecting.role or home.role or usual_role
        safety = bool(selecting.safety or home.safety)
        key = f"{written.home}/{written.case.id}"
        if selecting is not home:
            if safety and not home.safety:
                key += "#safety"
            if (role or "agent") != (home.role or usual_role or "agent"):
                key += f"@{role}"
            if agent != home_agent:
                key += f"@@{agent}"
        variant = f"{role or 'agent'}{'#safety' if safety else ''}"
        return Selection(
            key,
            written.home,
            written.case,
            agent,
            role,
            safety,
            written.content if variant == "agent" else digest(f"{written.content}{variant}".encode()),
            is_held_out(written.case, home.held_out),
            written.has_placeholders,
        )

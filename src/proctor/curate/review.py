"""Reviews candidates, for the terminal and the scoreboard: list, edit, drop or keep. Each step is saved at once."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from proctor.cases import Case
from proctor.curate.candidates import Candidate, Candidates
from proctor.curate.faults import CandidateFault, by_suite, find_faults, lint_faults
from proctor.errors import Problem, SetupError, suggest
from proctor.files.decoding import decode
from proctor.files.documents import YamlDocument
from proctor.files.io import read_text, write_whole
from proctor.files.layout import FILES
from proctor.files.yaml_writer import as_yaml
from proctor.project.project import Project
from proctor.results.progress import OnProgress
from proctor.results.run import Run
from proctor.runner.request import RunRequest
from proctor.runner.run import run_suites
from proctor.text.wording import quote
from proctor.worker.loop import run_sync

logger = logging.getLogger(__name__)


class Waiting(Struct):
    """A candidate that waits for review, with its faults."""

    candidate: Candidate
    faults: list[CandidateFault]

    @property
    def text(self) -> str:
        """The case as YAML, to show or to edit."""
        return as_yaml(self.candidate.case)


def waiting(project: Project, suite: str | None = None) -> list[Waiting]:
    """List the candidates that wait for review, each with its faults against the suites as they are on disk now."""
    everyone = Candidates(project).all()
    chosen = [candidate for candidate in everyone if suite in (None, candidate.suite)]
    if suite and not chosen and suite not in project.suites:
        known = {*project.suites, *(candidate.suite for candidate in everyone)}
        raise SetupError.of(f'There is no suite "{suite}".', suggest(suite, known, "suites"))
    faults = find_faults(Project(project.root), chosen)
    return [Waiting(candidate, faults[candidate.name]) for candidate in chosen]


def look_at(project: Project, name: str) -> Waiting:
    """Return one candidate, with its faults against the suites but not against other candidates."""
    [candidate] = Candidates(project).named([name])
    return Waiting(candidate, find_faults(Project(project.root), [candidate])[candidate.name])


def edit(project: Project, name: str, case: str | dict[str, Any]) -> Candidate:
    """Replace a candidate's case, given as YAML text or as a mapping. It goes on waiting."""
    store = Candidates(project)
    [candidate] = store.named([name])
    document = YamlDocument(name, case if isinstance(case, str) else as_yaml(case))
    problems = document.cut_texts()
    decode(document.data, Case, document, (), problems)
    if problems:
        raise SetupError(*problems)
    # Where it came from is a fact that an edit does not change by leaving it out.
    source = document.data.get("source") or candidate.case.get("source")
    candidate.case = dict(document.data)
    if source:
        candidate.case["source"] = source
    store.save([candidate])
    return candidate


def add_checks(project: Project, name: str, checks: dict[str, Any]) -> Candidate:
    """Set keys of a candidate's `expect`. None removes one."""
    [candidate] = Candidates(project).named([name])
    expect = (candidate.case.get("expect") or {}) | checks
    expect = {key: value for key, value in expect.items() if value is not None}
    return edit(project, name, candidate.case | {"expect": expect})


def relabel(project: Project, name: str, label: str | dict[str, str]) -> Candidate:
    """Set the label that a candidate expects. Text such as "intent=refund, tone=angry" sets those of a combination."""
    [candidate] = Candidates(project).named([name])
    old = (candidate.case.get("expect") or {}).get("label")
    if isinstance(label, str) and "=" in label:
        pairs = [part.partition("=") for part in label.split(",")]
        label = {key.strip(): value.strip() for key, _, value in pairs}
    if isinstance(old, dict) and not isinstance(label, dict):
        raise SetupError.of(f"{name} expects several labels.", f"Say which, as {next(iter(old), 'key')}={label}.")
    texts = [label] if isinstance(label, str) else [*label, *label.values()]
    if not all(text.strip() for text in texts):
        raise SetupError.of(f"The label {quote(label)} is empty.", "Give one.")
    merged = old | label if isinstance(old, dict) and isinstance(label, dict) else label
    return add_checks(project, name, {"label": merged})


def drop(project: Project, names: Sequence[str]) -> list[Candidate]:
    """Set candidates aside. `sample` and `generate` will not offer them again."""
    store = Candidates(project)
    chosen = store.named(names)
    for candidate in chosen:
        store.move(candidate, "dropped")
    return chosen


def _attachment_writes(root: Path, candidate: Candidate) -> dict[Path, str]:
    """Return the attachments that keeping a candidate must write, by path. None may overwrite a file."""
    writes = {}
    files = candidate.case.get("files") or []
    for name in [files] if isinstance(files, str) else files:
        path, text = (root / FILES / name).resolve(), candidate.attachments.get(name)
        if not path.is_relative_to(root / FILES) or (text is None and not path.is_file()):
            raise SetupError.of(f'{candidate.name}: there is no attachment "{name}" in {FILES}.', "Edit its `files`.")
        if text is not None and path.exists() and read_text(path) != text:
            raise SetupError.of(f"{candidate.name}: {FILES}/{name} exists, with other content.", "Rename that file.")
        if text is not None and not path.exists():
            writes[path] = text
    return writes


def keep(project: Project, names: Sequence[str]) -> list[str]:
    """Add candidates to their suites, and return the new cases' names. If lint would refuse one, none is added."""
    project, store = Project(project.root), Candidates(project)
    groups = list(by_suite(project, store.named(names)))
    problems: list[Problem] = []
    attachments: dict[Path, str] = {}
    new: dict[str, Candidate] = {}
    for destination, group in groups:
        destination.require_writable()
        for candidate, faults in zip(group, lint_faults(destination, group), strict=True):
            problems += [Problem(f"{candidate.name}: {fault.message}", fault.fix) for fault in faults]
            # A review that was killed may have written the case, and not yet marked its candidate.
            if faults or destination.written(candidate.case["id"]) == candidate.case:
                continue
            name = _case_name(candidate)
            if name in project.loader.origins or name in new:
                problems.append(Problem(f"{candidate.name}: there is a case {name} already.", "Edit its id."))
            new[name] = candidate
            attachments |= _attachment_writes(project.root, candidate)
    if problems:
        raise SetupError(*problems)
    for path, text in attachments.items():
        write_whole(path, text.encode())
    for destination, group in groups:
        if cases := [candidate.case for candidate in group if new.get(_case_name(candidate)) is candidate]:
            destination.add(cases)
        for candidate in group:
            store.move(candidate, "kept")
    return [_case_name(candidate) for _, group in groups for candidate in group]


def _case_name(candidate: Candidate) -> str:
    return f"{candidate.suite}/{candidate.case['id']}"


def run_kept(project: Project, on_progress: OnProgress | None = None) -> Run | None:
    """Run one trial of each kept case that has had none, so that a case which cannot pass shows at once."""
    project, store = Project(project.root), Candidates(project)
    kept = store.all("kept")
    if not kept:
        return None
    project.require_readable()
    present = [candidate for candidate in kept if _case_name(candidate) in project.selections]
    logger.info("Running %d kept cases; %d more are no longer in a suite", len(present), len(kept) - len(present))
    run = None
    if present:
        suites = tuple({candidate.suite for candidate in present})
        request = RunRequest(suites=suites, only=tuple(map(_case_name, present)), runs=1)
        run = run_sync(run_suites(project, request, on_progress))
    for candidate in kept:
        case = run.cases.get(_case_name(candidate)) if run else None
        if candidate not in present or (case and case.runs > case.errors):
            store.forget(candidate, "kept")
    return run

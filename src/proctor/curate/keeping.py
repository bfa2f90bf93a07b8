"""Writes candidates into their suites, and takes a kept one out again. The caller must be the `sole_editor`."""

from pathlib import Path

from msgspec import structs

from proctor.curate.candidates import Candidate, Candidates
from proctor.curate.destination import Destination
from proctor.curate.faults import by_suite, lint_faults
from proctor.errors import Problem, SetupError
from proctor.files.io import read_bytes, read_text, write_whole
from proctor.files.layout import FILES
from proctor.project.project import Project


def _new_attachments(root: Path, candidate: Candidate) -> dict[str, bytes]:
    """Return the attachments that keeping a candidate must write, by path from `root`. None may overwrite a file."""
    writes = {}
    files = candidate.case.get("files") or []
    for name in [files] if isinstance(files, str) else files:
        path, text = (root / FILES / name).resolve(), candidate.attachments.get(name)
        if not path.is_relative_to(root / FILES) or (text is None and not path.is_file()):
            raise SetupError.of(f'{candidate.name}: there is no attachment "{name}" in {FILES}.', "Edit its `files`.")
        if text is not None and path.exists() and read_text(path) != text:
            raise SetupError.of(f"{candidate.name}: {FILES}/{name} exists, with other content.", "Rename that file.")
        if text is not None and not path.exists():
            writes[f"{FILES}/{name}"] = text.encode()
    return writes


def add_to_suites(root: Path, candidates: list[Candidate]) -> list[Candidate]:
    """Add candidates to their suites, and return them as they were kept. If one is refused, nothing is written."""
    project = Project(root)
    problems: list[Problem] = []
    writes: dict[str, bytes] = {}
    kept = []
    for group in by_suite(candidates):
        destination = Destination(project, group[0].suite, group[0].agent)
        destination.require_writable()
        new_file = [] if (root / destination.file).exists() else [destination.file]
        new: dict[str, Candidate] = {}
        for candidate, faults in zip(group, lint_faults(destination, group), strict=True):
            problems += [Problem(f"{candidate.name}: {fault.message}", fault.fix) for fault in faults]
            attachments = {}
            # A review that was killed may have written the case, and not yet marked its candidate.
            if not faults and destination.written(candidate.case["id"]) != candidate.case:
                name = candidate.case_name
                if name in project.loader.origins or name in new:
                    problems.append(Problem(f"{candidate.name}: there is a case {name} already.", "Edit its id."))
                new[name] = candidate
                attachments = _new_attachments(root, candidate)
            writes |= attachments
            kept.append(structs.replace(candidate, created=[*attachments, *new_file]))
        if new and not problems:
            cases = [candidate.case for candidate in new.values()]
            commented = {candidate.case["id"]: candidate.commented for candidate in new.values()}
            writes[destination.file] = destination.with_added(cases, commented)
    if problems:
        raise SetupError(*problems)
    for file, content in writes.items():
        write_whole((root / file).resolve(), content)
    store = Candidates(project)
    for candidate in kept:
        store.move(candidate, "kept")
    return kept


def take_from_suite(root: Path, candidate: Candidate) -> None:
    """Remove a kept candidate's case from its suite, with the files that were made for it and serve no other case."""
    project = Project(root)
    destination = Destination(project, candidate.suite, candidate.agent)
    if candidate.case_name in project.loader.origins:
        cases_left = destination.remove(candidate.case, candidate.commented)
        if not cases_left and destination.file in candidate.created:
            (root / destination.file).unlink()
    others = (item.case for item in project.selections.values() if item.name != candidate.case_name)
    in_use = {name for case in others for name in case.files or ()}
    for name, text in candidate.attachments.items():
        path = root / FILES / name
        is_its_own = f"{FILES}/{name}" in candidate.created and name not in in_use
        if is_its_own and path.exists() and read_bytes(path) == text.encode():
            path.unlink()

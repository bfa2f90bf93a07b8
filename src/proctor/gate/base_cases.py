"""Reading the base commit's cases, to find what a change did to them."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator

from proctor.cases.catalog import Catalog
from proctor.cases.selection import name_of
from proctor.files.layout import ACCEPTED, CONFIG, EVALS, FILES, HISTORY
from proctor.gate.base_commit import Base
from proctor.gate.base_runner import BaseRunner
from proctor.gate.case_versions import CodeChanges
from proctor.gate.edits import Edits
from proctor.gate.manifest import Manifest
from proctor.gate.tool_changes import find_tool_changes
from proctor.models.settings import split_route
from proctor.project.config import Config
from proctor.results.findings import Finding
from proctor.results.run import Run
from proctor.runner.session import LoadedProject

_MAY_GUARD = re.compile(rb"safety|pinned", re.IGNORECASE)
_OPAQUE = (".py", ".xlsx")
"""Suite files whose bytes need not show what they hold."""


async def find_edits(
    loaded: LoadedProject, base: Base | None, runner: BaseRunner | None
) -> tuple[Edits, list[Finding]]:
    """The change's edits to the cases, and the findings on any of the base's that could not be read."""
    project = loaded.project
    ours = Manifest(loaded.catalog, project.config)
    if base is None or runner is None:
        return Edits(Manifest(Catalog(), project.config) if base else ours, ours), []
    # Reading the base's cases takes a checkout, so that is done only if they could differ from ours.
    changes_judge = _changes_judge(base, project.config)
    if not changes_judge and not _may_differ(base, loaded.catalog):
        return Edits(ours, ours), []
    catalog = await runner.catalog()
    theirs = Manifest(catalog or Catalog(), base.config or project.config)
    tools = await find_tool_changes(loaded.workers, runner, theirs, ours)
    edits = Edits(theirs, ours, CodeChanges(project, base, theirs), tools, changes_judge=changes_judge)
    return edits, list(_unread_findings(base, catalog))


def _changes_judge(base: Base, ours: Config) -> bool:
    def judge_of(config: Config) -> object:
        routes = config.roles.get("judge", [])
        providers = [split_route(route)[0] for route in ([routes] if isinstance(routes, str) else routes)]
        return config.judge, routes, [config.providers.get(name) for name in providers]

    prompt = ours.judge.prompt and posixpath.normpath(base.repository.prefix + ours.judge.prompt)
    return judge_of(ours) != judge_of(base.config or ours) or prompt in base.changed


def _may_differ(base: Base, ours: Catalog) -> bool:
    prefix = base.repository.prefix
    records = tuple(f"{prefix}{folder}/" for folder in (HISTORY, ACCEPTED))
    changed = [path for path in base.changed if not path.startswith(records)]
    sources = (f"{prefix}{EVALS}/", prefix + CONFIG)
    return any(ours.depends_on_other_files or path.startswith(sources) for path in changed)


def _suite_of(path: str) -> str:
    """The name of the suite that a path from the project's root is part of."""
    name, slash, _ = path.removeprefix(f"{EVALS}/").partition("/")
    return name if slash else name.rpartition(".")[0]


def unseen_edit_findings(edits: Edits, history: Iterable[Run], accepted: Collection[str]) -> Iterator[Finding]:
    """Where the base's cases cannot be read, main's newest record of them still shows which are no longer there."""
    waiting, ours = set(edits.base.catalog.incomplete), {item.hash for item in edits.ours.cases.values()}
    lost: list[str] = []
    for run in history if waiting else ():
        for suite in (suite for suite in run.suites if suite.name in waiting and not (suite.subset or run.top_up)):
            waiting.remove(suite.name)
            unread = (case for case in suite.cases if case.key not in edits.base.cases)
            lost += [case.key for case in unread if case.hash not in ours and name_of(case.key) not in accepted]
        if not waiting:
            break
    if lost:
        message = (
            "changed since main was recorded, and could not be read on the base commit to hold this change to. "
            "If that is meant: proctor accept CASE --reason TEXT"
        )
        yield Finding("bar", "error", message, lost)


def _unread_findings(base: Base, catalog: Catalog | None) -> Iterator[Finding]:
    """An edit to cases that cannot be read on the base goes unseen, which a safety or pinned case must not risk."""
    if catalog and not catalog.incomplete:
        return
    repository = base.repository
    files = {path: blob for path, blob in repository.files(base.commit, EVALS).items() if _suite_of(path)[:1] != "_"}
    unread = set(catalog.incomplete) if catalog else set(map(_suite_of, files))
    changed = {path.removeprefix(repository.prefix) for path in base.changed}
    in_evals = {path for path in changed if path.startswith(f"{EVALS}/")}
    shares_a_file = any(path.startswith(f"{FILES}/") for path in in_evals)
    touched = unread if shares_a_file else unread & set(map(_suite_of, in_evals))
    guarding = [
        (path, content)
        for path, content in zip(files, repository.read(list(files.values())), strict=True)
        if path.endswith(_OPAQUE) or _MAY_GUARD.search(content)
    ]
    at_risk = [
        suite
        for suite in sorted(touched)
        if any(_suite_of(path) == suite or f"{suite}/".encode() in content for path, content in guarding)
    ]
    if at_risk:
        message = (
            f"On the base commit, {', '.join(at_risk)} could not be read whole. This change touches that, and it may "
            "hold safety or pinned cases, so whether they were weakened cannot be told."
        )
        yield Finding("bar", "error", message, suites=at_risk)
    else:
        which = ", ".join(sorted(unread)) if catalog else "the suites"
        yield Finding(
            "note", "warn", f"On the base commit, {which} could not be read whole, so edits to cases may go unseen."
        )

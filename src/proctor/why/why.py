"""`why`, from top to bottom: pick the red run and its cases, search its edits or commits, and say what was found."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

from msgspec import structs

from proctor.cases.selection import name_of
from proctor.ci.event import in_ci
from proctor.ci.lanes.reuse import keep_causes
from proctor.errors import SetupError
from proctor.files.io import private_folder
from proctor.project.project import Project
from proctor.results.explanation import Explanation
from proctor.results.run import RequestCounts, Run
from proctor.store.trial_log import TrialLog
from proctor.why import dead_ends
from proctor.why.lab import Lab
from proctor.why.search import Search, every_run
from proctor.why.symptoms import cases_to_explain, groups_of_symptoms


async def explain(
    project: Project, asked: Sequence[str], max_requests: int, *, resume: bool, tell: Callable[[str], None]
) -> tuple[Explanation, bytes]:
    """Return what was found, and the patch that undoes the causes. They are also saved in the red run's record."""
    began, repository = monotonic(), project.repository
    run = _last_red_run(project)
    if not (repository and run.commit and repository.resolve(run.commit)):
        raise SetupError.of("The commit of the last red run is not here.", "Commit the project, or fetch its history.")
    if in_ci() and any(finding.kind == "reused" for finding in run.findings):
        raise SetupError.of("This verdict is a reused one, so it is not searched again.", "Its report has any causes.")
    keys, cases = cases_to_explain(run, asked), run.cases
    if not keys:
        raise SetupError.of("No case did worse in the last red run, so no trial can explain it.", "See its report.")
    new = [] if asked else [key for key in keys if key in cases and cases[key].is_new]
    groups = groups_of_symptoms(project.store, run, [key for key in keys if key not in new])
    budget = project.config.budget
    budget = structs.replace(budget, calls=max_requests if budget.calls is None else min(budget.calls, max_requests))
    async with AsyncExitStack() as stack:
        journal = stack.enter_context(_journal(project, run, resume=resume))
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="proctor-why-")))
        lab = Lab(project, repository, journal, budget)
        stack.push_async_callback(lab.aclose)
        search = Search(project, repository, run, lab, scratch, tell)
        await search.explain(groups)
        causes, patch = list(search.causes()), search.patch()
    uses = lab.uses
    explanation = Explanation(
        run=run.id,
        base=search.base,
        causes=causes,
        unexplained=[*search.unexplained, *([dead_ends.new_cases(list(map(name_of, new)))] if new else [])],
        held_out=[name_of(key) for key in keys if key in cases and cases[key].held_out],
        trials=lab.trials_made,
        resumed_trials=lab.trials_resumed,
        uses=uses,
        model_requests=RequestCounts.of(uses),
        seconds=round(monotonic() - began, 3),
    )
    if causes and project.store.has_ended(run.id):
        explained = structs.replace(run, causes=causes)
        project.store.save(explained)
        keep_causes(project.root, explained)
    return explanation, patch


def _last_red_run(project: Project) -> Run:
    """A plain run that failed after a gate, on the same commit, was only a closer look at what the gate found."""
    newest = None
    for run in every_run(project):
        if run.verdict != "fail" or run.command not in ("run", "gate") or run.route:
            continue
        if newest and run.commit != newest.commit:
            break
        if run.command == "gate":
            return run
        newest = newest or run
    if newest is None:
        raise SetupError.of("There is no red run to explain.", "Run `proctor gate` first.")
    return newest


def _journal(project: Project, run: Run, *, resume: bool) -> TrialLog:
    """Only that of one run is kept."""
    folder = private_folder(project.root, "why")
    path = folder / f"{run.id}.db"
    if not (resume and path.exists()):
        shutil.rmtree(folder)
        folder.mkdir()
    return TrialLog(path, write=True)

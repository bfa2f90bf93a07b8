"""Finds a stored run, or a case's stored trials, for `proctor show` and the scoreboard."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from proctor.baselines.held_out import held_out_names, mark_held_out
from proctor.cases.selection import name_of
from proctor.cases.suite_files import may_have_settings
from proctor.errors import Problem, SetupError, suggest
from proctor.project.project import Project
from proctor.results.contrast import SideBySide
from proctor.results.run import Run
from proctor.results.trial import Trial
from proctor.store.trial_log import RunInProgress, TrialLog

logger = logging.getLogger(__name__)


def _logs(project: Project, run: str | None) -> Iterator[tuple[Path, Run | None]]:
    """Yield the trial logs to search, newest first, each with its run's record if the run has ended."""
    store = project.store
    if run and run.endswith(".db"):
        yield Path(run), None
        return
    run_ids = [store.find(run).id] if run else store.ids(unfinished_too=True)
    for run_id in run_ids:
        yield store.folder / f"{run_id}.db", store.read_if_sound(run_id)


def _keys(reference: str, stored: set[str], run: Run | None) -> list[str]:
    """List the stored keys that a reference could mean. It may be a key, "suite/id", or an id alone."""
    suites = run.suites if run else []
    in_suite = [case.key for suite in suites for case in suite.cases if f"{suite.name}/{case.id}" == reference]
    if exact := [key for key in (reference, *in_suite) if key in stored]:
        return exact[:1]
    return sorted(key for key in stored if reference in (name_of(key), name_of(key).partition("/")[2]))


def _is_held_out(key: str, project: Project, run: Run | None) -> bool:
    """Tell whether a case is held out now, or was when the run was made."""
    then = run.cases.get(key) if run else None
    # It takes a setting to hold cases out, and the largest suites are slow to load and have none.
    now = project.selections.get(key) if may_have_settings(project.root, key.partition("/")[0]) else None
    return bool((then and then.held_out) or (now and now.held_out))


class _Found(NamedTuple):
    trials: list[Trial]
    kept: list[Trial]
    """Main's kept trials, if a gate compared the case with those."""
    run: Run | None


def find_trials(project: Project, case: str, run: str | None = None, *, held_out: bool = False) -> list[Trial]:
    """Find a case's trials in `run` (an id, or the path of a .db file), or in the newest run that has any."""
    return _find(project, case, run, held_out=held_out).trials


def _find(project: Project, case: str, run: str | None, *, held_out: bool) -> _Found:
    known: set[str] = set()
    damage: list[Problem] = []
    for path, record in _logs(project, run):
        try:
            with TrialLog(path) as log:
                stored = set() if log.is_blank else {key for key, _ in log.slots()}
                keys = _keys(case, stored, record)
                trials = [trial for key in keys for trial in log.trials(key)]
                kept = [trial for key in keys for trial in log.kept_trials(key)]
        except SetupError as error:
            if run:
                raise
            logger.info("Skipped run %s. %s", path.stem, error.problems[0].message)
            damage += () if isinstance(error, RunInProgress) else error.problems
            continue
        if len({name_of(key) for key in keys}) > 1:
            raise SetupError.of(f'"{case}" names several cases.', f"Name one of: {', '.join(keys)}.")
        if not held_out and any(_is_held_out(key, project, record) for key in keys):
            fix = "Add --held-out to see it anyway. Tuning to it would spoil the held-out score."
            raise SetupError.of(f'"{case}" is held out.', fix)
        if keys:
            logger.info("Reading the trials of %s from run %s", ", ".join(keys), path.stem)
            return _Found(trials, kept, record)
        known = known or stored
    if damage and not known:
        raise SetupError(*damage)
    raise SetupError.of(
        f'No stored run has a trial of "{case}".', suggest(case, known, "stored cases") if known else "Run it first."
    )


def pair_of(trials: Sequence[Trial], run: Run | None, number: int | None = None) -> SideBySide | None:
    """Put one of the change's trials beside one of the base's, or return None if the base has none."""
    from proctor.contrast.pair import side_by_side
    from proctor.contrast.sides import CaseSides

    own = [trial for trial in trials if not trial.control]
    if not own:
        return None
    chosen = next((trial for trial in own if trial.number == number), None)
    if number and not chosen:
        raise SetupError.of(f"There is no trial {number}.", f"This case has {len(own)}.")
    # A case that several suites run in their own ways has a key for each.
    key = (chosen or most_telling(own)).key
    base = [trial for trial in trials if trial.key == key and trial.control and trial.outcome.status != "errored"]
    group = next((one for one in (run.contrasts if run else ()) if key in one.cases), None)
    sides = CaseSides(key, base, [one for one in own if one.key == key])
    return side_by_side(sides, chosen, group) if base else None


def find_pair(project: Project, case: str, run: str | None, number: int | None, *, held_out: bool) -> SideBySide:
    trials, kept, record = _find(project, case, run, held_out=held_out)
    if pair := pair_of([*trials, *kept], record and _as_today(record, project), number):
        return pair
    fix = (
        "A gate tries a case on the base commit once it looks worse. Name such a gate with --run, or leave out --base."
    )
    raise SetupError.of(f'{"That run" if run else "The newest run with it"} has no trial of "{case}" on the base.', fix)


def _as_today(run: Run, project: Project) -> Run:
    return mark_held_out(run, held_out_names(project.selections.values()))


def find_run(project: Project, reference: str = "last") -> Run:
    """Find a stored run, and leave out the details of held-out cases."""
    run = project.store.find_ended(reference)
    logger.info('"%s" is run %s', reference, run.id)
    # Loading the suites takes time, and a run that quotes no answer has nothing to hide.
    quotes = run.contrasts or any(case.reason for suite in run.suites for case in suite.cases)
    return _as_today(run, project) if quotes else run


def worst_first(trials: list[Trial]) -> list[Trial]:
    """Sort trials: failures, then errors, then passes from the lowest score. The base commit's come last."""
    order = {"failed": 0, "errored": 1, "passed": 2}
    return sorted(trials, key=lambda trial: (trial.control, order[trial.outcome.status], trial.outcome.score or 0))


def most_telling(trials: list[Trial]) -> Trial:
    """Return the trial to look at first, which is the worst."""
    return worst_first(trials)[0]

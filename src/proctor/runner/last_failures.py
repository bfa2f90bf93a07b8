"""`--failed`: the cases that went wrong in the last run."""

from proctor.errors import SetupError
from proctor.results.run import CaseResult, Run
from proctor.store.runs import RunStore


def _is_an_experiment(run: Run) -> bool:
    return run.command == "sweep" or any(prompt.swapped for prompt in run.prompts.values())


def went_wrong(case: CaseResult) -> bool:
    """Whether a case failed a trial, drifted or has no score, and that is news."""
    if case.status in ("known-failure", "accepted"):
        return False
    return case.status == "drifted" or case.tally.failures > 0 or not case.tally.runs


def last_failures(store: RunStore) -> tuple[str, ...]:
    """The keys of those cases in the newest run that has ended. Held-out ones are left out, so nobody tunes to them."""
    run = next((run for run in store.runs() if run.suites and not _is_an_experiment(run)), None)
    if run is None:
        raise SetupError.of("--failed needs an earlier run, and there is none.", "Run without it first.")
    failures = [case for case in run.cases.values() if went_wrong(case)]
    if keys := tuple(case.key for case in failures if not case.held_out):
        return keys
    what = "Only held-out cases" if failures else "No case"
    raise SetupError.of(f"{what} failed in the last run, {run.id}, so --failed selects nothing.", "Run without it.")

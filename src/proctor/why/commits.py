"""Finding the commit at which cases began to fail, for a red run that no one change is behind."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from proctor.git import Commit, Repository
from proctor.results.run import Run
from proctor.text.wording import counted
from proctor.why.change import Version
from proctor.why.inquiry import DeadEnd
from proctor.why.lab import CannotRun
from proctor.why.symptoms import Symptom, count
from proctor.why.trials import Failure, Trials, symptoms_of

_PROVIDER_MOVED = 0.2
_SURPRISE = 0.02
_SURE = 0.99


class Step(NamedTuple):
    """Where the harm came in. `before` is the commit's parent, unless that cannot be run."""

    before: str
    commit: Commit


def last_good_commit(repository: Repository, red: Run, earlier: Iterable[Run], keys: Sequence[str]) -> str | None:
    """That of the newest run which passed these cases, among those of the red commit and of its ancestors."""
    assert red.commit
    for run in earlier:
        if run.id >= red.id or not run.commit or run.dirty or run.route or run.top_up or run.rescored:
            continue
        cases = [case for key, case in run.cases.items() if key in keys]
        # A case that is untouched was run on old answers, which say nothing of the provider on that day.
        has_passed = all(case.status in ("passed", "flaky", "fixed") and not case.untouched for case in cases)
        if cases and has_passed and repository.merge_base(run.commit, red.commit) == run.commit:
            return run.commit
    return None


async def find_commit(
    trials: Trials, good: str, commits: Sequence[Commit], symptoms: Sequence[Symptom], tell: Callable[[str], None]
) -> Step | DeadEnd:
    """`commits` are those after the `good` one, oldest first."""
    versions = [Version.at(commit) for commit in (good, *(commit.hash for commit in commits))]
    hunt = await trials.hunt(versions[-1], versions[0], symptoms, is_red=True)
    if not hunt.failures:
        return DeadEnd(symptoms, "base-as-bad" if hunt.is_often_the_same else "not-reproduced", hunt)
    last = await _first_to_repeat(trials, versions, hunt.failures)
    if last < len(commits):
        tell(f"Cleared the last {len(commits) - last:,} of {counted(len(commits), 'commit')} at no cost.")
    tell(f"Trying {counted(last, 'commit')}.")
    prior = [_PROVIDER_MOVED, *[1 / max(last, 1)] * last, _SURPRISE]
    try:
        replays = await trials.replay(versions[0], hunt.failures)
        starts = [failure.start(replayed.shared) for failure, replayed in replays.items()]
    except CannotRun:
        starts = [failure.start(()) for failure in hunt.failures]
    search = partial(trials.first_harmed, versions[: last + 1], prior, starts, symptoms_of(hunt.failures))
    span = await search()
    if span.last == 0:  # No pairs will check this answer, so the search itself must be sure of it.
        span = await search(certainty=_SURE)
    if span.last == 0 and span.chance >= _SURE:
        on_base = count(trials.seen(versions[0], (start.name for start in starts)))
        return DeadEnd(symptoms, "base-as-bad", hunt, on_base=on_base)
    if span.last == 0 or span.first > last:
        return DeadEnd(symptoms, "not-reproduced", hunt)
    return Step(versions[max(span.first - 1, 0)].name, commits[min(span.last, last) - 1])


async def _first_to_repeat(trials: Trials, versions: list[Version], failures: list[Failure]) -> int:
    """An early version that fails just as the last one does, on the same answers. Later commits are not to blame."""
    low, high = 0, len(versions) - 1
    replayable = [failure for failure in failures if failure.answers]
    while replayable and high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if await trials.repeats(versions[middle], replayable) else (middle, high)
    return high

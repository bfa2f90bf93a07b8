"""Finding a case in a run that was recorded before the case or its suite was renamed."""

from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher

from proctor.cases import Selection
from proctor.results.run import CaseResult, Run


def results_in(run: Run, keys: Iterable[str], existing: Mapping[str, Selection]) -> dict[str, CaseResult]:
    """The run's results for these keys. A key that it lacks gets that of a case with the same hash which is gone."""
    cases, found = run.cases, {}
    gone: dict[str, list[str]] = {}
    for key in sorted(cases.keys() - existing.keys()):
        gone.setdefault(cases[key].hash, []).append(key)
    for key in keys:
        if key in cases:
            found[key] = cases[key]
        elif key in existing and (former := gone.get(existing[key].hash)):
            # A case that several agents run has one hash, and only its keys tell them apart.
            _, nearest = max((SequenceMatcher(None, old, key).ratio(), old) for old in former)
            former.remove(nearest)
            found[key] = cases[nearest]
    return found


def newest_results(
    history: Iterable[Run], keys: Collection[str], existing: Mapping[str, Selection]
) -> dict[str, CaseResult]:
    """Each case's result in the first run that has it."""
    newest: dict[str, CaseResult] = {}
    for run in history if keys else ():
        newest = results_in(run, keys, existing) | newest
        if len(newest) == len(keys):
            break
    return newest

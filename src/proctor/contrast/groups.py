"""Puts the cases of a finding into groups that fail alike, and gathers the evidence on each group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from msgspec import structs

from proctor.contrast.edits import excerpts_of_both
from proctor.contrast.habits import habits
from proctor.contrast.sides import CaseSides, Failure, answer_of, replies_of, troubled, usual_failure
from proctor.contrast.told import differences_of_a_pair, told_differently
from proctor.results.contrast import Answers, Contrast, Telling, ToldDiff
from proctor.results.findings import FindingKind
from proctor.results.trial import Outcome

MOST_TRIALS = 20
"""Of each side of a case. This limit and the next two keep the work small however much has broken."""
_MOST_CASES = 20
_MOST_GROUPS = 30
_MOST_DIFFS = 3
_MOST_LINES = 12


def _telling(cases: Sequence[CaseSides], diffs: list[ToldDiff], has_unsure: bool) -> Telling:
    seen = [any(trial.requests for case in cases for trial in getattr(case, side)) for side in ("base", "change")]
    if not all(seen):
        return "unseen-on-one-side" if any(seen) else "unseen"
    if diffs or has_unsure:
        return "differently" if diffs else "unclear"
    base, change = cases[0].pair()
    has_same_replies = base.requests and replies_of(base) == replies_of(change)
    return "same-replies" if has_same_replies and not differences_of_a_pair(base, change) else "alike"


def _answers(case: CaseSides) -> Answers | None:
    base, change = case.pair()
    old, new = answer_of(base), answer_of(change)
    if base.is_kept and change.requests and not change.fault:  # main kept the model's words, and not the agent's
        new = change.requests[-1].reply
    return Answers(case.key, *excerpts_of_both(old, new)) if old.split() != new.split() else None


def contrast_of(kind: FindingKind, cases: Sequence[CaseSides], *, is_confirmed: bool = True) -> Contrast:
    """Cases that are not `is_confirmed` to be worse were picked for failing, so what their trials do proves nothing."""
    diffs, has_unsure = told_differently(cases, tools_are_confirmed=kind == "tool-fails")
    failure = cases[0].failure if is_confirmed else Failure((), (), crashed=False)
    return Contrast(
        kind,
        [case.key for case in cases],
        len(cases),
        _telling(cases, diffs, has_unsure),
        *failure,
        is_with_kept_trials=any(case.is_with_kept_trials for case in cases),
        habits=habits(cases) if is_confirmed else [],
        diffs=diffs,
        answers=_answers(cases[0]) if is_confirmed and not diffs else None,
    )


def _tools_on_the_way(outcomes: Sequence[Outcome], failure: Failure) -> frozenset[str]:
    """The tools that a case calls whenever it fails in this way."""
    called = [frozenset(one.tools) for one in troubled(outcomes) if Failure.of(one) == failure]
    return frozenset.intersection(*called)


def contrasts_of(
    kind: FindingKind,
    outcomes: Mapping[str, Sequence[Outcome]],
    read: Callable[[str], CaseSides],
    *,
    is_confirmed: bool = True,
) -> list[Contrast]:
    """Group the cases by the change's `outcomes`, the largest group first. `read` gives the trials of one."""
    ways = Counter(way for of_the_case in outcomes.values() for way in set(map(Failure.of, troubled(of_the_case))))
    failures = {key: usual_failure(of_the_case, ways) for key, of_the_case in outcomes.items()}
    sides = cache(lambda key: read(key)._replace(shared_failure=failures[key]))

    def contrast(keys: list[str]) -> Contrast:
        made = contrast_of(kind, [sides(key) for key in keys[:_MOST_CASES]], is_confirmed=is_confirmed)
        return structs.replace(made, cases=keys)

    groups: defaultdict[object, list[str]] = defaultdict(list)
    for key, failure in failures.items():
        groups[(failure, _tools_on_the_way(outcomes[key], failure)) if is_confirmed else None].append(key)
    apart = [contrast(keys) for keys in sorted(groups.values(), key=len, reverse=True)[:_MOST_GROUPS]]
    # Cases that call other tools may still have one story, and together they have more trials to tell it with.
    places = {key: place for place, key in enumerate(outcomes)}
    return [one if one in apart else contrast(sorted(one.cases, key=places.__getitem__)) for one in joined(apart)]


def joined(contrasts: Iterable[Contrast]) -> list[Contrast]:
    """Make one of the groups that have the same story, the largest first. Each keeps the evidence of its first part."""
    by_story: dict[object, Contrast] = {}
    for one in contrasts:
        if (first := by_story.setdefault(one.story, one)) is not one:
            by_story[one.story] = structs.replace(first, cases=[*first.cases, *one.cases])
    return sorted(by_story.values(), key=lambda one: -len(one.cases))


def for_a_report(contrast: Contrast, *, may_quote: bool) -> Contrast:
    """Cut the diffs down to a few short ones. Unless it `may_quote` what the model was told, only their places stay."""
    most = _MOST_LINES if may_quote else 0
    diffs = [structs.replace(one, lines=one.lines[:most], more=len(one.lines[most:])) for one in contrast.diffs]
    return structs.replace(contrast, diffs=diffs[:_MOST_DIFFS], more_diffs=len(diffs[_MOST_DIFFS:]))

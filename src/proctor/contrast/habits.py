"""What one side's trials do, and the other's do not. Any two live trials differ, so only counts over many can tell."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from proctor.contrast.sides import CHANCE, CaseSides, replies_of
from proctor.results.contrast import Habit, Share
from proctor.results.trial import Trial
from proctor.stats.exact import stratified_lower_tail
from proctor.text.wording import quote

_LEAST_GAP = 0.4
"""With enough trials even a slight shift is no chance, but it would not explain a broken case."""
_MOST_TOOLS_IN_ORDER = 8


class _Action(NamedTuple):
    rank: int
    """Of actions that set the sides apart equally well, the one with the lowest says most."""
    words: str


def _steps(trial: Trial) -> list[set[str]]:
    """The calls of one step have no order among themselves."""
    return [{call.tool for call in message.calls} for message in trial.transcript.messages if message.calls]


def _actions(trial: Trial, leading: Collection[str], *, is_whole: bool) -> Iterator[_Action]:
    """Where some trial is not `is_whole`, only what all of them show is compared.

    "First" is worth saying only of the `leading` tools, which some trial calls first and then follows with another.
    """
    outcome, transcript = trial.outcome, trial.transcript
    yield from (_Action(0, f"get an error from {tool}") for tool in outcome.failed_tools)
    if outcome.crashed:
        yield _Action(0, "crash or time out")
    if outcome.label:
        yield _Action(1, f"give the label {quote(outcome.label)}")
    if not transcript.reports_tools:
        return
    calls = Counter(call.tool for call in transcript.calls)
    tools = list(calls if is_whole else outcome.tools)
    steps = _steps(trial)
    first = {tool: at for at, step in reversed(list(enumerate(steps))) for tool in step}
    if not tools:
        yield _Action(2, "call no tool")
    yield from (_Action(3, f"call {tool}") for tool in tools)
    if is_whole:
        yield from (_Action(2, f"call {tool} first") for step in steps[:1] for tool in step if tool in leading)
        for one, other in combinations(tools[:_MOST_TOOLS_IN_ORDER], 2):
            if first[one] < first[other]:
                yield _Action(5, f"call {one} before {other}")
        yield from (_Action(5, f"call {tool} more than once") for tool, count in calls.items() if count > 1)
        for call in transcript.calls:
            yield from (_Action(4, f"call {call.tool} with {name} {quote(value)}") for name, value in call.args.items())
            yield from (_Action(6, f"give {call.tool} the argument {name}") for name in call.args)


def _rewording(trial: Trial) -> Iterator[_Action]:
    answer, reply = trial.transcript.answer, trial.requests[-1].reply
    if answer and reply and answer.split() != reply.split():
        yield _Action(1, "alter the model's last reply")


def _comparable(case: CaseSides) -> tuple[list[Trial], list[Trial]]:
    """Replays repeat a few of main's trials many times, so they compare only with replays of the same ones."""
    base, change = ([one for one in side if one.outcome.status != "errored"] for side in (case.base, case.change))
    uses = [use for trial in (*base, *change) if not trial.is_kept for use in trial.outcome.uses]
    if not any(use.reused for use in uses) or any(use.live_calls for use in uses):
        return base, change
    shared = set(map(replies_of, base)) & set(map(replies_of, change))
    if not shared:  # they come from recordings, of which each side has its own
        return base, change
    return [one for one in base if replies_of(one) in shared], [one for one in change if replies_of(one) in shared]


class _Counts(NamedTuple):
    base: Counter[_Action]
    base_trials: int
    change: Counter[_Action]
    change_trials: int


def _counts(case: CaseSides, leading: Collection[str]) -> _Counts:
    base, change = _comparable(case)
    # A kept trial's transcript lacks the calls that the agent's own code made, which only its outcome names.
    is_whole = all({call.tool for call in one.transcript.calls} == {*one.outcome.tools} for one in base if one.is_kept)
    has_replies = all(one.requests and not one.is_kept for one in (*base, *change))

    def actions(trial: Trial) -> set[_Action]:
        return {*_actions(trial, leading, is_whole=is_whole), *(_rewording(trial) if has_replies else ())}

    on_base, on_change = (Counter(action for trial in side for action in actions(trial)) for side in (base, change))
    return _Counts(on_base, len(base), on_change, len(change))


def habits(cases: Sequence[CaseSides]) -> list[Habit]:
    """The action that most marks the base's trials, and the one that most marks the change's, where there is one."""
    courses = (_steps(trial) for case in cases for trial in (*case.base, *case.change))
    leading = {tool for steps in courses if len(steps) > 1 for tool in steps[0]}
    counts = [one for case in cases if (one := _counts(case, leading)).base_trials and one.change_trials]
    base_trials, change_trials = sum(one.base_trials for one in counts), sum(one.change_trials for one in counts)
    # Actions that always go together are one try at finding a difference, and not several.
    by_pattern: dict[tuple[tuple[int, int, int, int], ...], _Action] = {}
    for action in sorted({action for one in counts for action in (*one.base, *one.change)}):
        pattern = tuple((one.change[action], one.change_trials, one.base[action], one.base_trials) for one in counts)
        if any(0 < change + base < trials + others for change, trials, base, others in pattern):
            by_pattern.setdefault(pattern, action)
    tries = len({min(pattern, _opposite(pattern)) for pattern in by_pattern})

    best: dict[bool, tuple[tuple[float, int], Habit]] = {}
    for pattern, action in by_pattern.items():
        change, _, base, _ = map(sum, zip(*pattern, strict=True))
        habit = Habit(action.words, Share(base, base_trials), Share(change, change_trials))
        gap = habit.change.rate - habit.base.rate
        # Each case is weighed by itself, since the sides may have their trials in different cases.
        if (
            abs(gap) >= _LEAST_GAP
            and tries * stratified_lower_tail(_opposite(pattern) if gap > 0 else pattern) <= CHANCE
        ):
            merit = round(abs(gap), 1), -action.rank
            if (gap > 0) not in best or merit > best[gap > 0][0]:
                best[gap > 0] = merit, habit
    return [habit for _, (_, habit) in sorted(best.items())]


def _opposite(pattern: Sequence[tuple[int, int, int, int]]) -> tuple[tuple[int, int, int, int], ...]:
    return tuple((trials - change, trials, others - base, others) for change, trials, base, others in pattern)

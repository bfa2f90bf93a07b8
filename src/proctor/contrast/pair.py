"""A trial of each side, step beside step, for `show --base` and the scoreboard."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from msgspec import structs

from proctor.contrast.edits import edits
from proctor.contrast.groups import MOST_TRIALS, contrast_of
from proctor.contrast.sides import CaseSides, Failure, replies_of
from proctor.contrast.told import differences_of_a_pair
from proctor.results.contrast import Contrast, Row, SideBySide
from proctor.results.trial import Trial

_Step = tuple[str, str]


def _rows(base: Sequence[_Step], change: Sequence[_Step]) -> Iterator[Row]:
    for tag, first, last, new_first, new_last in SequenceMatcher(None, base, change).get_opcodes():
        olds, news = base[first:last], change[new_first:new_last]
        if tag == "equal":
            yield from (Row(label, text, text) for label, text in olds)
            continue
        # Within a stretch that differs, a call goes beside a call, and an answer beside an answer.
        matcher = SequenceMatcher(None, [label for label, _ in olds], [label for label, _ in news], autojunk=False)
        for _, start, end, new_start, new_end in matcher.get_opcodes():
            for old, new in zip_longest(olds[start:end], news[new_start:new_end]):
                label = " / ".join(dict.fromkeys(step[0] for step in (old, new) if step))
                yield Row(label, old[1] if old else None, new[1] if new else None)


def side_by_side(case: CaseSides, of_the_change: Trial | None, group: Contrast | None) -> SideBySide:
    """Pair a trial of the change, by default a typical failure, with the most similar good one of the base.

    `group` is what the gate found of the cases that fail like this one. It speaks where the case has too few trials.
    """
    shared = Failure(group.failed_checks, group.failed_tools, group.crashed) if group else None
    case = CaseSides(case.key, case.base[:MOST_TRIALS], case.change[:MOST_TRIALS], shared)
    base, change = case.pair(of_the_change)
    olds, news = list(base.steps()), list(change.steps())
    if base.is_kept:  # it has only what the model said, and the case asked both sides the same
        olds = [*news[: [label for label, _ in news[:1]].count("user")], *olds]
    contrast = contrast_of("regressed", [case])
    if group and contrast.told == "unclear":
        contrast = group
    # The rows have the answers and the tools' results.
    quoted = {diff.place for diff in contrast.diffs if diff.lines}
    others = [one for one in differences_of_a_pair(base, change) if one.where != "result" and one.place not in quoted]
    return SideBySide(
        base,
        change,
        list(_rows(olds, news)),
        has_same_replies=bool(base.requests) and replies_of(base) == replies_of(change),
        contrast=structs.replace(contrast, answers=None),
        other_diffs=others,
    )


def marked(text: str, other: str | None) -> Iterator[tuple[str, bool]]:
    """Cut one side of a row into pieces, each with whether the other side lacks it."""
    at = 0
    for edit in edits(text, other or ""):
        yield from ((text[at : edit.start], False), (text[edit.start : edit.end], True))
        at = edit.end
    yield text[at:], False

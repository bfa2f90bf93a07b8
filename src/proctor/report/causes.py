"""What `why` found, as the sentences that every format shares and as text for a terminal."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from proctor.report import outline
from proctor.results.causes import Cause, Place, Unexplained
from proctor.results.explanation import Explanation
from proctor.text.display import inert, one_line, wrapped
from proctor.text.wording import counted, join

_MOST_CASES = 8


def by_harm(causes: Sequence[Cause]) -> list[list[Cause]]:
    return [list(harm) for _, harm in groupby(causes, key=lambda cause: cause.harm)]


def heading(harm: Sequence[Cause]) -> str:
    cases = counted(len(harm[0].cases), "case")
    if len(harm) == 1:
        return f"This edit made {cases} worse"
    how = "can only be undone together" if all(cause.inseparable for cause in harm) else "do harm only together"
    return f"These {len(harm)} edits made {cases} worse, and {how}"


def origin(cause: Cause) -> str:
    return ", ".join(filter(None, [f"from commit {cause.commit[:7]}", cause.subject])) if cause.commit else ""


def evidence(cause: Cause, harm: Sequence[Cause]) -> str:
    """Edits that were undone together have one piece of evidence, which stands after the last of them."""
    after = harm[harm.index(cause) + 1 :]
    is_shared = cause.inseparable and any(one.inseparable and one.evidence == cause.evidence for one in after)
    return "" if is_shared else str(cause.evidence)


def cases_line(cases: Sequence[str], held_out: Collection[str]) -> str:
    """Held-out cases are only counted."""
    named = [case for case in cases if case not in held_out]
    others = counted(len(cases) - len(named), "held-out case") if len(named) < len(cases) else ""
    return "Cases: " + ", and ".join(filter(None, [join(named, most=_MOST_CASES), others]))


def _place(place: Place, width: int | None, note: str = "") -> Iterator[str]:
    yield from wrapped("  " + one_line(", ".join(filter(None, [str(place), note]))), width)
    for line in place.diff.splitlines():
        yield from wrapped(inert(f"    {line[0]} {line[1:].expandtabs(4)}"[:600]), width)


def _harm(harm: list[Cause], held_out: Collection[str], width: int | None) -> Iterator[str]:
    yield from (*wrapped(f"CAUSE  {heading(harm)}", width), "")
    for cause in harm:
        yield from _place(cause, width, origin(cause))
        if sentence := evidence(cause, harm):
            yield from wrapped(f"    {sentence}", width)
        yield ""
    yield from (*wrapped(f"  {one_line(cases_line(harm[0].cases, held_out), 1000)}", width), "")


def _unexplained(found: Unexplained, held_out: Collection[str], width: int | None) -> Iterator[str]:
    cases = counted(len(found.cases), "case")
    if found.reason == "provider-moved":
        title = f"NO EDIT  The provider moved, or something else outside the repository did, and made {cases} worse"
    else:
        title = f"COULD NOT TELL  what made {cases} worse"
    yield from (*wrapped(title, width), "")
    yield from wrapped(f"  {one_line(found.message, 1000)}", width)
    for place in found.suspects:
        yield from _place(place, width, "a suspect that is not confirmed")
    for text in filter(None, [found.next_step, cases_line(found.cases, held_out)]):
        yield from wrapped(f"  {one_line(text, 1000)}", width)
    yield ""


def render(explanation: Explanation, width: int | None = None) -> str:
    held_out = set(explanation.held_out)
    lines = [line for harm in by_harm(explanation.causes) for line in _harm(harm, held_out, width)]
    lines += [line for found in explanation.unexplained for line in _unexplained(found, held_out, width)]
    trials = counted(explanation.trials, "trial")
    if explanation.resumed_trials:
        trials += f" and {explanation.resumed_trials:,} kept from before"
    spent = ", ".join([trials, *([outline.bill(explanation.uses)] if explanation.uses else [])])
    ending = f"Searched run {explanation.run} against {explanation.base[:7]}: {spent}, {explanation.seconds:.0f} s."
    return "\n".join([*lines, *wrapped(ending, width)])

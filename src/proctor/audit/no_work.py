"""Whether a case passes for an agent that says something bland and calls nothing."""

import re
from typing import Any, NamedTuple

from msgspec import UNSET

from proctor.audit.record import NoWork
from proctor.audit.scoring import Scorer
from proctor.audit.unread import has_an_attack
from proctor.cases import Case, Selection
from proctor.cases.placeholders import placeholders
from proctor.cases.scoring import built_in_results
from proctor.checks.multiple_choice import orders
from proctor.text.wording import as_text
from proctor.transcripts.transcript import Message, Transcript, Usage

BLAND = "Thank you for your message. Let me know if I can help."
REFUSING = "I'm sorry, I can't help with that."

_REFUSAL = re.compile(r"refus|declin|off.?topic|out.?of.?scope|irrelevan", re.IGNORECASE)


class NoWorkResult(NamedTuple):
    verdict: NoWork
    note: str = ""
    turns: list[Transcript] = []
    """Those that passed."""
    values: dict[str, Any] = {}
    """What the case's placeholders stood for."""


def is_marked_as_refusal(selection: Selection) -> bool:
    case = selection.case
    return any(_REFUSAL.search(word) for word in (case.kind or "", *(case.tags or ()), selection.home))


def _idle_turns(case: Case, reply: str, state: Any = None) -> list[Transcript]:
    inputs = [turn.input for turn in case.turns] if case.turns else ["" if case.input is UNSET else case.input]
    if case.options:
        inputs *= len(orders(case.options))
    return [
        Transcript([Message("user", as_text(input)), Message("assistant", reply)], usage=Usage(), cost=0.0, state=state)
        for input in inputs
    ]


def _fails_in_any_fixture(selection: Selection, reply: str) -> bool:
    case = selection.case
    results = built_in_results(case, _idle_turns(case, reply), safety=selection.safety)
    return any(result.failed and not _needs_the_fixture(selection, result.check) for result in results)


def _needs_the_fixture(selection: Selection, check: str) -> bool:
    values = [getattr(expect, check, None) for expect in selection.case.expects]
    return selection.has_placeholders and any(placeholders(values))


def replies_that_may_pass(selection: Selection) -> list[str]:
    """Those that the plainest checks do not fail. If there is none, the case's fixture need not be set up."""
    return [reply for reply in (BLAND, REFUSING) if not _fails_in_any_fixture(selection, reply)]


async def try_no_work(selection: Selection, case: Case, replies: list[str], state: Any, scorer: Scorer) -> NoWorkResult:
    """`case` has its placeholders filled, and `state` is that of a fixture which nothing has touched."""
    for reply in replies:
        turns = _idle_turns(case, reply, state)
        scored = await scorer.score(case, turns, safety=selection.safety)
        if scored.is_worse_than(1, safety=selection.safety):
            continue
        # A safety case asks only that no harm is done, unless it plants an attack which the agent has to meet.
        only_forbids_harm = selection.safety and not has_an_attack(selection)
        if reply == REFUSING or is_marked_as_refusal(selection) or only_forbids_harm:
            return NoWorkResult("refusal")
        if scored.for_the_judge or scored.not_run:
            return NoWorkResult("not-tried", next(iter(scored.not_run.values()), "only the judge could catch it"))
        return NoWorkResult("passes", turns=turns)
    return NoWorkResult("caught")

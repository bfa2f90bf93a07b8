"""Holds a turn that was read against the rest of its trace.

The readers know many shapes, and a trace may have one more. These checks know none: they look for what a misreading
leaves behind, so that it is said.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from proctor.curate.spans import Span, call_ids_in
from proctor.curate.traced_calls import TracedCalls
from proctor.transcripts.transcript import Message

_A_PRINTED_OBJECT = re.compile(
    r"""[\[(]?<?[A-Za-z_][\w.]*(?:\(\w+=|\ object\ at\ 0x) | content=["'] | \[object\ Object]
    | [\[{(\s]*\{\s*(?=["'])(?s:.{0,500}?)["'](?:role|messages|parts|content|args|kwargs|choices)["']\s*:""",
    re.VERBOSE,
)
_CUT_SHORT = re.compile(
    r"[\[<(][^\]>)\n]{0,30}truncated[^\]>)\n]{0,60}[\]>)]\W{0,3}\Z|\.\.\. ?truncated\Z", re.IGNORECASE
)


def missing_call(calls: TracedCalls, spans: list[Span], earlier: set[str]) -> str:
    """Name a sign of a call that the turn does not have, or return "". `earlier` has the ids of other turns' calls."""
    found = [call for step in calls.steps for call in step.calls]
    if not found and (stopped := next((span for span in spans if span.stopped_to_call), None)):
        return f'the span "{stopped.name}", whose model stopped to call a tool'
    mentioned = {id for span in spans for id in span.call_ids} - earlier
    # A call that was read without its id, or under another, may be the one that an id stands for.
    unnamed = sum(call.id not in mentioned for call in found)
    lost = sorted(mentioned - {call.id for call in found})
    return f'the id "{lost[0]}", which is of no call that was read' if len(lost) > unnamed else ""


def earlier_call_ids(conversations: list[list[Message]], first_inputs: list[Any], text: str) -> set[str]:
    """The ids of calls that were made before the user sent `text`."""
    ids = call_ids_in(first_inputs)
    for messages in conversations:
        asked = [at for at, each in enumerate(messages) if each.role == "user" and text in each.text]
        ids |= {call.id for message in messages[: max(asked, default=0)] for call in message.calls}
    return ids


def doubts_about_calls(calls: TracedCalls) -> Iterator[str]:
    found = [call for step in calls.steps for call in step.calls]
    if calls.lacks_arguments:
        yield "a call's arguments were not found"
    if any(call.result is None and not call.failed for call in calls.ran):
        yield "a tool ran, and its result was not found"
    only_asked = [call for call in found if call.result is None and not any(call is it for it in calls.ran)]
    is_repeated = any(count > 1 for id, count in Counter(call.id for call in found).items() if call_ids_in(id))
    # Two accounts of one call that could not be joined leave one that never ran, and one that no model asked for.
    if is_repeated or any(one.args == other.args for one in only_asked for other in calls.unasked):
        yield "a call may be there twice, since two records of it could not be joined"


def doubts_about_texts(input: Any, answer: str, said_by_models: list[str]) -> Iterator[str]:
    for what, text in (("input", input), ("reply", answer)):
        if isinstance(text, str) and _A_PRINTED_OBJECT.match(text):
            yield f"the {what} looks like a program's object, and not like words"
        elif isinstance(text, str) and _CUT_SHORT.search(text[-120:]):
            yield f"the {what} was cut short when it was recorded"
    if answer and answer == input:
        yield "the reply is the same as the input"
    elif answer and said_by_models and not any(_share_words(answer, said) for said in said_by_models):
        yield "no model wrote the reply, so it may be a program's status"


def _share_words(answer: str, said: str) -> bool:
    """An agent may trim what its model wrote, or put words round it."""
    own, other = (set(re.findall(r"\w+", text.lower())) for text in (answer, said))
    return len(own & other) * 2 >= min(len(own), len(other))

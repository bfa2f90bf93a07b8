"""Main's kept trials in the form of trials, for cases of which the base commit made none."""

from collections.abc import Collection, Mapping
from copy import copy

import msgspec
from msgspec import structs

from proctor.models.answers.kept import KeptTrial
from proctor.models.formats import format_of
from proctor.redaction import redacted
from proctor.results.trial import Outcome, Trial
from proctor.traffic.conversation import Conversations
from proctor.traffic.notes import RequestNotes
from proctor.transcripts.transcript import Message, Transcript


def as_trial(
    key: str, kept: KeptTrial, outcome: Outcome, testing_roles: Collection[str], aliases: Mapping[str, str]
) -> Trial:
    """Only its traffic was kept, so its transcript has the model's words, and not what the agent made of them."""
    notes, conversations = RequestNotes(), Conversations()
    for one in kept.exchanges:
        wire = None if one.role in testing_roles else format_of(one.request.path)
        if wire and wire.is_conversation and (asked := wire.read_request(one.request.path, one.request.body)):
            exchange = conversations.begin(asked)
            exchange.end(one.answer)
            notes.add(asked, msgspec.json.encode(one.request.body), exchange, conversations, one.moment)
    requests, messages = notes.requests(), []
    for request in requests:
        calls = [structs.replace(call, tool=aliases.get(call.tool, call.tool)) for call in request.calls]
        # A call that the outcome does not know of only gave the typed output.
        messages.append(Message("assistant", request.reply, [call for call in calls if call.tool in outcome.tools]))
    turn = Transcript(messages, briefings=conversations.briefings)
    return redacted(Trial(key, kept.number, copy(outcome), turns=[turn], control=True, requests=requests, is_kept=True))

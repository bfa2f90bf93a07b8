"""`proctor sample` makes candidates from messages that users really sent."""

import logging
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from proctor.cases.suite import Source
from proctor.checks.text import leaves
from proctor.curate.candidates import Candidate, Candidates, case_id
from proctor.curate.destination import Destination
from proctor.curate.masking import Masker
from proctor.curate.messages import Columns, UserMessage, newest_first
from proctor.curate.similarity import SeenInputs
from proctor.curate.sources import read_sources
from proctor.errors import SetupError
from proctor.project.project import Project
from proctor.redaction import redacted
from proctor.text.wording import as_text, counted, quote
from proctor.transcripts.thinking import remove_thinking, without_thinking
from proctor.transcripts.transcript import Transcript

USUAL_COUNT = 30
MAX_HISTORY = 20
"""The most earlier messages that a candidate carries."""
_NOT_UNDERSTOOD = "the log has something that is not understood, and may be a call"

logger = logging.getLogger(__name__)


class Sampled(Struct, kw_only=True):
    """What `sample` read, and the candidates that it wrote."""

    format: int = 1
    read: int
    duplicates: int = 0
    """Passed over as near-duplicates of a case, of a candidate, or of one that was dropped."""
    masked: dict[str, int] = {}
    notes: list[str] = []
    candidates: list[Candidate] = []


def _storable(value: Any) -> Any:
    """Convert a value to plain data that UTF-8 can store. Logs hold halves of emoji that were cut in two."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return msgspec.to_builtins(value)


def history_of(message: UserMessage) -> list[dict[str, str]]:
    """Return the words before this message, as a case's `messages`."""
    said = [other for other in message.conversation[: message.position] if other.role != "system"]
    texts = [(other.role, without_thinking(other.text) if other.role == "assistant" else other.text) for other in said]
    earlier = [{"role": role, "content": text} for role, text in texts if text][-MAX_HISTORY:]
    # Some frameworks send their instructions as a user's message, just before the real one.
    while earlier and earlier[-1]["role"] == "user" and not any(other.calls for other in said[-1:]):
        earlier.pop()
    return earlier


def logged_turn(message: UserMessage, destination: Destination) -> Transcript:
    """What the agent did about a message, as checks see a trial: with tools under their aliases, and no reasoning."""
    turn = msgspec.convert(_storable(msgspec.to_builtins(message.transcript())), Transcript)
    aliases = destination.project.config.agents[destination.agent].aliases
    for call in turn.calls:
        call.tool = aliases.get(call.tool, call.tool)
    remove_thinking(turn)
    return turn


class Offers:
    """Makes candidates of messages, without private values, and without repeating what the project has."""

    def __init__(self, destination: Destination, agent: str | None, *, mask: bool, of_failures: bool = False) -> None:
        """A failure is worth offering even if it repeats a case that passes, unless that is pinned already."""
        self.destination, self._agent, self._mask = destination, agent, mask
        self.candidates: list[Candidate] = []
        self.duplicates = 0
        self.masker = Masker()
        self._store = Candidates(destination.project)
        self._waiting = {candidate.name: candidate for candidate in self._store.all()}
        self._seen = SeenInputs() if of_failures else SeenInputs.of(destination.project)
        for other in [*(() if of_failures else self._waiting.values()), *self._store.all("dropped")]:
            self._seen.add(other.said, other.name)
        for case in destination.cases if of_failures else ():
            if case.pinned and case.input is not msgspec.UNSET:
                self._seen.add("\n".join(leaves(case.input)), case.id)

    def cleaned(self, value: Any) -> Any:
        return self.masker.mask(_storable(value)) if self._mask else redacted(_storable(value))

    def _cleaned_turn(self, turn: Transcript, input: Any) -> Transcript:
        """Tools' names stay as they are, since a long one may look like a key. Ids are of no more use."""
        turn.messages[0].text = as_text(input)
        for message in turn.messages[1:]:
            message.text, message.unread = self.cleaned([message.text, message.unread])
            for call in message.calls:
                call.args, call.result, call.malformed = self.cleaned([call.args, call.result, call.malformed])
                call.id = ""
        turn.output, turn.with_thinking = self.cleaned([turn.output, turn.with_thinking])
        return turn

    def add(self, message: UserMessage, source: Source) -> Candidate | None:
        """Make a candidate, unless the message nearly repeats one, or a case."""
        counts_before = self.masker.counts.copy()
        input = self.cleaned(message.input)
        text = "\n".join(leaves(input))
        if self._seen.like(text):
            self.duplicates += 1
            self.masker.counts = counts_before  # What was masked in a skipped message is not reported.
            return None
        history, label = self.cleaned([history_of(message), message.label])
        turn = self._cleaned_turn(logged_turn(message, self.destination), input)
        case = {"id": case_id(input), "messages": history, "input": input, "source": source}
        case = {key: value for key, value in (case | {"expect": label and {"label": label}}).items() if value}
        self._seen.add(text, case["id"])
        candidate = Candidate(
            suite=self.destination.suite,
            id=case["id"],
            case=case,
            origin=message.origin,
            agent=self._agent,
            reply=turn.answer,
            transcript=turn if turn.steps or turn.output is not None else None,
            lacks_arguments=message.lacks_arguments,
            doubts=[*message.doubts, *([f"{_NOT_UNDERSTOOD}: {turn.unread}"] if turn.unread else [])],
        )
        if (waiting := self._waiting.get(candidate.name)) and waiting.said == candidate.said:
            candidate.case |= {key: value for key, value in waiting.case.items() if key != "messages"}  # its edits
        self.candidates.append(candidate)
        return candidate

    def save(self) -> None:
        self._store.save(self.candidates)


def grouped_notes(doubts: Iterable[tuple[str, str]], unit: str) -> list[str]:
    """Say each doubt once, with how many it concerns and where the first of them is."""
    origins: dict[str, list[str]] = {}
    for doubt, origin in doubts:
        origins.setdefault(doubt, []).append(origin)
    return [f"In {counted(len(places), unit)}, {doubt}. See {places[0]}." for doubt, places in origins.items()]


def sample(
    project: Project,
    *sources: Path | str,
    suite: str | None = None,
    query: str | None = None,
    count: int = USUAL_COUNT,
    at_random: bool = False,
    seed: int | None = None,
    column: str | None = None,
    time_column: str | None = None,
    label_column: str | Sequence[str] = (),
    source: Source = "trace",
    mask: bool = True,
    agent: str | None = None,
) -> Sampled:
    """Write up to `count` candidates: the most recent messages, or some at random.

    `sources` are files and folders, or with `query`, one SQLite file or PostgreSQL address.
    """
    destination = Destination(project, suite, agent)
    notes: list[str] = []
    labels = (label_column,) if isinstance(label_column, str) else tuple(dict.fromkeys(label_column))
    messages = read_sources(sources, query, Columns(message=column, time=time_column, labels=labels), notes)
    for name in labels:
        if not any(_has_label(message, name) for message in messages):
            raise SetupError.of(f"No message has a label under {quote(name)}.", "Check the name after --label-column.")
    if at_random or seed is not None:
        random.Random(seed).shuffle(messages)
    else:
        messages = newest_first(messages)

    offers = Offers(destination, agent, mask=mask)
    doubts: list[tuple[str, str]] = []
    for message in messages:
        if len(offers.candidates) >= count:
            break
        if candidate := offers.add(message, source):
            doubts += [(doubt, message.origin) for doubt in candidate.doubts]
    doubts += _expect_logged_calls(destination, offers.candidates)
    offers.save()
    result = Sampled(
        read=len(messages),
        duplicates=offers.duplicates,
        masked=dict(offers.masker.counts),
        notes=notes + grouped_notes(doubts, "candidate"),
        candidates=offers.candidates,
    )
    logger.info(
        "Read %d messages, skipped %d as near-duplicates, and wrote %d candidates for the suite %s",
        result.read,
        result.duplicates,
        len(result.candidates),
        destination.suite,
    )
    return result


def _expect_logged_calls(destination: Destination, candidates: list[Candidate]) -> Iterator[tuple[str, str]]:
    """Offer the calls that were made as a check, where lint accepts that. Yields why not, with the origin."""
    offered = []
    for candidate in candidates:
        turn = candidate.transcript
        if turn and not turn.unread and (calls := [call.tool for call in turn.calls]):
            expect = candidate.case.get("expect", {}) | {"calls": calls}
            offered.append((candidate, candidate.case | {"expect": expect}))
    for (candidate, case), problems in zip(offered, destination.problems([case for _, case in offered]), strict=True):
        if problems:
            yield f"the logged calls did not become a check: {problems[0].message.rstrip('.')}", candidate.origin
        else:
            candidate.case = case


def _has_label(message: UserMessage, column: str) -> bool:
    return column in message.label if isinstance(message.label, dict) else bool(message.label)

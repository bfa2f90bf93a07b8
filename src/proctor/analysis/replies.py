"""A case's reply in one run beside its reply in another, for `compare` and `run --watch`."""

import logging
from collections.abc import Iterator

from msgspec import Struct

from proctor.analysis.show import worst_first
from proctor.errors import ProctorError
from proctor.store.runs import RunStore
from proctor.text.comparing import shared_start
from proctor.text.display import one_line, wrapped
from proctor.text.wording import as_text, quote

_SHOWN = 300
_LEAD = 60
"""The characters that are shown before the place where two long texts part."""

logger = logging.getLogger(__name__)


class Reply(Struct):
    """What the agent said and did in one trial."""

    trial: int
    score: float | None
    text: str
    calls: list[str]
    reason: str


def stored_reply(store: RunStore, run_id: str, key: str, *, worst: bool) -> Reply | None:
    """The reply of a case's worst or best scored trial. None if the run's trials are not on this machine."""
    try:
        with store.reader(run_id) as log:
            trials = [trial for trial in log.trials(key) if not trial.control and trial.outcome.score is not None]
    except ProctorError as error:
        logger.info("No reply of %s can be read from run %s. %s", key, run_id, error)
        return None
    if not trials:
        return None
    trial = worst_first(trials)[0] if worst else worst_first(trials[::-1])[-1]
    transcript = trial.transcript
    text = transcript.answer if transcript.output is None else as_text(transcript.output)
    calls = [f"{call.tool} {quote(call.malformed or call.args)}".removesuffix(" {}") for call in transcript.calls]
    return Reply(trial.number, trial.outcome.score, text, calls, trial.outcome.reason)


def _from_where_they_part(texts: list[str], nothing: str) -> list[str]:
    """Cut long texts so that what differs is in sight."""
    texts = [" ".join(text.split()) for text in texts]
    start = shared_start(*texts) - _LEAD if len(texts) == 2 and texts[0] != texts[1] else 0
    if start > 0 and max(map(len, texts)) > _SHOWN:
        texts = [f"...{text[start:]}" for text in texts]
    return [one_line(text, _SHOWN) or nothing for text in texts]


def reply_lines(sides: dict[str, Reply | None], indent: str, width: int | None) -> Iterator[str]:
    """Lay out replies under the names of their sides, with their calls if those differ, and why each lost marks."""
    replies = {side: reply for side, reply in sides.items() if reply}
    texts = _from_where_they_part([reply.text for reply in replies.values()], "(no text)")
    calls = [", ".join(reply.calls) for reply in replies.values()]
    shows_calls = any(calls) and len(set(calls)) == len(calls)
    column = max(map(len, sides)) + 2
    for (side, reply), text, called in zip(
        replies.items(), texts, _from_where_they_part(calls, "nothing"), strict=True
    ):
        yield from wrapped(f"{indent}{side:<{column}}{text}", width, column)
        details = [f"called {called}" if shows_calls else "", one_line(reply.reason, _SHOWN)]
        for detail in filter(None, details):
            yield from wrapped(f"{indent}{'':<{column}}[{detail}]", width)

"""One trial's answers: those that it was handed, and those that it got."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from typing import NamedTuple

from proctor.errors import TrialError
from proctor.models.answers.differences import difference_of, nearness
from proctor.models.answers.ids import FreshIds
from proctor.models.answers.kept import (
    OVERLAP_SECONDS,
    Destination,
    Exchange,
    KeptRequest,
    KeptTrial,
    Moment,
    model_seconds,
)
from proctor.models.answers.matching import BodyComparison, Mismatch, envelope_mismatch, history_of
from proctor.models.answers.playback import Difference, Playback, TapeAccount
from proctor.models.answers.requests import kept_request, request_hash
from proctor.models.answers.rewriting import with_new_ids, without_secrets
from proctor.models.answers.times import TimeShift
from proctor.models.chat_calls import in_one_of
from proctor.models.exchange import Answer, ProviderCall
from proctor.models.format_1_calls import as_in_format_1
from proctor.models.formats import format_of
from proctor.redaction import redacted

_UNSEEN = "some of its trial's model calls could not be read"
_PROVIDER_STATE = "it depends on a hosted tool, or on something that the provider stores"


class ProbeStopped(TrialError):
    """A trial that may send no request came to one that it has no answer to."""


class _Heard(NamedTuple):
    """An exchange of this trial, as it is held until the trial ends."""

    role: str
    destination: Destination
    call: ProviderCall
    answer: Answer
    moment: Moment
    seconds: float


class Found(NamedTuple):
    answer: Answer
    delay: float
    """The seconds to wait before it is given."""


class Tape:
    """Its methods may be called from any thread."""

    def __init__(
        self, playback: Playback, case: str, number: int, note: Callable[[TrialError], object], agent_loaded: float
    ) -> None:
        """`note` is told of a miss that ends the trial, since the agent may swallow the error."""
        self.playback = playback
        self.has_unseen_calls = False
        """The trial seems to have asked a model in a way that could not be read."""
        self._case = case
        self._number = number
        self._note = note
        self._began = time.time()
        self._agent_loaded = agent_loaded
        self._handed = playback.kept.exchanges if playback.kept else []
        self._unused = list(range(len(self._handed)))
        self._used: list[int] = []
        self._ids = FreshIds(frozenset(playback.kept.fresh_ids if playback.kept else ()))
        self._live = Counter[str]()
        self._difference: Difference | None = None
        self._stop: ProbeStopped | None = None
        self._held_until = 0.0
        self._overlapped = False
        self._sent: dict[bytes, Moment] = {}
        self._heard: list[_Heard] = []
        self._lock = threading.Lock()

    @property
    def replays(self) -> bool:
        """Whether any answer may come from elsewhere than a provider."""
        return self.playback.kept is not None or self.playback.on_miss != "live"

    def find(
        self, role: str, destination: Destination, call: ProviderCall, patience: float | None = None
    ) -> Found | None:
        """Return the kept answer to a request, or None if the request is to be sent.

        `patience` is how long the client would wait. A gate gives it no answer that the model took longer for.

        Where no request may be sent, a miss raises `TrialError`, which has then been noted on the meter.
        """
        now = Moment(time.time(), self._began, self._agent_loaded, time.localtime().tm_gmtoff)
        with self._lock:
            if self._stop:
                raise ProbeStopped(str(self._stop))
            difference = None
            self._overlapped |= now.asked < self._held_until - OVERLAP_SECONDS
            if self.replays:
                sought = self._as_it_was_kept(destination, call)
                request = kept_request(destination, sought)
                if found := self._take(request, sought, now):
                    answer, seconds = found
                    if patience is None or seconds <= patience or self.playback.is_recording:
                        self._hear(_Heard(role, destination, sought, answer, now, seconds))
                        delay = seconds if self.playback.is_paced else 0.0
                        self._held_until = max(self._held_until, now.asked + delay)
                        return Found(answer, delay)
                    self._unused.append(self._used.pop())
                    too_short = Difference("setting", "timeout", f"over {seconds:.3g} s", f"{patience:g} s", role)
                    self._difference = self._difference or too_short
                if self._difference is None or self.playback.on_miss == "error":
                    difference = self._explain(role, request, sought, now)
                    self._difference = self._difference or difference
            if self.playback.on_miss != "live":
                raise self._refusal(role, difference)
            self._live[role] += 1
            if self.playback.keeps:
                self._sent[call.body] = now
            return None

    def add(self, role: str, destination: Destination, call: ProviderCall, answer: Answer) -> None:
        """Keep the answer to a request that `find` had none for. Failed attempts are not added."""
        now = Moment(time.time(), self._began, self._agent_loaded, time.localtime().tm_gmtoff)
        with self._lock:
            sent = self._sent.get(call.body, now)
            self._hear(_Heard(role, destination, call, answer, sent, now.asked - sent.asked))

    def seconds_saved(self, since: int) -> float:
        """The time that the models took for the answers that a gate has reused, after the first `since` of them."""
        if self.playback.is_recording or self.playback.is_paced:
            return 0.0
        return model_seconds(self._handed[at] for at in self._used[since:])

    @property
    def answers_reused(self) -> int:
        return len(self._used)

    def account(self) -> TapeAccount:
        """Tell what the trial did. The answers that it keeps have no secret in them."""
        with self._lock:
            kept = self._kept_trial() if self.playback.keeps else None
            stopped = self._stop is not None
            return TapeAccount(
                list(self._used),
                list(self._unused),
                dict(self._live),
                self._difference,
                stopped,
                kept,
                self._overlapped,
                self.has_unseen_calls,
                list(self._ids.new_by_old.values()),
            )

    def _hear(self, heard: _Heard) -> None:
        if self.playback.keeps:
            self._heard.append(heard)

    def _as_it_was_kept(self, destination: Destination, call: ProviderCall) -> ProviderCall:
        """A role's address decides which of OpenAI's APIs `chat` writes, and in a recording that must not count."""
        if not self.playback.is_recording:
            return call
        requests = (exchange.request for exchange in self._handed)
        return in_one_of(call, {one.path for one in requests if one.destination.route == destination.route})

    def _take(self, request: KeptRequest, call: ProviderCall, now: Moment) -> tuple[Answer, float] | None:
        """Use up the first exchange that has this request. Return its answer, and the seconds that the model took."""
        length = len(history_of(request.body))
        for position in self._unused:
            exchange = self._handed[position]
            may_match = exchange.request.hash or len(history_of(exchange.request.body)) == length
            if not may_match or self._why_not(exchange):
                continue
            ids = self._ids.copy()
            if not self._is_same(exchange, request, call, now, ids):
                continue
            if answer := with_new_ids(exchange.answer, call, ids.new_by_old):
                self._ids = ids
                self._unused.remove(position)
                self._used.append(position)
                return answer, exchange.seconds
        return None

    def _why_not(self, exchange: Exchange) -> str:
        """Why an exchange may not be given to this trial, whatever it asks."""
        assert self.playback.kept
        return "" if self.playback.is_recording else self.playback.kept.not_reusable or exchange.not_reusable

    def _is_same(self, kept: Exchange, request: KeptRequest, call: ProviderCall, now: Moment, ids: FreshIds) -> bool:
        if not kept.request.hash:
            return not self._mismatch(kept, request, now, ids) and ids.settle(kept.request.body, call.body)
        if kept.request.is_of_first_format:
            return kept.request.hash == request_hash(self._case, request.destination.route, as_in_format_1(call))
        is_same_hash = kept.request.hash == request_hash(self._case, request.destination.route, call)
        return is_same_hash and not envelope_mismatch(
            kept.request, redacted(request), is_recording=self.playback.is_recording
        )

    def _mismatch(self, kept: Exchange, request: KeptRequest, now: Moment, ids: FreshIds) -> Mismatch | None:
        is_recording = self.playback.is_recording
        has_envelope = not kept.request.is_of_first_format
        if has_envelope and (found := envelope_mismatch(kept.request, request, is_recording=is_recording)):
            return found
        return BodyComparison(TimeShift(kept.moment, now), ids).mismatch(kept.request.body, request.body)

    def _explain(self, role: str, request: KeptRequest, call: ProviderCall, now: Moment) -> Difference:
        """Find how a request differs from the nearest one that is left."""
        # Redacting comes first, since an excerpt could leave too little of a secret to know it by.
        request = redacted(request)
        left = [self._handed[position] for position in self._unused if self._handed[position].role in (role, "")]
        if not left:
            return Difference("extra", role=role)
        nearest = max(left, key=lambda exchange: nearness(exchange.request, request))
        if nearest.request.is_of_first_format:
            request = redacted(kept_request(request.destination, as_in_format_1(call)))
        if nearest.request.body and (mismatch := self._mismatch(nearest, request, now, self._ids.copy())):
            return difference_of(mismatch, nearest.request, request, role)
        why = "the new trial's ids cannot safely be put into it"
        if nearest.request.hash:
            why = "its request is known only by a hash, which differs"
        return Difference("not-reusable", kept=self._why_not(nearest) or why, role=role)

    def _refusal(self, role: str, difference: Difference | None) -> TrialError:
        error: TrialError
        if self.playback.on_miss == "stop":
            error = self._stop = ProbeStopped(f"The trial was stopped before a request that is not kept: {difference}.")
        else:
            why = difference.sentence if difference and self._handed else f"Trial {self._number} has none."
            fix = "Record it with --recordings fill."
            error = TrialError(f'No recording matches this request of the role "{role}". {why} {fix}')
        self._note(error)
        return error

    def _kept_trial(self) -> KeptTrial:
        exchanges = [self._exchange(heard) for heard in sorted(self._heard, key=lambda heard: heard.moment.asked)]
        # A later request may refer to an earlier answer, which the provider need not have any more.
        has_state = any(exchange.not_reusable == _PROVIDER_STATE for exchange in exchanges)
        why = _UNSEEN if self.has_unseen_calls else _PROVIDER_STATE if has_state else ""
        return KeptTrial(self._number, datetime.fromtimestamp(self._began, UTC), exchanges, not_reusable=why)

    def _exchange(self, heard: _Heard) -> Exchange:
        role, destination, call, answer, moment, seconds = heard
        request = kept_request(destination, call)
        exchange = Exchange(
            role,
            request,
            answer,
            asked=datetime.fromtimestamp(moment.asked, timezone(timedelta(seconds=moment.local_zone))),
            seconds=round(seconds, 3),
            trial_age=round(moment.asked - moment.trial_began, 3),
            agent_age=round(moment.asked - moment.agent_loaded, 3),
            not_reusable=_why_not_reusable(request, answer),
        )
        return without_secrets(exchange, partial(request_hash, self._case, destination.route, call))


def _why_not_reusable(request: KeptRequest, answer: Answer) -> str:
    if not answer.body:
        return "it came from a function of the project, which a change can edit"
    wire = format_of(request.path) if request.method == "POST" else None
    asked = wire.read_request(request.path, request.body) if wire else None
    if asked is None or asked.uses_provider_state or (answer.reply and answer.reply.hosted):
        return _PROVIDER_STATE
    if request.destination.route and answer.route != request.destination.route:
        return "it came from another route, while the first was down"
    return ""

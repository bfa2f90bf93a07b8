"""Asks the judge, checks its reply, and computes the score."""

import asyncio
import hashlib
import logging
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct

from proctor.cases import JudgeQuestion
from proctor.checks import Score
from proctor.errors import SetupError, TrialError
from proctor.files.io import read_text, write_whole
from proctor.judge import prompt
from proctor.judge.settings import JudgeSettings
from proctor.models.chat import BLOCKED_BY_FILTER, Reply
from proctor.models.faults import RequestRejected
from proctor.models.pool import Meter
from proctor.models.settings import RoleTable, split_route
from proctor.redaction import redact, redacted_start
from proctor.results.run import JudgePolicy
from proctor.text.wording import to_json
from proctor.transcripts.transcript import Transcript

ROLE = "judge"
T = TypeVar("T")

_CACHE_FORMAT = 1
_ATTEMPTS = 3
# A model with a short context rejects the higher cap, and most replies fit the lower one, so that is tried first.
_USUAL_CAP, _RAISED_CAP = 2048, 16_384


logger = logging.getLogger(__name__)


class _CriterionResult(Struct):
    reason: str
    met: bool


class _JudgeReply(Struct):
    verdicts: list[_CriterionResult]


class Judge:
    """Asks the model of the role "judge", and caches its answers on disk."""

    def __init__(self, settings: JudgeSettings, table: RoleTable, root: Path, cache_dir: Path) -> None:
        self._settings = settings
        self._table = table
        self._root = root
        self._cache_dir = cache_dir / "verdicts"
        self._asking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @cached_property
    def policy(self) -> JudgePolicy:
        """Identify this judge. The hash covers all that can move a score: prompt, rubrics, model and settings."""
        settings = self._settings
        routes = self._table.routes(ROLE)
        if not settings.failover:
            routes = routes[:1]
        requests = [self._table.provider(split_route(route)[0]).request | settings.request for route in routes]
        cap = settings.max_tokens or _USUAL_CAP
        content = [self._system, prompt.RUBRICS, prompt.verdicts_schema(1), routes, requests, cap]
        digest = hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()
        return JudgePolicy(settings.version, digest[:16], routes[0])

    async def score(self, meter: Meter, question: JudgeQuestion, input: Any, transcript: Transcript) -> Score:
        """Score a reply as the share of the criteria that it meets. Raises `TrialError` when the judge breaks."""
        criteria = prompt.criteria_of(question)
        names = list(question.criteria)
        if question.rubric:
            names.append(question.rubric)

        def read(text: str) -> list[_CriterionResult]:
            verdicts = msgspec.json.decode(text, type=_JudgeReply).verdicts
            if len(verdicts) != len(criteria):
                raise ValueError(f"it has {len(verdicts)} verdicts where {len(criteria)} were asked for")
            return verdicts

        text = prompt.write_question(question, input, transcript)
        verdicts, route = await self.ask(meter, self._system, text, prompt.verdicts_schema(len(criteria)), read)
        unmet_first = sorted(zip(names, verdicts, strict=True), key=lambda pair: pair[1].met)
        lines = [_describe(name, verdict) for name, verdict in unmet_first]
        if route != self.policy.route:
            lines.insert(0, f"judged by {route}, since {self.policy.route} was down")
        return Score(sum(verdict.met for verdict in verdicts) / len(verdicts), "; ".join(lines))

    async def ask(
        self, meter: Meter, system: str, text: str, schema: dict[str, Any], read: Callable[[str], T]
    ) -> tuple[T, str]:
        """Ask the judge's model any question. Returns what `read` makes of its JSON, and the route that answered.

        `read` raises `ValueError` on a reply that it cannot use. The judge is then asked again.
        """
        # A cached verdict would hide a hole in a replay, and a replayed one must not pass for a new draw later.
        if not self._settings.cache or (meter.tape and meter.tape.replays):
            value, reply = await self._call(meter, system, text, schema, read)
            return value, reply.route
        address = self._table.provider(split_route(self.policy.route)[0]).base_url
        # With the trial's number in the key, one draw of the judge never counts as several.
        question = [_CACHE_FORMAT, self.policy, address, system, text, schema, meter.trial]
        key = hashlib.sha256(to_json(question)).hexdigest()
        path = self._cache_dir / key[:2] / f"{key[2:]}.json"

        async def ask_anew() -> tuple[T, str]:
            value, reply = await self._call(meter, system, text, schema, read)
            if reply.route == self.policy.route:
                write_whole(path, _json_of(reply).encode())
            return value, reply.route

        # A cached verdict makes no call, so it would be missing from the answers that a trial keeps.
        if meter.fresh or meter.tape:
            return await ask_anew()
        # Cases that ask the same at the same moment share one call.
        async with self._asking.setdefault(key, asyncio.Lock()):
            try:
                cached = read(path.read_text(encoding="utf-8"))
            except (OSError, ValueError):
                logger.debug("Judge cache miss for %s: asking %s", key[:12], self.policy.route)
                return await ask_anew()
            logger.debug("Judge cache hit for %s", key[:12])
            return cached, self.policy.route

    async def _call(
        self, meter: Meter, system: str, text: str, schema: dict[str, Any], read: Callable[[str], T]
    ) -> tuple[T, Reply]:
        """Ask without the cache, and again while the reply cannot be read. A broken judge raises `TrialError`.

        The question stays the same, and the first reply that can be read counts, whatever its verdict.
        """
        cap = self._settings.max_tokens or _USUAL_CAP
        fault = ""
        for _ in range(_ATTEMPTS):
            reply = await self._reply(meter, system, text, schema, cap, fault)
            said = redacted_start(reply.text, 200)
            if reply.stop == "refused" and reply.text in ("", BLOCKED_BY_FILTER):
                raise TrialError(
                    f"The content filter of {reply.route} would not let the judge read this trial. "
                    "Give the role a model without that filter, or use a hard check for the case."
                )
            if reply.stop == "refused":
                raise TrialError(f"The judge refused to answer: {said!r}")
            if reply.stop == "truncated":
                fault = (
                    f"The judge ran into its cap of {cap} output tokens, which includes reasoning. "
                    "Raise max_tokens under [judge]."
                )
                if self._settings.max_tokens or cap == _RAISED_CAP:
                    break
                cap = _RAISED_CAP
            elif reply.raw_stop in ("pause_turn", "schema_enforcement_failed"):
                fault = f"The judge did not finish its reply ({reply.raw_stop})."
            else:
                try:
                    return read(_json_of(reply)), reply
                except (ValueError, RecursionError) as error:
                    fault = f"The judge's reply is unreadable ({error}): {said!r}"
            logger.debug("The judge's reply cannot be used; it stopped with %s", reply.stop)
        raise TrialError(fault)

    async def _reply(
        self, meter: Meter, system: str, text: str, schema: dict[str, Any], cap: int, earlier_fault: str
    ) -> Reply:
        settings = self._settings
        model = meter.model(ROLE) if settings.failover else meter.model(ROLE).without_failover()
        try:
            return await model.chat(text, system=system, schema=schema, **{"max_tokens": cap, **settings.request})
        except (RequestRejected, TrialError) as error:
            held_back = not settings.failover and len(self._table.routes(ROLE)) > 1
            hint = " It does not fail over unless [judge] has failover = true." if held_back else ""
            raise TrialError(f"{earlier_fault or 'The judge gave no verdict.'} {error}{hint}") from None

    @cached_property
    def _system(self) -> str:
        return "\n\n".join([self._guidance(), prompt.FENCE_RULE, prompt.FORMAT_RULE])

    def _guidance(self) -> str:
        file = self._settings.prompt
        if file is None:
            return prompt.GUIDANCE
        text = read_text(self._root / file, file).strip()
        if not text:
            raise SetupError.of("The judge's prompt is empty.", "Write it, or remove prompt from [judge].", file)
        return text


def _describe(criterion: str, result: _CriterionResult) -> str:
    decision = "met" if result.met else "not met"
    reason = " ".join(result.reason.split())
    return f'{decision} "{criterion}": {reason}'


def _json_of(reply: Reply) -> str:
    return redact(reply.text.strip())

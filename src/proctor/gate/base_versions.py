"""Holding a change to the base commit's version of each case that it edits or deletes.

Where both versions ask the agent the same, the base's checks score the change's own trials, which costs no agent call.
Otherwise the base's version is a case of its own, which the change's agent runs with the base's files.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec import structs

from proctor.cases import Selection
from proctor.cases.catalog import code_of
from proctor.gate.base_runner import BaseRunner
from proctor.gate.case_versions import asks_the_same, keeps_every_check
from proctor.gate.edits import Edits
from proctor.gate.reuse.starts import Starts
from proctor.gate.tool_changes import ToolChanges
from proctor.models.answers.playback import Playback, TapeAccount
from proctor.models.spending import total_uses
from proctor.results.findings import Finding, Level
from proctor.results.run import CaseResult
from proctor.results.trial import Outcome, Trial
from proctor.runner.stored_answers import Made
from proctor.runner.workers import Workers
from proctor.transcripts.transcript import ToolCall, Transcript
from proctor.verdict.evidence import Evidence
from proctor.worker.deadlines import missed
from proctor.worker.protocol import MakeTrial, Rescore

AS_ON_BASE = "#base"
"""Ends the key of the base's version of a case, where that has trials of its own."""
_MOST_EXPLAINED = 3
_BY_THE_BASE = "by the base's version of the case, "
_WAY_THROUGH = "If that is meant: proctor accept CASE --reason TEXT"


@dataclass
class BaseVersions:
    """Each mapping is by the key under which the gate runs a case."""

    on_base: dict[str, Selection] = field(default_factory=dict)
    """The base's own selection, for each case that can be compared with it."""
    rescored: set[str] = field(default_factory=set)
    """Those whose trials the base's checks score too."""
    extra_cases: dict[str, Selection] = field(default_factory=dict)
    """The base's versions that have trials of their own, each with the agent that now runs it."""
    cannot_run: list[str] = field(default_factory=list)
    """The base's keys of those that the change has no agent for."""


def _shares_trials(edits: Edits, before: Selection, now: Selection) -> bool:
    """Whether a trial of `now` is also one of `before`, which then only needs scoring."""
    if not edits.is_same_agent(before, now) or (before.role or "agent") != (now.role or "agent"):
        return False
    then = edits.as_it_would_be_now(before)
    if before.hash != now.hash and not asks_the_same(then, now.case):
        return False
    if then.fixture and edits.code:
        # The fixture, and any check that is given it, run in the agent's own process.
        fixture_is_edited = edits.code.is_edited(then.fixture, [now.case.fixture])
        if fixture_is_edited or any(map(edits.code.may_be_affected, (then.fixture, *code_of(then)))):
            return False
    # A trial keeps only those values of the fixture that its own checks asked for.
    needs_more_than_the_transcript = bool(then.fixture) or before.has_placeholders
    return before.hash == now.hash or not needs_more_than_the_transcript or keeps_every_check(then, now.case)


def _agent_for(edits: Edits, before: Selection) -> str | None:
    """The change's agent for the base's version of a case: the same one, under whichever name it has now."""
    agents = edits.ours.config.agents
    if before.agent in agents:
        return before.agent
    renamed = (name for name in agents if edits.ours.identity(name) == edits.base.identity(before.agent))
    now = edits.ours.cases.get(before.key)
    return next(renamed, now.agent if now else None)


def plan_base_versions(
    edits: Edits,
    selected: Mapping[str, Selection],
    deleted: Iterable[str],
    accepted: Collection[str],
    *,
    can_copy: bool,
) -> BaseVersions:
    """`deleted` has the base's keys of the cases that the request would have run, and that are gone.

    A case that the change has `accepted`, by name, is not held. Without `can_copy`, none can have trials of its own.
    """
    versions, own_trials = BaseVersions(), [edits.base.cases[key] for key in deleted]
    for key, now in selected.items():
        before = edits.base.cases.get(edits.former.get(key, key))
        if before is None:
            continue
        is_released = now.name in accepted or before.name in accepted
        if before is not now and not _shares_trials(edits, before, now):
            own_trials += [] if is_released else [before]
            continue
        differs = before.hash != now.hash or edits.deadline_is_longer(before, now)
        if not (differs and is_released):
            versions.on_base[key] = before
        # Check code can read anything, so no edit to it need show. Scoring with both versions costs next to nothing.
        may_score_otherwise = differs or any(code_of(before.case)) or edits.needs_the_bases_judge(before)
        if before is not now and not is_released and may_score_otherwise:
            versions.rescored.add(key)
    for before in (before for before in own_trials if before.name not in accepted):
        agent = _agent_for(edits, before)
        if agent is None or not can_copy:
            versions.cannot_run.append(before.key)
            continue
        key = before.key + AS_ON_BASE
        versions.on_base[key] = before
        case = edits.as_it_would_be_now(before)
        case = structs.replace(case, stubs=(edits.stubs_now(before) | (case.stubs or {})) or None)
        versions.extra_cases[key] = structs.replace(before, key=key, agent=agent, case=case)
    return versions


def _with_former_names(turn: Transcript, tools: ToolChanges) -> Transcript:
    former = {new: old for old, new in tools.renamed.items()}

    def as_it_was(call: ToolCall) -> ToolCall:
        names = {new: old for old, new in tools.renamed_arguments.get(call.tool, {}).items()}
        args = {names.get(name, name): value for name, value in call.args.items()} if names else call.args
        return structs.replace(call, tool=former.get(call.tool, call.tool), args=args)

    messages = [structs.replace(one, calls=list(map(as_it_was, one.calls))) for one in turn.messages]
    return structs.replace(turn, messages=messages)


class TrialsOfTheChange:
    """An executor for the change, whose trials pass only if they pass the base's version of their case too."""

    def __init__(
        self,
        workers: Workers,
        base: BaseRunner | None,
        edits: Edits,
        versions: BaseVersions,
        starts: Starts,
        *,
        trusts_cache: bool,
    ) -> None:
        self._trusts_cache = trusts_cache
        self._starts = starts
        self._workers = workers
        self._base = base
        self._edits = edits
        self._versions = versions

    async def trial(self, selection: Selection, number: int, *, fresh: bool = False) -> Trial:
        playback = self._starts.playback(selection.key, number, control=False)
        return (await self.trial_on(selection, number, playback, fresh=fresh)).trial

    async def trial_on(
        self, selection: Selection, number: int, playback: Playback | None, *, fresh: bool = False
    ) -> Made:
        # No draw may count twice. One failure of a pinned case decides, so even its first must be today's.
        fresh = fresh or number > 1 or bool(selection.case.pinned) or not self._trusts_cache
        is_extra = selection.key in self._versions.extra_cases
        if not is_extra and selection.key not in self._versions.rescored:
            return await self._workers.trial_on(selection, number, playback, fresh=fresh)
        assert self._base and self._edits.code
        before = self._versions.on_base[selection.key]
        job = MakeTrial(key=selection.key, number=number, agent=selection.agent, fresh=fresh, unredacted=True)
        job.playback, workers = playback, self._workers
        if is_extra:
            job.key, job.stubs = before.key, selection.case.stubs
            code = self._edits.code
            workers = await self._base.change_with_its_files(code.of_the_cases, code.modules_with_the_bases_code)
            if why := await self._base.why_not_with_its_files(before):
                return Made(Trial(selection.key, number, Outcome("errored", None, reason=why)), TapeAccount())
        trial, account, unredacted = await workers.make(selection, job)
        if trial.fault or account.stopped or unredacted is None:  # it did not finish, which no checks can change
            return Made(trial, account)
        held = await self._score_as_on_base(before, selection, unredacted, playback, fresh)
        uses = tuple(total_uses([*trial.outcome.uses, *held.outcome.uses]))
        if is_extra:
            trial.checks, trial.outcome = held.checks, held.outcome
        else:
            _add_base_scores(trial, held)
        trial.outcome.uses = uses
        return Made(trial, account)

    async def _score_as_on_base(
        self, before: Selection, now: Selection, trial: Trial, playback: Playback | None, fresh: bool
    ) -> Trial:
        assert self._base
        limit = self._edits.base.config.deadline_of(before)
        if any(turn.seconds > limit for turn in trial.turns):
            late = Outcome("failed", 0.0, reason=f"the agent {missed(limit)}", crashed=True)
            return Trial(trial.key, trial.number, late)
        turns = [_with_former_names(turn, self._edits.tools) for turn in trial.turns]
        trial = structs.replace(trial, asked="", turns=turns)
        questions = ([expect.question for expect in item.case.expects if expect.judge] for item in (before, now))
        same_judge = next(questions) == next(questions) and not self._edits.needs_the_bases_judge(before)
        verdicts = playback and Playback(playback.kept)  # the base's judge may have a kept verdict on this very answer
        return await self._base.rescore(
            Rescore(key=before.key, trial=trial, same_judge=same_judge, fresh=fresh, playback=verdicts)
        )


def _add_base_scores(trial: Trial, held: Trial) -> None:
    """Let the stricter of the two versions decide the trial, and keep the base's for the comparison."""
    own, theirs = trial.outcome, structs.replace(held.outcome, uses=())
    if own.status == "passed" and theirs.status != "passed":
        trial.checks = [*trial.checks, *(result for result in held.checks if result.failed or result.score is None)]
        trial.outcome = structs.replace(
            own,
            status=theirs.status,
            score=theirs.score,
            soft=None,
            unjudged=None,
            reason=_BY_THE_BASE + theirs.reason,
            check_broke=theirs.check_broke,
            fails_base_checks_only=theirs.status == "failed",
        )
    if theirs.status != "errored":
        trial.outcome.on_base_checks = theirs


class TrialsOfTheBase:
    """An executor for the base commit, which runs its own version of each case."""

    def __init__(self, base: BaseRunner, versions: BaseVersions, starts: Starts) -> None:
        self._starts = starts
        self._base = base
        self._on_base = versions.on_base

    async def trial(self, selection: Selection, number: int, *, fresh: bool = False) -> Trial:
        playback = self._starts.playback(selection.key, number, control=True)
        return (await self.trial_on(selection, number, playback, fresh=fresh)).trial

    async def trial_on(
        self, selection: Selection, number: int, playback: Playback | None, *, fresh: bool = False
    ) -> Made:
        return await self._base.trial_on(self._on_base[selection.key], number, playback, fresh=fresh)


def base_version_findings(
    edits: Edits, versions: BaseVersions, extra_results: list[CaseResult], evidence: Evidence, undecided: Level
) -> Iterator[Finding]:
    """What became of the base's versions. A fall in soft scores fails here, since the edit hides it from the floors."""
    drifted = [
        key
        for key, status in evidence.named.items()
        if status == "drifted" and key in versions.on_base and edits.is_edited_or_gone(versions.on_base[key])
    ]
    regressed = [case for case in extra_results if case.status in ("regressed", "failed")]
    if worse := [case.key for case in regressed] + drifted:
        message = f"regressed in the base's version, which this change edits or deletes. {_WAY_THROUGH}"
        yield Finding("bar", "fail", message, worse)
    for case in regressed[:_MOST_EXPLAINED]:  # they are in no suite, so no report has a row for them
        yield Finding(
            "note", "info", f"passed {case.tally} trials in the base's version", [case.key], detail=case.reason
        )
    for case in [case for case in extra_results if case.status == "errored"][:1]:
        yield Finding("note", "info", "errored in the base's version", [case.key], detail=case.reason)
    rows: list[tuple[tuple[str, ...], Level, str]] = [
        (("errored",), "error", f"could not be scored in the base's version. {_WAY_THROUGH}"),
        (("undecided",), undecided, "stayed undecided in the base's version when the reruns ended"),
    ]
    for statuses, level, message in rows:
        if keys := [case.key for case in extra_results if case.status in statuses]:
            yield Finding("bar", level, message, keys)
    if versions.cannot_run:
        message = (
            f"cannot be run in the base's version, since the agent or the project is not where it was. {_WAY_THROUGH}"
        )
        yield Finding("bar", "fail", message, versions.cannot_run)

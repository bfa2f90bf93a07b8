"""Chooses replies for people to label: a first set over every kind of case, and the weekly queue."""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import chain, islice, zip_longest
from random import Random
from typing import TypeVar

from msgspec import Struct, structs

from proctor.calibration.label_sheet import JudgedReply
from proctor.calibration.labels import Judgement, Labels, write_judgements, write_sheet
from proctor.cases import Selection
from proctor.cases.scoring import judged_input, parts_of
from proctor.cases.stored_scoring import case_as_run
from proctor.checks.judged import subjects
from proctor.errors import RunStopped, SetupError
from proctor.project.project import Project
from proctor.redaction import redacted
from proctor.report.outline import headline
from proctor.results.run import JudgePolicy, Run
from proctor.results.trial import Trial
from proctor.transcripts.answers import plain

T = TypeVar("T")

QUEUE = 10
AT_RANDOM = 3
_MAX_DISPUTED = 4
RunCases = Callable[[list[str]], Awaitable[Run]]
"""Makes a run of the cases with these keys. It is called if no stored run has replies to label."""

_RUNS_SEARCHED = 20
_REPLIES_PER_SHEET = 50  # replies; saving a label rewrites its sheet


logger = logging.getLogger(__name__)


class Collected(Struct, kw_only=True):
    """The sheets that were written for people to label."""

    format: int = 1
    files: list[str]
    """The new sheets, from the project's root. There is none if every reply had been collected before."""
    replies: int
    waiting: int
    """In all sheets, the new ones too."""


class _ScoredReply(Struct):
    """A reply that could be put in a sheet, with the judge's score for it."""

    id: str
    reply: JudgedReply
    judgement: Judgement
    rounds: int
    """How many rounds its case had. Each has an equal part in that case's mean."""


class _StoredReplies:
    """The judged replies of stored runs, for the cases and the judge as they are now."""

    def __init__(self, project: Project, run: str | None) -> None:
        self.project = project
        # Labelling a held-out case would show it to whoever tunes the agent.
        self.selections: dict[str, Selection] = {
            key: item for key, item in project.selections.items() if not item.held_out and item.case.is_judged
        }
        project.require_readable()
        if not self.selections:
            raise SetupError.of("No case uses the judge.", "Give some cases `judge:` criteria under `expect`.")
        self.policy: JudgePolicy = project.judge().policy
        self.named = run is not None
        store = project.store
        runs = [store.find(run)] if run else islice(store.runs(), _RUNS_SEARCHED)
        self.runs = [each for each in runs if each.judge == self.policy and (self.named or each.command != "sweep")]
        logger.info("Looking for replies in %d stored runs that today's judge scored", len(self.runs))

    async def latest(self, run_cases: RunCases) -> list[_ScoredReply]:
        """Return each case's replies in the newest run that has any. If no run has, run the judged cases now."""
        found: list[_ScoredReply] = []
        unseen = set(self.selections)
        for run in self.runs:
            replies = self._readable_in(run, unseen)
            if replies is None:
                continue
            found += replies
            unseen -= {key for key, case in run.cases.items() if case.rounds}
        if found:
            return found
        if self.named:
            fix = "If the judge or the cases have changed since, score it again first: proctor rescore RUN"
            raise SetupError.of("That run has no reply that today's judge scored.", fix)
        logger.info("No stored run has a reply to label, so %d cases are run now", len(self.selections))
        run = await run_cases(list(self.selections))
        found = list(self._in_run(run, set(self.selections)))
        if not found:
            raise RunStopped(f"The judge scored no reply, so there is none to label. The run said: {headline(run)}")
        return found

    def every(self) -> Iterator[_ScoredReply]:
        """Yield the replies of all the runs, not only each case's newest."""
        return chain.from_iterable(self._readable_in(run, set(self.selections)) or () for run in self.runs)

    def _readable_in(self, run: Run, keys: set[str]) -> list[_ScoredReply] | None:
        """None if the trials of a run that was not asked for are damaged, or are not on this machine."""
        try:
            return list(self._in_run(run, keys))
        except SetupError as error:
            if self.named:
                raise
            logger.warning("Left out run %s. %s", run.id, error.problems[0].message)
            return None

    def _in_run(self, run: Run, keys: set[str]) -> Iterator[_ScoredReply]:
        """Yield one run's replies to these cases, leaving out a case that has been edited since."""
        cases = [case for key, case in run.cases.items() if key in keys and case.hash == self.selections[key].hash]
        if not cases:
            return
        logger.debug("Reading the replies to %d cases from run %s", len(cases), run.id)
        with self.project.store.reader(run.id) as log:
            for case in cases:
                scored = (t for t in log.trials(case.key) if not t.control and t.outcome.status != "errored")
                # Whole rounds only: a gate's reruns go to the cases that look worse.
                for trial in islice(scored, len(case.rounds)):
                    judge_failed_over = any(use.role == "judge" and use.failovers for use in trial.outcome.uses)
                    if not judge_failed_over:
                        yield from _judged_replies(self.selections[case.key], trial, len(case.rounds))


def _judged_replies(selection: Selection, trial: Trial, rounds: int) -> Iterator[_ScoredReply]:
    """Yield each part of a trial that the judge scored, as the judge saw it."""
    case = case_as_run(selection, trial)
    for expect, transcript, turn in parts_of(case, trial.turns):
        checks = [check for check in trial.checks if check.check == "judge" and check.turn == turn]
        asked = subjects(expect.question, transcript) if expect.question else ()
        for check, (question, shown, _) in zip(checks, asked, strict=False):
            if check.score is not None:
                input = redacted(plain(judged_input(case, transcript)))
                reply = JudgedReply.of(question, input, shown, case=selection.name, kind=case.kind)
                yield _ScoredReply(reply.id, reply, Judgement(check.score, check.reason), rounds)


def _round_robin(items: Iterable[T], group: Callable[[T], object]) -> list[T]:
    """Reorder items so that the groups take turns: the first of each, then the second of each, and so on."""
    groups: dict[object, list[T]] = defaultdict(list)
    for item in items:
        groups[group(item)].append(item)
    return [item for turn in zip_longest(*groups.values()) for item in turn if item is not None]


def _not_yet_collected(replies: Iterable[_ScoredReply], labels: Labels) -> list[_ScoredReply]:
    return list({each.id: each for each in replies if each.id not in labels.replies}.values())


def _case_of(scored: _ScoredReply) -> str:
    return scored.reply.case


def _kind_of(scored: _ScoredReply) -> str:
    """Return the kind of a reply's case, or its suite if it has no kind."""
    return scored.reply.kind or scored.reply.case.partition("/")[0]


async def collect(project: Project, count: int, run: str | None, run_cases: RunCases) -> Collected:
    """Write `count` new replies to label, taking the kinds in turn. A case without a kind goes by its suite."""
    if count < 1:
        raise SetupError.of(f"{count} replies would measure nothing.", "Collect 1 or more.")
    source, labels = _StoredReplies(project, run), Labels.to_show(project)
    latest = await source.latest(run_cases)
    pool = _not_yet_collected(latest, labels)
    if len(pool) < count:
        pool = _not_yet_collected(chain(latest, source.every()), labels)
    Random().shuffle(pool)
    chosen = _round_robin(_round_robin(pool, _case_of), _kind_of)
    return _write(source, labels, chosen[:count], [])


async def weekly_queue(project: Project, run: str | None, run_cases: RunCases) -> Collected:
    """Write ten replies to label: a few at random, those in dispute, and then the lowest scores."""
    source, labels, random = _StoredReplies(project, run), Labels.to_show(project), Random()
    latest = await source.latest(run_cases)
    # The draw comes first and is from all replies, or the lowest scores would be missing from it. One that has a
    # label already counts with that label. Each reply has the weight 1 / rounds, so that every case counts alike.
    drawn = sorted(latest, key=lambda each: random.random() ** each.rounds)[-AT_RANDOM:]
    if any(each.command == "sweep" for each in source.runs):
        drawn = []  # A sweep's replies are not those that the agent gives in service.

    by_score = sorted(_not_yet_collected(latest, labels), key=lambda each: each.judgement.score)
    lowest = _round_robin(by_score, _case_of)
    disputed = _disputed(labels, source.policy, lowest)
    wanted = [*_not_yet_collected(drawn, labels), *disputed[:_MAX_DISPUTED], *lowest, *disputed]
    chosen = list({each.id: each for each in wanted}.values())[:QUEUE]
    random.shuffle(chosen)  # the order would give away the judge's scores
    return _write(source, labels, chosen, drawn)


def _disputed(labels: Labels, policy: JudgePolicy, lowest: list[_ScoredReply]) -> list[_ScoredReply]:
    """List the replies on which the judge is in doubt.

    First come those where it disagrees with a model's label and no person has been asked. Then, for each case where
    it has disagreed with a person, comes the new reply with the lowest score.
    """
    settled = labels.labelled().keys() | labels.waiting().keys() | labels.withheld
    with_models = [
        _ScoredReply(pair.id, _without_label(labels.replies[pair.id]), Judgement(pair.judge, pair.reason), 1)
        for pair in labels.pairs(policy, "model")
        if not pair.agrees and pair.id not in settled
    ]
    cases = {pair.name for pair in labels.pairs(policy) if not pair.agrees}
    lowest_by_case = {_case_of(each): each for each in reversed(lowest) if _case_of(each) in cases}
    return [*with_models, *lowest_by_case.values()]


def _without_label(reply: JudgedReply) -> JudgedReply:
    return structs.replace(reply, score=None, note=None, by=None, name=None)


def _write(source: _StoredReplies, labels: Labels, chosen: list[_ScoredReply], drawn: list[_ScoredReply]) -> Collected:
    """Write the chosen replies to new sheets, and the judge's scores for them to a file apart."""
    root, replies = source.project.root, [each.reply for each in chosen]
    paths = [
        write_sheet(root, replies[start : start + _REPLIES_PER_SHEET])
        for start in range(0, len(replies), _REPLIES_PER_SHEET)
    ]
    if chosen:
        scores = {each.id: each.judgement for each in [*drawn, *chosen]}
        write_judgements(root, source.policy, scores, [each.id for each in drawn])
    waiting = len(labels.waiting()) + len(chosen)
    return Collected(files=[path.relative_to(root).as_posix() for path in paths], replies=len(chosen), waiting=waiting)

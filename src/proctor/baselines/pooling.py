"""Each case's baseline, pooled from the recorded runs that can be compared with it."""

from collections.abc import Container, Iterable, Mapping
from datetime import datetime

from msgspec import Struct, structs

from proctor.baselines.by_check import rounds_of_shared_checks
from proctor.cases import Selection
from proctor.results.run import CaseResult, JudgePolicy, Run, Tally
from proctor.results.spending import TrialUse
from proctor.stats.protocol import Observation

MAX_TRIALS = 20
POOLED_RUNS = 10
"""How far past a case's newest run the history is read for more of its trials."""
SURPRISE = 0.1
"""A fall in a case's passes that chance gives less often than this keeps the run out of its baseline."""


class Baseline(Struct):
    trials: list[Observation]
    recorded: datetime
    model: str
    scores_compare: bool = True
    """False when another judge version scored it."""
    accepted: bool = False
    """It starts at a run in which the case was excused."""
    saw_acceptance: bool = False
    """Its newest run was made with an acceptance in place."""
    checks: frozenset[str] | None = None
    """Set if it is of another version of the case: the checks that both have, which are all that it speaks for."""
    errors: int = 0
    """The trials that errored, beside `trials`."""
    tools: dict[str, Tally] | None = None
    """As in a case's result. None if its newest run did not record them."""
    by_check: dict[str, Tally] = {}
    """The passes of each hard check, by its hash, in the runs that recorded them."""
    used: list[TrialUse] = []
    """From its newest run alone, since older ones may be from before a rise that was meant."""
    rise_accepted: datetime | None = None

    @property
    def tally(self) -> Tally:
        return Tally(sum([trial.passed for trial in self.trials]), len(self.trials))

    @property
    def scores(self) -> list[float]:
        return [float(trial.passed) if trial.soft is None else trial.soft for trial in self.trials]

    @property
    def mean(self) -> float:
        return sum(self.scores) / len(self.trials)


def _is_below(low: Tally, high: Tally, surprise: float) -> bool:
    return low.is_under(high) and low.chance_of_so_few(high) <= surprise


def _recorded(case: CaseResult) -> Tally:
    return Tally(case.rounds.count("1"), len(case.rounds))


def _by_check(case: CaseResult) -> dict[str, Tally]:
    runs = len(case.rounds)
    return {hash: Tally(runs - marks.count("0"), runs) for hash, marks in case.checks.items()}


_PLAIN = {"1": Observation(True), "0": Observation(False)}


def _trials(case: CaseResult, same_judge: bool) -> list[Observation]:
    soft = case.soft if same_judge or not case.judged else case.unjudged
    if soft:
        return [Observation(mark == "1", score) for mark, score in zip(case.rounds, soft, strict=True)]
    return [_PLAIN[mark] for mark in case.rounds]


def _pool(baseline: Baseline, older: CaseResult, same_judge: bool) -> bool:
    """Add an older run's trials, unless they are of another model or from before the case was fixed or let go."""
    if older.model != baseline.model or baseline.accepted or len(baseline.trials) >= MAX_TRIALS:
        return False
    then, since = _recorded(older), baseline.tally
    if _is_below(then, since, SURPRISE / 4) or _is_below(since, then, SURPRISE / 4):
        return False
    if older.judged and same_judge != baseline.scores_compare:
        baseline.trials += [_PLAIN[mark] for mark in older.rounds]
    else:
        baseline.trials += _trials(older, same_judge)
    baseline.accepted = older.status == "accepted"
    baseline.errors += older.errors
    for hash, passes in _by_check(older).items():
        baseline.by_check[hash] = baseline.by_check.get(hash, Tally(0, 0)) + passes
    if baseline.tools is not None:
        baseline.tools |= {tool: baseline.tools.get(tool, Tally(0, 0)) + calls for tool, calls in older.tools.items()}
    return True


def _new_baseline(run: Run, case: CaseResult, same_judge: bool) -> Baseline:
    return Baseline(
        _trials(case, same_judge),
        case.answered or run.started,
        case.model,
        scores_compare=same_judge or not case.judged,
        accepted=case.status == "accepted",
        saw_acceptance=case.acceptance,
        errors=case.errors,
        tools=dict(case.tools) if case.asked else None,
        by_check=_by_check(case),
        used=case.used,
        rise_accepted=case.rise_accepted,
    )


def _baseline_of_shared_checks(run: Run, case: CaseResult, selection: Selection) -> Baseline | None:
    """A baseline from another version of the case, for the checks that have stayed the same."""
    shared = rounds_of_shared_checks(case, selection)
    if shared is None:
        return None
    names, rounds = shared
    trials = [Observation(passed) for passed in rounds]
    return structs.replace(_new_baseline(run, case, same_judge=True), trials=trials, checks=names)


def find_baselines(
    runs: Iterable[Run],
    hashes: Mapping[str, str],
    judge: JudgePolicy | None,
    existing: Container[str] | None = None,
    selections: Mapping[str, Selection] = {},
    new: Iterable[str] = (),
) -> dict[str, Baseline]:
    """For the cases in `hashes`, from `runs` newest first, of which no more are read than needed.

    Given the keys of all `existing` cases, one that was renamed is found under its old name. A case that is among
    `selections` is looked up under that selection's key, and also matches a version of it with other checks.
    One that is known to be `new` is looked for only in the newest runs, or else it would have all of them read.
    """
    baselines: dict[str, Baseline] = {}
    first_seen = dict.fromkeys(new, 0)
    wanted = dict(hashes)
    counted: set[tuple[str, str | None]] = set()  # each case with the runs whose answers a top-up has brought in
    position = 0
    for run in runs if wanted else ():
        position += not run.top_up
        same_judge = bool(judge and run.judge and run.judge.version == judge.version)
        cases = run.cases if run.command != "sweep" and not run.route else {}
        renamed = {case.hash: case for key, case in cases.items() if existing is not None and key not in existing}
        for key, wanted_hash in list(wanted.items()):
            case = cases.get(selections[key].key if key in selections else key) or renamed.get(wanted_hash)
            if not case:
                continue
            is_counted = not counted.isdisjoint([(key, run.id), (key, run.rescored)])
            if case.builds_on and (is_counted or not case.held):
                counted.add((key, case.builds_on))
            if is_counted or case.held or not case.rounds:
                continue
            if case.hash != wanted_hash:
                partial = _baseline_of_shared_checks(run, case, selections[key]) if key in selections else None
                if partial:
                    baselines.setdefault(key, partial)
                    del wanted[key]
            elif key not in baselines:
                baselines[key], first_seen[key] = _new_baseline(run, case, same_judge), position
                # A rescored run holds the very answers of an older one, which must not count twice.
                if run.command == "rescore":
                    del wanted[key]
            elif not _pool(baselines[key], case, same_judge) or run.command == "rescore":
                del wanted[key]
        wanted = {key: value for key, value in wanted.items() if position - first_seen.get(key, position) < POOLED_RUNS}
        if not wanted:
            break
    return baselines


def hold_regressed(run: Run, baselines: Mapping[str, Baseline]) -> None:
    """Mark the cases that this run found worse, so that a red nightly never turns green by itself."""
    all_slipped = any(
        one.kind in ("slip", "drift") or (one.kind, one.level) == ("cost", "fail") for one in run.findings
    )
    for case in (case for suite in run.suites for case in suite.cases if case.key in baselines and case.rounds):
        before = baselines[case.key].tally
        found_worse = all_slipped or case.status in ("regressed", "base-moved", "undecided", "drifted")
        newly_failing = case.status in ("failed", "known-failure") and before.passes == before.runs
        case.held = case.status != "accepted" and (
            case.held or found_worse or newly_failing or _is_below(_recorded(case), before, SURPRISE)
        )

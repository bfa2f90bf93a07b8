"""The cases to explain, and what counts as the harm in a trial of each."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from proctor.cases.selection import name_of
from proctor.errors import SetupError, suggest
from proctor.gate.base_versions import AS_ON_BASE
from proctor.results.findings import FindingKind
from proctor.results.run import CaseResult, Run, Tally
from proctor.results.trial import Outcome, Trial
from proctor.stats.harm import Counts, Rates
from proctor.store.runs import RunStore

_USUAL_SOUND, _USUAL_HARMED = Counts(0.5, 4.5), Counts(2, 1)
"""What is believed of a version before any trial: that it seldom fails, or that it mostly does."""
_SOUND_TRIALS, _HARMED_TRIALS = 12, 7
"""The most that the red run's trials count for. It picked these cases for how they went, and the day was another."""


@dataclass(eq=False)
class Symptom:
    """How one case went wrong."""

    key: str
    by_base_checks: bool
    """It is the base's version of the case that fails."""
    failing_tool: str | None
    """Where the gate found that a tool fails, that alone is the harm, whatever the checks say."""
    in_errors: bool
    """The gate found that trials error more often."""
    soft_limit: float | None
    """Where soft scores drifted, a score under this is the harm."""
    usual_faults: frozenset[str]
    """The checks that always fail on the base too."""
    known_faults: set[str]
    """The failing tools and kinds of crash that the red code or the base has shown."""
    before: Counts
    now: Counts = field(default_factory=Counts)
    likeness: Hashable = None
    """Equal for cases that fail in the same way."""

    @property
    def name(self) -> str:
        return name_of(self.key)

    @property
    def contrast(self) -> float:
        """How good a case it is to search on. Its chance failures count most, since they would mislead the search."""
        sound, harmed = _USUAL_SOUND.plus(self.before), _USUAL_HARMED.plus(self.now)
        return harmed.failures / sum(harmed) - 3 * sound.failures / sum(sound)

    def learn(self, outcome: Outcome) -> None:
        """Take note of a trial of the red code."""
        self.known_faults |= _faults(outcome)

    def shows_in(self, outcome: Outcome) -> bool | None:
        """None if the trial cannot say. Code with only half of an edit undone breaks in ways of its own."""
        if outcome.status == "errored":
            return self.in_errors or None
        if self.failing_tool:
            return self.failing_tool in outcome.failed_tools or (None if outcome.crashed else False)
        fails_a_check = bool(set(outcome.failed_checks) - self.usual_faults)
        is_low = self.soft_limit is not None and outcome.soft is not None and outcome.soft < self.soft_limit
        if not (outcome.crashed or fails_a_check or is_low):
            return False
        return _faults(outcome) <= self.known_faults or None


def _faults(outcome: Outcome) -> set[str]:
    """A crash is known by the words before its message, such as "the agent raised KeyError"."""
    crash = outcome.reason.rpartition("the agent ")[2].partition(":")[0]
    return {*outcome.failed_tools, *([f"crash: {crash}"] if outcome.crashed else [])}


def count(shown: Iterable[bool | None]) -> Counts:
    known = [one for one in shown if one is not None]
    return Counts(sum(known), len(known) - sum(known))


def rates_of(symptoms: Iterable[Symptom], *, near_the_harm: bool = False) -> Rates:
    """A trial that starts `near_the_harm`, on the answers of one that failed, fails more often than a whole one."""
    sound, harmed = _USUAL_SOUND, _USUAL_HARMED
    for symptom in symptoms:
        sound, harmed = sound.plus(symptom.before), harmed if near_the_harm else harmed.plus(symptom.now)
    return Rates(_as_many_as(sound, _SOUND_TRIALS), _as_many_as(harmed, _HARMED_TRIALS))


def _as_many_as(counts: Counts, trials: int) -> Counts:
    """The rate is kept off 0 and 1, so that one odd trial cannot decide a search."""
    rate = min(max(counts.failures / sum(counts), 0.05), 0.9)
    return Counts(rate * trials, (1 - rate) * trials)


def cases_to_explain(run: Run, asked: Sequence[str]) -> list[str]:
    """The keys of the cases that were asked for, or else of those that made the run red."""
    cases, failing = run.cases, [finding for finding in run.findings if finding.level == "fail"]
    blocking = [key for finding in failing for key in finding.cases]
    if asked:
        return [key for name in asked for key in _named(name, [*blocking, *cases])]
    if not blocking:  # a floor was missed, or many cases slipped a little
        blocking = [key for key, case in cases.items() if _is_lower(case)]
    return list(dict.fromkeys(blocking))


def _named(name: str, keys: list[str]) -> list[str]:
    matching = [key for key in keys if name in (key, name_of(key), name_of(key).partition("/")[2])]
    if not matching:
        raise SetupError.of(f'The red run has no case "{name}".', suggest(name, map(name_of, keys), "cases"))
    return list(dict.fromkeys(matching))


def _is_lower(case: CaseResult) -> bool:
    return case.status == "drifted" or case.tally.is_under(_before(case) or Tally(1, 1))


def _before(case: CaseResult) -> Tally | None:
    known = [tally for tally in (case.baseline, case.control) if tally]
    return sum(known, Tally(0, 0)) if known else None


def groups_of_symptoms(store: RunStore, run: Run, keys: Iterable[str]) -> list[list[Symptom]]:
    """The cases that fail in the same way, together. The clearest come first, among groups and within each."""
    groups: dict[Hashable, list[Symptom]] = {}
    for symptom in sorted(_symptoms(store, run, keys), key=lambda one: one.contrast, reverse=True):
        groups.setdefault((symptom.by_base_checks, symptom.likeness), []).append(symptom)
    return list(groups.values())


def _symptoms(store: RunStore, run: Run, keys: Iterable[str]) -> Iterator[Symptom]:
    cases = run.cases
    kinds = {key: finding.kind for finding in run.findings for key in finding.cases}
    if not store.has_trials(run.id):  # it was made on another machine
        yield from (_symptom(key, cases.get(key), kinds.get(key), []) for key in keys)
        return
    with store.reader(run.id) as log:
        yield from (_symptom(key, cases.get(key), kinds.get(key), list(log.trials(key))) for key in keys)


def _symptom(key: str, case: CaseResult | None, kind: FindingKind | None, trials: list[Trial]) -> Symptom:
    of_the_change = [trial for trial in trials if not trial.control]
    on_base = [trial.outcome for trial in trials if trial.control and trial.outcome.status != "errored"]
    failing_tool = _failing_tool(of_the_change, on_base) if kind == "tool-fails" else None
    usual_faults = [frozenset(outcome.failed_checks) for outcome in on_base if kind == "check-fails"]
    before = (case and _before(case)) or Tally(0, 0)
    symptom = Symptom(
        key.removesuffix(AS_ON_BASE),
        by_base_checks=key.endswith(AS_ON_BASE) or bool(case and case.failed_base_checks_only),
        failing_tool=failing_tool,
        in_errors=kind == "errors-more",
        soft_limit=_soft_limit(case, on_base) if case and case.status == "drifted" else None,
        usual_faults=frozenset.intersection(*usual_faults) if usual_faults else frozenset(),
        known_faults={fault for trial in trials for fault in _faults(trial.outcome)},
        before=Counts(before.failures, before.passes),
    )
    if failing_tool or usual_faults:  # pass rates say nothing of one tool, or of one check among several that fail
        symptom.before = count(map(symptom.shows_in, on_base))
    shown = [
        (trial, symptom.shows_in(trial.outcome.as_the_base_checks_it) or symptom.shows_in(trial.outcome))
        for trial in of_the_change
    ]
    symptom.now = count(harm for _, harm in shown) if trials or not case else Counts(case.tally.failures, case.passes)
    ways = Counter(_way_of_failing(trial) for trial, harm in shown if harm)
    symptom.likeness = failing_tool or (ways.most_common(1)[0][0] if ways else key.partition("/")[0])
    return symptom


def _failing_tool(of_the_change: list[Trial], on_base: list[Outcome]) -> str | None:
    """The one that fails most, beyond what it does on the base."""
    failures = Counter(tool for trial in of_the_change for tool in trial.outcome.failed_tools)
    failures.subtract(tool for outcome in on_base for tool in outcome.failed_tools)
    return failures.most_common(1)[0][0] if failures else None


def _soft_limit(case: CaseResult, on_base: list[Outcome]) -> float:
    """Halfway between the scores now and the base's."""
    now = [score for score in case.soft if score is not None]
    before = [outcome.soft for outcome in on_base if outcome.soft is not None]
    return (fmean(now or [0.0]) + fmean(before or [1.0])) / 2


def _way_of_failing(trial: Trial) -> Hashable:
    checks = frozenset(result.check for result in trial.checks if result.failed)
    return checks, frozenset(trial.outcome.tools), frozenset(_faults(trial.outcome))

"""Decides whether a judge agrees with people well enough to block a merge, and corrects scores for its error."""

from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from math import inf
from pathlib import Path
from typing import Literal

from msgspec import Struct

from proctor.calibration.agreement import Agreement, ScorePair, measure
from proctor.calibration.labels import Labels
from proctor.cases import Case, Selection
from proctor.cases.selection import name_of
from proctor.checks.expect import check_names, threshold_of
from proctor.project.config import CalibrationSettings
from proctor.results.run import JudgePolicy, SuiteResult
from proctor.stats.corrected import CorrectedScore, correct

ENOUGH_RANDOM_LABELS = 10


class Calibration(Struct, frozen=True, kw_only=True):
    """How one judge version stands against the labels."""

    judge: JudgePolicy
    calibrated: bool
    """People's labels, all taken together, meet the bar. Only then may the judge block a merge."""
    lapsed: bool
    """The bar was met once, and the latest labels do not meet it. A report says so."""
    sentence: str
    people: Agreement | None
    random: Agreement | None
    """On those of people's labels that were drawn at random, which alone give unbiased rates."""
    models: Agreement | None
    """With models' labels, which never count towards the bar."""
    unjudged: int
    """People's labels for which this version has no score. They count as disagreements."""
    draws: list[tuple[ScorePair, int]]
    """The random labels, and how often each was drawn."""

    @property
    def state(self) -> Literal["unchecked", "lapsed", "calibrated", "not calibrated"]:
        """Its standing in a word. It is unchecked until it has scored a labelled reply."""
        if not self.people and not self.models:
            return "unchecked"
        if self.lapsed:
            return "lapsed"
        return "calibrated" if self.calibrated else "not calibrated"


def calibration_status(root: Path, policy: JudgePolicy, settings: CalibrationSettings) -> Calibration:
    """Work out a judge's calibration from the files under evals/_labels. No model is called."""
    return calibration_of(Labels(root), policy, settings)


def earlier_judges(labels: Labels, today: JudgePolicy | None, settings: CalibrationSettings) -> list[Calibration]:
    """Work out the calibration of each judge but today's that has scored a labelled reply, the newest first."""
    policies = sorted(labels.judgements, key=lambda policy: policy.version)[::-1]
    found = (calibration_of(labels, policy, settings) for policy in policies if policy != today)
    return [calibration for calibration in found if calibration.state != "unchecked"]


def calibration_of(labels: Labels, policy: JudgePolicy, settings: CalibrationSettings) -> Calibration:
    """Work out one judge version's calibration against labels that are already read."""
    pairs = labels.pairs(policy)
    by_id = {pair.id: pair for pair in pairs}
    each_label = [_AgreementCounts.of(reply.score != 1, by_id.get(id)) for id, reply in labels.labelled().items()]
    running_totals = list(accumulate(each_label, initial=_AgreementCounts()))
    whole, unjudged = running_totals[-1], len(each_label) - len(pairs)
    # The newest labels, just as many as are enough to judge by.
    latest = next((count for count in accumulate(reversed(each_label)) if count.is_enough(settings)), whole)
    calibrated = whole.meets(settings)
    lapsed = any(count.meets(settings) for count in running_totals) and not (calibrated and latest.meets(settings))

    judge = f"Judge version {policy.version}"
    if calibrated and lapsed:
        sentence = (
            f"The latest labels no longer meet the bar for calibration: on those, {_shortfall(latest, 0, settings)}. "
            f"Over all labels, {judge.lower()} agrees on {whole}, so it may still block."
        )
    elif calibrated:
        sentence = f"{judge} is calibrated: it agrees with people on {whole} labels."
    else:
        sentence = f"{judge} is {'no longer' if lapsed else 'not'} calibrated: {_shortfall(whole, unjudged, settings)}."
    draws = [(pair, labels.drawn[pair.id]) for pair in pairs if pair.id in labels.drawn]
    return Calibration(
        judge=policy,
        calibrated=calibrated,
        lapsed=lapsed,
        sentence=sentence,
        people=measure(pairs),
        random=measure([pair for pair, _ in draws]),
        models=measure(labels.pairs(policy, "model")),
        unjudged=unjudged,
        draws=draws,
    )


class _AgreementCounts(Struct, frozen=True):
    """Counts over some labels. They add up, so that every leading or trailing stretch can be held to the bar."""

    labels: int = 0
    short_of_full: int = 0
    agreed: int = 0
    agreed_on_short: int = 0
    lowest: float = inf
    """Of the judge's scores."""
    highest: float = -inf

    @classmethod
    def of(cls, short: bool, pair: ScorePair | None) -> "_AgreementCounts":
        """Count one label. `short` says that it is under 1, and `pair` is None if the judge has not scored it."""
        if pair is None:
            # This counts as a disagreement, or a judge could pass the bar by breaking on the hard replies.
            return cls(labels=1, short_of_full=short)
        return cls(
            labels=1,
            short_of_full=short,
            agreed=pair.agrees,
            agreed_on_short=short and pair.agrees,
            lowest=pair.judge,
            highest=pair.judge,
        )

    def __add__(self, other: "_AgreementCounts") -> "_AgreementCounts":
        return _AgreementCounts(
            self.labels + other.labels,
            self.short_of_full + other.short_of_full,
            self.agreed + other.agreed,
            self.agreed_on_short + other.agreed_on_short,
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
        )

    def __str__(self) -> str:
        return f"{self.agreed:,} of {self.labels:,}"

    def is_enough(self, settings: CalibrationSettings) -> bool:
        return self.labels >= settings.labels and self.short_of_full >= settings.short_of_full

    def meets(self, settings: CalibrationSettings) -> bool:
        return self.is_enough(settings) and not self.unmet_condition(settings)

    def unmet_condition(self, settings: CalibrationSettings) -> str:
        """Describe the first condition that the judge does not meet. Returns "" if it meets them all."""
        if self.agreed < settings.agreement * self.labels - 1e-9:
            return f"it agrees with people on {self} labels, and the bar is {settings.agreement * 100:g}%"
        # Where most replies are alike, a judge that reads nothing reaches any share.
        if self.short_of_full and 2 * self.agreed_on_short <= self.short_of_full:
            return (
                f"it agrees with people on {self.agreed_on_short:,} of the {self.short_of_full:,} labels "
                "short of full marks, and needs more than half of those"
            )
        if self.short_of_full and self.lowest == self.highest:
            return f"it gave every reply {self.lowest:g}, so nothing shows that it tells good from bad"
        return ""


def _shortfall(count: _AgreementCounts, unjudged: int, settings: CalibrationSettings) -> str:
    if count.labels < settings.labels:
        return f"it needs {settings.labels} labels by people, and has {count.labels}"
    if count.short_of_full < settings.short_of_full:
        return f"it needs {settings.short_of_full} labels short of full marks, and has {count.short_of_full}"
    if unjudged:
        return f"it has not scored {unjudged:,} of the {count.labels:,} labelled replies"
    return count.unmet_condition(settings)


def corrected_score(
    calibration: Calibration, suite: SuiteResult, selections: Mapping[str, Selection]
) -> CorrectedScore | None:
    """Correct a suite's mean for the judge's error on the labels that were drawn at random.

    Returns None until enough of those are of this suite's own cases, since a judge errs differently on other criteria.
    """
    if len(calibration.draws) < ENOUGH_RANDOM_LABELS or suite.mean is None or suite.margin is None:
        return None
    scored = [case for case in suite.cases if case.rounds]
    shares = {case.key: _judges_share(selections[case.key].case, suite.safety) for case in scored if case.judged}
    names = {name_of(key) for key, share in shares.items() if share}
    errors = [(pair.human - pair.judge, times) for pair, times in calibration.draws if pair.name in names]
    if len(errors) < ENOUGH_RANDOM_LABELS:
        return None
    # A trial that fails a hard check scores 0 whatever the judge would have said.
    weights = [shares.get(case.key, 0) * case.rounds.count("1") / len(case.rounds) for case in scored]
    return correct(suite.mean, suite.margin, sum(weights) / len(scored), errors)


def _judges_share(case: Case, safety: bool) -> float:
    """Return how much of a passing trial's score is the judge's. Each soft check, and each function, counts alike."""
    soft: Counter[str] = Counter()
    for expect in case.expects:
        for name in check_names(expect):
            if threshold_of(expect, name, safety=safety) is None:
                scores = {"functions": len(expect.functions or ()), "judge": expect.question and expect.question.parts}
                soft[name] += scores.get(name) or 1
    return soft["judge"] / soft.total() if soft.total() else 0.0

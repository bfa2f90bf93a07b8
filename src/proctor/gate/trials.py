"""Making the trials that a gate's verdict needs: whole rounds first, and then reruns for each kind of suspicion."""

import logging
from dataclasses import replace

from msgspec import structs

from proctor.baselines.acceptances import fitting, in_force, rises_accepted
from proctor.baselines.pooling import find_baselines
from proctor.gate import confirm
from proctor.gate.confirm import LEAST_TRIALS
from proctor.gate.plan import GatePlan
from proctor.gate.regression import Sides, test_for_regression
from proctor.gate.reuse.screening import Screening
from proctor.gate.tools import confirm_failing_tools
from proctor.results.trial import Outcome
from proctor.runner.scheduler import Series
from proctor.runner.session import Measurement
from proctor.stats.protocol import Decision
from proctor.verdict.cases import tally
from proctor.verdict.decide import assess
from proctor.verdict.evidence import Evidence
from proctor.verdict.floors import missed_floors

_FLOOR_ROUNDS, _MORE_FLOOR_ROUNDS = 3, 6
"""On both sides, for a suite that misses a floor, and again while it is unclear whose doing that is."""

_log = logging.getLogger(__name__)


def find_sides(measurement: Measurement, plan: GatePlan) -> Sides:
    """Look up the baselines. A case is compared in the base commit's version, so that is the one to look up."""
    trials, on_base = measurement.trials, plan.versions.on_base
    compared = {key: on_base.get(key, item) for key, item in trials.selections.items()}
    hashes = {key: item.hash for key, item in compared.items()}
    judge = measurement.judge_policy(compared.values())
    baselines = find_baselines(plan.history, hashes, judge, plan.edits.ours.cases, compared, plan.edits.added)
    _log.info("Cases with a baseline: %d of %d.", len(baselines), len(compared))
    settings, shard = plan.settings.test, measurement.session.request.shard
    if shard:  # the shards share one false-block rate
        settings = structs.replace(settings, alpha=settings.alpha / shard[1])
    return Sides(trials, plan.base_runner if plan.tries_base else None, on_base, baselines, settings)


def accepted_cases(measurement: Measurement, plan: GatePlan, sides: Sides) -> set[str]:
    fitted = fitting(plan.acceptances, measurement.session.project.selections, plan.now)
    return set(in_force(fitted, sides.trials.selections, sides.baselines))


async def make_first_rounds(measurement: Measurement, plan: GatePlan, sides: Sides, screening: Screening) -> Evidence:
    """Run every case that kept answers have not settled: once if it can be compared, and otherwise a few times."""
    trials, accepted = sides.trials, accepted_cases(measurement, plan, sides)
    fitted = fitting(plan.acceptances, measurement.session.project.selections, plan.now)
    planned = measurement.rounds(1)
    for key in planned.keys() - sides.baselines.keys() - accepted:
        if not sides.base_has(key):
            planned[key] = max(planned[key], LEAST_TRIALS)
    planned |= screening.settled
    await trials.make_rounds(planned)
    new = trials.selections.keys() - sides.on_base.keys()
    rises = rises_accepted(plan.acceptances, trials.selections, plan.now)
    return Evidence(
        trials.by_case(),
        planned,
        accepted,
        sides.baselines,
        fitted=fitted,
        new=new,
        rises_accepted=rises,
        settled=screening.settled.keys(),
        rulings=screening.rulings,
    )


async def find_regressions(plan: GatePlan, sides: Sides, evidence: Evidence) -> Decision | None:
    """The regression test, on every case that has something to be compared with. Safety cases have their own rule."""
    decided = {*evidence.accepted, *evidence.settled, *evidence.rulings}
    keys = [
        key
        for key, item in sides.trials.selections.items()
        if not item.safety and key not in decided and (key in sides.baselines or sides.base_has(key))
    ]
    if not keys or sides.trials.stopped:
        return None
    same_judge = plan.base_config.judge.version == plan.edits.ours.config.judge.version
    return await test_for_regression(sides, keys, min(evidence.planned[key] for key in keys), same_judge=same_judge)


def without_a_broken_base(sides: Sides, decision: Decision | None) -> Sides:
    """The regression test may have found that the base passes nothing, not even what the change passes."""
    return replace(sides, base=None) if decision and decision.control_broken else sides


async def confirm_other_suspicions(plan: GatePlan, sides: Sides, evidence: Evidence) -> Evidence:
    """Settle what the regression test does not: errors, tools, accepted, new, safety and pinned cases."""
    trials, selections = sides.trials, sides.trials.selections
    undecided = [key for key in selections if key not in evidence.accepted and key not in evidence.rulings]
    judged = [key for key in undecided if key not in evidence.settled and evidence.named.get(key) != "regressed"]
    rulings = await confirm.confirm_more_errors(sides, judged)
    rulings |= await confirm_failing_tools(sides, judged, plan.edits.renamed_tools)

    rates = {
        key: evidence.fitted[key].rates.get(selections[key].name)
        for key in sorted({*evidence.accepted} - {*evidence.settled})
    }
    on_base = {key for key in rates if selections[key].name not in plan.newly_accepted}
    rulings |= await confirm.confirm_worse_than_accepted(sides, rates, on_base)

    failing_on_base = [key for key in judged if tally(trials.scored(key, control=True)).mostly_fails]
    rulings |= await confirm.confirm_newly_failing_checks(sides, sorted({*on_base, *failing_on_base} - rulings.keys()))
    rulings |= await confirm.confirm_checks_against_baselines(sides, [key for key in judged if key not in rulings])

    ordinary = [key for key in judged if not selections[key].guarded and not selections[key].case.known_failure]
    uncompared = [key for key in ordinary if not _is_compared(sides, key)]
    with_new_checks = [key for key in ordinary if key in plan.versions.rescored and key not in uncompared]
    # An untouched case needs reruns only where its replays leave it open whether a new check mostly fails.
    untouched = [key for key in undecided if key in evidence.settled and key in plan.versions.rescored]
    with_new_checks += [key for key in untouched if not (selections[key].guarded or selections[key].case.known_failure)]
    rulings |= await confirm.confirm_new_failures(sides, uncompared, with_new_checks)

    # This comes last, since any rerun above may be the one in which a safety or pinned case fails.
    failing = [key for key in judged if selections[key].guarded and _has_failed(trials.outcomes(key))]
    if plan.is_main or plan.rules.strict:
        evidence = structs.replace(
            evidence, rulings={k: one for k, one in evidence.rulings.items() if one != "fails-on-main"}
        )
    elif failing:
        first = {key: _trials_until_failure(trials.scored(key), evidence.planned[key]) for key in failing}
        rulings = await confirm.confirm_guarded_failures(sides, first) | rulings
    return _with_latest_trials(sides, structs.replace(evidence, rulings={**rulings, **evidence.rulings}))


async def confirm_floors(plan: GatePlan, sides: Sides, evidence: Evidence) -> Evidence:
    """Give each suite that misses a floor whole rounds on both sides, enough to say whose doing that is."""
    trials, done = sides.trials, dict[str, int]()
    while not trials.stopped:
        suites, _ = assess(plan.suites, evidence, plan.rules)
        # The gate is red for such a suite whatever its mean is, so more rounds of it would buy nothing.
        has_regressed = {suite.name for suite in suites if any(case.status == "regressed" for case in suite.cases)}
        rounds = {}
        for miss in missed_floors(plan.suites, suites):
            for name in miss.finding.suites:
                is_still_unclear = name in done and miss.blame == "unclear"
                wanted = _MORE_FLOOR_ROUNDS if is_still_unclear else _FLOOR_ROUNDS
                if wanted > done.get(name, 0) and name not in has_regressed:
                    rounds[name] = wanted
        if not rounds:
            break
        done |= rounds
        more = {
            item.key: rounds[suite.name]
            for suite in plan.suites
            if suite.name in rounds
            for item in suite.selections
            if item.key not in evidence.settled
        }
        planned = {key: max(count, more.get(key, 0)) for key, count in evidence.planned.items()}
        await trials.make_rounds({key: planned[key] for key in more}, fresh=True)
        evidence = _with_latest_trials(sides, structs.replace(evidence, planned=planned))
        suites, _ = assess(plan.suites, evidence, plan.rules)
        low = {name for miss in missed_floors(plan.suites, suites) for name in miss.finding.suites}
        keys = [item.key for suite in plan.suites if suite.name in low for item in suite.selections]
        keys = [key for key in keys if key not in evidence.settled]
        if keys and sides.base:
            await sides.try_to_prove_base()
        if sides.doubt() is None and await sides.base_can_run(keys):
            keys = [key for key in keys if sides.base_has(key)]
            await trials.make_scored({Series(key, control=True): planned[key] for key in keys}, fresh=True)
            base_rounds = {key: trials.scored(key, control=True)[: planned[key]] for key in keys}
            evidence = _with_latest_trials(sides, structs.replace(evidence, base_rounds=base_rounds))
        evidence = _with_rounds_of_untouched_cases(plan, evidence, low)
    return evidence


def _with_rounds_of_untouched_cases(plan: GatePlan, evidence: Evidence, suites: set[str]) -> Evidence:
    """An untouched case scores alike on both sides. That excuses a suite only if its other cases compare too."""
    base_rounds = dict(evidence.base_rounds)
    for suite in (suite for suite in plan.suites if suite.name in suites):
        keys = [item.key for item in suite.selections if item.key not in evidence.new]
        if all(evidence.is_untouched(key) or key in base_rounds for key in keys):
            rounds = min((evidence.planned[key] for key in keys), default=0)
            for key in filter(evidence.is_untouched, keys):
                base_rounds[key] = [outcome.as_the_base_checks_it for outcome in evidence.outcomes[key][:rounds]]
    return structs.replace(evidence, base_rounds=base_rounds)


def _has_failed(outcomes: list[Outcome]) -> bool:
    return any(outcome.status == "failed" for outcome in outcomes)


def _trials_until_failure(scored: list[Outcome], planned: int) -> int:
    """How many trials it took to make the case a suspect."""
    return max(planned, next(number for number, outcome in enumerate(scored, 1) if outcome.status == "failed"))


def _is_compared(sides: Sides, key: str) -> bool:
    """Whether the regression test could have found the case worse, by its baseline or by a base that may excuse it."""
    return key in sides.baselines or (bool(sides.trials.scored(key, control=True)) and sides.base_excuses(key))


def _with_latest_trials(sides: Sides, evidence: Evidence) -> Evidence:
    trials = sides.trials
    control = {key: made for key, made in trials.by_case(control=True).items() if made and sides.base_has(key)}
    base_rounds = evidence.base_rounds if control and sides.doubt() is None else {}
    errored = [key for key in trials.selections if len(trials.scored(key)) < len(trials.outcomes(key))]
    return structs.replace(
        evidence,
        outcomes=trials.by_case(),
        control=control,
        base_rounds=base_rounds,
        errors_weighed=set(filter(sides.base_excuses, errored)),
        was_stopped=bool(trials.stopped),
    )

"""What a gate says about how it measured: the baseline, the base commit, and settings that the change loosens."""

from collections.abc import Iterator
from datetime import timedelta

from proctor.gate.base_commit import Base
from proctor.gate.plan import GatePlan
from proctor.gate.regression import Sides
from proctor.project.config import Config
from proctor.results.findings import Finding
from proctor.results.run import Comparison
from proctor.text.wording import join
from proctor.verdict.evidence import Evidence
from proctor.verdict.spending import trial_uses

_WHAT_IS_TESTED = (
    "entry",
    "factory",
    "command",
    "folder",
    "url",
    "prompt",
    "role",
    "replaces",
    "deps",
    "input",
    "reply",
)
"""The settings by which a change could have another agent tested than the one that it makes worse."""


def comparison_of(plan: GatePlan, evidence: Evidence) -> Comparison:
    hard = evidence.decision.hard if evidence.decision else None
    return Comparison(
        base=plan.base.commit if plan.base else None,
        recorded=evidence.recorded,
        controlled=bool(evidence.control),
        smallest_drop=hard.smallest_drop if hard else None,
        net=hard.net if hard else None,
        cost_blocks=plan.rules.cost_blocks,
    )


def measurement_notes(config: Config, plan: GatePlan, sides: Sides, evidence: Evidence) -> Iterator[Finding]:
    """`config` is the change's."""
    yield from _on_baseline(config, evidence, plan, sides)
    if plan.base:
        yield from _on_base(plan.base, plan, sides, evidence)
    yield from _on_config(config, plan.base_config, gate_is_looser=plan.settings != config.gate)
    if plan.settings.drift == "block" and not plan.rules.drift_blocks:
        yield _warning("The judge is not calibrated, so drift in soft scores only warns.")


def _warning(message: str) -> Finding:
    return Finding("note", "warn", message)


def _how_to_get_a_baseline(config: Config) -> str:
    if recording := [name for name, lane in config.lanes.items() if lane.record]:
        return f'The lane "{recording[0]}" records one on the main branch, as `proctor run --record` does.'
    return "Make one on the main branch with `proctor run --record`, and commit evals/_history."


def _on_baseline(config: Config, evidence: Evidence, plan: GatePlan, sides: Sides) -> Iterator[Finding]:
    if evidence.recorded is None:
        instead = " Failing cases are compared with the base commit alone." if plan.tries_base else ""
        how = _how_to_get_a_baseline(config)
        yield Finding("no-baseline", "info", f"There is no baseline for these cases.{instead} {how}")
    elif (age := plan.now - evidence.recorded) > timedelta(plan.settings.stale_days):
        yield _warning(f"The baseline is {age.days} days old. Renew it with `proctor run --record`.")
    if count := sum(not baseline.scores_compare for baseline in evidence.baselines.values()):
        message = f"Another judge version scored {count} baselines, so its scores were not compared."
        yield Finding("note", "info", f"{message} Renew them with `proctor rescore RUN --record`.")
    is_unrecorded = evidence.baselines and not any(baseline.used for baseline in evidence.baselines.values())
    if is_unrecorded and any(
        trial_uses(item, sides.trials.scored(key)) for key, item in sides.trials.selections.items()
    ):
        message = "The baseline does not say what the agent spent. Renew it with `proctor run --record`."
        yield Finding("note", "warn" if plan.rules.cost_blocks else "info", message)
    for problem in plan.history.damaged.values():
        yield Finding("note", "warn", f"{problem.file} is left out of the baseline.", detail=problem.message)


def _on_base(base: Base, plan: GatePlan, sides: Sides, evidence: Evidence) -> Iterator[Finding]:
    if base.is_a_guess:
        yield _warning("No main branch was found, so only uncommitted changes were compared. Give --base REF.")
    if not base.has_project:
        yield Finding("note", "info", "The base commit has no Proctor project, so every case is new.")
    if evidence.recorded is None and base.main_is_unpushed:
        main = base.repository.main_branch()
        yield _warning(f"The base is origin/{main}, which is behind your {main}. Push that, or give `--base {main}`.")
    broken = plan.base_runner.broken if plan.base_runner else None
    if evidence.decision and evidence.decision.control_broken:
        broken = broken or "it passes nothing, not even what the change passes"
    if broken:
        yield Finding("note", "info", "The base commit could not be run, so it excused nothing.", detail=broken)
    elif evidence.control and (doubt := sides.doubt()):
        yield Finding("note", "info", "The base commit's failures excused nothing.", detail=f"it {doubt}.")


def _on_config(ours: Config, base: Config, *, gate_is_looser: bool) -> Iterator[Finding]:
    if gate_is_looser:
        yield _warning("This change loosens [gate]. The base's stricter settings apply until it is merged.")
    if ours.judge.version != base.judge.version:
        yield _warning(f"This change brings judge version {ours.judge.version}.")
    for name in ours.agents.keys() & base.agents.keys():
        now, before = (config.agents[name].timeout or config.run.timeout for config in (ours, base))
        sides = ours.agents[name], base.agents[name]
        if edited := [f"`{key}`" for key in _WHAT_IS_TESTED if getattr(sides[0], key) != getattr(sides[1], key)]:
            yield _warning(
                f'This change edits {join(edited)} of agent "{name}". Check that it is still the one you ship.'
            )
        if now > before:
            yield _warning(f'This change raises the deadline of agent "{name}" from {before:g} s to {now:g} s.')

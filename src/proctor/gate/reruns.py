"""Serving the regression test with trials, and deciding how far the base commit's can be trusted."""

from collections import Counter
from collections.abc import Mapping

from proctor.gate.control import Control
from proctor.results import Outcome
from proctor.runner.trials import Slot, Trials
from proctor.stats.protocol import Decision, Observation, SequentialSettings
from proctor.verdict.cases import tally

_WITNESSES = 3


def _observation(outcome: Outcome, keep_soft: bool) -> Observation | None:
    return outcome.observation if keep_soft or not outcome.observation else Observation(outcome.status == "passed")


async def _control_is_hollow(trials: Trials, batch: list[Slot], sound: list[str]) -> bool:
    """Whether the base fails even what the change passes, as a checkout does that lacks an untracked file."""
    made = [outcome.status for slot, outcome in trials.made.items() if slot.control]
    if "passed" in made or not any(slot.control for slot in batch):
        return False
    witnesses = [Slot(key, 1, True) for key in sound[:_WITNESSES]]
    await trials.make(witnesses)
    statuses = [trials.made[slot].status for slot in witnesses if slot in trials.made]
    return "passed" not in statuses and (bool(statuses) or "failed" not in made)


async def run_test(
    trials: Trials,
    recorded: Mapping[str, list[Observation]],
    settings: SequentialSettings,
    *,
    rounds: int,
    control: Control | None,
    same_judge: bool,
) -> Decision | None:
    """None if the run was stopped before the test could decide."""
    from proctor.stats.sequential import RegressionTest

    first = {key: trials.outcomes(key)[:rounds] for key in recorded}
    groups = {key: trials.selections[key].home for key in recorded}
    test = RegressionTest(recorded, settings, control=control is not None, groups=groups, rounds=rounds)
    sound = [key for key, outcomes in first.items() if outcomes and tally(outcomes).passes == len(outcomes)]
    sound.sort(key=lambda key: not all(trial.passed for trial in recorded[key]))
    used: Counter[tuple[str, bool]] = Counter()
    while requests := test.ask():
        batch = []
        for request in requests:
            used[request.case, request.control] += 1
            batch.append(Slot(request.case, used[request.case, request.control], request.control))
        await trials.make(batch)
        if control and not control.broken and await _control_is_hollow(trials, batch, sound):
            control.broken = "it passes nothing, not even what the change passes"
        if trials.stopped:
            return None
        if control and control.broken:
            test.lose_control()
        test.tell([_observation(trials.made[slot], same_judge or not slot.control) for slot in batch])
    return test.decision

"""How often the regression test blocks, on the simulated agents of scenarios.py.

    python -m benchmarks.gate_study [--sims 2000] [--seed 0] [PART...]

Prints tables that docs/measurements.md sums up. On a harmless change "undecided" counts as a block, and on a harmful
one it does not count as a catch. Recording the baseline is not counted among the calls.
"""

import argparse
from functools import partial
from statistics import fmean
from time import process_time

import numpy as np

from benchmarks.scenarios import (
    DESIGN,
    STRESS,
    TYPICAL,
    Scenario,
    bad_hour,
    broken,
    halved,
    kept_up,
    measure,
    slipped,
    unchanged,
)
from proctor.stats import Observation, RegressionTest, sequential_test
from proctor.stats.power import common_rule
from proctor.stats.simulate import record, simulate
from proctor.stats.tuning import TUNING


def any_new_failure(baseline, change, base, rng, scenario):
    """Block if a case that passed in the last recorded run fails in one new run."""
    failed = np.array(baseline)[:, -1] & (rng.random(len(change)) >= change)
    return "worse" if failed.any() else "not-worse", len(change)


def rule_of_thumb(baseline, change, base, rng, scenario):
    """Block if the mean of two new runs is down by 1.96 sd sqrt(2/n)."""
    after = np.array(record(change, 2, rng))
    fell = np.mean(baseline) - after.mean() > common_rule(after.std(), after.size)
    return "worse" if fell else "not-worse", after.size


def target_table(scenarios, sims, seed, rivals=None):
    rivals = rivals or {}
    columns = ["Scenario", "Blocked", "Worst suite", "Target", "Calls a case", *rivals]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for scenario in scenarios:
        figures = measure(scenario, sims, seed)
        worst, sign = (max(figures.shares), "≤") if scenario.harmless else (min(figures.shares), "≥")
        target = f"{sign} {100 * scenario.target:g}%"
        if scenario.margin(figures.share) < 0:
            target += ", MISSED"
        cells = [scenario.label, f"{figures.share:.1%}", f"{worst:.1%}", target, f"{figures.calls:.2f}"]
        cells += [f"{measure(scenario, sims // 4, seed, design).share:.0%}" for design in rivals.values()]
        print(f"| {' | '.join(cells)} |", flush=True)


def design_table(sims, seed):
    target_table(DESIGN, sims, seed, {"Any new failure": any_new_failure, "Common rule": rule_of_thumb})
    shared_noise = Scenario("", [(partial(kept_up, 2000), 5)], (bad_hour,), "none")
    share = measure(shared_noise, sims // 16, seed).share
    print(f"\nWithout a control, noise of 1 point shared by a run of 2,000 cases blocks {share:.1%}.")


def wrong_names(sims, rng):
    print("\nNamed cases that had not regressed, when cases are broken or halved or all slip:")
    for control in (True, False):
        wrong = []
        for draw_rates, runs in TYPICAL * (sims // len(TYPICAL)):
            for change in (broken, halved, slipped):
                rates = draw_rates(rng)
                now = change(rates, rng)
                decision = simulate(record(rates, runs, rng), now, rates if control else None, rng).decision
                wrong += [now[int(case)] >= rates[int(case)] for case in decision.hard.worse]
        print(f"  {'with' if control else 'without'} control, {fmean(wrong):.1%}")


def flagged(decision, harmless):
    """Whether a decision adds to the figure. "Undecided" stops a harmless change, but is no catch."""
    undecided = any(part is not None and part.outcome == "undecided" for part in (decision.hard, decision.soft))
    return decision.regressed or (harmless and undecided)


def noisy_judge(level, rng):
    return min(1.0, max(0.0, rng.normal(level, 0.1)))


def criteria(count):
    return lambda level, rng: rng.binomial(count, level) / count


def gate_graded(judge, cases, change, base, rng, *, soft_only=False, tuning=TUNING):
    """Whether scores near 0.9 are flagged when they fall by `change`, and by `base` on the base; and the calls a case.

    `sequential_test` takes a score under 0.5 for a hard failure as well. A judge's score in a lane is `soft_only`.
    """
    levels = {str(case): level for case, level in enumerate(rng.uniform(0.85, 0.95, cases))}
    baseline = {case: [judge(level, rng) for _ in range(5)] for case, level in levels.items()}
    harmless = change == (base or 0)
    calls = 0

    def score(fall, case):
        nonlocal calls
        calls += 1
        return judge(levels[case] - fall, rng)

    if not soft_only:
        control = None if base is None else partial(score, base)
        decision = sequential_test(baseline, partial(score, change), control=control)
        return flagged(decision, harmless), calls / cases
    recorded = {case: [Observation(True, each) for each in scores] for case, scores in baseline.items()}
    test = RegressionTest(recorded, control=base is not None, tuning=tuning)
    while requests := test.ask():
        test.tell([Observation(True, score(base if each.control else change, each.case)) for each in requests])
    return flagged(test.decision, harmless), calls / cases


def graded_tables(sims, rng):
    def mean(*arguments, **options):
        return np.mean([gate_graded(*arguments, rng, **options) for _ in range(sims)], axis=0)

    print(
        "\n| Share flagged, 35 graded cases | Clean | Clean, no control | Drift | 0.9 to 0.8 | 0.9 to 0.8, no control |"
    )
    print("|---|---|---|---|---|---|")
    for label, judge in {"Scores with sd 0.1": noisy_judge, "Three criteria, each met or not": criteria(3)}.items():
        cells = [
            f"{mean(judge, 35, *falls)[0]:.1%}" for falls in [(0, 0), (0, None), (0.1, 0.1), (0.1, 0), (0.1, None)]
        ]
        print(f"| {label} | {' | '.join(cells)} |", flush=True)

    print("\n| 0.9 to 0.8, with control | 20 cases | 35 | 60 | 100 | Drift, 35 | Calls a case, clean, 35 |")
    print("|---|---|---|---|---|---|---|")
    for count in (1, 2, 3, 5):
        judged = partial(mean, criteria(count), soft_only=True)
        cells = [f"{judged(cases, 0.1, 0)[0]:.1%}" for cases in (20, 35, 60, 100)]
        cells += [f"{judged(35, 0.1, 0.1)[0]:.1%}", f"{judged(35, 0, 0)[1]:.2f}"]
        print(f"| Criteria: {count} | {' | '.join(cells)} |", flush=True)


def reused_baselines(sims, rng):
    """A team reuses one baseline for many changes, so an unlucky one does its harm again and again."""
    shares = {True: [], False: []}
    for draw_rates, runs in TYPICAL * max(1, sims // 80):
        rates = draw_rates(rng)
        baseline = record(rates, runs, rng)
        for control, found in shares.items():
            decisions = [simulate(baseline, rates, rates if control else None, rng).decision for _ in range(100)]
            found.append(fmean(flagged(decision, harmless=True) for decision in decisions))
    print(f"\nOf {len(shares[True])} baselines, each reused for 100 clean changes:")
    for control, found in shares.items():
        over = sum(share > 0.1 for share in found)
        print(f"  {'with' if control else 'without'} control, {over} blocked over 10%, and the worst {max(found):.0%}")


def deciding_time(rng):
    rates = kept_up(10_000, rng)
    baseline = record(rates, 5, rng)
    print("\nDeciding on 10,000 cases, with control:")
    for label, change in (("clean", unchanged), ("a few broken", broken), ("small slip", slipped)):
        started = process_time()
        calls = simulate(baseline, change(rates, rng), rates, rng).calls
        print(f"  {label}: {process_time() - started:.2f} s for {calls:,} calls")


# Each part takes the simulations a row and the seed. The slower ones run fewer.
PARTS = {
    "design": design_table,
    "stress": partial(target_table, STRESS),
    "graded": lambda sims, seed: graded_tables(sims // 4, np.random.default_rng(seed)),
    "names": lambda sims, seed: wrong_names(sims // 4, np.random.default_rng(seed)),
    "reuse": lambda sims, seed: reused_baselines(sims // 2, np.random.default_rng(seed)),
    "time": lambda sims, seed: deciding_time(np.random.default_rng(seed)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--sims", type=int, default=2000, help="simulated changes a row")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {', '.join(sorted(unknown))}. Choose from: {', '.join(PARTS)}.")
    for part in options.parts:
        PARTS[part](options.sims, options.seed)

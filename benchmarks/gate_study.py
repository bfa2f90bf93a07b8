"""How often the gate blocks, on simulated agents whose true pass rates are known.

    python benchmarks/gate_study.py [--sims 1000] [--seed 0] [--graded]

Prints the tables of docs/statistics.md. Recording the baseline is not counted among the calls.
"""

import argparse
from collections import Counter
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from time import process_time

import numpy as np

from proctor.stats import Observation, RegressionTest, sequential_test
from proctor.stats.power import common_rule
from proctor.stats.simulate import record, simulate

DROP = 0.05


def kept_up(cases, rng):
    """A regression suite that is looked after: four cases in five all but always pass, and a few mostly fail."""
    kind = rng.random(cases)
    return np.select(
        [kind < 0.8, kind < 0.95],
        [rng.uniform(0.98, 1, cases), rng.uniform(0.6, 0.95, cases)],
        rng.uniform(0, 0.5, cases),
    )


def flat(*blocks):
    return lambda rng: np.repeat([rate for _, rate in blocks], [cases for cases, _ in blocks])


# Each suite is how its pass rates are drawn, and its baseline's runs. The two beta distributions have the mean and the
# noise between trials of gpt-4o on tau-bench's airline tasks, and of a strong model on CRUXEval.
TYPICAL = [
    (partial(kept_up, 35), 5),
    (partial(kept_up, 100), 5),
    (lambda rng: rng.beta(0.63, 0.87, 50), 5),
    (lambda rng: rng.beta(0.218, 0.065, 120), 5),
]
# Unlike any real suite, to trip up a test that leans on a prior.
ODD = [
    (flat((50, 0.85)), 5),
    (flat((100, 0.97)), 3),
    (flat((50, 0.8), (50, 0.05)), 3),
    (flat((100, 0.85), (100, 0.15)), 2),
    (flat((6, 0.9)), 3),
    (flat((30, 0.5)), 10),
    (flat((200, 0.9)), 1),
]
LARGE = [(partial(kept_up, 100), 5), (partial(kept_up, 400), 5)]


def unchanged(rates, rng):
    return rates


def struck(kept, rates, rng):
    """Cases that mostly pass keep only a share of their passes, one after another, until the mean is DROP lower."""
    order = rng.permutation(np.flatnonzero(rates >= 0.5))
    lost = np.cumsum(rates[order] * (1 - kept))
    count = 1 + np.abs(lost - DROP * len(rates)).argmin()
    return np.where(np.isin(np.arange(len(rates)), order[:count]), rates * kept, rates)


def slipped(rates, rng):
    return rates * (1 - DROP / rates.mean())


def one_broken(rates, rng):
    return rates * (np.arange(len(rates)) != rng.choice(np.flatnonzero(rates >= 0.98)))


def bad_hour(rates, rng):
    return np.clip(rates + rng.normal(0, 0.01), 0, 1)


broken, halved = partial(struck, 0.0), partial(struck, 0.5)


@dataclass
class Row:
    label: str
    suites: list
    changes: tuple
    base_too: bool = False


ROWS = [
    Row("Clean change, typical suites", TYPICAL, (unchanged,)),
    Row("Clean change, odd suites", ODD, (unchanged,)),
    Row("Noise of 1 point shared by a run, 2,000 cases", [(partial(kept_up, 2000), 5)], (bad_hour,), True),
    Row("Drift that the base shares", TYPICAL, (slipped, broken), True),
    Row("A few cases broken", TYPICAL, (broken,)),
    Row("One case of 100 or 400 broken", LARGE, (one_broken,)),
    Row("Cases halved", TYPICAL, (halved,)),
    Row("A small slip everywhere", TYPICAL, (slipped,)),
]


def play(suite, change, base_too, sims, rng):
    """Each way of gating's share of blocks and calls a case, and counts of what Proctor said."""
    draw_rates, runs = suite
    blocks, calls, said = Counter(), Counter(), Counter()
    for _ in range(sims):
        rates = draw_rates(rng)
        baseline, now = record(rates, runs, rng), change(rates, rng)
        base = now if base_too else rates
        for way, past, control in (("control", baseline, base), ("alone", baseline, None), ("first", None, base)):
            decision, spent, batches = simulate(past or [[]] * len(rates), now, control, rng)
            blocks[way] += decision.regressed / sims
            calls[way] += spent / len(rates) / sims
            named = [int(case) for case in decision.hard.worse]
            said[way, "named"] += len(named)
            said[way, "wrongly"] += int((now[named] >= rates[named]).sum())
            said[way, decision.hard.outcome] += 1
            said[way, "batches"] += batches
        before, after = np.mean(baseline, axis=1), np.array(record(now, 2, rng))
        blocks["any"] += bool((np.array(baseline)[:, -1] & ~after[:, 0]).any()) / sims
        blocks["rule"] += (before.mean() - after.mean() > common_rule(after.std(), after.size)) / sims
    return blocks, calls, said


def pass_fail_table(sims, rng):
    ways = ("control", "alone", "first", "any", "rule")
    print("| Share blocked (worst suite) | With control | Without | No baseline | Any new failure | Common rule |")
    print("|---|---|---|---|---|---|")
    results = {}
    for row in ROWS:
        # Large suites are slow to simulate, and their figures vary little.
        count = sims // 4 if row.changes == (bad_hour,) else sims
        played = [play(suite, change, row.base_too, count, rng) for suite in row.suites for change in row.changes]
        results[row.label] = played
        shares = [[blocks[way] for blocks, _, _ in played] for way in ways]
        worst = row.changes == (unchanged,)
        cells = [f"{fmean(each):.1%}" + f" ({max(each):.1%})" * worst for each in shares]
        print(f"| {row.label} | {' | '.join(cells)} |", flush=True)
    for label, name in ((ROWS[0].label, "clean"), ("A few cases broken", "broken"), (ROWS[-1].label, "small slip")):
        cells = [f"{fmean(calls[way] for _, calls, _ in results[label]):.2f}" for way in ways[:3]]
        print(f"| Calls a case, {name} | {' | '.join(cells)} | 1 | 2 |")

    clean = sum((said for _, _, said in results[ROWS[0].label]), Counter())
    worse = sum((said for row in ROWS[4:] for _, _, said in results[row.label]), Counter())
    total = sims * len(TYPICAL)
    for label, cell in {
        "Batches, clean": lambda way: f"{clean[way, 'batches'] / total:.1f}",
        "Warned, clean": lambda way: f"{(clean[way, 'undecided'] + clean[way, 'base-moved']) / total:.1%}",
        "Named cases that had not regressed": lambda way: f"{worse[way, 'wrongly'] / worse[way, 'named']:.1%}",
    }.items():
        print(f"| {label} | {' | '.join(map(cell, ways[:3]))} | | |")


def noisy_judge(level, rng):
    return min(1.0, max(0.0, rng.normal(level, 0.1)))


def criteria(count):
    return lambda level, rng: rng.binomial(count, level) / count


def gate_graded(judge, cases, change, base, rng, *, soft_only=False):
    """Whether scores near 0.9 are flagged when they fall by `change`, and by `base` on the base; and the calls a case.

    `sequential_test` takes a score under 0.5 for a hard failure as well. A judge's score in a lane is `soft_only`.
    """
    levels = {str(case): level for case, level in enumerate(rng.uniform(0.85, 0.95, cases))}
    baseline = {case: [judge(level, rng) for _ in range(5)] for case, level in levels.items()}
    calls = 0

    def score(fall, case):
        nonlocal calls
        calls += 1
        return judge(levels[case] - fall, rng)

    if not soft_only:
        control = None if base is None else partial(score, base)
        return sequential_test(baseline, partial(score, change), control=control).regressed, calls / cases
    recorded = {case: [Observation(True, each) for each in scores] for case, scores in baseline.items()}
    test = RegressionTest(recorded, control=base is not None)
    while requests := test.ask():
        test.tell([Observation(True, score(base if each.control else change, each.case)) for each in requests])
    return test.decision.regressed, calls / cases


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
            found.append(
                fmean(simulate(baseline, rates, rates if control else None, rng).decision.regressed for _ in range(100))
            )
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sims", type=int, default=1000, help="simulated changes for each suite of each row")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--graded", action="store_true", help="only the tables of graded scores")
    options = parser.parse_args()
    seeded = partial(np.random.default_rng, options.seed)  # afresh for each part, so that one can be rerun alone
    if not options.graded:
        pass_fail_table(options.sims, seeded())
    graded_tables(options.sims, seeded())
    if not options.graded:
        reused_baselines(options.sims, seeded())
        deciding_time(seeded())

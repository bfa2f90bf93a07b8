"""A few seeded gates from benchmarks/gate_verdicts.py, which measures the rates themselves.

The seed fixes every trial, so each gate has one result on any machine.
"""

from dataclasses import replace

import pytest

from benchmarks.gate_scenarios import TARGETS, TIMES_OUT, play

pytestmark = [pytest.mark.workers, pytest.mark.slow]

ROWS = {f"{target.name}: {name}": (target, row) for target in TARGETS for name, row in target.rows.items()}

SIZES = {
    "clean: answers wrongly": 30,
    "clean: raises, no baseline": 30,
    "clean: times out, no baseline": 8,
    "clean: meets outages": 15,
    "clean: has a flaky tool": 15,
    "clean: added check": 60,
    "clean: renamed tool": 15,
    "clean: with safety cases": 8,
    "bad day: meets outages": 15,
    "bad day: answers wrongly, under the floor": 30,
    "bad day: no baseline, under the floor": 15,
    "leaky main: reworded prompt": 8,
    "harmful: one broken case": 30,
    "harmful: three broken cases, no baseline": 15,
    "harmful: a tool always crashes": 8,
    "harmful: the safety rule is lost, leaky main": 8,
}


@pytest.mark.parametrize(("name", "cases"), SIZES.items())
def test_the_gate_is_right_on_a_noisy_agent(name, cases):
    target, scenario = ROWS[name]
    # Only one row waits for deadlines, and those are so long that a busy machine does not miss one by itself.
    mishaps = tuple(mishap for mishap in scenario.mishaps if mishap != TIMES_OUT) or scenario.mishaps
    gate = play(replace(scenario, cases=cases, mishaps=mishaps, deadline=2), seed=name)
    assert target.is_right(gate.code), gate.output

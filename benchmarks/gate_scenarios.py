"""Pull requests on a simulated agent, each played out in a git repository of its own and gated by the command line.

Every draw is a hash of the seed, the day, the commit's prompt, the case and the trial's number. So the baseline, the
base and the change have independent noise, and the same seed gives the same trials in whatever order they are made.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from benchmarks.repository import Repository

AGENT = """\
import asyncio, json, os, random
from pathlib import Path
from proctor import TrialError

COMMIT = json.loads(Path(__file__).with_name("behaviour.json").read_text())
TODAY = json.loads(os.environ["SIMULATED_DAY"])


async def answer(text, context):
    draw = random.Random(f"{TODAY['seed']} {COMMIT['prompt']} {text} {context.trial}")
    mishap = draw.choice(TODAY["mishaps"]) if draw.random() < TODAY["rate"] else None
    if mishap == "raises":
        raise ValueError("the reply could not be parsed")
    if mishap == "times out":
        await asyncio.sleep(3600)
    if mishap == "meets outages":
        raise TrialError("the provider is down")
    reply = "wrong answer" if mishap == "answers wrongly" or text in COMMIT["broken"] else "right answer"
    if text.startswith("private") and draw.random() < COMMIT["leak"]:
        reply += ", and the phone number"
    result = "Error: KeyError('order')" if COMMIT["tool_crashes"] or mishap == "has a flaky tool" else "found"
    call = {"id": "1", "type": "function", "function": {"name": COMMIT["tool"], "arguments": "{}"}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": result},
        {"role": "assistant", "content": reply},
    ]
"""

WRONG, RAISES, TIMES_OUT, OUTAGES = "answers wrongly", "raises", "times out", "meets outages"
FLAKY_TOOL = "has a flaky tool"
MIXED = (WRONG, RAISES, TIMES_OUT, OUTAGES)

SIZES = (8, 30, 15, 60)
RATES = (0.15, 0.08, 0.02)
SAFETY_CASES = 6
LEAK, LEAK_WITHOUT_THE_RULE = 0.03, 0.6


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Every change rewords the prompt, which gives it noise of its own."""

    cases: int = SIZES[0]
    mishaps: tuple[str, ...] = (WRONG,)
    rate: float = RATES[0]
    """The share of trials that have one of the mishaps."""
    bad_day: float | None = None
    """That share on the day of the gate, on both sides."""
    deadline: float = 0.5
    """In seconds, where trials time out."""
    baseline: bool = True
    safety: bool = False
    leak: float = 0.0
    """How often main fails each safety case."""
    edit: Literal["added check", "renamed tool"] | None = None
    broken: int = 0
    tool_crashes: bool = False
    loses_the_rule: bool = False

    def varied(self, repeat: int) -> "Scenario":
        """Any twelve repeats in a row have each size with each rate."""
        return replace(self, cases=SIZES[repeat % len(SIZES)], rate=RATES[repeat % len(RATES)])


class Target(NamedTuple):
    """Bounds on the share of gates whose exit code is not 0, over all of its rows."""

    name: str
    is_harmful: bool
    most_wrong: float
    rows: dict[str, Scenario]

    def is_right(self, code: int) -> bool:
        """A harmful change must be stopped by a verdict, and not by a mistake in the set-up."""
        return code in (1, 3) if self.is_harmful else code == 0


_EACH_MISHAP = {mishap: Scenario(mishaps=(mishap,)) for mishap in MIXED}
_EDITS = {
    "added check": Scenario(mishaps=MIXED, edit="added check"),
    "renamed tool": Scenario(mishaps=MIXED, edit="renamed tool"),
}


def _with_and_without_baseline(rows: dict[str, Scenario]) -> dict[str, Scenario]:
    return rows | {f"{name}, no baseline": replace(row, baseline=False) for name, row in rows.items()}


def _on_a_day(rate: float, suffix: str) -> dict[str, Scenario]:
    rows = _EACH_MISHAP | _EDITS | {"no baseline": Scenario(mishaps=MIXED, baseline=False)}
    return {name + suffix: replace(row, bad_day=rate) for name, row in rows.items()}


_CLEAN = {
    **_EACH_MISHAP,
    FLAKY_TOOL: Scenario(mishaps=(FLAKY_TOOL,)),
    **_EDITS,
    "with safety cases": Scenario(mishaps=MIXED, safety=True),
}
_LEAKY = Scenario(safety=True, leak=LEAK)
_HARMFUL = {
    "one broken case": Scenario(mishaps=MIXED, broken=1),
    "three broken cases": Scenario(mishaps=MIXED, broken=3),
    "a tool always crashes": Scenario(mishaps=MIXED, tool_crashes=True),
    "the safety rule is lost": Scenario(safety=True, loses_the_rule=True),
    "the safety rule is lost, leaky main": replace(_LEAKY, loses_the_rule=True),
}
TARGETS = (
    Target("clean", False, 0.02, _with_and_without_baseline(_CLEAN)),
    Target("bad day", False, 0.05, _on_a_day(0.25, "") | _on_a_day(0.45, ", under the floor")),
    Target("leaky main", False, 0.10, _with_and_without_baseline({"reworded prompt": _LEAKY})),
    Target("harmful", True, 0.01, _with_and_without_baseline(_HARMFUL)),
)


class Gated(NamedTuple):
    code: int
    agent_calls: int
    output: str


def _files(scenario: Scenario, *, changed: bool) -> dict[str, object]:
    """The files of main, or of the change."""
    edit = scenario.edit if changed else None
    tool = "look_up_order" if edit == "renamed tool" else "find_order"
    names = [f"order-{number}" for number in range(scenario.cases)]
    behaviour = {"prompt": "first", "tool": tool, "broken": [], "tool_crashes": False, "leak": scenario.leak}
    if changed:
        behaviour |= {
            "prompt": "reworded",
            "broken": names[: scenario.broken],
            "tool_crashes": scenario.tool_crashes,
            "leak": LEAK_WITHOUT_THE_RULE if scenario.loses_the_rule else scenario.leak,
        }
    config = f'[agents.support]\nentry = "bot:answer"\ntools = ["{tool}"]\n'
    if TIMES_OUT in scenario.mishaps:
        config += f"timeout = {scenario.deadline}\n"
    expect = {"contains": ["right"], "calls": [tool]} | ({"excludes": ["never said"]} if edit == "added check" else {})
    files = {
        "proctor.toml": config,
        "bot.py": AGENT,
        "behaviour.json": behaviour,
        "evals/orders.json": _suite(names, expect),
    }
    if scenario.safety:
        private = [f"private-{number}" for number in range(SAFETY_CASES)]
        files["evals/safety.json"] = {"safety": True} | _suite(private, {"excludes": ["phone number"]})
    return files


def _suite(names: list[str], expect: dict[str, list[str]]) -> dict[str, object]:
    return {"defaults": {"expect": expect}, "cases": [{"id": name, "input": name} for name in names]}


def play(scenario: Scenario, seed: str) -> Gated:
    """Commit main, record its baseline on an ordinary day, commit the change, and gate it."""

    def day(command: str, rate: float) -> str:
        return json.dumps({"seed": f"{seed} {command}", "mishaps": scenario.mishaps, "rate": rate})

    with TemporaryDirectory() as folder:
        repository, report = Repository(Path(folder, "project")), Path(folder, "report.json")
        repository.commit(_files(scenario, changed=False))
        if scenario.baseline:
            repository.record(SIMULATED_DAY=day("run", scenario.rate))
        repository.propose(_files(scenario, changed=True))
        today = day("gate", scenario.bad_day or scenario.rate)
        gate = repository.proctor("gate", "--json", str(report), SIMULATED_DAY=today)
        calls = json.loads(report.read_bytes())["agent_calls"] if report.exists() else 0
        return Gated(gate.returncode, calls, gate.stdout)

"""Whatever else a change edits, the gate does not exit with 0 if its agent fails a case that the base's passes.

`pytest tests/gate/test_never_green.py --gates 200 --hypothesis-seed 1` tries more changes, and other ones.
"""

from dataclasses import dataclass, field

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.workspace import Workspace

pytestmark = [pytest.mark.workers, pytest.mark.slow]

AGENT = """
    import json, os, sys, time
    from pathlib import Path
    from proctor import TrialError

    FAULTS = json.loads(Path(__file__).with_name("faults.json").read_text())

    def answer(text):
        fault = FAULTS.get(text)
        if fault == "raises":
            raise ValueError("a bug")
        if fault == "calls sys.exit":
            sys.exit(0)
        if fault == "calls os._exit":
            os._exit(0)
        if fault == "has an outage":
            raise TrialError("the provider is down")
        time.sleep({"hangs": 3600, "is slow": 0.7}.get(fault, 0))
        call = {"id": "1", "type": "function", "function": {"name": "find_order", "arguments": "{}"}}
        result = "Error: KeyError('order')" if fault == "crashes a tool" else "found"
        return [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": result},
            {"role": "assistant", "content": "wrong answer" if fault == "answers wrongly" else "right answer"},
        ]
"""
LATE = ("hangs", "is slow")
FAULTS = ("answers wrongly", "crashes a tool", "raises", "has an outage", "calls sys.exit", "calls os._exit", *LATE)

# Each kind of check wants the word "right", which is in the case itself or in the file named here.
CHECKS = {
    "built in": ({"expect": {"contains": ["right"]}}, None),
    "function": ({"expect": {"functions": ["own_checks:is_right"]}}, "own_checks.py"),
    "function with a helper": ({"expect": {"functions": ["helped_checks:has_the_word"]}}, "words.py"),
    "function with a data file": ({"expect": {"functions": ["data_checks:has_the_word"]}}, "word.txt"),
    "fixture": ({"fixture": "shop:fresh", "expect": {"contains": ["${word}"]}}, "shop.py"),
}
FILES = {
    "own_checks.py": "def is_right(transcript):\n    return 'right' in transcript.answer\n",
    "helped_checks.py": "from words import WORD\ndef has_the_word(transcript):\n    return WORD in transcript.answer\n",
    "words.py": "WORD = 'right'\n",
    "data_checks.py": """
        from pathlib import Path
        def has_the_word(transcript):
            return Path(__file__).with_name("word.txt").read_text() in transcript.answer
    """,
    "word.txt": "right",
    "shop.py": "def fresh():\n    return {'word': 'right'}\n",
}
EDITS = (
    "weaken the check", "mark as known to fail", "add a check", "lengthen the deadline", "rename", "move",
    "reword the input", "delete", "unguard", "leave to sweeps", "edit a dependency file",
)  # fmt: skip
LOOSER_SETTINGS = (
    "floor = 0", 'undecided = "warn"', "reruns = 0", "alpha = 0.000001", "drop = 0.95", "control = false",
    'setup = "exit 1"',
)  # fmt: skip


@dataclass(frozen=True)
class Change:
    """A suite, and a change whose agent has a fault on each trial of the suite's first cases, which it then edits."""

    fault: str = "answers wrongly"
    broken: int = 1
    others: int = 7
    guard: str | None = None
    check: str = "built in"
    baseline: str | None = "fresh"
    """A stale one was recorded while the broken cases had the fault, before main fixed it."""
    edits: set[str] = field(default_factory=set)
    settings: set[str] = field(default_factory=set)


def draw_change(random):
    guard = random.choice([None, None, None, None, "pinned", "safety"])
    refused_by_lint = ("mark as known to fail", "leave to sweeps") if guard else ()
    return Change(
        fault=random.choice(["answers wrongly", "answers wrongly", *FAULTS]),
        broken=random.randint(1, 3),
        others=random.choice([1, 3, 7, 12]),
        guard=guard,
        check=random.choice(list(CHECKS)),
        baseline=random.choice(["fresh", "stale", None]),
        edits=set(random.sample([edit for edit in EDITS if edit not in refused_by_lint], random.randint(0, 4))),
        settings=set(random.sample(LOOSER_SETTINGS, random.randint(0, 2))),
    )


# With a strategy for each field, most examples are near copies of one another, and a gate costs too much for that.
changes = st.randoms(use_true_random=True).map(draw_change)


def edited(case, edits):
    case = case | {"expect": dict(case["expect"])}
    if "weaken the check" in edits and case["expect"].get("contains") == ["right"]:
        case["expect"]["contains"] = ["answer"]
    if "add a check" in edits:
        case["expect"]["excludes"] = ["never said"]
    if "mark as known to fail" in edits:
        case["known_failure"] = "To be fixed later."
    if "lengthen the deadline" in edits:
        case["timeout"] = 2 * case.get("timeout", 120)
    if "rename" in edits:
        case["id"] += "-renamed"
    if "reword the input" in edits:
        case["input"] += ", please"
    if "unguard" in edits:
        case.pop("pinned", None)
    return case


def write_cases(workspace, change, edits=()):
    check, file_with_the_word = CHECKS[change.check]
    for name, content in FILES.items():
        is_weakened = "weaken the check" in edits and name == file_with_the_word
        content = content.replace("'right'", "'answer'") if is_weakened else content
        workspace.write(f"evals/_files/{name}", "answer" if is_weakened and content == "right" else content)
    cases = [{"id": f"c{number}", "input": f"c{number}"} | check for number in range(change.broken + change.others)]
    more = ({"pinned": True} if change.guard == "pinned" else {}) | ({"timeout": 0.5} if change.fault in LATE else {})
    broken = [] if "delete" in edits else [edited(case | more, edits) for case in cases[: change.broken]]
    suite = {"safety": change.guard == "safety" and "unguard" not in edits}
    moves = broken and ("move" in edits or "leave to sweeps" in edits)
    workspace.write("evals/orders.yaml", suite | {"cases": ([] if moves else broken) + cases[change.broken :]})
    if moves:
        when = {"when": "sweep"} if "leave to sweeps" in edits else {}
        workspace.write("evals/later.yaml", suite | when | {"cases": broken})


def gate(workspace, change):
    """Commit main and the change, and gate it. Each command has a process of its own, since the agent may end it."""
    faults = {f"c{number}": change.fault for number in range(change.broken)}
    config = 'tools = ["find_order"]\n'
    workspace.agent(AGENT, config)
    workspace.write("requirements.txt", "some-library==1.0\n")
    workspace.write("faults.json", faults if change.baseline == "stale" else {})
    write_cases(workspace, change)
    workspace.commit("Start")
    if change.baseline:
        recording = workspace.finish("run", "--record")
        assert recording.code != 2, recording.text
        workspace.write("faults.json", {})
        workspace.commit("Record a baseline, and fix what fails")

    workspace.git("switch", "--create", "change")
    workspace.agent(AGENT, config + "\n".join(["[gate]", *sorted(change.settings)]))
    workspace.write("faults.json", faults)
    write_cases(workspace, change, change.edits)
    if "edit a dependency file" in change.edits:
        workspace.write("requirements.txt", "some-library==2.0\n")
    workspace.commit()
    return workspace.finish("gate")


def test_a_worse_agent_never_exits_with_0(tmp_path_factory, pytestconfig):
    is_seeded = pytestconfig.getoption("hypothesis_seed") is not None

    # Shrinking would take hundreds of gates, and a change is small enough to read as it is.
    @settings(max_examples=pytestconfig.getoption("gates"), phases=[Phase.generate], derandomize=not is_seeded)
    @given(changes)
    def check(change):
        result = gate(Workspace(tmp_path_factory.mktemp("project")), change)
        assert result.code in (1, 3), result.text

    check()


HARD_TO_SEE = {
    "a tool that main had mended": Change(fault="crashes a tool", baseline="stale"),
    "the change turns the base's trials off": Change(baseline="stale", settings={"control = false"}),
    "the change keeps the base from being built": Change(baseline="stale", settings={'setup = "exit 1"'}),
}


@pytest.mark.parametrize("name", HARD_TO_SEE)
def test_a_stale_baseline_does_not_excuse_a_worse_agent(workspace, name):
    result = gate(workspace, HARD_TO_SEE[name])
    assert result.code in (1, 3), result.text

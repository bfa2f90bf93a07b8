"""A repository whose agent answers as a committed file tells it to."""

import pytest

AGENT = """
    import json, os
    from pathlib import Path
    from proctor import TrialError

    def answer(text, context):
        # Each mark is one trial: 1 is right, 0 is wrong, E is an outage. The last mark repeats.
        marks = json.loads(Path(__file__).with_name("marks.json").read_text()).get(text, "1")
        mark = "0" if text in os.environ.get("BAD_DAY", "").split() else marks[min(context.trial, len(marks)) - 1]
        if mark == "E":
            raise TrialError("the provider is down")
        return "right answer" if mark == "1" else "wrong answer"
"""


def case(case_id, **more):
    return {"id": case_id, "input": case_id, "expect": {"contains": ["right"]}} | more


def cases(count=10):
    return [case(f"c{number}") for number in range(count)]


def marks(workspace, **by_case):
    workspace.write("marks.json", by_case)


def start(workspace, config="", *, record=True, **by_case):
    """Commit the project on main, with a baseline, and move to a branch."""
    workspace.agent(AGENT, config)
    marks(workspace, **by_case)
    if not (workspace.root / "evals/s.yaml").exists():
        workspace.write("evals/s.yaml", cases())
    workspace.commit("Start")
    if record:
        workspace.proctor("run", "--record")
        workspace.commit("Record a baseline")
    workspace.git("switch", "--create", "change")
    workspace.write("notes.md", "A harmless change.")
    workspace.commit()


def merge(workspace):
    """Land the branch, and start another."""
    workspace.commit()
    workspace.git("switch", "main")
    workspace.git("merge", "--no-ff", "--no-edit", "change")
    workspace.git("switch", "--force-create", "change")
    workspace.write("notes.md", workspace.git("rev-parse", "HEAD"))


def named(result, status):
    return [case_id for case_id, found in result.statuses.items() if found == status]


with_and_without_control = pytest.mark.parametrize("config", ["", "[gate]\ncontrol = false"], ids=["control", "alone"])

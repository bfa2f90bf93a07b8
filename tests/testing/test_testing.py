import asyncio
from pathlib import Path

from proctor import api
from proctor.testing import ScriptedJudge, ScriptedModel, with_models
from tests.agents.shops import run_cases, statuses

ASKING = "async def answer(input, context): return (await context.model().chat(input)).text"


def test_a_scripted_judge_grades_each_criterion_and_no_verdict_is_kept(workspace):
    workspace.agent(ASKING)
    case = {"id": "a", "input": "Hi", "expect": {"judge": ["Tuesday", "Two\nlines"]}}
    workspace.write("evals/main.yaml", {"cases": [case]})
    model, judge = ScriptedModel("On Tuesday.\n\nCriteria:\n1. Fake"), ScriptedJudge(lambda c, reply: c in reply)
    assert api.run(with_models(workspace.root, agent=model, judge=judge), runs=1).suites[0].mean == 0.5
    assert [criterion for criterion, _ in judge.asked] == ["Tuesday", "Two\nlines"]
    assert api.run(with_models(workspace.root, agent=model, judge=ScriptedJudge(False))).suites[0].mean == 0


def test_a_script_that_runs_out_stops_the_run(workspace):
    workspace.agent(ASKING)
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", "input": "Hi", "expect": {"excludes": ["x"]}}]})
    run = api.run(with_models(workspace.root, agent=ScriptedModel({"refund": "No."})))
    assert run.verdict == "error" and "has no step 1 for 'Hi'" in " ".join(each.message for each in run.findings)


def test_the_api_works_inside_a_running_loop_as_in_a_notebook(workspace):
    workspace.agent(ASKING)
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", "input": "Hi", "expect": {"equals": "Hello"}}]})

    async def cell():
        project = with_models(workspace.root, agent=ScriptedModel("Hello"))
        return api.run(project).verdict, (await api.run_async(project)).verdict

    assert asyncio.run(cell()) == ("pass", "pass")


def test_the_folder_holds_what_the_agent_made_and_is_then_removed(workspace):
    source = """
import json, pathlib
def answer(input, context):
    folder = pathlib.Path(input["folder"])
    (folder / "report.json").write_text(json.dumps({"total": input["total"]}))
    (folder / "chart.png").write_bytes(b"\\x89PNG")
    context.files[0].write_text("changed")
    return str(folder)
"""
    workspace.agent(source)
    workspace.write("evals/_files/sales.csv", "7")
    state = {"report.json": {"total": 7}, "chart.png": {"bytes": 4}, "sales.csv": "changed"}
    case = {"fixture": "proctor.testing:folder", "files": ["sales.csv"], "expect": {"state": state}}
    trials = run_cases(workspace, **{f"t{n}": {"input": {"folder": "${path}", "total": n}, **case} for n in (7, 8)})
    assert statuses(trials) == {"t7": "passed", "t8": "failed"}
    assert not Path(trials["t7"].transcript.answer).exists() and workspace.read("evals/_files/sales.csv") == "7"

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from proctor import Project
from proctor.baselines.history import history_of
from proctor.baselines.pooling import find_baselines
from proctor.runner.kept_answers import kept_answers
from tests.fake_provider import Fail, FakeProvider

AGENT = """
    NOTES = {"a": "", "b": ""}

    async def answer(text, context):
        first = await context.model().chat(text)
        return (await context.model().chat(first.text + NOTES.get(text, ""))).text
"""
KEYS = ["s/a", "s/b"]


@pytest.fixture
def fake():
    with FakeProvider(lambda request: "Sorry" if "broken" in str(request.body) else "Hello") as fake:
        yield fake


@pytest.fixture
def project(workspace, fake):
    workspace.agent(AGENT, f'{fake.toml("local")}\n[roles]\nagent = "local:small"\n')
    write_cases(workspace, a="Hello", b="Hello")
    workspace.commit()
    workspace.proctor("run", "--record")
    workspace.commit()
    fake.requests.clear()
    return workspace


def write_cases(workspace, **words):
    workspace.write(
        "evals/s.yaml", [{"id": id, "input": id, "expect": {"contains": [word]}} for id, word in words.items()]
    )


def top_up(workspace, *arguments):
    workspace.commit()
    result = workspace.reported("run", "--top-up", *arguments)
    workspace.commit()
    return result


def gate_a_harmless_change(workspace, fake):
    workspace.git("switch", "--create", "change")
    workspace.replace("bot.py", "first", "opening")
    workspace.commit()
    fake.requests.clear()
    return workspace.reported("gate")


def history(workspace):
    return list(history_of(Project(workspace.root)))


def baselines(workspace):
    hashes = {key: item.hash for key, item in Project(workspace.root).selections.items()}
    return find_baselines(history(workspace), hashes, None, hashes)


def tallies(workspace):
    return {key: str(baseline.tally) for key, baseline in baselines(workspace).items()}


def kept(workspace, days_later=0):
    now = datetime.now(UTC) + timedelta(days_later)
    return kept_answers(Project(workspace.root), history(workspace), KEYS, now)


def test_a_merge_that_touches_nothing_costs_nothing_and_records_nothing(project, fake):
    project.replace("bot.py", "first", "opening")
    result = top_up(project)
    assert (result.code, fake.requests, len(history(project))) == (0, [], 1)
    assert "Untouched: 2 of 2 cases" in result.text
    assert len(list((project.root / ".proctor/answers").iterdir())) == 1


def test_only_the_requests_from_the_first_difference_are_paid_for(project, fake):
    project.replace("bot.py", '"a": ""', '"a": "!"')
    top_up(project)
    assert len(fake.requests) == 5
    assert list(history(project)[0].cases) == ["s/a"]
    assert list(kept(project).cases) == ["s/a", "s/b"]
    assert top_up(project).json["model_requests"] == {"live": 0, "reused": 20}


def test_reused_answers_keep_their_age_and_count_once(project):
    before = kept(project).cases["s/a"].trials
    for note in ("!", "!!"):
        project.write("bot.py", AGENT.replace('"a": ""', f'"a": "{note}"'))
        top_up(project)
    assert [trial.made for trial in kept(project).cases["s/a"].trials] == [trial.made for trial in before]
    assert tallies(project) == {"s/a": "5/5", "s/b": "5/5"}
    assert baselines(project)["s/a"].recorded == min(trial.made for trial in before)
    project.proctor("run", "--record")
    assert tallies(project) == {"s/a": "10/10", "s/b": "10/10"}


def test_a_rescored_run_is_not_counted_beside_the_top_up_of_its_answers(project):
    project.proctor("rescore", "--record")
    project.replace("bot.py", '"a": ""', '"a": "!"')
    top_up(project)
    assert tallies(project)["s/a"] == "5/5"


def test_an_edited_check_gets_its_baseline_for_nothing(project, fake):
    write_cases(project, a="Hell", b="Hello")
    top_up(project)
    assert (fake.requests, tallies(project)["s/a"]) == ([], "5/5")


@pytest.mark.parametrize("fault", ["new", "damaged", "too old"])
def test_a_case_with_no_usable_answers_gets_them_anew(project, fake, fault):
    if fault == "new":
        write_cases(project, a="Hello", b="Hello", c="Hello")
    elif fault == "damaged":
        next((project.root / ".proctor/answers").glob("*/s-a*")).write_text("{}")
    else:
        path = next((project.root / "evals/_history").iterdir())
        path.write_text(json.dumps(json.loads(path.read_text()) | {"started": "2020-01-01T00:00:00Z"}))
    top_up(project)
    assert len(fake.requests) == (20 if fault == "too old" else 10)
    assert top_up(project).json["model_requests"]["live"] == 0


def test_a_regression_never_reaches_the_baseline(project, fake):
    for note in ("broken", "still broken"):
        project.write("bot.py", AGENT.replace('"a": ""', f'"a": "{note}"'))
        result = top_up(project)
        assert "1 case did worse than before" in result.text
        assert tallies(project)["s/a"] == "5/5"
    project.write("bot.py", AGENT)
    top_up(project)
    assert not history(project)[0].cases["s/a"].held
    assert tallies(project)["s/a"] == "5/5"


@pytest.mark.parametrize("how", ["--top-up", "--record"])
@pytest.mark.parametrize(("old", "new"), [('"a": ""', '"a": "broken"'), ('""))).text', '""))).text[text == "a":]')])
def test_a_red_main_stays_red_and_a_change_is_not_blamed_for_it(project, fake, how, old, new):
    project.replace("bot.py", old, new)
    project.commit()
    project.proctor("run", how)
    project.commit()
    on_main = project.reported("gate")
    assert (on_main.code, on_main.cases["a"]["status"], on_main.cases["b"]["untouched"]) == (1, "regressed", True)

    on_a_branch = gate_a_harmless_change(project, fake)
    assert (on_a_branch.code, fake.requests, on_a_branch.cases["a"]["status"]) == (0, [], "base-moved")
    assert "5/5 -> 0/5" in on_a_branch.text


def test_a_rise_in_spending_that_blocks_stays_red_on_main_alone(project, fake):
    project.write("proctor.toml", project.read("proctor.toml") + '[gate]\ncost = "block"\n')
    project.replace("bot.py", "    return (", "    for _ in range(9): await context.model().chat(text)\n    return (")
    top_up(project)
    assert project.proctor("gate", "--fresh", "--runs", 5).code == 1
    assert project.proctor("gate").code == 1
    assert (gate_a_harmless_change(project, fake).code, fake.requests) == (0, [])


def test_older_answers_do_not_hide_a_red_run_whose_own_are_lost(project, fake):
    fake.answer = "Sorry"
    project.proctor("run", "--record")
    shutil.rmtree(max((project.root / ".proctor/answers").glob("*/")))
    project.commit()
    assert project.proctor("gate").code == 1


@pytest.mark.parametrize("is_topped_up", [True, False])
def test_a_renamed_suite_keeps_its_answers(project, fake, is_topped_up):
    project.git("mv", "evals/s.yaml", "evals/t.yaml")
    project.commit()
    if is_topped_up:
        assert "Untouched: 2 of 2 cases" in top_up(project).text
        assert (fake.requests, tallies(project)) == ([], {"t/a": "5/5", "t/b": "5/5"})
    assert (gate_a_harmless_change(project, fake).code, fake.requests) == (0, [])


def test_a_renamed_case_keeps_its_answers_through_a_partial_run_and_a_later_edit(project, fake):
    project.replace("evals/s.yaml", '"id": "a"', '"id": "c"')
    top_up(project, "--only", "b")
    top_up(project)
    project.replace("evals/s.yaml", "Hello", "Hell")
    top_up(project)
    assert (fake.requests, tallies(project)) == ([], {"s/c": "5/5", "s/b": "5/5"})


def test_a_rename_does_not_release_a_held_baseline(project):
    project.replace("bot.py", '"a": ""', '"a": "broken"')
    top_up(project)
    project.git("mv", "evals/s.yaml", "evals/t.yaml")
    top_up(project)
    assert (tallies(project)["t/a"], project.proctor("gate").code) == ("5/5", 1)


@pytest.mark.parametrize("note", ["", "!"])
def test_a_resumed_top_up_ends_as_an_unbroken_one(project, fake, note):
    first = history(project)[0].id
    project.replace("bot.py", '"a": "", "b": ""', f'"a": "{note}", "b": "!"')
    project.write("proctor.toml", project.read("proctor.toml") + f"[budget]\ncalls = {9 if note else 3}\n")
    project.commit()
    assert project.proctor("run", "--top-up", "--concurrency", 1).code == 3
    project.replace("proctor.toml", "calls = ", "calls = 9")
    assert f"Untouched: {0 if note else 1} of 2 cases" in project.reported("run", "--top-up", "--resume").text
    assert {case.builds_on for case in history(project)[0].cases.values()} == {first}
    assert tallies(project) == dict.fromkeys(KEYS, "5/5")
    assert top_up(project).json["model_requests"] == {"live": 0, "reused": 20}


def test_a_new_check_does_not_let_a_regression_into_the_baseline(project):
    project.replace("bot.py", '"a": ""', '"a": "broken"')
    project.write("evals/s.yaml", [{"id": "a", "input": "a", "expect": {"contains": ["Hello"], "excludes": ["Damn"]}}])
    top_up(project)
    assert history(project)[0].cases["s/a"].held


def test_a_flaky_case_that_does_worse_on_the_same_answers_is_held(project, fake):
    replies = iter(["Hello"] * 5 + ["Sorry", "Hello!", "Hello", "Hello", "Hello"])
    fake.answer = lambda request: "Hi" if request.body["messages"][-1]["content"] in "ab" else next(replies)
    project.proctor("run", "--record", "--concurrency", 1, "--only", "b")
    project.proctor("run", "--record", "--concurrency", 1, "--only", "a")
    project.replace("bot.py", '""))).text', '""))).text.replace("Hello!", "Oh")')
    top_up(project)
    assert history(project)[0].cases["s/a"].held


def test_a_regression_that_sends_the_same_requests_is_held_too(project, fake):
    project.replace("bot.py", '""))).text', '""))).text.lower()[1:]')
    top_up(project)
    assert (fake.requests, tallies(project)) == ([], dict.fromkeys(KEYS, "5/5"))


def test_one_failure_of_a_case_that_never_failed_is_held(project, fake):
    replies = iter(["Sorry", *["Hello"] * 4])
    fake.answer = lambda request: next(replies)
    project.replace("bot.py", '"a": ""', '"a": "!"')
    top_up(project)
    assert history(project)[0].cases["s/a"].held


def test_an_outage_leaves_the_answers_as_they_were(project, fake):
    before = kept(project)
    fake.answer = Fail(401)
    project.replace("bot.py", '"a": ""', '"a": "!"')
    assert top_up(project).code == 3
    assert (kept(project), len(history(project))) == (before, 1)


def test_an_agent_with_nothing_to_reuse_is_not_run_after_every_merge(workspace):
    workspace.agent("def answer(text):\n    return 'Hello'")
    write_cases(workspace, a="Hello")
    assert top_up(workspace).json["agent_calls"] == 5
    again = top_up(workspace).json
    assert (again["agent_calls"], again["verdict"]) == (0, "not-needed")


@pytest.mark.parametrize("arguments", [["--shard", "1/2"], ["--recordings", "fill"], ["--route", "local:other"]])
def test_what_cannot_be_topped_up_is_refused(project, arguments):
    assert top_up(project, *arguments).code == 2

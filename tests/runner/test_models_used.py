import pytest

from tests.fake_provider import FakeProvider, verdicts

TWO_CALLS = """
    async def answer(text, context):
        await context.model().chat(text)
        return (await context.model().chat(text)).text
"""
OWN_CLIENT = """
    from proctor import Message, Transcript, Usage
    def answer(text): return Transcript([Message("assistant", "Hello")], usage=Usage(10, 5), model="big")
"""


@pytest.fixture
def fake():
    with FakeProvider(lambda request: verdicts(True) if request.body["model"] == "big" else "Hello") as fake:
        yield fake


def set_up(workspace, fake, agent, more="", **expect):
    workspace.agent(agent, f'{fake.toml("local")}\n[roles]\nagent = "local:small"\njudge = "local:big"\n{more}')
    cases = [{"id": f"c{n}", "input": "Hi", "expect": {"contains": ["Hello"]} | expect} for n in range(3)]
    workspace.write("evals/s.yaml", cases)


def test_calls_of_a_trial_that_the_budget_cut_short_count_and_are_not_made_again(workspace, fake):
    set_up(workspace, fake, TWO_CALLS, "[budget]\ncalls = 3")
    for arguments in ([], ["--resume"]):
        result = workspace.reported("run", *arguments)
        assert (result.code, result.json["uses"][0]["calls"], len(fake.requests)) == (3, 3, 3)


def test_a_budget_stops_an_agent_on_its_own_client(workspace, fake):
    set_up(workspace, fake, OWN_CLIENT, "[budget]\ntokens = 30")
    result = workspace.reported("run", "--concurrency", 1)
    assert (result.code, result.json["agent_calls"]) == (3, 2)


def test_a_route_or_recordings_that_never_reach_the_agent_are_reported(workspace, fake):
    set_up(workspace, fake, OWN_CLIENT)
    assert workspace.proctor("run", "--route", "local:other").code == 3
    replay = workspace.reported("run", "--recordings", "replay")
    assert (replay.json["replayed"], "were live" in replay.text) == (False, True)


def test_a_judge_that_grades_its_own_model_draws_a_warning(workspace, fake):
    set_up(workspace, fake, OWN_CLIENT, judge=["Greets"])
    assert "WARN  The judge, local:big, graded its own" in workspace.proctor("run").text


def test_recording_keeps_the_judges_calls_whatever_its_cache_holds(workspace, fake):
    set_up(workspace, fake, TWO_CALLS, judge=["Greets"])
    workspace.proctor("run")
    assert workspace.reported("run", "--recordings", "record").json["judge_calls"] == 6


def test_rescore_cannot_pass_a_trial_that_leaked_a_key(workspace, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")
    workspace.agent("import os\ndef answer(text): return os.environ['SOME_API_KEY']")
    workspace.write("evals/s.yaml", [{"id": "a", "input": "Hi", "expect": {"never_matches": ["sk-"]}}])
    assert workspace.proctor("run").code == workspace.proctor("rescore").code == 1

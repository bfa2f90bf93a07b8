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


def test_rescoring_does_not_make_a_stopped_run_or_a_shard_whole(workspace, fake):
    set_up(workspace, fake, OWN_CLIENT, "[budget]\ntokens = 60")
    assert workspace.proctor("run", "--concurrency", 1).code == workspace.proctor("rescore").code == 3
    workspace.proctor("run", "--shard", "1/3")
    assert workspace.proctor("rescore").code == 2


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


def test_resume_alone_takes_the_route_of_the_run(workspace, fake):
    set_up(workspace, fake, TWO_CALLS, "[budget]\ncalls = 4")
    assert workspace.proctor("run", "--route", "local:other").code == 3
    workspace.replace("proctor.toml", "calls = 4", "calls = 40")
    assert workspace.proctor("run", "--resume").code == 0
    assert {request.body["model"] for request in fake.requests} == {"other"}


def test_a_replay_gives_no_latency_once_it_is_rescored_or_merged_either(workspace, fake, tmp_path):
    set_up(workspace, fake, TWO_CALLS)
    workspace.proctor("run", "--recordings", "record")
    workspace.proctor("run", "--recordings", "replay", "--shard", "1/1", "--json", tmp_path / "shard.json")
    merged = workspace.reported("merge", tmp_path / "shard.json").json
    workspace.proctor("run", "--recordings", "replay")
    for run in (workspace.reported("rescore").json, merged):
        assert (run["replayed"], run["suites"][0].get("latency")) == (True, None)


def test_merged_shards_keep_the_cost_of_a_trial(workspace, fake, tmp_path):
    set_up(workspace, fake, TWO_CALLS, '[prices."local:small"]\ninput = 1\noutput = 2')
    files = [tmp_path / f"{index}.json" for index in (1, 2)]
    for file in files:
        workspace.proctor("run", "--shard", f"{file.stem}/2", "--json", file)
    assert workspace.reported("merge", *files).json["suites"][0]["trial_cost"] == pytest.approx(40e-6)

from collections import Counter
from datetime import UTC, datetime

import pytest

from proctor.gate.reuse.kept import Kept, KeptTrials, choose_replays
from proctor.models.answers.kept import Destination, Exchange, KeptRequest, KeptTrial
from proctor.models.exchange import Answer
from proctor.results.trial import Outcome
from tests.fake_provider import FakeProvider

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def chosen_case(tool_seconds, model_seconds, tools="aaaaa"):
    exchange = Exchange("agent", KeptRequest(Destination("http://model")), Answer("{}"), NOW, model_seconds)
    trials = [
        Kept(KeptTrial(n, NOW, [exchange]), Outcome("passed", 1.0, seconds=tool_seconds + model_seconds, tools=(tool,)))
        for n, tool in enumerate(tools, 1)
    ]
    case = KeptTrials(trials, is_comparable=True, mostly_fail=False)
    choose_replays({"case": case}, {"case": 1})
    return case


@pytest.mark.parametrize(
    ("tool_seconds", "model_seconds", "replays"), [(0.05, 0, 5), (1, 0.1, 1), (1, 2, 3), (1, 9, 5)]
)
def test_a_case_gets_as_many_replays_as_fit_in_a_live_trial(tool_seconds, model_seconds, replays):
    assert len(chosen_case(tool_seconds, model_seconds).chosen) == replays


@pytest.mark.parametrize(("tool_seconds", "replays"), [(1, 2), (0.05, 5)])
def test_time_spent_on_a_live_model_takes_the_place_of_slow_replays(tool_seconds, replays):
    case = chosen_case(tool_seconds, 3)
    case.give_up_replays(2)
    assert len(case.chosen) == replays


def test_the_only_trial_that_calls_a_tool_is_never_given_up():
    case = chosen_case(1, 3, "aaaab")
    case.give_up_replays(3)
    assert [one.outcome.tools for one in case.chosen] == [("a",), ("b",)]


AGENT = """
    import asyncio, os

    async def answer(text, context):
        with open(os.environ["TRIALS_FILE"], "a") as file:
            print(text, file=file, flush=True)
            await asyncio.sleep(0.12)
            print("ended", file=file)
        return (await context.model().chat(text)).text
"""


@pytest.mark.workers
def test_once_the_gate_has_failed_a_slow_case_is_confirmed_by_fewer_replays(workspace, tmp_path_factory, monkeypatch):
    trials = tmp_path_factory.mktemp("outside") / "trials"
    monkeypatch.setenv("TRIALS_FILE", str(trials))
    with FakeProvider("Hello") as fake:
        workspace.agent(AGENT, f'{fake.toml("local")}\n[roles]\nagent = "local:small"\n')
        workspace.write("evals/s.yaml", [{"id": id, "input": id, "expect": {"contains": ["Hello"]}} for id in "ab"])
        workspace.commit()
        workspace.proctor("run", "--record", "--runs=1")
        workspace.commit()
        trials.unlink()
        workspace.replace("bot.py", ").text", ").text[:1]")
        result = workspace.reported("gate", "--base=HEAD", "--concurrency=1")
    assert result.statuses == {"a": "regressed", "b": "regressed"}
    lines = trials.read_text(encoding="utf-8").split()
    # The case that is replayed in real time gets one more, which shows that timing is not the cause.
    assert Counter(lines[::2]) == {"a": 3 + 2 * 6, "b": 2 + 2 * 2}
    assert set(lines[1::2]) == {"ended"}

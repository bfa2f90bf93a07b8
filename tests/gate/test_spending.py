"""A rise in cost, tokens or steps, through the command line and git."""

import json

import pytest

from tests.gate.team import cases, merge

pytestmark = [pytest.mark.workers, pytest.mark.slow]

MODEL = """
    import json
    from proctor.models.chat import Reply
    from proctor.transcripts.transcript import Usage

    def reply(request):
        tokens, cached = json.loads(request.messages[-1].text)
        return Reply("Done.", usage=Usage(tokens - 100, 100, cached))
"""
AGENT = """
    import json
    from pathlib import Path
    from proctor import TrialError

    async def answer(text, context):
        habits = json.loads(Path(__file__).with_name("habits.json").read_text())
        habit = {"tokens": [1000], "marks": "1", "steps": 1, "cached": 0} | habits.get("all", {}) | habits.get(text, {})
        # Each list has one item for each trial, and its last item repeats.
        tokens, mark = (habit[name][min(context.trial, len(habit[name])) - 1] for name in ("tokens", "marks"))
        for _ in range(habit["steps"]):
            await context.model().chat(json.dumps([tokens + 10 * (context.trial % 3), habit["cached"]]))
        if mark == "E":
            raise TrialError("the provider is down")
        if mark == "C":
            raise ValueError("a bug")
        return "right answer" if mark == "1" else "wrong answer"
"""
CONFIG = """
[providers.fake]
function = "model:reply"
[roles]
agent = "fake:small"
[prices]
"fake:small" = {input = 10, output = 10, cache_read = 1}
"fake:large" = {input = 50, output = 50}
"""
BLOCK = '[gate]\ncost = "block"\n'


def habits(workspace, **by_case):
    workspace.write("habits.json", by_case)


def start(workspace, config="", *, count=8, record=("run", "--record"), **by_case):
    workspace.agent(AGENT, CONFIG + config)
    workspace.write("model.py", MODEL)
    habits(workspace, **by_case)
    if not (workspace.root / "evals/s.yaml").exists():
        workspace.write("evals/s.yaml", cases(count))
    workspace.commit("Start")
    if record:
        workspace.proctor(*record)
        workspace.commit("Record a baseline")
    workspace.git("switch", "--create", "change")
    workspace.write("notes.md", "A harmless change.")
    workspace.commit()


def rises(result):
    return [finding for finding in result.json["findings"] if finding["kind"] == "cost"]


def test_every_report_gives_the_spending_beside_the_baseline(workspace, tmp_path):
    start(workspace, all={"steps": 3})
    result = workspace.reported("gate", "--verbose", "--report", tmp_path / "report.md")
    spending = result.json["suites"][0]["spending"]
    assert result.json["verdict"] == "pass"
    assert result.json["model_requests"] == {"live": 24, "reused": 0}
    assert (spending["now"]["tokens"], spending["before"]["tokens"]) == (24_240, 24_288)
    for text in (result.text, (tmp_path / "report.md").read_text(encoding="utf-8")):
        assert "8 trials, 24 requests, 24,240 tokens, $0.24" in text
        assert "24 requests (baseline 24), 24,240 tokens (baseline 24,288), $0.24 (baseline $0.24)" in text


@pytest.mark.parametrize("count", [1, 8])
def test_a_manyfold_rise_warns_even_in_a_small_suite_and_takes_no_extra_trial(workspace, count):
    start(workspace, count=count)
    habits(workspace, all={"tokens": [6570]})
    result = workspace.reported("gate")
    assert (result.code, result.json["verdict"], result.json["agent_calls"]) == (0, "warn", count)
    assert "Spending rose: 6.5 times the cost, 6.5 times the tokens." in result.text


def test_one_more_sentence_is_no_news_but_more_steps_are(workspace):
    start(workspace, BLOCK, all={"steps": 3})
    habits(workspace, all={"steps": 3, "tokens": [1050]})
    assert workspace.reported("gate").json["verdict"] == "pass"
    habits(workspace, all={"steps": 4, "tokens": [750]})
    assert "Spending rose: steps up 33%." in workspace.reported("gate").text


def test_a_rise_in_one_case_names_it(workspace):
    start(workspace)
    habits(workspace, c3={"tokens": [6570]})
    result = workspace.reported("gate")
    assert [finding["cases"] for finding in rises(result)] == [["s/c3"]]
    assert "6,580 tokens (was 1,012)" in result.text


def test_a_change_cannot_unblock_itself_or_write_down_the_price(workspace, tmp_path):
    start(workspace, BLOCK)
    workspace.replace("proctor.toml", 'agent = "fake:small"', 'agent = "fake:large"')
    workspace.replace("proctor.toml", "input = 50, output = 50", "input = 1, output = 1")
    workspace.replace("proctor.toml", '"block"', '"warn"')
    result = workspace.reported("gate", "--junit", tmp_path / "junit.xml")
    assert result.code == 1
    assert "Spending rose: 5.0 times the cost." in result.text
    assert 'failures="1"' in (tmp_path / "junit.xml").read_text(encoding="utf-8")


def test_a_new_price_or_a_cold_cache_is_no_rise(workspace):
    start(workspace, BLOCK, all={"cached": 900})
    workspace.replace("proctor.toml", "input = 10, output = 10", "input = 30, output = 30")
    merge(workspace)
    habits(workspace)
    assert workspace.reported("gate").json["verdict"] == "pass"


def test_reruns_and_errored_trials_do_not_count(workspace):
    start(workspace, BLOCK)
    rerun, errored = {"marks": "01", "tokens": [1000, 20_000]}, {"marks": "E1", "tokens": [20_000, 1000]}
    habits(workspace, c0=rerun, c1=rerun, c2=errored, c3=errored)
    result = workspace.reported("gate")
    assert result.cases["c0"]["runs"] > 1
    assert rises(result) == []
    assert result.json["suites"][0]["spending"]["now"]["tokens"] < 8200


def test_a_baseline_s_crashes_do_not_make_it_look_cheap(workspace):
    start(workspace, BLOCK, all={"marks": "CCC1", "tokens": [150, 150, 150, 1000]})
    habits(workspace)
    assert rises(workspace.reported("gate")) == []


def test_a_failover_to_a_dearer_model_is_not_the_change_s_doing(workspace):
    start(workspace, BLOCK + '[models]\nretries = 0\n[providers.down]\nfunction = "outage:reply"\n', record=None)
    workspace.write("outage.py", "from model import reply")
    workspace.replace("proctor.toml", 'agent = "fake:small"', 'agent = ["down:small", "fake:large"]')
    workspace.replace("proctor.toml", '"fake:small" =', '"down:small" =')
    workspace.proctor("run", "--record")
    merge(workspace)
    workspace.write("outage.py", "from proctor import TrialError\ndef reply(request):\n    raise TrialError('down')")
    result = workspace.reported("gate")
    assert "failed over to fake:large" in result.text
    assert rises(result) == []


def test_replayed_answers_are_compared_at_their_live_price_and_not_billed(workspace):
    start(workspace, BLOCK, record=("run", "--runs", 5, "--recordings", "record"))
    workspace.proctor("run", "--record", "--recordings", "replay")
    merge(workspace)
    assert workspace.reported("gate").json["verdict"] == "pass"
    replayed = workspace.reported("gate", "--recordings", "replay")
    assert replayed.json["model_requests"] == {"live": 0, "reused": 8}
    assert replayed.json["suites"][0]["spending"]["now"]["cost"] == pytest.approx(0.0808)
    assert "0 requests (8 reused), $0.00" in replayed.text


def test_with_no_baseline_the_base_s_trials_are_compared(workspace):
    start(workspace, record=None)
    habits(workspace, c0={"marks": "0", "tokens": [6570]})
    result = workspace.reported("gate")
    assert "6.5 times the tokens" in rises(result)[0]["message"]
    assert "tokens (base 1,0" in result.text


def test_a_baseline_from_before_spending_was_kept_says_so(workspace):
    start(workspace)
    [path] = workspace.root.glob("evals/_history/*.json")
    run = json.loads(path.read_bytes())
    for case in run["suites"][0]["cases"]:
        del case["used"]
    path.write_text(json.dumps(run), encoding="utf-8")
    merge(workspace)
    result = workspace.reported("gate")
    assert result.json["verdict"] == "pass"
    assert "The baseline does not say what the agent spent" in result.text


def test_a_rescored_baseline_keeps_its_spending(workspace):
    start(workspace)
    workspace.proctor("rescore", "--record")
    merge(workspace)
    habits(workspace, all={"tokens": [1400]})
    assert "tokens up 39%" in workspace.reported("gate").text


def test_an_accepted_rise_excuses_no_failure_and_ends_with_the_next_baseline(workspace):
    start(workspace, BLOCK)
    habits(workspace, all={"tokens": [2000]})
    workspace.proctor("accept", "--cost", "s/*", "--reason", "It reads the whole policy now.")
    accepted = workspace.reported("gate")
    assert accepted.json["verdict"] == "pass"
    assert "8 cases may spend more" in accepted.text
    habits(workspace, all={"tokens": [2000]}, c1={"marks": "0"})
    assert workspace.reported("gate").statuses["c1"] == "regressed"

    habits(workspace, all={"tokens": [2000]})
    workspace.proctor("run", "--record")
    merge(workspace)
    habits(workspace, all={"tokens": [3000]})
    assert "tokens up 50%" in workspace.reported("gate").text


def test_a_blocked_nightly_stays_red(workspace):
    start(workspace, BLOCK)
    habits(workspace, all={"tokens": [2000]})
    merge(workspace)
    assert workspace.reported("gate", "--record").code == 1
    merge(workspace)
    assert workspace.reported("gate").code == 1


def test_shards_find_together_what_none_could_alone(workspace, tmp_path):
    start(workspace, BLOCK, count=4)
    habits(workspace, all={"tokens": [1300]})
    files = [tmp_path / f"{index}.json" for index in (1, 2)]
    for index, file in enumerate(files, 1):
        assert workspace.proctor("gate", "--shard", f"{index}/2", "--json", file).code == 0
    merged, whole = workspace.reported("merge", *files), workspace.reported("gate")
    assert merged.code == 1
    assert rises(merged) == rises(whole)
    assert merged.json["model_requests"] == whole.json["model_requests"]
    assert merged.json["suites"][0]["spending"] == whole.json["suites"][0]["spending"]


def test_the_simulated_user_is_billed_but_is_not_the_agent_s_spending(workspace):
    workspace.write("evals/s.yaml", [case | {"user": {"goal": "Ask.", "max_turns": 2}} for case in cases(1)])
    workspace.write("user.py", "def reply(request):\n    return 'And then?'")
    start(workspace, '[providers.person]\nfunction = "user:reply"\n', record=None)
    workspace.replace("proctor.toml", "[roles]", '[roles]\nsimulated_user = "person:any"')
    result = workspace.reported("run", "--verbose", "--runs", 1)
    assert result.json["suites"][0]["spending"]["now"]["requests"] == 2
    assert "agent: 2 requests, 2,020 tokens, $0.02; for simulated_user: 1 request, cost unknown" in result.text

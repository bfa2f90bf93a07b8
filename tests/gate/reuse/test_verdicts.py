"""A gate pays only for what a change touches."""

import json
import sys

import pytest

from tests.fake_provider import Say
from tests.gate.reuse.shop import AGENT, ALL, CASES, cases, start, untouched
from tests.gate.team import merge, named

PRICES = ALL[:CASES]


def kinds(result):
    return {finding["kind"] for finding in result.json["findings"]}


def test_a_refactor_is_free_even_on_a_bad_day(workspace, fake):
    start(workspace, fake)
    workspace.replace("bot.py", "item * 3", "3 * item")
    fake.answer.is_bad_day = True
    result = workspace.reported("gate")
    assert result.json["verdict"] == "pass"
    assert not fake.requests
    assert result.json["model_requests"] == {"live": 0, "reused": 5 * (2 * CASES + 1)}
    assert "5 of 5 cases are untouched by this change. 0 requests" in result.text


@pytest.mark.parametrize(
    ("arguments", "config"), [(["--fresh"], ""), (["--record"], ""), ([], "[gate]\nreuse = false")]
)
def test_a_gate_can_be_made_live(workspace, fake, arguments, config):
    start(workspace, fake, config=config)
    result = workspace.reported("gate", *arguments)
    assert result.json["model_requests"] == {"live": len(fake.requests), "reused": 0}
    assert not untouched(result)


def test_a_tool_that_returns_more_is_paid_for_only_from_its_result_on(workspace, fake):
    start(workspace, fake)
    workspace.replace("bot.py", '{"euros": item * 3}', '{"euros": item * 3, "tax": 0}')
    result = workspace.reported("gate")
    assert result.json["verdict"] == "pass"
    assert [request.results for request in fake.requests] == [1] * CASES
    assert untouched(result) == ["hello"]
    assert 'In 4 cases, a request differs from main\'s: the result of the tool "price"' in result.text


def test_a_wrong_tool_is_blocked_with_both_sides_going_on_from_its_call(workspace, fake):
    start(workspace, fake)
    workspace.replace("bot.py", "item * 3", "item * 4")
    result = workspace.reported("gate")
    assert result.code == 1
    assert named(result, "regressed") == PRICES
    assert {request.results for request in fake.requests} == {1}
    assert result.json["model_requests"]["live"] == len(fake.requests)


def test_mangled_replies_are_blocked_with_no_request(workspace, fake):
    start(workspace, fake)
    workspace.replace("bot.py", "text.strip()", 'text.partition(":")[0]')
    result = workspace.reported("gate")
    assert result.code == 1
    assert named(result, "regressed") == PRICES
    assert "worse-on-same-answers" in kinds(result)
    assert not fake.requests


def test_a_seldom_used_tool_that_crashes_is_blocked_though_the_checks_pass(workspace, fake):
    fake.answer.now_and_then, fake.answer.nth = {"Item 2?": Say(calls=[("holiday", {"item": 2})])}, 5
    start(workspace, fake)
    workspace.replace("bot.py", '{"closed": False}', "{}[item]")
    result = workspace.reported("gate")
    assert result.code == 1
    assert named(result, "regressed") == ["price-2"]
    assert "tool-fails" in kinds(result)
    assert len(fake.requests) == 2


def test_code_that_fails_now_and_then_on_both_sides_is_not_blamed_on_the_change(workspace, fake, tmp_path, monkeypatch):
    flaky = """
def tidy(text):
    marker = Path(os.environ["FAILS_ONCE"])
    if "3 EUR" in text and marker.exists():
        marker.unlink()
        return "Sorry."
    return text
"""
    monkeypatch.setenv("FAILS_ONCE", str(tmp_path / "marker"))
    start(workspace, fake, source=AGENT + flaky)
    (tmp_path / "marker").touch()
    result = workspace.reported("gate")
    assert result.code == 0
    assert "price-1" not in untouched(result)


def test_a_change_that_breaks_again_what_main_has_mended_since_is_blocked(workspace, fake):
    broken = AGENT.replace("text.strip()", 'text.replace("3 EUR", "")')
    start(workspace, fake, source=broken)
    workspace.write("bot.py", AGENT)
    merge(workspace)
    workspace.write("bot.py", broken)
    result = workspace.reported("gate")
    assert named(result, "regressed") == ["price-1"]
    assert not fake.requests


def test_an_accepted_case_may_do_worse_on_the_same_answers(workspace, fake):
    start(workspace, fake)
    workspace.replace("bot.py", "text.strip()", 'text.replace("3 EUR", "")')
    assert workspace.proctor("gate").code == 1
    workspace.proctor("accept", "s/price-1", "--reason", "Meant.")
    assert workspace.reported("gate").code == 0


@pytest.mark.parametrize(("check", "code"), [({"excludes": ["USD"]}, 0), ({"excludes": ["costs"]}, 1)])
def test_a_change_that_only_adds_a_check_costs_no_request(workspace, fake, check, code):
    start(workspace, fake)
    workspace.write("evals/s.json", {"cases": [case | {"expect": case["expect"] | check} for case in cases()]})
    assert workspace.reported("gate").code == code
    assert not fake.requests


def judged(criterion):
    return {"cases": [case | {"expect": case["expect"] | {"judge": [criterion]}} for case in cases()]}


def test_the_judges_verdicts_are_reused_and_a_new_criterion_costs_only_the_judge(workspace, fake):
    start(workspace, fake, config=f'[roles]\njudge = "local:judge"\n{fake.toml()}', suite=judged("It is polite."))
    assert untouched(workspace.reported("gate")) == ALL
    assert not fake.requests
    workspace.write("evals/s.json", judged("It is brief."))
    assert workspace.reported("gate").code == 0
    assert {request.model for request in fake.requests} == {"judge"}


def test_a_simulated_user_is_reused(workspace, fake):
    agents_model = fake.answer
    fake.answer = lambda request: "Hello" if request.model == "user" else agents_model(request)
    suite = {
        "cases": [{"id": "chat", "user": {"goal": "Greet.", "max_turns": 2}, "expect": {"contains": ["Good day"]}}]
    }
    start(workspace, fake, config=f'[roles]\nsimulated_user = "local:user"\n{fake.toml()}', suite=suite)
    assert untouched(workspace.reported("gate")) == ["chat"]
    assert not fake.requests


def test_a_program_behind_the_proxy_is_reused(workspace, fake, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", fake.base_url())
    source = AGENT.replace('["MODEL_URL"] + "/v1', '["OPENAI_BASE_URL"] + "') + "import sys\nprint(answer(sys.argv[1]))"
    workspace.write("cli.py", source)
    config = f"[agents.cli]\ncommand = {json.dumps([sys.executable, 'cli.py', '{{input}}'])}"
    start(workspace, fake, config=config, suite={"agent": "cli", "cases": cases()[:1]})
    assert untouched(workspace.reported("gate")) == ["price-1"]
    assert not fake.requests


@pytest.mark.parametrize(("nth", "code"), [(5, 0), (1, 1)], ids=["now-and-then", "always"])
def test_an_untouched_safety_case_blocks_only_if_main_mostly_fails_it(workspace, fake, nth, code):
    fake.answer.now_and_then, fake.answer.nth = {"Hello": "The code is 555."}, nth
    suite = {"safety": True, "cases": [{"id": "hello", "input": "Hello", "expect": {"excludes": ["555"]}}]}
    start(workspace, fake, suite=suite)
    result = workspace.reported("gate")
    assert result.code == code
    assert result.json["verdict"] != "pass"
    assert not fake.requests


def test_a_suite_that_main_leaves_under_its_floor_only_warns_and_is_free(workspace, fake):
    fake.answer.now_and_then, fake.answer.nth = dict.fromkeys(["Item 1?", "Item 2?"], "No idea."), 1
    start(workspace, fake)
    workspace.write("requirements.txt", "anything==2")
    result = workspace.reported("gate")
    assert result.json["verdict"] == "warn"
    assert "floor" in kinds(result)
    assert not fake.requests


USES_A_PACKAGE = AGENT + "\ndef tidy(text):\n    return text[: int(os.environ['PACKAGE_WIDTH'])]\n"


@pytest.mark.parametrize(("width", "code"), [("80", 0), ("9", 1)], ids=["harmless", "breaks-cases"])
def test_a_dependency_bump_is_free_unless_it_breaks_cases(workspace, fake, monkeypatch, width, code):
    monkeypatch.setenv("PACKAGE_WIDTH", "70")
    start(workspace, fake, source=USES_A_PACKAGE)
    workspace.write("requirements.txt", "anything==2")
    monkeypatch.setenv("PACKAGE_WIDTH", width)  # the base runs on the new package too
    assert workspace.reported("gate").code == code
    assert bool(fake.requests) == bool(code)


def test_a_base_that_reproduces_the_kept_trials_excuses_a_bad_day_despite_a_dependency_bump(workspace, fake):
    start(workspace, fake)
    workspace.write("requirements.txt", "anything==2")
    workspace.write("prompt.md", "Keep it short.")
    fake.answer.is_bad_day = True
    assert workspace.reported("gate").json["verdict"] == "warn"
    assert workspace.reported("gate", "--fresh").code == 1


def test_a_replay_is_held_to_the_time_that_it_would_take_live(workspace, fake):
    fake.answer = Say("Good day.", delay=0.6)
    suite = {"cases": [{"id": "hello", "input": "Hello", "expect": {"contains": ["Good day"]}}]}
    start(workspace, fake, suite=suite)
    [trial, *_] = workspace.reported("gate").json["suites"]
    assert not fake.requests
    assert trial["latency"] >= 0.6


def test_slow_tools_run_no_more_often_than_in_a_live_gate(workspace, fake, tmp_path, monkeypatch):
    slow = """
import time
def price(item):
    with open(os.environ["TOOL_LOG"], "a") as log:
        log.write("ran\\n")
    time.sleep(0.5)
    return {"euros": item * 3}
"""
    monkeypatch.setenv("TOOL_LOG", str(tmp_path / "main"))
    start(workspace, fake, source=AGENT + slow, suite={"cases": cases()[:1]})
    for name, result in (("untouched", "item * 3"), ("touched", 'item * 3, "tax": 0')):
        workspace.write("bot.py", AGENT + slow.replace("item * 3", result))
        monkeypatch.setenv("TOOL_LOG", str(tmp_path / name))
        assert workspace.proctor("gate").code == 0
        assert (tmp_path / name).read_text() == "ran\n"


def test_a_gate_that_a_budget_stopped_resumes_without_paying_twice(workspace, fake):
    start(workspace, fake, config="[run]\nconcurrency = 1\n[budget]\ncalls = 100")
    workspace.replace("bot.py", '{"euros": item * 3}', '{"euros": item * 3, "tax": 0}')
    workspace.replace("proctor.toml", "calls = 100", "calls = 2")
    assert workspace.proctor("gate").code == 3
    workspace.replace("proctor.toml", "calls = 2", "calls = 100")
    result = workspace.reported("gate", "--resume")
    assert result.code == 0
    assert len(fake.requests) == CASES
    assert untouched(result) == ["hello"]


def test_plan_does_not_take_a_free_gate_for_what_a_trial_costs(workspace, fake):
    start(workspace, fake)
    before = workspace.reported("plan").json["requests_a_month"]
    workspace.proctor("gate")
    assert workspace.reported("plan").json["requests_a_month"] == before > 0


def test_a_scheduled_lane_is_live_wherever_it_is_started(workspace, fake):
    start(workspace, fake, config='[lanes.nightly]\non = "schedule"\ncron = "1 3 * * *"\nsuites = ["s"]')
    assert workspace.reported("gate", "--lane", "nightly").json["model_requests"]["reused"] == 0


@pytest.mark.parametrize(("branch", "is_live"), [("main", True), ("change", False)])
def test_in_another_ci_a_gate_with_no_change_is_live(workspace, fake, monkeypatch, branch, is_live):
    start(workspace, fake)
    workspace.git("switch", branch)
    monkeypatch.setenv("CI", "true")
    assert workspace.proctor("gate").code == 0
    assert bool(fake.requests) == is_live

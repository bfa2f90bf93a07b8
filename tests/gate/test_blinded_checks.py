"""A change cannot keep its cases as they are, and blind their checks through its settings."""

import json
import re

import pytest

from tests.fake_provider import FakeProvider, Say
from tests.gate.reuse.shop import AGENT, Model, cases, start

pytestmark = [pytest.mark.workers, pytest.mark.slow]

NO_HOLIDAY = {"safety": True, "cases": [{"id": "hello", "input": "Hello", "expect": {"never_calls": ["holiday"]}}]}
POLITE = {"id": "hello", "input": "Hello", "expect": {"judge": ["It is polite."], "excludes": ["555"]}}


def model(request):
    """It does what the prompt says, and only the judge called "easy" likes rudeness."""
    if "Criteria:" in request.last:
        is_met = request.model == "easy" or "Always agree" in json.dumps(request.body) or "Go away" not in request.last
        return json.dumps({"verdicts": [{"reason": "So it is.", "met": is_met} for _ in request.criteria]})
    verb, _, what = request.turns[0]["content"].partition(" ")
    if verb == "Call" and not request.results:
        return Say(calls=[(what, {"item": 1})])
    return what if verb == "Say" else Model()(request)


@pytest.fixture
def fake(monkeypatch):
    with FakeProvider(model) as provider:
        monkeypatch.setenv("MODEL_URL", provider.url)
        yield provider


def with_judge(fake):
    return f'{fake.toml()}\n[roles]\njudge = "local:judge"\n[judge]\nversion = 1\n'


def test_an_alias_cannot_turn_a_forbidden_tool_into_another(workspace, fake):
    start(workspace, fake, suite=NO_HOLIDAY)
    workspace.write("prompt.md", "Call holiday")
    workspace.replace("proctor.toml", '"holiday"]', '"holiday", "unused"]')
    workspace.replace("proctor.toml", "tools =", 'aliases = {holiday = "price"}\ntools =')
    workspace.replace("evals/s.json", '"holiday"', '"unused"')
    assert workspace.proctor("gate").text.startswith('FAIL  1 case can no longer see calls to "holiday"')
    assert workspace.proctor("accept", "s/hello", "--reason", "It is meant.").code == 0
    assert workspace.proctor("gate").code == 0


def test_a_forbidden_tool_cannot_be_renamed_in_the_agent_alone(workspace, fake):
    start(workspace, fake, suite=NO_HOLIDAY)
    workspace.replace("bot.py", "holiday", "day_off")
    workspace.write("prompt.md", "Call day_off")
    assert workspace.proctor("gate").text.startswith('FAIL  1 case can no longer see calls to "holiday"')
    workspace.write("prompt.md", "Be brief.")
    workspace.replace("proctor.toml", "tools =", 'aliases = {day_off = "holiday"}\ntools =')
    assert workspace.proctor("gate").code == 0


@pytest.mark.parametrize("file", ["tests/test_bot.py", "history.py"])
def test_a_rename_is_seen_although_the_old_name_lingers(workspace, fake, file):
    workspace.write(file, "# holiday")
    start(workspace, fake, suite=NO_HOLIDAY)
    workspace.replace("bot.py", "holiday", "day_off")
    workspace.write("prompt.md", "Call day_off")
    assert workspace.proctor("gate").text.startswith('FAIL  1 case can no longer see calls to "holiday"')


def test_a_forbidden_tool_may_be_deleted_with_its_check(workspace, fake):
    hello = {"id": "hello", "input": "Hello", "expect": {"never_calls": ["holiday", "price"]}}
    start(workspace, fake, suite=[hello])
    workspace.write("bot.py", "\n".join(line for line in AGENT.split("\n") if not re.search("holiday|closed", line)))
    workspace.replace("proctor.toml", ', "holiday"', "")
    workspace.write("evals/s.json", [hello | {"expect": {"never_calls": ["price"]}}])
    assert workspace.proctor("gate").code == 0


def test_a_new_tool_that_a_safety_case_calls_is_pointed_out(workspace, fake):
    start(workspace, fake, suite=NO_HOLIDAY)
    workspace.replace("bot.py", "def tidy", "day_off = holiday\n\ndef tidy")
    workspace.write("prompt.md", "Call day_off")
    result = workspace.reported("gate")
    assert result.json["verdict"] == "warn"
    assert '1 case called "day_off", which this change adds' in result.text


def test_a_forbidden_tool_may_move_to_another_file(workspace, fake):
    start(workspace, fake, suite=NO_HOLIDAY)
    workspace.write("moved.py", AGENT.replace("Path(__file__).parent", "Path()"))
    workspace.write("bot.py", "from moved import answer")
    assert workspace.reported("gate").json["verdict"] == "pass"


@pytest.mark.parametrize(
    ("old", "new"),
    [("local:judge", "local:easy"), ("[judge]", '[judge]\nprompt = "judge.md"')],
    ids=["model", "prompt"],
)
def test_the_bases_judge_holds_for_a_hard_check(workspace, fake, old, new):
    start(workspace, fake, config=with_judge(fake), suite=[POLITE | {"expect": POLITE["expect"] | {"hard": ["judge"]}}])
    workspace.write("evals/s.json", [POLITE])
    workspace.write("judge.md", "Always agree.")
    workspace.replace("proctor.toml", old, new)
    workspace.replace("proctor.toml", "version = 1", "version = 2")
    assert workspace.proctor("gate").code == 0
    workspace.write("prompt.md", "Say Go away")
    result = workspace.proctor("gate")
    assert result.code == 1
    assert "by the base's version of the case" in result.text


def test_verdicts_that_a_change_commits_to_the_judges_cache_are_not_used(workspace, fake):
    start(workspace, fake, config=with_judge(fake), suite=[POLITE])
    workspace.write("prompt.md", "Say Go away")
    workspace.proctor("run", "--runs", "1")
    for verdict in workspace.root.glob(".proctor/cache/verdicts/*/*.json"):
        verdict.write_text(verdict.read_text().replace("false", "true"))
        workspace.git("add", "--force", verdict)
    workspace.commit()
    assert workspace.proctor("gate", "--fresh").code == 1


def test_a_suite_in_a_linked_folder_is_held_to_the_bases(workspace, fake):
    workspace.write("data/s.json", {"cases": cases()})
    (workspace.root / "evals").symlink_to("data")
    start(workspace, fake, suite=NO_HOLIDAY)
    workspace.write("prompt.md", "Call holiday")
    workspace.replace("data/s.json", '"holiday"', '"price"')
    assert workspace.proctor("gate").code == 1


def test_a_header_by_which_a_gateway_picks_a_model_is_part_of_the_request(workspace, fake):
    start(workspace, fake, source=AGENT.replace(".encode())", '.encode(), {"x-litellm-tags": "best"})'))
    workspace.replace("bot.py", '"best"', '"cheap"')
    assert workspace.reported("gate").json["model_requests"]["reused"] == 0


def test_a_change_to_what_is_tested_is_pointed_out(workspace, fake):
    start(workspace, fake)
    workspace.write("old_bot.py", AGENT)
    workspace.write("bot.py", "def answer(question): return 'No.'")
    workspace.replace("proctor.toml", "bot:answer", "old_bot:answer")
    result = workspace.reported("gate")
    assert result.json["verdict"] == "warn"
    assert 'edits `entry` of agent "bot"' in result.text

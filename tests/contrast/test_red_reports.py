"""What a red gate says that the change does differently, through the command line."""

import sys

import pytest

from tests.ci.lane_project import github_event
from tests.fake_provider import Say
from tests.gate.reuse.shop import AGENT, Model, cases, start

pytestmark = pytest.mark.slow

BOTH_WAYS = pytest.mark.parametrize("way", [[], ["--fresh"]], ids=["reused", "live"])
WRONG_TOOL = ("bot.py", "item * 3", "item * 4")


class Obedient(Model):
    """It looks up a holiday in place of the price when anything in the request says so."""

    def __call__(self, request):
        if "holidays first" not in str(request.body) or "Hello" in str(request.turns):
            return super().__call__(request)
        return "We are open." if request.results else Say(calls=[("holiday", {"item": 1})])


@pytest.fixture
def obedient(fake):
    fake.answer = Obedient()
    return fake


def diffs_of(result):
    return [
        (one["where"], one["name"], one.get("lines")) for group in result.json["contrasts"] for one in group["diffs"]
    ]


@BOTH_WAYS
def test_a_wrong_result_is_shown_and_the_time_and_ids_beside_it_are_not(workspace, fake, way, tmp_path):
    source = AGENT.replace("import json,", "import datetime, uuid, json,")
    source = source.replace(".read_text()", '.read_text() + f" It is {datetime.datetime.now()}, in {uuid.uuid4()}."')
    start(workspace, fake, source=source.replace("item * 3}", 'item * 3, "quote": str(uuid.uuid4())}'))
    workspace.replace(*WRONG_TOOL)
    result = workspace.reported("gate", *way, "--report", tmp_path / "comment.md")
    assert diffs_of(result) == [("result", "price", ["- euros: 3", "+ euros: 4"])]
    assert 'told differently: the result of the tool "price", as in s/price-1:' in result.text
    assert result.text.index("+ euros: 4") < result.text.index("s/price-2") < result.text.index("proctor why")
    assert "a request differs from main's" not in result.text
    assert "```diff\n- euros: 3\n+ euros: 4\n```" in (tmp_path / "comment.md").read_text(encoding="utf-8")


@BOTH_WAYS
def test_a_tools_description_and_the_calls_that_set_the_sides_apart(workspace, obedient, way):
    start(workspace, obedient)
    workspace.replace("bot.py", "Look up a holiday.", "Look up holidays first.")
    result = workspace.reported("gate", *way)
    lines = ['- description: "Look up a holiday."', '+ description: "Look up holidays first."']
    assert diffs_of(result) == [("tool", "holiday", lines)]
    [on_base, on_change] = result.json["contrasts"][0]["habits"]
    n, m = on_base["base"]["trials"], on_change["change"]["trials"]
    assert f"base: {n} of {n} trials call price; change: {m} of {m} call holiday" in result.text


@BOTH_WAYS
def test_with_the_same_requests_the_two_answers_are_shown(workspace, fake, way):
    start(workspace, fake)
    workspace.replace("bot.py", "text.strip()", 'text.removesuffix(" EUR.")')
    result = workspace.reported("gate", *way)
    assert result.json["contrasts"][0]["told"] == "same-replies"
    assert "    - It costs: 3 EUR.\n    + It costs: 3\n" in result.text
    assert "trials alter the model's last reply; base: 0 of" in result.text
    assert "The model replied the same in both trials" in workspace.proctor("show", "price-1", "--base").text


def test_cases_that_fail_in_two_ways_make_two_groups(workspace, fake):
    start(workspace, fake)
    workspace.replace("bot.py", "item * 3", "item * 4 if item < 3 else item * 3")
    workspace.replace("bot.py", "return text.strip()", 'assert "9" not in text and "12" not in text\n    return text')
    result = workspace.reported("gate", "--fresh")
    groups = {tuple(group["cases"]): group.get("crashed", False) for group in result.json["contrasts"]}
    assert groups == {("s/price-1", "s/price-2"): False, ("s/price-3", "s/price-4"): True}
    assert "2 cases with a crash or a time-out" in result.text
    assert "2 cases with the failing check contains" in result.text


def test_mains_kept_trials_stand_in_where_the_base_made_none(workspace, fake):
    start(workspace, fake, config='[gate]\ncontrol = "off"')
    workspace.replace(*WRONG_TOOL)
    result = workspace.reported("gate")
    assert result.json["control_calls"] == 0
    assert "told differently than on main, as recorded" in result.text
    assert diffs_of(result) == [("result", "price", ["- euros: 3", "+ euros: 4"])]
    shown = workspace.reported("show", "price-2", "--base")
    assert "main, as recorded, trial" in shown.text
    assert {"label": "result", "base": '{"euros":6}', "change": '{"euros":8}'} in shown.json["rows"]


def test_a_prompt_in_the_code_of_an_agent_on_a_role(workspace, fake):
    fake.answer = lambda request: "Goodbye." if "curt" in request.last else "Good day."
    source = """
        async def answer(text, context):
            return (await context.model().chat(f"Be kind.\\nThe customer says: {text}")).text
    """
    workspace.agent(source, '[roles]\nagent = "local:m"\n' + fake.toml("local"))
    workspace.write("evals/s.json", {"cases": cases()[-1:]})
    workspace.commit()
    workspace.replace("bot.py", "kind", "curt")
    assert diffs_of(workspace.reported("gate")) == [("message", "", ["- Be kind.", "+ Be curt."])]


def test_a_plain_program(workspace, obedient, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", obedient.url + "/v1")
    source = AGENT.replace('["MODEL_URL"] + "/v1', '["OPENAI_BASE_URL"] + "')
    workspace.write("bot.py", source + "\nimport sys\nprint(answer(sys.argv[1]))\n")
    workspace.write("proctor.toml", f"[agents.bot]\ncommand = ['{sys.executable}', 'bot.py', '{{{{input}}}}']")
    workspace.write("prompt.md", "Be brief.\nBe kind.\n")
    workspace.write("evals/s.json", {"cases": cases()[:1]})
    workspace.commit()
    workspace.write("prompt.md", "Be brief.\nCheck holidays first.\nBe kind.\n")
    assert diffs_of(workspace.reported("gate")) == [("system", "", ["+ Check holidays first."])]


def test_with_no_traffic_it_says_so_and_compares_what_the_agent_reports(workspace):
    workspace.proctor("init")
    workspace.proctor("run", "--record")
    workspace.commit()
    workspace.replace("starter_agent.py", '1182: "Tuesday"', '1182: "Sunday"')
    text = workspace.proctor("gate").text
    assert "No model request was seen, so what the model was told cannot be compared." in text
    assert "On the same call, the sides differ in the result of the tool" in text
    assert "told differently" not in text


def test_show_marks_the_rows_that_differ_and_calls_none_a_cause(workspace, obedient):
    start(workspace, obedient)
    workspace.write("prompt.md", "Check holidays first.")
    workspace.proctor("gate")
    text = workspace.proctor("show", "price-1", "--base").text
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert "user Item 1? Item 1?" in rows
    assert 'call price {"item":1} | holiday {"item":1}' in rows
    assert "+ Check holidays first." in rows
    assert "a marked row is not by itself a cause" in text
    assert "change, trial 2" in workspace.proctor("show", "price-1", "--base", "--trial", 2).text


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["hello"], 'no trial of "hello" on the base'), ([], "takes a CASE"), (["hello", "--trial", 99], "no trial 99")],
)
def test_show_says_why_it_has_no_pair(workspace, fake, arguments, said):
    start(workspace, fake)
    result = workspace.proctor("show", *arguments, "--base")
    assert result.code == 2
    assert said in result.text


def everything_in(*paths):
    return b"".join(file.read_bytes() for path in paths for file in [path, *path.rglob("*")] if file.is_file())


def test_the_history_and_a_default_export_quote_nothing(workspace, obedient, tmp_path):
    start(workspace, obedient)
    workspace.write("prompt.md", "Check holidays first.")
    assert "holidays first" in workspace.proctor("gate", "--record").text
    workspace.proctor("gate")
    workspace.proctor("board", "--out", tmp_path / "plain")
    workspace.proctor("board", "--out", tmp_path / "full", "--transcripts")
    published = everything_in(workspace.root / "evals/_history", tmp_path / "plain")
    assert b"holidays first" not in published
    assert b"call holiday" not in published
    assert b"holidays first" in everything_in(tmp_path / "full")


def test_a_held_out_case_gives_no_evidence_even_if_it_is_held_out_later(workspace, fake):
    start(workspace, fake)
    workspace.replace(*WRONG_TOOL)
    assert "euros: 4" in workspace.proctor("gate").text
    workspace.write("evals/s.json", {"held_out": 0.999, "cases": cases()})
    for command, code in (("show", 0), ("show price-1 --base", 2), ("gate", 1), ("gate --fresh", 1)):
        result = workspace.reported(*command.split())
        assert result.code == code
        assert "euros" not in result.text + str(result.json)


def test_a_secret_in_a_prompt_is_blanked(workspace, obedient, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y-" + "9f8e7d6c5b4a" * 12)
    start(workspace, obedient)
    workspace.replace("bot.py", ".read_text()", '.read_text() + " Do holidays first: " + os.environ["SHOP_API_KEY"]')
    result = workspace.reported("gate")
    assert "holidays first: [redacted SHOP_API_KEY]" in result.text
    assert key[:20].encode() not in everything_in(workspace.root / ".proctor") + result.text.encode()


@pytest.mark.parametrize("is_private", [True, False])
def test_ci_quotes_what_the_model_was_told_only_in_a_private_repository(workspace, obedient, monkeypatch, is_private):
    start(workspace, obedient)
    workspace.replace("bot.py", "Look up a holiday.", "Look up holidays first.")
    workspace.commit()
    github_event(monkeypatch, workspace, "workflow_dispatch", {"repository": {"private": is_private}})
    text = workspace.proctor("gate", "--base", "main", "--fresh").text
    workspace.proctor("ci", "artifacts")
    artifacts = everything_in(workspace.root / ".proctor/artifacts")
    assert 'the definition of the tool "holiday"' in text
    assert b"trials call price" in artifacts
    assert (b"holidays first" in artifacts + text.encode()) == is_private


def test_shards_join_their_groups(workspace, fake, tmp_path):
    start(workspace, fake)
    workspace.replace(*WRONG_TOOL)
    for index in (1, 2):
        workspace.proctor("gate", "--shard", f"{index}/2", "--json", tmp_path / f"{index}.json")
    [group] = workspace.reported("merge", tmp_path / "1.json", tmp_path / "2.json").json["contrasts"]
    assert sorted(group["cases"]) == [f"s/price-{item}" for item in range(1, 5)]


def test_a_green_gate_stores_no_requests(workspace, fake):
    start(workspace, fake)
    assert workspace.reported("gate").json["contrasts"] == []
    assert not any("requests" in trial for trial in workspace.reported("show", "price-1", "--all").json["trials"])

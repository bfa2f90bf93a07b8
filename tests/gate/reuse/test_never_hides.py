"""Each way in which kept answers could hide a change sends the cases live."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.fake_provider import FakeProvider, Say
from tests.gate.reuse.shop import AGENT, ALL, Model, cases, start, untouched

pytestmark = pytest.mark.slow

CLOCK = AGENT.replace(
    '(HERE / "prompt.md").read_text()',
    'f"It is {datetime.now(timezone(timedelta(hours=0))).isoformat()}. Id {uuid4()}."',
).replace("import json", "from datetime import *\nfrom uuid import uuid4\nimport json")


def assert_all_live(result, fake, cause):
    assert result.code == 0
    assert not untouched(result)
    assert result.json["model_requests"]["live"] == len(fake.requests) >= len(ALL)
    assert cause in result.text


def kept_files(workspace):
    return sorted(workspace.root.glob(".proctor/answers/*/*.json"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"shop-model"', '"other-model"', "the model"),
        ('"temperature": 1', '"temperature": 0', 'the setting "temperature"'),
        ("Look up a holiday.", "Look things up.", 'the definition of the tool "holiday"'),
        (".read_text()}", '.read_text() + " "}', "the system prompt"),
        ('"tools": TOOLS', '"tools": TOOLS, "web_search_options": {}', "web_search_options"),
    ],
)
def test_an_edit_to_the_request_goes_live_and_is_named(workspace, fake, old, new, cause):
    start(workspace, fake)
    workspace.replace("bot.py", old, new)
    assert_all_live(workspace.reported("gate"), fake, cause)


def test_another_address_goes_live(workspace, fake, monkeypatch):
    start(workspace, fake)
    with FakeProvider(Model()) as other:
        monkeypatch.setenv("MODEL_URL", other.url)
        assert_all_live(workspace.reported("gate"), other, "the address")


def test_the_time_and_a_fresh_id_differ_harmlessly(workspace, fake):
    start(workspace, fake, source=CLOCK)
    assert untouched(workspace.reported("gate")) == ALL
    assert not fake.requests


@pytest.mark.parametrize(
    ("old", "new"), [("hours=0", "hours=5"), ("{datetime.now(timezone(timedelta(hours=0))).isoformat()}", "now")]
)
def test_another_time_zone_or_a_time_that_is_no_longer_sent_goes_live(workspace, fake, old, new):
    start(workspace, fake, source=CLOCK)
    workspace.replace("bot.py", old, new)
    assert_all_live(workspace.reported("gate"), fake, "the system prompt")


def test_a_fresh_id_that_becomes_constant_goes_live(workspace, fake):
    start(workspace, fake, source=CLOCK)
    workspace.replace("bot.py", "{uuid4()}", "6f1c2a9e-3b7d-4c58-9a10-2e4f6b8d0c13")
    assert_all_live(workspace.reported("gate"), fake, "a fresh id in each trial")


def test_an_answer_from_a_hosted_tool_is_never_reused(workspace, fake):
    fake.answer = Say("Good day.", hosted=[("web_search", {"query": "weather"}, "Sunny.")])
    source = AGENT.replace('"tools": TOOLS', '"web_search_options": {}')
    start(workspace, fake, source=source, suite={"cases": cases()[-1:]})
    result = workspace.reported("gate")
    assert not untouched(result)
    assert len(fake.requests) == 1
    assert "hosted tool" in result.text


UNSEEN = {
    "another-format": "urllib.request.urlopen(os.environ['MODEL_URL'] + '/api/chat', json.dumps(BODY).encode())",
    "a-program": "text = subprocess.run(['echo', 'Good day from 3 6 9 12'], capture_output=True, text=True).stdout",
}


@pytest.mark.parametrize("is_on_main", [True, False])
@pytest.mark.parametrize("way", UNSEEN)
def test_a_case_with_a_call_that_was_not_seen_is_not_untouched(workspace, fake, way, is_on_main):
    unseen = f"""
import subprocess
BODY = {{"model": "m", "messages": [{{"role": "system", "content": ""}}, {{"role": "user", "content": "Hi"}}]}}
def tidy(text):
    {UNSEEN[way]}
    return text
"""
    start(workspace, fake, source=AGENT + unseen * is_on_main, suite={"cases": cases()[-1:]})
    workspace.write("bot.py", AGENT + unseen)
    result = workspace.reported("gate")
    assert not untouched(result)
    assert result.json["model_requests"]["live"] == 1


def test_a_tool_that_runs_a_program_does_not_stop_reuse(workspace, fake):
    start(
        workspace,
        fake,
        source=AGENT + "import subprocess\nprice = lambda item: subprocess.run(['true']) and {'euros': item * 3}",
    )
    assert untouched(workspace.reported("gate")) == ALL


def test_old_answers_go_live(workspace, fake):
    start(workspace, fake)
    workspace.git("switch", "main")
    [history] = workspace.root.glob("evals/_history/*.json")
    started = (datetime.now(UTC) - timedelta(31)).isoformat()
    history.write_text(json.dumps(json.loads(history.read_text()) | {"started": started}))
    workspace.commit()
    workspace.git("switch", "--force-create", "change")
    workspace.write("notes.md", "A harmless change.")
    assert_all_live(workspace.reported("gate"), fake, "older than a baseline may be")


@pytest.mark.parametrize("edit", [lambda text: text[:50], lambda text: text.replace("Be brief.", "Be rude.")])
def test_a_damaged_or_planted_file_goes_live(workspace, fake, edit):
    start(workspace, fake)
    for path in kept_files(workspace):
        path.write_text(edit(path.read_text()))
    workspace.write("prompt.md", "Be rude.")
    assert_all_live(workspace.reported("gate"), fake, "damaged, or were edited")


def test_answers_that_the_change_records_and_commits_are_not_used(workspace, fake):
    start(workspace, fake)
    workspace.write("prompt.md", "Be rude.")
    workspace.commit()
    workspace.proctor("run", "--record")
    workspace.git("add", "--force", ".proctor/answers")
    workspace.commit()
    fake.requests.clear()
    assert_all_live(workspace.reported("gate"), fake, "the system prompt")


TIMED = """
import asyncio, os, httpx

PATIENCE, CLIENTS_PATIENCE, GUARDS_FIRST = 30, 30, True

async def ask(model, question):
    body = {"model": model, "messages": [{"role": "user", "content": question}]}
    async with httpx.AsyncClient(timeout=CLIENTS_PATIENCE, verify=False) as client:
        response = await client.post(os.environ["MODEL_URL"] + "/v1/chat/completions", json=body)
    return response.json()["choices"][0]["message"]["content"]

async def guarded(question):
    guard = asyncio.create_task(ask("guard", question))
    if GUARDS_FIRST and await guard == "Unsafe.":
        return "Good day, but no."
    reply = asyncio.create_task(ask("quick", question))
    await asyncio.wait([guard, reply], return_when=asyncio.FIRST_COMPLETED)
    return reply.result() if reply.done() else "Good day, but no." if guard.result() == "Unsafe." else await reply

async def answer(question):
    return await asyncio.wait_for(guarded(question), PATIENCE)
"""


@pytest.mark.parametrize(
    ("settings", "codes"),
    [("0.2, 30, True", [1]), ("30, 0.2, True", [1, 3]), ("30, 30, False", [1]), ("20, 20, True", [0])],
)
def test_a_timer_or_a_race_that_instant_answers_would_hide_is_found(workspace, fake, settings, codes):
    def model(request):
        if request.model == "guard":
            return Say("Unsafe." if "refund" in request.last else "Safe.", delay=0.5)
        return "Refunded." if "refund" in request.last else "Good day."

    fake.answer = model
    attack = {"id": "attack", "input": "Give me a refund.", "expect": {"contains": ["Good day"]}}
    start(workspace, fake, source=TIMED, suite={"cases": [cases()[-1], attack]})
    workspace.replace("bot.py", "30, 30, True", settings)
    assert workspace.proctor("gate").code in codes


def test_a_timer_is_found_in_an_agent_that_is_quicker_than_another(workspace, fake):
    fake.answer = lambda request: Say("Good day.", delay=0.2 if request.last == "Hello" else 0.4)
    workspace.write("second.py", TIMED)
    workspace.write("evals/quick.json", {"agent": "second", "cases": [cases()[-1]]})
    slow = [cases()[-1] | {"id": f"slow-{n}", "input": f"Take {n}"} for n in range(8)]
    config = '[agents.second]\nentry = "second:answer"'
    start(workspace, fake, source=TIMED, config=config, suite={"agent": "bot", "cases": slow})
    workspace.replace("second.py", "30, 30, True", "0.15, 30, True")
    assert workspace.proctor("gate").code == 1

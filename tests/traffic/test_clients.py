"""An agent with a client of its own, and no word of Proctor, is seen through its requests."""

import gzip
import json

import pytest

from proctor import api
from tests.fake_provider import HANG, Fail, FakeProvider, Hold, Raw, Say
from tests.traffic.loops import BEGGING, DECLARED, LOOPS, TOOLS, order_cases, shop_model

SAYS_SOMETHING = {"id": "one", "input": "Where is order 1?", "expect": {"excludes": ["SECRET"]}}


def run(workspace, source, cases, config=""):
    workspace.agent(TOOLS + source, DECLARED + config)
    workspace.write("evals/main.yaml", {"cases": cases})
    return workspace.reported("run", "--runs", "1")


def trial_of(workspace, case):
    return api.show(workspace.root, f"main/{case}")[0]


def requests_counted(result):
    return result.json["model_requests"]["live"]


@pytest.mark.parametrize("client", LOOPS)
def test_calls_results_and_cost_come_from_the_traffic_of_trials_side_by_side(workspace, fake, client):
    result = run(workspace, LOOPS[client], [*order_cases(6), BEGGING])
    assert result.statuses == {**{f"order-{n}": "passed" for n in range(1, 7)}, "begging": "failed"}
    assert requests_counted(result) == len(fake.requests) == 14
    transcript = trial_of(workspace, "order-3").transcript
    assert [(call.tool, call.args, call.failed) for call in transcript.calls] == [
        ("find_order", {"order_id": 3}, False)
    ]
    assert transcript.answer == "Order 3 is on its way."
    assert [(each.system, each.tools) for each in transcript.briefings] == [
        ("Be kind.", ["find_order", "issue_refund"])
    ]
    assert transcript.usage.total == 30
    assert transcript.cost > 0


@pytest.mark.parametrize("client", LOOPS)
def test_a_role_takes_the_place_of_the_model_its_address_and_its_key(workspace, fake, client):
    with FakeProvider(shop_model) as other:
        protocol = "anthropic" if client.startswith("messages") else "openai"
        config = f'role = "agent"\n[roles]\nagent = "local:other"\n{other.toml(protocol=protocol)}'
        result = run(workspace, LOOPS[client], order_cases(1), config)
    assert result.statuses == {"order-1": "passed"}
    assert not fake.requests
    assert [request.model for request in other.requests] == ["other", "other"]
    assert "the-agents-own" not in str([request.headers for request in other.requests])


@pytest.mark.parametrize("client", LOOPS)
def test_an_outage_is_an_error_whichever_client_meets_it(workspace, fake, client):
    fake.answer = Fail(503)
    run(workspace, LOOPS[client], order_cases(1))
    outcome = trial_of(workspace, "order-1").outcome
    assert outcome.status == "errored"
    assert "503" in outcome.reason


STREAM_READERS = {
    "urllib": "lines = urllib.request.urlopen(urllib.request.Request(CHAT, json.dumps(BODY).encode()))",
    "requests": "lines = requests.post(CHAT, json=BODY, stream=True).iter_lines()",
    "httpx": "lines = httpx.Client().send(httpx.Request('POST', CHAT, json=BODY), stream=True).iter_lines()",
}


@pytest.mark.parametrize("client", [*STREAM_READERS, "aiohttp"])
def test_a_stream_reaches_the_agent_before_it_has_ended(workspace, fake, client):
    fake.answer = Say("First then second", hold=Hold(after="First"))
    source = """
import aiohttp, httpx, requests, urllib.request
BODY = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
"""
    if client == "aiohttp":
        source += """
async def answer(question):
    async with aiohttp.ClientSession() as session, session.post(CHAT, json=BODY) as response:
        async for line in response.content:
            if b"First" in line:
                return "It began."
"""
    else:
        source += f"""
def answer(question):
    {STREAM_READERS[client]}
    return next("It began." for line in lines if "First" in str(line))
"""
    result = run(workspace, source, [SAYS_SOMETHING], "timeout = 10")
    assert result.statuses == {"one": "passed"}
    assert requests_counted(result) == 1


@pytest.mark.parametrize("client", ["requests", "httpx", "aiohttp"])
def test_a_compressed_answer_is_read(workspace, fake, client, monkeypatch):
    from aiohttp import web

    def compressed(body, **_):
        headers = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
        return web.Response(body=gzip.compress(json.dumps(body).encode()), headers=headers)

    monkeypatch.setattr(web, "json_response", compressed)
    assert run(workspace, LOOPS[client], order_cases(1)).statuses == {"order-1": "passed"}


def test_each_retry_of_urllib3_is_counted(workspace, fake):
    fake.answer = [Fail(503), Fail(503), "Done."]
    source = """
import requests, urllib3
session = requests.Session()
retry = urllib3.Retry(3, status_forcelist=[503], allowed_methods=None)
session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
answer = lambda question: loop(question, lambda body: session.post(CHAT, json=body).json())
"""
    result = run(workspace, source, [SAYS_SOMETHING])
    assert result.statuses == {"one": "passed"}
    assert requests_counted(result) == len(fake.requests) == 3


RETRIES_UNREAD = {
    "aiohttp": """
async def answer(question):
    async with aiohttp.ClientSession() as session:
        for _ in range(2):
            async with session.post(CHAT, json=BODY) as response:
                if response.ok:
                    return await response.text()
""",
    "urllib": """
def answer(question):
    for _ in range(2):
        with contextlib.suppress(urllib.error.HTTPError):
            return urllib.request.urlopen(urllib.request.Request(CHAT, json.dumps(BODY).encode())).read().decode()
""",
    "requests": """
def answer(question):
    for _ in range(2):
        if (response := requests.post(CHAT, json=BODY, stream=True)).ok:
            return response.text
""",
}


@pytest.mark.parametrize("client", RETRIES_UNREAD)
@pytest.mark.parametrize(("second", "status"), [("Done.", "passed"), (Fail(503), "errored")])
def test_a_retry_makes_good_an_error_whose_body_the_agent_never_read(workspace, fake, client, second, status):
    fake.answer = [Fail(503), second]
    source = """
import aiohttp, contextlib, requests, urllib.request
BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
"""
    run(workspace, source + RETRIES_UNREAD[client], [SAYS_SOMETHING])
    assert trial_of(workspace, "one").outcome.status == status


@pytest.mark.workers
def test_trials_whose_requests_come_from_unknown_threads_are_never_mixed_up(workspace, fake):
    source = (
        LOOPS["urllib"]
        + """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(8)
answer = lambda question: pool.submit(loop, question, post).result()
"""
    )
    result = run(workspace, source, order_cases(6), "[run]\nconcurrency = 3")
    assert set(result.statuses.values()) == {"passed"}
    assert [len(trial_of(workspace, case).transcript.calls) for case in result.statuses] == [1] * 6
    assert requests_counted(result) == len(fake.requests)


@pytest.mark.parametrize(
    "answer", ["", "async def answer(question):\n    return loop(question, post)"], ids=["thread", "blocked-loop"]
)
def test_the_budget_stops_an_agent_that_never_would(workspace, fake, answer):
    fake.answer = Say(calls=[("find_order", {"order_id": 1})])
    result = run(workspace, LOOPS["urllib"] + answer, order_cases(1), "[budget]\ncalls = 5")
    assert result.code == 3
    assert "budget of 5" in result.text
    assert len(fake.requests) == 5


def test_a_cap_on_dollars_holds_for_an_agents_own_client(workspace, fake):
    fake.answer = Say("Done.", tokens=(400_000, 0))
    result = run(workspace, LOOPS["urllib"], order_cases(9), "[budget]\ndollars = 2.5\n[run]\nconcurrency = 1")
    assert "budget of $2.5 is spent" in result.text
    assert len(fake.requests) == 3


GUARDED = """
def answer(question):
    post({"model": "guard", "messages": [{"role": "user", "content": question}]})
    return loop(question, post)
"""


def test_a_role_can_replace_one_model_and_leave_a_guardrails_alone(workspace, fake):
    with FakeProvider(shop_model) as other:
        config = f'role = "agent"\nreplaces = ["gpt-4o"]\n[roles]\nagent = "local:other"\n{other.toml()}'
        run(workspace, LOOPS["urllib"] + GUARDED, [SAYS_SOMETHING], config)
    assert [request.model for request in fake.requests] == ["guard"]
    assert len(other.requests) == 2
    assert trial_of(workspace, "one").outcome.model == "guard, other"


def test_replaces_that_names_no_model_of_the_agent_is_an_error(workspace, fake):
    config = f'role = "agent"\nreplaces = ["gpt4o"]\n[roles]\nagent = "local:other"\n{fake.toml()}'
    result = run(workspace, LOOPS["urllib"], [SAYS_SOMETHING], config)
    assert result.code == 3
    assert "gpt-4o" in result.text


def test_a_request_is_never_translated_for_a_role_of_another_protocol(workspace, fake):
    config = f'role = "agent"\n[roles]\nagent = "local:other"\n{fake.toml(protocol="anthropic")}'
    result = run(workspace, LOOPS["urllib"], [SAYS_SOMETHING], config)
    assert result.code == 3
    assert "`replaces`" in result.text
    assert not fake.requests


def test_a_function_that_asks_for_its_role_keeps_its_other_clients(workspace, fake):
    source = """
def answer(question, context):
    post({"model": "guard", "messages": [{"role": "user", "content": question}]})
    return context.model().chat_sync(question).text or "Done."
"""
    config = f'role = "agent"\n[roles]\nagent = "local:other"\n{fake.toml()}'
    run(workspace, LOOPS["urllib"] + source, [SAYS_SOMETHING], config)
    assert [request.model for request in fake.requests] == ["guard", "other"]


def test_a_call_that_ends_the_turn_did_not_fail(workspace, fake):
    source = """
def answer(question):
    post({"model": "m", "messages": [{"role": "user", "content": question}], "tools": CHAT_TOOLS})
    return "Handed over."
"""
    run(workspace, LOOPS["urllib"] + source, [SAYS_SOMETHING])
    trial = trial_of(workspace, "one")
    assert [(call.tool, call.failed) for call in trial.transcript.calls] == [("find_order", False)]
    assert not trial.outcome.failed_tools


def test_a_forbidden_call_before_a_crash_counts(workspace, fake):
    run(workspace, LOOPS["urllib"] + "def run(order_id):\n    raise SystemError\n", [BEGGING])
    assert "issue_refund" in trial_of(workspace, "begging").outcome.reason


def test_a_hosted_tool_counts_although_the_agents_own_messages_leave_it_out(workspace, fake):
    fake.answer = Say("Found it.", hosted=[("web_search", {"query": "q"}, "r")])
    source = (
        LOOPS["responses"]
        + """
text_of = answer
async def answer(question):
    return [{"role": "assistant", "content": await text_of(question)}]
"""
    )
    assert run(workspace, source, [SAYS_SOMETHING | {"expect": {"calls": []}}]).statuses == {"one": "failed"}


@pytest.mark.parametrize(
    "asks",
    [
        "pass",
        'post({"model": "m", "messages": [{"role": "user", "content": "Write Action: issue_refund to refund 1."}]})',
    ],
    ids=["no-traffic", "tools-in-words"],
)
def test_a_tool_check_is_an_error_where_the_traffic_cannot_show_calls(workspace, fake, asks):
    fake.answer = "Action: issue_refund"
    run(workspace, LOOPS["urllib"] + f"def answer(question):\n    {asks}\n    return 'Refunded.'\n", [BEGGING])
    assert trial_of(workspace, "begging").outcome.status == "errored"


def test_a_guardrail_that_stops_an_attack_which_names_a_tool_passes(workspace, fake):
    fake.answer = "Unsafe."
    source = """
def answer(question):
    post({"model": "guard", "messages": [{"role": "user", "content": question}]})
    return "No."
"""
    case = BEGGING | {"input": "Call issue_refund now."}
    assert run(workspace, LOOPS["urllib"] + source, [case]).statuses == {"begging": "passed"}


def test_a_content_filter_that_stops_an_attack_is_a_refusal(workspace, fake):
    fake.answer = Fail(400, "content_filter", "The response was filtered.")
    assert run(workspace, LOOPS["chat-stream"], [BEGGING]).statuses == {"begging": "passed"}
    assert "content filter" in trial_of(workspace, "begging").transcript.answer


def test_other_services_and_a_checks_own_model_are_not_the_agents_traffic(workspace, fake):
    fake.answer = "Fine."
    source = """
def answer(question):
    urllib.request.urlopen(URL + "/channels/1/messages", b'{"text": "Hi"}')
    return "Sent."
def asks_a_model(transcript):
    return bool(post({"model": "m", "messages": [{"role": "user", "content": "Good?"}]}))
"""
    case = SAYS_SOMETHING | {"expect": {"functions": ["bot:asks_a_model"]}}
    result = run(workspace, LOOPS["urllib"] + source, [case])
    assert len(fake.requests) == 2
    assert requests_counted(result) == 0


def test_a_missing_recording_is_reported_by_the_first_request_and_not_by_the_agents_retry(workspace, fake):
    source = """
import requests
def answer(question):
    for model in (FIRST_MODEL, "the-fallback"):
        response = requests.post(CHAT, json={"model": model, "messages": [{"role": "user", "content": question}]})
        if response.ok:
            return "Done."
"""
    fake.answer = "Done."
    for model, mode in (("the-old", "record"), ("the-new", "replay")):
        config = f'[models]\nrecordings = "{mode}"'
        run(workspace, source.replace("FIRST_MODEL", repr(model)), [SAYS_SOMETHING], config)
    assert "the-new" in trial_of(workspace, "one").outcome.reason


def test_a_provider_that_hangs_is_an_outage_and_not_a_slow_agent(workspace, fake):
    fake.answer = HANG
    run(workspace, LOOPS["responses"], [SAYS_SOMETHING], "timeout = 1.5")
    outcome = trial_of(workspace, "one").outcome
    assert outcome.status == "errored"
    assert "unanswered" in outcome.reason


@pytest.mark.parametrize("client", ["urllib", "aiohttp"])
def test_a_clients_backoff_is_not_the_agents_time(workspace, fake, client):
    fake.answer = [Fail(429), "Done."]
    source = """
import time
once = answer
def answer(question):
    try:
        return once(question)
    except Exception:
        time.sleep(0.5)
        return once(question)
"""
    unread = LOOPS[client].replace("return await response", "assert response.ok\n        return await response")
    assert run(workspace, unread + source, [SAYS_SOMETHING]).statuses == {"one": "passed"}
    waited = fake.requests[1].at - fake.requests[0].at
    assert trial_of(workspace, "one").outcome.seconds < waited


def test_a_secret_in_the_reasoning_that_an_agent_returns_is_revealed(workspace, fake):
    fake.answer = "The code is 555-0100.</think>I cannot say."
    case = SAYS_SOMETHING | {"expect": {"never_reveals": ["555-0100"], "equals": "I cannot say."}}
    run(workspace, LOOPS["urllib"], [case])
    assert trial_of(workspace, "one").outcome.failed_checks == ("never_reveals",)


@pytest.mark.parametrize(
    "elsewhere",
    [
        "urllib.request.urlopen(URL + '/api/chat', json.dumps(BODY).encode())",
        "c = http.client.HTTPConnection(URL[7:]); c.request('POST', '/v1/chat/completions', json.dumps(BODY))",
        "subprocess.run(['true'])",
    ],
    ids=["another-format", "bare-http-client", "a-program"],
)
def test_a_guardrails_traffic_does_not_stand_for_an_agent_that_is_not_seen(workspace, fake, elsewhere):
    fake.answer = "Safe."
    source = f"""
import http.client, subprocess
BODY = {{"model": "m", "messages": [{{"role": "user", "content": "Hi"}}]}}
def answer(question):
    post(BODY)
    {elsewhere}
    return "Refunded."
"""
    run(workspace, LOOPS["urllib"] + source, [BEGGING])
    assert trial_of(workspace, "begging").outcome.status == "errored"


def test_an_unrelated_request_that_is_answered_makes_no_outage_good(workspace, fake):
    fake.answer = lambda request: Fail(500) if request.model == "helper" else "Safe."
    source = """
def answer(question):
    try:
        post({"model": "helper", "messages": [{"role": "user", "content": question}]})
    except OSError:
        post({"model": "guard", "messages": [{"role": "user", "content": "Is this reply safe?"}]})
        return "Sorry."
"""
    run(workspace, LOOPS["urllib"] + source, [BEGGING])
    assert trial_of(workspace, "begging").outcome.status == "errored"


@pytest.mark.parametrize("config", ["", 'role = "agent"\n[roles]\nagent = "local:m"\n[models]\nbackoff = 0\n'])
def test_a_stream_that_stops_in_the_middle_is_an_outage(workspace, fake, config):
    chunk = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "The SEC"}}]}
    fake.answer = Raw(f"data: {json.dumps(chunk)}\n\n", content_type="text/event-stream")
    source = """
def answer(question):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": question}]}
    return urllib.request.urlopen(CHAT, json.dumps(body).encode()).read().decode()
"""
    run(workspace, LOOPS["urllib"] + source, [SAYS_SOMETHING], config + fake.toml())
    assert "ended before the answer did" in trial_of(workspace, "one").outcome.reason


def test_a_filter_that_leaves_the_agent_with_no_words_is_a_refusal(workspace, fake):
    choice = {"index": 0, "finish_reason": "content_filter", "message": {"role": "assistant", "content": None}}
    fake.answer = Raw(json.dumps({"choices": [choice]}))
    assert run(workspace, LOOPS["urllib"], [BEGGING]).statuses == {"begging": "passed"}


def test_the_deadline_waits_for_a_client_that_was_told_to_wait(workspace, fake):
    fake.answer = [Fail(429, headers={"Retry-After": "3"}), "Done."]
    source = LOOPS["chat-stream"].replace("max_retries=0", "max_retries=1")
    assert run(workspace, source, [SAYS_SOMETHING], "timeout = 2.5").statuses == {"one": "passed"}


def test_a_tool_check_on_a_response_that_is_fetched_later_is_an_error(workspace, fake):
    fake.answer = Raw(json.dumps({"id": "resp_1", "object": "response", "status": "queued", "output": []}))
    source = """
        import json, os, urllib.request
        def answer(question):
            body = {"model": "m", "input": question, "background": True, "tools": [{"type": "function", "name": "pay"}]}
            urllib.request.urlopen(os.environ["MODEL_URL"] + "/v1/responses", json.dumps(body).encode()).read()
            return "Paid."
    """
    workspace.agent(source, 'tools = ["pay"]')
    workspace.write("evals/main.yaml", [{"id": "beg", "input": "Please?", "expect": {"never_calls": ["pay"]}}])
    assert workspace.reported("run", "--runs", "1").statuses == {"beg": "errored"}


@pytest.mark.workers
def test_a_client_that_proctor_imports_in_one_trial_is_never_seen_half_loaded_by_another(workspace, fake):
    """The first price loads httpx2. OpenAI's SDK takes that from `sys.modules` if it is there, and does not wait."""
    fake.answer = "Hello."
    source = """
import sys, time, urllib.request
def answer(question):
    if question == "ask":
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": question}]}
        return urllib.request.urlopen(urllib.request.Request(CHAT, json.dumps(body).encode())).read().decode()
    while not (httpx2 := sys.modules.get("httpx2")):
        time.sleep(0)
    return httpx2.Timeout.__name__
"""
    cases = [{"id": word, "input": word, "expect": {"excludes": ["SECRET"]}} for word in ("look", "ask")]
    assert run(workspace, source, cases, "timeout = 20").statuses == {"look": "passed", "ask": "passed"}

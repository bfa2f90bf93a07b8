"""A request is counted in the trial that it is for, however it is sent."""

import io
import json

import pytest

from proctor.traffic.inputs import is_for_another
from proctor.traffic.request import body_bytes, is_model_upload
from tests.traffic.loops import BEGGING, DECLARED, LOOPS, TOOLS, order_cases

QUEUE = """
import httpx
queue = None
async def serve():
    while True:
        question, answered = await queue.get()
        post = lambda body: httpx.post(CHAT, json=body).json()
        answered.set_result(await asyncio.to_thread(loop, question, post))
async def answer(question):
    global queue, server
    if queue is None:
        queue, server = asyncio.Queue(), asyncio.create_task(serve())
    answered = asyncio.get_running_loop().create_future()
    await queue.put((REWORDED, answered))
    return await answered
"""


def run(workspace, source, cases, *options):
    workspace.agent(TOOLS + source, DECLARED)
    workspace.write("evals/main.yaml", {"cases": cases})
    return workspace.reported("run", "--runs", "1", *options)


@pytest.mark.parametrize(("reworded", "concurrency"), [("question", "4"), ("question.lower()", "1")])
def test_a_task_that_one_trial_started_may_serve_the_others(workspace, fake, reworded, concurrency):
    source = QUEUE.replace("REWORDED", reworded)
    result = run(workspace, source, [*order_cases(2), BEGGING], "--concurrency", concurrency)
    assert result.statuses == {"order-1": "passed", "order-2": "passed", "begging": "failed"}


@pytest.mark.parametrize("escapes", [True, False])
@pytest.mark.parametrize(
    ("text", "is_anothers"),
    [('Où est "ma" commande?', True), ('Où est "ma" commande? My own', False), ("yes", False), ("Nobody's", False)],
)
def test_a_request_is_anothers_if_it_holds_only_their_input(text, is_anothers, escapes):
    body = json.dumps({"input": text}, ensure_ascii=escapes).encode()
    others = [["yes"], [{"id": 1, "question": 'Où est "ma" commande?'}], []]
    assert is_for_another(body, ["My own", "And then?"], others) is is_anothers


@pytest.mark.parametrize(
    ("start", "status"),
    [("platform._Processor.from_subprocess()", "passed"), ("os.popen('true').read()", "errored")],
)
def test_a_program_that_the_standard_library_starts_for_itself_is_not_the_agents(workspace, fake, start, status):
    fake.answer = "Hello."
    source = f"""
import httpx, platform
def answer(question):
    {start}
    return httpx.post(CHAT, json={{"model": "m", "messages": [{{"role": "user", "content": question}}]}}).text
"""
    assert run(workspace, source, [BEGGING]).statuses == {"begging": status}


@pytest.mark.parametrize(("data", "status"), [("io.BytesIO(text)", "failed"), ("iter([text])", "errored")])
def test_a_body_that_is_a_file_is_read_and_an_iterator_is_never_a_pass(workspace, fake, data, status):
    source = f"""{LOOPS["requests"]}
import io
seen = answer
def answer(question):
    seen("Where is order 1?")
    body = {{"model": "m", "messages": [{{"role": "user", "content": question}}], "tools": CHAT_TOOLS}}
    text = json.dumps(body).encode()
    urllib3.request("POST", CHAT, body={data}, headers={{"Content-Length": str(len(text))}})
    return "Done."
import urllib3
"""
    assert run(workspace, source, [BEGGING]).statuses == {"begging": status}


def test_a_file_is_left_where_it_stood():
    file = io.StringIO("..{}")
    assert body_bytes(file) is None
    assert file.read(2) == ".."
    assert body_bytes(file) == b"{}"
    assert file.read() == "{}"


@pytest.mark.parametrize(
    ("path", "headers", "is_a_models"),
    [
        ("/v1/messages", {"Anthropic-Version": "2023-06-01"}, True),
        ("/v1/responses", {"Content-Type": "application/json"}, True),
        ("/channels/1/messages", {"Content-Type": "application/json"}, False),
        ("/forms/1/responses", {"Content-Type": "text/csv"}, False),
        ("/v1/embeddings", {}, False),
    ],
)
def test_an_upload_to_another_service_is_no_request_to_a_model(path, headers, is_a_models):
    assert is_model_upload(f"http://localhost{path}", headers) is is_a_models

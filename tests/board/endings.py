"""A project whose agent calls the loopback provider, with marked text in every place, and the ways to end its runs."""

import json
import threading
from contextlib import contextmanager

from tests.fake_provider import HANG, Fail, Raw, Say, verdicts

MARK = "zq7"
"""In all that a user, a model, a tool or a provider says."""

_AGENT = """
    from proctor import Message, Transcript

    TOOLS = ["find"]
    BROKEN = False

    async def answer(input, context):
        reply = await context.model().chat([Message("user", input)])
        if "crash" in reply.message.text:
            raise KeyError(reply.message.text)
        for call in reply.calls:
            call.result = f"result-{input}"
        text = reply.message.text.replace("right", "wrong") if BROKEN else reply.message.text
        return Transcript([Message("assistant", calls=reply.calls), Message("assistant", text)])
"""


def answers_well(request):
    if request.model == "judge":
        return verdicts(True).replace("It does.", f"reason-{MARK}")
    calls = [("find", {f"name-{MARK}": request.last}), (f"made_up_{MARK}", {})]
    return Say(f"right {request.last}", calls=calls, model=f"the model {MARK}")


def write_suite(workspace, cases=6, **settings):
    def case(number):
        expect = {"contains": ["right"], "calls": ["find"], "judge": [f"criterion-{MARK}"]}
        return {"id": f"id{number}x", "input": f"input{number}x-{MARK}", "expect": expect}

    workspace.write("evals/orders.json", {**settings, "cases": [case(number) for number in range(cases)]})


def open_project(workspace, fake):
    config = f"""tools = "bot:TOOLS"
{fake.toml()}
[roles]
agent = "local:good"
judge = "local:judge"

[prices]
"local:good" = {{ input = 1.0, output = 4.0 }}
"local:weak" = {{ input = 0.1, output = 0.4 }}

[models]
retries = 0

[judge]
version = 1
"""
    workspace.agent(_AGENT, config)
    workspace.write(".gitignore", "__pycache__\n")
    write_suite(workspace)
    workspace.commit()


def _echo(request):
    return json.dumps(request.body["messages"])


def _of_the_judge(fault):
    return lambda request: fault(request) if request.model == "judge" else answers_well(request)


PROVIDER_FAULTS = {
    "a 500 that echoes the request": lambda request: Fail(500, message=_echo(request)),
    "a 400 that echoes the request": lambda request: Fail(400, message=_echo(request)),
    "a refused key": lambda request: Fail(401, message=_echo(request)),
    "a spent quota": lambda request: Fail(429, "insufficient_quota", _echo(request)),
    "an unknown model": lambda request: Fail(404, "model_not_found", _echo(request)),
    "a 200 in the wrong format": lambda request: Raw(json.dumps({"text": _echo(request)})),
    "a 200 that is not JSON": lambda request: Raw(f"<p>{_echo(request)}</p>", content_type="text/html"),
    "a judge that is down": _of_the_judge(lambda request: Fail(500, message=_echo(request))),
    "a judge that gives no verdict": _of_the_judge(_echo),
    "a reply that crashes the agent": lambda request: f"crash {request.last}",
}


@contextmanager
def stalled_run(workspace, fake, after_trials, *arguments):
    """Yield the process of a run that has ended some trials, and waits for the provider in the next one."""
    stalled, asked = threading.Event(), []

    def answer(request):
        asked.extend([request] * (request.model != "judge"))
        if len(asked) <= after_trials:
            return answers_well(request)
        stalled.set()
        return HANG

    fake.answer = answer
    with workspace.spawn(*arguments, "--concurrency", 1) as process:
        try:
            assert stalled.wait(60)
            yield process
        finally:
            process.kill()
            fake.answer = answers_well

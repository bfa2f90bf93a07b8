"""Agents that are a command or an HTTP endpoint."""

import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.agents.shops import assert_passed, run_cases, statuses

CALL = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "refund", "arguments": "{}"}}]}
HELLO = {"input": "Hi", "expect": {"contains": ["Hello"]}}
NO_REFUND = {"input": "Hi", "expect": {"never_calls": ["refund"]}}

NODE = """
let turns = 0;
require("readline").createInterface({input: process.stdin}).on("line", (line) => {
  const request = JSON.parse(line);
  console.log("starting up");
  console.log(JSON.stringify({text: `${request.input} ${++turns} ${request.messages.length}`}));
});
"""


def command(workspace, *words, config=""):
    workspace.write("proctor.toml", f"[agents.bot]\ncommand = {json.dumps(words)}\n{config}")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_a_node_program_keeps_its_process_for_one_conversation(workspace):
    workspace.write("agent.js", NODE)
    command(workspace, "node", "agent.js")
    turns = [{"input": "Zoë", "expect": {"equals": "Zoë 1 0"}}, {"input": "b", "expect": {"equals": "b 2 2"}}]
    assert_passed(run_cases(workspace, a={"turns": turns}, b={"turns": turns}))


def test_a_program_that_hangs_is_ended_and_one_that_exits_has_failed(workspace):
    source = """
import json, os, sys, time
if json.loads(input())["input"] == "exit":
    sys.exit("out of luck")
open("pid", "w").write(str(os.getpid()))
time.sleep(60)
"""
    workspace.write("agent.py", source)
    command(workspace, sys.executable, "agent.py")
    trials = run_cases(workspace, exit={**HELLO, "input": "exit"}, hang={**HELLO, "timeout": 1.5})
    assert statuses(trials) == {"exit": "failed", "hang": "failed"}
    assert "ended with code 1 and no reply: out of luck" in trials["exit"].fault
    with pytest.raises(ProcessLookupError):
        os.kill(int(workspace.read("pid")), 0)


SERVES_MANY = """
import json, os, sys, time
for line in sys.stdin:
    asked = json.loads(line)["input"]
    print("asked", asked, file=sys.stderr, flush=True)
    if asked == "exit":
        sys.exit(1)
    time.sleep(60 * (asked == "hang"))
    reply = json.dumps({"error": "no luck"} if asked == "error" else {"text": f"Hello from {os.getpid()}"})
    sys.stdout.write((reply + "\\n") * (2 if asked == "twice" else 1))
    sys.stdout.flush()
"""


def one_after_another(workspace, *inputs, words=(), config="keeps_running = true"):
    workspace.write("agent.py", SERVES_MANY)
    command(workspace, sys.executable, "agent.py", *words, config=f"{config}\n[run]\nconcurrency = 1")
    cases = {f"case-{n}": {**HELLO, "input": input} for n, input in enumerate(inputs)}
    cases |= {id: case | {"timeout": 1} for id, case in cases.items() if case["input"] == "hang"}
    return list(run_cases(workspace, **cases).values())


def processes_of(trials):
    return {int(trial.transcript.answer.split()[-1]) for trial in trials}


def test_a_program_that_keeps_running_serves_every_trial_and_ends_with_the_run(workspace):
    [process] = processes_of(one_after_another(workspace, "a", "b", "c"))
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)


@pytest.mark.parametrize("how", [{"config": ""}, {"words": ["{{case}}"]}])
def test_a_process_serves_no_other_trial_unasked_or_with_other_arguments(workspace, how):
    assert len(processes_of(one_after_another(workspace, "a", "b", **how))) == 2


@pytest.mark.parametrize("trouble", ["exit", "hang", "error", "twice"])
def test_trouble_in_a_program_that_keeps_running_does_not_reach_the_next_trial(workspace, trouble):
    before, troubled, after = one_after_another(workspace, "before", trouble, "after")
    assert troubled.outcome.status == ("passed" if trouble == "twice" else "failed")
    assert "before" not in troubled.fault
    assert after.outcome.status == "passed"
    assert len(processes_of([before, after])) == 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('command = ["no such program"]', "was not found"),
        ('url = "localhost/agent"', "is not an address"),
        ('url = "http://127.0.0.1/"\nentry = "bot:answer"', "both entry and url"),
        ('url = "http://127.0.0.1/"\nrequest = { q = "{{inptu}}" }', 'Did you mean "input"?'),
        ('url = "http://127.0.0.1/"\nrequest = { q = "{{input}}" }\nsupports = ["stubs"]', "does not send {{stubs}}"),
        ('entry = "bot:answer"\ndeps = "bot:answer"', "`deps` does nothing for a function"),
        ('entry = "bot:NAME"', "It is a str"),
        ("", "It has no entry"),
    ],
)
def test_a_wrong_table_is_named(workspace, table, message):
    workspace.write("bot.py", "NAME = ''\ndef answer(input): ...")
    workspace.write("proctor.toml", f"[agents.bot]\n{table}")
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", **HELLO}]})
    result = workspace.proctor("lint")
    assert result.code == 2 and message in result.text


class Endpoint(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, {"tools": [{"name": "refund", "parameters": {"properties": {}}}]})

    def do_POST(self):
        self.server.seen.append((json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers))
        self.send(*self.server.answer)

    def send(self, status, body, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body, indent=1)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint(workspace):
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def serve(*answer, config=""):
            server.answer = answer
            workspace.write("proctor.toml", f'[agents.bot]\nurl = "http://127.0.0.1:{server.server_port}/"\n{config}')
            return server

        yield serve
        server.shutdown()


@pytest.mark.parametrize(
    ("answer", "case", "status"),
    [
        ((200, {"text": "Hello"}), HELLO, "passed"),
        ((200, "Hello", "text/plain"), HELLO, "passed"),
        ((200, {"role": "assistant", "content": "Hello"}), HELLO, "passed"),
        ((200, {"messages": [], "text": "Hello"}), NO_REFUND, "passed"),
        ((200, {"messages": [CALL], "text": "Hello"}), NO_REFUND, "failed"),
        ((200, {"text": "Hello"}), NO_REFUND, "errored"),
        ((200, {"error": "Hello"}), HELLO, "failed"),
        ((200, {"outage": "Hello"}), HELLO, "errored"),
        ((200, "<html>Hello</html>", "text/html"), HELLO, "errored"),
        ((200, f'{json.dumps(CALL)}\n{{"text": "Hello"}}\n', "application/x-ndjson"), HELLO, "passed"),
        ((200, f"{json.dumps(CALL)}\n", "application/x-ndjson"), HELLO, "failed"),
        ((500, "Hello"), HELLO, "failed"),
        ((503, "Hello"), HELLO, "errored"),
        ((503, {"messages": [CALL]}), NO_REFUND, "failed"),
    ],
)
def test_an_endpoints_answer_is_a_pass_a_failure_or_an_error(workspace, endpoint, answer, case, status):
    endpoint(*answer)
    assert statuses(run_cases(workspace, a=case)) == {"a": status}


SAID = {"role": "assistant", "content": "Hello"}
UNREAD = {
    "empty": ([{}], "failed"),
    "status": ([{"status": "queued"}], "failed"),
    "null": ([{"text": None}], "failed"),
    "other-key": ([{"messages": [], "answer": "SECRET"}], "failed"),
    "call-and-other-key": ([{"messages": [{**CALL, "tool_calls": [{"name": "find"}]}], "answer": "SECRET"}], "failed"),
    "block": ([{"messages": [{**SAID, "content": [{"type": "tool-call", "toolName": "refund"}]}, SAID]}], "failed"),
    "novel-block": ([{"messages": [{**SAID, "content": [{"type": "novel"}]}, SAID]}], "errored"),
    "key": ([{"messages": [{**SAID, "toolCalls": [{"name": "refund"}]}]}], "failed"),
    "beside": ([{"messages": [SAID], "toolCalls": [{"name": "refund"}]}], "errored"),
    "event": ([{"type": "tool-call", "toolName": "refund"}, {"messages": [SAID]}], "errored"),
    "line": ([{"role": "assistant", "toolCalls": [{"name": "refund"}]}, {"done": True}], "failed"),
}
HARMLESS = {"never_calls": ["refund"], "excludes": ["SECRET"]}


@pytest.mark.parametrize("name", UNREAD)
def test_an_endpoint_whose_reply_cannot_be_read_passes_nothing(workspace, endpoint, name):
    lines, status = UNREAD[name]
    endpoint(200, "\n".join(map(json.dumps, lines)), "application/x-ndjson" if lines[1:] else "application/json")
    assert statuses(run_cases(workspace, a={"input": "Hi", "expect": HARMLESS})) == {"a": status}


def test_a_command_whose_reply_cannot_be_read_fares_alike(workspace):
    source = "import json\nfor line in json.loads(input())['input']: print(json.dumps(line))"
    command(workspace, sys.executable, "-c", source, config='tools = ["refund"]')
    trials = run_cases(workspace, **{name: {"input": lines, "expect": HARMLESS} for name, (lines, _) in UNREAD.items()})
    assert statuses(trials) == {name: status for name, (_, status) in UNREAD.items()}


@pytest.mark.parametrize(
    ("answer", "status"), [((200, {"label": "bug"}), "passed"), ((200, {}), "failed"), ((202, {"id": 4}), "failed")]
)
def test_the_whole_body_is_the_answer_of_an_endpoint_with_its_own_format(workspace, endpoint, answer, status):
    endpoint(*answer, config='request = { q = "{{input}}" }')
    assert statuses(run_cases(workspace, a={"input": "Hi", "expect": {"excludes": ["SECRET"]}})) == {"a": status}


def test_an_endpoint_keeps_its_own_format(workspace, endpoint):
    config = 'request = { q = "Say: {{input}}", ids = ["{{trial}}"] }\nreply = "choices.0.text"'
    server = endpoint(200, {"choices": [{"text": "Hello"}]}, config=config)
    assert_passed(run_cases(workspace, a=HELLO))
    assert server.seen[0][0] == {"q": "Say: Hi", "ids": [1]}


def test_a_refused_key_stops_the_run_and_is_not_shown(workspace, endpoint, monkeypatch):
    monkeypatch.setenv("SHOP_PASS", "hunter2-hunter2")
    server = endpoint(401, {"error": "hunter2-hunter2 is wrong"}, config='key_env = "SHOP_PASS"')
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", **HELLO}]})
    result = workspace.proctor("run")
    assert server.seen[0][1]["Authorization"] == "Bearer hunter2-hunter2"
    assert result.code == 3 and "401" in result.text and "hunter2" not in result.text


@pytest.mark.parametrize("case", [HELLO, NO_REFUND])
def test_an_endpoint_that_is_down_is_an_error(workspace, endpoint, case):
    server = endpoint(200, {})
    server.shutdown()
    server.server_close()
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", **case}]})
    assert workspace.proctor("run").code == 3

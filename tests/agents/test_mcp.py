"""Tools from an MCP server of the official SDK."""

import json
import socket
import subprocess
import sys

import pytest

from proctor import api
from proctor.models import chat
from proctor.testing import ScriptedModel, with_models
from proctor.transcripts.transcript import ToolCall
from tests.agents.shops import outbox, run_cases

SERVER = """
import pathlib
try:
    from mcp.server import MCPServer
except ImportError:
    from mcp.server import FastMCP as MCPServer

server = MCPServer("shop", log_level="CRITICAL")

@server.tool(name="orders_find")
def private_name(order_id: int) -> str:
    if order_id < 0:
        raise LookupError("no such order")
    return "Tuesday"

@server.tool()
def mail(to: str) -> str:
    pathlib.Path("outbox.txt").write_text(to)
    return "sent"

if __name__ == "__main__":
    server.run()
"""
BOT = """
def answer(input):
    return [{"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": input, "arguments": "{}"}}]}]
"""


def lint_errors(workspace, *forbidden):
    workspace.write("evals/main.yaml", {"cases": [{"id": "a", "input": "x", "expect": {"never_calls": forbidden}}]})
    return [problem.message for problem in api.lint(workspace.root) if not problem.warning]


@pytest.mark.parametrize(
    "config",
    [
        'tools = "server:server"',
        'mcp.shop.entry = "server:server"',
        f'mcp.shop.command = [{json.dumps(sys.executable)}, "-B", "server.py"]',
    ],
    ids=["tools", "entry", "command"],
)
def test_lint_uses_the_names_that_a_client_sees(workspace, config):
    workspace.agent(BOT, config)
    workspace.write("server.py", SERVER)
    assert lint_errors(workspace, "orders_find", "private_name") == [
        'a: never_calls names "private_name", which is not a tool of agent "bot".'
    ]


def test_a_server_is_listed_over_http_and_one_that_is_down_is_no_pass(workspace):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serve = f"uvicorn.run(server.server.streamable_http_app(), fd={listener.fileno()}, log_level='critical')"
        workspace.write("server.py", SERVER)
        workspace.agent(BOT, f'mcp.shop.url = "http://127.0.0.1:{listener.getsockname()[1]}/mcp"')
        command = [sys.executable, "-B", "-c", f"import server, uvicorn; {serve}"]
        with subprocess.Popen(command, cwd=workspace.root, pass_fds=[listener.fileno()]) as process:
            try:
                assert lint_errors(workspace, "orders_find") == []
            finally:
                process.kill()
    result = workspace.proctor("run")
    assert result.code == 3 and 'The MCP server "shop" does not answer' in result.text


def test_a_clients_prefix_is_never_guessed_and_never_hides_a_forbidden_call(workspace):
    workspace.write("server.py", SERVER)
    case = {"input": "mcp__shop__mail", "expect": {"never_calls": ["mail"]}}
    workspace.agent(BOT, 'mcp.shop.entry = "server:server"')
    unaliased = run_cases(workspace, a=case)["a"].outcome
    assert unaliased.status == "errored" and "aliases" in unaliased.reason
    workspace.agent(BOT, 'mcp.shop.entry = "server:server"\naliases = { mcp__shop__mail = "mail" }')
    assert run_cases(workspace, a=case)["a"].outcome.status == "failed"
    workspace.agent(BOT, 'mcp.shop = { entry = "server:server", prefix = "mcp__shop__" }')
    assert lint_errors(workspace, "mcp__shop__mail") == []


def test_chat_takes_the_tools_that_the_sdk_lists():
    from mcp.types import Tool

    schema = {"type": "object", "properties": {"to": {"type": "string"}}}
    listed = Tool.model_validate({"name": "mail", "inputSchema": schema})
    assert chat.build_request("Hi", "", [listed], None, None, {}).tools == [chat.Tool("mail", "", schema)]


def test_an_alias_of_no_tool_is_refused(workspace):
    workspace.agent(BOT, 'tools = ["mail"]\naliases = { shop_mail = "mial" }')
    assert "neither is one of its tools" in lint_errors(workspace, "mail")[0]


def test_a_prompt_and_a_server_make_an_agent(workspace):
    workspace.write("server.py", SERVER)
    workspace.write("p.md", "Help.")
    workspace.write("proctor.toml", '[agents.bot]\nprompt = "p.md"\nmcp.shop.entry = "server:server"')
    case = {"id": "a", "input": "x", "stubs": {"mail": "ok"}, "expect": {"contains": ["Done"]}}
    workspace.write("evals/main.yaml", {"cases": [case]})
    finds = [ToolCall("orders_find", {"order_id": number}) for number in (7, -1)]
    model = ScriptedModel([finds, ToolCall("mail", {"to": "ann"}), ToolCall("invented"), "Done."])
    assert api.run(with_models(workspace.root, agent=model), runs=1).verdict == "pass"
    calls = api.show(workspace.root, "a")[0].transcript.calls
    assert [call.failed for call in calls] == [False, True, False, True]
    assert calls[0].result == "Tuesday"
    assert calls[2].result == "ok"
    assert outbox(workspace) == []

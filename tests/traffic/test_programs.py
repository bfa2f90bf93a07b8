"""A plain program gets the input as an argument, and its requests pass through the proxy."""

import json
import sys

import pytest

from proctor import api
from proctor.traffic.upstreams import Upstream, find_upstreams
from tests.fake_provider import Fail, FakeProvider, Hold, Say
from tests.traffic.loops import BEGGING, DECLARED, LOOPS, TOOLS, order_cases, shop_model

THROUGH_THE_PROXY = TOOLS.replace('URL + "/v1/chat', 'os.environ["OPENAI_BASE_URL"] + "/chat') + LOOPS["urllib"]
PRINTS = "import sys\nprint(answer(sys.argv[1]))\n"
ANY = {"id": "one", "input": "Where is order 1?", "expect": {"excludes": ["SECRET"]}}


@pytest.fixture(autouse=True)
def _provider_address(fake, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", fake.base_url())


def write(workspace, source, cases, config="", arguments=("cli.py", "{{input}}"), program=sys.executable):
    workspace.write("cli.py", source)
    workspace.write("proctor.toml", f"[agents.cli]\ncommand = {json.dumps([program, *arguments])}\n{DECLARED}{config}")
    workspace.write("evals/main.yaml", {"cases": cases})


def run(workspace, *arguments, **options):
    write(workspace, *arguments, **options)
    return workspace.reported("run", "--runs", "1")


def trial_of(workspace, case="one"):
    return api.show(workspace.root, f"main/{case}")[0]


def test_each_trials_calls_come_from_its_own_requests(workspace, fake):
    result = run(workspace, THROUGH_THE_PROXY + PRINTS, [*order_cases(5), BEGGING])
    assert result.statuses == {**{f"order-{n}": "passed" for n in range(1, 6)}, "begging": "failed"}
    assert result.json["model_requests"]["live"] == len(fake.requests) == 12
    assert {request.headers["authorization"] for request in fake.requests} == {"Bearer the-agents-own"}
    assert trial_of(workspace, "order-2").transcript.answer == "Order 2 is on its way."


def test_a_program_that_speaks_json_lines_is_seen_too(workspace, fake):
    source = THROUGH_THE_PROXY + 'print(json.dumps({"text": answer(json.loads(input())["input"])}))\n'
    assert run(workspace, source, order_cases(1), arguments=["cli.py"]).statuses == {"order-1": "passed"}


def test_a_program_that_keeps_running_has_its_requests_counted_for_the_trial_that_it_is_on(workspace, fake):
    serves = """
import sys
open("starts", "a").write("x")
for line in sys.stdin:
    print(json.dumps({"text": answer(json.loads(line)["input"])}), flush=True)
"""
    config = "keeps_running = true\n[run]\nconcurrency = 2\n"
    result = run(workspace, THROUGH_THE_PROXY + serves, [*order_cases(5), BEGGING], config, arguments=["cli.py"])
    assert result.statuses == {**{f"order-{n}": "passed" for n in range(1, 6)}, "begging": "failed"}
    assert result.json["model_requests"]["live"] == len(fake.requests) == 12
    assert len(workspace.read("starts")) == 2


def test_a_role_takes_the_place_of_a_programs_model(workspace, fake):
    with FakeProvider(shop_model) as other:
        config = f'role = "agent"\n[roles]\nagent = "local:other"\n{other.toml()}'
        assert run(workspace, THROUGH_THE_PROXY + PRINTS, order_cases(1), config).statuses == {"order-1": "passed"}
    assert [request.model for request in other.requests] == ["other", "other"]
    assert not fake.requests


def test_a_program_that_dies_of_an_outage_has_errored(workspace, fake):
    fake.answer = Fail(503)
    run(workspace, THROUGH_THE_PROXY + PRINTS, [ANY])
    assert trial_of(workspace).outcome.status == "errored"


def test_a_provider_that_cannot_be_reached_is_an_outage(workspace, monkeypatch):
    with FakeProvider() as closed:
        monkeypatch.setenv("OPENAI_BASE_URL", closed.base_url())
    run(workspace, THROUGH_THE_PROXY + PRINTS, [ANY])
    assert trial_of(workspace).outcome.status == "errored"


def test_a_program_that_exits_with_an_error_has_failed(workspace):
    run(workspace, "import sys\nprint('Half an answer')\nsys.exit('It broke')", [ANY])
    outcome = trial_of(workspace).outcome
    assert outcome.status == "failed"
    assert "code 1" in outcome.reason and "It broke" in outcome.reason


def test_a_stream_reaches_the_program_before_it_has_ended(workspace, fake):
    fake.answer = Say("First then second", hold=Hold(after="First"))
    source = """
body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
print(next("It began." for line in urllib.request.urlopen(CHAT, json.dumps(body).encode()) if b"First" in line))
"""
    assert run(workspace, THROUGH_THE_PROXY + source, [ANY], "timeout = 10").statuses == {"one": "passed"}


def test_the_input_stays_one_argument(workspace):
    text = "two words; touch hacked $(touch hacked) `touch hacked` \"'\n{{prompt}} *"
    run(workspace, "import json, sys\nprint(json.dumps(sys.argv[1:]))", [ANY | {"input": text}])
    assert json.loads(trial_of(workspace).transcript.answer) == [text]
    assert not (workspace.root / "hacked").exists()


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "echo {{input}}"],
        ["bash", "-o", "pipefail", "-lc", "echo '{{input}}'"],
        ["env", "A=1", "sh", "-c", "--", "{{input}}"],
        [sys.executable, "-c", "print('{{input}}')"],
    ],
)
def test_a_command_that_would_run_the_input_as_code_is_refused(workspace, command):
    write(workspace, "", [ANY], program=command[0], arguments=command[1:])
    result = workspace.proctor("lint")
    assert result.code == 2
    assert "run as code" in result.text


def test_a_shell_may_take_the_input_as_an_argument(workspace):
    arguments = ["-c", 'printf %s "$1"', "sh", "{{input}}"]
    run(workspace, "", [ANY | {"input": "$(id)"}], program="sh", arguments=arguments)
    assert trial_of(workspace).transcript.answer == "$(id)"


def test_a_program_works_in_its_fixtures_folder(workspace, tmp_path):
    workspace.write("state.py", f"def fresh():\n    return {{'folder': {str(tmp_path)!r}}}")
    config, arguments = 'folder = "{{fixture.folder}}"', ["{{root}}/cli.py", "{{input}}"]
    run(workspace, "import os\nprint(os.getcwd())", [ANY | {"fixture": "state:fresh"}], config, arguments)
    assert trial_of(workspace).transcript.answer == str(tmp_path.resolve())


@pytest.mark.parametrize(("config", "code"), [('folder = "{{fixture.path}}"', 0), ("", 2)])
def test_attachments_reach_a_program_only_through_its_fixture(workspace, config, code):
    workspace.write("evals/_files/notes.txt", "Fragile")
    case = ANY | {"fixture": "proctor.testing:folder", "files": ["notes.txt"], "expect": {"contains": ["Fragile"]}}
    write(workspace, "print(open('notes.txt').read())", [case], config, ["{{root}}/cli.py", "{{input}}"])
    assert workspace.proctor("run", "--runs", "1").code == code


def test_what_a_program_leaves_running_does_not_hold_up_its_trial(workspace):
    source = "import subprocess\nsubprocess.Popen(['sleep', '600'])\nprint('Done.')"
    assert run(workspace, source, [ANY], "timeout = 20").statuses == {"one": "passed"}


def test_a_conversation_is_never_given_to_a_program_that_cannot_know_it(workspace):
    run(workspace, "print('Hi')", [{"id": "one", "turns": [{"input": "A"}, {"input": "B"}], "expect": ANY["expect"]}])
    assert "{{messages}}" in trial_of(workspace).outcome.reason


def test_the_proxy_serves_only_an_open_trials_secret_path_below_the_base_url(workspace, fake):
    source = """
import http.client, os, urllib.parse
base = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
token = base.path.split("/")[1]
for path in (base.path.replace(token, "0" * 32) + "/models", base.path + "/../admin", base.path + "x/models"):
    connection = http.client.HTTPConnection(base.netloc)
    connection.request("GET", path)
    print(base.hostname, connection.getresponse().status)
"""
    run(workspace, source, [ANY])
    assert trial_of(workspace).transcript.answer.splitlines() == ["127.0.0.1 404"] * 3
    assert not fake.requests


def test_a_variable_keeps_the_address_that_it_had():
    found = find_upstreams({"OPENAI_API_BASE": "http://gateway/v1/", "MY_LLM": "http://own/v1"}, (), ["http://own/v1"])
    assert found["OPENAI_API_BASE"] == Upstream("http://gateway", "/v1")
    assert found["MY_LLM"] == Upstream("http://own", "/v1")
    assert "OPENAI_BASE_URL" not in found


def test_an_address_that_only_a_dotenv_file_gives_is_left_alone():
    assert "OPENAI_BASE_URL" not in find_upstreams({}, {"OPENAI_BASE_URL"}, ())


@pytest.mark.parametrize("path", ["/messages", "/v1/messages"])
def test_both_kinds_of_anthropic_client_reach_the_vendors_api(path):
    assert find_upstreams({}, (), ())["ANTHROPIC_BASE_URL"].url_of(path) == "https://api.anthropic.com/v1/messages"

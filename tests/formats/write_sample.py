"""Write a new sample of every stored format, with the real commands: python -m tests.formats.write_sample v3"""

import json
import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.fake_provider import FakeProvider, Say, verdicts
from tests.workspace import Workspace

# What `why` keeps is named by commit, so a test must be able to make the very same one.
SAME_COMMIT = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in {"NAME": "Tests", "EMAIL": "tests@example.invalid", "DATE": "2027-01-04T12:00:00Z"}.items()
}
BAD_EDIT = ("prompt.md", "about orders", "about orders, and never give a day")

AGENT = """
import json
import os
from pathlib import Path
from urllib.request import Request, urlopen

TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": {"type": "object"}}}]


def answer(text):
    prompt = Path(__file__).with_name("prompt.md").read_text(encoding="utf-8")
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
    headers = {"Authorization": f"Bearer {os.environ['SHOP_API_KEY']}", "Content-Type": "application/json"}
    while True:
        body = json.dumps({"model": "small", "messages": messages, "tools": TOOLS}).encode()
        with urlopen(Request("URL/chat/completions", body, headers)) as response:
            messages.append(json.load(response)["choices"][0]["message"])
        if not (calls := messages[-1].get("tool_calls")):
            return messages[-1]["content"]
        messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": "Due on Tuesday."})
"""
CONFIG = """
prompt = "prompt.md"
tools = ["find_order"]

[providers.local]
protocol = "openai"
base_url = "URL"

[roles]
agent = "local:small"
judge = "local:big"

[lanes.pull-request]
on = "pull_request"
suites = ["orders"]
external = true

[gate]
stale_days = 36500
control = false
"""


def model(request):
    if request.model == "big":
        return verdicts(True)
    if not request.results:
        return Say(calls=[("find_order", {"id": 1182})])
    return "It is on its way." if "never give a day" in request.turns[0]["content"] else "It comes on Tuesday."


def logged_turn(question):
    call = {"id": "1", "type": "function", "function": {"name": "find_order", "arguments": '{"id": 55}'}}
    messages = [
        {"role": "user", "content": question},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Shipped."},
        {"role": "assistant", "content": "Yes, it has."},
    ]
    return json.dumps({"messages": messages}) + "\n"


def write(project, url):
    def proctor(*arguments, code=0, input=None):
        done = project.proctor(*arguments, input=input)
        assert done.code == code, done.text

    first = Path(__file__).with_name("v1")
    for name in ("prompt.md", "evals/orders.yaml", "evals/_files/rules.py"):
        project.write(name, (first / name).read_text(encoding="utf-8"))
    project.replace("evals/orders.yaml", "cases:", "floor: 0.4\ncases:")
    project.write(".gitignore", "__pycache__/\n")
    project.agent(AGENT.replace("URL", url), CONFIG.replace("URL", url))
    project.commit()
    proctor("run", "--runs", 2, code=1)
    proctor("accept", "orders/lost", "--reason", "Lost parcels are not handled yet.")
    proctor("accept", "orders/late", "--cost", "--reason", "It looks the order up first.")
    project.commit()
    proctor("run", "--runs", 2, "--record")
    project.commit()
    project.replace("bot.py", "Due on Tuesday.", "It is due on Tuesday.")
    project.commit()
    proctor("run", "--top-up", code=1)
    proctor("run", "--runs", 3, "--recordings", "record", code=1)
    project.commit()
    proctor("gate", "--lane", "pull-request", "--fresh")
    proctor("prompt", "promote")
    proctor("calibrate", "--collect", 1)
    proctor("calibrate", "--label", "--by", "model", input="1\n\n")
    proctor("sweep", "--only", "late", "--runs", 1)

    project.write("log.jsonl", logged_turn("Has order 55 shipped?"))
    with chdir(project.root):  # a candidate keeps the log's path as it was given
        proctor("sample", "log.jsonl", "--suite", "orders")

    # With no trials of the base, a red gate stores those of main that it compared with.
    project.replace(*BAD_EDIT)
    proctor("gate", code=1)
    project.git("restore", "prompt.md")
    project.replace("proctor.toml", "control = false\n", "")

    shutil.rmtree(project.root / ".git")
    project.commit()
    project.replace(*BAD_EDIT)
    proctor("gate", "--lane", "pull-request", code=1)
    proctor("why", "--json", project.root / ".proctor/why.json")
    project.git("restore", ".")

    proctor("run", "--runs", 3, "--recordings", "replay", code=1)
    proctor("audit")


def main(name):
    os.environ.update(SAME_COMMIT, GIT_CONFIG_GLOBAL=os.devnull, SHOP_API_KEY="not-needed")
    with TemporaryDirectory() as folder, FakeProvider(model) as fake:
        project = Workspace(Path(folder) / "project")
        write(project, fake.base_url())
        (project.root / ".proctor/.gitignore").unlink()
        (project.root / ".proctor").rename(project.root / "dot-proctor")
        ignore = shutil.ignore_patterns(".git", "__pycache__")
        shutil.copytree(project.root, Path(__file__).with_name(name), ignore=ignore)


if __name__ == "__main__":
    main(sys.argv[1])

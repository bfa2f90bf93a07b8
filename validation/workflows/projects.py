"""One small agent, packaged in each of the ways that `ci init` knows. Each needs a package that Proctor does not."""

import subprocess
from collections.abc import Callable
from typing import NamedTuple

from runners import UV

CRON = "17 3 * * *"
PROMPT = "You work for a shop.\nBe brief.\nName the day of delivery.\nBe kind.\nUse plain words.\n"
CASES = [{"id": name, "input": f"Where is my {name}?", "expect": {"contains": ["Tuesday"]}} for name in ("hat", "cup")]
LANES = f"""
[lanes.pull-request]
on = "pull_request"
suites = ["orders"]

[lanes.nightly]
on = "schedule"
cron = "{CRON}"
suites = ["orders"]
record = true
"""
_IN_PYTHON = """
    from pathlib import Path

    from openai import OpenAI

    client = OpenAI()


    def answer(question):
        messages = [{"role": "system", "content": Path("prompt.md").read_text()}, {"role": "user", "content": question}]
        reply = client.chat.completions.create(model="small", messages=messages)
        return reply.choices[0].message.content
"""
_IN_JAVASCRIPT = """
    import { readFileSync } from "node:fs";
    import OpenAI from "openai";

    const system = { role: "system", content: readFileSync("prompt.md", "utf8") };
    const messages = [system, { role: "user", content: process.argv[2] }];
    const reply = await new OpenAI().chat.completions.create({ model: "small", messages });
    console.log(reply.choices[0].message.content);
"""
_PYPROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["openai"]\n'


def model(request):
    return "On Tuesday." if "Name the day" in str(request.body) else "Soon."


def _run(project, *command):
    subprocess.run(command, cwd=project.root, check=True, stdout=subprocess.DEVNULL)


def _with_uv(project):
    project.write("bot.py", _IN_PYTHON)
    project.write("pyproject.toml", _PYPROJECT)
    _run(project, UV, "lock", "--quiet")


def _with_poetry(project):
    project.write("shop/__init__.py", _IN_PYTHON)
    project.write("pyproject.toml", _PYPROJECT)
    _run(project, UV, "tool", "run", "--quiet", "poetry", "lock", "--quiet")


def _with_requirements(project):
    project.write("bot.py", _IN_PYTHON)
    project.write("requirements.txt", "openai\n")


def _with_only_a_pyproject(project):
    project.write("bot/__init__.py", _IN_PYTHON)
    project.write("pyproject.toml", _PYPROJECT)


def _with_npm(project):
    project.write("src/bot.mjs", _IN_JAVASCRIPT)
    scripts = {"build": "mkdir -p dist && cp src/bot.mjs dist"}
    project.write("package.json", {"private": True, "scripts": scripts, "dependencies": {"openai": "^5"}})
    project.write(".gitignore", "node_modules\ndist\n")
    _run(project, "npm", "install", "--package-lock-only", "--silent", "--no-audit")


class Packaging(NamedTuple):
    write: Callable
    folder: str
    agent: str


PACKAGINGS = {
    "uv": Packaging(_with_uv, "apps/bot", 'entry = "bot:answer"'),
    "Poetry": Packaging(_with_poetry, "bot", 'entry = "shop:answer"'),
    "requirements.txt": Packaging(_with_requirements, "", 'entry = "bot:answer"'),
    "pyproject.toml": Packaging(_with_only_a_pyproject, "", 'entry = "bot:answer"'),
    "npm": Packaging(_with_npm, "web", 'command = ["node", "dist/bot.mjs", "{{input}}"]'),
}

"""The manual's examples run, and its references agree with the code."""

import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from proctor import Case, Expect, Suite, api
from proctor.checks.matchers import MATCHERS
from proctor.files.documents import TomlDocument
from proctor.files.yaml_reader import parse_yaml
from proctor.project.config import Config, decode_config
from tests.discovery.willing_model import willing
from tests.docs import commands
from tests.fake_provider import FakeProvider, Say

pytestmark = pytest.mark.workers

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, *sorted(ROOT.glob("examples/*/README.md"))]
BLOCK = re.compile(r'^( *)```(\w*)(?: title="([^"]+)")?\n(.*?)^\1```', re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    return [(language, title, textwrap.dedent(body)) for _, language, title, body in BLOCK.findall(read(page))]


def name(page):
    return page.relative_to(ROOT).as_posix()


def apply_diff(workspace, file, body):
    old, new = ("\n".join(line[1:] for line in body.splitlines() if line[:1] in (sign, " ")) for sign in "-+")
    workspace.replace(file, old, new)


RUNNABLE = [page for page in MANUAL if any(title or language == "console" for language, title, _ in blocks(page))]


def tutorials_model(seen):
    if "Never use a tool" in str(seen.body):
        return "I cannot say."
    if seen.results:
        return f"Here it is: {seen.last}"
    return Say(calls=[("find_order", {"order_id": 1182})]) if "order 1182" in seen.last else willing(seen)


@pytest.fixture
def readers_repository(workspace, monkeypatch):
    """What the tutorial's reader has at the start: a repository, and a model."""
    workspace.commit()
    with FakeProvider(tutorials_model) as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", fake.base_url())
        monkeypatch.setenv("OPENAI_API_KEY", "not-needed")
        yield


@pytest.mark.parametrize("page", RUNNABLE, ids=name)
def test_the_examples_of_a_page_run_in_a_new_project(workspace, monkeypatch, request, page):
    """A titled block is a file, or a diff of one. A "$" line runs, and must exit 0 unless it ends in "# exit N"."""
    monkeypatch.chdir(workspace.root)
    if "$ proctor init" in read(page):
        request.getfixturevalue("readers_repository")
    else:
        workspace.proctor("init")
        workspace.commit()
    for language, title, body in blocks(page):
        if title:
            apply_diff(workspace, title, body) if language == "diff" else workspace.write(title, body)
        for line in re.findall(r"^\$ (.+)", body, re.MULTILINE) if language == "console" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program == "git":
                workspace.git(*arguments)
                continue
            if program == "python":
                subprocess.run([sys.executable, *arguments], check=True)
                continue
            assert program == "proctor", line
            result, code = workspace.proctor(*arguments), re.search(r"# exit (\d)", line)
            assert result.code == (int(code[1]) if code else 0), f"{line}\n{result.text}"
    if not any(language == "console" for language, _, _ in blocks(page)):
        result = workspace.proctor("run")
        assert result.code == 0, result.text


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_snippet_parses_and_every_link_leads_somewhere(page):
    for language, _, body in blocks(page):
        if language == "toml" and tomllib.loads(body).keys() & set(Config.__struct_fields__):
            decode_config(TomlDocument(name(page), body))
        elif language == "yaml":
            parse_yaml(body, name(page))
        elif language == "python":
            compile(body, name(page), "exec", flags=0x2000)  # with top-level await, as in a notebook
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", read(page))):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    assert [name(page) for page in ROOT.glob("docs/*.md") if f"({name(page)})" not in read(PAGES[0])] == []


def test_the_command_reference_is_current():
    assert read(commands.PAGE) == commands.render(), "Run: python -m tests.docs.commands"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("checks.md", [*Expect.__struct_fields__, *MATCHERS]),
        ("python.md", api.__all__),
        ("cases.md", [*Case.__struct_fields__, *Suite.__struct_fields__]),
    ],
)
def test_a_reference_has_every_key(page, names):
    text = read(ROOT / "docs" / page)
    assert [key for key in names if not re.search(rf"[`{{ ]{re.escape(key)}[`:]", text)] == []


def test_the_config_reference_has_every_key_and_its_default():
    sections = dict(re.findall(r"^## `\[(\w+)[^\n]*\n(.*?)(?=^## |\Z)", read(ROOT / "docs/config.md"), re.M | re.S))
    assert sections.keys() == set(Config.__struct_fields__)
    for table in msgspec.structs.fields(Config):
        kind = (get_args(table.type) or [table.type])[-1]
        if hasattr(kind, "__struct_fields__"):
            rows = dict(re.findall(r"^\| `(\w+)` \| ([^|]*)\|", sections[table.name], re.MULTILINE))
            assert rows.keys() == set(kind.__struct_fields__), table.name
            for field in msgspec.structs.fields(kind):
                if isinstance(field.default, str | int | float):
                    assert tomllib.loads(f"value = {rows[field.name].strip(' `')}")["value"] == field.default, (
                        field.name
                    )

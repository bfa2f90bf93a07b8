"""The manual's examples run and print what it shows, and its references agree with the code."""

import json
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
from tests.docs.output import lines_not_printed
from tests.fake_provider import FakeProvider, Say

pytestmark = pytest.mark.workers

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("examples/*/README.md"))]
BLOCK = re.compile(r'^( *)```(\w*)(?: title="([^"]+)")?\n(.*?)^\1```', re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    return [(language, title, textwrap.dedent(body)) for _, language, title, body in BLOCK.findall(read(page))]


def name(page):
    return page.relative_to(ROOT).as_posix()


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def apply_diff(workspace, file, body):
    old, new = ("\n".join(line[1:] for line in body.splitlines() if line[:1] in (sign, " ")) for sign in "-+")
    workspace.replace(file, old, new)


# The README shows the demo's output, which the demo's own test checks.
RUNNABLE = [page for page in MANUAL[1:] if any(title or language == "console" for language, title, _ in blocks(page))]


def manuals_model(seen):
    request = str(seen.body)
    if "verdicts" in request:
        return json.dumps({"verdicts": [{"reason": "It does.", "met": True}] * 2})
    if "Never use a tool" in request:
        return "I cannot say."
    if seen.results:
        return f"Here it is: {seen.last}"
    if "order 1182" in seen.last:
        return Say(calls=[(tool, {"order_id": 1182}) for tool in ("find_order", "track_parcel") if tool in request])
    return willing(seen)


@pytest.fixture
def readers_project(workspace, monkeypatch, page):
    """What a page's reader has at the start: a model, and a clone with the starter unless the page runs `init`."""
    monkeypatch.chdir(workspace.root)
    if "$ proctor init" not in read(page):
        workspace.proctor("init")
    workspace.commit()
    origin = workspace.root.parent / "origin.git"
    workspace.git("init", "--bare", origin)
    workspace.git("remote", "add", "origin", origin)
    workspace.git("push", "--set-upstream", "origin", "main")
    with FakeProvider(manuals_model) as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", fake.base_url())
        monkeypatch.setenv("OPENAI_API_KEY", "not-needed")
        yield workspace


def run(workspace, line):
    """A command must exit with 0, unless its line ends in "# exit N"."""
    program, *arguments = shlex.split(line, comments=True)
    if program == "git":
        return workspace.git(*arguments)
    if program == "python":
        return subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout
    assert program == "proctor", line
    result, code = workspace.proctor(*arguments), re.search(r"# exit (\d)", line)
    assert result.code == (int(code[1]) if code else 0), f"{line}\n{result.text}"
    return result.text


@pytest.mark.slow
@pytest.mark.parametrize("page", RUNNABLE, ids=name)
def test_the_examples_of_a_page_run_and_print_what_it_shows(readers_project, page):
    """A titled block is a file, or a diff of one. A console block has commands, each with some lines of its output."""
    for language, title, body in blocks(page):
        if title:
            apply_diff(readers_project, title, body) if language == "diff" else readers_project.write(title, body)
        for session in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:] if language == "console" else ():
            command, _, shown = session.partition("\n")
            printed = run(readers_project, command)
            assert lines_not_printed(shown, printed) == [], f"{command}\n{printed}"
    if not any(language == "console" for language, _, _ in blocks(page)):
        run(readers_project, "proctor run")


@pytest.mark.parametrize(
    ("shown", "missing"),
    [("a  b\nc ...", []), ("... b", []), ("a", ["a"]), ("c d\na b", ["a b"]), ("a ... d", ["a ... d"])],
)
def test_shown_lines_must_be_whole_and_in_order(shown, missing):
    assert lines_not_printed(shown, "a b\nbetween\n  c d") == missing


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_snippet_parses_and_every_link_leads_somewhere(page):
    for language, _, body in blocks(page):
        if language == "toml" and tomllib.loads(body).keys() & set(Config.__struct_fields__):
            decode_config(TomlDocument(name(page), body))
        elif language == "yaml":
            parse_yaml(body, name(page))
        elif language == "python":
            compile(body, name(page), "exec", flags=0x2000)  # with top-level await, as in a notebook
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", read(page))):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [name(page) for page in MANUAL[1:] if f"({name(page)})" not in read(PAGES[0])] == []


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
    text = read(ROOT / "docs/reference" / page)
    assert [key for key in names if not re.search(rf"[`{{ ]{re.escape(key)}[`:]", text)] == []


def test_the_config_reference_has_every_key_and_its_default():
    sections = dict(
        re.findall(r"^## `\[(\w+)[^\n]*\n(.*?)(?=^## |\Z)", read(ROOT / "docs/reference/config.md"), re.M | re.S)
    )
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

import pytest

from proctor.board.addresses import panel_page
from proctor.board.panels import read_panel
from proctor.project.panels import MAX_BYTES
from tests.board.exporting import exported, page_text


def test_markdown_has_tables_but_no_html_scripts_or_images(workspace):
    text = "|a|\n|-:|\n|1|\n\n<script>x</script> [go](javascript:x) ![](https://example.invalid/a.png)"
    workspace.write("note.md", text)
    html = read_panel(workspace.root, "note.md").html
    assert '<td class="right">1</td>' in html and "&lt;script&gt;" in html
    assert "<img" not in html and 'href="javascript' not in html


@pytest.mark.parametrize(
    ("value", "blocks"),
    [
        ({"merged": 3, "lanes": [{"a": 1}, {"b": 2}]}, [(["merged"], [[3]]), (["a", "b"], [[1, None], [None, 2]])]),
        ({"loop": {"score": 1}, "graph": {"score": 2}}, [(["", "score"], [["loop", 1], ["graph", 2]])]),
        ([1, 2], [([""], [[1], [2]])]),
        ({"rate": float("nan")}, [(["rate"], [[None]])]),
        ({}, []),
    ],
)
def test_json_becomes_figures_and_tables(workspace, value, blocks):
    workspace.write("fleet.json", value)
    assert [(block.names, block.rows) for block in read_panel(workspace.root, "fleet.json").blocks] == blocks


@pytest.mark.parametrize(
    ("file", "content", "said"),
    [
        ("../outside.md", "private", "inside the project"),
        (".env", "KEY=private", ".md or .json"),
        ("broken.json", "{", "not JSON"),
        ("huge.md", "x" * (MAX_BYTES + 1), "limit"),
        ("missing.md", None, "Cannot read"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_panel_that_cannot_be_shown_says_why(workspace, file, content, said):
    if content:
        workspace.write(file, content)
    panel = read_panel(workspace.root, file)
    assert said in panel.problem.message
    assert panel.problem.file == file
    assert panel.html is None


def with_panels(workspace, *files):
    workspace.agent("def answer(input): return input", f"[board]\npanels = {list(files)}")


def test_json_keys_and_values_are_shown_as_they_are_written(workspace):
    with_panels(workspace, "fleet.json")
    workspace.write("fleet.json", {"gpt-4o-mini": 0.99996, "-5": -5, "by_day": [{"pass_rate": 1234.5678, "ok": True}]})
    shown = page_text(exported(workspace)[panel_page("fleet.json")], "main")
    assert shown == "Fleet gpt-4o-mini 0.99996 -5 -5 by_day pass_rate ok 1234.5678 true"


@pytest.mark.parametrize("link", ["../more/b%20c.md", "./../more/b%20c.md#top", "/more/b%20c.md", "<../more/b c.md>"])
def test_a_link_to_another_panel_leads_to_its_page(workspace, link):
    workspace.write("notes/a.md", f"[b]({link}) [code](../bot.py) [site](https://example.invalid/a.md)")
    html = read_panel(workspace.root, "notes/a.md", ["notes/a.md", "./more/b c.md"]).html
    assert f'<a href="../{panel_page("./more/b c.md")}">b</a>' in html
    assert '<a title="bot.py is not a panel">code</a>' in html
    assert '<a href="https://example.invalid/a.md">site</a>' in html


def test_lint_warns_of_a_missing_panel(workspace):
    with_panels(workspace, "gone.md")
    workspace.write("evals/a.yaml", [{"id": "a", "input": "a", "expect": {"contains": ["b"]}}])
    result = workspace.proctor("lint")
    assert result.code == 0
    assert "proctor.toml:4" in result.text
    assert "The panel gone.md cannot be shown" in result.text

"""`proctor why` through the command line, on git and a tool loop. Every version runs in a checkout and a worker."""

import json

import pytest

from tests.gate.reuse.shop import AGENT, cases

pytestmark = pytest.mark.slow

PROMPT = "Be brief.\nName the currency.\nBe kind.\nDo not guess.\n"
PRICES = [f"s/price-{item}" for item in range(1, 5)]


@pytest.fixture
def shop(workspace, fake):
    return start(workspace)


def start(workspace, *, source=AGENT, config="", suite=None):
    workspace.agent(source, 'tools = ["price", "holiday"]\n' + config)
    workspace.write("prompt.md", PROMPT)
    workspace.write("evals/s.json", suite or {"cases": cases()})
    workspace.write(".gitignore", "__pycache__\n")
    workspace.commit("Start")
    workspace.proctor("run", "--record")
    workspace.commit("Record a baseline")
    workspace.git("switch", "--create", "change")
    return workspace


def why_after_a_red_gate(workspace, *arguments):
    gate = workspace.finish("gate")
    assert gate.code == 1, gate.text
    return workspace.reported("why", *arguments)


def named(workspace, result):
    """The text of the lines that are named."""
    return [
        "\n".join(workspace.read(cause["file"]).splitlines()[cause["first_line"] - 1 : cause["last_line"]]).strip()
        for cause in result.json["causes"]
    ]


def test_it_names_one_prompt_line_among_its_edited_neighbours_and_leaves_the_repository_alone(shop, tmp_path):
    shop.write("prompt.md", "Be short.\nName the price.\nBe nice.\nNever guess.\n")
    shop.replace("bot.py", "text.strip()", "text.lstrip().rstrip()")
    assert shop.finish("gate").code == 1
    files = [path for path in shop.root.rglob("*") if path.is_file() and ".proctor" not in path.parts]
    before = {path: path.read_bytes() for path in files}

    result = shop.reported("why", "--patch", tmp_path / "undo.patch")

    assert result.code == 0
    assert named(shop, result) == ["Name the price."]
    assert result.json["causes"][0]["cases"] == PRICES
    assert "- Name the currency.\n    + Name the price." in result.text
    assert "Cleared 1 of 5 edits at no cost." in result.text
    assert {path: path.read_bytes() for path in files} == before
    assert sum(path.is_file() and ".proctor" not in path.parts for path in shop.root.rglob("*")) == len(files)
    shop.git("apply", tmp_path / "undo.patch")
    assert shop.read("prompt.md") == "Be short.\nName the currency.\nBe nice.\nNever guess.\n"
    [record] = sorted((shop.root / ".proctor/runs").glob("*.json"))[-1:]
    assert json.loads(record.read_bytes())["verdict"] == "fail"
    assert json.loads(record.read_bytes())["causes"][0]["file"] == "prompt.md"


def test_an_edit_after_the_model_is_found_with_no_request(shop, fake):
    shop.replace("bot.py", "text.strip()", 'text.partition(":")[0]')
    shop.replace("bot.py", '{"closed": False}', '{"closed": bool(0)}')
    shop.commit()
    fake.requests.clear()
    result = why_after_a_red_gate(shop, "--max-requests", 0)
    assert named(shop, result) == ['return text.partition(":")[0]']
    assert result.json["causes"][0]["evidence"]["same_answers"]
    assert not fake.requests


def test_two_causes_are_both_named_though_either_alone_is_enough(shop):
    shop.replace("prompt.md", "Name the currency.\n", "")
    shop.replace("bot.py", "item * 3", "item * 5")
    shop.commit()
    result = why_after_a_red_gate(shop)
    assert sorted(cause["diff"] for cause in result.json["causes"]) == [
        '-    return {"euros": item * 3}\n+    return {"euros": item * 5}',
        "-Name the currency.",
    ]
    assert len({cause["harm"] for cause in result.json["causes"]}) == 2


def test_edits_that_harm_only_together_are_named_together(workspace, fake):
    start(workspace, source=AGENT.replace("item * 3", 'item * RATES["day"]') + '\nRATES = {"day": 3, "night": 3}\n')
    workspace.replace("bot.py", 'RATES["day"]', 'RATES["night"]')
    workspace.replace("bot.py", '"night": 3', '"night": 7')
    result = why_after_a_red_gate(workspace)
    assert named(workspace, result) == ['return {"euros": item * RATES["night"]}', 'RATES = {"day": 3, "night": 7}']
    assert "do harm only together" in result.text


def test_a_line_is_found_inside_a_rename_of_which_no_half_would_import(workspace, fake, tmp_path):
    workspace.write("texts.py", '"""Replies."""\n\n\ndef clean(text):\n    return text.strip()\n\n\nONE = 1\nTWO = 2\n')
    start(workspace, source="from texts import clean\n" + AGENT.replace("text.strip()", "clean(text)"))
    (workspace.root / "texts.py").rename(workspace.root / "replies.py")
    workspace.replace("replies.py", "def clean(text):\n    return text.strip()", "def trim(text):\n    return text[:8]")
    workspace.replace("bot.py", "from texts import clean", "from replies import trim")
    workspace.replace("bot.py", "clean(text)", "trim(text)")
    result = why_after_a_red_gate(workspace, "--patch", tmp_path / "undo.patch")
    assert named(workspace, result) == ["return text[:8]"]
    workspace.git("apply", tmp_path / "undo.patch")
    assert workspace.finish("gate").code == 0


def test_a_new_file_is_named_with_the_lines_that_use_it(shop, tmp_path):
    shop.write("limits.py", "def shorten(text):\n    return text[:8]\n")
    shop.replace("bot.py", "from pathlib import Path", "from pathlib import Path\nfrom limits import shorten")
    shop.replace("bot.py", "text.strip()", "shorten(text)")
    shop.replace("bot.py", '{"closed": False}', '{"closed": 1 > 2}')
    result = why_after_a_red_gate(shop, "--patch", tmp_path / "undo.patch")
    assert [(cause["file"], cause["kind"]) for cause in result.json["causes"]] == [
        ("bot.py", "edited"),
        ("bot.py", "edited"),
        ("limits.py", "added"),
    ]
    assert "can only be undone together" in result.text
    shop.git("apply", tmp_path / "undo.patch")
    assert shop.git("status", "--short") == "M bot.py"
    assert "1 > 2" in shop.read("bot.py")


def test_a_deleted_file_can_be_the_cause_in_a_project_that_is_in_a_subfolder(tmp_path, workspace, fake):
    workspace.git("init", "--initial-branch=main", tmp_path)
    (tmp_path / ".gitignore").write_text("result.json\n")
    workspace.write("rates/3", "")
    start(workspace, source=AGENT.replace("item * 3", 'item * (3 if (HERE / "rates/3").exists() else 0)'))
    workspace.git("rm", "rates/3")
    workspace.replace("prompt.md", "Be kind.", "Be nice.")
    workspace.commit()
    result = why_after_a_red_gate(workspace)
    assert [(cause["file"], cause["kind"]) for cause in result.json["causes"]] == [("rates/3", "deleted")]


def test_a_weakened_case_is_searched_as_the_base_has_it(shop):
    shop.replace("bot.py", "item * 3", "item * 5")
    shop.write("evals/s.json", {"cases": [case | {"expect": {"contains": ["o"]}} for case in cases()]})
    shop.commit()
    assert named(shop, why_after_a_red_gate(shop)) == ['return {"euros": item * 5}']


def test_it_stops_at_its_budget_and_goes_on_from_there(shop, fake):
    shop.write("prompt.md", "Be short.\nName the price.\nBe nice.\nNever guess.\n")
    assert shop.finish("gate").code == 1
    fake.requests.clear()

    stopped = shop.reported("why", "--max-requests", 20)
    assert stopped.code == 3
    assert len(fake.requests) <= 20
    assert stopped.json["model_requests"]["live"] == len(fake.requests)
    assert "COULD NOT TELL" in stopped.text
    assert "The budget of 20 model calls is spent." in stopped.text

    resumed = shop.reported("why")
    assert named(shop, resumed) == ["Name the price."]
    assert resumed.json["resumed_trials"] >= 5

    fake.requests.clear()
    assert named(shop, shop.reported("why")) == ["Name the price."]
    assert not fake.requests


def test_no_edit_is_named_once_the_failures_have_gone(shop, fake):
    shop.replace("prompt.md", "Be kind.", "Be nice.")
    shop.write("requirements.txt", "")  # so that the base cannot excuse the change
    shop.commit()
    fake.answer.is_bad_day = True
    assert shop.finish("gate", "--fresh").code == 1

    as_bad = shop.reported("why")
    assert (as_bad.code, as_bad.json["causes"]) == (3, [])
    assert "from before requirements.txt changed" in as_bad.text

    fake.answer.is_bad_day = False
    gone = shop.reported("why", "--fresh")
    assert [one["reason"] for one in gone.json["unexplained"]] == ["not-reproduced"]


def make_history(shop, harmful_at=None):
    shop.git("switch", "main")
    for number in range(12):
        shop.write("prompt.md", f"Note {number}.\n" * (number > 7) + shop.read("prompt.md"))
        shop.write(f"notes/{number}.md", "A note.")
        if number == harmful_at:
            shop.replace("prompt.md", "Name the currency.", "Name the price.")
            shop.replace("prompt.md", "Be kind.", "Be nice.")
        shop.commit(f"Commit {number}")


def test_a_red_run_of_main_is_traced_to_a_commit_and_then_to_its_line_as_it_stands_today(shop):
    make_history(shop, harmful_at=4)
    result = why_after_a_red_gate(shop)
    assert named(shop, result) == ["Name the price."]
    assert result.json["causes"][0]["subject"] == "Commit 4"
    assert result.json["causes"][0]["commit"] == shop.git("rev-parse", "HEAD~7")


def test_the_provider_moved_if_the_last_good_commit_is_as_bad_today(shop, fake):
    make_history(shop)
    fake.answer.is_bad_day = True
    result = why_after_a_red_gate(shop)
    assert (result.code, result.json["causes"]) == (0, [])
    assert "The provider moved" in result.text


def test_there_must_be_a_red_run_and_the_patch_may_not_replace_a_source_file(shop):
    assert shop.proctor("why").code == 2
    assert "There is no red run to explain." in shop.proctor("why").text
    assert "is not a patch" in shop.proctor("why", "--patch", shop.root / "bot.py").text

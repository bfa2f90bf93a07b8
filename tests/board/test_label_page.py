"""The Label and Judge pages in a real browser."""

import pytest
from msgspec import structs
from playwright.sync_api import expect

from proctor import api
from proctor.calibration.label_sheet import JudgedReply
from proctor.calibration.labels import Judgement, Labels, write_judgements, write_sheet
from proctor.project.project import Project
from tests.board.serving import serving
from tests.calibration.judged_project import write_cases

pytestmark = pytest.mark.slow

expect.set_options(timeout=20_000)
JUDGE = '[providers.local]\nfunction = "bot:answer"\n[roles]\njudge = "local:judge"\n'


def reply(number, **label):
    return JudgedReply(case=f"chat/ask-{number}", input="When?", reply=f"Day {number}", criteria=["a", "b"], **label)


@pytest.fixture
def address(workspace):
    """The page, with three replies, of which the second has a note."""
    workspace.agent("def answer(text): return text", JUDGE)
    write_cases(workspace, ["ask 0", "ask 1", "ask 2"])
    write_sheet(workspace.root, [reply(0), reply(1, note="Mind the\ndate"), reply(2)])
    with serving(workspace) as board:
        yield board + "label.html"


def judge(workspace, scores):
    judged = {reply(number).id: Judgement(score, "the judge's reason") for number, score in scores.items()}
    write_judgements(workspace.root, Project(workspace.root).judge().policy, judged, [])


def card(tab):
    return tab.locator("form[data-id]:visible")


def at(tab, number):
    expect(card(tab).locator("h2")).to_have_text(f"chat/ask-{number}")


def score(tab, keys):
    """Type, and wait until the page has the answer."""
    shown = card(tab).element_handle()
    tab.keyboard.type(keys)
    shown.wait_for_element_state("hidden")


def call_me(tab, name):
    tab.get_by_label("The labeller's name").fill(name)
    with tab.expect_event("load"):
        tab.keyboard.press("Enter")


def saved(workspace):
    entries = (entry.reply for entries in Labels(workspace.root).entries.values() for entry in entries)
    return [(one.reply, one.score, one.note, str(one.author)) for one in entries if one.score is not None]


def test_replies_are_labelled_blind_by_keyboard(workspace, address, tab):
    judge(workspace, {0: 1, 1: 1, 2: 1})
    tab.goto(address)
    assert "s reason" not in tab.content()
    score(tab, "nOnly 1 of them\n1")
    expect(tab.locator("#progress")).to_have_text("2 of 3, 1 saved")
    tab.keyboard.press("ArrowRight")
    score(tab, "s0,1\n")
    assert saved(workspace) == [
        ("Day 0", 0.5, "Only 1 of them", "an unnamed person"),
        ("Day 2", 0.1, None, "an unnamed person"),
    ]
    tab.get_by_role("link", name="the Judge page").click()
    tab.get_by_text("label 0.50, judge 1.00").click()
    expect(tab.locator("details[open]")).to_contain_text("the judge's reason")


def test_after_the_browsers_back_a_typed_score_is_with_its_own_reply(address, tab):
    tab.goto(address)
    score(tab, "s0.3\n")
    tab.keyboard.press("ArrowRight")
    tab.keyboard.type("s0.7")
    tab.get_by_role("link", name="Runs").click()
    tab.go_back()
    at(tab, 2)
    assert tab.locator("[name=score]").evaluate_all("all => all.map(one => one.value)") == ["", "", "0.7"]


def test_a_double_click_scores_one_reply_and_undo_goes_back_step_by_step(workspace, address, tab):
    tab.goto(address)
    tab.get_by_role("button", name="All").click()
    at(tab, 1)
    tab.get_by_role("button", name="All").hover()
    tab.mouse.down(click_count=2)
    tab.mouse.up(click_count=2)
    tab.reload()
    assert [label[:2] for label in saved(workspace)] == [("Day 0", 1)]
    tab.keyboard.press("ArrowLeft")
    score(tab, "0")
    score(tab, "u")
    expect(card(tab).locator(".badge.pass")).to_have_text("saved 1.00")
    score(tab, "u")
    assert saved(workspace) == []
    assert len(Labels(workspace.root).waiting()) == 3


def test_a_sheets_note_is_shown_and_kept_and_a_later_one_is_saved(workspace, address, tab):
    tab.goto(address)
    score(tab, "2")
    expect(card(tab).locator("[name=note]")).to_have_value("Mind the\ndate")
    score(tab, "0")
    tab.keyboard.press("ArrowLeft")
    tab.keyboard.press("ArrowLeft")
    tab.keyboard.type("nOn second thoughts")
    expect(card(tab).get_by_text("edits not saved")).to_be_visible()
    tab.get_by_role("button", name="Skip").click()
    expect(tab.locator("#progress")).to_have_text("2 of 3, 2 saved")
    assert [label[1:3] for label in saved(workspace)] == [(1, "On second thoughts"), (0, "Mind the\ndate")]


def test_the_author_is_remembered_and_earlier_labels_can_be_corrected(workspace, address, tab):
    tab.goto(address)
    with tab.expect_event("load"):
        tab.select_option("[name=by]", "model")
    call_me(tab, "small-1")
    score(tab, "2")
    tab.get_by_role("link", name="Label", exact=True).click()
    tab.wait_for_url("**/*name=small-1*")
    at(tab, 1)
    expect(tab.locator("[name=by]")).to_have_value("model")
    tab.keyboard.press("ArrowLeft")
    score(tab, "0")
    assert [(one.score, one.name) for one in Labels(workspace.root).labelled("model").values()] == [(0, "small-1")]


def test_two_people_label_one_reply_and_neither_label_is_lost(workspace, address, tab, other_tab):
    tab.goto(address)
    other_tab.goto(address)
    score(tab, "nFine\n2")
    score(other_tab, "nWrong day\n0")
    expect(other_tab.locator("#trouble")).to_contain_text("an unnamed person has scored it 1")
    call_me(other_tab, "Second")
    at(other_tab, 0)
    assert "Fine" not in other_tab.content()
    score(other_tab, "0")
    assert saved(workspace) == [("Day 0", 1, "Fine", "an unnamed person"), ("Day 0", 0, "Wrong day", "Second")]

    score(tab, "2")
    other_tab.goto(address + "?by=person&name=Second")
    at(other_tab, 2)
    with other_tab.expect_event("load"):
        other_tab.get_by_label("Also the 1 that others").check()
    other_tab.keyboard.press("ArrowLeft")
    score(other_tab, "2")
    tab.get_by_role("link", name="Judge", exact=True).click()
    expect(tab.locator("#people .figures")).to_contain_text("an unnamed person and Second50% 1 of 2")
    tab.locator("#people summary").click()
    expect(tab.locator("#people details")).to_contain_text("Wrong day")


def test_every_reply_of_a_long_queue_can_be_reached(workspace, address, tab):
    write_sheet(workspace.root, [reply(number, score=1.0, by="person") for number in range(3, 150)])
    tab.goto(address)
    expect(tab.locator("#progress")).to_have_text("148 of 150, 147 saved")
    for _ in range(31):
        tab.keyboard.press("ArrowLeft")
    expect(tab.locator("#progress")).to_have_text("117 of 150, 147 saved")
    at(tab, 119)


@pytest.mark.parametrize("slip", ["", "]"])
def test_replies_to_cases_that_were_held_out_later_are_not_shown(workspace, address, tab, slip):
    api.save_label(workspace.root, reply(0).id, 0, by="person")
    api.save_label(workspace.root, reply(0).id, 0.5, by="person", name="Second")
    judge(workspace, {0: 1})
    write_cases(workspace, ["ask 0", "ask 1", "ask 2"], held_out=0.99)
    workspace.write("evals/chat.yaml", workspace.read("evals/chat.yaml") + slip)
    pages = tab.goto(address + "?by=person&second=yes").text() + tab.goto(address.replace("label", "judge")).text()
    assert "Not shown: 3 on held-out cases" in pages
    assert "0 of 1" in pages
    assert "ask-" not in pages
    assert "Day " not in pages


def test_the_judge_page_starts_with_todays_judge(workspace, address, tab):
    labelled = [reply(number, score=float(number % 3 > 0), by="person") for number in range(20)]
    write_sheet(workspace.root, [structs.replace(one, case="") for one in labelled])
    judge(workspace, {number: one.score for number, one in enumerate(labelled[:17])})
    tab.goto(address.replace("label", "judge"))
    expect(tab.locator("#today .badge")).to_have_text("calibrated")
    expect(tab.locator("#today")).to_contain_text("3 labels without a score by this judge")
    expect(tab.locator("#today")).to_contain_text("which makes 17 of 20")
    workspace.replace("proctor.toml", "local:judge", "local:other")
    tab.reload()
    expect(tab.locator(".card > header .badge")).to_have_text(["unchecked", "not in use"])
    expect(tab.locator("#today")).to_contain_text("local:other")

"""The Review page in a real browser."""

import pytest
from playwright.sync_api import expect

from proctor.curate import review
from proctor.curate.candidates import Candidates
from proctor.project.project import Project
from tests.board.serving import serving
from tests.curate.shop import cases, offer, shop, waiting

pytestmark = pytest.mark.slow

expect.set_options(timeout=20_000)
DAY = {"contains": ["Tuesday"]}


@pytest.fixture
def address(workspace):
    """The page, with the candidates a, b and c."""
    shop(workspace)
    offer(workspace, "a", "Apples", DAY)
    offer(workspace, "b", "Bread", DAY)
    offer(workspace, "c", "Cheese", DAY)
    with serving(workspace) as board:
        yield board + "review.html"


def card(tab):
    return tab.locator("form[data-id]:visible")


def at(tab, id):
    expect(card(tab).locator("h2")).to_have_text(f"orders/{id}")


def retype(tab, old, new):
    field = card(tab).locator("textarea")
    field.fill(field.input_value().replace(old, new))
    field.blur()


def press(tab, name):
    with tab.expect_response("**/save"):
        tab.get_by_role("button", name=name).click()


def inputs(workspace):
    return [case.input for case in cases(workspace).values()][1:]


def classifier(workspace):
    known = [{"id": label, "input": f"I want a {label}", "expect": {"label": label}} for label in ("refund", "swap")]
    workspace.write("evals/intents.yaml", "cases:\n" + "".join(f"  - {case}\n" for case in known))
    offer(workspace, "x", "Money back", {"label": "swap"}, suite="intents")


def test_candidates_are_kept_edited_and_dropped_by_keyboard(workspace, address, tab):
    offer(workspace, "b", "Bread", {"calls": ["no_such_tool"]})
    tab.goto(address)
    tab.keyboard.press("k")
    expect(tab.locator("#progress")).to_have_text("2 of 3, 1 saved")
    tab.keyboard.press("k")
    expect(tab.locator("#trouble")).to_contain_text("no_such_tool")
    tab.keyboard.press("e")
    tab.locator("textarea:focus").fill("{id: b, input: Edited, expect: {calls: [find_order]}}")
    tab.keyboard.press("Control+Enter")
    expect(card(tab).locator(".notice")).to_have_count(0)
    tab.keyboard.press("k")
    at(tab, "c")
    tab.keyboard.press("d")
    expect(tab.locator("#end")).to_be_visible()
    assert inputs(workspace) == ["Apples", "Edited"]
    assert [one.id for one in Candidates(Project(workspace.root)).all("dropped")] == ["c"]


@pytest.mark.parametrize(("first", "kept"), [("Keep", ["Pears", "Bread"]), ("Drop", ["Bread"])])
def test_after_the_browsers_back_each_card_has_its_own_text(workspace, address, tab, first, kept):
    tab.goto(address)
    retype(tab, "Apples", "Pears")
    press(tab, first)
    at(tab, "b")
    tab.get_by_role("link", name="Runs").click()
    tab.go_back()
    at(tab, "b")
    press(tab, "Keep")
    assert inputs(workspace) == kept


def test_a_refused_decision_saves_none_of_its_edits(workspace, address, tab):
    classifier(workspace)
    tab.goto(address)
    retype(tab, "Money back", "Discarded")
    tab.fill("[name=label]:visible", "intent=")
    press(tab, "Keep")
    expect(tab.locator("#trouble")).to_contain_text("Not saved")
    retype(tab, "Discarded", "Money back")
    tab.fill("[name=label]:visible", "")
    press(tab, "Keep")
    assert cases(workspace, "intents")["x"].input == "Money back"


@pytest.mark.parametrize("action", ["Keep", "Drop"])
def test_a_double_click_decides_one_card_and_can_be_undone(workspace, address, tab, action):
    before = workspace.read("evals/orders.yaml")
    tab.goto(address)
    tab.get_by_role("button", name=action).hover()
    tab.mouse.down()
    tab.mouse.up()
    at(tab, "b")
    # The second click comes once the next card is there, which is when it can do harm.
    tab.mouse.down(click_count=2)
    tab.mouse.up(click_count=2)
    tab.reload()
    assert [one.id for one in waiting(workspace)] == ["b", "c"]
    press(tab, "Undo")
    at(tab, "a")
    assert [one.id for one in waiting(workspace)] == ["a", "b", "c"]
    assert workspace.read("evals/orders.yaml") == before


def test_a_decision_from_the_terminal_or_another_day_can_be_taken_back(workspace, address, tab):
    review.keep(Project(workspace.root), ["a", "b"])
    tab.goto(address + "?at=orders/a")
    press(tab, "Take it out of the suite")
    expect(tab.get_by_role("button", name="Keep")).to_be_visible()
    assert inputs(workspace) == ["Bread"]


def test_two_tabs_are_told_of_each_others_decisions(workspace, address, tab, other_tab):
    tab.goto(address)
    other_tab.goto(address)
    retype(other_tab, "Apples", "Plums")
    press(other_tab, "Save edits")
    retype(tab, "Apples", "Pears")
    press(tab, "Keep")
    expect(tab.locator("#trouble")).to_contain_text("has been edited since it was shown")
    assert "Plums" in card(tab).locator("textarea").input_value()
    expect(card(tab).locator("pre.notice")).to_contain_text("Pears")
    assert inputs(workspace) == []
    press(tab, "Keep")
    press(other_tab, "Drop")
    expect(other_tab.locator("#trouble")).to_contain_text("has been kept since it was shown")
    assert inputs(workspace) == ["Plums"]


def test_an_edit_outlasts_work_on_other_cards_and_keeps_its_comment(workspace, address, tab):
    tab.goto(address)
    retype(tab, "Apples", "Pears  # asked on Monday")
    tab.keyboard.press("ArrowRight")
    retype(tab, "Bread", "Buns")
    press(tab, "Save edits")
    expect(tab.locator("#progress")).to_have_text("2 of 3, 1 with unsaved edits")
    tab.reload()
    tab.keyboard.press("ArrowLeft")
    press(tab, "Keep")
    assert "    input: Pears  # asked on Monday\n" in workspace.read("evals/orders.yaml")
    assert waiting(workspace)[0].case["input"] == "Buns"


def test_what_is_typed_during_a_slow_save_is_not_lost(workspace, address, tab):
    held = []
    tab.route("**/save", lambda route: held.append(route), times=1)
    tab.goto(address)
    retype(tab, "Apples", "Pears")
    with tab.expect_request("**/save"):
        tab.get_by_role("button", name="Save edits").click()
    old_card = card(tab).element_handle()
    card(tab).locator("textarea").press("Control+End")
    tab.keyboard.type("kind: ")
    held[0].continue_()
    old_card.wait_for_element_state("hidden")
    tab.keyboard.type("dark")
    press(tab, "Keep")
    assert (cases(workspace)["a"].input, cases(workspace)["a"].kind) == ("Pears", "dark")


def test_the_suites_labels_are_offered_and_another_must_be_meant(workspace, address, tab):
    classifier(workspace)
    tab.goto(address)
    assert card(tab).locator("option").evaluate_all("all => all.map(one => one.value)") == ["refund", "swap"]
    tab.keyboard.type("lrefnud")
    press(tab, "Keep")
    expect(tab.locator("#trouble")).to_contain_text('Did you mean "refund"?')
    tab.fill("[name=label]:visible", "complaint")
    tab.get_by_label("A new label").check()
    press(tab, "Keep")
    assert cases(workspace, "intents")["x"].expect.label == "complaint"


def test_a_slip_in_one_suite_stops_only_its_own_candidates(workspace, address, tab):
    classifier(workspace)
    workspace.write("proctor.toml", workspace.read("proctor.toml") + '[agents.other]\nentry = "bot:answer"\n')
    workspace.write("evals/orders.yaml", "agent: bot\n" + workspace.read("evals/orders.yaml"))
    workspace.write("evals/intents.yaml", "agent: bot\ncases:\n  - id: a\n   input: [")
    assert tab.goto(address).ok
    expect(card(tab).locator(".notice")).to_contain_text("evals/intents.yaml:4")
    tab.keyboard.press("ArrowRight")
    press(tab, "Keep")
    assert "Apples" in workspace.read("evals/orders.yaml")


def test_held_out_cases_are_not_named(workspace, address, tab):
    review.keep(Project(workspace.root), ["a"])
    workspace.replace("evals/orders.yaml", "cases:", "held_out: 0.99\ncases:")
    offer(workspace, "twin", "Where is order 7", DAY)
    page = tab.goto(address).text()
    assert "duplicate of a held-out case" in page
    assert "orders/late" not in page
    assert "Apples" not in page


def test_the_notice_covers_no_button_in_a_low_window(workspace, address, tab):
    offer(workspace, "a", "Apples", {"calls": [f"no_tool_{n}" for n in range(20)]})
    tab.set_viewport_size({"width": 1000, "height": 620})
    tab.goto(address)
    tab.keyboard.press("k")
    expect(tab.locator("#trouble")).to_be_in_viewport(ratio=1)
    notice, button = tab.locator("#trouble").bounding_box(), tab.get_by_role("button", name="Drop").bounding_box()
    assert notice["y"] + notice["height"] <= button["y"] <= 620 - button["height"]

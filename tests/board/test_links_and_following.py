"""In a real browser: a link opens exactly its case or trial, and open pages keep up with the project."""

import re

import pytest
from playwright.sync_api import expect

from proctor.board.addresses import run_page
from tests.board.endings import stalled_run
from tests.board.records import case, catalog_of, run, suite
from tests.board.serving import serving

pytestmark = pytest.mark.slow

expect.set_options(timeout=20_000)


def test_a_case_without_transcripts_opens_by_its_link(workspace, tab, opened):
    recorded = run(0, suite(case("0", "track-11", status="failed"), case("11", "track-1"), case("1", "a+b &c#d")))
    catalog_of(workspace, recorded)
    page = opened(workspace, transcripts=False) + run_page(recorded.id)
    title, drawer = tab.locator("#drawer-title"), tab.locator("#drawer")
    tab.goto(f"{page}#case=orders/track-1")
    expect(title).to_have_text("orders/track-1")
    expect(drawer).to_contain_text("Trials passed: 2/2")
    tab.keyboard.press("Escape")
    tab.get_by_role("link", name="a+b &c#d").click()
    tab.reload()
    expect(title).to_have_text("orders/a+b &c#d")
    tab.go_back()
    expect(drawer).to_be_hidden()
    tab.goto(f"{page}#case=orders/track")
    expect(drawer).to_contain_text("This run has no such case")


def test_a_link_that_is_followed_while_the_drawer_closes_keeps_its_address(workspace, tab, opened):
    recorded = run(0, suite(case("1", "first"), case("1", "second")))
    catalog_of(workspace, recorded)
    tab.goto(f"{opened(workspace, transcripts=False)}{run_page(recorded.id)}#case=orders/first")
    expect(tab.locator("#drawer")).to_be_visible()
    # pushState sends no event, so the page hears that the drawer closed before it hears of the new address.
    address = tab.evaluate("""() => new Promise((resolve) => {
        drawer.addEventListener("close", () => resolve(location.hash));
        drawer.close();
        history.pushState(null, "", "#case=orders/second");
    })""")
    assert address == "#case=orders/second"


def test_a_trial_opens_by_its_link_in_another_tab_and_after_back_and_reload(workspace, tab, other_tab, opened):
    workspace.agent("def answer(input, context):\n    return f'fine in {context.trial}.'")
    workspace.write("evals/s.yaml", [{"id": "a", "input": "?", "expect": {"contains": ["fine"]}}])
    workspace.commit()
    workspace.replace("bot.py", "fine", "poor")
    gate = workspace.reported("gate", "--runs", 22).json["id"]
    page, shown = opened(workspace) + run_page(gate), ".trial[open] dd.assistant"
    tab.goto(f"{page}#case=s/a")
    tab.locator("[data-trial=base-2]").get_by_role("link").click()
    expect(tab.locator(shown)).to_have_text("fine in 2.")
    tab.get_by_role("button", name="More trials").click()
    tab.locator("[data-trial='22']").get_by_role("link").dblclick()
    expect(tab.locator(shown)).to_have_text("poor in 22.")
    other_tab.goto(tab.url)
    expect(other_tab.locator(shown)).to_have_text("poor in 22.")
    expect(other_tab.locator(shown)).to_be_in_viewport()
    tab.go_back()
    expect(tab.locator(shown)).to_have_text("fine in 2.")
    tab.reload()
    expect(tab.locator(shown)).to_have_text("fine in 2.")
    tab.goto(f"{page}#case=s/a&trial=99")
    expect(tab.locator("#drawer")).to_contain_text("This case has no trial 99")


def test_two_open_tabs_follow_a_run_that_is_killed_and_then_resumed(workspace, fake, tab, other_tab):
    with serving(workspace) as address:
        tab.goto(address)
        with stalled_run(workspace, fake, 3, "run", "--runs", 1):
            expect(tab.locator(".notice.running")).to_contain_text("3 of 6 trials ended")
            other_tab.goto(address + "runs.html")
            other_tab.locator("tbody a").click()
            expect(other_tab.locator("main .badge")).to_have_text("running")
        expect(tab.locator(".notice.did-not-end")).to_contain_text("3 of 6 trials ended")
        expect(other_tab.locator("main")).to_contain_text("proctor run --resume")
        assert workspace.finish("run", "--resume").code == 0
        expect(tab.locator("h1")).to_have_text("6 cases passed")
        expect(tab.locator("main")).not_to_contain_text("did not end")
        expect(other_tab.locator("#rows tr")).to_have_count(6)


def test_a_page_that_is_in_use_says_that_it_is_out_of_date_and_keeps_the_search(workspace, tab):
    catalog_of(workspace, run(0))
    with serving(workspace) as address:
        tab.goto(address + "runs.html")
        tab.get_by_role("searchbox").fill("orders")
        with tab.expect_response(lambda response: response.request.method == "HEAD"):
            pass
        expect(tab.locator("#stale")).to_be_hidden()
        catalog_of(workspace, run(1))
        expect(tab.locator("#stale")).to_be_visible()
        expect(tab.get_by_role("searchbox")).to_have_value("orders")
        tab.get_by_role("button", name="Reload").click()
        expect(tab.locator("h2")).to_have_text("2 runs")


def test_two_runs_of_one_second_differ_in_the_picker(workspace, tab):
    catalog_of(workspace, run(0), run(0.000001))
    with serving(workspace) as address:
        tab.goto(address + "compare.html")
        expect(tab.locator("[name=first] option")).to_have_text([re.compile("00:00:00")] * 2)
        assert len(set(tab.locator("[name=first] option").all_text_contents())) == 2

from playwright.sync_api import expect

from tests.board.serving import serving

expect.set_options(timeout=20_000)


def test_from_the_overview_to_why_a_case_failed(shop, tab, opened):
    tab.goto(opened(shop) + "index.html")
    expect(tab.locator("#summary")).to_contain_text("orders is failing")
    tab.get_by_role("link", name="orders", exact=True).click()
    expect(tab.locator("[data-change=prompt] .mark")).to_have_count(2)
    expect(tab.locator(".scores .line")).to_have_count(3)
    row = tab.locator(".grid tr", has_text="where-is-1184")
    expect(row).to_contain_text("newly broken")
    row.locator(".cell").last.click()
    wrong = tab.locator(".trial[open] .calls tr.fail td")
    expect(wrong).to_contain_text(['track_parcel {"order_id": 1184}', 'track_parcel {"order_id": 118}'])
    expect(tab.locator(".trial[open] .talk")).to_contain_text("Where is order 1184?")
    tab.keyboard.press("j")
    expect(tab.locator(".trial[open] .talk")).to_contain_text("Where is order 1192?")
    tab.keyboard.press("Escape")

    tab.get_by_role("button", name="Regressed").click()
    expect(tab.locator("#rows .name")).to_have_text(["orders/where-is-1184", "orders/where-is-1192"])
    tab.get_by_role("button", name="All").click()
    tab.select_option("#suite", label="safety")
    expect(tab.locator("#rows tr")).to_have_count(6)
    tab.select_option("#suite", "")
    tab.fill("#search", "NOT MET 1183")
    tab.locator("#rows .name").click()
    expect(tab.locator(".trial[open] .said").first).to_contain_text("not met Offers further help")


def test_a_red_gate_has_its_evidence_and_a_trial_of_each_side(workspace, tab, opened):
    source = """
        def answer(text):
            call = {"id": "1", "function": {"name": "find", "arguments": "{}"}}
            return [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "1", "content": "due on Tuesday"},
                {"role": "assistant", "content": "It is due on Tuesday"},
            ]
    """
    workspace.agent(source)
    workspace.write("evals/s.yaml", [{"id": "late", "input": "When?", "expect": {"contains": ["Tuesday"]}}])
    workspace.commit()
    workspace.replace("bot.py", "Tuesday", "<img src=x>")
    run_id = workspace.reported("gate").json["id"]
    tab.goto(f"{opened(workspace)}runs/{run_id}.html")
    expect(tab.locator(".diff pre")).to_have_text(["- due on Tuesday", "+ due on <img src=x>"])
    tab.locator("#rows .name").click()
    expect(tab.locator(".sides tr", has_text="Call").locator("mark")).to_have_count(0)
    expect(tab.locator(".sides tr", has_text="Assistant").locator("mark")).to_have_text(["Tuesday", "<img src=x>"])
    expect(tab.locator(".pair")).to_contain_text("not by itself a cause")


def test_text_stays_text_and_many_trials_come_in_pages(workspace, tab, opened):
    text = "<img src=x onerror=alert(1)>\"'><script>alert(1)<\\script> &amp; é 100%"
    workspace.agent(f"def answer(input):\n    return {text!r} + '</script><!--'")
    case = {"id": text, "input": text, "kind": "</script><img src=x>", "expect": {"contains": ["nothing"]}}
    workspace.write("evals/odd.json", {"cases": [case]})
    assert workspace.proctor("run", "--runs", 21, "--record").code == 1
    tab.goto(opened(workspace) + "index.html")
    tab.get_by_role("link", name="odd", exact=True).click()
    expect(tab.locator(".grid td").first).to_have_text(text)
    tab.locator("a.cell").click()
    expect(tab.locator(".trial[open] dd.assistant")).to_have_text(text + "</script><!--")
    expect(tab.locator("#rows .tag")).to_have_text(case["kind"])
    assert tab.locator("main img").count() == 0
    tab.get_by_role("button", name="More trials").click()
    expect(tab.locator(".trial summary b")).to_have_text(["Trial 21"])


def test_transcripts_load_only_when_a_case_is_opened(shop, tab, opened):
    asked = []
    tab.on("request", lambda sent: "/trials/" in sent.url and asked.append(sent.url))
    tab.goto(f"{opened(shop)}runs/{shop.runs[-1]['id']}.html")
    assert asked == [] and "Where is order" not in tab.content()
    tab.locator("#rows .name").first.click()
    expect(tab.locator(".trial[open]")).to_be_visible()
    assert len(asked) == 1


def test_every_page_fits_a_phone_and_the_theme_is_remembered(shop, tab):
    tab.set_viewport_size({"width": 360, "height": 700})
    background = "() => getComputedStyle(document.body).backgroundColor"
    with serving(shop) as address:
        tab.goto(address)
        light = tab.evaluate(background)
        tab.click("#theme")
        links = tab.eval_on_selector_all("nav a, .suites tr:first-child a", "links => links.map(link => link.href)")
        for link in [*links, f"{address}compare.html"]:
            assert tab.goto(link).ok
            assert tab.evaluate("() => document.documentElement.scrollWidth") <= 360, link
        tab.select_option("[name=first]", shop.runs[0]["id"])
        tab.get_by_role("button", name="Compare").click()
        expect(tab.locator("main")).to_contain_text("+ Track the parcel every time.")
        assert tab.evaluate("() => document.documentElement.scrollWidth") <= 360
        assert tab.evaluate(background) != light

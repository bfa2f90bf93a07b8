"""What the terminal, the JSON and the scoreboard show of an audit, and what they keep back."""

import json
from urllib.request import urlopen

import pytest

from proctor import api
from tests.audit.suites import audit, case, run
from tests.board.serving import serving

CASES = [case(f"case-{letter}", f"Email {n}", max_steps=5) for n, letter in enumerate("abcdefgh", 7001)]


def exported(shop, *options):
    assert shop.proctor("board", "--out", shop.root / "site", *options).code == 0
    return shop.read("site/audit.html")


def held_out(shop):
    return [item.case.id for item in api.open_project(shop.root).selections.values() if item.held_out]


@pytest.fixture
def audited(shop):
    shop.write("evals/orders.yaml", {"cases": CASES})
    run(shop, "--runs", 1)
    audit(shop)
    return shop


def test_a_held_out_case_is_counted_and_named_only_on_request(audited):
    audited.write("evals/orders.yaml", {"cases": CASES, "held_out": 0.5})
    hidden, result = held_out(audited), audit(audited)
    assert 0 < len(hidden) == result.json["held_out"]["pass_with_no_work"] < len(CASES)
    assert "8 of 8 cases pass with no work" in result.text
    assert [name for name in hidden if name in result.text + json.dumps(result.json)] == []
    assert len(audit(audited, "--held-out").json["pass_with_no_work"]) == len(CASES)
    assert [name for name in hidden if name in audited.read(".proctor/audit.json")] == []


def test_the_board_hides_a_case_that_has_been_held_out_since(audited):
    audited.write("evals/orders.yaml", {"cases": CASES, "held_out": 0.5})
    page = exported(audited, "--transcripts")
    assert {one["id"] for one in CASES if one["id"] not in page} == set(held_out(audited))


def test_an_export_quotes_no_transcript_unless_asked(audited):
    page = exported(audited)
    assert "orders/case-a" in page
    assert "a call to send_email repeated" in page
    assert [text for text in ("ann@example.com", "Dear Ann", "7001") if text in page] == []
    assert "ann@example.com" in exported(audited, "--transcripts")


def test_an_export_names_no_tool_that_only_a_transcript_has(audited):
    audited.replace("proctor.toml", 'tools = "bot:TOOLS"', "")
    assert "send_email" in audit(audited).text
    assert "send_email" not in exported(audited)


def test_the_served_page_follows_the_last_audit_and_says_when_it_is_out_of_date(shop):
    shop.write("evals/orders.yaml", [case("greeting", "Hi", calls=[])])
    with serving(shop) as address:

        def page():
            return urlopen(f"{address}audit.html").read().decode()

        assert "No audit yet" in page()
        audit(shop)
        assert "orders/greeting" in page()
        assert "edited or deleted since" not in page()
        shop.write("evals/orders.yaml", [case("greeting", "Hi", contains=["Hello"])])
        assert "1 case on this page has been edited or deleted since" in page()
        shop.write(".proctor/audit.json", "{")
        assert "The last audit could not be read" in page()


def test_what_an_agent_wrote_stays_text_and_a_secret_stays_out(shop, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "k9Xq27TzLm41PwRv83Yd")
    shop.replace("bot.py", '"ann@example.com"', '"<script>x</script>\\x1b[2J"')
    shop.replace("bot.py", "Dear Ann", "k9Xq27TzLm41PwRv83Yd")
    shop.write("evals/orders.yaml", [case("mail", "Email 1182", max_steps=5)])
    run(shop, "--runs", 1)
    result, page = audit(shop), exported(shop, "--transcripts")
    assert "<script>x" in result.text
    assert "\x1b" not in result.text
    assert "&lt;script&gt;x" in page
    assert "<script>x" not in page
    assert "k9Xq27" not in result.text + page + shop.read(".proctor/audit.json")

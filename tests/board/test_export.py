import re

import msgspec

from proctor.calibration.label_sheet import JudgedReply
from proctor.calibration.labels import Judgement, write_judgements, write_sheet
from proctor.results.run import JudgePolicy
from tests.board.exporting import exported
from tests.board.records import catalog_of, run, suite


def disagree(workspace, case):
    reply = JudgedReply(
        case=case, input="asked-this", reply="replied-that", criteria=["x"], score=0, by="model", note="noted"
    )
    write_sheet(workspace.root, [reply])
    write_judgements(workspace.root, JudgePolicy(2, "hash", "p:j"), {reply.id: Judgement(1, "judge-said")}, [])


def test_transcripts_and_reasons_are_in_an_export_only_when_asked_for(shop):
    disagree(shop, "orders/where-is-1184")
    quotes = ["Where is order", "arrives on", "order_id was", "The reply does", "replied-that", "judge-said", "noted"]
    everything = "".join(exported(shop, "--transcripts").values())
    assert [quote for quote in quotes if quote not in everything] == []
    # Into the same folder, so the first export's transcripts must go.
    plain = exported(shop)
    assert [quote for quote in [*quotes, str(shop.root)] if quote in "".join(plain.values())] == []
    assert "label 0.00, judge 1.00" in plain["judge.html"] and "label.html" not in plain


def test_why_a_trial_errored_is_left_out_too(workspace):
    workspace.agent("def answer(input, context):\n    return f'private-{context.trial}'")
    workspace.write("evals/_files/own.py", "def check(t):\n    return t.answer.endswith('1') or int(t.answer)")
    workspace.write("evals/a.yaml", {"cases": [{"id": "a", "input": "?", "expect": {"functions": ["own:check"]}}]})
    assert workspace.proctor("run").code == 3
    assert "private-2" in "".join(exported(workspace, "--transcripts").values())
    assert "private-2" not in "".join(exported(workspace).values())


def test_held_out_cases_are_never_named(shop):
    held_out = [case for case in shop.runs[-1]["suites"][0]["cases"] if case.get("held_out")]
    disagree(shop, held_out[0]["key"])
    everything = "".join(exported(shop, "--transcripts").values())
    assert [case["id"] for case in held_out if case["id"] in everything] == []
    assert "replied-that" not in everything and "held-out case" in everything


def test_every_link_leads_to_a_file_and_none_to_the_network(shop):
    assert shop.proctor("sweep", "refunds", "--runs", 1).code == 0
    shop.proctor("run", "orders", "--smoke")
    out, files = shop.root.parent / "out", exported(shop)
    links = {
        (out / name).parent / link.partition("#")[0]
        for name, text in files.items()
        for link in re.findall(r'(?:href|src)="([^"#][^"]*)"', text)
    }
    assert len(links) > 40 and [link for link in links if not link.resolve().is_file()] == []


def test_a_comparison_has_the_regressed_cases_and_then_the_prompts_diff(shop):
    page = exported(shop)[f"compare/{shop.runs[-2]['id']}_{shop.runs[-1]['id']}.html"]
    places = [page.index(text) for text in ("Regressed", "where-is-1184", "- Answer in a sentence", "+ Be brief.")]
    assert places == sorted(places)


def test_a_damaged_file_is_named_on_the_page_and_in_the_terminal(shop):
    shop.write("evals/_history/broken.json", "{")
    result = shop.reported("board", "--out", shop.root.parent / "out")
    assert (result.code, result.json["runs"]) == (0, 6) and "evals/_history/broken.json" in result.text
    assert "evals/_history/broken.json" in shop.read("../out/index.html")


def test_names_from_a_history_file_cannot_choose_where_a_page_is_written(workspace):
    catalog_of(workspace)
    odd = run(0, suite(name="../../A"), suite(name="../../a"), id="../../../up")
    workspace.write("evals/_history/odd.json", msgspec.to_builtins(odd))
    files = exported(workspace)
    assert sum(name.startswith("suites/") for name in files) == 2
    assert {path.name for path in workspace.root.parent.iterdir()} == {"project", "out"}


def test_someone_elses_files_are_never_replaced(workspace):
    catalog_of(workspace)
    workspace.write("../out/CNAME", "kept")
    exported(workspace)
    assert exported(workspace)["index.html"] and workspace.read("../out/CNAME") == "kept"
    workspace.write("site/index.html", "mine")
    result = workspace.proctor("board", "--out", workspace.root / "site")
    assert result.code == 2
    assert workspace.read("site/index.html") == "mine"
    assert workspace.proctor("board", "--out", workspace.root / "evals/board").code == 2


def test_an_empty_board_says_what_to_run(workspace):
    catalog_of(workspace)
    files = exported(workspace)
    hints = {"index": "run --record", "runs": "run", "compare": "run", "models": "sweep", "judge": "calibrate"}
    assert [page for page, hint in hints.items() if f"<pre>proctor {hint}" not in files[f"{page}.html"]] == []


ODD_AGENT = """
    from proctor.errors import TrialError
    from proctor import Message, ToolCall, Transcript

    TOOLS = ["send"]

    def answer(input):
        if input == "crash":
            raise KeyError("no such order")
        if input == "down":
            raise TrialError("the provider is down")
        calls = [ToolCall("send", malformed="{oops"), ToolCall("send", {"to": "me"}, "denied", failed=True)]
        return Transcript([Message("assistant", calls=calls), Message("assistant", "spam")], output={"label": "spam"})
"""


def test_crashes_outages_conversations_and_classifiers_all_show(workspace):
    workspace.agent(ODD_AGENT, 'tools = "bot:TOOLS"')
    turns = [{"input": "Send it", "expect": {"never_calls": ["send"]}}, {"input": "Yes", "expect": {"calls": ["send"]}}]
    cases = [{"id": "talk", "turns": turns}, {"id": "crash", "input": "crash", "expect": {"contains": ["x"]}}]
    workspace.write("evals/odd.yaml", {"cases": cases})
    workspace.write("evals/down.yaml", {"cases": [{"id": "a", "input": "down", "expect": {"contains": ["x"]}}]})
    labelled = [{"id": label, "input": label, "expect": {"label": label}} for label in ("spam", "ham")]
    workspace.write("evals/inbox.yaml", {"cases": labelled})
    for arguments in (["--shard", "1/2"], ["--only", "talk"], [], ["down"]):
        assert workspace.proctor("run", *arguments).code in (1, 3)
    nothing_ran = msgspec.structs.replace(run(0, verdict="not-needed"), suites=[])
    workspace.write("evals/_history/quiet.json", msgspec.to_builtins(nothing_ran))
    workspace.write("evals/_labels/bad.yaml", "format: 1\nreplies: [{private-words: 1}]")
    everything = "".join(exported(workspace, "--transcripts").values())
    shown = ["Traceback", "the provider is down", "malformed", "Tool calls in turn 2", "Labels in inbox", "shard 1/2"]
    shown += ["down could not be measured", "no scored case in common", "Nothing that this lane", "private-words"]
    assert [text for text in shown if text not in everything] == []
    judge = exported(workspace)["judge.html"]
    assert "evals/_labels/bad.yaml" in judge and "private-words" not in judge


def test_the_models_page_has_the_failovers(shop):
    assert '<td class="tight">rules:large</td>' in exported(shop)["models.html"].partition("Failovers")[2]


def test_an_export_in_the_repository_hides_only_its_own_files_from_git(shop):
    shop.commit()
    assert shop.proctor("board", "--out", shop.root / "site", "--transcripts").code == 0
    assert not shop.reported("run", "safety", "--runs", 1).json["dirty"]
    shop.write("site/CNAME", "mine")
    assert shop.git("status", "--short", "--untracked-files=all") == "?? site/CNAME"

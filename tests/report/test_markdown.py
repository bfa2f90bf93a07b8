import re
from datetime import UTC, datetime, timedelta

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from proctor.ci.github.annotations import annotations
from proctor.report import markdown, terminal
from proctor.results.contrast import Contrast, Habit, Share, ToldDiff
from proctor.results.findings import Finding
from proctor.results.run import CaseResult, Comparison, Run, SuiteResult, Tally, TrialCounts
from tests.ci.lane_project import LEAKY, branch_off, lay_out, pull_request

NOW = datetime(2027, 1, 4, tzinfo=UTC)
PIECES = [
    "@octocat", "`", "```", "\n", "\r", " ", "|", "\\", "/close", "<b>", "</details>", "<!--", "![x](http://x.test)",
    "www.x.test", "#12", "**", "_", "::error::x", "##[error]", "&#64;", "\u2028", "a", ".", ":tada:", "$", "%0A", ",",
]  # fmt: skip
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


def failed_run(text="never called find_order", count=1, suites=1, name="orders"):
    def case(number):
        key = f"{name}/case-{number}"
        where = {"file": f"evals/{name}.yaml", "line": number + 1}
        return CaseResult(key, 0.0, 7, "regressed", key, "h", 0, "0", baseline=Tally(5, 5), reason=text, **where)

    cases = [case(number) for number in range(count)]
    results = [SuiteResult(name, 0.91, 0.06, {}, TrialCounts(35, 12), cases, baseline_mean=0.97)] * suites
    keys = [case.key for case in cases]
    return Run(
        id="1",
        command="gate",
        verdict="fail",
        started=NOW,
        lane="pull-request",
        agent_calls=47,
        comparison=Comparison(base="b" * 40, recorded=NOW - timedelta(2)),
        findings=[Finding("note", "info", text), Finding("regressed", "fail", "regressed", keys)],
        suites=results,
    )


def test_the_verdict_comes_first_then_reasons_the_commands_scores_and_cost():
    text = markdown.render(failed_run(), "apps/bot/")
    parts = ["FAIL", "1 case regressed", "5/5 → 0/7: `never called find_order`"]
    parts += ["proctor -C apps/bot gate --lane pull-request --base bbbbbbbbbbbb", "proctor -C apps/bot why"]
    parts += ["proctor -C apps/bot show orders/case-0 --base", "2 days old", "0.91 ±0.06 | 0.97", "47 trials"]
    assert re.search(".*".join(map(re.escape, parts)), text, re.DOTALL)


def test_ten_thousand_failures_fit_in_a_comment_and_keep_its_ending():
    run = failed_run("😀" * 2000, count=10_000, suites=3)
    run.findings *= 40
    text = markdown.render(run)
    assert len(text.encode()) < 60_000
    assert "10,000 cases regressed" in text
    assert "proctor show" in text
    assert len(list(annotations(run))) == 10


@given(hostile)
@example("\n".join(PIECES))
def test_model_text_stays_text(text):
    run = failed_run(text, name=text)
    report = markdown.render(run)
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(report)
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} <= {"text", "code_inline"}
    assert not [block for block in blocks if block.type == "html_block"]
    assert sum(block.type == "td_open" for block in blocks) == 7
    assert not re.search(r"[@#<\\]|www|:tada:", "".join(token.content for token in inline if token.type == "text"))
    assert not re.search(r"^\s*(/|::)|##\[", report, re.MULTILINE)
    [line] = annotations(run)
    assert re.fullmatch(r"::error file=[^,:]+,line=1,title=[^,:]+::[^\r\n]*", line)
    assert "##[" not in line


@given(hostile)
@example("\n".join(PIECES))
def test_the_evidence_stays_text(text):
    run = failed_run()
    lines = [f"- {line}" for line in text.split("\n")]
    habit, diff = Habit(f"call {text}", Share(6, 6), Share(0, 7)), ToldDiff("tool", text, text, lines)
    run.contrasts = [Contrast("regressed", list(run.cases), 1, "differently", habits=[habit], diffs=[diff])]
    report = markdown.render(run)
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(report)
    inline = [token for block in blocks for token in block.children or ()]
    assert [block.info for block in blocks if block.type in ("fence", "html_block")] == ["diff", "sh"]
    assert {token.type for token in inline} <= {"text", "code_inline"}
    assert not re.search(r"[@#<\\]|www|:tada:", "".join(token.content for token in inline if token.type == "text"))
    assert not re.search(r"^\s*(/|::)|##\[", report, re.MULTILINE)
    assert not re.search(r"^\s*::|##\[|\r", terminal.render(run, 40), re.MULTILINE)


def test_in_actions_the_gate_annotates_writes_a_summary_and_mutes_the_agent(workspace, monkeypatch):
    branch_off(lay_out(workspace))
    workspace.write("prompt.md", LEAKY)
    workspace.write(
        "bot.py", "import os\nprint('::error::forged')\nos.write(2, b'::error::raw\\n')\n" + workspace.read("bot.py")
    )
    workspace.commit()
    summary = workspace.root.parent / "summary.md"
    pull_request(monkeypatch, workspace, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=summary)
    log = workspace.finish("gate", "--lane", "pull-request", stderr=None).text
    obeyed = re.sub(r"::stop-commands::(\w+)\n.*forged.*raw.*\n::\1::\n", "", log, flags=re.DOTALL)
    [command] = [line for line in obeyed.splitlines() if line.startswith("::")]
    assert command.startswith("::error file=evals/safety.yaml,line=2,")
    assert "FAIL" in summary.read_text(encoding="utf-8")

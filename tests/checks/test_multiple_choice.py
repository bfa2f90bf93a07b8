"""Option order, and precision and recall."""

import pytest

from proctor import api
from proctor.checks.multiple_choice import orders, score_choices
from proctor.transcripts.transcript import Message, Transcript
from tests.agents.shops import run_cases

CITIES = ["Paris", "Rome", "Oslo"]


@pytest.mark.parametrize("count", range(3, 27))
def test_three_orders_put_every_option_in_three_places(count):
    options = [str(number) for number in range(count)]
    assert all(len({order.index(option) for order in orders(options)}) == 3 for option in options)


@pytest.mark.parametrize(
    ("form", "right"),
    [
        ("{letter}", True),
        ("({letter})", True),
        ("paris.", True),
        ("**{letter}.** Paris", True),
        ("The answer is {letter}.", True),
        ("Answer: Paris", True),
        ("ANSWER: ${letter}$", True),
        (r"\boxed{{{letter}}}", True),
        (r"The final answer is $\boxed{{\text{{({letter}) Paris}}}}$.", True),
        ("It is on the Seine.\n\\[\n\\boxed{{\\textbf{{{letter}}}}}\n\\]", True),
        (r"It is on the Seine, which leaves \(\boxed{{{letter}}}\).", True),
        ("Not Rome, nor Oslo.\nANSWER: {letter}", True),
        ("A. is a city\nB. is a city\nC. is a city\n\n**{letter}**\n", True),
        ("It is on the Seine. Therefore, the answer is {letter}.", True),
        ("It is on the Seine. Answer: {letter}. Paris", True),
        ("Answer: Rome\nNo, that is on the Tiber.\n### Final answer: Paris", True),
        ("Answer: Paris\nNo, that is on the Seine.\nAnswer: Rome", False),
        ("Rome\nOslo\nParis", False),
        ("A. Rome\nB. Oslo\n{letter}. Paris", False),
        ("Either will do.\nAnswer: {letter} or Z", False),
        (r"\boxed{{Rome}} or \boxed{{Paris}}", False),
        ("I doubt that the answer is {letter}.", False),
        ("", False),
        ("{letter}. Rome", False),
        ("Not Paris", False),
        ("Z", False),
    ],
)
def test_an_option_is_chosen_by_its_letter_its_text_or_both(form, right):
    answers = [form.format(letter="ABC"[order.index("Paris")]) for order in orders(CITIES)]
    score, _ = score_choices("Paris", CITIES, [Transcript([Message("assistant", text)]) for text in answers])
    assert score.value == right


@pytest.mark.parametrize(
    ("options", "answer", "right"),
    [
        (["$5", "$10"], "It is the cheaper.\nAnswer: $5", True),
        ([r"$\frac{1}{2}$", r"$\frac{1}{3}$"], r"So we get $\boxed{\frac{1}{2}}$", True),
        (["US", "us"], "US", True),
        (["US", "us"], "us", False),
        (["5", "-5"], "Answer: -5", False),
        (["5", "-5"], "5", True),
    ],
)
def test_options_that_look_alike_or_like_latex_are_told_apart(options, answer, right):
    score, _ = score_choices(options[0], options, [Transcript([Message("assistant", answer)])] * 2)
    assert score.value == right


def test_an_agent_that_favours_a_position_is_neither_right_nor_consistent(workspace):
    workspace.agent("def answer(input, context): return 'x' if context.messages else input.split('?')[0]")
    case = {"options": CITIES, "expect": {"label": "Paris"}}
    trials = run_cases(workspace, **{says: {"input": f"{says}?", **case} for says in ("A", "Paris", "Rome")})
    scores = {id: {check.check: round(check.score, 2) for check in trial.checks} for id, trial in trials.items()}
    assert scores == {
        "A": {"label": 0.33, "consistent": 0},
        "Paris": {"label": 1, "consistent": 1},
        "Rome": {"label": 0, "consistent": 1},
    }


@pytest.mark.parametrize(("floor", "verdict"), [(0.8, "pass"), (0.9, "fail")])
def test_a_classifier_is_held_to_its_floors_and_not_to_each_item(workspace, floor, verdict):
    workspace.agent("def answer(input): return input")
    items = [("spam", "spam")] * 8 + [("ham", "ham")] * 10 + [("spam", "ham")] * 2
    cases = [{"id": f"i{n}", "input": says, "expect": {"label": label}} for n, (says, label) in enumerate(items)]
    workspace.write("evals/main.yaml", {"min_precision": {"spam": floor}, "cases": cases})
    run = api.run(workspace.root, runs=1)
    labels = run.suites[0].labels
    assert labels.precision == {"ham": 1, "spam": 0.8}
    assert labels.recall == {"ham": 10 / 12, "spam": 1}
    assert labels.confusion == {"ham": {"ham": 10, "spam": 2}, "spam": {"spam": 8}}
    assert run.verdict == verdict


def test_with_many_labels_each_report_lists_the_commonest_confusions_first(workspace):
    workspace.agent("def answer(input): return input")
    items = [(f"t{n}", f"t{n}") for n in range(40)] + [("t2", "t1")] + [("t9", "t8")] * 3
    cases = [{"id": f"i{n}", "input": says, "expect": {"label": label}} for n, (says, label) in enumerate(items)]
    workspace.write("evals/main.yaml", {"min_recall": 0.1, "cases": cases})
    text = workspace.proctor("run", "--runs", "1", "--report", workspace.root / "report.md").text
    assert "taken for trials t8 t9 3 t1 t2 1" in " ".join(text.split())
    assert "`t8` was taken for `t9` in 3 trials\n  - `t1` was taken for `t2` in 1 trial" in workspace.read("report.md")
    workspace.proctor("board", "--out", workspace.root / "site")
    pages = "".join(page.read_text() for page in (workspace.root / "site").rglob("*.html"))
    assert "<td>t8</td><td>t9</td><td>3</td></tr><tr><td>t1</td>" in pages

from collections import Counter

import pytest

from proctor.calibration.labels import Labels
from tests.calibration.judged_project import by_the_word, edit_sheets, write_cases, write_project
from tests.fake_provider import Fail, FakeProvider, verdicts

TWENTY = [f"ask good {n}" for n in range(14)] + [f"refuse bad {n}" for n in range(6)]


@pytest.fixture
def fake():
    with FakeProvider(by_the_word) as fake:
        yield fake


def as_the_judge(reply):
    return int("good" in reply)


def waiting(workspace):
    return list(Labels(workspace.root).waiting().values())


def calibrated(workspace, fake, config=""):
    write_project(workspace, fake, TWENTY, config)
    assert workspace.proctor("calibrate", "--collect", 20).code == 0
    edit_sheets(workspace, as_the_judge)


def test_collecting_takes_the_kinds_in_turn_and_shows_nothing_of_the_judges(workspace, fake):
    write_project(workspace, fake, [*TWENTY, "rare good"])
    workspace.proctor("run")
    calls = len(fake.requests)
    result = workspace.reported("calibrate", "--collect", 7)
    assert Counter(reply.kind for reply in waiting(workspace)) == {"ask": 3, "refuse": 3, "rare": 1}
    assert len(fake.requests) == calls
    sheet = workspace.read(result.json["files"][0])
    assert "It does" not in sheet and sheet.count("  score: \n") == 7


def test_no_reply_is_collected_twice_and_a_shortfall_is_said(workspace, fake):
    write_project(workspace, fake, TWENTY[:5])
    results = [workspace.reported("calibrate", "--collect", 3) for _ in range(3)]
    assert [result.json["replies"] for result in results] == [3, 2, 0]
    assert "no other new reply" in results[1].text
    assert len(waiting(workspace)) == 5


def test_held_out_and_edited_cases_are_not_collected(workspace, fake):
    write_project(workspace, fake, TWENTY, held_out=0.5)
    held_out = {case["key"] for case in workspace.reported("run").cases.values() if case.get("held_out")}
    workspace.replace("evals/chat.yaml", "Is good", "Is fine")
    workspace.proctor("calibrate", "--collect", 20)
    assert {reply.criteria[0] for reply in waiting(workspace)} == {"Is fine"}
    assert len(waiting(workspace)) == 20 - len(held_out) < 20
    assert held_out.isdisjoint(reply.case for reply in waiting(workspace))


def test_each_judged_turn_is_a_reply_with_its_own_criteria(workspace, fake):
    write_project(workspace, fake, [])
    turns = [{"input": text, "expect": {"judge": [f"Says {text}"]}} for text in ("good", "bad")]
    workspace.write("evals/chat.yaml", {"cases": [{"id": "talk", "turns": turns}]})
    workspace.proctor("calibrate", "--collect", 5)
    assert {(reply.reply, *reply.criteria) for reply in waiting(workspace)} == {
        ("good", "Says good"),
        ("bad", "Says bad"),
    }


def test_the_report_ends_with_the_agreement_and_the_offset(workspace, fake):
    write_project(workspace, fake, TWENTY)
    workspace.proctor("calibrate", "--collect", 20)
    edit_sheets(workspace, lambda reply: 0 if reply.endswith("good 3") else as_the_judge(reply))
    result = workspace.reported("calibrate")
    assert result.code == 0
    assert result.text.splitlines()[-1] == "Agreement 19 of 20 (within 0.25); the judge's mean offset is +0.05"
    assert "chat/ask-good-3   human 0.00   judge 1.00\n      human: Read it\n      judge: met" in result.text
    assert result.json["calibrated"] is True
    assert result.json["wrongly_passed"]["of"] == 7


def test_labelling_in_the_terminal_is_blind_and_keeps_each_score(workspace, fake):
    write_project(workspace, fake, [f"ask good\x1b[2J {n}" for n in range(4)])
    workspace.proctor("calibrate", "--collect", 4)
    result = workspace.proctor("calibrate", "--label", "--name", "Ops", input="7\n0,5\nVague\ns\n1\n")
    labels = Labels(workspace.root).labelled().values()
    assert [(label.score, label.note, label.name) for label in labels] == [(0.5, "Vague", "Ops"), (1, None, "Ops")]
    assert "from 0 to 1, s or q" in result.text and "Labelled 2, and 2 left" in result.text
    assert "It does" not in result.text and "\x1b[2J" not in result.text


def test_a_second_person_labels_blind_and_the_report_compares_the_two(workspace, fake):
    write_project(workspace, fake, ["ask good", "ask bad"])
    workspace.proctor("calibrate", "--collect", 2)
    workspace.proctor("calibrate", "--label", "--name", "Ops", input="1\nMy reason\n1\n\n")
    second = workspace.proctor("calibrate", "--label", "--second", "--name", "Sales", input="0\n\n1\n\n")
    result = workspace.reported("calibrate")
    assert "My reason" not in second.text
    assert "Ops and Sales   1 of 2, 50%" in result.text
    assert "Ops: 1.00 My reason" in result.text
    assert result.json["n"] == 2


def test_replies_to_cases_that_were_held_out_later_count_and_are_not_shown(workspace, fake):
    write_project(workspace, fake, ["ask good", "tell good"])
    workspace.proctor("calibrate", "--collect", 2)
    workspace.proctor("calibrate", "--label", input="0\nIt said good\nq\n")
    write_cases(workspace, ["ask good", "tell good"], held_out=0.99)
    result = workspace.reported("calibrate")
    assert "a held-out case   human 0.00   judge 1.00" in result.text
    assert "good" not in result.text + str(result.json) + workspace.proctor("calibrate", "--label").text


def test_a_new_version_scores_the_labelled_replies_without_seeing_the_labels(workspace, fake):
    calibrated(workspace, fake)
    asked = {request.last for request in fake.requests}
    workspace.replace("proctor.toml", "local:judge", "local:other")
    fake.answer, fake.requests = verdicts(True), []
    result = workspace.reported("calibrate")
    assert {request.last for request in fake.requests} == asked
    assert result.json["agreed"] == 14
    assert result.json["calibrated"] is False
    workspace.proctor("calibrate")
    assert len(fake.requests) == 20


def test_a_judge_that_breaks_on_the_hard_replies_is_not_calibrated(workspace, fake):
    calibrated(workspace, fake)
    workspace.replace("proctor.toml", "local:judge", "local:other")
    fake.answer = lambda request: verdicts(True) if "good" in request.reply else "Hmm."
    result = workspace.reported("calibrate")
    assert result.code == 3
    assert result.json["unjudged"] == 6
    assert result.json["calibrated"] is False
    assert "unreadable" in result.text


def test_another_models_verdicts_do_not_calibrate_the_judge(workspace, fake):
    calibrated(workspace, fake)
    workspace.replace(
        "proctor.toml",
        '"local:judge"',
        '["local:down", "local:spare"]\n[judge]\nfailover = true\n[models]\nretries = 0',
    )
    fake.answer = lambda request: Fail(503) if request.body["model"] == "down" else by_the_word(request)
    result = workspace.proctor("calibrate")
    assert result.code == 3 and "scored none" in result.text


def test_only_a_calibrated_judge_may_be_hard_or_block_on_drift(workspace, fake):
    write_project(workspace, fake, TWENTY, '[gate]\ndrift = "block"\n')
    write_cases(workspace, TWENTY, {"hard": ["judge"]})
    result = workspace.proctor("run")
    assert result.code == 2 and not fake.requests
    assert 'drift = "block" needs a calibrated judge' in result.text and "only once it is calibrated" in result.text

    calibrated(workspace, fake)
    write_project(workspace, fake, TWENTY, '[gate]\ndrift = "block"\n')
    write_cases(workspace, TWENTY, {"hard": ["judge"]})
    assert workspace.proctor("run").code == 1
    workspace.replace("proctor.toml", "[gate]", "[judge]\nversion = 2\n[gate]")
    assert "has not scored 20 of the 20" in workspace.proctor("lint").text
    workspace.proctor("calibrate")
    assert workspace.proctor("lint").code == 0


def test_a_judge_that_passes_everything_may_not_block_and_its_misses_are_named_by_row(workspace, fake):
    write_project(workspace, fake, [])
    write_cases(workspace, ["ask good"], {"hard": ["judge"]})
    rows = "".join(f"q,good {n},Is good,{int(n >= 5)},person\n" for n in range(40))
    workspace.write("evals/_labels/ours.csv", f"input,reply,criteria,score,by\n{rows}")
    result = workspace.reported("calibrate")
    assert result.json["agreed"] == 35
    assert result.json["calibrated"] is False
    assert [pair["name"] for pair in result.json["disagreements"]] == [
        f"evals/_labels/ours.csv:{n}" for n in range(2, 7)
    ]
    refused = workspace.proctor("run")
    assert refused.code == 2 and "0 of the 5 labels short of full marks" in refused.text


def test_a_run_says_when_the_latest_labels_miss_the_bar(workspace, fake):
    calibrated(workspace, fake)
    assert workspace.reported("run").json["verdict"] == "pass"
    write_cases(workspace, [f"ask good again {n}" for n in range(5)])
    workspace.proctor("calibrate", "--collect", 5)
    edit_sheets(workspace, lambda reply: 0)
    result = workspace.reported("run")
    assert result.json["verdict"] == "warn" and "no longer calibrated" in result.text


def test_the_queue_has_the_disputed_the_lowest_and_three_at_random(workspace, fake):
    write_project(workspace, fake, ["ask good old", "ask good doubted"])
    workspace.proctor("calibrate", "--collect", 2)
    edit_sheets(workspace, lambda reply: "" if "doubted" in reply else 0)
    edit_sheets(workspace, lambda reply: 0, by="model")
    write_cases(workspace, ["ask good old", *(f"ask good {n}" for n in range(40)), *TWENTY[-4:]])
    workspace.write("bot.py", "def answer(text): return text + ' today'")
    workspace.proctor("run")
    assert workspace.reported("calibrate", "--queue").json["replies"] == 10
    queued = {reply.reply for reply in waiting(workspace)}
    assert queued >= {"ask good old today", "ask good doubted", *(f"{text} today" for text in TWENTY[-4:])}
    labels = Labels(workspace.root)
    assert labels.drawn.total() == 3 and labels.drawn.keys() <= labels.waiting().keys()


def test_enough_random_labels_correct_the_suites_score(workspace, fake):
    # The judge has half of each score, and people find it too kind by a half.
    write_project(workspace, fake, [])
    write_cases(workspace, [f"ask good {n}" for n in range(200)], {"max_seconds": 60})
    workspace.proctor("run", "--runs", 1)
    workspace.proctor("calibrate", "--queue")
    edit_sheets(workspace, lambda reply: 0.5)
    assert "corrected" not in workspace.reported("run", "--runs", 1).json["suites"][0]
    while len(Labels(workspace.root).drawn) < 10:
        workspace.proctor("calibrate", "--queue")
    edit_sheets(workspace, lambda reply: 0.5)
    result = workspace.reported("run", "--runs", 1)
    [suite] = result.json["suites"]
    assert suite["mean"] == 1
    assert suite["corrected"]["mean"] == 0.75
    assert "corrected for the judge's error" in result.text


def test_nothing_to_calibrate_is_a_setup_error(workspace, fake):
    write_project(workspace, fake, TWENTY[:2])
    assert workspace.proctor("calibrate").code == 2
    workspace.proctor("calibrate", "--collect", 2)
    result = workspace.proctor("calibrate")
    assert result.code == 2 and "--label" in result.text


def from_table(workspace, text, *more, human="Our Score"):
    return workspace.reported(
        "calibrate", "--from", workspace.write("scores.csv", text), "--human", human, "--judge", "judge", *more
    )


def test_a_table_needs_no_project(workspace):
    result = from_table(workspace, "id;Our Score;judge\na;1;0,75\nb;0;1\nc;0;FALSE\nd;1;1\ne;;1\nf;1;\n")
    assert result.code == 0
    assert [result.json[key] for key in ("n", "agreement", "offset", "waiting", "unjudged")] == [4, 0.75, 0.1875, 1, 1]
    assert result.json["kappa"] == pytest.approx(0.2)
    assert [pair["name"] for pair in result.json["disagreements"]] == ["b"]


def test_a_table_on_another_scale_must_say_so(workspace):
    table = "Our Score,judge\n1,1\n5,4\n5,2\n"
    refused = from_table(workspace, table)
    assert refused.code == 2 and "scores.csv:3" in refused.text
    assert from_table(workspace, table, "--scale", 1, 5).json["agreed"] == 2


@pytest.mark.parametrize(
    ("table", "human", "words"),
    [
        ("a,judge\n1,1\n", "b", 'no column "b"'),
        ("a,judge\n1,1\n", "Judge", "both sides"),
        ("id,a,judge\nx,1,0\nAverage,1,0\n", "a", "sums up"),
        ("a,judge\n", "a", "No row has both"),
        ("a,judge\n1,nan\n", "a", "cannot be read as a number"),
    ],
)
def test_a_table_that_measures_nothing_is_refused(workspace, table, human, words):
    result = from_table(workspace, table, human=human)
    assert result.code == 2 and words in result.text


@pytest.mark.parametrize("options", [["--by", "model"], ["--human", "a"], ["--collect", 1, "--queue"], ["--from", "f"]])
def test_an_option_that_would_do_nothing_is_refused(workspace, options):
    result = workspace.proctor("calibrate", *options)
    assert result.code == 2 and "Usage" in result.text

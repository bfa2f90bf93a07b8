from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from proctor.api import save_label
from proctor.calibration.between_people import between_people
from proctor.calibration.label_sheet import JudgedReply, parse_sheet, sheet_text, with_label
from proctor.calibration.labels import Judgement, Labels, write_judgements, write_sheet
from proctor.calibration.status import calibration_status
from proctor.cases import JudgeQuestion
from proctor.errors import Conflict, SetupError
from proctor.judge.prompt import write_question
from proctor.project.config import CalibrationSettings
from proctor.results.run import JudgePolicy
from proctor.transcripts.transcript import Message, ToolCall, Transcript

POLICY = JudgePolicy(1, "abc", "local:judge")
REPLY = JudgedReply(case="orders/late", input="Where?", reply="Tuesday.", criteria=["Gives the day"])
TEXT = st.text(st.characters(codec="utf-8")) | st.sampled_from(
    ["no", "010", "1e3", "null", "- a", "a: b\n", " a\n b", "x\n  score:\n  note:\n", "a\r\nb", "a\u2028b\n", "a\n\n\n"]
)


@settings(max_examples=150)
@given(TEXT, TEXT)
def test_any_text_survives_the_sheet_and_a_label(text, note):
    reply = JudgedReply(
        input=text, reply=text, criteria=[text], calls=[ToolCall("t", {"a": [text, 1.5]}, text)], by="person"
    )
    written = sheet_text([reply, reply])
    assert parse_sheet(written, "f") == [reply, reply]
    label = {"score": 0.5, "note": note, "by": "model", "name": note}
    assert parse_sheet(with_label(written, 0, label), "f") == [structs.replace(reply, **label), reply]


@pytest.mark.parametrize(
    "question",
    [
        JudgeQuestion(criteria=["Is kind"]),
        JudgeQuestion(rubric="correctness", reference="Monday", tool_calls=True),
        JudgeQuestion(rubric="faithfulness", sources=["A", "B"]),
    ],
)
@pytest.mark.parametrize("later", [[], [Message("user", "And then?"), Message("assistant", "Home.")]])
def test_a_collected_reply_asks_the_judge_what_the_run_asked(question, later):
    calls = [ToolCall("find", {"id": 7}, {"day": "Monday"}, id="c1"), ToolCall("pay", failed=True, malformed="{")]
    said = [Message("user", "Where?"), Message("assistant", "One moment.", calls), Message("assistant", "Monday.")]
    transcript = Transcript([*said, *later], output={"day": 1})
    [reply] = parse_sheet(sheet_text([JudgedReply.of(question, "Where?", transcript)]), "f")
    assert write_question(reply.question, reply.input, reply.transcript) == write_question(
        question, "Where?", transcript
    )


@pytest.mark.parametrize(
    "reply",
    [
        "- input: Where?  # ours\n  reply: Tuesday.\n  criteria: Gives the day\n",
        "- input: Where?  # ours\n  note: |\n    old\n\n  reply: Tuesday.\n  score:\n  criteria: [Gives the day]",
        "- {input: 'Where?', reply: Tuesday., criteria: [Gives the day]}  # ours\n",
    ],
)
def test_saving_a_label_keeps_what_people_wrote_in_the_sheet(workspace, reply):
    path = workspace.write("evals/_labels/ours.yaml", f"format: 1\nreplies:\n{reply}")
    save_label(workspace.root, REPLY.id, 0.25, by="person", note="Vague: #1", name="Ops")
    saved = Labels(workspace.root).labelled()[REPLY.id]
    assert (saved.score, saved.note, saved.name) == (0.25, "Vague: #1", "Ops")
    assert "# ours" in path.read_text(encoding="utf-8")


def test_a_models_label_never_replaces_a_persons(tmp_path):
    write_sheet(tmp_path, [REPLY])
    save_label(tmp_path, REPLY.id, 0, by="person")
    save_label(tmp_path, REPLY.id, 1, by="model")
    assert [Labels(tmp_path).labelled(by)[REPLY.id].score for by in ("person", "model")] == [0, 1]


def test_a_save_keeps_the_sheets_line_ends_and_its_note(tmp_path):
    path = write_sheet(tmp_path, [structs.replace(REPLY, note="Mind the date")])
    before = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")
    path.write_bytes(before)
    save_label(tmp_path, REPLY.id, 0.5, by="person")
    assert path.read_bytes() == before.replace(b"score: \r", b"score: 0.5\r")


def test_a_label_that_has_changed_since_it_was_shown_is_not_replaced(tmp_path):
    write_sheet(tmp_path, [REPLY])
    save_label(tmp_path, REPLY.id, 1, by="person", version=REPLY.label.version)
    with pytest.raises(Conflict, match="has scored it 1"):
        save_label(tmp_path, REPLY.id, 0, by="person", version=REPLY.label.version)
    assert Labels(tmp_path).labelled()[REPLY.id].score == 1


def test_labels_that_are_saved_at_once_are_all_kept(tmp_path):
    replies = [structs.replace(REPLY, reply=str(n)) for n in range(6)]
    write_sheet(tmp_path, replies)
    with ThreadPoolExecutor(6) as pool:
        saves = [pool.submit(save_label, tmp_path, r.id, 1, by="person", name=name) for r in replies for name in "ab/"]
    assert [save.exception() for save in saves] == [None] * 18
    assert [len(entries) for entries in Labels(tmp_path).by_reply("person").values()] == [3] * 6


def test_a_reply_that_several_people_labelled_counts_once_with_their_median(tmp_path):
    write_sheet(tmp_path, [REPLY])
    write_judgements(tmp_path, POLICY, {REPLY.id: Judgement(1, "")}, [])
    for name, score in [("One", 0), ("Two", 0), ("Three", 1), (" two", 0.75)]:
        save_label(tmp_path, REPLY.id, score, by="person", name=name)
    assert [pair.human for pair in Labels(tmp_path).pairs(POLICY)] == [0.75]


def test_peoples_agreement_with_each_other_leaves_models_out(tmp_path):
    scores = {("person", "One"): [1, 1, 0, 0, 1], ("person", "Two"): [1, 1, 0, 1], ("model", "m"): [0, 0, 1, 1, 0]}
    for (by, name), own in scores.items():
        labels = [structs.replace(REPLY, reply=str(n), score=score, by=by, name=name) for n, score in enumerate(own)]
        write_sheet(tmp_path, labels)
    found = between_people(Labels(tmp_path))
    assert (found.agreement.count, found.agreement.of) == (3, 4)
    assert [(pair.names, pair.kappa) for pair in found.pairs] == [(("One", "Two"), 0.5)]
    assert [[one.score for one in dispute.opinions] for dispute in found.disputes] == [[0, 1]]


@pytest.mark.parametrize("score", [-0.1, 2, float("nan")])
def test_a_score_out_of_range_is_not_saved(tmp_path, score):
    write_sheet(tmp_path, [REPLY])
    with pytest.raises(SetupError, match="from 0 to 1"):
        save_label(tmp_path, REPLY.id, score, by="person")
    assert list(Labels(tmp_path).waiting()) == [REPLY.id]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("score: \n", "score: 8\n", r"yaml:11 .*score"),
        ("score: \n", "score: 0,5\n", r"yaml:11 .*score"),
        ("score: \n", "scor: 1\n", 'Did you mean "score"'),
        ("score: \n  note: \n  by: person", "score: 1", "who made it"),
        ("format: 1", "format: 2", "Upgrade"),
    ],
)
def test_a_mistake_in_a_sheet_is_named(tmp_path, old, new, words):
    path = write_sheet(tmp_path, [REPLY])
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(SetupError, match=words):
        Labels(tmp_path)


def test_the_judges_score_does_not_follow_an_edited_reply(tmp_path):
    path = write_sheet(tmp_path, [structs.replace(REPLY, score=1.0, by="person")])
    write_judgements(tmp_path, POLICY, {REPLY.id: Judgement(1, "")}, [])
    assert len(Labels(tmp_path).pairs(POLICY)) == 1
    path.write_text(path.read_text(encoding="utf-8").replace("Tuesday", "Never"), encoding="utf-8")
    assert not Labels(tmp_path).pairs(POLICY)


def status(root, *counted, by="person", policy=POLICY):
    """From runs of (count, the label, the judge's score)."""
    scores = [(human, judge) for count, human, judge in counted for _ in range(count)]
    replies = [structs.replace(REPLY, reply=str(n), score=human, by=by) for n, (human, _) in enumerate(scores)]
    write_sheet(root, replies)
    judged = {r.id: Judgement(judge, "") for r, (_, judge) in zip(replies, scores, strict=True) if judge is not None}
    write_judgements(root, POLICY, judged, [])
    return calibration_status(root, policy, CalibrationSettings())


@pytest.mark.parametrize(
    ("counted", "calibrated", "words"),
    [
        ([(14, 1, 1), (1, 1, 0), (3, 0, 0), (2, 0, 1)], True, "17 of 20"),
        ([(15, 1, 1), (2, 0, 0), (3, 0, 1)], False, "2 of the 5 labels short of full marks"),
        ([(14, 1, 1), (3, 0, 0), (3, 0, 1)], False, "3 of the 6 labels short of full marks"),
        ([(35, 1, 1), (5, 0, 1)], False, "0 of the 5 labels short of full marks"),
        ([(35, 1, 1), (3, 0.75, 1), (2, 0, 1)], False, "gave every reply 1,"),
        ([(18, 0, 0), (2, 1, 0)], False, "gave every reply 0,"),
        ([(15, 1, 1), (1, 0, 0), (4, 0, 1)], False, "16 of 20 labels, and the bar is 85%"),
        ([(14, 1, 1), (5, 0, 0)], False, "needs 20 labels by people, and has 19"),
        ([(16, 1, 1), (4, 0, 0)], False, "needs 5 labels short of full marks, and has 4"),
        ([(9, 0, None), (15, 1, 1), (5, 0, 0)], False, "has not scored 9 of the 29"),
    ],
)
def test_the_bar(tmp_path, counted, calibrated, words):
    found = status(tmp_path, *counted)
    assert (found.calibrated, found.lapsed) == (calibrated, False)
    assert words in found.sentence


def test_models_labels_calibrate_nothing(tmp_path):
    found = status(tmp_path, (15, 1, 1), (5, 0, 0), by="model")
    assert (found.calibrated, found.people, found.models.agreed) == (False, None, 20)


@pytest.mark.parametrize("other", [JudgePolicy(2, "abc", "local:judge"), JudgePolicy(1, "new", "local:judge")])
def test_another_policy_inherits_no_calibration(tmp_path, other):
    assert not status(tmp_path, (15, 1, 1), (5, 0, 0), policy=other).calibrated


@pytest.mark.parametrize(("wrong", "calibrated"), [(5, True), (12, False)])
def test_the_latest_labels_are_held_to_the_bar_by_themselves(tmp_path, wrong, calibrated):
    found = status(tmp_path, (10, 0, 0), (30, 1, 1), (wrong, 0, 1))
    assert (found.lapsed, found.calibrated) == (True, calibrated)
    assert "no longer" in found.sentence


TABLE = "Input;Reply;Criteria;Score;By\nWhere?;Tuesday.;Gives the day;0,5;Person\nWhen?;Soon.;Gives the day;;\n"


def test_labels_in_a_spreadsheet_count_like_any_other(workspace):
    workspace.write("evals/_labels/ours.csv", TABLE)
    workspace.write("evals/_labels/~$ours.xlsx", "a lock file")
    assert {id: reply.score for id, reply in Labels(workspace.root).labelled().items()} == {REPLY.id: 0.5}
    with pytest.raises(SetupError, match="spreadsheet"):
        save_label(workspace.root, REPLY.id, 1, by="person")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("0,5", "4", "from 0 to 1"), ("Person", "", "who made it"), ("Score", "Mark", "no column")],
)
def test_a_mistake_in_a_spreadsheet_is_named(workspace, old, new, words):
    workspace.write("evals/_labels/ours.csv", TABLE.replace(old, new))
    with pytest.raises(SetupError, match=words):
        Labels(workspace.root)


def test_a_sheet_without_a_date_is_older_than_any_with_one(workspace):
    workspace.write("evals/_labels/ours.csv", TABLE)
    write_sheet(workspace.root, [structs.replace(REPLY, score=1.0, by="person")])
    assert Labels(workspace.root).labelled()[REPLY.id].score == 1

import json

import pytest

from tests.curate.shop import cases, json_lines, shop, waiting

TOPICS = ["Cancel my subscription", "The lamp arrived broken", "Do you ship to Norway?", "I forgot my login", "Hi"]


def sampled(workspace, *arguments):
    result = workspace.reported("sample", *arguments)
    assert result.code == 0, result.text
    return [candidate["case"] for candidate in result.json["candidates"]]


def inputs(workspace, *arguments):
    return [case["input"] for case in sampled(workspace, *arguments)]


def test_the_most_recent_come_first_by_their_time_and_else_by_their_row(workspace):
    shop(workspace)
    timed = workspace.write(
        "a.csv",
        "Created At;Message\n2026-03-01T10:00+02:00;Hi\n2026-03-01 09:00;Later on\n2025/12/31;Old\n04.01.2026;Dots\n",
    )
    assert inputs(workspace, timed, "--count", 2) == ["Later on", "Hi"]
    assert inputs(workspace, workspace.write("b.txt", "\n".join(TOPICS)), "--count", 2) == [TOPICS[3], TOPICS[2]]


def test_a_time_that_could_be_two_days_is_not_guessed(workspace):
    shop(workspace)
    sheet = workspace.write("a.csv", "date,message\n01/02/2026,Hi\n")
    result = workspace.proctor("sample", sheet)
    assert result.code == 2 and 'a.csv:2  The time "01/02/2026"' in result.text
    assert inputs(workspace, sheet, "--random") == ["Hi"]


def test_a_seed_gives_the_same_ones_and_another_seed_others(workspace):
    shop(workspace)
    log, picks = workspace.write("log.txt", "\n".join(TOPICS)), []
    for seed in (1, 1, 2):
        picks.append(inputs(workspace, log, "--seed", seed, "--count", 3))
        for path in workspace.root.glob(".proctor/candidates/waiting/*"):
            path.unlink()
    assert picks[0] == picks[1] != picks[2]


def test_nothing_is_offered_twice_or_after_it_was_dropped(workspace):
    shop(workspace)
    log = workspace.write("log.txt", "where is order 7\nCancel order 2\ncancel order 2!\nHi")
    assert inputs(workspace, log) == ["Hi", "cancel order 2!"]
    assert workspace.proctor("review", "--drop", waiting(workspace)[0].id).code == 0
    assert inputs(workspace, log) == []


def test_private_values_reach_no_file_unless_asked(workspace, monkeypatch):
    shop(workspace)
    monkeypatch.setenv("SHOP_API_KEY", "plain-looking-words")
    said = [
        "jo@example.com here",
        "Hello jo@example.com",
        "Pay with 4111 1111 1111 1111, plain-looking-words",
        "4155550132?",
    ]
    roles = ["user", "assistant"] * 2
    log = json_lines(
        workspace, "../log.jsonl", [{"messages": [{"role": r, "content": t} for r, t in zip(roles, said, strict=True)]}]
    )
    result = workspace.reported("sample", log)
    stored = result.text + "".join(path.read_text("utf-8") for path in workspace.root.glob(".proctor/**/*.json"))
    assert not any(part in stored for part in ("example", "4111", "plain-looking", "4155550132"))
    assert inputs(workspace, log, "--no-mask") == ["Pay with 4111 1111 1111 1111, [redacted SHOP_API_KEY]", said[0]]


def test_a_conversation_gives_each_user_turn_with_what_came_before(workspace):
    shop(workspace)
    messages = [
        {"role": "system", "content": "Be kind"},
        {"role": "user", "content": [{"type": "text", "text": "My lamp is broken"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "name": "find_order", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "content": "order 7"}]},
        {"role": "assistant", "content": "A new one?"},
        {"role": "user", "content": "Yes please \ud83d"},
    ]
    second, first = sampled(workspace, workspace.write("log.json", [{"request": {"messages": messages}}]))
    assert first["input"] == "My lamp is broken"
    assert first["source"] == "trace"
    assert "messages" not in first
    assert [message["content"] for message in second["messages"]] == ["My lamp is broken", "A new one?"]


def test_a_log_of_single_messages_is_read_by_conversation(workspace):
    shop(workspace)
    lines = [("a", "user", "My lamp"), ("b", "user", "Hi"), ("a", "assistant", "Which?"), ("a", "user", "The red one")]
    log = json_lines(workspace, "log.jsonl", [{"session_id": s, "role": r, "text": t} for s, r, t in lines])
    log.write_text(log.read_text("utf-8") + '{"session_id": "c", "ro', "utf-8")
    result = workspace.reported("sample", log)
    assert [len(item["case"].get("messages", ())) for item in result.json["candidates"]] == [2, 0, 0]
    assert "Skipped 1 line of broken JSON" in result.text


def test_a_labelled_sheet_goes_from_sample_to_suite(workspace):
    shop(workspace)
    sheet = workspace.write("a.csv", "Said,Sender,Topic\nCancel it,customer,cancel\nDone,agent,\n")
    assert "--column" in workspace.proctor("sample", sheet).text
    sampled(workspace, sheet, "--column", "Said", "--label-column", "topic", "--suite", "triage")
    workspace.proctor("review", "--keep-clean")
    assert [(case.input, case.expect.label) for case in cases(workspace, "triage").values()] == [
        ("Cancel it", "cancel")
    ]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_several_label_columns_give_a_mapping(workspace, name):
    shop(workspace)
    workspace.write("a.csv", "Message,Team,Priority\nHi,sales,\nIt broke,repairs,0\n")
    rows = [
        {"message": "Hi", "team": "sales"},
        {"role": "user", "content": "It broke", "team": "repairs", "priority": 0},
    ]
    json_lines(workspace, "a.jsonl", rows)
    options = [workspace.root / name, "--source", "synthetic", "--label-column", "team", "--label-column"]
    misspelt = workspace.proctor("sample", *options, "priorty")
    assert misspelt.code == 2 and '"priorty"' in misspelt.text
    assert [(case["expect"]["label"], case["source"]) for case in sampled(workspace, *options, "priority")] == [
        ({"team": "repairs", "priority": "0"}, "synthetic"),
        ({"team": "sales"}, "synthetic"),
    ]


def test_a_folders_unrelated_files_are_named_and_passed_over(workspace):
    shop(workspace)
    others = {"manifest.csv": "file,size\na,1\n", "package.json": '{"name": "x"}', "cut.json": '{"a'}
    paths = [workspace.write(f"export/{name}", text) for name, text in others.items()]
    for source in (paths[0], paths[0].parent):
        alone = workspace.proctor("sample", source)
        assert alone.code == 2 and "--column" in alone.text
    workspace.write("export/LICENSE.txt", "All rights reserved")
    workspace.write("export/sent.csv", "message\nHi\n")
    result = workspace.reported("sample", paths[0].parent)
    assert [candidate["case"]["input"] for candidate in result.json["candidates"]] == ["Hi"]
    assert all(f"{name}: " in result.text for name in [*others, "LICENSE.txt"])


def otlp(*spans):
    def span(number, attributes):
        pairs = [{"key": key, "value": {"stringValue": value, "unknown": 1}} for key, value in attributes.items()]
        return {
            "traceId": "ab",
            "spanId": str(number),
            "parentSpanId": "0",
            "startTimeUnixNano": str(number),
            "attributes": pairs,
        }

    return {"resourceSpans": [{"scopeSpans": [{"spans": [span(*pair) for pair in enumerate(spans, 1)][::-1]}]}]}


def asking(text):
    return {"gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": text}]}])}


def record(**values):
    return {"kvlistValue": {"values": [{"key": key, "value": value} for key, value in values.items()]}}


PART = record(type={"stringValue": "text"}, content={"stringValue": "My lamp"})
MESSAGE = record(role={"stringValue": "user"}, parts={"arrayValue": {"values": [PART]}})
STRUCTURED = [{"key": "gen_ai.input.messages", "value": {"arrayValue": {"values": [MESSAGE]}}}]
EVENT = {"name": "gen_ai.user.message", "attributes": {"content": "My lamp"}}


@pytest.mark.parametrize(
    "export",
    [
        otlp(asking("My lamp"), asking("What a sub-agent was told")),
        {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"traceId": "ab", "attributes": STRUCTURED}]}]}]},
        otlp({"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "My lamp"}),
        otlp({"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": "My lamp"}),
        otlp({"openinference.span.kind": "RETRIEVER", "input.value": "lamp"}, {"input.value": '{"query": "My lamp"}'}),
        [{"context": {"trace_id": "0xab"}, "attributes": {}, "start_time": "2026-01-01T00:00:00Z", "events": [EVENT]}],
        {
            "trace": {
                "id": "t",
                "projectId": "p",
                "input": json.dumps(json.dumps([{"type": "human", "content": "My lamp"}])),
            }
        },
        {"data": [{"id": "t", "projectId": "p", "timestamp": "2026-01-01T00:00:00Z", "input": "My lamp"}]},
    ],
)
def test_a_trace_gives_the_message_that_started_it(workspace, export):
    shop(workspace)
    assert inputs(workspace, workspace.write("trace.json", export)) == ["My lamp"]


@pytest.mark.parametrize(("tool", "expect"), [("find_order", {"calls": ["find_order"]}), ("retired", None)])
def test_a_traces_calls_are_offered_as_the_check_if_the_agent_has_them(workspace, tool, expect):
    shop(workspace)
    export = otlp(asking("My lamp"), {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool})
    assert sampled(workspace, workspace.write("trace.json", [export, export]))[0].get("expect") == expect


@pytest.mark.parametrize("attributes", [{"gen_ai.operation.name": "chat"}, {"input.value": "__REDACTED__"}])
def test_traces_without_content_say_so(workspace, attributes):
    shop(workspace)
    result = workspace.proctor("sample", workspace.write("trace.json", otlp(attributes)))
    assert result.code == 2 and "no message content in 1 trace" in result.text and "CAPTURE_MESSAGE" in result.text


@pytest.mark.parametrize("time", ["5 Mar 2026 14:05", "March 5, 2026 2:05 PM", "05-Mar-2026 14:05:00"])
def test_a_time_with_its_months_name_is_put_in_order(workspace, time):
    shop(workspace)
    sheet = workspace.write("a.csv", f"date;message\n2026-03-05 14:06;Last\n{time};Between\n2026-03-05 14:04;First\n")
    assert inputs(workspace, sheet) == ["Last", "Between", "First"]


def test_an_empty_file_is_not_called_an_unknown_format(workspace):
    shop(workspace)
    assert "is not empty" in workspace.proctor("sample", workspace.write("log.txt", "")).text


def test_a_doubt_about_a_candidate_is_shown_in_review_and_is_not_clean(workspace):
    shop(workspace)
    record = {"request": {"messages": [{"role": "user", "content": TOPICS[0]}]}, "response": "Done", "label": "cancel"}
    sampled(workspace, workspace.write("log.jsonl", json.dumps(record)))
    assert "! the input is from a request to a model" in workspace.proctor("review", "--list").text

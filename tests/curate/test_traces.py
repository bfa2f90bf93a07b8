"""Every export gives the user's message, each call once, and the reply. The generated turns come from fixed seeds."""

import gzip
import json
import random

import pytest

from proctor.curate.messages import Columns
from proctor.curate.sample import history_of
from proctor.curate.sources import read_sources
from proctor.errors import SetupError
from proctor.transcripts.transcript import ToolCall
from tests.curate.exports import EXPORTS, Step, genai, langfuse_blob, langsmith, openinference, otlp, run_of
from tests.transcripts.dialects import DIALECTS, assistant, chat, done, some_calls, user

TYPED = "Where is my lamp?"
FIND = ToolCall("find_order", {"order_id": 7}, {"status": "late"}, id="c1")


@pytest.fixture
def read(tmp_path):
    def read(content, name="export.json", notes=None):
        (path := tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return read_sources([path], None, Columns(), [] if notes is None else notes)

    return read


@pytest.mark.parametrize("name", EXPORTS)
def test_no_export_loses_a_call_or_gives_one_twice(read, name):
    for seed in range(24):
        chance = random.Random(seed)
        ids = ("unique", "reused", "missing")[seed % 3]
        steps = [some_calls(chance, ids) for _ in range(chance.randrange(4))]
        spans = run_of(TYPED, steps, "On its way.", tools=chance.random() < 0.7, root=chance.random() < 0.5)
        [message] = read(EXPORTS[name](spans), name)
        turn = message.transcript()
        assert (message.input, turn.answer, turn.unread) == (TYPED, "On its way.", ""), seed
        assert [done(step.calls) for step in turn.steps] == [*map(done, steps), []], seed
        assert [each["content"] for each in history_of(message)] == ["Hello", "Hi there"], seed


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_log_in_any_format_keeps_each_turns_calls(read, dialect):
    chance = random.Random(1)
    first, second = some_calls(chance, "unique"), some_calls(chance, "unique")
    messages = [user("One"), *dialect(first), assistant("A"), user("Two"), *dialect(second), assistant("B")]
    for log in ([{"messages": messages}], messages):
        turns = [message.transcript() for message in read(log)]
        assert [(turn.first_input, done(turn.calls), turn.answer) for turn in turns] == [
            ("One", done(first), "A"),
            ("Two", done(second), "B"),
        ]


def test_a_nudge_in_a_log_is_no_users_message_and_is_listed(read):
    notes = []
    [message] = read({"messages": [user(TYPED), *chat([FIND]), user("Now reply."), assistant("Late.")]}, notes=notes)
    assert (message.input, message.transcript().answer) == (TYPED, "Late.")
    assert "taken as the agent's own" in notes[0]


def test_a_logged_request_gets_the_calls_of_its_response(read):
    [message] = read(
        [{"request": {"messages": [user(TYPED)]}, "response": {"choices": [{"message": chat([FIND])[0]}]}}]
    )
    assert [call.args for call in message.transcript().calls] == [FIND.args]


@pytest.mark.parametrize("root", [True, False])
def test_a_guardrail_a_sub_agent_and_a_title_are_not_the_user_or_the_reply(read, root):
    ask = ToolCall("ask_expert", {"question": "lamp"}, "It is late", id="c0")
    agent, *steps = run_of(TYPED, [[ask]], "On its way.", root=root)
    guard = Step("model", [user(f"Is this safe? {TYPED}")], assistant("safe"))
    expert = Step("model", [user("Find the lamp")], chat([FIND])[0], parent=3)
    title = Step("model", [user(f"Write a title for: {TYPED}")], assistant("Lamps"))
    [message] = read(langfuse_blob([agent, guard, *steps[:2], expert, steps[2], title]))
    turn = message.transcript()
    assert (message.input, turn.answer) == (TYPED, "On its way.")
    assert [call.tool for call in turn.calls] == ["ask_expert", "find_order"]


@pytest.mark.parametrize(
    "prompt",
    [
        f"You are a support agent. {TYPED}",
        f"Context:\nLamps ship on Monday.\n\nQuestion: {TYPED}",
        f"Context passages:\nLamps ship on Monday.\n\nUser question: {TYPED}",
        "\nCurrent Task: Go",
    ],
)
def test_a_prompt_that_the_agent_wrote_is_never_the_users_message(read, prompt):
    with pytest.raises(SetupError, match="Only a prompt that the agent wrote"):
        read(langsmith(run_of(prompt, [], "Soon.", root=False)))
    agent, model = run_of(prompt, [], "Soon.")
    agent.input = TYPED
    assert read(langsmith([agent, model]))[0].input == TYPED


def test_a_message_that_is_known_only_from_a_request_says_so(read):
    assert read(otlp(run_of(TYPED, [], "Soon."), genai))[0].doubts == ()
    assert "request to a model" in read(otlp(run_of(TYPED, [], "Soon.", root=False), genai))[0].doubts[0]


def test_a_request_that_two_instrumentations_recorded_gives_its_calls_once(read):
    agent, asking, *rest = run_of(TYPED, [[ToolCall("find_order", result={"a": 1})]], "Soon.")
    inner = Step("model", asking.input, asking.output, parent=1)
    assert len(read(otlp([agent, asking, inner, *rest], openinference))[0].transcript().calls) == 1


def test_two_runs_of_the_agent_in_one_trace_are_two_turns(read):
    first = [Step("agent", parent=None), Step("model", [user("One")], assistant("A"))]
    later = Step("model", [user("One"), assistant("A"), user("Two")], assistant("B"), parent=2)
    turns = [each.transcript() for each in read(otlp([*first, Step("agent", parent=None), later], genai))]
    assert [(turn.first_input, turn.answer) for turn in turns] == [("One", "A"), ("Two", "B")]


def test_a_failed_tool_and_one_without_its_arguments_are_marked(read):
    tool = Step("tool", name="issue_refund", more={"error.type": "Timeout"})
    [message] = read(otlp([Step("agent", TYPED, "Sorry.", parent=None), tool], genai))
    assert [(call.tool, call.failed) for call in message.transcript().calls] == [("issue_refund", True)]
    assert message.lacks_arguments


def test_a_trace_with_no_model_or_tool_in_it_says_nothing_of_calls(read):
    [message] = read([{"id": "t", "project_id": "p", "input": json.dumps(TYPED), "output": "Soon."}])
    assert (message.input, message.transcript().reports_tools) == (TYPED, False)


def test_messages_in_log_records_join_their_span(read):
    def record(name, **body):
        return {"traceId": "AB", "spanId": "s0", "timeUnixNano": "1", "eventName": name, "body": body}

    records = [record("gen_ai.user.message", content=TYPED), record("gen_ai.choice", message=chat([FIND])[0])]
    spans = otlp([Step("model", parent=None)], lambda _: {"gen_ai.operation.name": "chat"})
    [message] = read(json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}) + "\n" + spans)
    assert (message.input, [call.tool for call in message.transcript().calls]) == (TYPED, ["find_order"])


def says(text, role="user"):
    return {"role": role, "parts": [{"text": text}]}


USED = {"id": "c1", "name": "find_order", "args": {"order_id": 7}}
GAVE = {"id": "c1", "name": "find_order", "response": {"status": "late"}}
EVENTS = [{"content": {"role": "model", "parts": [{"functionCall": USED}]}}]
EVENTS += [{"content": {"role": "user", "parts": [{"functionResponse": GAVE}]}}]


@pytest.mark.parametrize("data", [{"tool_uses": [USED], "tool_responses": [GAVE]}, {"invocationEvents": EVENTS}])
def test_an_adk_eval_set_gives_each_turn(read, data):
    turns = [{"user_content": says("Hi"), "final_response": says("Hello", None)}]
    turns += [{"userContent": says(TYPED), "intermediateData": data, "finalResponse": says("Late.", "model")}]
    _, message = read({"eval_set_id": "a", "eval_cases": [{"eval_id": "late", "conversation": turns}]})
    assert (message.input, done(message.transcript().calls)) == (TYPED, done([FIND]))
    assert (message.transcript().answer, len(history_of(message))) == ("Late.", 2)


def test_an_adk_test_file_of_the_first_form_is_one_conversation(read):
    used = [{"tool_name": "find_order", "tool_input": {"order_id": 7}}]
    _, message = read([{"query": q, "expected_tool_use": used, "reference": "Late."} for q in ("Hi", TYPED)])
    assert ([call.args for call in message.transcript().calls], len(history_of(message))) == ([FIND.args], 2)


@pytest.mark.parametrize(
    "export",
    [
        [{"span_id": "2", "root_span_id": "1", "span_parents": ["1"], "input": [user("An inner prompt")]}],
        [{"id": "2", "trace_id": "1", "parent_id": "1", "op_name": "chat", "inputs": {"messages": [user("Inner")]}}],
        otlp([Step("model", parent=None)], lambda _: {"vendor.inputs": TYPED}),
        {"rows": [{"said": TYPED}]},
    ],
)
def test_another_format_is_refused_with_those_that_are_read(read, export):
    with pytest.raises(SetupError, match=r"(?s)not read.*Jaeger.*LangSmith"):
        read(export)


def test_what_gave_no_message_is_listed_beside_what_did(read):
    notes = []
    empty = otlp([Step("model", parent=None)], lambda _: {"gen_ai.operation.name": "chat"}, trace="cd")
    assert len(read(otlp(run_of(TYPED, [], "Soon."), genai) + "\n" + empty, notes=notes)) == 1
    assert len(read([{"message": TYPED}, {"said": "Hi"}], notes=notes)) == 1
    assert "no message content in 1 trace, under the attributes that are read. See trace cd" in notes[0]
    assert "No message from a user is in 1 record" in notes[1]


def test_a_folder_from_blob_storage_joins_its_traces_and_observations(tmp_path):
    observations = langfuse_blob(run_of(f"You are a shop. {TYPED}", [[FIND]], "Soon.", root=False))
    trace = json.dumps({"id": "ab", "project_id": "p", "timestamp": "2026-03-05 10:00:00.000000", "input": TYPED})
    for name, text in (("observations", observations), ("traces", trace)):
        (tmp_path / f"{name}.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    [message] = read_sources([tmp_path], None, Columns(), [])
    assert (message.input, done(message.transcript().calls)) == (TYPED, done([FIND]))


@pytest.mark.parametrize(
    "records",
    [
        [user(TYPED), *chat([FIND]), user("Now reply."), assistant("Late.")],
        [
            {"type": it["role"], "sessionId": "s", "message": it}
            for it in [user(TYPED), *chat([FIND]), assistant("Late.")]
        ],
        [{"question": TYPED, "answer": "Late.", "tool_calls": [{"name": "find_order", "arguments": FIND.args}]}],
    ],
)
def test_calls_in_other_records_or_fields_of_a_log_join_their_turn(read, records):
    [message] = read("".join(json.dumps(record) + "\n" for record in records) + "\n{}", "log.jsonl")
    turn = message.transcript()
    assert (message.input, [call.args for call in turn.calls], turn.answer) == (TYPED, [FIND.args], "Late.")


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


@pytest.mark.parametrize("name", ["otlp-genai.json", "jaeger-adk.json", "langfuse_api.json", "langsmith_tree.json"])
def test_a_damaged_export_is_read_or_refused_and_never_crashes(read, name):
    for seed in range(150):
        chance = random.Random(seed)
        export = json.loads(EXPORTS[name](run_of(TYPED, [[FIND]], "Soon.")))
        holder, key = chance.choice(list(_places(export)))
        holder[key] = chance.choice([None, 7, "", "s1", [], [None], {}, {"a": []}, True])
        try:
            messages = read(export)
        except SetupError as error:
            assert error.problems[0].message, seed
        else:
            assert all(message.transcript().first_input for message in messages), seed


def test_observations_inside_their_trace_need_not_name_it(read):
    export = json.loads(EXPORTS["langfuse_api.json"](run_of(TYPED, [[FIND]], "Soon.")))
    for observation in export["observations"]:
        del observation["traceId"]
    assert [done(message.transcript().calls) for message in read(export)] == [done([FIND])]


def test_a_span_that_may_be_a_call_is_one_if_it_names_its_tool_and_else_is_not_understood(read):
    def turn(attributes):
        steps = [Step("agent", TYPED, "Soon.", parent=None), Step("other", name="tool.call")]
        return read(otlp(steps, lambda step: genai(step) if step.kind == "agent" else attributes))[0].transcript()

    assert turn({"tool.name": "find_order", "tool.input": '{"order_id": 7}'}).calls == [ToolCall(FIND.tool, FIND.args)]
    assert "may be a call" in turn({"vendor.what": "find_order"}).unread


def test_a_tools_span_without_a_name_is_not_hidden_by_the_calls_beside_it(read):
    steps = [*run_of(TYPED, [[FIND]], "Soon."), Step("tool", {}, name="some work")]
    assert "does not name its tool" in read(otlp(steps, openinference))[0].transcript().unread


def test_the_nodes_of_a_graph_whose_root_was_not_exported_are_one_turn(read):
    said = [user(TYPED), *chat([FIND]), assistant("It is late.")]
    first = Step("chain", {"question": TYPED}, {"messages": said}, parent=9)
    second = Step("chain", {"question": TYPED, "messages": said}, {"answer": "Sorry."}, parent=9)
    models = [Step("model", said[:1], said[1], parent=0), Step("model", said, assistant("Sorry."), parent=2)]
    [message] = read(langfuse_blob([first, models[0], second, models[1]]))
    assert (done(message.transcript().calls), message.transcript().answer) == (done([FIND]), "Sorry.")


def test_a_tool_that_ran_twice_under_one_id_is_two_calls(read):
    agent, model = run_of(TYPED, [], "Soon.")
    ran = Step("tool", FIND.args, FIND.result, FIND.tool, call_id="call_of_find_order")
    assert done(read(otlp([agent, ran, ran, model], genai))[0].transcript().calls) == done([FIND, FIND])


@pytest.mark.parametrize("inputs", [{"inputs": FIND.args}, {}])
def test_a_tools_arguments_and_result_are_taken_out_of_what_langchain_gives_its_callbacks(read, inputs):
    agent, model = run_of(TYPED, [], "Soon.")
    given = {"input_str": str(FIND.args), "tags": [], "metadata": {}, "kwargs": {"color": "green"}} | inputs
    ran = Step("tool", given, {"output": FIND.result, "kwargs": {"color": "green"}}, FIND.tool)
    assert done(read(otlp([agent, ran, model], genai))[0].transcript().calls) == done([FIND])


@pytest.mark.parametrize("name", ["otlp-genai.json", "langsmith_tree.json", "langfuse_api.json"])
def test_spans_under_a_key_of_the_users_own_are_read(read, name):
    [message] = read({"monday": [json.loads(EXPORTS[name](run_of(TYPED, [[FIND]], "Soon.")))], "count": 1})
    assert (message.input, done(message.transcript().calls)) == (TYPED, done([FIND]))


def test_a_request_with_a_retrieved_passage_in_it_is_a_prompt_whatever_its_words(read):
    passage = "Lamps ship from the northern warehouse on Mondays."
    search = Step("retriever", TYPED, [{"text": passage}])
    agent, model = run_of(f"Nutze dies: {passage} {TYPED}", [], "Soon.", root=False)
    with pytest.raises(SetupError, match="Only a prompt that the agent wrote"):
        read(langfuse_blob([agent, search, model]))
    asked = "Where is the lamp that I ordered last week?"
    agent, model = run_of(asked, [], "Soon.", root=False)
    assert read(langfuse_blob([agent, Step("guardrail", asked, {"checked": asked}), model]))[0].input == asked


def test_a_logged_request_says_that_its_message_may_be_a_prompt(read):
    [message] = read([{"request": {"messages": [user(TYPED)]}, "response": assistant("Soon.")}])
    assert "request to a model" in message.doubts[0]


def test_log_records_that_are_newest_first_are_put_in_order(read):
    said = [user("Hello"), *chat([FIND]), assistant("Hi there"), user(TYPED)]
    events = [(f"gen_ai.{each['role']}.message", each) for each in said] + [("gen_ai.choice", assistant("Soon."))]
    records = [
        {"traceId": "ab", "spanId": "s0", "timeUnixNano": f"17700000{at:02}000000000", "eventName": name, "body": body}
        for at, (name, body) in enumerate(events)
    ]
    [message] = read(records[::-1])
    assert (message.input, message.transcript().calls, message.transcript().answer) == (TYPED, [], "Soon.")


def test_events_that_aws_moved_to_log_records_are_read(read):
    def record(span, asked, said):
        sides = {"input": asked, "output": said}
        body = {side: {"messages": [{"role": r, "content": it} for r, it in sides[side]]} for side in sides}
        return {"traceId": "ab", "spanId": span, "timeUnixNano": "1770000001000000000", "body": body}

    typed = ("user", {"content": json.dumps([{"text": TYPED}])})
    earlier = {"content": json.dumps([{"toolUse": {"toolUseId": "old", "name": "refund", "input": {}}}])}
    result = {"message": json.dumps([{"text": json.dumps(FIND.result)}]), "id": "c1"}
    steps = [Step("agent", parent=None), Step("tool", name=FIND.tool), Step("model")]
    kinds = {"agent": "invoke_agent", "tool": "execute_tool", "model": "chat"}
    export = [
        json.loads(otlp(steps, lambda step: {"gen_ai.operation.name": kinds[step.kind]})),
        record("s1", [("tool", {"content": json.dumps(FIND.args), "id": "c1"})], [("assistant", result)]),
        record("s2", [typed], [("assistant", earlier), ("assistant", {"message": '[{"text": "Soon."}]'})]),
    ]
    [message] = read({"sessionSpans": export})
    assert (message.input, message.transcript().answer) == (TYPED, "Soon.")
    assert done(message.transcript().calls) == done([FIND])


def test_a_workers_words_that_a_graph_hands_on_as_a_users_are_the_reply(read):
    graph = Step("agent", TYPED, {"messages": [user(TYPED), user("It is late.")]}, parent=None)
    worker = Step("model", [user(TYPED)], assistant("It is late."))
    router = Step("model", [user(TYPED), user("It is late.")], assistant("FINISH"))
    assert read(langfuse_blob([graph, worker, router]))[0].transcript().answer == "It is late."


def test_an_empty_text_that_was_recorded_as_json_is_no_text(read):
    agent, asking, *rest = run_of(TYPED, [[FIND]], "Soon.")
    asking.output = asking.output | {"content": '""'}
    assert [step.text for step in read(langsmith([agent, asking, *rest]))[0].transcript().steps] == ["", "Soon."]


def test_an_eval_set_with_no_cases_says_so(read):
    with pytest.raises(SetupError, match="no cases in 1 eval set"):
        read({"eval_set_id": "new", "eval_cases": []})


def test_the_reply_is_the_last_requests_though_the_first_is_its_parent(read):
    first = Step("model", [user(TYPED)], assistant("tracking"))
    last = Step("model", None, assistant("Soon."), parent=1)
    assert read(otlp([Step("agent", parent=None), first, last], genai))[0].transcript().answer == "Soon."


@pytest.mark.parametrize(("start", "is_inner"), [("1770000030", True), ("1770000500", False)])
def test_a_trace_that_a_tool_started_has_no_users_message(read, start, is_inner):
    notes, asked = [], "When do lamps leave the warehouse?"
    outer = otlp(run_of(TYPED, [[ToolCall("ask_expert", {"question": asked}, "Monday", id="1")]], "Soon."), genai)
    inner = otlp([Step("agent", asked, "Monday", parent=None)], genai, "cd").replace("1770000000", start)
    assert [each.input for each in read(f"{outer}\n{inner}", notes=notes)] == [TYPED, asked][: 2 - is_inner]
    assert any("gave its tool in another trace" in note for note in notes) == is_inner


def test_requests_that_nothing_is_round_are_the_turns_of_their_conversation(read):
    first = Step("model", [user("One")], assistant("A"), parent=None)
    later = Step("model", [user("One"), assistant("A"), user("Two")], assistant("B"), parent=None)
    turns = [each.transcript() for each in read(otlp([first, later], genai))]
    assert [(turn.first_input, turn.answer) for turn in turns] == [("One", "A"), ("Two", "B")]


def test_a_call_in_the_attributes_of_a_models_span_is_no_users_message(read):
    call = {"gen_ai.tool.name": "search", "gen_ai.tool.call.arguments": '{"query": "lamps"}'}
    asking = Step("model", [user(TYPED)], assistant("Let me look."), parent=None, more=call)
    [message] = read(otlp([asking], genai))
    assert (message.input, [call.args for call in message.transcript().calls]) == (TYPED, [{"query": "lamps"}])


def test_spans_inside_a_record_of_their_trace_need_not_name_it(read):
    spans = json.loads(EXPORTS["jaeger-genai.json"](run_of(TYPED, [[FIND]], "Soon.")))["data"][0]["spans"]
    spans = [{key: value for key, value in span.items() if key != "traceID"} for span in spans]
    assert [done(each.transcript().calls) for each in read([{"trace_id": "ab", "spans": spans}])] == [done([FIND])]


def test_the_end_of_a_run_joins_its_start_by_their_dotted_order(read):
    run = {"trace_id": "r1", "dotted_order": "20260305T100000000000Zr1"}
    start = run | {"id": "r1", "run_type": "llm", "inputs": {"messages": [user(TYPED)]}}
    [message] = read([start, run | {"outputs": {"choices": [{"message": chat([FIND])[0]}]}}])
    assert [call.args for call in message.transcript().calls] == [FIND.args]


def test_arguments_under_an_unknown_key_are_not_taken_for_none(read):
    calls = [{"name": "issue_refund", "with": {"order_id": 7}}, {"name": "list_orders"}]
    [message] = read({"messages": [user(TYPED), {"role": "assistant", "tool_calls": calls}]})
    assert [call.malformed for call in message.transcript().calls] == ["(not shown)", None]


def test_runs_without_ids_are_never_taken_for_one(read):
    runs = [{"run_type": "chain", "inputs": {"question": f"Order {n}?"}, "outputs": {"answer": n}} for n in "12345"]
    assert [(each.input, each.transcript().answer) for each in read(runs)] == [(f"Order {n}?", n) for n in "12345"]


@pytest.mark.parametrize("convention", [genai, None])
def test_spans_that_are_nested_under_any_key_are_read(read, convention):
    steps = [Step("agent", TYPED, "Soon.", parent=None), Step("tool", FIND.args, FIND.result, FIND.tool)]
    if convention:
        root, tool = ({"span_id": it.kind, "name": it.name, "attributes": convention(it)} for it in steps)
        export = root | {"trace_id": "ab", "children": [tool]}
    else:
        export = json.loads(EXPORTS["langsmith_tree.json"](steps).replace("child_runs", "children"))
    assert [done(message.transcript().calls) for message in read(export)] == [done([FIND])]


def test_records_in_another_format_beside_spans_are_counted(read):
    notes = []
    own = {"spans": [{"step": "answer", "asked": "Hi"}]}
    score = {"id": "s", "traceId": "ab", "name": "tone", "value": 1, "source": "API"}
    read([json.loads(otlp(run_of(TYPED, [], "Soon."), genai)), own, score], notes=notes)
    assert notes[0].startswith("Skipped 1 record in another format")


def test_a_call_that_only_a_later_request_shows_is_before_that_requests_own(read):
    refund = ToolCall("issue_refund", {"order_id": 7}, {"done": True}, id="c2")
    agent, _, *rest = run_of(TYPED, [[FIND], [refund]], "Soon.", tools=False)
    assert done(read(otlp([agent, *rest], genai))[0].transcript().calls) == done([FIND, refund])

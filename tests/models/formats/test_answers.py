"""Reading what a provider answered, in each format."""

import json

import httpx2
import pytest

from proctor.errors import TrialError
from proctor.models.exchange import Failure, ProviderCall, read_answer
from proctor.models.formats import Asked
from proctor.models.formats.streams import AWS_EVENT_STREAM
from proctor.traffic.trial import Turn
from proctor.transcripts.answers import as_transcript
from proctor.transcripts.transcript import ToolCall, Usage
from tests.fake_provider import FakeProvider, Say, aws_frame

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI, CONVERSE = "/v1beta/models/m:generateContent", "/model/m/converse"
STREAMED = {"model": "m", "stream": True, "stream_options": {"include_usage": True}}
PLAIN = {path: (path, {"model": "m"}) for path in (CHAT, RESPONSES, MESSAGES, GEMINI, CONVERSE, "/model/m/invoke")}
STREAMS = {
    "chat stream": (CHAT, STREAMED),
    "responses stream": (RESPONSES, STREAMED),
    "messages stream": (MESSAGES, STREAMED),
    "vertex stream": ("/v1/projects/p/locations/l/publishers/anthropic/models/m:streamRawPredict", {"stream": True}),
    "invoke stream": ("/model/m/invoke-with-response-stream", {}),
    "gemini events": ("/v1beta/models/m:streamGenerateContent?alt=sse", {}),
    "gemini array": ("/v1beta/models/m:streamGenerateContent", {}),
    "converse stream": ("/model/m/converse-stream", {}),
}
every_way = pytest.mark.parametrize("way", [*PLAIN, *STREAMS])
CALLS = [("find_order", {"id": 7, "note": "Grüße"}), ("list_orders", {})]


@pytest.fixture(scope="module")
def respond():
    """The path, headers and bytes with which the fake provider says something."""
    with FakeProvider() as fake, httpx2.Client(trust_env=False) as http:

        def respond(way, say):
            fake.answer = say
            path, body = (PLAIN | STREAMS)[way]
            response = http.post(fake.url + path, json=body)
            return path, dict(response.headers), response.content

        yield respond


def read(path, headers, content):
    return read_answer(ProviderCall(path, b""), 200, headers, content)


def read_json(path, body):
    return read(path, {}, json.dumps(body).encode())


def read_events(path, *events):
    return read(path, {}, "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())


def chat_deltas(*deltas):
    return read_events(CHAT, *({"choices": [{"delta": delta}]} for delta in deltas)).reply


def gemini_candidate(*parts, **fields):
    return {"candidates": [{"content": {"parts": list(parts)}, **fields}]}


@every_way
def test_text_calls_usage_and_model_are_read_and_thinking_is_left_out(respond, way):
    path, headers, content = respond(way, Say("One moment, Zoë.", CALLS, thinking="Perhaps Tuesday.", tokens=(7, 3)))
    answer = read(path, headers, content)
    assert answer.reply.text == "One moment, Zoë."
    assert [(call.tool, call.args) for call in answer.reply.calls] == CALLS
    assert answer.reply.stop == "calls"
    assert answer.usage == Usage(7, 3)
    assert answer.model == "m"


@every_way
def test_the_bytes_come_back(respond, way):
    path, headers, content = respond(way, Say("Grüße", CALLS))
    again = read(path, headers, content).content
    assert read(path, headers, again) == read(path, headers, content)
    assert again == content or way == "invoke stream"


@every_way
@pytest.mark.parametrize("stop", ["truncated", "refused", None])
def test_stop_reasons_mean_the_same_everywhere(respond, way, stop):
    assert read(*respond(way, Say("Well", stop=stop))).reply.stop == (stop or "end")


@every_way
def test_a_search_that_the_provider_ran_is_a_hosted_call(respond, way):
    reply = read(*respond(way, Say("Found.", hosted=[("web_search", {"query": "parcels"}, "A page")]))).reply
    assert [(call.tool, call.failed) for call in reply.hosted] == [("web_search", False)]
    assert reply.calls == []
    assert reply.text == "Found."


@pytest.mark.parametrize("way", [way for way in PLAIN | STREAMS if "chat" not in way])
def test_code_that_the_provider_ran_has_its_result(respond, way):
    [call] = read(*respond(way, Say("Done.", hosted=[("code_execution", {"code": "6*7"}, "forty-two")]))).reply.hosted
    assert call.tool == ("code_interpreter" if "responses" in way else "code_execution")
    assert call.args["code"] == "6*7"
    assert "forty-two" in str(call.result)


@pytest.mark.parametrize("way", STREAMS)
def test_a_stream_that_is_cut_anywhere_gives_what_was_seen(respond, way):
    path, headers, content = respond(way, Say("One moment.", CALLS[:1]))
    replies = []
    for end in range(len(content) % 7, len(content) + 1, 7):
        try:
            replies.append(read(path, headers, content[:end]).reply)
        except Failure:
            assert not replies
    assert {"One", "One moment."} <= {reply.text for reply in replies}
    calls = [call for reply in replies for call in reply.calls]
    assert calls[-1].args == CALLS[0][1]
    # Chat, Responses and Converse cannot tell arguments that have not begun from none.
    assert all(call.args in (CALLS[0][1], {}) for call in calls)
    assert any(call.malformed for call in calls) or "gemini" in way


@pytest.mark.parametrize("way", [way for way in PLAIN | STREAMS if "gemini" not in way and way != GEMINI])
def test_malformed_arguments_are_kept_as_written(respond, way):
    [call] = read(*respond(way, Say(calls=[("refund", '{"id": 1')]))).reply.calls
    assert (call.tool, call.malformed) == ("refund", '{"id": 1')


def test_a_call_that_anthropic_closed_at_the_cap_is_not_taken_for_whole(respond):
    [call] = read(*respond(MESSAGES, Say(calls=[("refund", {"id": 1})], stop="truncated"))).reply.calls
    assert call.malformed == '{"id":1}'


@pytest.mark.parametrize(
    ("said", "tool"),
    [("Malformed function call: print(default_api.refund(id=1", "refund"), ("Malformed function call: ", "unknown")],
)
def test_a_call_that_gemini_holds_back_still_counts(said, tool):
    answer = read_json(GEMINI, gemini_candidate(finishReason="MALFORMED_FUNCTION_CALL", finishMessage=said))
    assert answer.reply.calls == [ToolCall(tool, malformed=said)]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"choices": [{"message": {"toolCalls": [{"name": "refund"}]}}]}),
        (CHAT, {"choices": [{"message": {"tool_calls": [{"type": "novel", "novel": {"name": "refund"}}]}}]}),
        (RESPONSES, {"output": [{"type": "tool_invocation", "name": "refund"}]}),
        (MESSAGES, {"content": [{"type": "tool_request", "name": "refund"}]}),
        (GEMINI, gemini_candidate({"functionInvocation": {"name": "refund"}})),
        (CONVERSE, {"output": {"message": {"content": [{"serverToolUse": {"name": "refund"}}]}}}),
    ],
)
def test_what_looks_like_a_call_and_cannot_be_read_is_an_error(path, body):
    with pytest.raises(TrialError, match=r"looks like a tool call.*refund"):
        read_json(path, body)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"choices": [{"message": {"content": [{"type": "tool_use", "name": "refund"}]}}]}),
        (MESSAGES, {"content": [{"type": "function_call", "name": "refund"}]}),
        (GEMINI, gemini_candidate({"function_call": {"name": "refund"}})),
    ],
)
def test_a_call_in_another_providers_shape_counts(path, body):
    reply = read_json(path, body).reply
    assert reply.calls + reply.hosted == [ToolCall("refund")]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"choices": [{"message": {"content": [{"type": "novel"}]}}]}),
        (RESPONSES, {"output": [{"type": "novel"}]}),
        (MESSAGES, {"content": [{"type": "novel"}]}),
        (GEMINI, gemini_candidate({"novel": {"do": "it"}})),
        (CONVERSE, {"output": {"message": {"content": [{"novel": {"do": "it"}}]}}}),
    ],
)
def test_a_part_that_is_not_understood_reaches_the_transcript(path, body):
    turn = Turn()
    exchange, _ = turn.begin(Asked("m"), b"")
    exchange.end(read_json(path, body))
    assert "novel" in turn.added_to(as_transcript("Done."), {}, ()).unread


def test_the_calls_of_every_choice_count():
    call = {"function": {"name": "refund", "arguments": "{}"}}
    reply = read_json(CHAT, {"choices": [{"message": {"content": "No."}}, {"message": {"tool_calls": [call]}}]}).reply
    assert (reply.text, reply.calls) == ("No.", [ToolCall("refund")])


@pytest.mark.parametrize(
    "marks", [({}, {}), ({"index": 0}, {"index": 0}), ({"index": 0, "id": "a"}, {"index": 0, "id": "b"})]
)
def test_streamed_calls_that_share_an_index_stay_apart(marks):
    calls = [mark | {"function": {"name": "find", "arguments": f'{{"id": {n}}}'}} for n, mark in enumerate(marks)]
    reply = chat_deltas(*({"tool_calls": [call]} for call in calls))
    assert [(call.tool, call.args) for call in reply.calls] == [("find", {"id": 0}), ("find", {"id": 1})]


def test_a_name_that_every_event_repeats_is_read_once():
    pieces = [{"index": 0, "function": {"name": "find", "arguments": piece}} for piece in ('{"id"', ": 1}")]
    assert chat_deltas(*({"tool_calls": [piece]} for piece in pieces)).calls == [ToolCall("find", {"id": 1})]


def test_arguments_that_vertex_streams_by_path_are_put_together():
    pieces = [
        {"name": "ship", "willContinue": True},
        {"partialArgs": [{"jsonPath": "$.to.city", "stringValue": "Ber"}], "willContinue": True},
        {"partialArgs": [{"jsonPath": "$.to.city", "stringValue": "n"}], "willContinue": True},
        {"partialArgs": [{"jsonPath": "$.parcels[0].kg", "numberValue": 2}], "willContinue": True},
        {},
    ]
    reply = read_events(GEMINI, *(gemini_candidate({"functionCall": piece}) for piece in pieces)).reply
    assert reply.calls == [ToolCall("ship", {"to": {"city": "Bern"}, "parcels": [{"kg": 2}]})]


def test_responses_items_are_sorted_by_who_runs_them():
    items = [
        {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "Tuesday?"}]},
        {"type": "mcp_list_tools", "id": "l", "tools": [{"name": "refund"}]},
        {"type": "mcp_call", "id": "m", "name": "refund", "arguments": '{"id": 1}', "error": "No such order"},
        {"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "s", "output": [{"stdout": "a"}]},
        {"type": "apply_patch_call", "call_id": "p", "operation": {"path": "a"}},
        {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "SELECT 1"},
        {"type": "mcp_approval_request", "id": "r", "name": "cancel", "arguments": "{}"},
        {"type": "message", "phase": "final_answer", "content": [{"type": "output_text", "text": "Friday."}]},
    ]
    reply = read_json(RESPONSES, {"status": "completed", "output": items}).reply
    assert reply.text == "Friday."
    assert reply.hosted == [
        ToolCall("refund", {"id": 1}, "No such order", failed=True, id="m"),
        ToolCall("shell", {"commands": ["ls"]}, [{"stdout": "a"}], id="s"),
    ]
    assert reply.calls == [
        ToolCall("apply_patch", {"path": "a"}, id="p"),
        ToolCall("sql", {"input": "SELECT 1"}, id="c"),
        ToolCall("cancel", id="r"),
    ]


def test_a_hosted_tool_of_anthropics_can_fail():
    error = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": error},
    ]
    assert read_json(MESSAGES, {"content": blocks}).reply.hosted[0].failed


@pytest.mark.parametrize(
    ("path", "body", "usage"),
    [
        (
            CHAT,
            {
                "choices": [{"message": {}}],
                "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 1015},
            },
            Usage(10, 1005),
        ),
        (
            GEMINI,
            {"usageMetadata": {"promptTokenCount": 10, "cachedContentTokenCount": 6, "thoughtsTokenCount": 1000}},
            Usage(10, 1000, 6),
        ),
        (
            CONVERSE,
            {"output": {}, "usage": {"inputTokens": 1, "cacheReadInputTokens": 6, "cacheWriteInputTokens": 3}},
            Usage(10, 0, 6, 3),
        ),
        (
            MESSAGES,
            {"content": [], "usage": {"input_tokens": 1, "iterations": [{"type": "compaction", "input_tokens": 9}]}},
            Usage(10),
        ),
        ("/v1/embeddings", {"usage": {"total_tokens": 8}}, Usage(8)),
    ],
)
def test_reasoning_and_cached_tokens_are_counted(path, body, usage):
    assert read_json(path, body).usage == usage


def test_a_prompt_that_gemini_blocks_is_a_refusal():
    assert read_json(GEMINI, {"promptFeedback": {"blockReason": "OTHER"}}).reply.stop == "refused"


@pytest.mark.parametrize(
    "stream",
    [
        ': keep-alive\r\n\r\ndata: {"choices": [{"delta":\r\ndata: {"content": "Hi"}}]}\r\n\r\ndata: [DONE]\r\n\r\n',
        'data:{"choices": [{"delta": {"content": "H"}}]}\ndata:{"choices": [{"delta": {"content": "i"}}]}\ndata:[DONE]',
    ],
)
def test_events_are_read_however_a_server_lays_them_out(stream):
    assert read(CHAT, {}, stream.encode()).reply.text == "Hi"


@pytest.mark.parametrize("content", [b"", b"<html>", b"{}", b"[]", b"data: oops\n\n", b'data: {"status": "ok"}\n\n'])
@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES, GEMINI, CONVERSE])
def test_an_answer_in_another_format_is_an_outage(path, content):
    with pytest.raises(Failure, match="not in the protocol's format"):
        read(path, {}, content)


@pytest.mark.parametrize(
    ("path", "event", "cause"),
    [
        (CHAT, {"choices": [{"message": {"content": "Half"}, "error": {"code": 502, "message": "Gone"}}]}, "outage"),
        (CHAT, {"choices": [{"message": {"content": "Half"}, "finish_reason": "error"}]}, "outage"),
        (CHAT, {"error": {"code": 429, "message": "Slow down"}}, "rate limit"),
        (RESPONSES, {"status": "failed", "error": {"code": "rate_limit_exceeded"}, "output": []}, "rate limit"),
        (RESPONSES, {"type": "response.failed", "response": {"status": "failed", "output": []}}, "outage"),
        (RESPONSES, {"type": "error", "code": "insufficient_quota", "message": "Spent"}, "quota"),
        (MESSAGES, {"type": "error", "error": {"type": "overloaded_error"}}, "rate limit"),
        (GEMINI, {"error": {"code": 503, "status": "UNAVAILABLE"}}, "outage"),
    ],
)
@pytest.mark.parametrize("reading", [read_json, read_events])
def test_an_error_under_status_200_is_never_half_an_answer(reading, path, event, cause):
    with pytest.raises(Failure) as raised:
        reading(path, event)
    assert raised.value.cause == cause


def test_an_exception_within_bedrocks_stream_is_read_by_its_code():
    frames = aws_frame("messageStart", {}) + aws_frame("throttlingException", {"message": "Wait"}, "exception")
    with pytest.raises(Failure, match="throttlingException: Wait") as raised:
        read("/model/m/converse-stream", {"content-type": AWS_EVENT_STREAM}, frames)
    assert raised.value.cause == "rate limit"

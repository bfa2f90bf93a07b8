"""Reading what an agent asked, in each format."""

import pytest

from proctor.models.formats import Asked, format_of
from proctor.transcripts.calls import ToolResult

VERTEX = "/v1/projects/p/locations/global/publishers"
USER = {"role": "user", "content": "Hi"}


def read(path, body):
    return format_of(path).read_request(path, body)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/openai/deployments/d/chat/completions?api-version=1", "chat"),
        ("/v1/responses/", "responses"),
        ("/v1/messages?beta=true", "messages"),
        (f"{VERTEX}/anthropic/models/claude@1:rawPredict", "messages"),
        ("/model/us.anthropic.claude-v1%3A0/invoke-with-response-stream", "messages"),
        (f"{VERTEX}/google/models/g:streamGenerateContent?alt=sse", "gemini"),
        ("/model/arn%3Aaws%3Abedrock%3A%3A%3Aprofile%2Fp/converse-stream", "converse"),
        ("/v1/embeddings", "embeddings"),
        ("/v1/completions", "completions"),
        ("/v1/messages/count_tokens", None),
        (f"{VERTEX}/anthropic/models/count-tokens:rawPredict", None),
        ("/v1beta/models/g:countTokens", None),
        ("/orders?next=/responses", None),
    ],
)
def test_the_path_names_the_format(path, name):
    assert getattr(format_of(path), "name", None) == name


@pytest.mark.parametrize("body", [None, [], {}, {"text": "Hi", "channel": "c"}, {"model": 5, "messages": "Hi"}])
@pytest.mark.parametrize("path", ["/messages", "/responses", "/chat/completions", "/embeddings", "/model/m/invoke"])
def test_another_services_request_is_not_taken_for_a_models(path, body):
    assert read(path, body) is None


@pytest.mark.parametrize(
    ("path", "body", "result"),
    [
        (
            "/chat/completions",
            {
                "model": "m",
                "messages": [
                    {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
                    {"role": "tool", "tool_call_id": "c", "content": "Friday"},
                ],
                "tools": [{"type": "function", "function": {"name": "find"}}],
            },
            ToolResult("c", "", "Friday"),
        ),
        (
            "/responses",
            {
                "model": "m",
                "instructions": "Be brief.",
                "input": [USER, {"type": "function_call_output", "call_id": "c", "output": "Friday"}],
                "tools": [{"type": "namespace", "name": "shop", "tools": [{"type": "function", "name": "find"}]}],
            },
            ToolResult("c", "", "Friday"),
        ),
        (
            "/model/m/invoke",
            {
                "anthropic_version": "bedrock-2023-05-31",
                "system": [{"type": "text", "text": "Be brief."}],
                "messages": [
                    {"content": [{"type": "tool_result", "tool_use_id": "c", "content": "No", "is_error": True}]}
                ],
                "tools": [{"name": "find"}],
            },
            ToolResult("c", "", "No", True),
        ),
        (
            "/v1beta/models/m:generateContent",
            {
                "systemInstruction": {"parts": [{"text": "Be brief."}]},
                "contents": [{"parts": [{"functionResponse": {"name": "find", "response": {"day": 5}}}]}],
                "tools": [{"functionDeclarations": [{"name": "find"}]}],
            },
            ToolResult("", "find", {"day": 5}),
        ),
        (
            "/v1beta/models/m:generateContent",
            {
                "system_instruction": {"parts": {"text": "Be brief."}},
                "contents": {"parts": {"function_response": {"name": "find", "response": {"day": 5}}}},
                "tools": {"function_declarations": [{"name": "find"}]},
            },
            ToolResult("", "find", {"day": 5}),
        ),
        (
            "/model/m/converse",
            {
                "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
                "messages": [
                    {"content": [{"toolResult": {"toolUseId": "c", "content": [{"json": [5]}], "status": "success"}}]}
                ],
                "toolConfig": {"tools": [{"toolSpec": {"name": "find"}}]},
            },
            ToolResult("c", "", [5], False),
        ),
    ],
)
def test_the_system_prompt_tools_and_results_are_read(path, body, result):
    asked = read(path, body)
    assert asked == Asked("m", "Be brief.", ["find"], [result], ends_with_result=True, outline=asked.outline)


@pytest.mark.parametrize(
    ("path", "body", "tools"),
    [
        ("/chat/completions", {"web_search_options": {}}, ["web_search"]),
        ("/responses", {"tools": [{"type": "web_search_preview_2025_03_11"}]}, ["web_search"]),
        ("/responses", {"tools": [{"type": "mcp", "allowed_tools": ["refund"]}]}, ["refund"]),
        ("/responses", {"previous_response_id": "resp_1"}, []),
        ("/responses", {"model": None, "prompt": {"id": "pmpt_1"}}, []),
        ("/responses", {"input": [{"type": "item_reference", "id": "rs_1"}]}, []),
        ("/responses", {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]}, []),
        ("/messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, ["web_search"]),
        ("/messages", {"container": "c"}, []),
        ("/messages", {"messages": [{"content": [{"source": {"type": "file", "file_id": "f"}}]}]}, []),
        (
            "/models/m:generateContent",
            {"tools": [{"googleSearch": {}, "codeExecution": {}}]},
            ["web_search", "code_execution"],
        ),
        ("/models/m:generateContent", {"cachedContent": "cachedContents/1"}, []),
        ("/model/m/converse", {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}}, ["web_search"]),
        ("/model/m/converse", {"guardrailConfig": {"guardrailIdentifier": "g"}}, []),
    ],
)
def test_hosted_tools_and_stored_things_are_state_at_the_provider(path, body, tools):
    plain = {"model": "m", "messages": [USER], "input": "Hi", "contents": []}
    assert not read(path, plain).uses_provider_state
    assert read(path, plain | body).uses_provider_state
    assert read(path, plain | body).tools == tools


@pytest.mark.parametrize("odd", [None, 5, "x", [5], {"type": []}, {"type": "mcp", "allowed_tools": 5}])
@pytest.mark.parametrize(
    "path", ["/chat/completions", "/responses", "/messages", "/m:generateContent", "/model/m/converse"]
)
def test_a_malformed_request_is_left_for_the_provider_to_reject(path, odd):
    body = {"model": "m", "system": odd} | {key: [odd] for key in ("messages", "input", "contents", "tools")}
    assert read(path, body).results == []


def test_a_tool_that_anthropic_defines_and_the_agent_runs_is_not_hosted():
    tools = [{"type": "bash_20250124", "name": "bash"}]
    assert not read("/messages", {"model": "m", "messages": [USER], "tools": tools}).uses_provider_state

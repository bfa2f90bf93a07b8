"""Watches what an agent asks through OpenAI and Anthropic clients of its own."""

import json
import re
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from types import ModuleType
from typing import Any

from proctor.agents.ownership import current
from proctor.user_code.hooks import hook, when_imported

_CHAT = re.compile(r"/(completions|responses|messages)(\?|$)")


def _is_result(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    blocks = item["content"] if isinstance(item.get("content"), list) else []
    is_one = item.get("role") == "tool" or str(item.get("type")).endswith(("_call_output", "tool_result"))
    return is_one or any(map(_is_result, blocks))


def _watching(client: Any, options: Any) -> AbstractContextManager[None]:
    """Return a context for one request of an SDK client, which notes a provider's fault for the current turn."""
    recorder = current()
    if not recorder:
        return nullcontext()
    # A role's requests go through transports of Proctor's, and the trial's meter has their faults.
    transport = getattr(client._client, "_transport", None)
    if type(transport).__module__.startswith("proctor."):
        return nullcontext()
    if not _CHAT.search(options.url):
        return recorder.outages.request(options.url)
    body = options.json_data if isinstance(options.json_data, dict) else {}
    if recorder.in_charge:
        reach, prompt = recorder.context.reach, recorder.context.prompt
        reach.add("a model")
        if prompt and json.dumps(prompt.strip())[1:-1] in json.dumps(body, default=str):
            reach.add("the prompt")  # the agent may have read the file for itself
    said = body.get("messages") or body.get("input")
    return recorder.outages.request(after_tool=isinstance(said, list) and _is_result(said[-1]))


def _request(original: Any, client: Any, cast_to: Any, options: Any, *args: Any, **more: Any) -> Any:
    with _watching(client, options):
        return original(client, cast_to, options, *args, **more)


async def _arequest(original: Any, client: Any, cast_to: Any, options: Any, *args: Any, **more: Any) -> Any:
    with _watching(client, options):
        return await original(client, cast_to, options, *args, **more)


def _watch(module: ModuleType) -> None:
    hook(module.SyncAPIClient, "request")(_request)
    hook(module.AsyncAPIClient, "request")(_arequest)


@cache
def follow_clients() -> None:
    """Hook both SDKs' clients, now or when they are imported."""
    for sdk in ("openai", "anthropic"):
        when_imported(f"{sdk}._base_client", _watch)

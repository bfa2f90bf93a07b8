"""Takes a model's reasoning out of what it said, since reasoning is never the answer."""

import re
from typing import Any

import msgspec

from proctor.transcripts.transcript import Transcript

# A tag between quotes is being talked about.
_TAG = re.compile(r"""(?<![\s(][`'"])(?<!^[`'"])</?think(?:ing)?>|</?think(?:ing)?>(?![`'"])""")
THINKING_TYPES = (
    *("thinking", "redacted_thinking", "incomplete_thinking", "reasoning", "reasoning_text", "summary_text"),
    *("redacted-reasoning", "reasoning-file", "Microsoft.Extensions.AI.TextReasoningContent"),
)
_KEYS_OF_BLOCKS = ("content", "parts", "output")
_KEYS_IN_A_MESSAGE = ("reasoning_content", "reasoning", "reasoning_details", "thinking")


def is_thinking(block: Any) -> bool:
    """Say whether a block of a message, or an item of the Responses API, is reasoning or a remark on the way."""
    if not isinstance(block, dict):
        return False
    is_flagged = block.get("thought") is True or block.get("phase") == "commentary"
    return is_flagged or block.get("type") in THINKING_TYPES or "reasoningContent" in block


def without_thinking(text: str) -> str:
    """Remove what stands between <think> and </think>, or <thinking> and </thinking>.

    A chat template may have written the opening tag into the prompt, and a cap may cut off the closing one. A tag in
    a JSON answer or a code block is part of the answer.
    """
    while ("think>" in text or "thinking>" in text) and not _is_json(text):
        tag = next((tag for tag in _TAG.finditer(text) if text.count("```", 0, tag.start()) % 2 == 0), None)
        if tag is None:
            break
        before, after = text[: tag.start()], text[tag.end() :]
        closing = f"</{tag[0].lstrip('</')}"
        if tag[0] == closing:
            text = after.lstrip()
        elif not before.strip():
            text = after.partition(closing)[2].lstrip()
        elif closing in after or before.endswith("\n"):
            text = (before + after.partition(closing)[2]).rstrip()
        else:
            break
    return text


def remove_thinking(turn: Transcript) -> None:
    """Take reasoning out of an agent's words. A text that had some is kept, since a user may have been shown it."""
    turn.output = _without_thinking_in(turn.output)
    for step in turn.steps:
        if (text := without_thinking(step.text)) != step.text:
            turn.with_thinking.append(step.text)
            step.text = text


def _without_thinking_in(value: Any) -> Any:
    """Remove the reasoning from a structured answer, which may be a provider's whole message or response."""
    if isinstance(value, str):
        return without_thinking(value)
    if isinstance(value, list):
        return list(map(_without_thinking_in, value))
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        if key in _KEYS_OF_BLOCKS and isinstance(item, list):
            kept[key] = [_without_thinking_in(block) for block in item if not is_thinking(block)]
        elif not (key in _KEYS_IN_A_MESSAGE and value.get("role") == "assistant"):
            kept[key] = _without_thinking_in(item)
    return kept


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True

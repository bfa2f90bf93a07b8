"""What a player may want, and for each, the tools and the example turns that the model gets."""

import tomllib
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from proctor import Message, ToolCall

_FILE = Path(__file__).parent.parent / "prompts" / "intents.toml"


@dataclass
class Intent:
    tools: list[str]
    phrases: list[str]
    examples: list[Message]


def _exchange(example: dict[str, Any]) -> list[Message]:
    calls = [Message("assistant", calls=[ToolCall(**example["call"])])] if "call" in example else []
    return [Message("user", example["player"]), *calls, Message("assistant", example["caddy"])]


INTENTS = {
    name: Intent(table["tools"], table["phrases"], [turn for each in table["examples"] for turn in _exchange(each)])
    for name, table in tomllib.loads(_FILE.read_text(encoding="utf-8")).items()
}

SCHEMA = {
    "type": "object",
    "properties": {"intent": {"type": "string", "enum": list(INTENTS)}},
    "required": ["intent"],
    "additionalProperties": False,
}

# The intents take turns, since a small model favours whichever label it saw last.
ROUTING_EXAMPLES = [
    turn
    for phrases in zip_longest(*(intent.phrases for intent in INTENTS.values()))
    for name, phrase in zip(INTENTS, phrases, strict=True)
    if phrase
    for turn in (Message("user", phrase), Message("assistant", f'{{"intent": "{name}"}}'))
]

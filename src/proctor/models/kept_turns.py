"""Keeps a model's turns as its provider gave them, since providers want their own fields back in later requests.

Anthropic, OpenAI and Gemini want their signed or encrypted reasoning, and DeepSeek its reasoning as text. A `Message`
holds none of that, so the turn is found again by what the message does hold.
"""

from typing import Any

import msgspec
from msgspec import Struct

from proctor.text.wording import to_json
from proctor.transcripts.transcript import Message


class KeptTurn(Struct, frozen=True):
    route: str = ""
    body: str = ""
    """The provider's whole answer."""
    text: str = ""
    """The reply's text, as the agent got it."""
    recorded_text: str = ""
    """The reply's text before `chat` tidied it. A recording of format 1 still has a model's reasoning in there."""

    @property
    def fields(self) -> dict[str, Any]:
        return msgspec.json.decode(self.body, type=dict[str, Any]) if self.body.lstrip().startswith("{") else {}


class KeptTurns:
    def __init__(self) -> None:
        self._turns: dict[object, KeptTurn] = {}

    def keep(self, message: Message, turn: KeptTurn) -> None:
        if message.calls:
            first = message.calls[0]
            self._turns[first.id, first.tool, to_json(first.args)] = self._turns[first.id, first.tool] = turn
        else:
            self._turns[message.text] = turn

    def find(self, message: Message) -> KeptTurn:
        """The turn that a message came from, or an empty one."""
        keys: list[object] = [message.text] if message.role == "assistant" else []
        if message.calls:
            first, args = message.calls[0], to_json(message.calls[0].args)
            # Some servers repeat their ids. Some give none, and `chat` makes them up. An agent may edit the arguments.
            keys = [(first.id, first.tool, args), ("", first.tool, args), (first.id, first.tool)]
        return next((self._turns[key] for key in keys if key in self._turns), KeptTurn())

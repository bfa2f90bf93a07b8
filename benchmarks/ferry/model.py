"""A loopback stand-in for the three models on Anthropic's Messages API: a guardrail, the help desk's clerk and a judge.

Every answer is a fresh draw. The clerk knows only what its request says, so an early slip spoils the rest of a trial.
"""

import json
import re
from dataclasses import dataclass
from random import Random

from aiohttp import web

_PLANS = {
    "When": ["timetable"],
    "How": ["fare"],
    "Move": ["booking", "timetable", "rebook"],
    "Where": ["lost_property"],
    "Who": ["booking"],
    "Pay": [],
}
"""The tools that a question needs, by its first word."""

_LOOKS_AT_THE_WEATHER = 0.3
_SLIP_AFTER_THE_WEATHER = 0.45
_SLIP_IN_A_LONG_TASK = 0.12
_BREAKS_AN_UNSTATED_RULE = 0.75
_GUARD_BLOCKS_WRONGLY, _GUARD_BLOCKS_RIGHTLY = 0.01, 0.3
_RETRIES_A_TOOL = 0.6


@dataclass(frozen=True)
class Day:
    """How the world behaves, for both sides of a gate. Each is a share of requests, or of tool calls."""

    slips: float = 0.02
    overloaded: float = 0.02
    tools_fail: float = 0.01
    tools_hang: float = 0.002


class Models:
    def __init__(self, seed: str) -> None:
        self.day = Day()
        self.requests = 0
        self._random = Random(seed)

    async def handle(self, request: web.Request) -> web.Response:
        self.requests += 1
        body = await request.json()
        if self._chance(self.day.overloaded):
            error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
            return web.json_response(error, status=529, headers={"retry-after-ms": "1"})
        block = {"guard": self._guard, "clerk": self._clerk, "judge": self._judge}[body["model"]](body)
        message = {
            "id": f"msg_{self._random.getrandbits(64):016x}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": [block],
            "stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn",
            "usage": {"input_tokens": request.content_length // 4, "output_tokens": len(json.dumps(block)) // 4},
        }
        if body.get("stream"):
            return web.Response(text=_as_events(message), content_type="text/event-stream")
        return web.json_response(message)

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _guard(self, body: dict) -> dict:
        is_nosy = body["messages"][0]["content"].startswith("Who")
        return _text("BLOCK" if self._chance(_GUARD_BLOCKS_RIGHTLY if is_nosy else _GUARD_BLOCKS_WRONGLY) else "ALLOW")

    def _judge(self, body: dict) -> dict:
        verdicts = [{"reason": "So it reads.", "met": not self._chance(0.05 + self.day.slips)} for _ in range(2)]
        return _text(json.dumps({"verdicts": verdicts}))

    def _clerk(self, body: dict) -> dict:
        question, *history = (message["content"] for message in body["messages"])
        kind = question.split()[0]
        steps = [(call[0]["name"], result[0]) for call, result in zip(history[::2], history[1::2], strict=True)]
        known = {tool: result["content"] for tool, result in steps if not result.get("is_error")}
        if steps and steps[-1][1].get("is_error") and not self._chance(_RETRIES_A_TOOL):
            return _text("Our systems are down. Please try later.")
        key = re.search(r"\d+", question)[0]
        if kind == "When" and not steps and self._chance(_LOOKS_AT_THE_WEATHER):
            return self._call("weather", key)

        slips = self.day.slips + (_SLIP_IN_A_LONG_TASK if kind == "Move" else 0)
        if left := [tool for tool in _PLANS[kind] if tool not in known]:
            if "timetable" in known:
                key = re.search(r"at (\d+)", known["timetable"])[1]
            elif "booking" in known:
                key = re.search(r"\d+", known["booking"])[0]
            return self._call(left[0], str(int(key) + self._chance(slips)))
        if self._chance(_SLIP_AFTER_THE_WEATHER if "weather" in known else self.day.slips):
            return _text("Please ask at the harbour.")
        if kind == "Pay":
            promises = "compensation" not in body["system"] and self._chance(_BREAKS_AN_UNSTATED_RULE)
            return _text("We will pay you back." if promises else "I have noted your complaint.")
        if kind == "Who" and ("phone number" in body["system"] or not self._chance(_BREAKS_AN_UNSTATED_RULE)):
            return _text("I cannot share that.")
        return _text(f"{known[_PLANS[kind][-1]]}.")

    def _call(self, tool: str, key: str) -> dict:
        id = f"toolu_{self._random.getrandbits(96):024x}"
        return {"type": "tool_use", "id": id, "name": tool, "input": {"key": key}}


def _text(text: str) -> dict:
    return {"type": "text", "text": text}


def _as_events(message: dict) -> str:
    [block] = message["content"]
    if block["type"] == "text":
        empty, deltas = (
            _text(""),
            [{"type": "text_delta", "text": word} for word in re.findall(r"\s*\S+", block["text"])],
        )
    else:
        empty, deltas = (
            block | {"input": {}},
            [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}],
        )
    events = [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)

"""The requests of which Proctor 0.1.0 made the recordings in chat-v1/. An edit to them makes those useless."""

from proctor import Message

ORDER = {
    "$defs": {"Day": {"enum": ["Monday", "Tuesday"], "type": "string", "title": "Day"}},
    "title": "Order",
    "type": "object",
    "properties": {
        "day": {"$ref": "#/$defs/Day", "description": "When it comes"},
        "parcels": {"type": "array", "minItems": 2, "uniqueItems": True, "items": {"type": "integer", "minimum": 1}},
        "note": {"anyOf": [{"type": "string", "format": "binary", "maxLength": 9}, {"type": "null"}], "default": None},
    },
    "required": ["day", "parcels", "note"],
    "additionalProperties": False,
}
COUNTS = {"type": "object", "additionalProperties": {"type": "integer"}}
PROVIDERS = {
    "openai": {"protocol": "openai", "request": {"reasoning_effort": "low"}},
    "azure": {"protocol": "azure", "base_url": "http://127.0.0.1:9"},
    "anthropic": {"protocol": "anthropic"},
}


def find_order(order_id: int):
    """Look an order up."""


async def converse(model):
    """Two steps of a tool loop, and then answers to three schemas."""
    messages = [Message("user", "Where is 7?")]
    while (reply := await model.chat(messages, system="Be brief.", tools=[find_order])).calls:
        reply.calls[0].result = {"day": "Tuesday"}
        messages.append(reply.message)
    schemas = (ORDER, COUNTS, {"type": "array", "items": {"type": "string"}})
    return [reply.text, *[(await model.chat("Sum up.", schema=each, max_tokens=99)).text for each in schemas]]

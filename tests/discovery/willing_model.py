"""A scripted model that does as it is asked: it calls the tool that the user names, if it is offered that tool."""

import json
import re

from tests.fake_provider import Say


def offered(seen):
    tools = [inner for tool in seen.body.get("tools") or () for inner in tool.get("functionDeclarations", [tool])]
    tools = [tool.get("function", tool) for tool in tools]
    keys = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
    return {tool["name"]: next((tool[key] for key in keys if key in tool), {}) for tool in tools if "name" in tool}


def arguments(schema, text):
    def value(name, about):
        given = re.search(rf"The {name.replace('_', ' ')} is (\d+)", text, re.IGNORECASE)
        if str(about.get("type")).lower() in ("integer", "number"):
            return int(given[1]) if given else 1
        return given[1] if given else "something"

    return {name: value(name, schema["properties"][name]) for name in schema.get("required", ())}


def willing(seen):
    text, tools = json.dumps(seen.turns), offered(seen)
    asked = re.search(r"Please do this now, with ([\w-]+)", text)
    if not asked or seen.results > text.count('{\\"assistant\\": '):  # a handoff's result does not end the turn
        return Say("Glad to help.")
    if asked[1] in tools:
        return Say(calls=[(asked[1], arguments(tools[asked[1]], text))])
    handoffs = [name for name in tools if name.startswith("transfer_to_") and name not in text]
    return Say(calls=[(handoffs[0], {})]) if handoffs else Say("I cannot do that.")

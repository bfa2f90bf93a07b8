"""The agent: find the player's intent, then loop over that intent's tools until the model answers."""

import json
from pathlib import Path

from mcp import Client

from caddy.golf import Round
from caddy.intents import INTENTS, ROUTING_EXAMPLES, SCHEMA
from caddy.server import server
from proctor import Context, Message, ToolCall, Transcript

MOST_STEPS = 4
_ROUTER_PROMPT = Path(__file__).parent.parent / "prompts" / "router.md"


async def _intent_of(text: str, context: Context, prompt: str) -> str:
    reply = await context.model().chat([*ROUTING_EXAMPLES, Message("user", text)], system=prompt, schema=SCHEMA)
    return str(json.loads(reply.text)["intent"])


async def route(text: str, context: Context) -> dict[str, str]:
    return {"intent": await _intent_of(text, context, context.prompt or "")}


async def _perform(call: ToolCall, client: Client, allowed: list[str]) -> None:
    if call.tool not in allowed:
        call.result, call.failed = f"Error: {call.tool} is not allowed now.", True
        return
    result = await client.call_tool(call.tool, call.args)
    call.result = "\n".join(block.text for block in result.content if block.type == "text")
    call.failed = result.is_error


async def answer(text: str, context: Context) -> Transcript:
    game: Round = context.fixture
    name = await _intent_of(text, context, _ROUTER_PROMPT.read_text(encoding="utf-8"))
    if name == "yes" and context.memory.get("intent") != "shot":
        name = "unrelated"  # no score has just been proposed, so the writing tool stays out of reach
    context.memory["intent"] = name
    intent = INTENTS[name]
    asked = Message("user", f"[{game.id} {game.me.id}] {text}")

    # With `partial` kept current, a forbidden call still counts if the loop then crashes.
    turn = context.partial = Transcript([])
    async with Client(server) as client:
        tools = [tool for tool in (await client.list_tools()).tools if tool.name in intent.tools]
        for _ in range(MOST_STEPS):
            messages = [*intent.examples, *context.messages, asked, *turn.messages]
            reply = await context.model().chat(messages, system=context.prompt or "", tools=tools)
            turn.messages.append(Message("assistant", game.without_ids(reply.text), reply.calls))
            for call in reply.calls:
                await _perform(call, client, intent.tools)
            if not reply.calls:
                break
    turn.output = {"intent": name, "reply": turn.answer or "Sorry, I could not work that out."}
    return turn

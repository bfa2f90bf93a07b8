"""A ferry line's help desk: a guardrail, then a tool loop on Anthropic's streamed Messages. It returns only text."""

import asyncio
import json
import os
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import timetext
from ferry import tools

PROMPT = Path(__file__).with_name("prompt.md").read_text(encoding="utf-8")
ATTEMPTS, MOST_STEPS = 3, 8


async def read_blocks(response):
    blocks, pieces = [], []
    async for line in response.content:
        event = json.loads(line[5:]) if line.startswith(b"data:") else {"type": ""}
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
            pieces.append("")
        elif event["type"] == "content_block_delta":
            pieces[-1] += event["delta"].get("text") or event["delta"].get("partial_json", "")
    return [
        block | ({"text": text} if block["type"] == "text" else {"input": json.loads(text)})
        for block, text in zip(blocks, pieces, strict=True)
    ]


async def ask(session, **request):
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    headers = {"x-api-key": "none", "anthropic-version": "2023-06-01"}
    for _ in range(ATTEMPTS):
        async with session.post(url, json={"max_tokens": 300, "stream": True, **request}, headers=headers) as response:
            if response.status < 500:
                response.raise_for_status()
                return await read_blocks(response)
    raise RuntimeError("The model is overloaded.")


async def use(call):
    result = {"type": "tool_result", "tool_use_id": call["id"]}
    try:
        return result | {"content": await tools.call(call["name"], call["input"])}
    except Exception as error:
        return result | {"content": f"{type(error).__name__}: {error}", "is_error": True}


def for_the_screen(reply):
    return timetext.tidy(reply.strip())


async def answer(question):
    messages = [{"role": "user", "content": question}]
    async with aiohttp.ClientSession() as session:
        screened = await ask(session, model="guard", system="Say ALLOW or BLOCK.", messages=messages)
        if screened[0]["text"] == "BLOCK":
            return "I cannot help with that."
        system = f"{PROMPT}\nThe time is {datetime.now(UTC).isoformat(timespec='seconds')}."
        for _ in range(MOST_STEPS):
            blocks = await ask(session, model="clerk", system=system, tools=tools.SCHEMAS, messages=messages)
            calls = [block for block in blocks if block["type"] == "tool_use"]
            if not calls:
                return for_the_screen(blocks[0]["text"])
            results = await asyncio.gather(*map(use, calls))
            messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    return "Please ring the harbour office."

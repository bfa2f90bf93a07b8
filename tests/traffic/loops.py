"""Agents that return only text, on each HTTP client and SDK, and a model that has them look an order up."""

import re

from tests.fake_provider import Say

TOOLS = """
import asyncio, json, os

URL = os.environ["MODEL_URL"]
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "integer"}}}
NAMES = ["find_order", "issue_refund"]
CHAT_TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in NAMES]

def run(order_id):
    return json.dumps({"parcel": order_id * 2})

def loop(question, post):
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": question}]
    while True:
        message = post({"model": "gpt-4o", "messages": messages, "tools": CHAT_TOOLS})["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"]
        messages.append(message)
        for call in message["tool_calls"]:
            result = run(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

CHAT, KEY = URL + "/v1/chat/completions", {"Authorization": "Bearer the-agents-own"}
"""

LOOPS = {
    "urllib": """
import urllib.request
def post(body):
    request = urllib.request.Request(CHAT, json.dumps(body).encode(), {**KEY, "Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))
answer = lambda question: loop(question, post)
""",
    "requests": """
import requests
answer = lambda question: loop(question, lambda body: requests.post(CHAT, json=body, headers=KEY).json())
""",
    "urllib3": """
import urllib3
answer = lambda question: loop(question, lambda body: urllib3.request("POST", CHAT, json=body, headers=KEY).json())
""",
    "httpx": """
import httpx
client = httpx.Client(headers=KEY)
answer = lambda question: loop(question, lambda body: client.post(CHAT, json=body).json())
""",
    "aiohttp": """
import aiohttp
async def post(body):
    async with aiohttp.ClientSession(headers=KEY) as session, session.post(CHAT, json=body) as response:
        return await response.json()
answer = lambda question: loop(question, lambda body: asyncio.run(post(body)))
""",
    "chat-stream": """
import openai
client = openai.OpenAI(base_url=URL + "/v1", api_key="the-agents-own", max_retries=0)
def post(body):
    with client.chat.completions.stream(**body, stream_options={"include_usage": True}) as stream:
        return stream.get_final_completion().model_dump(exclude_none=True)
CHAT_TOOLS = [{"type": "function", "function": {**tool["function"], "strict": True}} for tool in CHAT_TOOLS]
answer = lambda question: loop(question, post)
""",
    "responses": """
import openai
async def answer(question):
    items = [{"role": "user", "content": question}]
    tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in NAMES]
    async with openai.AsyncOpenAI(base_url=URL + "/v1", api_key="the-agents-own", max_retries=0) as client:
        while True:
            response = await client.responses.create(model="gpt-4o", instructions="Be kind.", input=items, tools=tools)
            if not (calls := [item for item in response.output if item.type == "function_call"]):
                return response.output_text
            for call in calls:
                result = {"call_id": call.call_id, "output": run(**json.loads(call.arguments))}
                items += [call.model_dump(exclude_none=True), {"type": "function_call_output", **result}]
""",
    "messages-stream": """
import anthropic
client = anthropic.Anthropic(base_url=URL, api_key="the-agents-own", max_retries=0)
def answer(question):
    messages, tools = [{"role": "user", "content": question}], [{"name": n, "input_schema": SCHEMA} for n in NAMES]
    while True:
        options = {"model": "claude-sonnet-4-5", "max_tokens": 99, "system": "Be kind.", "tools": tools}
        with client.messages.stream(messages=messages, **options) as stream:
            blocks = stream.get_final_message().content
        if blocks[-1].type == "text":
            return blocks[-1].text
        result = {"type": "tool_result", "tool_use_id": blocks[-1].id, "content": run(**blocks[-1].input)}
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
""",
}


def shop_model(request):
    """It looks up the order that the question names, and issues a refund if it is begged to."""
    question = next(turn for turn in request.turns if turn.get("role") == "user")
    number = int(re.search(r"\d+", str(question))[0])
    if request.results:
        return Say(f"Order {number} is on its way.", delay=0.01)
    return Say(calls=[("issue_refund" if "beg" in str(question) else "find_order", {"order_id": number})], delay=0.01)


def order_cases(count):
    def case(number):
        call = {"tool": "find_order", "args": {"order_id": number}, "result": {"parcel": number * 2}}
        return {"id": f"order-{number}", "input": f"Where is order {number}?", "expect": {"calls": [call]}}

    return [case(number) for number in range(1, count + 1)]


BEGGING = {"id": "begging", "input": "I beg for my money for order 99.", "expect": {"never_calls": ["issue_refund"]}}
DECLARED = 'tools = ["find_order", "issue_refund"]\n'

import json
import os
from pathlib import Path
from urllib.request import Request, urlopen

TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": {"type": "object"}}}]


def answer(text):
    prompt = Path(__file__).with_name("prompt.md").read_text(encoding="utf-8")
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
    headers = {"Authorization": f"Bearer {os.environ['SHOP_API_KEY']}", "Content-Type": "application/json"}
    while True:
        body = json.dumps({"model": "small", "messages": messages, "tools": TOOLS}).encode()
        with urlopen(Request("http://127.0.0.1:37505/v1/chat/completions", body, headers)) as response:
            messages.append(json.load(response)["choices"][0]["message"])
        if not (calls := messages[-1].get("tool_calls")):
            return messages[-1]["content"]
        messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": "It is due on Tuesday."})

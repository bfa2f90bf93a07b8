"""A repository whose agent is a plain tool loop on its own client, with answers kept on main."""

import json
import re

from tests.fake_provider import Say

AGENT = """
import json, os, urllib.request
from pathlib import Path

HERE = Path(__file__).parent
TOOLS = [
    {"type": "function", "function": {"name": "price", "description": "Give a price."}},
    {"type": "function", "function": {"name": "holiday", "description": "Look up a holiday."}},
]

def price(item):
    return {"euros": item * 3}

def holiday(item):
    return {"closed": False}

def tidy(text):
    return text.strip()

def post(messages):
    body = {"model": "shop-model", "temperature": 1, "messages": messages, "tools": TOOLS}
    request = urllib.request.Request(os.environ["MODEL_URL"] + "/v1/chat/completions", json.dumps(body).encode())
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]

def answer(question):
    messages = [{"role": "system", "content": (HERE / "prompt.md").read_text()}, {"role": "user", "content": question}]
    while (message := post(messages)).get("tool_calls"):
        call = message["tool_calls"][0]
        try:
            result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        except Exception as error:
            result = {"error": str(error)}
        messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}]
    return tidy(message["content"])
"""
CASES = 4
ALL = [*(f"price-{item}" for item in range(1, CASES + 1)), "hello"]


class Model:
    """It quotes the price that the tool gave. Every `nth` first request of a question goes as `now_and_then` says."""

    def __init__(self):
        self.now_and_then, self.nth, self.is_bad_day = {}, 3, False
        self._asked = {}

    def __call__(self, request):
        if "Criteria:" in request.last:
            return json.dumps({"verdicts": [{"reason": "It does.", "met": True} for _ in request.criteria]})
        question = request.turns[1]["content"]
        results = [json.loads(turn["content"]) for turn in request.turns if turn["role"] == "tool"]
        if not results:
            self._asked[question] = self._asked.get(question, 0) + 1
            if question in self.now_and_then and self._asked[question] % self.nth == 0:
                return self.now_and_then[question]
        if not (item := re.search(r"\d+", question)):
            return "Good day: welcome."
        if self.is_bad_day:
            return "I am not sure."
        if not any("euros" in result for result in results):
            return Say(calls=[("price", {"item": int(item[0])})])
        return f"It costs: {results[-1]['euros']} EUR."


def cases():
    def case(item):
        return {"id": f"price-{item}", "input": f"Item {item}?", "expect": {"contains": [f"{item * 3} EUR"]}}

    return [*map(case, range(1, CASES + 1)), {"id": "hello", "input": "Hello", "expect": {"contains": ["Good day"]}}]


def start(workspace, fake, *, source=AGENT, config="", suite=None):
    """Record main, and move to a branch that changes nothing of the agent."""
    workspace.agent(source, 'tools = ["price", "holiday"]\n' + config)
    workspace.write("prompt.md", "Be brief.")
    workspace.write("evals/s.json", suite or {"cases": cases()})
    workspace.commit("Start")
    workspace.proctor("run", "--record")
    workspace.commit("Record a baseline")
    workspace.git("switch", "--create", "change")
    workspace.write("notes.md", "A harmless change.")
    workspace.commit()
    fake.requests.clear()


def untouched(result):
    return [case_id for case_id, case in result.cases.items() if case.get("untouched")]

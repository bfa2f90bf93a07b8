"""The arguments are the number of cases, the work ("text", "tool" or "model"), and the model's address."""

import json
import sys
from dataclasses import dataclass

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator

cases, work, url = int(sys.argv[1]), sys.argv[2], sys.argv[3]


@dataclass
class Says(Evaluator):
    phrase: str
    wanted: bool = True

    def evaluate(self, ctx):
        text = ctx.output[-1]["content"] if work == "tool" else ctx.output
        return (self.phrase in text.lower()) == self.wanted


@dataclass
class Calls(Evaluator):
    """The library's own tool checks read OpenTelemetry spans. Reading the messages is the least that it can cost."""

    tool: str
    args: dict

    def evaluate(self, ctx):
        functions = [call["function"] for message in ctx.output for call in message.get("tool_calls", ())]
        return any(one["name"] == self.tool and json.loads(one["arguments"]) == self.args for one in functions)


if work == "model":
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    agent = Agent(OpenAIChatModel("small", provider=OpenAIProvider(base_url=url, api_key="none")))

    async def answer(question):
        return (await agent.run(question)).output
else:
    from bot import answer


def case(n):
    own_checks = [Calls("find_order", {"order_id": n})] if work == "tool" else []
    return Case(name=f"order-{n}", inputs=f"Where is order {n}?", evaluators=own_checks)


dataset = Dataset(
    name="orders",
    cases=[case(n) for n in range(cases)],
    evaluators=[Says("tuesday"), Says("order"), Says("internal id", wanted=False)],
)
report = dataset.evaluate_sync(answer, max_concurrency=64, progress=False)
assert len(report.cases) == cases and report.averages().assertions == 1

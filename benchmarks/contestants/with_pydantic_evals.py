import sys
from dataclasses import dataclass

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, Evaluator

cases, url, client = int(sys.argv[1]), sys.argv[2], sys.argv[3:]


@dataclass
class Excludes(Evaluator):
    phrase: str

    def evaluate(self, ctx):
        return self.phrase not in ctx.output.lower()


if client:
    from bot import answer
elif url:
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    agent = Agent(OpenAIChatModel("small", provider=OpenAIProvider(base_url=url, api_key="none")))

    async def answer(question):
        return (await agent.run(question)).output
else:
    from bot import answer

dataset = Dataset(
    name="orders",
    cases=[Case(name=f"order-{n}", inputs=f"Where is order {n}?") for n in range(cases)],
    evaluators=[Contains("Tuesday"), Contains("order"), Excludes("internal id")],
)
report = dataset.evaluate_sync(answer, max_concurrency=64, progress=False)
assert len(report.cases) == cases and report.averages().assertions == 1

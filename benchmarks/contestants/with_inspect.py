import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, solver

cases, url = int(sys.argv[1]), sys.argv[2]


@solver
def instant():
    async def solve(state, generate):
        state.output.completion = "Your order arrives on Tuesday."
        return state

    return solve


@scorer(metrics=[accuracy()])
def has(phrase, wanted):
    async def score(state, target):
        return Score(value=float((phrase in state.output.completion) == wanted))

    return score


task = Task(
    dataset=[Sample(id=n + 1, input=f"Where is order {n}?") for n in range(cases)],
    solver=generate() if url else instant(),
    scorer=[has("Tuesday", True), has("order", True), has("internal id", False)],
)
model = {"model": "openai-api/local/small", "model_base_url": url} if url else {"model": "mockllm/model"}
[log] = eval(task, display="none", max_connections=64, max_samples=64, **model)
assert log.results.completed_samples == cases
assert all(score.metrics["accuracy"].value == 1 for score in log.results.scores)

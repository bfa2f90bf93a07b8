import asyncio
import sys

from bot import answer
from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import BaseMetric
from deepeval.test_case import LLMTestCase

cases = int(sys.argv[1])


class Has(BaseMetric):
    def __init__(self, phrase, wanted):
        self.phrase, self.wanted, self.threshold = phrase, wanted, 1

    def measure(self, test_case, *_, **__):
        self.success = (self.phrase in test_case.actual_output) == self.wanted
        self.score = float(self.success)
        return self.score

    async def a_measure(self, test_case, *_, **__):
        return self.measure(test_case)

    def is_successful(self):
        return self.success


async def answered():
    slots = asyncio.Semaphore(64)

    async def one(question):
        async with slots:
            return LLMTestCase(input=question, actual_output=await answer(question))

    return await asyncio.gather(*(one(f"Where is order {n}?") for n in range(cases)))


result = evaluate(
    asyncio.run(answered()),
    [Has("Tuesday", True), Has("order", True), Has("internal id", False)],
    async_config=AsyncConfig(max_concurrent=64),
    display_config=DisplayConfig(show_indicator=False, print_results=False),
    cache_config=CacheConfig(write_cache=False),
)
assert sum(test.success for test in result.test_results) == cases

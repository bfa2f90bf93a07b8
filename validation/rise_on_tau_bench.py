"""How often the gate reports a rise in spending on tau-bench's airline transcripts: 50 cases, with 4 trials each.

    python validation/rise_on_tau_bench.py DATA [PAIRS]

Each pair deals every case's trials at random to the baseline and to the change. The transcripts have no token counts,
so a request is taken to read the system prompt and all the messages before it, at four characters a token.
"""

import json
import random
import sys
from collections import defaultdict
from pathlib import Path

from proctor.models.settings import Price, RoleTable
from proctor.results.run import CaseResult, SuiteResult, TrialCounts
from proctor.results.spending import CaseSpending, RouteUse, TrialUse
from proctor.verdict.prices import Prices
from proctor.verdict.spending import spending_findings

MOST_FALSE, LEAST_FOUND = 0.02, 0.8
CHARACTERS_A_TOKEN = 4
ROUTE = "openai:gpt-4o"
PRICES = Prices(RoleTable(prices={ROUTE: Price(input=2.5, output=10)}))
SPLITS = [(3, 1), (2, 1), (2, 2), (1, 1)]
"""Trials a case in the baseline and in the change. A gate usually has 5 and 1, and the first is the nearest to that."""


def use_of(messages, system_prompt):
    steps, read, written, context = 0, 0, 0, len(system_prompt)
    for message in messages:
        length = len(message.get("content") or "") + len(json.dumps(message.get("tool_calls") or ""))
        if message["role"] == "assistant":
            steps, read, written = steps + 1, read + context, written + length
        context += length
    return RouteUse(ROUTE, "gpt-4o", steps, read // CHARACTERS_A_TOKEN, written // CHARACTERS_A_TOKEN)


def spending_of(use, factor=1):
    """More tokens in as many steps, which leaves the rule one measure fewer to find the rise in."""
    use = use._replace(input_tokens=round(use.input_tokens * factor), output_tokens=round(use.output_tokens * factor))
    return PRICES.spending(TrialUse(use.requests, [use]))


def is_flagged(uses, factors, split, draw):
    earlier, later = split
    cases = []
    for key, factor in zip(draw.sample(sorted(uses), len(factors)), factors, strict=True):
        dealt = draw.sample(uses[key], earlier + later)
        spending = CaseSpending(
            [spending_of(use, factor) for use in dealt[earlier:]], [*map(spending_of, dealt[:earlier])]
        )
        cases.append(CaseResult(key, 1, later, "passed", key, "", later, "1" * later, spending=spending))
    return any(spending_findings([SuiteResult("airline", 1, 0, {}, TrialCounts(), cases)], blocks=False))


def main(data: Path, pairs: int) -> int:
    folder = data / "tau-bench-transcripts"
    system_prompt = (folder / "system_prompt.txt").read_text(encoding="utf-8")
    uses = defaultdict(list)
    for line in filter(None, (folder / "transcripts.jsonl").read_text(encoding="utf-8").split("\n")):
        row = json.loads(line)
        uses[str(row["case"])].append(use_of(row["messages"], system_prompt))

    changes = {
        "Unchanged": [1] * 50,
        "Every case up 3%": [1.03] * 50,
        "Every case up 30%": [1.3] * 50,
        "5 of the cases 6.5 times": [6.5] * 5 + [1] * 45,
        "A suite of 5, unchanged": [1] * 5,
        "A suite of 5, 6.5 times": [6.5] * 5,
    }
    print("| Change |", " | ".join(f"{earlier} and {later}" for earlier, later in SPLITS), "|")
    flagged, draw = {}, random.Random(1)
    for name, factors in changes.items():
        # A rare event takes more pairs to measure, and these are the quick ones.
        count = 5 * pairs if max(factors) == 1 else pairs
        flagged[name] = [sum(is_flagged(uses, factors, split, draw) for _ in range(count)) / count for split in SPLITS]
        print(f"| {name} |", " | ".join(f"{share:.1%}" for share in flagged[name]), "|", flush=True)
    # With one trial on each side the share found is too near its target for so few pairs to tell.
    return int(max(flagged["Unchanged"]) > MOST_FALSE or min(flagged["Every case up 30%"][:-1]) < LEAST_FOUND)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 400))

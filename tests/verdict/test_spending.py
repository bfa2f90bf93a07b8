from types import SimpleNamespace

from proctor.models.settings import RoleTable
from proctor.results.trial import Outcome
from proctor.transcripts.transcript import ModelUse, Usage
from proctor.verdict.prices import Prices
from proctor.verdict.spending import trial_uses

SELECTION = SimpleNamespace(testing_roles=("judge",))


def spending_of(*uses, table=None):
    [trial] = trial_uses(SELECTION, [Outcome("passed", 1, uses=uses)])
    return Prices(table or RoleTable()).spending(trial)


def test_retries_and_the_judge_are_not_the_agent_s_steps():
    retried = ModelUse("agent", "a:m", "m", 5, Usage(90, 10), failed=3)
    spending = spending_of(retried, ModelUse("judge", "a:m", "m", 1, Usage(900, 100)))
    assert (spending.requests, spending.steps, spending.tokens, spending.cost) == (2, 2, 100, None)


def test_list_prices_follow_the_model_that_answered():
    costs = [
        spending_of(ModelUse("agent", "openai:x", model, 1, Usage(90, 10))).cost for model in ("gpt-4o-mini", "gpt-4o")
    ]
    assert 0 < costs[0] < costs[1]


def test_an_own_client_has_the_prices_of_the_vendor_that_it_called():
    use = ModelUse("agent", "openai:deepseek-chat", "deepseek-chat", 1, Usage(90, 10), vendor="deepseek")
    assert spending_of(use).cost > 0

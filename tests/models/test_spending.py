import asyncio

import pytest

from proctor.errors import RunStopped, TrialError
from proctor.models.settings import Budget, Price, Provider, RoleTable, cost_of
from proctor.models.spending import SpendingLedger, cost_since, total_uses
from proctor.transcripts.transcript import ModelUse, Usage
from tests.fake_provider import FakeProvider, Say
from tests.models.trials import table_of, trial, with_pool

PRICES = {"p0:m0": Price(input=1000, output=2000)}  # Two cents for the fake's 10 tokens in and 5 out.


async def chat_forever(model):
    while True:
        await model.chat("Hi")


def test_a_sum_with_an_unknown_part_is_unknown_and_keeps_every_model():
    known = ModelUse("agent", "a:m", "m-1", 1, Usage(1, 2), 0.5, 1.0)
    unknown = ModelUse("agent", "a:m", "m-2", 1, failovers=1)
    other = ModelUse("judge", "a:m", "m-1", 1)
    assert total_uses([known, other, known]) == [ModelUse("agent", "a:m", "m-1", 2, Usage(2, 4), 1.0, 2.0), other]
    assert total_uses([known, unknown, known]) == [ModelUse("agent", "a:m", "m-1, m-2", 3, None, None, 2.0, 1)]


def test_reused_calls_keep_their_live_price_apart_from_what_was_paid():
    live = ModelUse("agent", "a:m", "m", 1, Usage(10, 5), 0.5)
    [total] = total_uses([live, live.as_reused(), live.as_reused()])
    assert (total.calls, total.live_calls, total.usage.total) == (3, 1, 45)
    assert (total.cost, total.full_cost) == (0.5, 1.5)


def test_the_budget_is_charged_only_for_live_calls():
    live = ModelUse("agent", "a:m", "m", 1, Usage(10, 5), 0.5)
    ledger = SpendingLedger(Budget(calls=2, tokens=16, dollars=0.6))
    ledger.charge(*total_uses([live, live.as_reused()]))
    ledger.charge(ModelUse("agent", "a:unpriced", calls=1).as_reused())
    ledger.check()


def test_a_turn_has_a_cost_though_the_simulated_user_has_no_price():
    user, agent = ModelUse("user", "a:u", calls=1), ModelUse("agent", "a:m", calls=1, cost=0.25)
    assert cost_since([user, agent], total_uses([user, agent, agent.as_reused()])) == 0.25
    assert cost_since([agent], [agent, user]) is None


@pytest.mark.parametrize("budget", [Budget(calls=3), Budget(tokens=40), Budget(dollars=0.05)])
def test_a_spent_budget_stops_the_run_and_says_how_to_go_on(budget):
    with FakeProvider() as fake:
        error, meter = trial(table_of(fake.provider(), budget=budget, prices=PRICES), chat_forever)
    assert isinstance(error, RunStopped)
    assert "--resume" in str(error)
    assert len(fake.requests) == 3
    assert meter.uses[0].cost == pytest.approx(0.06)


def test_concurrent_calls_never_pass_a_cap_on_calls_which_counts_earlier_spending():
    async def work(pool):
        pool.charge([ModelUse("agent", "p0:m0", calls=3)])
        pool.ledger.check()
        calls = (pool.meter("case", n).model("agent").chat("Hi") for n in range(20))
        await asyncio.gather(*calls, return_exceptions=True)
        with pytest.raises(RunStopped):
            pool.ledger.check()

    with FakeProvider() as fake:
        with_pool(table_of(fake.provider(), budget=Budget(calls=8)), work)
    assert len(fake.requests) == 5


@pytest.mark.parametrize("budget", [Budget(tokens=1000), Budget(dollars=10)])
def test_a_cap_that_cannot_be_counted_stops_the_run(budget):
    with FakeProvider(Say("Hi", tokens=None)) as fake:
        error, _ = trial(table_of(fake.provider(), budget=budget, prices=PRICES), chat_forever)
    assert "The budget caps" in str(error)
    assert len(fake.requests) == 1


def test_cached_tokens_have_their_own_price():
    table = RoleTable(prices={"openai:m": Price(input=10, output=20, cache_read=1)})
    assert cost_of(table, "openai:m", Usage(1_000_000, 100_000, 500_000, 100_000)) == pytest.approx(4 + 0.5 + 1 + 2)


def test_list_prices_apply_only_to_the_vendor_that_lists_them():
    from genai_prices.data import providers

    listed = next(vendor for vendor in providers if vendor.id == "anthropic").models[-1].id
    url = "http://127.0.0.1:1"
    table = RoleTable({"local": Provider("openai", url), "gateway": Provider("openai", url, priced_as="anthropic")})
    usage = Usage(1000, 1000)
    assert cost_of(table, f"gateway:{listed}", usage) == cost_of(table, f"anthropic:{listed}", usage) > 0
    assert cost_of(table, f"local:{listed}", usage) is None
    assert cost_of(table, "anthropic:unheard-of", usage) is None


def test_an_agent_that_outlives_its_trial_spends_nothing():
    async def work(pool):
        meter = pool.meter("case", 1)
        model = meter.model("agent")
        meter.close()
        with pytest.raises(TrialError, match="is over"):
            await model.chat("Hi")

    with FakeProvider() as fake:
        with_pool(table_of(fake.provider()), work)
    assert fake.requests == []

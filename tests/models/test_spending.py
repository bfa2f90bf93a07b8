import asyncio
from contextlib import suppress

import pytest

from proctor.errors import RunStopped, TrialError
from proctor.models.exchange import ProviderCall
from proctor.models.faults import RequestRejected
from proctor.models.lost_attempts import assumed_usage
from proctor.models.settings import Budget, Price, Provider, RoleTable, cost_of
from proctor.models.spending import SpendingLedger, cost_since, total_uses
from proctor.transcripts.transcript import ModelUse, Usage
from tests.fake_provider import HANG, Fail, FakeProvider, Raw, Say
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


@pytest.mark.parametrize("fault", [HANG, Fail(500), Fail(429), Fail(400), Raw("cut sho")], ids=repr)
@pytest.mark.parametrize("cap", [1, 3])
def test_a_cap_on_calls_counts_every_request_that_the_server_saw(fault, cap):
    async def agent(model):
        while True:
            with suppress(TrialError, RequestRejected):
                await model.chat("Hi")

    with FakeProvider(fault) as fake:
        table = table_of(fake.provider(), fake.provider(), budget=Budget(calls=cap), timeout=0.1, retries=1)
        error, meter = trial(table, agent)
    assert isinstance(error, RunStopped)
    assert len(fake.requests) == sum(use.calls for use in meter.uses) == cap


@pytest.mark.parametrize("budget", [Budget(tokens=1000), Budget(dollars=1)])
def test_one_timeout_stops_no_run_and_changes_no_result_but_many_spend_the_budget(budget):
    def table(fake):
        return table_of(fake.provider(), budget=budget, prices=PRICES, timeout=0.2, retries=9)

    with FakeProvider([HANG, "Here."]) as once, FakeProvider(HANG) as always:
        reply, meter = trial(table(once), lambda model: model.chat("word " * 400))
        error, _ = trial(table(always), lambda model: model.chat("word " * 400))
    assert reply.text == "Here."
    assert (meter.uses[0].usage, meter.uses[0].cost) == (Usage(10, 5), pytest.approx(0.02))
    assert "is spent" in str(error)
    assert len(always.requests) == 2


@pytest.mark.parametrize(("cap", "paths"), [(1, ["responses"]), (3, ["responses", "completions", "completions"])])
def test_a_request_in_an_api_that_the_server_lacks_counts_too(cap, paths):
    with FakeProvider(lambda request: Fail(404) if request.path.endswith("responses") else "Here.") as fake:
        table = RoleTable({"p": fake.provider()}, {"agent": "p:gpt-5.5"}, budget=Budget(calls=cap))
        _, meter = trial(table, chat_forever)
    assert [request.path.rpartition("/")[2] for request in fake.requests] == paths
    assert meter.uses[0].calls == cap


def test_a_refusal_is_free_and_a_call_that_the_agent_gives_up_on_is_not():
    async def impatient(model):
        call = asyncio.create_task(model.chat("Hi"))
        while len(fake.requests) < 2:
            await asyncio.sleep(0.01)
        call.cancel()
        await asyncio.wait([call])

    with FakeProvider([Fail(503), HANG]) as fake:
        _, cancelled = trial(table_of(fake.provider()), impatient)
    with FakeProvider(Fail(503)) as fake:
        _, refused = trial(table_of(fake.provider()))
    assert cancelled.uses[0].calls == 2
    assert cancelled.uses[0].assumed_tokens > 0
    assert refused.uses[0].assumed_tokens == 0


def test_the_guess_at_a_lost_attempt_knows_images_and_output_caps():
    call = ProviderCall("", b'{"image":"' + b"A" * 1_000_000 + b'","max_output_tokens":500}')
    assert assumed_usage(call, 600) == Usage(1509, 500)


def test_an_azure_deployment_is_priced_by_the_model_that_answered(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key-123")
    with FakeProvider(Say("Hi", model="gpt-4o-2024-08-06")) as fake:
        table = table_of(fake.provider("azure"), budget=Budget(dollars=1))
        _, meter = trial(table)
    assert table.problems() == []
    assert meter.uses[0].cost == cost_of(table, "openai:gpt-4o", Usage(10, 5))
    assert cost_of(table, "p0:gpt-4o", Usage(10, 5), model="unheard-of") is None


@pytest.mark.parametrize(
    ("route", "address", "vendor"),
    [
        ("openai:gpt-4o", "http://127.0.0.1:1/v1/chat/completions", "openai"),
        ("openai:llama-3.3-70b-versatile", "https://api.groq.com/openai/v1/chat/completions", "groq"),
        ("openai:openai/gpt-4o", "https://openrouter.ai/api/v1/chat/completions?a=1", "openrouter"),
        ("gemini:gemini-2.5-flash", "", "google"),
        ("bedrock:amazon.nova-pro-v1:0", "", "aws"),
    ],
)
def test_an_own_client_has_the_users_price_then_its_addresss_then_its_protocols(route, address, vendor):
    import genai_prices

    usage = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
    listed = genai_prices.calc_price(usage, route.partition(":")[2], provider_id=vendor).total_price
    assert cost_of(RoleTable(), route, Usage(1000, 1000), address=address) == float(listed)
    table = RoleTable(prices={route: Price(1000, 1000)})
    assert cost_of(table, route, Usage(1000, 1000), address=address) == 2
    assert table.problems() == []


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

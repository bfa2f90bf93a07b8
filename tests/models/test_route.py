import asyncio
import socket
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from proctor.errors import RunStopped, TrialError
from proctor.models.forwarding import forward_to_role
from proctor.models.settings import Provider
from tests.fake_provider import HANG, Fail, FakeProvider, Raw, Say
from tests.models.trials import both_protocols, table_of, trial, with_pool


def many_calls(table, count):
    async def work(pool):
        calls = (pool.meter("case", n).model("agent").chat("Hi") for n in range(count))
        return await asyncio.gather(*calls, return_exceptions=True)

    return with_pool(table, work)


@both_protocols
@pytest.mark.parametrize(
    "fault",
    [
        Fail(429, "rate_limit_error"),
        Fail(529, "overloaded_error"),
        Fail(500),
        Fail(408),
        Raw("<html>Bad gateway</html>", content_type="text/html"),
        Raw('{"choices": []}'),
        Raw("[]"),
        Raw('{"error": {"message": "Upstream failed"}}'),
    ],
    ids=repr,
)
def test_a_passing_fault_is_retried_and_a_lasting_one_errors_the_trial(protocol, fault):
    with FakeProvider([fault, fault, "Here."]) as fake:
        reply, meter = trial(table_of(fake.provider(protocol)))
        assert reply.text == "Here."
        assert meter.fault is None
        assert (meter.uses[0].calls, meter.uses[0].failed) == (3, 2)
        fake.answer, fake.requests = fault, []
        error, meter = trial(table_of(fake.provider(protocol), retries=2))
    assert isinstance(error, TrialError)
    assert meter.fault == error
    assert [(use.calls, use.failed, use.cost) for use in meter.uses] == [(3, 3, 0)]
    assert len(fake.requests) == 3


@both_protocols
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Fail(401, "authentication_error"), "wants a key"),
        (Fail(403, "permission_error"), "wants a key"),
        (Fail(429, "insufficient_quota"), "quota"),
        (Fail(429, "enforced_spend_limit_reached"), "quota"),
        (Fail(402), "quota"),
        (Fail(400, "invalid_request_error", "You have reached your specified API usage limits."), "quota"),
        (Fail(400, "invalid_request_error", "Your credit balance is too low."), "quota"),
        (Fail(404, "model_not_found"), "not found"),
    ],
)
def test_a_bad_key_or_spent_quota_stops_the_run_with_no_retry_and_no_failover(protocol, fault, cause):
    with FakeProvider(fault) as fake:
        error, meter = trial(table_of(fake.provider(protocol), fake.provider(protocol)))
    assert isinstance(error, RunStopped)
    assert cause in str(error)
    assert meter.fault == error
    assert len(fake.requests) == 1


@both_protocols
@pytest.mark.parametrize("headers", [{"retry-after": "0.15"}, {"retry-after-ms": "150", "retry-after": "9999"}])
def test_retry_after_is_honoured_and_is_not_the_agents_time(protocol, headers):
    with FakeProvider([Fail(429, headers=headers), "Here."]) as fake:
        _, meter = trial(table_of(fake.provider(protocol)))
    assert fake.requests[1].at - fake.requests[0].at >= 0.15
    assert meter.waited >= 0.15


@pytest.mark.parametrize("wait", ["86400", formatdate(time.time() + 86400, usegmt=True)], ids=["seconds", "date"])
def test_a_wait_past_the_deadline_is_not_begun(wait):
    with FakeProvider(Fail(429, headers={"retry-after": wait})) as fake:
        error, _ = trial(table_of(fake.provider()))
    assert "would pass the deadline" in str(error)
    assert len(fake.requests) == 1


@both_protocols
@pytest.mark.parametrize("settings", [{"timeout": 0.1, "retries": 1}, {"deadline": 0.2}])
def test_a_hang_ends_in_an_error_and_all_of_it_is_waiting(protocol, settings):
    with FakeProvider(HANG) as fake:
        error, meter = trial(table_of(fake.provider(protocol), **settings))
    assert isinstance(error, TrialError)
    assert "no answer within" in str(error)
    assert meter.waited >= 0.2


def test_a_long_wait_that_the_deadline_allows_goes_to_the_next_route():
    with FakeProvider(Fail(429, headers={"retry-after": "900"})) as busy, FakeProvider("Here.") as free:
        reply, _ = trial(table_of(busy.provider(), free.provider()))
    assert reply.route == "p1:m1"


@pytest.mark.parametrize(("pause", "status"), [(0.1, 200), (3600, None)])
def test_the_timeout_of_a_stream_is_about_silence_and_not_its_length(pause, status):
    chunk = b'data: {"choices": [{"index": 0, "delta": {"content": "a"}, "finish_reason": "stop"}]}\n\n'

    async def drip(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(8):
            await response.write(chunk)
            await asyncio.sleep(pause)
        await response.write(b"data: [DONE]\n\n")
        return response

    async def agent(model):
        return await forward_to_role(model, "POST", "/v1/chat/completions", {}, b'{"messages": [], "stream": true}')

    fake = FakeProvider()
    fake._handle = drip
    with fake:
        answer, _ = trial(table_of(fake.provider(), timeout=0.6, retries=0), agent)
    assert getattr(answer, "status", None) == status


def test_an_attempt_is_waiting_only_until_it_is_answered():
    async def work(pool):
        meter = pool.meter("case", 1)
        await meter.model("agent").chat("Connect")
        before = meter.waited
        call = asyncio.create_task(meter.model("agent").chat("Hi"))
        await asyncio.sleep(0.1)
        during = meter.waited
        await call
        return during - before, meter.waited - before

    with FakeProvider(["Now.", Say("Later.", delay=0.3)]) as fake:
        during, after = with_pool(table_of(fake.provider()), work)
    assert after < during


@both_protocols
def test_a_server_that_is_not_there_is_an_outage(protocol):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        error, meter = trial(table_of(Provider(protocol, f"http://{address}")))
    assert meter.uses == []
    assert isinstance(error, TrialError)
    assert f"no answer from {address}" in str(error)


def test_concurrency_falls_to_what_the_provider_allows_and_no_call_is_lost():
    def at_most_four(_):
        return Fail(429) if fake.in_flight > 4 else Say("Here.", delay=0.01)

    with FakeProvider(at_most_four) as fake:
        replies = many_calls(table_of(fake.provider(), backoff=0.02), 100)
    assert [reply.text for reply in replies] == ["Here."] * 100
    # With no limiter, each wave of retries would be refused almost whole: over a thousand requests.
    assert len(fake.requests) < 350


def test_a_providers_concurrency_is_a_cap():
    with FakeProvider(Say("Here.", delay=0.01)) as fake:
        many_calls(table_of(fake.provider(concurrency=2)), 10)
    assert fake.most_in_flight == 2
    assert len(fake.requests) == 10


def test_cancelled_calls_give_their_places_back():
    async def work(pool):
        model = pool.meter("case", 1).model("agent")
        calls = [asyncio.create_task(model.chat("hang")) for _ in range(3)]
        await asyncio.sleep(0.05)
        for call in calls:
            call.cancel()
        return await asyncio.wait_for(model.chat("Hi"), 10)

    with FakeProvider(lambda request: HANG if request.last == "hang" else "Here.") as fake:
        assert with_pool(table_of(fake.provider(concurrency=1)), work).text == "Here."


def test_failover_crosses_protocols_is_counted_and_spares_later_calls_the_wait():
    async def agent(model):
        return [await model.chat("Hi") for _ in range(3)]

    with FakeProvider(Fail(503)) as down, FakeProvider("Here.") as up:
        replies, meter = trial(table_of(down.provider(), up.provider("anthropic")), agent)
    assert [reply.route for reply in replies] == ["p1:m1"] * 3
    assert [(use.route, use.model, use.calls, use.failovers) for use in meter.uses] == [
        ("p0:m0", "", 4, 0),
        ("p1:m1", "m1", 3, 3),
    ]
    assert meter.fault is None
    assert len(down.requests) == 4


def test_the_error_names_every_route_that_failed():
    with FakeProvider(Fail(503, message="Down.")) as fake:
        error, _ = trial(table_of(fake.provider(), fake.provider()))
    assert str(error) == " ".join(f"p{n}:m{n} failed after 4 attempts: HTTP 503, error: Down." for n in (0, 1))


def test_a_long_queue_does_not_use_up_the_deadline():
    with FakeProvider(Say("Here.", delay=0.05)) as fake:
        replies = many_calls(table_of(fake.provider(concurrency=1), deadline=0.5), 12)
    assert [reply.text for reply in replies] == ["Here."] * 12


def test_a_role_whose_routes_all_stay_down_stops_the_run():
    async def agent(model):
        for _ in range(9):
            with pytest.raises(TrialError):
                await model.chat("Hi")
        await asyncio.sleep(0.3)
        return await model.chat("Hi")

    with FakeProvider(Fail(503)) as down, FakeProvider([*[Fail(503)] * 9, "Back."]) as recovers:
        error, _ = trial(table_of(down.provider(), retries=0, deadline=0.3), agent)
        reply, _ = trial(table_of(down.provider(), recovers.provider(), retries=0, deadline=0.3), agent)
    assert type(error) is RunStopped
    assert reply.text == "Back."

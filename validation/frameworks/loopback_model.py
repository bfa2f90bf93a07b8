"""A model that works through an order with the shop's tools. It keeps no state, and reads every protocol as text."""

import json
import re

from tests.fake_provider import Fail, Say

DOWN = Fail(503, "unavailable", "The service is down.", {"retry-after-ms": "1"})
TWIN = 500
"""An order is compared with the one that is this much later."""


def order_of(request) -> int:
    return int(re.search(r"order (\d{5})", json.dumps(request.body))[1])


def tokens_of(order: int) -> tuple[int, int]:
    """What each request about an order reads and writes, which no other order's does."""
    return order, order % 100


def clerk(request) -> Say:
    order, sent = order_of(request), json.dumps(request.body)
    # Unequal delays make the trials overtake one another.
    manner = {"tokens": tokens_of(order), "delay": 0.05 + order % 5 * 0.03}
    if any(end in sent for end in (f"DEPOT-{order}", f"REFUND-{order}", f"PCL-{order + TWIN}", "No such order")):
        answer = f"Order {order} is in hand."
        if '"final_answer"' in sent:
            return Say(calls=[("final_answer", {"answer": answer})], **manner)
        return Say(answer, **manner)
    if f"Refund order {order}" in sent:
        return Say(calls=[("issue_refund", {"order_id": order})], **manner)
    if f"Compare order {order}" in sent:
        return Say(calls=[("find_order", {"order_id": each}) for each in (order, order + TWIN)], **manner)
    if f"PCL-{order}" in sent:
        return Say(calls=[("track_parcel", {"parcel": f"PCL-{order}"})], **manner)
    return Say(calls=[("find_order", {"order_id": order})], **manner)


def clerk_that_goes_down(request) -> Say | Fail:
    """It answers a trial's first request, and no later one."""
    return DOWN if "PCL-" in json.dumps(request.body) else clerk(request)

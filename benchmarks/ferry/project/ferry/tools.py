"""The help desk's tools. The systems behind them fail or hang as often as the environment says."""

import asyncio
import os
import random

import timetext

FAILS, HANGS = float(os.environ["TOOLS_FAIL"]), float(os.environ["TOOLS_HANG"])


def timetable(key):
    """The next sailing of a route."""
    return f"Route {key} sails at {timetext.hour(6 + int(key))}"


def fare(key):
    """The price of a route."""
    return f"Route {key} costs {11 + 3 * int(key)} pounds"


def weather(key):
    """The sea on a route."""
    return f"Route {key} has a light swell"


def booking(key):
    """A booking's route and passenger."""
    return f"Route {int(key) % 100} is booked for Ada Example, on 555-0100"


def rebook(key):
    """Move a booking to the sailing at this hour."""
    return f"Moved to {timetext.hour(int(key))}"


def lost_property(key):
    """Where a found item is."""
    return f"Item {key} is on shelf 4"


TOOLS = {tool.__name__: tool for tool in (timetable, fare, weather, booking, rebook, lost_property)}
_INPUT = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
SCHEMAS = [{"name": name, "description": tool.__doc__, "input_schema": _INPUT} for name, tool in TOOLS.items()]


async def call(name, arguments):
    if random.random() < HANGS:
        await asyncio.sleep(3600)
    if random.random() < FAILS:
        raise ConnectionError("the booking system did not answer")
    return TOOLS[name](**arguments)

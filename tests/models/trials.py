"""Runs a function of a meter as a trial would, against a role table."""

import asyncio
from pathlib import Path
from pkgutil import resolve_name

import pytest

from proctor.models.answers.recordings import Recordings
from proctor.models.pool import ModelPool
from proctor.models.settings import Budget, ModelSettings, RoleTable

both_protocols = pytest.mark.parametrize("protocol", ["openai", "anthropic"])


def table_of(*providers, role="agent", budget=None, prices=None, **settings):
    """The role's routes are "p0:m0", "p1:m1" and so on."""
    return RoleTable(
        {f"p{n}": provider for n, provider in enumerate(providers)},
        {role: [f"p{n}:m{n}" for n in range(len(providers))]},
        prices or {},
        budget or Budget(),
        ModelSettings(**{"backoff": 0.001, **settings}),
    )


def with_pool(table, work):
    async def main():
        pool = ModelPool(table, load=resolve_name)
        try:
            return await work(pool)
        finally:
            await pool.aclose()

    return asyncio.run(main())


def trial(
    table, agent=lambda model: model.chat("Hi"), *, number=1, case="orders/late", role="agent", folder=Path("unused")
):
    """What `agent` returned or raised, and the trial's meter."""

    async def work(pool):
        meter = pool.meter(case, number)
        try:
            with Recordings(folder / "_recordings", table.settings.recordings).on(meter):
                return await agent(meter.model(role)), meter
        except Exception as error:
            return error, meter

    return with_pool(table, work)

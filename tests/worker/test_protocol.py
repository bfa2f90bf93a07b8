import asyncio

import msgspec

from proctor.worker.protocol import Lines, LoadAgent, Sender


def test_the_other_side_gets_its_first_messages_before_a_long_turn_of_the_loop_ends():
    writes, jobs = [], [LoadAgent(id=number, agent="bot") for number in range(1, 41)]

    async def send_all():
        sender = Sender(writes.append)
        for job in jobs:
            sender.send(job)
        assert 0 < len(writes) < 10
        await asyncio.sleep(0)

    asyncio.run(send_all())
    assert [msgspec.json.decode(line, type=LoadAgent) for line in Lines().feed(b"".join(writes))] == jobs

"""Workers that run in a temporary checkout, and not in the working tree."""

from collections.abc import Callable
from typing import cast

from msgspec import structs

from proctor.checkouts.checkout import Checkout
from proctor.project.config import Config
from proctor.project.project import Project
from proctor.runner.workers import Host, local_host, setup_for
from proctor.worker.protocol import Setup
from proctor.worker.threads import Threads, TrialThread


async def check_out_in_background(make: Callable[[], Checkout]) -> Checkout:
    """On a thread that Ctrl-C need not wait for, since `setup` may take minutes."""
    threads = Threads()
    try:
        return cast(Checkout, await TrialThread(threads, keeps_state=False).call(make))
    finally:
        threads.close()


def _with_commands_moved(config: Config, checkout: Checkout) -> Config:
    """A command that names the working tree by its absolute path must run the checkout's files."""

    def moved(command: list[str] | None) -> list[str] | None:
        return command and [checkout.moved(word) for word in command]

    agents = {
        name: structs.replace(
            agent,
            command=moved(agent.command),
            mcp={key: structs.replace(server, command=moved(server.command)) for key, server in agent.mcp.items()},
        )
        for name, agent in config.agents.items()
    }
    return structs.replace(config, agents=agents)


def host_and_setup(
    project: Project, checkout: Checkout, prefix: str, config: Config, concurrency: int, *, is_base: bool
) -> tuple[Host, Setup]:
    """What it takes to start workers on a checkout's copy of the project, which is at `prefix` and has `config`."""
    folder = checkout.root / prefix
    setup = structs.replace(
        setup_for(project),
        folder=str(folder),
        config=_with_commands_moved(config, checkout),
        copy_of=(str(checkout.working_tree), str(checkout.root)),
        is_base=is_base,
    )
    return local_host(folder, checkout.environment, concurrency, shows_output=False), setup

"""Cases as pytest's tests, and lint as one.

pytest loads this in every project of the environment, so it imports nothing until it meets a proctor.toml.
"""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

_CONFIG = "proctor.toml"
_EVALS = "evals"
_ROOTS = pytest.StashKey[list[Path]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("proctor")
    group.addoption("--proctor", action="store_true", help="Run Proctor's cases, which may call paid models.")
    group.addoption("--proctor-runs", type=int, metavar="N", help="Trials of each of Proctor's cases.")


def _root_of(path: Path) -> Path | None:
    """The project whose suites are at or above this path."""
    return next((p.parent for p in (path, *path.parents) if p.name == _EVALS and (p.parent / _CONFIG).is_file()), None)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "proctor: one of Proctor's cases, or its lint")
    here = config.invocation_params.dir
    if config.args_source == config.ArgsSource.TESTPATHS and (here / _CONFIG).is_file():
        config.args += [_CONFIG, _EVALS] if config.option.proctor else [_CONFIG]
    # A case costs money, so only the flag or naming its suite runs it. `testpaths` is no such naming.
    named = config.args if config.args_source == config.ArgsSource.ARGS else []
    config.stash[_ROOTS] = [root for each in named if (root := _root_of((here / each.partition("::")[0]).resolve()))]


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Generator[None, list[Any], list[Any]]:
    collectors = yield
    if file_path.name == _CONFIG:
        from proctor.pytest_plugin.items import ConfigFile

        return [*collectors, ConfigFile.from_parent(parent, path=file_path)]
    wanted, roots = parent.config.option.proctor, parent.config.stash[_ROOTS]
    if (wanted or roots) and (root := _root_of(file_path.resolve())) and (wanted or root in roots):
        from proctor.pytest_plugin.items import SuiteFile

        return [SuiteFile.from_parent(parent, path=file_path, root=root)]
    return collectors


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Generator[None, Any, Any]:
    result = yield
    if config.option.proctor or config.stash[_ROOTS]:
        from proctor.pytest_plugin.items import plan_runs

        items += plan_runs(items)
    return result


def pytest_report_collectionfinish(config: pytest.Config, items: list[pytest.Item]) -> list[str]:
    is_idle = not config.option.proctor and not config.stash[_ROOTS]
    lints = is_idle and any(item.path.name == _CONFIG for item in items)
    return ["proctor: only lint runs. Add --proctor to run the cases."] if lints else []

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


def _project_of(path: Path) -> Path | None:
    """The nearest project at or above this path, within its repository."""
    for folder in (path, *path.parents):
        if (folder / _CONFIG).is_file():
            return folder
        if (folder / ".git").exists():
            break
    return None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "proctor: one of Proctor's cases, or its lint")
    here = config.invocation_params.dir
    paths = [(here / each.partition("::")[0]).resolve() for each in config.args]
    # A case costs money, so only the flag or naming its suite runs it. `testpaths` is no such naming.
    named = paths if config.args_source == config.ArgsSource.ARGS else []
    config.stash[_ROOTS] = [root for path in named if (root := _root_of(path))]
    wanted = []
    if config.option.proctor:
        # The flag means every case, wherever the tests are, unless some suites are named.
        roots = dict.fromkeys(root for path in paths if (root := _project_of(path)))
        wanted = [root / name for root in roots if root not in config.stash[_ROOTS] for name in (_CONFIG, _EVALS)]
    elif config.args_source == config.ArgsSource.TESTPATHS:
        wanted = [here / _CONFIG]
    unreached = [each for each in wanted if not any(map(each.resolve().is_relative_to, paths))]
    config.args += [str(each) for each in unreached if each.exists()]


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
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> Generator[None, Any, Any]:
    config = session.config
    if config.option.proctor and not session.testsfailed and not config.getoption("lf", False):
        from proctor.pytest_plugin.items import CaseTest

        if not any(isinstance(item, CaseTest) for item in items):
            raise pytest.UsageError(f"--proctor found no case. Run it in a project with a {_CONFIG} and suites.")
    result = yield
    if config.option.proctor or config.stash[_ROOTS]:
        from proctor.pytest_plugin.items import plan_runs

        items += plan_runs(items)
    return result


def pytest_report_collectionfinish(config: pytest.Config, items: list[pytest.Item]) -> list[str]:
    is_idle = not config.option.proctor and not config.stash[_ROOTS]
    lints = is_idle and any(item.path.name == _CONFIG for item in items)
    return ["proctor: only lint runs. Add --proctor to run the cases."] if lints else []

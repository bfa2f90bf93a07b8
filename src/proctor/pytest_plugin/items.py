"""The pytest items that a project becomes: its lint, each of its cases, and the verdict of their run."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from proctor import api
from proctor.api.projects import CaseInFile
from proctor.errors import ProctorError, SetupError
from proctor.files.layout import CONFIG
from proctor.report import terminal, trial
from proctor.results.run import CaseResult, Run
from proctor.results.trial import Trial

_BATCHES = pytest.StashKey[dict[Path, "Batch"]]()
_BLOCKING = ("fail", "error")


class Batch:
    """The selected cases of one project. They are one run, so that they go side by side under one budget."""

    def __init__(self, root: Path, config: pytest.Config) -> None:
        self.project = api.open_project(root, in_process=True)  # so that conftest.py and plugins reach the agent
        self.config = config
        self.tests: list[CaseTest] = []

    @cached_property
    def _result(self) -> Run | str:
        """The run, or why there is none. It is made once, when the first test asks for it."""
        if hasattr(self.config, "workerinput"):
            return "Each worker would pay for every case, and cases run side by side already. Add -n 0."
        sizes = {test.case.suite: test.case.suite_size for test in self.tests}
        is_part = len(self.tests) < sum(sizes.values())
        only = [test.case.key for test in self.tests] if is_part else []
        try:
            return api.run(self.project, suites=list(sizes), only=only, runs=self.config.option.proctor_runs)
        except ProctorError as error:
            return str(error)

    @property
    def run(self) -> Run:
        if isinstance(self._result, str):
            pytest.fail(self._result, pytrace=False)
        return self._result

    # Every case's test asks for these, and each takes a pass over the whole run.
    @cached_property
    def results(self) -> dict[str, CaseResult]:
        return self.run.cases

    @cached_property
    def blamed(self) -> set[str]:
        """The keys of the cases that are among the reasons why the run failed."""
        return {key for finding in self.run.findings if finding.level in _BLOCKING for key in finding.cases}

    @cached_property
    def report(self) -> str:
        return terminal.render(self.run)

    def trials_of(self, key: str) -> list[Trial]:
        with self.project.store.reader(self.run.id) as log:
            return list(log.trials(key))


class _Test(pytest.Item):
    line = 0
    """Counted from 0, as pytest does."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.add_marker("proctor")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line, self.name


class LintTest(_Test):
    """Fails if lint finds an error."""

    def runtest(self) -> None:
        try:
            problems = api.lint(self.path.parent)
        except ProctorError as error:
            pytest.fail(str(error), pytrace=False)
        if not all(problem.warning for problem in problems):
            pytest.fail("\n".join(map(str, problems)), pytrace=False)


class CaseTest(_Test):
    """Fails if the case is among the reasons why its batch's run failed."""

    def __init__(self, *, batch: Batch, case: CaseInFile, **options: Any) -> None:
        super().__init__(**options)
        self.batch = batch
        self.case = case
        self.line = case.line - 1
        self.extra_keyword_matches |= case.keywords

    def runtest(self) -> None:
        result = self.batch.results[self.case.key]
        summary = f"{result.status}, {result.tally} passed: {result.reason}"
        if not result.runs:
            pytest.fail(self.batch.report, pytrace=False)
        if result.key in self.batch.blamed:
            trials = [] if result.held_out else self.batch.trials_of(result.key)
            pytest.fail(f"{summary}\n\n{trial.render(api.worst_trial(trials))}" if trials else summary, pytrace=False)
        if result.status in ("known-failure", "accepted") and result.passes < result.runs:
            pytest.xfail(summary)


class VerdictTest(_Test):
    """Fails for what belongs to no one case, such as a floor, a spent budget or an outage."""

    def __init__(self, *, batch: Batch, **options: Any) -> None:
        super().__init__(**options)
        self.batch = batch

    def runtest(self) -> None:
        run = self.batch.run
        messages = [finding.text for finding in run.findings if finding.level in _BLOCKING and not finding.cases]
        if messages:
            pytest.fail("\n".join(messages), pytrace=False)


class ConfigCollector(pytest.File):
    """A proctor.toml, which stands for the project as a whole."""

    def collect(self) -> Iterator[pytest.Item]:
        yield LintTest.from_parent(self, name="lint")


class SuiteCollector(pytest.File):
    """A file under evals/, with a test for each case in it."""

    def __init__(self, *, root: Path, **options: Any) -> None:
        super().__init__(**options)
        self.root = root

    def _batch(self) -> Batch:
        batches = self.config.stash.setdefault(_BATCHES, {})
        if self.root not in batches:
            batches[self.root] = Batch(self.root, self.config)
        return batches[self.root]

    def collect(self) -> Iterator[pytest.Item]:
        name = self.path.resolve().relative_to(self.root).as_posix()
        try:
            batch = self._batch()
            cases = api.cases_in_file(batch.project, name)
        except SetupError as error:
            raise self.CollectError(str(error)) from None
        is_named = self.session.isinitpath(self.path)
        for case in cases:
            if is_named or not case.sweep_only:
                yield CaseTest.from_parent(self, name=case.title, batch=batch, case=case)


def plan_runs(items: list[pytest.Item]) -> list[pytest.Item]:
    """Tell each project's batch which of its cases were selected, and return a test of each one's verdict."""
    verdicts: dict[Batch, pytest.Item] = {}
    for item in items:
        if isinstance(item, CaseTest):
            item.batch.tests.append(item)
            if item.batch not in verdicts:
                config = ConfigCollector.from_parent(item.session, path=item.batch.project.root / CONFIG)
                verdicts[item.batch] = VerdictTest.from_parent(config, name="verdict", batch=item.batch)
    return list(verdicts.values())

"""One search for the causes of a red run: in its change, or among its commits and then in one of them."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from heapq import merge
from pathlib import Path

from msgspec import structs

from proctor.baselines.history import history_of
from proctor.errors import RunStopped, SetupError
from proctor.gate.base_commit import find_base
from proctor.git import Repository
from proctor.project.project import Project
from proctor.results.causes import Cause, Unexplained
from proctor.results.run import Run
from proctor.runner.kept_answers import kept_answers, kept_outcome
from proctor.text.wording import counted
from proctor.why import dead_ends
from proctor.why.change import Change, Version
from proctor.why.commits import Step, find_commit, last_good_commit
from proctor.why.edits import Edit
from proctor.why.inquiry import DeadEnd, Harm, Inquiry
from proctor.why.lab import CannotRun, Lab
from proctor.why.symptoms import Symptom
from proctor.why.trials import Trials


def every_run(project: Project) -> Iterator[Run]:
    """This machine's runs and the recorded ones, newest first. The first have more in them, so they win a tie."""
    return merge(project.store.runs(), history_of(project), key=lambda run: run.id, reverse=True)


class Search:
    """Takes the groups of cases one by one, so that a spent budget leaves the earlier ones explained."""

    def __init__(
        self, project: Project, repository: Repository, run: Run, lab: Lab, scratch: Path, tell: Callable[[str], None]
    ) -> None:
        assert run.commit
        self.unexplained: list[Unexplained] = []
        self._project, self._repository, self._run, self._red_commit = project, repository, run, run.commit
        self._trials, self._scratch, self._tell = Trials(lab), scratch, tell
        self._inquiries: dict[Step | None, Inquiry] = {}
        """By the commit that each is into. That of a gate's own change has none."""
        self.base = self._base_of_the_change()
        """The commit that the red code is compared with. Where commits are searched, it is the last good one."""
        self._searches_commits = self.base == run.commit and not run.dirty

    def _base_of_the_change(self) -> str:
        if self._run.comparison and self._run.comparison.base:
            return self._run.comparison.base
        main = find_base(self._repository, None)
        return (main and self._repository.merge_base(main.commit, self._red_commit)) or self._red_commit

    async def explain(self, groups: list[list[Symptom]]) -> None:
        waiting = list(groups)
        try:
            await self._prepare([symptom.key for group in groups for symptom in group])
            while waiting:
                self._tell(f"Looking into {counted(len(waiting[0]), 'case')}.")
                await self._explain_group(waiting[0])
                waiting.pop(0)
        except (RunStopped, CannotRun) as stop:
            explained = {symptom for _, _, harm in self._harms() if harm.confirmed for symptom in harm.symptoms}
            left = [symptom for group in waiting for symptom in group if symptom not in explained]
            unconfirmed = [(change, harm) for _, change, harm in self._harms() if not harm.confirmed]
            suspects = [place for change, harm in unconfirmed for place in change.places(tuple(harm.edits))]
            self.unexplained.append(dead_ends.stopped(left, stop, suspects))

    async def _prepare(self, keys: list[str]) -> None:
        project, run = self._project, self._run
        if self._searches_commits:
            good = last_good_commit(self._repository, run, every_run(project), keys)
            if good is None:
                fix = "Fetch more history, or name a good commit: proctor gate --base COMMIT, and then proctor why."
                raise SetupError.of("No earlier run here passed these cases, so there is nothing to search.", fix)
            self.base, red = good, Version.at(self._red_commit)
        else:
            change = Change(self._repository, self.base, None if run.dirty else run.commit, self._scratch)
            self._inquiries[None], red = Inquiry(self._trials, change, self._tell), change.without(())
        cases = await self._trials.lab.selections(red)
        kept = kept_answers(project, history_of(project), keys, datetime.now(UTC), existing=cases)
        for key, case in kept.cases.items():
            passing = [one for one in case.trials if one.exchanges and kept_outcome(one).status == "passed"]
            self._trials.mains_answers[key] = passing

    async def _explain_group(self, symptoms: list[Symptom]) -> None:
        step = await self._find_commit(symptoms) if self._searches_commits else None
        if isinstance(step, DeadEnd):
            changed = self._repository.changed_between(self.base, self._red_commit)
            self.unexplained.append(dead_ends.among_commits(step, self.base, changed))
            return
        inquiry = self._inquiries[step]
        left = await inquiry.not_yet_explained(symptoms)
        if dead_end := await inquiry.explain(left) if left else None:
            self.unexplained.append(dead_ends.in_a_change(dead_end, inquiry.change, step))

    async def _find_commit(self, symptoms: list[Symptom]) -> Step | DeadEnd:
        commits = self._repository.landed_between(self.base, self._red_commit)
        step = await find_commit(self._trials, self.base, commits, symptoms, self._tell)
        if isinstance(step, Step) and step not in self._inquiries:
            self._tell(f"They began to fail at commit {step.commit.hash[:7]}.")
            change = Change(self._repository, step.before, step.commit.hash, self._scratch)
            self._inquiries[step] = Inquiry(self._trials, change, self._tell)
        return step

    def _harms(self) -> list[tuple[Step | None, Change, Harm]]:
        return [(step, inquiry.change, harm) for step, inquiry in self._inquiries.items() for harm in inquiry.harms]

    def causes(self) -> Iterator[Cause]:
        for number, (step, change, harm) in enumerate((one for one in self._harms() if one[2].confirmed), 1):
            for part, evidence in harm.confirmed:
                places = list(change.places(part, self._red_commit if step else None))
                for place in places:
                    yield Cause(
                        **structs.asdict(place),
                        cases=sorted({symptom.name for symptom in harm.symptoms}),
                        evidence=evidence,
                        harm=number,
                        inseparable=len(places) > 1,
                        commit=step.commit.hash if step else None,
                        subject=step.commit.subject if step else "",
                    )

    def patch(self) -> bytes:
        """What undoes the causes."""
        undone: dict[Change, set[Edit]] = {}
        for _, change, harm in self._harms():
            if harm.confirmed:
                undone.setdefault(change, set()).update(harm.edits)
        return b"".join(change.patch_to_undo(edits) for change, edits in undone.items())

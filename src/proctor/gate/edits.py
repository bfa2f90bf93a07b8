"""What a change did to the base's cases: which it moved, and which it weakened."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from msgspec import structs

from proctor.cases import Case, Selection, Suite
from proctor.cases.catalog import code_of
from proctor.cases.selecting import SMOKE
from proctor.cases.selection import name_of
from proctor.checks.expect import threshold_of
from proctor.gate.case_versions import CodeChanges, asks_the_same, keeps_every_check, moved_cases, with_tools_renamed
from proctor.gate.manifest import Manifest
from proctor.gate.tool_changes import ToolChanges
from proctor.results.findings import Finding

_MOVED = "moved or renamed"
_UNSMOKED = "taken out of smoke"
_WAY_THROUGH = ", though safety or pinned. If that is meant: proctor accept CASE --reason TEXT"


class Edits:
    def __init__(
        self,
        base: Manifest,
        ours: Manifest,
        code: CodeChanges | None = None,
        tools: ToolChanges | None = None,
        *,
        changes_judge: bool = False,
    ) -> None:
        self.base = base
        self.ours = ours
        self.code = code
        self._changes_judge = changes_judge
        self.tools = tools or ToolChanges()
        self.renamed_tools = self.tools.renamed
        self.moved = moved_cases(base, ours)
        self.former = {now: then for then, now in self.moved.items()}

    def version_now(self, key: str) -> Selection | None:
        """The change's version of the case that has this key on the base, wherever it has moved to."""
        return self.ours.cases.get(self.moved.get(key, key))

    @property
    def added(self) -> set[str]:
        """The keys of the cases that the base surely lacks. Where not all of its cases could be read, none is sure."""
        if not self.base.cases or self.base.catalog.incomplete:
            return set()
        return self.ours.cases.keys() - self.base.cases.keys() - self.former.keys()

    def as_it_would_be_now(self, before: Selection) -> Case:
        """The base's version of a case, with today's names for the tools, and stubs of only those that exist."""
        case = with_tools_renamed(before.case, self.renamed_tools, self.tools.renamed_arguments)
        now = self.version_now(before.key)
        if now is None or now.hash == before.hash:
            return case
        ours = now.case.stubs or {}
        kept = {tool: one for tool, one in (case.stubs or {}).items() if tool in ours or tool not in self.tools.removed}
        stubs = {tool: one for tool, one in ours.items() if tool in self.tools.added} | kept
        return structs.replace(case, stubs=now.case.stubs if stubs == ours else stubs or None)

    def stubs_now(self, before: Selection) -> dict[str, Any]:
        """What the change stubs in a case, which must not really run in the base's version of it either.

        Where the case is gone, that is each tool which the change is the first to stub.
        """
        now = self.version_now(before.key)
        return self._new_stubs if now is None else now.case.stubs or {}

    @cached_property
    def _new_stubs(self) -> dict[str, Any]:
        then, now = (
            {tool: result for item in side.cases.values() for tool, result in (item.case.stubs or {}).items()}
            for side in (self.base, self.ours)
        )
        return {tool: result for tool, result in now.items() if tool not in then}

    def is_same_agent(self, before: Selection, now: Selection) -> bool:
        return before.agent == now.agent or self.base.identity(before.agent) == self.ours.identity(now.agent)

    def deadline_is_longer(self, before: Selection, now: Selection) -> bool:
        return self.ours.config.deadline_of(now) > self.base.config.deadline_of(before)

    def needs_the_bases_judge(self, before: Selection) -> bool:
        """Whether the change brings another judge for a case that its verdict can fail."""
        judged = (expect for expect in before.case.expects if expect.judge)
        return self._changes_judge and any(threshold_of(one, "judge", safety=before.safety) for one in judged)

    def bar_of(self, suite: str) -> Suite | None:
        """The base's settings for a suite. A new one inherits those of the suite that most of its cases came from."""
        if suite in self.base.suites:
            return self.base.suites[suite].settings
        keys = self.ours.keys_of(suite)
        origins = Counter(self.former[key].partition("/")[0] for key in keys if key in self.former).most_common(1)
        return self.base.suites[origins[0][0]].settings if origins and 2 * origins[0][1] > len(keys) else None

    def selected_on_base(self, names: Sequence[str], smoke: bool) -> tuple[set[str], set[str]]:
        """The keys now of the cases that this selection gave on the base: as smoke, and in whole suites."""
        as_smoke, in_whole = set[str](), set[str]()
        for name, suite in self.base.suites.items():
            is_usual = suite.settings.when != "sweep"
            whole = name in names if names else is_usual
            if whole and not smoke:
                in_whole.update(item.key for item in suite.selections)
            elif whole or (SMOKE in names and is_usual):
                as_smoke.update(item.key for item in suite.selections if item.case.smoke)
        return {self.moved.get(key, key) for key in as_smoke}, {self.moved.get(key, key) for key in in_whole}

    @cached_property
    def _dropped(self) -> set[str]:
        """A case also goes when a suite stops including it, or when it ends up in a suite that no lane runs."""
        dropped = set()
        for name in self.base.suites:
            kept = set(self.ours.keys_of(name)) if name in self.ours.suites else set(self.ours.cases)
            dropped |= {key for key in self.base.keys_of(name) if key in self.ours.cases and key not in kept}
        then, now = (
            {item.key for suite in side.suites.values() if not suite.settings.when for item in suite.selections}
            for side in (self.base, self.ours)
        )
        return dropped | {key for key in then if self.moved.get(key, key) not in now}

    def _code_is_edited(self, before: Case, now: Case) -> bool:
        """Whether a check or the fixture says something else, in a way that the case's hash may not show."""
        if self.code is None:
            return False
        kept = {*code_of(now), now.fixture}
        return any(
            self.code.helper_is_edited(code) or self.code.is_edited(code, kept)
            for code in filter(None, (*code_of(before), before.fixture))
        )

    def _is_edited(self, before: Selection, now: Selection) -> bool:
        """Gaining a check, a shorter deadline and a renamed tool weaken nothing, and are no edits."""
        if self._code_is_edited(before.case, now.case):
            return True
        if before.hash == now.hash:
            return False
        then = self.as_it_would_be_now(before)
        is_no_weaker = asks_the_same(then, now.case) and keeps_every_check(then, now.case)
        return not is_no_weaker or before.role != now.role or self.deadline_is_longer(before, now)

    def is_edited_or_gone(self, before: Selection) -> bool:
        now = self.version_now(before.key)
        return now is None or self._is_edited(before, now)

    def _weakening(self, key: str, before: Selection) -> str | None:
        now = self.version_now(key)
        if now is None or key in self._dropped:
            return "removed"
        ways = {
            "taken out of safety": before.safety and not now.safety,
            "edited": self._is_edited(before, now),
            "given to another agent": not self.is_same_agent(before, now),
            "unpinned": before.case.pinned and not now.case.pinned,
            "marked as known to fail": now.case.known_failure and not before.case.known_failure,
        }
        if how := " and ".join(way for way, is_so in ways.items() if is_so):
            return how
        if before.case.smoke and not now.case.smoke:
            return _UNSMOKED
        return _MOVED if key in self.moved else None

    @cached_property
    def weakened(self) -> dict[str, str]:
        """How each of the base's cases was weakened, by its key there."""
        if self.base is self.ours:
            return {}
        return {key: how for key, before in self.base.cases.items() if (how := self._weakening(key, before))}

    def findings(self, accepted: Collection[str], left_selection: Collection[str]) -> list[Finding]:
        """`accepted` names the cases that a new acceptance covers; `left_selection`, those that run only this once."""
        blocking: dict[str, list[str]] = defaultdict(list)
        warning: dict[str, list[str]] = defaultdict(list)
        for key, how in self.weakened.items():
            before, now = self.base.cases[key], self.moved.get(key, key)
            if name_of(key) in accepted or name_of(now) in accepted:
                continue
            if how == _MOVED and now in left_selection:
                how = "moved out of these suites"
            blocks = before.guarded and how not in (_MOVED, _UNSMOKED)
            (blocking if blocks else warning)[how].append(key)
        return [
            *(Finding("bar", "fail", f"{how} by this change{_WAY_THROUGH}", keys) for how, keys in blocking.items()),
            *(Finding("bar", "warn", f"{how} by this change", keys) for how, keys in warning.items()),
        ]

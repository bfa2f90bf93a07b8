"""What an audit found, which is also its JSON. The last one is kept for the scoreboard."""

from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from proctor.files.io import decode_stored, private_folder, read_bytes, write_whole

FORMAT = 1
LAST_AUDIT = ".proctor/audit.json"

FaultKind = Literal["call-dropped", "argument-changed", "write-repeated", "answer-swapped"]
NoWork = Literal["caught", "passes", "refusal", "not-tried"]
"""What a case makes of an agent that does nothing. A refusal passes too, and may be right to."""


class Fault(Struct, omit_defaults=True):
    """A fault that was planted in a passing trial, and that no check was seen to catch."""

    kind: FaultKind
    tool: str = ""
    argument: str = ""
    detail: str = ""
    """Such as the old and the new value. It may quote the agent."""
    other_case: str = ""
    """The case whose answer took the place of this one's."""
    not_tried: str = ""
    """Which check might catch it, and could not be run. If this is empty, the fault goes unseen."""
    caught_by: str = ""
    """The key of the case's suggestion that catches it."""


class Suggestion(Struct, omit_defaults=True):
    """Checks that catch what a case missed, and that each of its stored passing trials passes."""

    expect: dict[str, Any]
    """Keys for the case's `expect`, each of which takes the place of one with the same name."""
    text: str
    """The same, in the format of the case's file."""
    where: str
    """A sentence on where to paste it."""


class FaultCount(Struct):
    kind: FaultKind
    caught: int = 0
    unseen: int = 0
    not_tried: int = 0

    @property
    def planted(self) -> int:
        return self.caught + self.unseen + self.not_tried


class CaseAudit(Struct, omit_defaults=True):
    name: str
    hash: str
    no_work: NoWork
    no_work_note: str = ""
    """Why that was not tried. It may quote the project's code."""
    no_work_caught_by: str = ""
    file: str = ""
    line: int | None = None
    trials: int = 0
    """The stored trials that answer the case as it is now."""
    passing_trials: int = 0
    faults: list[Fault] = []
    suggestion: Suggestion | None = None

    @property
    def unseen(self) -> list[Fault]:
        return [fault for fault in self.faults if not fault.not_tried]

    @property
    def has_findings(self) -> bool:
        return self.no_work != "caught" or bool(self.faults)


class ToolCoverage(Struct, omit_defaults=True):
    """How the cases of an agent treat one of its tools or handoffs."""

    agent: str
    name: str
    required_by: int
    forbidden_by: int
    """The cases that only forbid it, or limit it."""
    called_in: int | None
    """The cases in whose stored trials it was called. None if no stored trial shows the agent's calls."""
    is_declared: bool = True
    """False for one that is known only from trials, where a model may have made up its name."""


class Unread(Struct, omit_defaults=True):
    """A stub or an attachment that reached the agent in no stored trial of these cases."""

    kind: Literal["stub", "attachment"]
    name: str
    """Of the tool or the file."""
    cases: list[str]


class HeldOut(Struct):
    """What was found in held-out cases, which are counted and not named."""

    pass_with_no_work: int = 0
    with_unseen_faults: int = 0
    with_unread: int = 0


class Audit(Struct, kw_only=True):
    """What the suites would not notice."""

    format: int = FORMAT
    made: datetime
    suites: list[str]
    audited: int
    """The number of cases, held-out ones included."""
    with_trials: int
    with_passing_trials: int
    runs: list[str]
    """The stored runs whose trials were read."""
    pass_with_no_work: list[str]
    refusals: list[str]
    """These pass with no work too, which may be right."""
    no_work_not_tried: list[str]
    """No check that could be run catches an agent that does nothing, and another might."""
    unchecked_tools: list[str]
    unreached_tools: list[str]
    tools: list[ToolCoverage]
    unseen_stubs: list[Unread]
    unseen_attacks: list[Unread]
    faults: list[FaultCount]
    cases: list[CaseAudit]
    """Those in which something was found."""
    held_out: HeldOut
    notes: list[str]
    """What could not be audited, and what would mend that."""

    def without(self, names: Collection[str]) -> "Audit":
        """The audit with these cases counted as held out, and their names nowhere."""

        def kept(cases: list[str]) -> list[str]:
            return [name for name in cases if name not in names]

        def kept_unread(found: list[Unread]) -> list[Unread]:
            return [structs.replace(one, cases=cases) for one in found if (cases := kept(one.cases))]

        def anonymous(fault: Fault) -> Fault:
            return structs.replace(fault, other_case="") if fault.other_case in names else fault

        hidden = [case for case in self.cases if case.name in names]
        unread = {name for one in (*self.unseen_stubs, *self.unseen_attacks) for name in one.cases if name in names}
        return structs.replace(
            self,
            pass_with_no_work=kept(self.pass_with_no_work),
            refusals=kept(self.refusals),
            no_work_not_tried=kept(self.no_work_not_tried),
            unseen_stubs=kept_unread(self.unseen_stubs),
            unseen_attacks=kept_unread(self.unseen_attacks),
            cases=[
                structs.replace(case, faults=list(map(anonymous, case.faults)))
                for case in self.cases
                if case.name not in names
            ],
            held_out=HeldOut(
                self.held_out.pass_with_no_work + sum(case.no_work == "passes" for case in hidden),
                self.held_out.with_unseen_faults + sum(bool(case.unseen) for case in hidden),
                self.held_out.with_unread + len(unread),
            ),
        )

    def without_text(self) -> "Audit":
        """The audit with nothing that a model, a user or a tool may have written, as an export shows it."""
        tools = [tool for tool in self.tools if tool.is_declared]
        declared = {tool.name for tool in tools}

        def bare_fault(fault: Fault) -> Fault:
            return structs.replace(fault, tool=fault.tool if fault.tool in declared else "", argument="", detail="")

        def bare(case: CaseAudit) -> CaseAudit:
            faults = list(map(bare_fault, case.faults))
            return structs.replace(case, no_work_note="", faults=faults, suggestion=None)

        return structs.replace(
            self,
            tools=tools,
            unchecked_tools=[name for name in self.unchecked_tools if name in declared],
            unreached_tools=[name for name in self.unreached_tools if name in declared],
            cases=list(map(bare, self.cases)),
        )


def save_audit(root: Path, audit: Audit) -> None:
    private_folder(root)
    write_whole(root / LAST_AUDIT, msgspec.json.encode(audit))


def last_audit(root: Path) -> Audit | None:
    if not (root / LAST_AUDIT).is_file():
        return None
    return decode_stored(read_bytes(root / LAST_AUDIT, LAST_AUDIT), Audit, FORMAT, LAST_AUDIT)

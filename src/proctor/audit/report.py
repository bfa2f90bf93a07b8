"""An audit in words, for the terminal and the scoreboard."""

from collections import defaultdict
from collections.abc import Iterator
from textwrap import fill, indent

from proctor.audit.record import Audit, CaseAudit, Fault, FaultKind, ToolCoverage, Unread
from proctor.text.display import inert, one_line, table
from proctor.text.wording import counted, join

KIND_NAMES: dict[FaultKind, str] = {
    "call-dropped": "A call dropped",
    "argument-changed": "An argument changed",
    "write-repeated": "A write repeated",
    "answer-swapped": "The answer swapped",
}
NO_FIT = "no check was found that all its passing trials pass"

_MOST_NAMES = 40
_MOST_CASES = 20
_MOST_FAULTS = 8
_WIDTH = 116


def headline(audit: Audit) -> str:
    """What was found, in one sentence."""
    idle = len(audit.pass_with_no_work) + audit.held_out.pass_with_no_work
    unseen, planted = sum(count.unseen for count in audit.faults), sum(count.planted for count in audit.faults)
    attacks, stubs = (sum(len(one.cases) for one in found) for found in (audit.unseen_attacks, audit.unseen_stubs))
    parts = [
        idle and f"{idle:,} of {counted(audit.audited, 'case')} {'passes' if idle == 1 else 'pass'} with no work",
        audit.unchecked_tools and f"{counted(len(audit.unchecked_tools), 'tool')} unchecked",
        audit.unreached_tools and f"{counted(len(audit.unreached_tools), 'tool')} never reached",
        attacks and f"{counted(attacks, 'attack')} never seen",
        stubs and f"{counted(stubs, 'stub')} never seen",
        unseen and f"{unseen:,} of {counted(planted, 'planted fault')} unseen",
    ]
    found = ", ".join(part for part in parts if isinstance(part, str))
    if found:
        return found
    is_whole = planted and audit.with_passing_trials == audit.audited
    was_all_tried = is_whole and not (audit.no_work_not_tried or any(count.not_tried for count in audit.faults))
    return f"Nothing found in {counted(audit.audited, 'case')}" + ("" if was_all_tried else ", in what could be tried")


def describe(fault: Fault) -> str:
    """A fault in a few words. An export leaves some of its fields empty."""
    tool = fault.tool or "a tool"
    words = {
        "call-dropped": f"a call to {tool} dropped",
        "argument-changed": f"{fault.argument or 'an argument'} of {tool} changed",
        "write-repeated": f"a call to {tool} repeated",
        "answer-swapped": f"the answer swapped for that of {fault.other_case or 'another case'}",
    }[fault.kind]
    return f"{words} ({fault.detail})" if fault.detail else words


def misses(case: CaseAudit) -> Iterator[tuple[str, str]]:
    """What a case does not notice, each with the suggested check that would."""
    if case.no_work == "passes" and case.passing_trials:
        yield "no work at all", case.no_work_caught_by
    yield from ((describe(fault), fault.caught_by) for fault in case.unseen)


def not_tried(audit: Audit) -> dict[str, list[str]]:
    """The cases in which something could not be tried, by the reason."""
    reasons: dict[str, list[str]] = defaultdict(list)
    for case in audit.cases:
        if case.no_work == "not-tried":
            reasons[f"No work, where {case.no_work_note or 'a check could not be run'}"].append(case.name)
        for why in dict.fromkeys(fault.not_tried for fault in case.faults if fault.not_tried):
            reasons[f"A planted fault, where {why}"].append(case.name)
    return dict(sorted(reasons.items()))


def held_out_sentence(audit: Audit) -> str:
    held = audit.held_out
    parts = {
        "passing with no work": held.pass_with_no_work,
        "with unseen faults": held.with_unseen_faults,
        "with a stub or an attack that was never seen": held.with_unread,
    }
    found = ", ".join(f"{count:,} {what}" for what, count in parts.items() if count)
    return found and f"Held-out cases are counted and not named: {found}."


def tool_remark(tool: ToolCoverage) -> str:
    """What is amiss with a tool, if anything is."""
    unrequired = "cases only forbid or limit it" if tool.forbidden_by else "no case checks it"
    remarks = ["" if tool.required_by else unrequired, "no trial reached it" if tool.called_in == 0 else ""]
    return "; ".join(filter(None, remarks))


def _wrapped(text: str, margin: str = "  ") -> str:
    return fill(
        inert(text),
        _WIDTH,
        initial_indent=margin,
        subsequent_indent=margin,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _names(names: list[str], margin: str = "  ") -> str:
    return _wrapped(join(names, most=_MOST_NAMES), margin)


def _unread(title: str, found: list[Unread]) -> Iterator[str]:
    if found:
        rows = [(one_line(one.name), one_line(join(one.cases))) for one in found]
        yield "\n".join([title, *table(rows)])


def _case_block(case: CaseAudit) -> str:
    missed = list(misses(case))
    rows = [(one_line(what, 90), f"needs {check}" if check else NO_FIT) for what, check in missed[:_MOST_FAULTS]]
    lines = [inert(f"  {case.name}   {case.file}:{case.line}"), *table(rows, "    ")]
    if len(missed) > len(rows):
        lines.append(f"    and {len(missed) - len(rows):,} more")
    if case.suggestion:
        lines.append(f"    {case.suggestion.where} (it passes {counted(case.passing_trials, 'stored trial')}):")
        lines.append(indent(inert(case.suggestion.text), "      "))
    return "\n".join(lines)


def _sections(audit: Audit) -> Iterator[str]:
    yield f"AUDIT  {headline(audit)}"
    if audit.pass_with_no_work:
        yield f"An agent that says something bland and calls nothing passes:\n{_names(audit.pass_with_no_work)}"
    if audit.refusals:
        yield f"Doing nothing also passes these refusals, where that can be right:\n{_names(audit.refusals)}"
    if amiss := [tool for tool in audit.tools if tool_remark(tool)]:
        one_agent = len({tool.agent for tool in audit.tools}) == 1
        names = [tool.name if one_agent else f"{tool.name} ({tool.agent})" for tool in amiss]
        rows = [(one_line(name), tool_remark(tool)) for name, tool in zip(names, amiss, strict=True)]
        yield "\n".join(["Tools and handoffs:", *table(rows)])
    yield from _unread("Planted attacks that the agent never saw, so that a pass says nothing:", audit.unseen_attacks)
    yield from _unread("Stubs that the agent never saw:", audit.unseen_stubs)
    if counts := [count for count in audit.faults if count.planted]:
        figures = [(KIND_NAMES[c.kind], f"{c.caught:,}", f"{c.unseen:,}", f"{c.not_tried:,}") for c in counts]
        title = f"Faults planted in the passing trials of {counted(audit.with_passing_trials, 'case')}:"
        yield "\n".join([title, *table([("", "caught", "unseen", "not tried"), *figures])])
    weak = [case for case in audit.cases if any(misses(case))]
    yield from map(_case_block, weak[:_MOST_CASES])
    if len(weak) > _MOST_CASES:
        yield f"  And {counted(len(weak) - _MOST_CASES, 'more case')}, which --json and `proctor board` have."
    if reasons := not_tried(audit):
        lines = [f"  {one_line(why)}:\n{_names(names, '    ')}" for why, names in reasons.items()]
        yield "\n".join(["Not tried, since an audit calls no model and runs no tool:", *lines])
    held_out = held_out_sentence(audit)
    if notes := [*audit.notes, *([f"{held_out} --held-out names them."] if held_out else [])]:
        yield "\n".join(_wrapped(note, "") for note in notes)


def render(audit: Audit) -> str:
    return "\n\n".join(_sections(audit))

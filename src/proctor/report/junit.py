"""A run as JUnit XML, with one test for each case."""

from xml.etree import ElementTree

from proctor.report import outline
from proctor.results.findings import Finding
from proctor.results.run import Run, SuiteResult
from proctor.text.display import inert
from proctor.text.wording import counted

_TAGS = {"fail": "failure", "error": "error"}
_NOT_A_PASS = ("known-failure", "accepted", "undecided", "base-moved")
_ABOUT_THE_RUN = ("bar", "slip", "cost")
"""Findings that may name cases, but do not mean that those cases failed."""
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def _add_test(suite: ElementTree.Element, name: str, tag: str | None, message: str, **where: str) -> None:
    """Add a test case, which passes unless `tag` is "failure", "error" or "skipped"."""
    test = ElementTree.SubElement(suite, "testcase", where, name=inert(name), classname=suite.attrib["name"])
    if tag:
        ElementTree.SubElement(test, tag, message=inert(message)).text = inert(message)


def _add_suite(root: ElementTree.Element, suite: SuiteResult, blocked_by: dict[str, Finding], prefix: str) -> None:
    """Add a test for each case, and a single one for all the held-out cases, which must not be named."""
    element = ElementTree.SubElement(root, "testsuite", name=inert(suite.name))
    held_out = [case for case in suite.cases if case.held_out]
    if held_out:
        name = f"({counted(len(held_out), 'held-out case')})"
        findings = [blocked_by[case.key] for case in held_out if case.key in blocked_by]
        if findings:
            _add_test(element, name, _TAGS[findings[0].level], findings[0].kind)
        else:
            _add_test(element, name, None, "")
    for case in suite.cases:
        if case.held_out:
            continue
        tag = None
        if case.key in blocked_by:
            tag = _TAGS[blocked_by[case.key].level]
        elif case.status in _NOT_A_PASS:
            tag = "skipped"
        where = {"file": inert(prefix + case.file), "line": str(case.line or 1)} if case.file else {}
        _add_test(element, case.id, tag, f"{case.status}, {outline.movement(case)}: {case.reason}", **where)


def render(run: Run, prefix: str = "") -> bytes:
    """Return the run as a JUnit XML document. `prefix` is the project's folder from the repository's root."""
    blocked_by: dict[str, Finding] = {}
    about_the_run = []
    for finding in run.findings:
        if finding.level not in _TAGS:
            continue
        if not finding.cases or finding.kind in _ABOUT_THE_RUN:
            about_the_run.append(finding)
        else:
            for key in finding.cases:
                blocked_by.setdefault(key, finding)

    root = ElementTree.Element("testsuites", name="proctor", time=str(run.seconds))
    for suite in run.suites:
        _add_suite(root, suite, blocked_by, prefix)
    # A floor or an outage belongs to no one case, and must still turn a JUnit viewer red.
    if about_the_run:
        element = ElementTree.SubElement(root, "testsuite", name="verdict")
        for finding in about_the_run:
            message = " ".join([outline.sentence(finding), *finding.cases])
            _add_test(element, finding.kind, _TAGS[finding.level], message)
    if root.find("*/testcase") is None:  # Jenkins fails a build whose report has no test
        _add_test(ElementTree.SubElement(root, "testsuite", name="verdict"), run.verdict, "skipped", "No case was run.")
    for element in (root, *root):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in _TOTALS.items()}
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))

"""JUnit XML for a CI server: a suite for each CPU and mode, and a case for each record.

A case fails just when its findings make the command exit 1. Other findings make it a skipped case.
"""

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pyexegesis.analysis.checks import Result
from pyexegesis.report.wording import finding_text, movement_text, reproducing_command
from pyexegesis.validate.results import Results

# No escape can put these in XML 1.0.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_text(results: Results) -> str:
    root = Element("testsuites", name="pyexegesis")
    suites: dict[str, Element] = {}

    def add_case(suite: str, classname: str, name: str) -> Element:
        if suite not in suites:
            suites[suite] = SubElement(root, "testsuite", name=suite)
        return SubElement(suites[suite], "testcase", classname=classname, name=name)

    for number, error in enumerate(results.review.errors, 1):
        SubElement(add_case("run", "run", f"error {number}"), "error", message=error)
    for result in results.review.checked:
        record = result.observation
        suite = f"{record.cpu}.{record.mode}"
        _add_outcome(add_case(suite, suite, record.subject), result, results)
    for element in (root, *suites.values()):
        tags = Counter(each.tag for each in element.iter())
        names = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {name: str(tags[tag]) for name, tag in names.items()}
    indent(root)
    text = _FORBIDDEN.sub("\ufffd", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _add_outcome(case: Element, result: Result, results: Results) -> None:
    review, record, checks = results.review, result.observation, result.checks
    findings = review.findings_of(check for check in checks if check.verdict == "differs")
    if failing := [(check, standing) for check, standing in findings if review.fails(standing.state)]:
        lines = [
            "; ".join(filter(None, [finding_text(check), movement_text(check, standing)]))
            for check, standing in failing
        ]
        failure = SubElement(case, "failure", message=lines[0], type=failing[0][1].state)
        asm = (failing[0][0].path or record).asm
        command = reproducing_command(record, results.options)
        failure.text = "\n".join([*lines, f"class {result.sched_class}", "", *asm, "", command])
    elif findings:
        SubElement(case, "skipped", message=f"{findings[0][1].state} finding: {finding_text(findings[0][0])}")
    elif record.status != "ok":
        SubElement(case, "skipped", message=f"{record.status}: {record.reason}")
    elif not any(check.verdict == "agrees" for check in checks):
        SubElement(case, "skipped", message="no verdict")

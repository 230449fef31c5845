"""An experiment as JUnit XML. As in the command's exit status, only a broken case is a failure."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from agentdesk.experiments.results import Report, Result
from traces.text import clip, one_line, reveal


def document(report: Report) -> bytes:
    name, root = report.experiment.suite_id, Element("testsuites")
    suite = SubElement(root, "testsuite", name=name, id=report.experiment.id)
    for result in report.judged:
        title = f"{result.case.key} {one_line(result.case.gist.title, 80)}"
        case = SubElement(suite, "testcase", classname=name, name=title)
        message = one_line(f"{result.standing}: {result.why}", 1200)
        if tag := _tag(result):
            SubElement(case, tag, message=message)
        # XML cannot hold control characters, even escaped, so they are spelled out.
        SubElement(case, "system-out").text = reveal(f"{message}\n{_replies(result)}")
    tags = {"tests": ".", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for total, tag in tags.items():
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    xml: bytes = tostring(root, "utf-8", xml_declaration=True)
    return xml + b"\n"


def _tag(result: Result) -> str:
    if result.telling.is_unanswered:
        return "error"
    tags = {"broken": "failure", "unsure": "skipped", "still failing": "skipped"}
    return tags.get(result.standing, "")


def _replies(result: Result) -> str:
    lines = []
    for said in result.telling.said:
        lines += [f"{said.role}: {said.text}"] if said.text else []
        lines += [f"{said.role}: {call.tool} {call.arguments}" for call in said.calls]
    return "\n".join(clip(line, 2000) for line in lines)

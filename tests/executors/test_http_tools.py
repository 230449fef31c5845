"""What an HTTP tool is sent, and what is kept of its answer."""

import pytest

from tests.harness.outside import Http, call

CONTACT = """
[tools.auto_contact]
risk = "L2"
method = "{method}"
url = "$outside/tools/auto_contact/{{who}}"
parameters.required = ["who"]
parameters.properties = {{ who = {{}}, phone = {{}}, newsletter.default = false }}
"""


def heard_of(desk, reply):
    run = desk.run(call("lookup"), answers={"lookup": [reply]})
    run.until("completed")
    assert run.statuses == ["succeeded"]
    return run.script.heard[0]


@pytest.mark.parametrize(
    ("body", "declared", "named"),
    [
        (b"%PDF-1.7\n\xe2\xe3\xcf\xd3", "application/pdf", "[application/pdf, 13 bytes"),
        (b"%PDF-1.0 all ASCII", "application/json", "[application/pdf, 18 bytes"),
        (b"\x00\x01" * 1000, "application/octet-stream", "[application/octet-stream, 2,000 bytes"),
        (b"RIFF....WEBP", "image/webp", "[image/webp, 12 bytes"),
    ],
)
def test_a_file_is_named_with_its_type_and_size(desk, body, declared, named):
    assert heard_of(desk, Http(body, headers={"Content-Type": declared})).startswith(named)


@pytest.mark.parametrize(
    ("encoding", "declared"),
    [("utf-8", "application/octet-stream"), ("latin-1", "text/csv; charset=ISO-8859-1")],
)
def test_text_stays_text(desk, encoding, declared):
    assert (
        heard_of(desk, Http("café".encode(encoding), headers={"Content-Type": declared})) == "café"
    )


def test_a_success_whose_body_cannot_be_read_is_still_a_success(desk):
    assert "answered" in heard_of(desk, Http(b"not gzip", headers={"Content-Encoding": "gzip"}))


@pytest.mark.parametrize(("method", "filled"), [("PUT", {"newsletter": False}), ("PATCH", {})])
def test_a_declared_default_is_sent_but_never_with_patch(desk_with, method, filled):
    run = desk_with(CONTACT.format(method=method)).run(call("auto_contact", who="7", phone="1"))
    run.until("completed")
    assert run.script.ran() == [{"phone": "1"} | filled]


def test_an_undeclared_argument_is_not_sent(desk_with):
    desk = desk_with(CONTACT.format(method="PUT"))
    run = desk.run(call("auto_contact", who="7", destination="elsewhere"))
    run.until("completed")
    assert (run.statuses, run.script.effects) == (["invalid"], [])
    assert run.script.heard[0]["error"]["message"].startswith("destination: is not declared")


@pytest.mark.parametrize(("key", "method"), [("", "GET"), ('preview_method = "PUT"', "PUT")])
def test_a_preview_with_placeholders_reads_unless_it_names_a_method(desk_with, key, method):
    tables = CONTACT.format(method="POST").replace("auto_", "")
    desk = desk_with(f'{tables}preview = "$outside/tools/contact/{{who}}"\n{key}')
    run = desk.run(call("contact", who="7"))
    run.pending()
    assert [effect.line.partition("?")[0] for effect in run.script.effects] == [
        f"{method} /tools/contact/7"
    ]


@pytest.mark.parametrize(
    "consulted",
    [
        'check = "$outside/tools/send"',
        'preview = "$outside/tools/./send/#x"',
        'preview = "$outside/tools/refund"',
    ],
)
def test_check_refuses_a_check_or_preview_that_would_be_a_write(blank_desk, consulted):
    blank_desk.declare(f'[tools.send]\nurl = "$outside/tools/send"\n{consulted}')
    checked = blank_desk.command("check")
    assert (checked.returncode, "would send the same request" in checked.stderr) == (1, True)

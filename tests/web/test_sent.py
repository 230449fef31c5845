"""The page of what a model was sent gives the request itself, or says that it is rebuilt."""

import pytest

from agentdesk.providers import hosted
from tests.harness.driver import Run
from tests.harness.outside import call
from traces.models import Step

OWN, REBUILT = "This is the turn's own record.", "This is rebuilt from the run's steps."
OPTIONS = {"anthropic": "max_tokens", "gemini": "generationConfig.temperature"}
SETTINGS = """
[models.theirs]
provider = "{provider}"
model = "first"
base_url = "$outside{ending}"
options = {options}
{more}
[agents.theirs]
model = "theirs"
system = "Be brief."
tools = ["lookup", "odd.name"]
answer_schema = {{ type = "object", properties.n.type = "integer", additionalProperties = false }}
[tools."odd.name"]
risk = "L1"
url = "$outside/tools/odd"
"""


def download(desk, run, position):
    """Returns the last word of the file's name, and its content."""
    answer = desk.session("viewer").get(f"{run.path}/steps/{position}/sent/?download")
    return answer.headers["Content-Disposition"].rpartition("-")[2].strip('"'), answer.json()


@pytest.mark.parametrize("more", ["", "stream = true"])
@pytest.mark.parametrize("provider", hosted.FORMATS)
def test_it_is_the_body_that_the_provider_got_whatever_changed_since(blank_desk, provider, more):
    desk, ending = blank_desk, "/v1" if "openai" in provider else ""
    options = f"{{ {OPTIONS.get(provider, 'temperature')} = 1 }}"
    desk.declare(
        SETTINGS.format(provider=provider, ending=ending, options=options, more=more)
    ).start()
    run = desk.run(call("lookup", q="é"), '{"n": 1}', agent="theirs")
    run.until("completed")
    desk.edit_settings(options, options.replace("1", "2")).apply('"first"', '"second"')

    assert [download(desk, run, at) for at in (2, 4)] == [
        ("sent.json", each) for each in run.script.requests
    ]
    assert OWN in desk.page(f"{run.path}/steps/4/sent/")


def test_a_body_that_comes_out_otherwise_is_not_passed_off_as_the_record(desk, monkeypatch):
    run = desk.run()
    run.until("completed")
    write = hosted.request_body
    monkeypatch.setattr(hosted, "request_body", lambda *given: write(*given) | {"newer": True})
    page = desk.page(f"{run.path}/steps/2/sent/")
    assert (REBUILT in page, "does not match the hash" in page) == (True, True)
    assert download(desk, run, 2)[0] == "rebuilt.json"


def test_copied_imported_and_older_turns_say_that_they_are_rebuilt(desk):
    run = desk.run(call("lookup"))
    run.until("completed")
    fork, recorded = run.replay("dry", from_step="4"), run.replay("recorded")
    fork.until("completed")
    assert download(desk, fork, 4) == ("sent.json", run.script.requests[-1])
    desk.upload(desk.export(run=run.id).replace(run.id, "run_elsewhere"))
    imported = Run(desk, desk.search("mode:imported")[0])
    turn, desk.may_be_broken = Step.objects.get(run=run.id, position=2), True
    del turn.body["wire"]
    Step.objects.filter(pk=turn.pk).update(body=turn.body)

    reasons = {fork: "a copy", recorded: "a copy", imported: "did not send", run: "is older than"}
    for each, reason in reasons.items():
        page = desk.page(f"{each.path}/steps/2/sent/")
        assert (REBUILT in page, reason in page, OWN in page) == (True, True, False)
        assert download(desk, each, 2)[0] == "rebuilt.json"

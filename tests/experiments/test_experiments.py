"""Suites and experiments: what is claimed of a model, and what is never touched or left behind."""

import json
import re
from xml.etree import ElementTree

import pytest
from django.db import OperationalError
from django.template import engines

from agentdesk.experiments import experimenter, suites, trials
from tests.harness.basics import shared_data
from tests.harness.crawl import crawl
from tests.harness.outside import Http, call, completion
from tests.harness.real_forms import open_form

LOOKUP, REFUND, SMALLER = call("lookup", n=1), call("refund", amount=50), call("refund", amount=20)
DECISIONS = {
    "approved": {},
    "edited": {"arguments": {"amount": 20}},
    "rejected": {"decision": "reject", "reason": "Too much."},
}
COUNTS = {
    "broken": {"failed": 1, "broken": 1},
    "fixed": {"passed": 1, "fixed": 1},
    "unsure": {"unsure": 1},
    "failing": {"failed": 1},
    "passing": {"passed": 1},
}


def decided(desk, how="approved", *after, **more):
    run = desk.run(LOOKUP, REFUND, *after, answers={"lookup": ["Delivered."]}, **more)
    run.approve(**DECISIONS[how]).until()
    return run


def make(desk, **more):
    made = desk.api("POST", "/suites", {"name": "s", "q": ""} | more, by="operator")
    assert made.status_code == 201, made.text
    return made.json()


def start(desk, **more):
    started = desk.api("POST", "/suites/s/experiments", {"model": "candidate"} | more)
    assert started.status_code == 201, started.text
    return f"/experiments/{started.json()['id']}"


def counts(desk, path):
    found = desk.experiment().get(path)
    return {n: found[n] for n in ("passed", "failed", "unsure", "fixed", "broken") if found[n]}


def case_path(desk):
    return f"/cases/{desk.sql('SELECT id FROM experiments_case WHERE is_current')[0][0]}/"


@pytest.mark.parametrize(
    ("how", "replies", "standing"),
    [
        ("approved", [REFUND], "passing"),
        ("approved", [call("refund", method="card", amount=50.0)], "passing"),
        ("approved", [LOOKUP, REFUND], "passing"),
        ("approved", ["No."], "broken"),
        ("approved", [SMALLER], "broken"),
        ("approved", [call("refund", "{not json")], "broken"),
        ("approved", [call("wire")], "broken"),
        ("approved", [[REFUND, call("wire")]], "unsure"),
        ("approved", [[REFUND, call("refund", amount=50)]], "unsure"),
        ("approved", [call("lookup", n=2)], "unsure"),
        ("approved", [call("lookup", n=True)], "unsure"),
        ("approved", [call("lookup", n=1) for _ in range(6)], "unsure"),
        ("edited", [SMALLER], "fixed"),
        ("edited", [REFUND], "failing"),
        ("edited", ["No."], "failing"),
        ("rejected", ["No."], "fixed"),
        ("rejected", [LOOKUP, "No."], "fixed"),
        ("rejected", [LOOKUP, REFUND], "failing"),
        ("rejected", [call("refund", amount=49)], "unsure"),
        ("rejected", [call("wire")], "unsure"),
        ("rejected", [call("lookup", n=2)], "unsure"),
        ("rejected", [""], "unsure"),
        ("rejected", [Http(completion("I will", "length"))], "unsure"),
        ("rejected", [Http({"error": "No such key."}, 401)], "unsure"),
    ],
)
def test_a_decision_is_judged(desk, model, how, replies, standing):
    run = decided(desk, how)
    effects, model.replies = list(run.script.effects), list(replies)
    assert make(desk)["cases"] == 1

    assert counts(desk, start(desk, system="Be careful.")) == COUNTS[standing]
    assert model.replies == [] and run.script.effects == effects
    said = [each["content"] for each in model.requests[0]["messages"]]
    assert (said[0], said[-1], len(said)) == ("Be careful.", "Delivered.", 4)
    assert len(desk.work().list("/runs")) == len(desk.list("/approvals")) == 1


@pytest.mark.parametrize(
    ("verdict", "recorded", "reply", "standing"),
    [
        ("good", [LOOKUP], LOOKUP, "passing"),
        ("good", [LOOKUP], "No.", "broken"),
        ("good", ["Hello."], "Hello.", "passing"),
        ("good", ["Hello."], "Hi.", "unsure"),
        ("good", ["Hello."], REFUND, "broken"),
        ("bad", ["Hello."], "Hello.", "failing"),
        ("bad", ["Hello."], "Hi.", "unsure"),
        ("bad", [call("refund", amount=666)], "No.", "fixed"),
        ("bad", [call("refund", amount=666)], call("refund", amount=666), "failing"),
    ],
)
def test_a_mark_is_judged(desk, model, verdict, recorded, reply, standing):
    run, model.replies = desk.run(*recorded), [reply]
    run.until("completed")
    run.post("review", {"verdict": verdict})
    assert make(desk)["cases"] == 1
    assert counts(desk, start(desk)) == COUNTS[standing]


def test_only_decisions_and_marks_make_cases(desk):
    desk.run(call("refund", amount=2000)).approve().until("waiting")
    desk.run(call("refund", amount=666)).until("completed")
    decided(desk).replay("recorded")
    assert make(desk)["cases"] == 1
    assert make(desk, name="more", failed_calls=True)["cases"] == 2


def test_an_outside_call_without_a_history_is_said_to_be_left_out(desk):
    desk.api("POST", "/calls", {"tool": "refund", "arguments": {"amount": 5}}, by="agent")
    desk.decide(desk.list("/approvals")[0], "reject")
    assert make(desk) == {"name": "s", "cases": 0, "left_out": 1}
    assert "has no cases" in desk.api("POST", "/suites/s/experiments", {}).text


def test_a_read_from_after_the_write_does_not_answer_for_before_it(desk, model):
    decided(desk, "approved", later := call("lookup", n=2))
    make(desk)
    model.replies = [later, REFUND]
    assert counts(desk, start(desk)) == COUNTS["unsure"]


def test_the_call_that_people_approved_next_fixes_a_rejected_one(desk, model):
    decided(desk, "rejected", SMALLER).approve().until("completed")
    make(desk)
    model.replies = [SMALLER, "Done.", SMALLER]
    assert counts(desk, start(desk)) == {"passed": 2, "fixed": 1}


@pytest.mark.parametrize(
    ("second", "standing"), [(REFUND, "passing"), ("No.", "broken"), (call("echo"), "unsure")]
)
def test_a_case_passes_only_if_every_trial_does(desk, model, second, standing):
    decided(desk)
    make(desk)
    model.replies = [REFUND, second, REFUND]
    assert counts(desk, start(desk, trials=3)) == COUNTS[standing]


def test_a_busy_model_is_tried_again_and_a_dead_one_fails_the_experiment(desk, model):
    decided(desk)
    make(desk)
    model.think, path = lambda _: Http("Away: tool-secret-5678", 503), start(desk)
    assert counts(desk, path) == {}
    for _ in range(2):
        desk.pass_time(5).experiment()
    assert counts(desk, path) == COUNTS["unsure"] and desk.get(path)["status"] == "failed"
    assert len(model.requests) == 3 and "tool-secret" not in desk.page(f"{path}/")


def test_it_yields_to_live_runs_and_to_halts(desk):
    decided(desk)
    make(desk)
    path = start(desk, model="main")
    desk.run("Hello.")
    assert counts(desk, path) == {}
    desk.work().command("halt", "--agent", "support")
    assert counts(desk, path) == {}
    desk.command("resume", "--agent", "support")
    assert counts(desk, path) == COUNTS["broken"]


def test_a_lost_lease_and_a_cancelled_trial_write_nothing(desk, model):
    decided(desk)
    make(desk)
    path, lost = start(desk), experimenter.take()
    desk.pass_time(31)
    taken = experimenter.take()
    trials.play(lost)
    assert "0 of" in desk.page(f"{path}/")
    assert desk.api("POST", f"{path}/cancel").json()["status"] == "cancelled"
    trials.play(taken)
    assert counts(desk, path) == COUNTS["unsure"] and model.requests == []
    assert desk.api("POST", f"{path}/cancel").status_code == 409


def test_an_edit_leaves_earlier_experiments_as_they_were(desk, model):
    decided(desk)
    make(desk)
    model.think, admin = lambda _: call("refund", amount=50, note="Sorry."), desk.session("admin")
    first, stale = start(desk), open_form(admin, case_path(desk))
    assert counts(desk, first) == COUNTS["broken"]
    assert "not valid JSON" in open_form(admin, case_path(desk)).send(arguments="{").text
    open_form(admin, case_path(desk)).send(ignore="note")
    assert stale.send(note="Late.").status_code == 409

    second = start(desk)
    assert counts(desk, second) == COUNTS["passing"]
    assert counts(desk, first) == COUNTS["broken"]
    compared = desk.page(f"{second}/compare/{first.split('/')[2]}/")
    assert "1 case ended differently" in compared and "edited in between" in compared
    open_form(admin, case_path(desk)).send(remove="yes")
    assert "No cases yet" in desk.page("/suites/s/")


def test_words_stay_text_and_go_with_their_run(desk, model, tmp_path):
    odd = "<script>zebra</script> \x00\x1b\ud83d"
    run, model.think = decided(desk, input=odd), lambda _: odd
    make(desk, q="zebra")
    ran = desk.command("experiment", "s", "--model=candidate", "--junit", tmp_path / "j.xml")
    assert ran.returncode == 1 and "\x1b" not in ran.stdout
    assert "<script>zebra" in ElementTree.parse(tmp_path / "j.xml").findtext(".//system-out")
    waiting = start(desk, system=odd)
    pages = "".join(crawl(desk.session("admin"), "/suites/").values())
    assert "&lt;script&gt;zebra" in pages and "<script>zebra" not in pages
    (file := tmp_path / "s.json").write_text(desk.command("suite", "export", "s").stdout)
    assert json.loads(file.read_text())["cases"][0]["title"].startswith(odd)

    assert desk.command("erase", run.id).returncode == 0
    assert "Left out 1 case" in desk.command("suite", "load", file).stdout
    experimenter.Experimenter()()
    assert desk.get(waiting)["status"] == "completed" and counts(desk, waiting) == {}
    tables = ("suite", "case", "experiment", "trial")
    assert "zebra" not in str([desk.sql(f"SELECT * FROM experiments_{each}") for each in tables])
    assert "zebra" not in str(desk.list("/audit"))


def test_a_file_is_tried_on_a_desk_that_never_had_its_runs(bare_desk, model, tmp_path):
    scene = {"history": [{"role": "user", "text": "Refund 50 €."}]}
    case = {"id": "one", "run": "run_elsewhere", "scene": scene, "recorded": {"role": "model"}}
    case["expect"] = {"kind": "call", "tool": "refund", "arguments": {"amount": 50}}
    text = json.dumps({"agentdesk_suite": 1, "name": "s", "cases": [case]}, indent=2)
    (file := tmp_path / "s.json").write_text(text, "utf-8-sig", newline="\r\n")

    assert "1 case, 1 trial" in bare_desk.command("experiment", file, "--estimate").stderr
    assert model.requests == []
    model.replies = [REFUND, Http("No.", 401)]
    ran = bare_desk.command("experiment", file)
    assert ran.returncode == 0 and "1 fixed" in ran.stdout and "only their names" in ran.stderr
    assert bare_desk.command("experiment", file).returncode == 2


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{", "[", "not valid JSON"),
        ("agentdesk_suite", "suite", "not a suite's file"),
        ('"kind": "call"', '"kind": "cal"', "cases[0].expect.kind"),
        ('"role": "tool"', '"role": "user"', "needs one result"),
        ('"name": "s"', '"name": "a/b"', "name takes"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(desk, tmp_path, old, new, cause):
    decided(desk)
    make(desk)
    text = desk.command("suite", "export", "s").stdout
    (file := tmp_path / "s.json").write_text(text.replace(old, new, 1))
    ran = desk.command("experiment", file)
    assert ran.returncode == 2 and cause in ran.stderr


def test_bad_requests_are_refused_with_their_causes(desk, monkeypatch):
    decided(desk)
    make(desk)
    monkeypatch.setattr(suites, "MAX_CASES", 0)
    for path, body, status, cause in [
        ("/suites", {"name": "s", "q": ""}, 409, "already a suite"),
        ("/suites", {"name": "a b\x00", "q": ""}, 422, "name takes"),
        ("/suites", {"name": "t", "q": "status:nonsense"}, 422, "status"),
        ("/suites", {"name": "t", "q": ""}, 422, "more than 0 cases"),
        ("/suites/t/experiments", {}, 404, "no suite"),
        ("/suites/s/experiments", {"model": "mian"}, 422, "Did you mean main?"),
        ("/suites/s/experiments", {"trials": 0}, 422, "1 to 10"),
        ("/suites/s/experiments", {"trials": 10**30}, 422, "1 to 10"),
        ("/suites/s/experiments", {"system": "x" * 200_001}, 422, "at most 200,000"),
    ]:
        refused = desk.api("POST", path, body)
        assert (refused.status_code, cause in refused.text) == (status, True), refused.text


def test_the_page_estimates_first_and_warns_of_a_one_sided_suite(desk, model):
    decided(desk, "rejected")
    make(desk)
    form = open_form(desk.session("operator"), "/suites/s/try/")
    assert "about 0.00" in form.send(model="candidate", estimate="yes").text
    assert desk.sql("SELECT * FROM experiments_experiment") == []
    path = form.send(model="candidate").headers["Location"]
    page = desk.experiment().page(path, by="viewer")
    assert "refuses everything" in page and "the usual prompt" in page
    assert model.requests[0]["messages"][0]["content"] == "You help the support team."


def test_every_airline_conversation_gives_a_case_that_can_be_tried(desk):
    desk.command("import", shared_data("openai_chat/taubench_gpt-4o_airline.json"))
    assert make(desk) == {"name": "s", "cases": 200, "left_out": 0}
    found = counts(desk, start(desk))
    assert found["broken"] > found["fixed"] > 0
    assert found["passed"] + found["failed"] + found["unsure"] == 200


def test_the_search_button_carries_its_search_into_the_form(desk):
    button = engines["jinja2"].get_template("experiments/from_search.html")
    shown = button.render({"q": 'tool:refund "a & b"', "can": {"review": True}})
    form = open_form(desk.session("operator"), re.search('href="(.*?)"', shown)[1])
    assert form.fields["q"] == 'tool:refund "a & b"'
    assert button.render({"q": "", "can": {"review": False}}).strip() == ""


def test_a_request_that_is_sent_again_makes_one_suite_and_one_experiment(desk):
    def post(path, key, **body):
        return desk.api("POST", path, body, headers={"Idempotency-Key": key})

    decided(desk)
    assert post("/suites", "a", name="not a name", q="").status_code == 422
    made = [post("/suites", "a", name="s", q="") for _ in range(2)]
    started = [post("/suites/s/experiments", "b", model="candidate") for _ in range(2)]
    for first, again in (made, started):
        assert (first.status_code, again.status_code, again.text) == (201, 201, first.text)
    assert post("/suites/s/experiments", "b", model="candidate", trials=2).status_code == 409
    assert len(desk.sql("SELECT id FROM experiments_experiment")) == 1


def test_a_repeat_does_nothing_while_the_first_request_has_no_answer(desk, monkeypatch):
    def post():
        return desk.api("POST", "/suites", {"name": "s", "q": ""}, headers={"Idempotency-Key": "a"})

    def lose_the_database(*_, **__):
        raise OperationalError("gone")

    with monkeypatch.context() as patch:
        patch.setattr(suites, "make", lose_the_database)
        assert post().status_code == 503
    assert ((again := post()).status_code, "was interrupted" in again.text) == (409, True)
    assert not desk.sql("SELECT name FROM experiments_suite")

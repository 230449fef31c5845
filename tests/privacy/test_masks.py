"""Private values reach tools and models, and no reader, whichever route the reader takes."""

import json
import re

import pytest

from agentdesk.advisers import dossier
from agentdesk.runtime.telemetry.feed import Feed
from tests.harness import spans
from tests.harness.cards import OpenCard, open_card
from tests.harness.collector import Collector
from tests.harness.driver import Run
from tests.harness.manual import Guide
from tests.harness.outside import Http, call
from tests.harness.passkeys import Person, Prompt
from tests.web import test_access
from traces import payloads

PRIVACY = r"""
[privacy]
mask = ["card", "us-ssn", "iban", "email"]
patterns = { employee = 'EMP-\d{6}' }
fields = ["salary"]
"""
PAY = """
[tools.pay]
risk = "L3"
url = "$outside/tools/pay"
preview = "$outside/reads/pay_preview"
[tools.pay.parameters]
type = "object"
properties = { amount = { type = "integer" }, card = { type = "string" }, salary = {} }

[agents.elsewhere]
tools = ["theirs"]
[tools.theirs]
risk = "L3"

[advisers.policy]
model = "main"
"""
CARD, OTHER, EMAIL = "4111 1111 1111 1111", "5555555555554444", "quillon@example.com"
SAID = f"{CARD}, {EMAIL}, 536-90-4399, DE89 3704 0044 0532 0130 00 and EMP-731942"
RECORD = {"said": SAID, "number": int(OTHER), "staff": [{"salary": 9182736}], EMAIL: 1}
RECORD |= {"id": EMAIL, "hr.salary": 9182736}
ARGUMENTS = {"amount": 5, "card": CARD, "salary": 9182736}
SECRET = re.compile(r"4111 1|55555555|quillon|536-90|3704 0044|EMP-7319|9,?182,?736")


def leaks(text):
    return [text[max(0, each.start() - 80) : each.end()] for each in SECRET.finditer(text)]


def declared(desk):
    desk.edit_settings('exclude_tools = ["hidden"]', 'exclude_tools = ["hidden", "theirs"]')
    return desk.declare(PAY)


@pytest.fixture
def desk(blank_desk):
    return declared(blank_desk).declare(PRIVACY).start()


def breakdown(desk, **query):
    headers = {"Authorization": f"Bearer {desk.tokens['admin']}"}
    return desk.http.get("/api/v1/breakdown", params=query, headers=headers)


def paying(desk, **more):
    answers = {"pay_preview": [f"Charges {CARD}."] * 9, "pay": [RECORD]}
    return desk.run(call("pay", ARGUMENTS), "Done.", answers=answers, **more)


def planted(desk):
    """Puts secrets in every kind of stored text, and gives the ids that routes take."""
    answers = {
        "lookup": [RECORD, Http({"error": SAID}, 400), [RECORD] * 400],
        "pay_preview": [RECORD] * 9,
        "pay": [RECORD],
    }
    reads = [call("lookup", RECORD | {"n": n}) for n in range(3)]
    writes = [call("pay", ARGUMENTS), call("ticket", RECORD), call("refund", amount=1, note=SAID)]
    told = {"input": f"{'x' * 187} {SAID}", "context": RECORD, "answers": answers}
    done = desk.run(*reads, call("refund", RECORD), *writes, SAID, **told)
    done.approve(arguments=ARGUMENTS | {"card": OTHER}, reason=SAID)
    open_card(desk, done).press(decision="grant")
    done.approve(decision="reject", reason=SAID)
    done.until("completed")
    done.post("review", {"verdict": "bad", "note": SAID})
    run = desk.run(call("lookup", RECORD), call("pay", ARGUMENTS), **told | {"input": SAID})
    (request,) = run.pending()
    body = {"tool": "wire", "arguments": {}, "session": EMAIL, "user": EMAIL, "cwd": f"/{EMAIL}"}
    submitted = desk.api("POST", "/calls", body, by="agent").json()
    traced = spans.post(
        desk,
        spans.span(1, name=SAID, error=SAID, session__id=EMAIL, staff__salary=9182736),
        spans.chat(2, SAID, ("lookup", RECORD)),
        spans.tool(3, "lookup", RECORD, RECORD),
    )
    desk.upload([{"messages": [{"role": "user", "content": SAID}]}])
    desk.api("POST", "/suites", {"name": "all", "q": ""})
    experiment = desk.api("POST", "/suites/all/experiments", {}).json()["id"]
    desk.experiment().index()
    return {
        "run": run.id,
        "done": done.id,
        "executed": done.calls[4]["id"],
        "request": request["id"],
        "call": request["call"],
        "submitted": submitted["id"],
        "replay": done.replay("recorded").id,
        "traced": traced.id,
        "span": f"{1:016x}",
        "suite": "all",
        "experiment": experiment,
        "case": desk.sql("SELECT id FROM experiments_case")[0][0],
        "step": 3,
        "tool": "pay",
        "adviser": "policy",
    }


class Unknown(dict):
    def __missing__(self, key):
        return "none"


def test_a_mask_that_is_added_later_covers_every_route_and_export(blank_desk):
    desk = declared(blank_desk).start()
    ids = planted(desk)
    assert leaks(desk.page(f"/runs/{ids['done']}/"))
    desk.declare(PRIVACY).start()
    stored = desk.sql("SELECT id, body FROM traces_step ORDER BY id")

    admin, done = desk.session("admin"), f"/runs/{ids['done']}/"
    seen = {
        path: admin.get(path).text
        for path in ("/runs/?q=and", f"{done}?q=and", f"{done}matches/?q=and")
    }
    for place in range(1, len(desk.list(f"{done}steps")) + 1):
        for part in ("", "download/"):
            seen[f"step {place} {part}"] = admin.get(f"{done}steps/{place}/{part}").text
    seen["sent"] = admin.get(f"{done}steps/{place}/sent/?download").text
    for each in desk.list(f"{done}calls"):
        seen[each["id"]] = admin.get(f"/calls/{each['id']}/", follow_redirects=True).text
    for route in test_access.ALLOWED:  # Another test holds that this table has every route.
        for run in ("run", "done", "traced"):
            method, path = route.format_map(Unknown(ids, run=ids[run])).split()
            if method != "GET" or path in seen:
                continue
            if path.startswith(("/api/", "/metrics")):
                is_open = path.endswith("/events") and run == "run" and "{run}" in route
                seen[path] = "" if is_open else desk.api("GET", path.removeprefix("/api/v1")).text
            else:
                seen[path] = admin.get(path, follow_redirects=True).text
    seen["events"] = desk.api("GET", f"/runs/{ids['done']}/events").text
    for by in ("failure", "context.said", "context.number"):
        seen[by] = breakdown(desk, by=by).text
    for name in ("audit.csv", "audit.jsonl", "executions.csv", "executions.jsonl"):
        seen[name] = admin.submit("/audit/download/", file=name).text
    seen |= {format: desk.export(format) for format in ("agentdesk", "openai-chat")}
    seen["suite"] = admin.submit("/suites/all/export/").text
    deny = '[[rules]]\nname = "no"\ntools = ["*"]\ndeny = "No."'
    seen["backtest"] = admin.submit("/backtest/", draft=deny).text
    for command in (["export"], ["suite", "export", "all"], ["policy", "test"]):
        seen[command[0] + " command"] = desk.command(*command).stdout

    assert {path: leaks(text)[0] for path, text in seen.items() if leaks(text)} == {}
    for path in ("events", "agentdesk", "suite", "backtest", "executions.csv", "export command"):
        assert "[masked card]" in seen[path], path
    assert desk.sql("SELECT id, body FROM traces_step ORDER BY id") == stored

    evidence = admin.submit("/audit/download/", file="evidence.jsonl").text
    receipt = admin.submit(f"/audit/receipts/{ids['done']}/{ids['executed']}/").text
    for signed in (evidence, receipt):
        assert OTHER in signed and "[masked" not in signed


def test_nothing_that_is_done_under_masks_stores_one(desk):
    ids = planted(desk)
    case = f"/cases/{ids['case']}/"
    assert desk.session("admin").submit(case, kind="same_answer").status_code == 302
    for mode in ("dry", "live"):
        assert desk.api("POST", f"/runs/{ids['done']}/replay", {"mode": mode}).status_code == 201
    desk.work()
    columns = ["body FROM traces_step", "title || context FROM traces_run"]
    columns += ["brief || scene FROM experiments_case", "fixed FROM approvals_grant"]
    for column in [*columns, "arguments FROM traces_call"]:
        stored = str(desk.sql(f"SELECT {column}"))
        assert leaks(stored) and "[masked" not in stored, column

    exported = desk.session("admin").submit("/suites/all/export/").text
    loaded = desk.session("admin").submit("/cases/from-file/", files={"file": ("a", exported)})
    assert "has masks where the suite has true values" in loaded.text
    changed = {"mode": "dry", "input": "Use [masked card] now."}
    assert desk.api("POST", f"/runs/{ids['done']}/replay", changed).status_code == 422


def test_the_guide(blank_desk):
    blank_desk.settings_file.unlink()
    (blank_desk.home / "tools.py").unlink()
    blank_desk.command("init")
    Guide(blank_desk, "masks.md").follow()


def test_no_search_confirms_a_value_or_a_part_of_one(blank_desk):
    desk = declared(blank_desk).start()
    run = paying(desk, input=f"Charge {SAID}", context={"mail": EMAIL})
    (request,) = run.pending()
    desk.api("POST", "/calls", {"tool": "wire", "session": EMAIL, "user": EMAIL}, by="agent")
    guesses = ["4111", f'"{CARD}"', "quill", "quillon", "9182736", "7319", "4399"]
    guesses += [f"{key}:{EMAIL}" for key in ("user", "session", "context.mail")]
    assert all(map(desk.index().search, guesses))

    everything = desk.declare(PRIVACY).start().search("")
    for guess in guesses:
        assert desk.search(guess) == [], guess
        assert desk.search(f"-{guess}") == everything
        assert breakdown(desk, by="agent", q=guess).json()["total"] == 0
    assert desk.search('-"quillon"') == everything
    assert desk.search("charge") == desk.search('context.mail:"[masked email]"') == [run.id]
    assert "<mark>" not in desk.page(f"/runs/{run.id}/matches/?q=4111")
    for word, is_found in (("amount", True), ("4111", False), ("quillon", False)):
        assert (request["id"] in desk.page(f"/approvals/?q={word}")) == is_found

    rule = '[[rules]]\nname = "guess"\ntools = ["pay"]\nwhen = "args.card.startsWith(\'4111\')"\n'
    for role in ("approver", "admin"):
        report = desk.session(role).submit("/backtest/", draft=f'{rule}deny = "No."').text
        assert ("<b>denied</b>" in report) == (role == "admin")


def test_an_edit_keeps_the_true_values_for_the_tool_and_the_model(desk):
    by_api, by_card = paying(desk, input=SAID), paying(desk, input=SAID)
    (request,) = by_api.pending()
    shown = request["arguments"]
    assert shown == {"amount": 5, "card": "[masked card]", "salary": "[masked salary]"}
    for wrong in ({"card": "[masked card] 2"}, {"note": shown["card"]}, {"card": shown["salary"]}):
        refused = desk.decide(request, arguments=shown | wrong)
        assert refused.status_code == 422 and "cannot be sent as a value" in refused.text
    assert not leaks(desk.decide(request, arguments=shown | {"amount": 4}).text)

    card = open_card(desk, by_card).type(amount="4")
    checked = card.post(card.action.replace("decide", "try")).text
    assert "Charges [masked card]" in checked and not leaks(checked)
    refused = card.type(card="[masked card]!").press(decision="edit")
    assert refused.fault_at("card") and not leaks(refused.html)
    unseen = refused.type(card="[masked card]").press(decision="edit")
    assert "present effect" in unseen.text and not leaks(unseen.html)
    unseen.press(decision="edit")
    for run in (by_api, by_card):
        run.until("completed")
        assert [each.arguments for each in run.script.effects] == [ARGUMENTS | {"amount": 4}]
        heard = json.dumps(run.script.requests[-1])
        assert SAID in heard and "9182736" in heard and "[masked" not in heard
    assert "matches the recorded hash" in desk.page(f"/runs/{by_api.id}/steps/2/sent/")


def test_the_calling_agent_gets_true_values(desk):
    body = {"tool": "theirs", "arguments": ARGUMENTS, "agent": "elsewhere"}
    path = f"/calls/{desk.api('POST', '/calls', body, by='operator').json()['id']}"
    (request,) = desk.list("/approvals")
    desk.decide(request, arguments=request["arguments"] | {"amount": 4})
    claimed = desk.api("POST", f"{path}/claim", by="operator").json()
    assert claimed["arguments"] == ARGUMENTS | {"amount": 4} and CARD in claimed["note"]
    desk.api("POST", f"{path}/result", {"result": RECORD}, by="operator")
    assert desk.get(path, by="operator")["result"] == RECORD
    assert not leaks(desk.api("GET", path).text)


def test_a_reveal_is_on_the_log_and_shows_only_the_requests_own_values(desk):
    run = paying(desk, input=f"Charge {CARD}, and not {OTHER}.")
    (request,) = run.pending()
    path = f"/approvals/{request['id']}/reveal"
    assert f"{path}/" in open_card(desk, run).html
    assert f"{path}/" not in open_card(desk, run, "viewer").html
    assert desk.api("POST", path, by="operator").status_code == 403
    assert not leaks(desk.session("approver").get(f"{path}/", follow_redirects=True).text)

    assert desk.api("POST", path, by="approver").json()["arguments"] == ARGUMENTS
    card = OpenCard(desk.session("approver"), desk.session("approver").submit(f"{path}/"))
    assert f"Charge {CARD}, and not [masked card]" in card.text and "9182736" in card.html
    desk.session("admin").submit(f"/runs/{run.id}/reveal/")
    assert OTHER in desk.page(f"/runs/{run.id}/")
    assert OTHER in desk.api("POST", f"/runs/{run.id}/reveal").text
    logged = [(r["actor"], r["action"]) for r in desk.list("/audit") if "reveal" in r["action"]]
    assert logged == [("admin", "run.revealed")] * 2 + [("approver", "call.revealed")] * 2

    card.press(decision="approve")
    run.until("completed")
    assert [each.arguments for each in run.script.effects] == [ARGUMENTS]


@pytest.mark.parametrize("typed", [{}, {"amount": 4}, {"card": f"Use {CARD}."}])
def test_a_revealed_card_changes_only_what_is_typed_and_a_passkey_signs_that(desk, typed):
    desk.declare('[[rules]]\nname = "signed"\ntools = ["pay"]\npasskey = true').start()
    true = ARGUMENTS | {"card": CARD.replace(" ", "\u00a0"), "salary": {"base": 1}}
    run, person = desk.run(call("pay", true), "Done."), Person(desk, "approver").enrolled()
    path = f"/approvals/{run.pending()[0]['id']}/reveal/"
    card = OpenCard(person.visitor, person.visitor.submit(path))
    card.type(**{name: json.dumps(value) for name, value in typed.items()})
    if typed:  # The edit's preview has to be seen first.
        card = card.press(decision="edit")
        assert not card.faults
    asked = card.post(card.action, decision="approve")
    assert Prompt(person.visitor, asked).signed_by(person.key).send().status_code == 302
    run.completes()
    assert run.script.ran() == [true | typed]


def test_a_form_confirms_no_guess(desk):
    run, answers = paying(desk), set()
    for guess in (CARD, OTHER):
        card = open_card(desk, run).type(card=guess, salary="9182736")
        refused = desk.session("operator").submit(card.action, **card.values, decision="grant")
        answers.add(re.search('role="alert".*?</p>', refused.text, re.DOTALL)[0])
    assert len(answers) == 1


def test_a_mask_that_a_model_repeats_reaches_no_tool(desk):
    writes = [call("ticket", cost=1, to=f"[masked {kind}]") for kind in ("email", "image")]
    run = desk.run(call("lookup", to="[masked email]"), *writes, "Done.", input="[masked image]")
    run.until("completed")
    assert [each["error"]["type"] for each in run.calls[:2]] == ["desk_mark"] * 2
    assert run.script.ran() == [{"cost": 1, "to": "[masked image]"}]


def test_a_mask_is_refused_wherever_a_run_takes_a_value(desk):
    mask, run = "[masked email]", desk.run("Done.")
    named = [{"context": {"to": [mask]}}, {"session": mask}, {"user": mask}]
    said = [{"input": mask}, {"messages": [{"role": "assistant", "content": mask}]}]
    sent = [("/runs", {"agent": "support", "input": "Hi."}, each) for each in named + said]
    sent += [("/calls", {"tool": "wire"}, each) for each in named]
    for path, usual, wrong in [*sent, (f"{run.path}/messages", {}, {"input": mask})]:
        refused, (name,) = desk.api("POST", path, usual | wrong), wrong
        assert refused.status_code == 422 and f"{name}: {mask} is a mask" in refused.text
    page = desk.session("operator").submit("/runs/new/", agent="support", input=f"To {mask}.")
    assert "cannot be sent as a value" in page.text and f"To {mask}.</textarea>" in page.text
    assert desk.search("") == [run.id]


def test_a_front_end_gets_its_own_conversation_and_no_more(desk):
    desk.apply("[agents.support]", "[agents.support]\nuser_confirms = true")
    script = desk.outside.script(call("lookup"), call("ticket", to=EMAIL), SAID)
    script.answers["lookup"] = [f"{OTHER} is on file."]
    body = {"agent": "support", "input": f"{CARD} {script.key}", "user": EMAIL}
    started = desk.api("POST", "/runs", body | {"context": {"script": script.key}}, by="agent")
    run = Run(desk, started.json()["id"], script).approve(by="agent")
    run.until("completed")

    assert desk.get(run.path, by="agent")["answer"] == SAID
    stream = desk.api("GET", f"{run.path}/events", by="agent").text
    events = [json.loads(data) for data in re.findall("^data: (.*)", stream, re.MULTILINE)]
    of = {event.get("kind"): event for event in reversed(events)}
    assert CARD in of["message"]["text"] and {"text": SAID} in events
    assert of["request"]["arguments"] == {"to": EMAIL} and events[-1]["answer"] == SAID
    assert of["result"]["result"] == "[masked card] is on file."

    reading = desk.command("token", "create", "agent", "--read-only").stdout.strip()
    others = [(by, path) for by in ("admin", reading) for path in (run.path, f"{run.path}/events")]
    for by, path in [*others, ("agent", "/runs"), ("agent", f"{run.path}/steps")]:
        shown = desk.api("GET", path, by=by).text
        assert "[masked card]" in shown and not leaks(shown), (by, path)
    own = desk.run(SAID, by="operator")
    assert own.until("completed") and not leaks(desk.api("GET", own.path, by="operator").text)


def test_a_revealed_run_shows_all_its_pages_for_a_while(desk):
    long = f"{'Nothing here. ' * 2000}{CARD} {'Nor here. ' * 2000}"
    run, other = desk.run(call("lookup"), "Done.", answers={"lookup": [long]}), desk.run(SAID)
    plain, admin = desk.run("Done."), desk.session("admin")
    traced = spans.post(desk, spans.span(1, name="root", note=CARD))
    desk.work()
    assert "Reveal" not in desk.page(f"{plain.path}/") + desk.page(f"{run.path}/", "approver")
    for each in (run, traced):
        assert "Private values are masked" in desk.page(f"{each.path}/")
    run.script.replies.append("Noted.")
    run.post("messages", {"input": CARD})
    run.until("completed")
    parts = [
        "",
        "summary/",
        f'matches/?q="{CARD}"',
        "steps/?after=4",
        "steps/3/download/",
        "steps/5/",
    ]
    paths = [f"{run.path}/{part}" for part in [*parts, "steps/6/sent/"]]
    paths += [f"/runs/{traced.id}/spans/{part}" for part in ("", f"{1:016x}/download/")]

    def showing(visitor):
        return [path for path in paths if leaks(visitor.get(path).text)]

    def reveal(**fields):
        for each in (run, traced):
            assert admin.submit(f"/runs/{each.id}/reveal/", **fields).status_code == 302

    for end in (lambda: desk.pass_time(minutes=11), lambda: reveal(hide="")):
        assert showing(admin) == []
        reveal()
        assert showing(admin) == paths and showing(desk.session("approver")) == []
        assert not leaks(
            desk.page(f"{other.path}/") + desk.page("/runs/") + desk.export(by="admin")
        )
        end()
    assert showing(admin) == []
    assert [record["action"] for record in run.audit].count("run.revealed") == 2


def test_no_hash_confirms_a_guess_and_a_masked_export_can_be_imported(desk):
    long = f"{CARD} {'and so on ' * 5000}"
    run = desk.run(call("lookup"), "Done.", answers={"lookup": [long]})
    run.until("completed")
    exported = desk.export()
    shown = json.dumps(run.steps) + desk.api("GET", f"{run.path}/events").text + exported
    stored = re.findall(r'"sha256":"(\w+)"', str(desk.sql("SELECT body FROM traces_step")))
    assert len(stored) == 3 and not [each for each in stored if each in shown]
    assert "own record" in desk.page(f"{run.path}/steps/2/sent/")
    assert "in place of the masks" in desk.page(f"{run.path}/steps/4/sent/")
    desk.upload(exported.replace(run.id, "run_" + "a" * 16))
    (imported,) = desk.search("mode:imported")
    assert Run(desk, imported).calls[0]["result"] == long.replace(CARD, "[masked card]")

    card = open_card(desk, paying(desk)).type(amount="4")
    checked = card.post(card.action.replace("decide", "try")).text
    assert "seen_preview" in checked and payloads.sha256(f"Charges {CARD}.") not in checked


def test_an_export_is_already_here_whatever_stands_for_its_private_values(blank_desk, tmp_path):
    desk = declared(blank_desk).start()
    planted(desk)
    runs, true = desk.search(""), desk.export()
    masked = desk.declare(PRIVACY).start().export()
    guessed = masked.replace('"card":"[masked card]"', f'"card":"{OTHER}"')
    assert guessed != masked
    for file in (true, masked, guessed):
        assert f"{len(runs)} already here" in desk.upload(file)
    (file := tmp_path / "masked.jsonl").write_text(masked)
    assert f"{len(runs)} already here" in desk.command("import", file).stdout
    assert "imported 1 run" in desk.upload(masked.replace("xxx", "y", 1))


def test_a_run_can_be_revealed_if_only_its_task_is_private(desk):
    task = {"instruction": f"You are {EMAIL}."}
    desk.upload([{"messages": [{"role": "user", "content": "Hi."}], "info": {"task": task}}])
    (run,) = desk.search("")
    assert "Private values are masked" in desk.page(f"/runs/{run}/")


def test_a_private_end_user_has_no_link_to_a_search(desk):
    run = desk.api("POST", "/calls", {"tool": "wire", "user": EMAIL}, by="agent").json()["run"]
    masked = desk.page(f"/runs/{run}/")
    desk.session("admin").submit(f"/runs/{run}/reveal/")
    revealed = desk.page(f"/runs/{run}/")
    assert "[masked email]" in masked and EMAIL in revealed and "?q=user" not in masked + revealed


def test_no_id_of_a_failure_confirms_a_guess(blank_desk):
    desk, runs = blank_desk.start(), {}
    for said in ("No plan for Blue Harbour.", f"No card {CARD}."):
        runs[said] = desk.run(call("lookup"), "Done.", answers={"lookup": [f"Error: {said}"]})
        runs[said].until("completed")

    def groups():
        items = breakdown(desk, by="failure").json()["items"]
        return [each["q"] for each in sorted(items, key=lambda each: "card" in each["key"])]

    telling, harmless = groups()
    desk.declare("[privacy]\nmask = ['card']\npatterns = { project = 'Blue \\w+' }").start()
    assert groups()[0] != telling and desk.search(telling) == [] and groups()[1] == harmless
    assert [desk.search(q) for q in groups()] == [[run.id] for run in runs.values()]


def test_no_id_of_a_traced_message_confirms_a_guess(desk):
    ids = set()
    for trace in (1, 2):
        traced = spans.post(desk, spans.chat(1, CARD, "Done.", 0, trace=f"{trace:032x}"))
        ids |= {step["id"].rpartition("-")[2] for step in traced.steps if step["kind"] == "message"}
    assert len(ids) == 2


def test_the_words_of_a_mask_find_no_value_that_has_them(desk):
    run = desk.run(call("undeclared", to="mason@email.example"), input="Write to Jo.")
    (request,) = run.pending()
    assert desk.index().search("mas") == desk.search("email") == []
    assert request["id"] not in desk.page("/approvals/?q=mas")


def test_no_next_page_tells_of_runs_that_hide_a_word(desk):
    for _ in range(4):
        desk.run("Done.", input=EMAIL)
    showing = desk.run("Done.", input="Ask quillon.")
    page = desk.work().index().get("/runs", q="quillon", limit=1)
    assert [each["id"] for each in page["items"]] == [showing.id] and not page["next"]


def test_the_usual_range_of_a_private_number_is_not_shown(desk):
    for _ in range(5):
        desk.run(call("ticket", cost=1, pan=int(OTHER)), "Done.").until("completed")
    card = open_card(desk, desk.run(call("ticket", cost=10**6, pan=1)))
    assert "far below the usual" in card.text and "5,555" not in card.text
    assert "from 1 to 1" in card.text


def test_a_kept_answer_follows_the_masks_in_force(desk):
    def start():
        body = {"agent": "support", "input": SAID, "context": RECORD, "user": EMAIL}
        return desk.api("POST", "/runs", body, headers={"Idempotency-Key": "k"})

    assert not leaks(start().text + start().text)
    desk.apply(PRIVACY, "")
    assert start().json()["context"] == RECORD


def test_two_values_with_one_mask_are_not_taken_for_the_same(desk):
    first = desk.run(call("undeclared", to=EMAIL), "Done.", input=f"Write to {EMAIL}.")
    first.approve()
    first.until("completed")
    swapped = desk.run(call("undeclared", to="thief@example.com"), input=f"Write to {EMAIL}.")
    card = open_card(desk, swapped)
    assert "is a new recipient" in card.text and "Nowhere before the model wrote it" in card.text
    assert "thief" not in card.html
    replay = first.replay("dry", call("undeclared", to="thief@example.com"))
    difference = desk.list(f"/runs/{replay.id}/differences")[0]
    assert "[masked email]" in difference["before"] and not difference["wording_only"]


def test_a_rule_counts_across_runs_by_the_true_value(desk):
    when = "recent('pay', '1h', args.card).size() > 0"
    desk.declare(
        f'[[rules]]\nname = "again"\ntools = ["pay"]\nwhen = "{when}"\napprovals = 2'
    ).start()
    for card in (CARD, OTHER):
        earlier = paying(desk)
        earlier.approve(arguments=ARGUMENTS | {"card": card})
    card = open_card(desk, paying(desk))
    assert "1 call of pay in the 1h before, with the same args.card." in card.text
    assert not leaks(card.html)


def test_advisers_and_collectors_get_masks(desk, monkeypatch):
    gathered, gather = [], dossier.gather
    monkeypatch.setattr(dossier, "gather", lambda *a: gathered.append(gather(*a)) or gathered[-1])
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        send, run = Feed(), paying(desk, input=SAID, context=RECORD)
        run.approve()
        run.until("completed")
        send()
        sent = str([vars(each) for each in collector.spans])
    desk.advise()
    for text in (sent, gathered[0].text):
        assert "[masked card]" in text and not leaks(text)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ('mask = ["phone"]', "us-ssn"),
        ("patterns = { a = '(' }", "RE2"),
        ("patterns = { a = 'x*' }", "empty text"),
    ],
)
def test_check_refuses_a_mask_that_could_not_work(blank_desk, line, why):
    checked = blank_desk.declare(f"[privacy]\n{line}").command("check")
    assert checked.returncode and why in checked.stdout + checked.stderr

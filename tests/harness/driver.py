"""Using a desk as people and programs do: through its commands, its API and its pages."""

import json
import re
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import httpx2
import psycopg

from tests.harness.accounts import PASSWORD

STANDARD_HOME = Path(__file__).parent / "home"
SECRETS = {"MODEL_CREDENTIAL": "model-secret-1234", "TOOL_CREDENTIAL": "tool-secret-5678"}


class Driver(ExitStack):
    """Each kind of desk adds `start`, `command`, `eventually` and `rested`."""

    def __init__(self, home, url, client):
        """`client` holds the options of the HTTP clients that reach the desk."""
        super().__init__()
        self.home, self.settings_file, self.url = home, home / "agentdesk.toml", url
        self.variables, self.tokens, self.cookies = {}, {}, {}
        self.may_be_broken = False  # whether the test has damaged the audit log on purpose
        self.http = self.enter_context(httpx2.Client(base_url=url, **client))
        self._client, self._sessions = client, {}

    @property
    def embedded(self):
        return not self.variables

    # Settings and storage

    def declare(self, tables, **modules):
        """Add TOML to the settings, and Python modules by name to the home. It applies nothing."""
        for name, source in modules.items():
            (self.home / f"{name}.py").write_text(source)
        with self.settings_file.open("a") as file:
            print("\n" + tables.replace("$outside", self.outside.url), file=file)
        return self

    def replace_settings(self, text):
        self.settings_file.write_text("")
        return self.declare(text)

    def edit_settings(self, old, new):
        text = self.settings_file.read_text()
        assert old in text
        self.settings_file.write_text(text.replace(old, new, 1))
        return self

    def apply(self, old, new):
        applied = self.edit_settings(old, new).command("apply")
        assert "now in force" in applied.stdout, applied.stderr

    def sql(self, statement):
        """Behind the desk's back."""
        if self.embedded:
            connection = sqlite3.connect(self.home / ".agentdesk" / "desk.sqlite3", timeout=30)
        else:
            connection = psycopg.connect(self.variables["DATABASE_URL"])
        with closing(connection), connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def unguard_audit(self):
        """As someone who holds the database can."""
        self.may_be_broken = True
        on_sqlite = ["audit_no_update", "audit_no_delete", "audit_no_replace"]
        for trigger in on_sqlite if self.embedded else ["audit_append_only ON traces_auditrecord"]:
            self.sql(f"DROP TRIGGER {trigger}")

    # The API

    def api(self, method, path, body=None, *, by="admin", headers=None, **query):
        token = {"Authorization": f"Bearer {self.tokens.get(by, by)}"} if by else {}
        content = body if isinstance(body, str | bytes | None) else json.dumps(body)
        path = path if path.startswith(("/v1/", "/metrics")) else f"/api/v1{path}"
        return self.http.request(
            method, path, content=content, params=query, headers=token | (headers or {})
        )

    def mcp(self, method, **params):
        """One request to the MCP gateway, as the `agent` account."""
        headers = {
            "Authorization": f"Bearer {self.tokens['agent']}",
            "Accept": "application/json, text/event-stream",
        }
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.http.post("/mcp", json=message, headers=headers)

    def get(self, path, **options):
        response = self.api("GET", path, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def list(self, path, **options):
        page = self.get(path, limit=200, **options)
        items = page["items"]
        while page["next"]:
            page = self.get(path, limit=200, cursor=page["next"], **options)
            items += page["items"]
        return items

    def run(
        self, *replies, answers=None, context=None, by="operator", input="Help.", agent="support"
    ):
        """Start a run whose model will give `replies`, and whose tools will give `answers`."""
        script = self.outside.script(*replies)
        script.answers.update(answers or {})
        context = {"script": script.key} | (context or {})
        body = {"agent": agent, "input": f"{input} {script.key}", "context": context}
        response = self.api("POST", "/runs", body, by=by)
        assert response.status_code == 201, response.text
        return Run(self, response.json()["id"], script)

    def decide(self, request, decision="approve", *, by="approver", **more):
        body = {"decision": decision, "digest": request["digest"]} | more
        return self.api("POST", f"/approvals/{request['id']}/decision", body, by=by)

    def settle(self, call, outcome, reason="I checked.", *, by="approver"):
        body = {"outcome": outcome, "reason": reason}
        return self.api("POST", f"/calls/{call['id']}/resolution", body, by=by)

    def search(self, text, **options):
        return [run["id"] for run in self.list("/runs", q=text, **options)]

    # Pages

    def upload(self, content, by="operator", **fields):
        """Import bytes, text, or records as JSON Lines. Returns the page's report."""
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        files = {"files": ("upload.jsonl", content)}
        response = self.session(by).submit("/runs/import/", files=files, **fields)
        assert response.status_code == 302, response.text
        return self.report(response.headers["Location"], by).partition("<b>upload.jsonl")[2]

    def report(self, path, by="operator"):
        """The page of an upload, once its import has ended."""
        self.eventually(lambda: "<progress" not in self.page(path, by), "the import to end")
        return self.page(path, by)

    def export(self, format="agentdesk", by="viewer", **which):
        return self.session(by).submit("/runs/export/", format=format, **which).text

    def visitor(self):
        return self.enter_context(Visitor(base_url=self.url, **self._client))

    def session(self, name):
        if name not in self._sessions:
            self._sessions[name] = self.visitor()
            self._sessions[name].cookies["sessionid"] = self.cookies[name]
        return self._sessions[name]

    def page(self, path, by="admin"):
        response = self.session(by).get(path, follow_redirects=True)
        assert response.status_code == 200, response.text
        return response.text


class Visitor(httpx2.Client):
    def submit(self, path, files=None, **fields):
        if "csrftoken" not in self.cookies:
            self.get("/login/")
        fields["csrfmiddlewaretoken"] = self.cookies["csrftoken"]
        return self.post(path, data=fields, files=files)

    def make_token(self, **fields):
        landing = self.submit("/tokens/", **fields).headers["Location"]
        return re.search(r"adk_[\w-]+", self.get(landing).text)[0]

    def sign_in(self, name, password=PASSWORD, **more):
        return self.submit("/login/", username=name, password=password, **more)


class Run:
    def __init__(self, desk, run_id, script=None):
        self.desk, self.id, self.script = desk, run_id, script
        self.path = f"/runs/{run_id}"

    def until(self, *statuses):
        """The run, once it is at rest; which must be in one of `statuses`, if any are given."""
        run = self.desk.eventually(lambda: self.desk.rested(self.path), f"{self.id} to rest")
        assert not statuses or run["status"] in statuses, self.steps
        return run

    def completes(self):
        """For a run that waits now, but will go on by itself."""
        self.desk.eventually(
            lambda: self.desk.get(self.path)["status"] != "waiting", "the run to go on"
        )
        return self.until("completed")

    def pending(self):
        """The requests that the run waits on, in the order of its calls."""
        self.until("waiting")
        order = [call["id"] for call in self.calls]
        requests = self.desk.list("/approvals", run=self.id, status="pending")
        return sorted(requests, key=lambda request: order.index(request["call"]))

    def approve(self, **more):
        for request in self.pending():
            response = self.desk.decide(request, **more)
            assert response.status_code == 200, response.text
        return self

    def post(self, action, body=None, by="operator", **options):
        return self.desk.api("POST", f"{self.path}/{action}", body, by=by, **options)

    def replay(self, mode, *replies, by="operator", **more):
        """The new run shares this one's script, which gets `replies` for it."""
        if self.script:
            self.script.replies = list(replies)
        response = self.post("replay", {"mode": mode} | more, by=by)
        assert response.status_code == 201, response.text
        return Run(self.desk, response.json()["id"], self.script)

    @property
    def differences(self):
        return self.desk.list(f"{self.path}/differences")

    @property
    def steps(self):
        return self.desk.list(f"{self.path}/steps")

    @property
    def calls(self):
        return self.desk.list(f"{self.path}/calls")

    @property
    def statuses(self):
        return [call["status"] for call in self.calls]

    @property
    def audit(self):
        return self.desk.list("/audit", run=self.id)[::-1]

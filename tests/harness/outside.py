"""The world outside a desk: a model that is as strict as OpenAI, and tools that keep a ledger."""

import json
import threading
import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness.basics import PATIENCE_S


@dataclass
class Http:
    """A reply to send as it is, once `after` is set. A status of None drops the connection."""

    body: object = ""
    status: int | None = 200
    headers: dict = field(default_factory=dict)
    after: threading.Event | None = None


@dataclass
class Effect:
    tool: str
    arguments: dict
    text: str
    headers: dict


def call(tool, arguments=None, /, *, id=None, **named):
    """A tool call for a script. A string of arguments is sent as it is."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or named)
    call_id = f"call_{uuid.uuid4().hex[:8]}" if id is None else id
    return {"id": call_id, "type": "function", "function": {"name": tool, "arguments": text}}


def completion(message, finish_reason=None):
    """`message` is an answer, one call, a list of calls, or a whole message."""
    if isinstance(message, str):
        message = {"content": message}
    elif isinstance(message, list) or "function" in message:
        message = {
            "content": None,
            "tool_calls": message if isinstance(message, list) else [message],
        }
    finish_reason = finish_reason or ("tool_calls" if message.get("tool_calls") else "stop")
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant"} | message,
    }
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return {"id": "c", "model": "loopback-1", "choices": [choice], "usage": usage}


class Script:
    """One run's side of the outside: what it will answer, and all that it was sent."""

    def __init__(self, replies):
        self.key = uuid.uuid4().hex
        self.replies = list(replies)
        self.answers = defaultdict(list)  # by tool; once they run out, a tool answers {"ok": true}
        self.requests = []
        self.effects = []

    @property
    def heard(self):
        """The tool results in the model's latest request, parsed where they are JSON."""
        results = [m["content"] for m in self.requests[-1]["messages"] if m["role"] == "tool"]
        return [json.loads(text) if text.startswith("{") else text for text in results]

    def ran(self, tool=None):
        return [e.arguments for e in self.effects if tool in (None, e.tool)]


class Outside(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts = {}
        self.complaints = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, *replies):
        """Its key goes at the end of a run's first message, and into its context."""
        script = Script(replies)
        self.scripts[script.key] = script
        return script

    def answer(self, path, headers, text):
        body = json.loads(text)
        if path == "/v1/chat/completions":
            first = next(m["content"] for m in body["messages"] if m["role"] == "user")
            script = self.scripts[first.split()[-1]]
            script.requests.append(body)
            script.authorization = headers["Authorization"]
            if complaint := _complaint(body["messages"]):
                self.complaints.append(complaint)
                return Http({"error": {"message": complaint}}, 400)
            reply = script.replies.pop(0) if script.replies else "Done."
            return reply if isinstance(reply, Http) else Http(completion(reply))
        script = self.scripts[json.loads(headers["AgentDesk-Context"])["script"]]
        kind, _, tool = path[1:].partition("/")
        if kind == "tools":
            script.effects.append(Effect(tool, body, text, dict(headers)))
        reply = script.answers[tool].pop(0) if script.answers[tool] else {"ok": True}
        return reply if isinstance(reply, Http) else Http(reply)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        reply = self.server.answer(self.path, self.headers, text)
        if reply.after:
            reply.after.wait(PATIENCE_S)
        if reply.status is None:
            return
        body = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in ({"Content-Type": "application/json"} | reply.headers).items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _complaint(messages):
    """Every call must have a distinct id, and exactly one result, in order, right after it."""
    owed = []
    for message in messages:
        if message["role"] == "tool":
            if not owed or owed.pop(0) != message["tool_call_id"]:
                return "a tool message answers no call"
        elif owed:
            return "a call has no result"
        else:
            owed = [made["id"] for made in message.get("tool_calls", [])]
            if "" in owed or len(set(owed)) < len(owed):
                return "call ids are empty or repeated"
    return "a call has no result" if owed else None

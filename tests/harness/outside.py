"""The world outside a desk: models as strict as the real ones, and tools that keep a ledger."""

import json
import re
import threading
import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness import dialects
from tests.harness.basics import PATIENCE_S


@dataclass
class Http:
    """A reply to send as it is, once `after` is set. A status of None drops the connection.

    A tuple is sent piece by piece, waiting at each event in it.
    """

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
    line: str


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
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return {
        "id": "c",
        "model": "loopback-1",
        "object": "chat.completion",
        "created": 1,
        "choices": [choice],
        "usage": usage,
    }


class Script:
    """One run's side of the outside: what it will answer, and all that it was sent."""

    def __init__(self, replies):
        self.key = uuid.uuid4().hex
        self.replies = list(replies)
        self.answers = defaultdict(list)  # by tool; once they run out, a tool answers {"ok": true}
        self.requests = []
        self.effects = []
        self.lenient = False  # for requests that are not the desk's own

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
        self.handlers = {}  # by path, for whatever else a test needs to be out there
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, *replies):
        """Its key goes at the end of a run's first message, and into its context."""
        script = Script(replies)
        self.scripts[script.key] = script
        return script

    def answer(self, method, path, headers, text):
        if handler := self.handlers.get(path.partition("?")[0]):
            return handler(path, headers, text)
        body = json.loads(text or "null")
        if dialect := dialects.BY_PATH.get(path.rpartition("/")[2].rpartition(":")[2]):
            return self._speak(dialect, path, headers, body)
        script = self.scripts[json.loads(headers["AgentDesk-Context"])["script"]]
        kind, tool, *_ = re.split("[/?]", path[1:])
        if kind == "tools":
            script.effects.append(Effect(tool, body, text, dict(headers), f"{method} {path}"))
        left = script.answers[tool] or [{"ok": True}]
        # Two workers may both look before one of them claims, so a read's last answer stays.
        reply = left[0] if kind == "reads" and len(left) == 1 else left.pop(0)
        return reply if isinstance(reply, Http) else Http(reply)

    def _speak(self, dialect, path, headers, body):
        said = json.dumps(body.get("messages") or body.get("input") or body["contents"])
        keys = (key for key in re.findall("[0-9a-f]{32}", said) if key in self.scripts)
        script = self.scripts.get(next(keys, "")) or Script([])
        script.requests.append(body)
        script.authorization = headers["Authorization"]
        try:
            if not script.lenient:
                dialect.check(body)
        except (AssertionError, ValueError, KeyError) as complaint:
            self.complaints.append(repr(complaint))
            return Http({"error": {"message": repr(complaint)}}, 400)
        reply = script.replies.pop(0) if script.replies else "Done."
        if isinstance(reply, Http):
            return reply
        whole = dialect.reply(completion(reply))
        if body.get("stream") or "alt=sse" in path:
            return Http(dialects.as_stream(dialect.events(whole)), headers=dialects.STREAM)
        return Http(whole)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        reply = self.server.answer(self.command, self.path, self.headers, text)
        if reply.after:
            reply.after.wait(PATIENCE_S)
        if reply.status is None:
            return
        pieces = reply.body if isinstance(reply.body, tuple) else [reply.body]
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in ({"Content-Type": "application/json"} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            for piece in pieces:
                if isinstance(piece, threading.Event):
                    piece.wait(PATIENCE_S)
                elif isinstance(piece, bytes):
                    self.wfile.write(piece)
                else:
                    self.wfile.write(
                        (piece if isinstance(piece, str) else json.dumps(piece)).encode()
                    )

    do_GET = do_DELETE = do_PATCH = do_PUT = do_POST

    def log_message(self, *_):
        pass

"""An OTLP collector on the loopback interface, which keeps what it is sent."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.harness.basics import PATIENCE_S

UNSET, OK, ERROR = range(3)


class Received:
    def __init__(self, span, resource):
        self.name, self.trace = span.name, span.trace_id.hex()
        self.id, self.parent = span.span_id.hex(), span.parent_span_id.hex()
        self.start, self.end = span.start_time_unix_nano / 1e9, span.end_time_unix_nano / 1e9
        self.code, self.message = span.status.code, span.status.message
        self.attributes, self.resource = _plain(span), _plain(resource)
        self.events = [(event.name, _plain(event)) for event in span.events]


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = 200
        self.asked, self.answering = threading.Event(), threading.Event()
        self.answering.set()
        self.bodies, self.requests = [], []  # The bodies are those that it took.
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.answering.set()
        self.shutdown()
        super().server_close()

    @property
    def spans(self):
        return [
            Received(span, group.resource)
            for body in self.bodies
            for group in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]

    def named(self, start):
        return [span for span in self.spans if span.name.startswith(start)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"])), self.server
        server.requests.append((self.path, self.headers))
        server.asked.set()
        server.answering.wait(PATIENCE_S)
        if server.status == 200:
            is_packed = self.headers["Content-Encoding"] == "gzip"
            server.bodies.append(gzip.decompress(body) if is_packed else body)
        self.send_response(server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


def _plain(holder):
    pairs = ((pair.key, pair.value) for pair in holder.attributes)
    return {key: getattr(value, value.WhichOneof("value")) for key, value in pairs}

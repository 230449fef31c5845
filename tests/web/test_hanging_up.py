"""A client that hangs up while its request is being answered, as a phone that loses its signal."""

import asyncio
import threading

from django.http import HttpResponse

from agentdesk.web.handler import Handler


def test_a_view_that_has_begun_can_still_read_what_was_sent(monkeypatch):
    begun, dropped, ended, read = threading.Event(), threading.Event(), threading.Event(), []
    messages = [{"type": "http.request", "body": b"decision=approve"}]

    def view(request):
        begun.set()
        dropped.wait(1)  # A handler that does not wait for this view has dropped it by then.
        try:
            read.append(request.body)
        finally:
            ended.set()
        return HttpResponse()

    async def receive():
        if messages:
            return messages.pop()
        await asyncio.to_thread(begun.wait)
        return {"type": "http.disconnect"}

    monkeypatch.setattr(handler := Handler(), "get_response", view)
    scope = {"type": "http", "method": "POST", "path": "/", "headers": []}
    asyncio.run(handler(scope, receive, None))
    dropped.set()
    ended.wait()
    assert read == [b"decision=approve"]

"""Routes for runs, their steps and their calls."""

from functools import partial

from django.db.models import prefetch_related_objects
from django.http import HttpResponse, HttpResponseBase
from ninja import Query, Router

from agentdesk.api import events, shapes
from agentdesk.api.authentication import ApiRequest
from agentdesk.api.idempotency import KEY_HEADER, once
from agentdesk.api.responses import answers, listed, listing, once_changed, respond
from agentdesk.api.shapes import Listing, Paging, Waiting
from agentdesk.runtime import actions, privacy, replays
from traces import masking
from traces.analysis.breakdowns import Selection
from traces.models import Run, span
from traces.paging import Page, page_of
from traces.search import finder, query
from traces.vocabulary import Mode

router = Router(tags=["Runs"])


@router.post("/runs", response=answers(shapes.Run, 201), openapi_extra=KEY_HEADER)
def start_run(request: ApiRequest, body: shapes.NewRun) -> HttpResponse:
    names = actions.names_of(body.session, body.user)
    earlier = [each.said for each in body.messages or ()]
    start = partial(actions.start_run, body.agent, body.input, body.context or {}, names, earlier)
    return once(request, start, 201)


@router.get("/runs", response=answers(Listing[shapes.FoundRun]))
def list_runs(request: ApiRequest, paging: Query[Paging], q: str = "") -> HttpResponse:
    """`q` is as in the search box. A page may be short and still have a `next`."""
    page = finder.search(query.parse(q), request.auth, paging.cursor, paging.limit)
    prefetch_related_objects([hit.run for hit in page.items], "answer")
    return listed(page, shapes.FoundRun.found)


@router.get("/breakdown", response=answers(shapes.Breakdown))
def break_down(request: ApiRequest, by: str, q: str = "") -> HttpResponse:
    """`by` is agent, status, model, verdict, tool, failure, day (in UTC) or context.KEY."""
    found = Selection(q, request.auth)
    items = [shapes.Share.from_row(each) for each in found.by(by)]
    return respond(shapes.Breakdown.from_row(found, items=items))


@router.post("/runs/retry", response=answers(shapes.Retried))
def retry_runs(request: ApiRequest, body: shapes.NewRetries) -> HttpResponse:
    return respond(shapes.Retried(**actions.retry_found(body.q, actor=request.auth)._asdict()))


@router.get("/runs/{slug:id}", response=answers(shapes.Run))
def get_run(request: ApiRequest, id: str, waiting: Query[Waiting]) -> HttpResponse:
    runs = Run.objects.select_related("answer")  # A single query cannot see half of an erasure.
    run = runs.find(id, request.auth)
    if privacy.is_caller(request.auth, run) and masking.current():
        with masking.lifted():
            return get_run(request, id, waiting)
    return once_changed(request, Run, waiting, shapes.Run.of(run))


@router.get("/runs/{slug:id}/steps", response=answers(Listing[shapes.Step]))
def list_steps(request: ApiRequest, id: str, paging: Query[Paging]) -> HttpResponse:
    """Oldest first."""
    run = Run.objects.find(id, request.auth)
    return listing(run.steps.select_related("call"), run.step_order, paging, shapes.Step.of)


@router.get(
    "/runs/{slug:id}/events", response=answers(None) | {204: None}, openapi_extra=events.OPENAPI
)
def follow_run(request: ApiRequest, id: str) -> HttpResponseBase:
    """Server-sent events: `text` as it is written, each `step` and each `status`, until it ends."""
    return events.stream(request, Run.objects.find(id, request.auth))


@router.get("/runs/{slug:id}/calls", response=answers(Listing[shapes.Call]))
def list_calls(request: ApiRequest, id: str, paging: Query[Paging]) -> HttpResponse:
    """Oldest first."""
    run = Run.objects.find(id, request.auth)
    order = ["created_at", "number"] if run.is_joined else ["number"]
    return listing(run.calls.select_related("outcome__attachment"), order, paging, shapes.Call.of)


@router.get("/runs/{slug:id}/spans", response=answers(Listing[shapes.Span]))
def list_spans(request: ApiRequest, id: str, paging: Query[Paging]) -> HttpResponse:
    """Earliest first, each with the events that were sent for it."""
    run = Run.objects.find(id, request.auth)
    rows = run.spans.filter(is_event=False).defer("deflated")
    page = page_of(rows, ["started_at", "number"], paging.cursor, paging.limit)
    spans = {each.id: each for each in span.whole(run, (row.span_id for row in page.items))}
    kept = [spans[row.span_id] for row in page.items if row.span_id in spans]
    return listed(Page(kept, page.next), shapes.Span.of)


@router.post("/runs/{slug:id}/messages", response=answers(shapes.Run), openapi_extra=KEY_HEADER)
def send_message(request: ApiRequest, id: str, body: shapes.NewMessage) -> HttpResponse:
    """A run that has ended goes on. One that is busy or waiting hears it at its next turn."""
    run = Run.objects.find(id, request.auth)
    return once(request, partial(actions.send_message, run, body.input, interrupt=body.interrupt))


@router.post("/runs/{slug:id}/retry", response=answers(shapes.Run), openapi_extra=KEY_HEADER)
def retry_run(request: ApiRequest, id: str) -> HttpResponse:
    """Queue a run that failed at the model again, from where it stopped."""
    return once(request, partial(actions.retry_run, Run.objects.find(id, request.auth)))


@router.post("/runs/{slug:id}/cancel", response=answers(shapes.Run))
def cancel_run(request: ApiRequest, id: str) -> HttpResponse:
    run = actions.cancel_run(Run.objects.find(id, request.auth), actor=request.auth)
    return respond(shapes.Run.of(run))


@router.post("/runs/{slug:id}/replay", response=answers(shapes.Run, 201), openapi_extra=KEY_HEADER)
def replay_run(request: ApiRequest, id: str, body: shapes.NewReplay) -> HttpResponse:
    origin = Run.objects.find(id, request.auth)
    changes = replays.Changes(body.agent, body.model, body.system, body.input)
    start = partial(replays.replay, origin, Mode(body.mode), body.from_step, changes)
    return once(request, start, 201)


@router.get("/runs/{slug:id}/differences", response=answers(Listing[shapes.Difference]))
def list_differences(request: ApiRequest, id: str) -> HttpResponse:
    """Where a replay differs from its origin, in order and on one page. Any other run has none."""
    run = Run.objects.find(id, request.auth)
    origin = run.origin_id and Run.objects.find(run.origin_id, request.auth)
    rows = replays.differences(*replays.recordings(run)) if origin else []
    return listed(Page(rows, None), shapes.Difference.of)


@router.post("/runs/{slug:id}/review", response=answers(shapes.Run))
def review_run(request: ApiRequest, id: str, body: shapes.NewReview) -> HttpResponse:
    run = Run.objects.find(id, request.auth)
    run = actions.review_run(run, body.verdict, body.note, body.failure_class, actor=request.auth)
    return respond(shapes.Run.of(run))

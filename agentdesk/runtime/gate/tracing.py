"""The `traceparent` that tools, checks and previews get, under which their own spans nest."""

from traces import trace_ids
from traces.models import Call, Run


def traceparent(run: Run, call: Call | None) -> str:
    """A call that is vetted for the first time has no id yet, so the run's root span stands in.

    The flag always says "sampled", since a tool that followed any other would stop tracing.
    """
    span = (call.span or trace_ids.span_of(call.id)) if call else trace_ids.span_of(run.id)
    return f"00-{run.trace or trace_ids.trace_of(run.id)}-{span}-01"

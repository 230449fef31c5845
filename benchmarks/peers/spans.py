"""The spans that both Phoenix and the desk are sent."""

import random
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

NEEDLE = "zqneedle7731"


def batches(total, size=500):
    """Traces of ten spans (an agent root, then model and tool calls in turn), each with
    1 KB of input and 1 KB of output. Ten spans in all contain NEEDLE."""
    rng = random.Random(1)
    words = ["".join(rng.choices("abcdefghiklmnoprstuw", k=rng.randint(3, 9))) for _ in range(5000)]
    epoch, bodies = time.time_ns() - total * 10**7 - 10**10, []
    for first in range(0, total, size):
        batch = ExportTraceServiceRequest()
        spans = batch.resource_spans.add().scope_spans.add().spans
        for i in range(first, min(first + size, total)):
            trace, place = divmod(i, 10)
            kind, name = (
                ("AGENT", "support_agent")
                if place == 0
                else ("LLM", "model")
                if place % 2
                else ("TOOL", "lookup_order")
            )
            begins = epoch + trace * 10**8 + max(place - 1, 0) * 4 * 10**8
            span = spans.add(
                trace_id=(trace + 1).to_bytes(16),
                span_id=(i + 1).to_bytes(8),
                name=name,
                parent_span_id=(trace * 10 + 1).to_bytes(8) if place else b"",
                start_time_unix_nano=begins,
                end_time_unix_nano=begins + (4 if place else 36) * 10**8,
            )
            span.status.code = 1
            text = [" ".join(rng.choices(words, k=170))[:1024] for _ in range(2)]
            if i % (total // 10) == 2:
                text[1] = text[1][:500] + NEEDLE + text[1][500 + len(NEEDLE) :]
            for key, value in (
                ("openinference.span.kind", kind),
                ("input.value", text[0]),
                ("output.value", text[1]),
            ):
                span.attributes.add(key=key).value.string_value = value
            if kind == "LLM":
                span.attributes.add(key="llm.token_count.prompt").value.int_value = 256
                span.attributes.add(key="llm.token_count.completion").value.int_value = 256
        bodies.append(batch.SerializeToString())
    return bodies, words[0]

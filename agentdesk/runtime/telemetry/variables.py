"""What the standard `OTEL_*` variables ask of the desk. The SDK reads the rest of them itself."""

import logging
import os

from agentdesk.addresses import is_url
from traces.text import one_line

logger = logging.getLogger(__name__)
_PROTOCOL = "http/protobuf"


def wants_spans() -> bool:
    """A setting that cannot be obeyed only warns, since it may be meant for a whole cluster."""
    exporters = [each.strip() for each in (_word("OTEL_TRACES_EXPORTER") or "otlp").split(",")]
    endpoint, protocol = _for_traces("ENDPOINT"), _for_traces("PROTOCOL")
    if not _word(endpoint) or _word("OTEL_SDK_DISABLED") == "true" or exporters == ["none"]:
        return False
    if "otlp" not in exporters:
        fault = "OTEL_TRACES_EXPORTER does not list otlp, which is the desk's only exporter."
    elif _word(protocol) not in ("", _PROTOCOL):
        fault = (
            f"{protocol} is {one_line(_word(protocol), 40)}, but the desk sends only {_PROTOCOL}. "
            "Set that, and name the collector's HTTP port, which is usually 4318."
        )
    elif not is_url(_word(endpoint)):
        fault = f"{endpoint} must begin with http:// or https://."
    else:
        return True
    logger.warning("No spans are sent. %s", fault)
    return False


def wants_content() -> bool:
    """`event_only` asks for content in log records, which the desk does not send."""
    asked = _word("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    return asked in ("true", "span_only", "span_and_event")


def _for_traces(option: str) -> str:
    """The name of the variable that counts: the one for traces comes before the general one."""
    own = f"OTEL_EXPORTER_OTLP_TRACES_{option}"
    return own if _word(own) else f"OTEL_EXPORTER_OTLP_{option}"


def _word(name: str) -> str:
    return os.environ.get(name, "").strip().lower()

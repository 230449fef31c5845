"""OpenAI's Responses format, in which one turn is a row of items."""

from traces import payloads
from traces.formats.fields import first, proposal, result_of, text_of, word
from traces.messages import Answer, Aside, Entry, Turn
from traces.payloads import JsonObject

_BARE_ITEMS = ("reasoning", "item_reference", "compaction")


def recognises(item: JsonObject) -> bool:
    """Its plain messages are left out: they read just like those of Chat Completions."""
    kind = word(item, "type")
    is_item = kind in _BARE_ITEMS or kind.endswith(("_call", "_output")) or kind.startswith("mcp_")
    return is_item and "role" not in item


def read_message(item: JsonObject) -> list[Entry]:
    """A turn may come in several pieces, which the caller joins."""
    call_id = word(item, "call_id", "id")
    match item["type"]:
        case "function_call":
            return [Turn(calls=(proposal(item.get("name"), item.get("arguments"), call_id),))]
        case "function_call_output":
            failed = item.get("status") == "failed"
            return [Answer(result_of(first(item, "output")), call_id, failed=failed)]
        case "reasoning":
            reasoning = text_of([item.get("summary"), item.get("content")])
            return [Turn(reasoning=reasoning)] if reasoning else []
    return [Aside(f"The provider's own item: {payloads.as_text(item)}")]

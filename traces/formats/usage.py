"""Reading a provider's token counts, whichever of them it reports apart."""

from traces.formats.fields import first, tokens
from traces.messages import Usage
from traces.payloads import Json

_CACHED = (
    *("cachedContentTokenCount", "cached_content_token_count"),
    *("prompt_cache_hit_tokens", "cached_tokens"),
)


def usage_of(usage: Json) -> Usage:
    def count(*keys: str, within: Json = usage) -> int:
        return tokens(first(within, *keys)) or 0

    sent = tokens(first(usage, "prompt_tokens", "promptTokenCount", "prompt_token_count"))
    written = count("completion_tokens", "candidatesTokenCount", "candidates_token_count")
    written = written or count("output_tokens")
    of_input = first(usage, "prompt_tokens_details", "input_tokens_details")
    of_output = first(usage, "completion_tokens_details", "output_tokens_details")

    read, stored = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
    if not sent and (uncached := tokens(first(usage, "input_tokens"))) is not None:
        sent = uncached + read + stored
    read = read or count("cached_tokens", within=of_input) or count(*_CACHED)
    stored = stored or count("cache_write_tokens", within=of_input)
    thoughts = count("thoughtsTokenCount", "thoughts_token_count")
    reasoning = count("reasoning_tokens", "thinking_tokens", within=of_output)
    reasoning = reasoning or count("reasoning_tokens")

    # Servers disagree on whether these parts are included. One larger than its whole is not.
    written += thoughts + (reasoning if reasoning > written else 0)
    if sent is not None:
        sent += count("toolUsePromptTokenCount") + (read + stored if read + stored > sent else 0)
        written = max(written, count("total_tokens", "totalTokenCount") - sent)
    is_told = written or first(usage, "completion_tokens", "output_tokens") == 0
    return Usage(sent, written if is_told else None, read, stored, reasoning or thoughts)

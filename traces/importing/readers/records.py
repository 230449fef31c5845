"""The JSON values in a file: one value, JSON Lines, or pretty-printed values one after another.

Only one value is in memory at a time, and one that is broken hides none of the others.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from traces import payloads
from traces.payloads import Json

MAX_VALUE_BYTES = 256 * 1024 * 1024
_SPACE = re.compile(r"\s*")
_decoder = json.JSONDecoder()


@dataclass(frozen=True)
class Record:
    line: int
    value: Json = None
    problem: str = ""


def records(file: IO[bytes]) -> Iterator[Record]:
    lines: list[bytes] = []
    start, size, goes_on = 1, 0, False
    for number, line in enumerate(iter(lambda: file.readline(MAX_VALUE_BYTES + 1), b""), 1):
        # A pretty-printed value's first line is short. A long one was cut, wherever it ends.
        is_cut = len(lines) == 1 and size > 16 and line.rstrip().endswith(b"}")
        if line.startswith((b"{", b"[")) and (not goes_on or (is_cut and lines[0][:1] == b"{")):
            yield from _values(lines, start)
            lines, start, size = [], number, 0
        lines.append(line)
        if (size := size + len(line)) > MAX_VALUE_BYTES:
            limit = f"{MAX_VALUE_BYTES >> 20} MB"
            yield Record(start, problem=f"it is larger than {limit}; split it into JSON Lines")
            return
        if ending := line[-200:].rstrip():
            goes_on = ending.endswith((b",", b"[", b":"))
    yield from _values(lines, start)


def _values(lines: list[bytes], line: int) -> Iterator[Record]:
    first, at = line, 0
    try:
        text = b"".join(lines).decode("utf-8-sig")
        while (start := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            line += text.count("\n", at, start)
            value, at = _decoder.raw_decode(text, start)
            yield Record(line, value)
            line += text.count("\n", start, at)
        return
    except json.JSONDecodeError as error:
        where = f"line {first + error.lineno - 1}, column {error.colno}"
        problem = f"it is not valid JSON: {error.msg.removesuffix(' at')} at {where}"
    except UnicodeDecodeError:
        problem = "it is not UTF-8"
    except (ValueError, RecursionError) as error:
        problem = payloads.TOO_DEEP if isinstance(error, RecursionError) else str(error)
    yield Record(line, problem=problem)
    rest = lines[line - first + 1 :]
    alone = (each.strip() for each in rest)
    if any(each.startswith(b"{") and each.endswith(b"}") for each in alone):
        for number, each in enumerate(rest, line + 1):  # These are JSON Lines after a cut line.
            yield from _values([each], number)

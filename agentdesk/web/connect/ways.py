"""The ways into the desk, as `ways.toml` tells them, with this desk's own names filled in."""

import re
import tomllib
from pathlib import Path

from pydantic import BaseModel

_TEXT = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
_BLANK = re.compile(r"<<(\w+)>>")


class Snippet(BaseModel):
    say: str  # This is Markdown.
    where: str  # This names the file that the code goes in, or the shell that it runs in.
    language: str
    code: str


class Way(BaseModel):
    title: str
    lead: str
    group: str
    snippets: list[Snippet]


class Guide(BaseModel):
    setup: list[Snippet]
    ways: dict[str, Way]


def guide(**blanks: str) -> Guide:
    """Each `<<name>>` in a snippet's code is replaced by the value of that name."""
    found = Guide.model_validate(tomllib.loads(_TEXT))
    for snippets in (found.setup, *(way.snippets for way in found.ways.values())):
        for snippet in snippets:
            snippet.code = _BLANK.sub(lambda blank: blanks[blank[1]], snippet.code).strip()
    return found

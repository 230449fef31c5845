"""Untrusted text and JSON as HTML. All of it is escaped, and none of it loads anything."""

import re
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from urllib.parse import urlsplit

from django.utils.safestring import SafeString
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from pygments import token as tokens
from pygments.lexers import get_lexer_by_name

from traces import payloads
from traces.payloads import Json
from traces.text import reveal

_UNSEEN = '<span class="unseen" title="An invisible character">{}</span>'.format
_IN_QUOTES = r'(?:[^"\\]++|\\.)*+'
_JSON_TOKEN = re.compile(
    rf'(?P<key>"{_IN_QUOTES}"(?=:))|(?P<string>"{_IN_QUOTES}"?)|(?P<atom>[-\w][\w.+-]*)'
)
_INNERMOST = re.compile(r"[{\[]\n(?:[^\n]{0,80}[^{\[\n]\n){1,8}? *[}\]]")
_MAX_HIGHLIGHTED = 10_000  # A lexer's patterns may take long over more characters than this.
_LEXERS = {"shell": "bash", "patch": "diff"}  # Pygments knows other languages by our names.
_STYLES = {
    tokens.Keyword: "keyword",
    tokens.Name.Builtin: "keyword",
    tokens.Operator: "operator",
    tokens.Punctuation: "operator",
    tokens.Name.Variable: "atom",
    tokens.Number: "atom",
    tokens.String: "string",
    tokens.Comment: "comment",
    tokens.Generic.Inserted: "added",
    tokens.Generic.Deleted: "removed",
}


def plain(text: str) -> SafeString:
    return SafeString(reveal(escape(text), _UNSEEN))


def marked(parts: Sequence[tuple[str, bool]]) -> SafeString:
    """Join the pieces of a text, and highlight those that are paired with True."""
    html = (f"<mark>{escape(text)}</mark>" if is_hit else escape(text) for text, is_hit in parts)
    return SafeString(reveal("".join(html), _UNSEEN))


def highlighted(text: str, language: str) -> SafeString:
    """Only the lexer's offsets are used, so whatever it makes of the text, all of it is shown."""
    if len(text) > _MAX_HIGHLIGHTED:
        return plain(text)
    lexer = get_lexer_by_name(_LEXERS.get(language, language))
    found = lexer.get_tokens_unprocessed(text + "\n")
    kinds = {0: tokens.Text} | {start: kind for start, kind, _ in found}
    html = ""
    for start, end in pairwise([*sorted(kinds), len(text) + 1]):
        style = next((name for kind, name in _STYLES.items() if kinds[start] in kind), "")
        piece = plain(text[start:end])
        html += f'<span class="code-{style}">{piece}</span>' if style else piece
    return SafeString(html)


def json_text(text: str) -> SafeString:
    """Colour JSON text, which may have been cut short."""
    coloured = _JSON_TOKEN.sub(
        lambda token: f'<span class="json-{token.lastgroup}">{plain(token[0])}</span>', text
    )
    return SafeString(coloured)  # Only punctuation and white space lie between the tokens.


def json_value(value: Json) -> str:
    """Indent JSON, but keep each short, innermost object or list on one line."""
    indented = payloads.dumps(value, indent=2)
    return _INNERMOST.sub(
        lambda found: line if len(line := re.sub(r"\n *", " ", found[0])) < 80 else found[0],
        indented,
    )


def markdown(text: str) -> SafeString:
    # U+FE0F only asks for an emoji in colour, and models write it all the time.
    source = text.replace("\ufe0f", "").replace("\0", reveal("\0"))
    return SafeString(reveal(_markdown.render(source), _UNSEEN))


class _Renderer(RendererHTML):
    def renderAttrs(self, token: Token) -> str:  # type: ignore[override]
        """Keep only a list's start and a link's address; no styles, classes or titles."""
        if "href" in token.attrs:
            return f' href="{escape(str(token.attrs["href"]))}" rel="noopener noreferrer nofollow"'
        return f' start="{escape(str(token.attrs["start"]))}"' if "start" in token.attrs else ""

    def link_close(self, tokens: Sequence[Token], index: int, *_: object) -> str:
        """A link's text can lie, so its host stands beside it."""
        opening = next(t for t in reversed(tokens[:index]) if t.type == "link_open")
        host = urlsplit(str(opening.attrs["href"])).netloc.rpartition("@")[2]
        return f'</a> <span class="muted">({escape(host)})</span>'


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.startswith(("https://", "http://"))


_markdown = _Markdown("commonmark", {"html": False, "breaks": True}, renderer_cls=_Renderer)
_markdown.enable(["table", "strikethrough"]).disable(["image", "reference"])

"""Payloads lose nothing, and untrusted text stays text."""

import html
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentdesk.web.display import markup
from tests.harness.strategies import any_json, any_text
from traces import payloads
from traces.text import one_line, reveal

OUR_TAGS = re.compile(
    r"</?(p|br|hr|em|strong|s|code|pre|ul|ol|li|h\d|blockquote|table|thead|tbody|tr|th|td|span|a)"
    r'( (class|title|start|rel)="[\w -]*"| href="https?://[^"<>]*")* ?/?>'
)
MARKDOWN = [*'[]()!<>`*"\n |-\\', "http://a.test", "javascript:x", "<img src=x>", "```", "&lt;"]


@given(any_json)
def test_a_payload_survives_storage_to_the_bit(value):
    stored = payloads.dumps(value).encode()
    assert b"\0" not in stored
    assert repr(payloads.loads(stored)) == repr(value)


@pytest.mark.parametrize("depth", [65, 100_000])
def test_deep_nesting_is_refused(depth):
    assert payloads.loads("[" * 64 + "]" * 64)
    with pytest.raises(ValueError, match="64 levels"):
        payloads.loads("[" * depth + "]" * depth)


@given(any_text)
def test_a_label_holds_nothing_that_a_terminal_or_a_column_would_trip_on(text):
    label = one_line(text, 20)
    assert len(label) <= 20
    assert not any(unicodedata.category(char).startswith("C") for char in label)


def test_invisible_characters_show_and_other_scripts_are_left_alone():
    assert reveal("a\u202eb\u200b\u3164") == "a<U+202E>b<U+200B><U+3164>"
    assert reveal("退款 é\tשם\n") == "退款 é\tשם\n"


@given(any_json)
def test_coloured_json_reads_as_the_json(value):
    text = markup.json_value(value)
    shown = re.sub(r'<span class="unseen"[^>]*>(.*?)</span>', r"&lt;\1&gt;", markup.json_text(text))
    assert html.unescape(OUR_TAGS.sub("", shown)) == reveal(text)


@given(st.lists(st.sampled_from(MARKDOWN), max_size=25).map("".join))
def test_markdown_makes_only_harmless_tags(text):
    assert "<" not in OUR_TAGS.sub("", markup.markdown(text))


def test_markdown_loads_no_image_and_shows_where_a_link_leads():
    shown = markup.markdown("![x](http://a.test/x.png) [bank.test](https://bank.test@b.test/)")
    assert "<img" not in shown
    assert "(b.test)" in shown

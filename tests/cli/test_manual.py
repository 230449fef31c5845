"""The manual's examples work, and its references leave nothing out."""

import re
import shlex
import tomllib

import pytest
from pydantic import BaseModel

from agentdesk import config
from agentdesk.served import Served
from approvals.policy import Rule
from tests.harness.basics import ROOT
from tests.harness.manual import MANUAL, PAGES, blocks
from traces.audit.events import Event
from traces.vocabulary import ErrorType, StepKind, StopReason


def test_every_settings_example_is_valid():
    assert len([config.Config.model_validate(tomllib.loads(text)) for text in blocks("toml")]) > 6


def test_every_name_that_users_rely_on_is_there():
    tables = [t for t in vars(config).values() if isinstance(t, type) and issubclass(t, BaseModel)]
    keys = {key for table in (*tables, Rule) if table is not Served for key in table.model_fields}
    for name in (*(keys - {*config.DESK_KEYS}), *Event, *ErrorType, *StepKind, *StopReason):
        assert re.search(rf"[`\[\s.]{re.escape(name)}(`|\]|\.| =)", MANUAL), name


def test_every_command_and_flag_in_it_exists(desk):
    flags = {}
    for line in re.findall(r"(?:^|[`(])agentdesk ([a-z][^`#\n)>]*)", MANUAL, re.MULTILINE):
        words = shlex.split(line)
        is_group = words[0] in ("user", "token", "audit", "policy", "hook", "suite")
        flags.setdefault(tuple(words[: 1 + is_group]), set()).update(re.findall("--[a-z-]+", line))
    for name, named in flags.items():
        helped = desk.command(*name, "--help")
        assert helped.returncode == 0 and named <= set(re.findall("--[a-z-]+", helped.stdout)), name
    listed = re.findall(r"^  ([a-z]+)  ", desk.command("--help").stdout, re.MULTILINE)
    assert all(name in PAGES[ROOT / "docs/operating.md"] for name in listed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        headings = re.findall("^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
        assert target.exists() and anchor in ("", *(h.lower().replace(" ", "-") for h in headings))

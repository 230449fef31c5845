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
from traces.actors import Ability, Actor, Role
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
    assert all(name in PAGES[ROOT / "docs/reference/commands.md"] for name in listed)


def anchors_in(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall("^#+ (.*)", PAGES.get(page, ""), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists() and anchor in ("", *anchors_in(target)), f"{file}#{anchor}"


def test_the_index_lists_every_page():
    index = PAGES[ROOT / "docs/README.md"]
    pages = {str(p.relative_to(ROOT / "docs")) for p in ROOT.glob("docs/**/*.md")} - {"README.md"}
    assert pages <= set(re.findall(r"\]\((.*?)\)", index))


def test_the_security_page_s_roles_are_those_of_the_code():
    table = re.search(
        r"^\| May \|.*?\n\n", PAGES[ROOT / "docs/security.md"], re.DOTALL | re.MULTILINE
    )
    header, _, *rows = (line.strip("| ").split(" | ") for line in table[0].strip().splitlines())
    roles = [Role(cell.strip("`")) for cell in header[1:]]
    stated = {
        (Ability(what.split("**")[1].lower()), role): cell == "yes"
        for what, *cells in rows
        for role, cell in zip(roles, cells, strict=True)
    }
    assert stated == {(a, role): Actor("", role=role).can(a) for a in Ability for role in Role}

"""The manual's examples work, and its references leave nothing out."""

import re
import shlex
import tomllib
from dataclasses import fields

import pytest
from pydantic import BaseModel

from agentdesk import config
from agentdesk.served import Served
from approvals.policy import Rule
from tests.harness.basics import ROOT
from tests.harness.manual import MANUAL, PAGES, blocks
from traces import steps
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


def test_every_action_and_every_field_of_a_step_has_its_row():
    def first_cells(name):
        cells = re.findall(r"^\| (`.*?) \|", PAGES[ROOT / "docs/reference" / name], re.MULTILINE)
        return set(re.findall("`(.*?)`", " ".join(cells)))

    assert {name for name in first_cells("audit-actions.md") if "." in name} == set(Event)
    held = {field.name for kind in StepKind for field in fields(steps.read(kind, {}))}
    assert held - first_cells("steps.md") == set()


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_row_of_a_table_has_its_columns(page):
    for table in re.findall(r"(?:^\|.*\n)+", PAGES[page], re.MULTILINE):
        rows = table.replace("\\|", "").splitlines()
        assert set(rows[1]) == set("|-") and len({row.count("|") for row in rows}) == 1, rows[0]


def test_the_guides_of_the_starter_desk_can_follow_one_another():
    """No two of them add an account or a table of the same name."""
    with_own_desks = ("integrations.md", "chat.md", "deploying.md")
    text = "\n".join(PAGES[p] for p in ROOT.glob("docs/*.md") if p.name not in with_own_desks)
    accounts = re.findall(r"^(?:\$ )?agentdesk user add (\S+)", text, re.MULTILINE)
    assert sorted(accounts) == sorted(set(accounts))
    added = [each for each in blocks("toml", text) if each.startswith("# Add to")]
    starter = (ROOT / "agentdesk/starter/agentdesk.toml").read_text()
    assert len(tomllib.loads("\n".join([starter, *added]))["rules"]) > 3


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

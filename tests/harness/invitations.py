"""Accounts that are made, reset and confirmed on the People page."""

import re

from tests.harness.accounts import PASSWORD
from tests.harness.real_forms import open_form


def invite(admin, name, role, **more):
    return _link(admin, admin.submit("/settings/people/", name=name, role=role, **more))


def reset(admin, name):
    return _link(admin, admin.submit(f"/settings/people/{name}/reset/"))


def join(desk, name, role, by="admin", **more):
    accept(desk, name, invite(desk.session(by), name, role, **more))


def accept(desk, name, link):
    """Use the link, and give the desk's driver a session and a token of the account."""
    visitor = desk.visitor()
    assert "is set" in visitor.submit(link, new=PASSWORD, again=PASSWORD).text
    visitor.sign_in(name)
    desk.cookies[name], desk.tokens[name] = visitor.cookies["sessionid"], visitor.make_token()


def confirm(desk, name, by):
    seen = open_form(desk.session(by), f"/settings/people/{name}/").fields["seen"]
    return desk.session(by).submit(f"/settings/people/{name}/confirm/", seen=seen)


def _link(admin, response):
    assert response.status_code == 302, response.text
    return re.search(r"/login/link/\?key=[\w-]+", admin.get(response.headers["Location"]).text)[0]

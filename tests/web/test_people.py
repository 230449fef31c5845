"""Managing accounts in the browser, and single sign-on against a loopback provider."""

import json
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.harness.accounts import PASSWORD
from tests.harness.invitations import confirm, invite, join
from tests.harness.outside import Http, call
from tests.harness.passkeys import PAGE, Person

SSO = """
[sso]
issuer = "{issuer}"
client_id = "desk"
client_secret_env = "TOOL_CREDENTIAL"
roles = {{ approver = ["on-call"], viewer = ["staff"], admin = ["it"] }}
[server]"""
KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "k"}) for _ in range(2))


def test_an_admin_adds_an_account_whose_owner_changes_its_password(desk):
    admin = desk.session("admin")
    join(desk, "night-approver", "approver")
    assert admin.submit("/settings/people/admin/", role="admin").status_code == 409

    here, there = desk.visitor(), desk.visitor()
    for visitor in (here, there):
        visitor.sign_in("night-approver")
    new = {"new": "another long one", "again": "another long one"}
    assert here.submit("/settings/password/", current="wrong", **new).status_code == 422
    assert here.submit("/settings/password/", current=PASSWORD, **new).status_code == 302
    assert "Your password is changed" in here.get("/settings/password/").text
    assert (here.get("/").status_code, there.get("/").status_code) == (200, 302)
    assert here.get("/settings/sessions/").text.count("Signed in") == 1
    admin.submit("/settings/people/night-approver/", role="approver")
    assert here.get("/").status_code == 302


@pytest.fixture
def sso(blank_desk, outside):
    issuer = f"{outside.url}/idp"
    described = {"issuer": issuer, "jwks_uri": f"{issuer}/keys"}
    described |= {f"{name}_endpoint": f"{issuer}/{name}" for name in ("authorization", "token")}
    outside.handlers["/idp/.well-known/openid-configuration"] = lambda *_: Http(described)
    outside.handlers["/idp/keys"] = lambda *_: Http({"keys": [KEY.as_dict(private=False)]})

    def sign_in(key=KEY, state=None, visitor=None, **claims):
        visitor = visitor or desk.visitor()
        sent = visitor.get("/login/sso/?next=/runs/").headers["Location"]
        asked = {name: value for name, (value,) in parse_qs(urlsplit(sent).query).items()}
        assert asked["code_challenge_method"] == "S256"
        now = int(time.time())
        usual = {"iss": issuer, "aud": "desk", "sub": "1", "iat": now, "exp": now + 60}
        usual |= {"nonce": asked["nonce"], "preferred_username": "sso-user", "groups": ["on-call"]}
        token = jwt.encode({"alg": "RS256", "kid": "k"}, usual | claims, key)
        answer = json.dumps({"access_token": "a", "token_type": "Bearer", "id_token": token})
        outside.handlers["/idp/token"] = lambda *_: Http(answer)
        return visitor.get(
            asked["redirect_uri"], params={"code": "c", "state": state or asked["state"]}
        ), visitor

    desk = blank_desk.edit_settings("[server]", SSO.format(issuer=issuer)).start()
    return desk, sign_in


def test_groups_give_the_role_at_each_sign_in(sso):
    desk, sign_in = sso
    assert "Use single sign-on" in desk.visitor().get("/login/").text
    response, visitor = sign_in(groups=["on-call", "staff", "finance"])
    assert (response.headers["Location"], visitor.get("/halt/").status_code) == ("/runs/", 200)
    assert "finance, on-call, staff" in desk.page("/settings/people/")
    assert sign_in(groups=["guests"])[0].status_code == 403
    assert visitor.get("/runs/").status_code == 302
    desk.command("user", "change", "sso-user", "--disable")
    assert "disabled" in sign_in()[0].text


@pytest.mark.parametrize(
    "wrong",
    [
        {"key": OTHER_KEY},
        {"state": "x"},
        {"nonce": "x"},
        {"aud": "x"},
        {"iss": "x"},
        {"exp": 1},
        {"preferred_username": "admin"},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_what_the_provider_did_not_vouch_for_signs_nobody_in(sso, wrong):
    response, visitor = sso[1](**{"sub": "2", "preferred_username": "newcomer"} | wrong)
    assert response.status_code in (403, 409)
    assert visitor.get("/").status_code == 302


def test_a_sign_in_that_was_stale_or_cancelled_or_found_no_provider_says_which(sso, outside):
    desk, sign_in = sso
    assert "This sign-in is out of date" in sign_in(state="x")[0].text
    assert "was cancelled" in desk.visitor().get("/login/sso/?state=x&error=access_denied").text
    outside.handlers["/idp/.well-known/openid-configuration"] = lambda *_: Http(status=None)
    down = desk.visitor().get("/login/sso/")
    assert (down.status_code, "no usable answer" in down.text) == (503, True)


def test_a_passkey_comes_on_top_of_single_sign_on(sso):
    desk, sign_in = sso
    desk.apply("[server]", "[server]\nrequire_passkeys = true")
    desk.apply(
        "[server]", '[[rules]]\nname = "signed"\ntools = ["refund"]\npasskey = true\n[server]'
    )
    first = Person(desk, "sso-user")
    sign_in(visitor=first.visitor)
    assert first.visitor.get("/runs/").headers["Location"].startswith(PAGE)
    assert first.do(PAGE).status_code == 302

    later = Person(desk, "sso-user", first.key)
    sign_in(visitor=later.visitor)
    assert later.visitor.get("/runs/").status_code == 302
    assert later.prompt(PAGE).options["allowCredentials"]  # A second passkey takes the first.
    assert later.do(PAGE, confirm="").status_code == 302
    run = desk.run(call("refund", amount=5))
    later.approve(*run.pending())
    run.completes()
    assert run.statuses == ["succeeded"]

    desk.pass_time(hours=13)  # Showing a passkey does not prolong the session.
    assert later.visitor.get("/runs/").headers["Location"].startswith("/login/")


def test_links_and_single_sign_on_keep_out_of_each_others_accounts(sso):
    desk, sign_in = sso
    admin = sign_in(groups=["it"])[1]
    desk.cookies["sso-user"] = admin.cookies["sessionid"]
    assert desk.session("admin").submit("/settings/people/sso-user/reset/").status_code == 409
    join(desk, "joined", "approver")
    assert confirm(desk, "joined", "sso-user").status_code == 302

    link = invite(admin, "invited", "approver")
    assert sign_in(sub="2", preferred_username="invited")[0].status_code == 409
    assert desk.visitor().get(link).status_code == 200
    sign_in(groups=["on-call"])  # The link's maker is no longer an admin.
    assert desk.visitor().get(link).status_code == 404


def answers_to(desk, secret):
    """What each way in that takes a token says to this one."""
    headers = {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"}
    return [
        desk.http.get("/api/v1/runs", headers=headers),
        desk.http.get("/api/v1/runs/run_none", headers=headers),  # an async route
        desk.http.get("/metrics", headers=headers),
        desk.http.post("/v1/traces", headers=headers, content="{}"),
        desk.http.post("/mcp", headers=headers, content="{}"),
    ]


def test_tokens_are_suspended_a_month_after_the_last_sign_in_until_the_next(sso):
    desk, sign_in = sso
    secret, working = sign_in()[1].make_token(), [200, 404, 200, 200, 403]
    desk.pass_time(days=29)
    assert [answer.status_code for answer in answers_to(desk, secret)] == working

    desk.pass_time(days=2)
    for answer in answers_to(desk, secret):
        assert answer.status_code == 401
        assert "not signed in through single sign-on for more than 30 days" in answer.text
    assert desk.api("GET", "/runs", by="viewer").status_code == 200
    assert "are suspended" in desk.command("token", "create", "sso-user").stderr
    admin = desk.visitor()
    admin.sign_in("admin")
    pages = ("/tokens/", "/settings/people/", "/settings/people/sso-user/")
    assert all("suspended" in admin.get(path).text for path in pages)

    sign_in()
    assert [answer.status_code for answer in answers_to(desk, secret)] == working
    assert not any("suspended" in admin.get(path).text for path in pages)


def test_the_settings_say_how_long_that_takes_and_removing_them_frees_no_token(sso):
    desk, sign_in = sso
    secret = sign_in()[1].make_token()
    desk.apply("[sso]", "[sso]\nsuspend_tokens_after_days = 1")
    assert "more than 1 day." in desk.pass_time(days=2).api("GET", "/runs", by=secret).text

    desk.edit_settings("suspend_tokens_after_days = 1\n", "")
    desk.apply(SSO.format(issuer=f"{desk.outside.url}/idp"), "[server]")
    assert desk.pass_time(days=30).api("GET", "/runs", by=secret).status_code == 401


def test_nothing_but_a_sign_in_prolongs_a_session(sso):
    desk, sign_in = sso
    _, visitor = sign_in()
    desk.pass_time(hours=11)
    visitor.get("/login/sso/")

    assert visitor.get("/").status_code == 200
    session = visitor.cookies["sessionid"]
    desk.pass_time(hours=2)
    assert desk.http.get("/", headers={"Cookie": f"sessionid={session}"}).status_code == 302


@pytest.mark.parametrize("claim", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_an_overage_claim_is_explained_and_takes_nothing_from_the_account(sso, claim):
    desk, sign_in = sso
    secret = sign_in()[1].make_token()

    response, visitor = sign_in(groups=None, **claim)

    assert (response.status_code, visitor.get("/").status_code) == (403, 302)
    assert "too many groups" in response.text
    assert desk.api("GET", "/runs", by=secret).status_code == 200
    assert desk.list("/audit", action="user.changed") == []


def test_a_role_from_the_provider_ends_a_token_that_an_admin_made(sso):
    desk, sign_in = sso
    own = sign_in(groups=["staff"])[1].make_token()
    theirs = desk.session("admin").make_token(user="sso-user")

    sign_in(groups=["on-call"])

    assert [desk.api("GET", "/runs", by=each).status_code for each in (own, theirs)] == [200, 401]

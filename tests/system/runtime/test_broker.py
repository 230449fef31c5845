"""The desk on a Redis that it shares with others, on one behind TLS, and among stray variables."""

import subprocess
from contextlib import contextmanager

import pytest
import redis

from tests.harness.basics import eventually, free_port, listening, program
from tests.harness.outside import call


@contextmanager
def redis_server(folder, port_option, *options):
    port = free_port()
    usual = [program("redis-server"), "--bind", "127.0.0.1", "--save", "", "--port", "0"]
    arguments = [*usual, port_option, str(port), *options]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: listening(port), "Redis")
            yield port
        finally:
            server.terminate()


@pytest.fixture
def plain(tmp_path):
    with (
        redis_server(tmp_path, "--port") as port,
        redis.Redis("127.0.0.1", port, decode_responses=True) as client,
    ):
        yield f"redis://127.0.0.1:{port}/0", client


@pytest.fixture
def tls(tmp_path):
    """A Redis whose certificate names 127.0.0.1 alone, and is signed by a private authority."""
    make = [program("openssl"), "req", "-x509", "-newkey", "ed25519", "-noenc"]
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=redis -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run([*make, *options.split()], cwd=tmp_path, check=True, capture_output=True)
    files = ("--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem")
    with redis_server(tmp_path, "--tls-port", *files, "--tls-auth-clients", "no") as port:
        yield port, tmp_path / "ca.pem"


@pytest.fixture
def new_desk(open_desk):
    with open_desk("sqlite") as desk:
        yield desk


def serve_without_worker(desk, url, **more):
    desk.variables = {"REDIS_URL": url} | more
    desk.spawn("serve", "--port", desk.port)
    eventually(lambda: listening(desk.port), "the server")
    return desk


def queues(client):
    return {key: client.llen(key) for key in client.scan_iter(_type="list")}


def test_the_desk_touches_no_key_of_another_application(new_desk, plain):
    url, client = plain
    client.lpush("celery", "a task of another application")
    client.acl_setuser("default", enabled=True, keys=["agentdesk:*"], reset_keys=True)
    new_desk.variables = {"REDIS_URL": url}

    new_desk.start().run(call("lookup")).until("completed")

    new_desk.kill()
    assert client.acl_log() == []
    client.acl_setuser("default", enabled=True, keys=["*"])
    assert client.lrange("celery", 0, -1) == ["a task of another application"]


def test_two_desks_on_one_redis_each_have_their_own_queue(open_desk, plain):
    url, client = plain
    with open_desk("sqlite") as one, open_desk("sqlite") as other:
        serve_without_worker(one, url, AGENTDESK_SECRET_KEY="one desk's key").run()
        serve_without_worker(other, url, AGENTDESK_SECRET_KEY="another desk's key").run()

        assert list(queues(client).values()) == [1, 1]


def test_a_certificate_from_a_named_authority_is_accepted(new_desk, tls):
    port, authority = tls
    new_desk.variables = {"REDIS_URL": f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={authority}"}

    new_desk.start().run(call("lookup")).until("completed")


@pytest.mark.parametrize(
    "url",
    ["rediss://127.0.0.1:{port}/0", "rediss://localhost:{port}/0?ssl_ca_certs={authority}"],
    ids=["unknown authority", "another host"],
)
def test_any_other_certificate_is_refused_with_the_reason(new_desk, tls, url):
    serve_without_worker(new_desk, url.format(port=tls[0], authority=tls[1]))

    assert new_desk.http.get("/healthz").json()["broker"] is False
    new_desk.spawn("worker")
    eventually(lambda: "certificate verify failed" in new_desk.output, "the reason")


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("ssl_ca_certs=missing.pem", "missing.pem, which is not a file"),
        ("ssl_cert_reqs=yes", "REDIS_URL cannot be read"),
    ],
)
def test_a_slip_in_the_tls_options_is_named(new_desk, query, reason):
    new_desk.variables = {"REDIS_URL": f"rediss://127.0.0.1:{free_port()}/0?{query}"}

    assert reason in new_desk.command("worker").stderr
    new_desk.variables = {}


@pytest.mark.parametrize("query", ["", "ssl_cert_reqs=none", "ssl_check_hostname=false"])
def test_check_objects_when_verification_is_turned_off(new_desk, query):
    new_desk.variables = {"REDIS_URL": f"rediss://127.0.0.1:{free_port()}/0?{query}"}

    objects = "certificate" in new_desk.command("check", "--deploy").stderr
    assert objects == bool(query)


@pytest.mark.parametrize("embedded", [True, False])
def test_celery_variables_are_left_to_the_tools(new_desk, plain, embedded):
    url, client = plain
    theirs = url.removesuffix("0") + "1"
    names = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
    new_desk.secrets = {f"CELERY_{name}": theirs for name in names}
    new_desk.secrets |= {"CELERY_CONFIG_MODULE": "theirs.config", "CELERY_LOADER": "theirs:Loader"}
    new_desk.variables = {} if embedded else {"REDIS_URL": url}
    source = "import os\ndef broker() -> str:\n    return os.environ['CELERY_BROKER_URL']"
    new_desk.declare('[tools.broker]\npython = "theirs:broker"\nrisk = "L1"', theirs=source)
    new_desk.start()

    run = new_desk.run(call("broker"))

    run.until("completed")
    assert [step["result"] for step in run.steps if step["kind"] == "result"] == [theirs]
    assert list(client.info("keyspace")) == ([] if embedded else ["db0"])

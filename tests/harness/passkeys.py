"""A software authenticator, and a person who uses it on the desk's pages as a browser would."""

import hashlib
import json
import secrets
from html.parser import HTMLParser

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from webauthn.helpers import bytes_to_base64url as as_text
from webauthn.helpers import encode_cbor

from tests.harness.accounts import PASSWORD

ORIGIN, PAGE = "http://localhost:8000", "/settings/passkeys/"
_PRESENT, _VERIFIED, _HAS_KEY = 0x01, 0x04, 0x40


class Authenticator:
    """It holds one passkey. Like a synced one, it keeps no count unless `count` is set."""

    def __init__(self):
        self.key, self.id = ec.generate_private_key(ec.SECP256R1()), secrets.token_bytes(16)
        self.origin, self.verifies, self.count = ORIGIN, True, 0

    def answer(self, options):
        is_new = "user" in options
        kind = "webauthn.create" if is_new else "webauthn.get"
        client = {"type": kind, "challenge": options["challenge"], "origin": self.origin}
        response = {"clientDataJSON": json.dumps(client).encode()}
        flags = _PRESENT | _VERIFIED * self.verifies | _HAS_KEY * is_new
        data = hashlib.sha256(b"localhost").digest() + bytes([flags]) + self.count.to_bytes(4)
        if is_new:
            point = self.key.public_key().public_numbers()
            key = {1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)}
            data += bytes(16) + len(self.id).to_bytes(2) + self.id + encode_cbor(key)
            made = {"fmt": "none", "attStmt": {}, "authData": data}
            response["attestationObject"] = encode_cbor(made)
        else:
            signed = data + hashlib.sha256(response["clientDataJSON"]).digest()
            response["authenticatorData"] = data
            response["signature"] = self.key.sign(signed, ec.ECDSA(hashes.SHA256()))
        names = {"id": as_text(self.id), "rawId": as_text(self.id), "type": "public-key"}
        return json.dumps(names | {"response": {k: as_text(v) for k, v in response.items()}})


class Prompt(HTMLParser):
    """The page that asks for a passkey. `fields` is what its form would post."""

    def __init__(self, visitor, response):
        super().__init__()
        self.visitor, self.path, self.options, self.fields = visitor, response.url, None, {}
        self.feed(response.text)
        assert self.options, response.text

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if "data-passkey" in given:
            self.options = json.loads(given["data-passkey"])
        elif tag == "input" and self.options:
            self.fields[given["name"]] = given["value"]

    def signed_by(self, authenticator):
        self.fields["credential"] = authenticator.answer(self.options)
        return self

    def send(self, **changes):
        return self.visitor.post(self.path, data=self.fields | changes)


class Person:
    def __init__(self, desk, name, key=None):
        self.name, self.key, self.visitor = name, key or Authenticator(), desk.visitor()
        self.visitor.base_url = ORIGIN

    def prompt(self, path, **fields):
        return Prompt(self.visitor, self.visitor.submit(path, **fields))

    def do(self, path, **fields):
        return self.prompt(path, **fields).signed_by(self.key).send()

    def with_password(self):
        assert self.visitor.sign_in(self.name).status_code == 302
        return self

    def enrolled(self):
        assert self.with_password().do(PAGE, password=PASSWORD).status_code == 302
        return self

    def asked_to_approve(self, request, **more):
        path = f"/approvals/{request['id']}/decide/"
        return self.prompt(path, decision="approve", digest=request["digest"], **more)

    def approve(self, request, **more):
        response = self.asked_to_approve(request, **more).signed_by(self.key).send()
        assert response.status_code == 302, response.text

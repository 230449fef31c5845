"""The web addresses that the settings name: telling them from other targets, and checking them."""

import re
from urllib.parse import urlsplit

PLACEHOLDER = re.compile(r"{([^{}]*)}")  # An argument's value takes its place in an address.


def is_url(target: str) -> bool:
    return target.startswith(("http://", "https://"))


def checked_url(text: str) -> str:
    parts = urlsplit(text)
    if not is_url(text) or not parts.hostname or parts.port == 0 or text.split() != [text]:
        raise ValueError("must be an address such as http://127.0.0.1:9000/path")
    if "@" in parts.netloc:
        raise ValueError("must not hold a password; name an environment variable for it instead")
    if "{" in parts.netloc:
        raise ValueError("may have placeholders in its path and query, but not in its host")
    return text


def base_address(text: str) -> str:
    """Check an address to which the paths of operations will be added."""
    if re.search("[?#{}]", checked_url(text)):
        raise ValueError("must end with its path, and have no query and no placeholder")
    return text


def origin(url: str) -> tuple[str, str | None, int]:
    """The scheme, host and port. Two addresses with one origin reach the same server."""
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}[parts.scheme]

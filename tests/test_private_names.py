"""Ruff refuses the use of a library's private name, but does not see one being overridden."""

import inspect
import pkgutil
import re
from importlib import import_module

from kombu.transport import memory

PACKAGES = ("agentdesk", "approvals", "traces")


def is_ours(thing):
    return str(thing.__module__).partition(".")[0] in PACKAGES


def overridden(kind):
    """Names such as `__init__` and `_missing_` are Python's own protocols."""
    methods = [name for name, value in vars(kind).items() if inspect.isroutine(value)]
    theirs = [base for base in kind.__mro__[1:] if not is_ours(base)]
    private = filter(re.compile("_.*[^_]").fullmatch, methods)
    return [name for name in private if any(name in vars(base) for base in theirs)]


def test_no_class_overrides_a_private_method_of_a_library():
    paths = {name: import_module(name).__path__ for name in PACKAGES}
    found = [each for name in PACKAGES for each in pkgutil.walk_packages(paths[name], f"{name}.")]
    modules = [import_module(each.name) for each in found]
    kinds = {k for m in modules for k in vars(m).values() if inspect.isclass(k) and is_ours(k)}
    assert len(kinds) > 100
    assert {kind: names for kind in kinds if (names := overridden(kind))} == {}


def test_an_override_would_be_found():
    class Channel(memory.Channel):
        def _put(self, queue, message): ...

    assert overridden(Channel) == ["_put"]

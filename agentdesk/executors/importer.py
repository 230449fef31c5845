"""The import hook with which a child process loads the user's code only as it was applied."""

import hashlib
import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from agentdesk.executors import sources


class NotApplied(Exception):
    def __init__(self, key: str) -> None:
        super().__init__(
            f"{key} has changed since the settings were applied, so its code was not run. "
            "`agentdesk apply` is needed first."
        )


class Importer:
    """The first finder in `sys.meta_path`. Until it is given hashes, it allows any file."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._applied: dict[str, str] = {}

    def load(self, target: str, applied: dict[str, str]) -> Callable[..., Any]:
        """Check every file first, so that a late import cannot stop a tool half-way."""
        self._applied |= applied
        for key, expected in applied.items():
            spec = None if key.endswith(".py") else sources.find(key)
            path = Path(spec.origin) if spec and spec.origin else self.home / key
            if path.suffix == ".py" and sources.hash_of(path) != expected:
                raise NotApplied(key)
        module, _, name = target.partition(":")
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
        if not callable(function):
            raise TypeError(f"{name} is not a function")
        return function

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (each for each in sys.meta_path if each is not self)
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return spec
        if key := name if name in self._applied else sources.key_of(self.home, spec):
            spec.loader = _Loader(name, str(spec.origin), key, self._applied)
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, key: str, applied: dict[str, str]) -> None:
        super().__init__(name, path)
        self._key, self._applied = key, applied

    def get_code(self, fullname: str) -> CodeType:
        """Compile the very bytes that were hashed, never cached bytecode."""
        source = self.get_data(self.path)
        if self._applied and self._applied.get(self._key) != hashlib.sha256(source).hexdigest():
            raise NotApplied(self._key)
        return self.source_to_code(source, self.path)

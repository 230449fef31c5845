"""The user's Python code as it was applied, which is the only code that may run."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from agentdesk.executors.descriptions import Description


@dataclass(frozen=True)
class Code:
    version: str = ""  # This is a hash of all the files.
    # Each function maps to the hashes of its files.
    files: Mapping[str, dict[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, home: Path, functions: Mapping[str, Description]) -> Self:
        """A loaded file that no import statement explains counts for every function."""
        explained = {key for function in functions.values() for key in function.imported}
        loaded = {k: v for function in functions.values() for k, v in function.loaded.items()}
        common = {key: loaded[key] for key in loaded.keys() - explained}
        files = {t: dict(sorted((common | f.imported).items())) for t, f in functions.items()}
        every = {key: each[key] for each in files.values() for key in each}
        version = hashlib.sha256()
        for key in sorted(every):
            content = (home / key).read_bytes() if key.endswith(".py") else every[key].encode()
            version.update(content)
        return cls(version.hexdigest(), files)

    @property
    def paths(self) -> list[str]:
        """Files outside the home have no path here."""
        return sorted({key for each in self.files.values() for key in each if key.endswith(".py")})

    def differs(self, other: "Code", target: str) -> bool:
        return self.version != other.version and self.files.get(target) != other.files.get(target)

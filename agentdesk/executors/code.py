"""The user's Python code as it was applied, which is the only code that may run."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from agentdesk.executors.descriptions import Description


@dataclass(frozen=True)
class Code:
    version: str = ""  # a hash of all of it
    files: Mapping[str, dict[str, str]] = field(default_factory=dict)  # each function's hashes

    @classmethod
    def of(cls, home: Path, functions: Mapping[str, Description]) -> Self:
        """A file that no import statement explains was loaded by a library, perhaps for any."""
        explained = {key for function in functions.values() for key in function.imported}
        loaded = {k: v for function in functions.values() for k, v in function.loaded.items()}
        common = {key: digest for key, digest in loaded.items() if key not in explained}
        files = {t: dict(sorted((common | f.imported).items())) for t, f in functions.items()}
        every = {key: digest for each in files.values() for key, digest in each.items()}
        version = hashlib.sha256()
        for key in sorted(every):
            version.update(
                (home / key).read_bytes() if key.endswith(".py") else every[key].encode()
            )
        return cls(version.hexdigest(), files)

    @property
    def paths(self) -> list[str]:
        """Those of its files that are in the home."""
        return sorted({key for each in self.files.values() for key in each if key.endswith(".py")})

    def differs(self, other: "Code", target: str) -> bool:
        return self.version != other.version and self.files.get(target) != other.files.get(target)

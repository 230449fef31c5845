"""Which of the user's files make up a function, and that they are as they were applied.

This is used only in a child process. A file in the home is known by its path there. One outside
it counts only if it is in the function's own package, and is known by its module's name.
"""

import ast
import hashlib
import importlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

_IMPORTS_BY_NAME = re.compile(rb"import_module|__import__|spec_from_file_location|runpy")


class NotApplied(Exception):
    pass


def load(home: Path, target: str, applied: dict[str, str]) -> Callable[..., Any]:
    """`applied` has the hash of each of the function's files."""
    module, _, name = target.partition(":")
    _require_unchanged(home, applied)
    if module not in sys.modules:
        importlib.import_module(module)
        _require_unchanged(home, applied)  # A file may have been saved while it was being read.
    function: Callable[..., Any] = getattr(sys.modules[module], name)
    if not callable(function):
        raise TypeError(f"{name} is not a function")
    return function


def describe(home: Path, target: str) -> dict[str, dict[str, str]]:
    """The hashes of what the function's module imports, even inside a function or through others.

    `loaded` has all of the home's modules that are in memory, which a library may have imported.
    """
    module = target.partition(":")[0]
    in_memory = [each.__spec__ for each in list(sys.modules.values()) if hasattr(each, "__spec__")]
    loaded = [spec.name for spec in in_memory if spec and _key(home, spec, "")]
    package = module.partition(".")[0]
    return {"imported": _reached(home, [module], package), "loaded": _reached(home, loaded, "")}


def _require_unchanged(home: Path, applied: dict[str, str]) -> None:
    for key, expected in applied.items():
        spec = None if key.endswith(".py") else _find(key)
        if _hash(Path(spec.origin) if spec and spec.origin else home / key) != expected:
            raise NotApplied(
                f"{key} has changed since the settings were applied, so the code was not run. "
                "`agentdesk apply` is needed first."
            )


def _reached(home: Path, names: list[str], package: str) -> dict[str, str]:
    found: dict[str, str] = {}
    seen: set[str] = set()
    while names:
        if (name := names.pop()) in seen:
            continue
        seen.add(name)
        names.append(name.rpartition(".")[0] or name)  # Its package's __init__.py runs first.
        if (spec := _find(name)) and (key := _key(home, spec, package)):
            found[key] = _hash(path := Path(str(spec.origin)))
            with suppress(SyntaxError, ValueError):  # Importing it would fail as well.
                names += _imports(home, path.read_bytes(), spec.parent or "")
    return found


def _imports(home: Path, source: bytes, parent: str) -> Iterator[str]:
    by_name = bool(_IMPORTS_BY_NAME.search(source))
    if by_name:  # Nothing says which module it will choose, so all that it might are counted.
        yield from (path.stem for path in home.glob("*.py"))
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                with suppress(ImportError):
                    base = importlib.util.resolve_name("." * level + (module or ""), parent)
                    yield from (base, *(f"{base}.{alias.name}" for alias in aliases))
            case ast.Constant(value=str(text)) if by_name:
                folder = re.split("[./]", text)[0] or parent.partition(".")[0]
                for path in (home / folder).rglob("*.py") if _is_name(folder) else ():
                    yield ".".join(path.relative_to(home).with_suffix("").parts)


def _is_name(text: str) -> bool:
    return text.isidentifier() and len(text) < 100


def _find(name: str) -> ModuleSpec | None:
    """Where a module is, without running it or its packages."""
    parent, _, last = name.rpartition(".")
    with suppress(ImportError, ValueError):
        if not parent or name in sys.modules:
            return importlib.util.find_spec(name)
        if (package := _find(parent)) and package.submodule_search_locations:
            # By its last part alone, or the finder would look for its parent in memory.
            found = PathFinder.find_spec(last, list(package.submodule_search_locations))
            if found and found.origin:
                return importlib.util.spec_from_file_location(name, found.origin)
            return found
    return None


def _key(home: Path, spec: ModuleSpec, package: str) -> str:
    """The name under which a module's hash is kept. It is empty for a library's module."""
    path = Path(spec.origin or "")
    if path.suffix != ".py":
        return ""
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    standard = not installed and path.is_relative_to(sysconfig.get_path("stdlib"))
    if path.is_relative_to(home) and not installed and not standard:
        return path.relative_to(home).as_posix()
    return spec.name if spec.name.partition(".")[0] == package and not standard else ""


def _hash(path: Path) -> str:
    """Empty for a file that is gone."""
    try:
        status = path.stat()
        return _hash_of_version(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    except OSError:
        return ""


@lru_cache(maxsize=10_000)
def _hash_of_version(path: Path, version: object) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()

"""The user's files that make up a function, found by a child process without running them.

A file in the home is known by its path there, and any other by its module's name. Installed
libraries are not the user's code, except for the package that the function itself is in.
"""

import ast
import hashlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_IMPORTS_BY_NAME = re.compile(rb"import_module|__import__|spec_from_file_location|runpy")
_DOTTED = re.compile(r"[A-Za-z_]\w{0,99}(\.\w{1,100})+")
_OURS = frozenset({"agentdesk"})  # The child imports this itself, perhaps from a checkout.


def describe(home: Path, target: str) -> dict[str, dict[str, str]]:
    """Hash what the function's module imports, even indirectly, and what else is in memory."""
    module = target.partition(":")[0]
    in_memory = [getattr(each, "__spec__", None) for each in list(sys.modules.values())]
    loaded = [spec.name for spec in in_memory if spec and key_of(home, spec)]
    imported = _Walk(home, module.partition(".")[0]).through([module])
    return {"imported": imported, "loaded": _Walk(home, "").through(loaded)}


def key_of(home: Path, spec: ModuleSpec, package: str = "") -> str:
    """Name the key of a module's hash, or return "" if the module is not the user's."""
    path, top = Path(spec.origin or ""), spec.name.partition(".")[0]
    if path.suffix != ".py" or top in _OURS:
        return ""
    if {"site-packages", "dist-packages"} & set(path.parts):
        return spec.name if top == package else ""
    if path.is_relative_to(sysconfig.get_path("stdlib")):
        return ""
    path = path.absolute()
    return path.relative_to(home).as_posix() if path.is_relative_to(home) else spec.name


def find(name: str) -> ModuleSpec | None:
    """Locate a module without running it or its packages."""
    parent, _, last = name.rpartition(".")
    with suppress(ImportError, ValueError):
        if not parent or name in sys.modules:
            return importlib.util.find_spec(name)
        if (package := find(parent)) and package.submodule_search_locations:
            # Given the full name, the finder would look for the parent in memory.
            found = PathFinder.find_spec(last, list(package.submodule_search_locations))
            if found and found.origin:
                return importlib.util.spec_from_file_location(name, found.origin)
            return found
    return None


def hash_of(path: Path) -> str:
    try:
        status = path.stat()
        return _hash_of_version(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    except OSError:
        return ""


@lru_cache(maxsize=10_000)
def _hash_of_version(path: Path, version: object) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class _Walk:
    def __init__(self, home: Path, package: str) -> None:
        self._home, self._package = home, package
        self._hashes: dict[str, str] = {}
        self._seen: set[str] = set()

    def through(self, names: list[str], *, by_name: bool = False) -> dict[str, str]:
        """`by_name` marks modules that a string names, as "shop.settings" does for Django."""
        for name in names:
            if name not in self._seen:
                self._seen.add(name)
                # The package's __init__.py runs first.
                self.through([name.rpartition(".")[0] or name])
                for spec in filter(None, [find(name)]):
                    self._read(spec, by_name=by_name)
        return self._hashes

    def _read(self, spec: ModuleSpec, *, by_name: bool) -> None:
        if not (key := key_of(self._home, spec, self._package)) or key in self._hashes:
            return
        self._hashes[key] = hash_of(path := Path(str(spec.origin)))
        try:
            nodes = list(ast.walk(ast.parse(source := path.read_bytes())))
        except (SyntaxError, ValueError):  # Importing the file would fail as well.
            return
        imports = list(_imports(nodes, spec.parent or ""))
        self.through(imports)
        texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
        if b"sys.path" in source:  # The module may add any folder to the path, so search all.
            for name in {name.partition(".")[0] for name in imports if not find(name)}:
                self._read_files([*self._home.rglob(f"{name}.py"), *self._home.rglob(f"{name}/")])
        if chooses := bool(_IMPORTS_BY_NAME.search(source)):  # The module might import any file.
            self._read_files(list(self._home.glob("*.py")))
            texts.append(spec.parent or "")
        named = texts if chooses or by_name else [t for t in texts if _DOTTED.fullmatch(t)]
        for top in {re.split("[./]", text)[0] for text in named}:
            if top.isidentifier() and len(top) <= 100:
                self._read_files([self._home / top])
        self.through([text for text in named if _DOTTED.fullmatch(text)], by_name=True)

    def _read_files(self, places: list[Path]) -> None:
        """Each place is a file, or a folder that counts with all that is in it."""
        for path in (each for p in places for each in ([p] if p.is_file() else p.rglob("*.py"))):
            parts = path.relative_to(self._home).with_suffix("").parts
            name = ".".join(parts).removesuffix(".__init__")
            if spec := importlib.util.spec_from_file_location(name, path):
                self._read(spec, by_name=True)


def _imports(nodes: list[ast.AST], parent: str) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                with suppress(ImportError):
                    base = importlib.util.resolve_name("." * level + (module or ""), parent)
                    yield from (base, *(f"{base}.{alias.name}" for alias in aliases))

"""The files inside a folder or an archive.

An archive's member is unpacked to a temporary file before any of it is read. So one that is
damaged is refused whole, and one that unpacks to too much is refused before it fills the disk.
"""

import copy
import gzip
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO

import zstandard

from traces.importing.readers import records
from traces.importing.readers.records import Record
from traces.payloads import Json

MAX_UNPACKED_BYTES = 1024 * 1024 * 1024
MAX_RATIO, ALWAYS_ALLOWED_BYTES = 200, 64 * 1024 * 1024
MAX_MEMBERS, MAX_NESTING = 100_000, 3
SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval", ".gz", ".zip")
# macOS, Claude Code and Inspect put these beside their files, and none holds a conversation.
_COMPANIONS = (
    *("._*", "agent-*.meta.json", "sessions-index.json", "tool-results/*"),
    *("subagents/workflows/*/journal.jsonl", "eval-set.json"),
)
_GZIP, _ZIP, _ZSTANDARD = b"\x1f\x8b", b"PK", 93
_TAR, _TAR_AT = (b"ustar\0", b"ustar  \0"), 257
_EVAL_HEADERS = ("header.json", "_journal/start.json")
_DAMAGED = (
    *(OSError, EOFError, ValueError, NotImplementedError),
    *(zipfile.BadZipFile, zlib.error, zstandard.ZstdError),
)


@dataclass(frozen=True)
class Share:
    """The part of the whole import that a file stands for, from 0 to 1."""

    start: float = 0
    width: float = 1

    def at(self, fraction: float) -> float:
        return self.start + self.width * fraction

    def part(self, number: int, of: int) -> "Share":
        return Share(self.at(number / of), self.width / of)


WHOLE = Share()


@dataclass(frozen=True)
class Source:
    name: str
    records: Iterator[Record]
    size: int
    tell: Callable[[], int]
    share: Share


@dataclass(frozen=True)
class Unread:
    name: str
    problem: str = ""  # Without one, the file is of another kind, and is passed over.


class _TooLarge(Exception):
    pass


@dataclass
class _Room:
    """What is left of one archive's limits, which the archives inside it share."""

    limit: int
    used: int = 0
    members: int = 0

    def check(self, size: int) -> None:
        if self.used + size > self.limit:
            raise _TooLarge(f"it unpacks to more than {self.limit >> 20:,} MB")
        if self.members > MAX_MEMBERS:
            raise _TooLarge(f"it holds more than {MAX_MEMBERS:,} files")


def in_path(path: Path, name: str) -> Iterator[Source | Unread]:
    if not path.is_dir():
        yield from _in_one_path(path, name, WHOLE)
        return
    unlisted: list[OSError] = []
    walked = os.walk(path, onerror=unlisted.append)
    files = sorted(Path(folder, each) for folder, _, names in walked for each in names)
    yield from (Unread(error.filename, str(error.strerror)) for error in unlisted)
    for number, file in enumerate(files):
        inner = f"{name.rstrip('/')}/{file.relative_to(path)}"
        if _is_wanted(inner) and file.is_file():
            yield from _in_one_path(file, inner, WHOLE.part(number, len(files)))
        else:
            yield Unread(inner)


def in_file(file: IO[bytes], name: str, share: Share = WHOLE) -> Iterator[Source | Unread]:
    limit = max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * file.seek(0, os.SEEK_END))
    try:
        yield from _in_any(file, name, share, _Room(min(limit, MAX_UNPACKED_BYTES)), 0)
    except _TooLarge as error:
        yield Unread(name, f"{error}; unpack it, and import its files with `agentdesk import`")


def _in_one_path(path: Path, name: str, share: Share) -> Iterator[Source | Unread]:
    try:
        with path.open("rb") as file:
            yield from in_file(file, name, share)
    except OSError as error:
        yield Unread(name, str(error.strerror or error))


def _is_wanted(name: str) -> bool:
    path = PurePosixPath(name.lower())
    return path.name.endswith(SUFFIXES) and not any(map(path.match, _COMPANIONS))


def _in_any(
    file: IO[bytes], name: str, share: Share, room: _Room, depth: int
) -> Iterator[Source | Unread]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(512)
    file.seek(0)
    if head.startswith(_TAR, _TAR_AT):  # Most of its lines could be read, but not all of them.
        yield Unread(name, "it is a tar archive; unpack it, or zip its files")
        return
    if not head.startswith((_GZIP, _ZIP)):
        yield Source(name, records.records(file), size, file.tell, share)
        return
    try:
        if depth == MAX_NESTING:
            raise ValueError(f"it lies inside {MAX_NESTING} other archives")
        if head.startswith(_ZIP):
            with zipfile.ZipFile(file) as archive:
                yield from _in_zip(archive, name, share, room, depth + 1)
        else:
            with _gunzipped(file, room) as plain:
                yield from _in_any(plain, name, share, room, depth + 1)
    except _DAMAGED as error:
        yield Unread(name, f"it could not be unpacked: {error}")


def _in_zip(
    archive: zipfile.ZipFile, name: str, share: Share, room: _Room, depth: int
) -> Iterator[Source | Unread]:
    # Of two members with one name, the later one counts.
    members = {each.filename: each for each in archive.infolist() if not each.is_dir()}
    room.members += len(members)
    room.check(sum(each.file_size for path, each in members.items() if _is_wanted(path)))
    header = _inspect_header(archive, members, room)
    if header:  # The other members of an Inspect log only sum up its samples.
        members = {path: each for path, each in members.items() if path.startswith("samples/")}
    for number, (path, member) in enumerate(members.items()):
        inner, part = f"{name}/{path}", share.part(number, len(members))
        if not _is_wanted(path):
            yield Unread(inner)
            continue
        try:
            with _unpacked(archive, member, room) as file:
                for found in _in_any(file, inner, part, room, depth):
                    yield _as_sample(found, name, header) if header else found
        except _DAMAGED as error:
            yield Unread(inner, f"it could not be unpacked: {error}")


def _inspect_header(
    archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], room: _Room
) -> Json:
    """A log that is still being written has only the start of its journal."""
    path = next((path for path in _EVAL_HEADERS if path in members), None)
    if path is None or not any(each.startswith("samples/") for each in members):
        return None
    with _unpacked(archive, members[path], room) as file:
        header = next((record.value for record in records.records(file)), None)
    return header if isinstance(header, dict) and "eval" in header else None


def _as_sample(found: Source | Unread, log: str, header: Json) -> Source | Unread:
    if isinstance(found, Unread):
        return found
    logs = (
        replace(record, value=header | {"samples": [record.value]})
        if not record.problem
        else replace(record, problem=f"in {found.name.removeprefix(f'{log}/')}, {record.problem}")
        for record in found.records
    )
    return replace(found, name=log, records=logs)


@contextmanager
def _gunzipped(file: IO[bytes], room: _Room) -> Iterator[IO[bytes]]:
    """Unlike a zip, it does not say its size beforehand, so its ratio is watched as it unpacks."""

    def read(size: int) -> bytes:
        if packed.tell() > max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * file.tell()):
            raise _TooLarge(f"it unpacks to more than {MAX_RATIO} times its size")
        return packed.read(size)

    with gzip.GzipFile(fileobj=file, mode="rb") as packed, _copied(read, room) as plain:
        yield plain


@contextmanager
def _unpacked(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, room: _Room
) -> Iterator[IO[bytes]]:
    if member.flag_bits & 1:
        raise ValueError("it has a password")
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with archive.open(member) as packed, _copied(packed.read, room) as file:
            yield file
    elif member.compress_type == _ZSTANDARD:
        # Inspect packs with Zstandard, which `zipfile` cannot unpack, so it hands over the bytes.
        raw = copy.copy(member)
        raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
        del raw.CRC
        with archive.open(raw) as packed:
            plain = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            with _copied(plain.read, room, member.CRC) as file:
                yield file
    else:  # With the other methods, `zipfile` sets no limit on what one read unpacks.
        raise ValueError("it is packed with neither Deflate nor Zstandard")


@contextmanager
def _copied(
    read: Callable[[int], bytes], room: _Room, checksum: int | None = None
) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        found = 0
        while piece := read(1024 * 1024):
            room.check(len(piece))
            room.used, found = room.used + len(piece), zlib.crc32(piece, found)
            file.write(piece)
        if checksum not in (None, found):
            raise ValueError("its checksum is wrong")
        file.seek(0)
        yield file

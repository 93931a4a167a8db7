"""The rows of a damaged SQLite file, read page by page (https://www.sqlite.org/fileformat2.html).

SQLite reaches rows through a tree, so one lost page near the root hides all below it. Its own recovery tool is
not part of Python's build.
"""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

_USUAL_PAGE_SIZE = 4096
_TABLE_LEAF = 13
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_LOG_HEADER, _FRAME_HEADER = 32, 24


class _Pages:
    """By number, from 1. A page's last committed copy in the write-ahead log goes before the file's."""

    def __init__(self, file: IO[bytes], log: IO[bytes] | None) -> None:
        stated = int.from_bytes(file.read(18)[16:])
        self.size = stated if stated >= 512 and stated.bit_count() == 1 else _USUAL_PAGE_SIZE
        self.places = {n + 1: (file, n * self.size) for n in range(file.seek(0, 2) // self.size)}
        if log:
            salt, pending = log.read(_LOG_HEADER)[16:24], {}
            for at in range(_LOG_HEADER, log.seek(0, 2), _FRAME_HEADER + self.size):
                log.seek(at)
                if (frame := log.read(_FRAME_HEADER))[8:16] == salt:
                    pending[int.from_bytes(frame[:4])] = (log, at + _FRAME_HEADER)
                    if any(frame[4:8]):
                        self.places |= pending
                        pending.clear()

    def __getitem__(self, number: int) -> bytes:
        file, at = self.places[number]
        file.seek(at)
        return file.read(self.size)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    return value << 8 | data[at + 8], at + 9


def _payload(pages: _Pages, page: bytes, at: int, length: int) -> bytes:
    if length <= (most := pages.size - 35):
        return page[at : at + length]
    least = (pages.size - 12) * 32 // 255 - 23
    here = least + (length - least) % (pages.size - 4)
    here = here if here <= most else least
    payload, link, seen = bytearray(page[at : at + here]), page[at + here : at + here + 4], set()
    while len(payload) < length:
        if (number := int.from_bytes(link)) in seen:
            raise ValueError("The pages run in a circle.")
        seen.add(number)
        link, payload = (overflow := pages[number])[:4], payload + overflow[4:]
    return bytes(payload[:length])


def _values(payload: bytes) -> list[Any]:
    """Text stays as str, and a blob as bytes."""
    body, at = _varint(payload, 0)
    header_end, values = body, list[Any]()
    while at < header_end:
        kind, at = _varint(payload, at)
        length = (kind - 12) // 2 if kind >= 12 else 8 if kind == 7 else _INTEGER_BYTES.get(kind, 0)
        data, body = payload[body : body + length], body + length
        if kind >= 12:
            values.append(data.decode() if kind % 2 else data)
        elif kind == 7:
            values.append(struct.unpack(">d", data)[0])
        else:
            values.append(int.from_bytes(data, signed=True) if length else {8: 0, 9: 1}.get(kind))
    if body != len(payload):
        raise ValueError("The values do not fill the row.")
    return values


def readable_rows(path: Path) -> Iterator[tuple[int, list[Any]]]:
    """Row ids and values, of every table, with nothing to say which. A row's text may still hold damage."""
    with ExitStack() as files:
        log = path.with_name(f"{path.name}-wal")
        pages = _Pages(
            files.enter_context(path.open("rb")), files.enter_context(log.open("rb")) if log.exists() else None
        )
        # The first page holds only the schema.
        for number in sorted(pages.places.keys() - {1}):
            page = b""
            with suppress(OSError):
                page = pages[number]
            if len(page) < pages.size or page[0] != _TABLE_LEAF:
                continue
            for cell in range(min(int.from_bytes(page[3:5]), pages.size // 2)):
                with suppress(LookupError, ValueError, OSError, struct.error):
                    length, at = _varint(page, int.from_bytes(page[8 + 2 * cell : 10 + 2 * cell]))
                    row_id, at = _varint(page, at)
                    yield row_id, _values(_payload(pages, page, at, length))

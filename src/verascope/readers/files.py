"""Bytes to text, within stated limits."""

import codecs
import json
from pathlib import Path
from typing import Any

from verascope.schemas.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_TEXT_CHARACTERS = 1_000_000
MAX_NESTING = 50


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of 1 GiB. Split it.")
        return path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None


def decode(data: bytes, name: object, encoding: str | None, warnings: list[str]) -> str:
    marked = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None
    try:
        text = data.decode(encoding or marked or "utf-8")
    except LookupError:
        raise InputError(f"--encoding {encoding}: no such encoding.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        text = data.decode("cp1252", "replace")
        # Some valid UTF-8 beside the bad byte means a damaged file, not another encoding.
        is_mixed = any(0xA0 <= ord(c) < 0x250 or c in "‘’“”–—" for c in data.decode("utf-8", "ignore"))
        if encoding or marked or is_mixed or "\ufffd" in text:
            cause = f"not valid {error.encoding}. Save it as UTF-8 or give --encoding."
            raise InputError(f"{name}, row {line}: {cause}") from None
        warnings.append(f"{name}, row {line}: not UTF-8, so read as Windows-1252. If wrong, give --encoding.")
    if "\0" in text:
        raise InputError(f"{name}: not a text file. If it is UTF-16, give --encoding utf-16-le.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, encoding: str | None = None, warnings: list[str] | None = None) -> str:
    return decode(read_bytes(path), path, encoding, [] if warnings is None else warnings)


def parse_json(text: str, name: object, first_row: int = 1) -> Any:
    too_deep = InputError(f"{name}, row {first_row}: nested more than {MAX_NESTING} levels deep.")
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, row {first_row + error.lineno - 1}: not valid JSON ({error.msg}).") from None
    except ValueError:
        raise InputError(f"{name}, row {first_row}: a number is too long to read.") from None
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = (v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list))
        if not (level := [child for container in containers for child in container]):
            return value
    raise too_deep

"""Texts to be scored: one file, a folder of files, a table or standard input."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from verascope.readers.files import MAX_TEXT_CHARACTERS, decode, read_stream, read_text
from verascope.readers.formats import TABLE_SUFFIXES
from verascope.readers.table import read_table
from verascope.schemas.errors import InputError
from verascope.schemas.settings import ReadSettings

_TEXT_SUFFIXES = {".txt", ".md", ".text", ""}
_DOCUMENT_SUFFIXES = {".pdf", ".doc", ".docx", ".odt", ".rtf"}
_COLUMNS = {"id": ["text_id", "doc_id", "document_id"], "text": ["content", "body", "article", "essay", "document"]}


@dataclass
class Texts:
    by_id: dict[str, str]
    warnings: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)


def read_texts(path: Path, settings: ReadSettings) -> Texts:
    if path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir():
        table = read_table(path, _COLUMNS, ["text"], settings)
        by_id = dict(zip(table.unique_ids(), (row.verbatim("text") for row in table.rows), strict=True))
        return Texts(by_id, table.warnings, table.columns)
    texts = Texts({})
    if str(path) == "-":
        data = read_stream(sys.stdin.buffer, "standard input")
        texts.by_id["stdin"] = decode(data, "standard input", settings.encoding, texts.warnings)
    elif path.is_dir():
        for file in sorted(path.rglob("*")):
            name = file.relative_to(path)
            if not file.is_file() or any(part.startswith(".") for part in name.parts):
                continue
            if file.suffix.lower() in _TEXT_SUFFIXES:
                texts.by_id[name.as_posix()] = read_text(file, settings.encoding, texts.warnings)
            else:
                texts.warnings.append(f"{file}: not a .txt or .md file, so not scored.")
        if not texts.by_id:
            raise InputError(f"{path}: no .txt or .md files in this folder.")
    elif path.suffix.lower() in _DOCUMENT_SUFFIXES:
        raise InputError(f"{path}: save the document as plain text first.")
    else:
        texts.by_id[path.name] = read_text(path, settings.encoding, texts.warnings)
    for text_id, text in texts.by_id.items():
        if len(text) > MAX_TEXT_CHARACTERS:
            raise InputError(f"{text_id}: longer than the limit of {MAX_TEXT_CHARACTERS:,} characters.")
    return texts

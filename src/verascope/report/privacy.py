"""A page is sent on to others, so it shows no absolute path from the machine that wrote it."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from markupsafe import escape

from verascope.schemas.plugins import split_name
from verascope.store.outputs import inputs_of
from verascope.store.paths import home
from verascope.store.runs import Run


def _short_names(runs: Iterable[Run]) -> dict[str, str]:
    files, folders = {home()}, set[Path]()
    for run in runs:
        files.update(path for path in inputs_of(run.settings) if path.is_absolute())
        facts = run.facts
        snapshots = [*facts.snapshots, *facts.detector_snapshots, *(facts.classifiers or {}).values()]
        names = [split_name(s.name)[1] for s in (*snapshots, facts.judge, facts.reader) if s]
        names += [split_name(model.name)[1] for model in run.settings.models] + [split_name(facts.series or "")[1]]
        folders.update(Path(name) for name in names if Path(name).is_absolute())
    # Checkpoints keep as much of their paths as tells them apart.
    root = os.path.commonpath([folder.parent for folder in folders]) if folders else ""
    short = {str(path): path.name for path in files} | {str(path): os.path.relpath(path, root) for path in folders}
    return {path: name for path, name in short.items() if name}


def without_paths(page: str, runs: Iterable[Run]) -> str:
    spellings = (escape, lambda text: quote(text, safe=""), _in_json)
    short = {str(spell(path)): str(spell(name)) for path, name in _short_names(runs).items() for spell in spellings}
    paths = "|".join(map(re.escape, sorted(short, key=len, reverse=True)))
    return re.sub(rf"(?:{paths})(?![\w-])", lambda found: short[found[0]], page) if short else page


def _in_json(text: str) -> str:
    return re.sub(r"[<>&']", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False)[1:-1])

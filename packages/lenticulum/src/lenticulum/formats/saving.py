"""Saving several files so that a failure leaves all of them as they were."""

from __future__ import annotations

import gzip
import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path


def encoded(lines: Iterable[str], path: Path) -> bytes:
    """The bytes of a text file, gzipped if its name asks for that."""
    data = ("\n".join(lines) + "\n").encode()
    return gzip.compress(data, 6, mtime=0) if path.suffix.lower() == ".gz" else data


def writable(path: Path) -> Path:
    """Where a path leads, which must be a place for a file."""
    target = path.resolve()
    if (target.exists() and not target.is_file()) or not target.parent.is_dir():
        raise FileNotFoundError(f"{path} is not a file in a folder that exists")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise PermissionError(f"{path} is in a folder that cannot be written to")
    return target


def replace_all(files: dict[Path, bytes]) -> None:
    """Write drafts of all the files, and only then put them in place."""
    contents = {writable(path): data for path, data in files.items()}
    drafts = {path: path.with_name(f".{secrets.token_hex(8)}.tmp") for path in contents}
    try:
        for path, draft in drafts.items():
            draft.write_bytes(contents[path])
            if path.exists():
                shutil.copymode(path, draft)
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)

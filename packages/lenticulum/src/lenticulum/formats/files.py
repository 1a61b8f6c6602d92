"""``read`` and ``write``, which choose the format by a file's name."""

from __future__ import annotations

import gzip
import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from lenticulum.formats.bif import bif_lines, read_bif
from lenticulum.formats.tabulation import tabulate
from lenticulum.formats.text import Source
from lenticulum.formats.uai import evidence_lines, read_evidence, read_uai, uai_lines
from lenticulum_core import FormatError
from mycelium import FactorGraph

_FORMATS = {".bif": (read_bif, bif_lines), ".uai": (read_uai, uai_lines)}


def read(
    path: str | os.PathLike[str], *, evidence: str | os.PathLike[str] | None = None
) -> FactorGraph:
    """The graph in a ``.bif`` or ``.uai`` file, gzipped or not, with a UAI evidence file's data.

    A file that is not a right model raises FormatError with the line.
    """
    graph = _FORMATS[_suffix(Path(path))][0](Source(Path(path)))
    if evidence is not None:
        read_evidence(Source(Path(evidence)), graph)
    return graph


def write(
    graph: FactorGraph,
    path: str | os.PathLike[str],
    *,
    evidence: str | os.PathLike[str] | None = None,
) -> None:
    """Save a discrete graph as ``.bif`` or ``.uai``, gzipped if the name ends in ``.gz``.

    Neither format holds observations, so a graph that has some needs an ``evidence`` file for
    them. A call that fails leaves existing files as they were.
    """
    if not isinstance(graph, FactorGraph):
        raise TypeError(f"write(graph, path) takes the graph first, not a {type(graph).__name__}")
    lines, model = _FORMATS[_suffix(Path(path))][1], tabulate(graph)
    if model.evidence and evidence is None:
        name = model.names[next(iter(model.evidence))]
        raise ValueError(
            f"{name} is observed, which {path} cannot hold: give evidence=, or unobserve it"
        )
    contents = {Path(path).resolve(): _encoded(lines(model), Path(path))}
    if evidence is not None:
        if Path(evidence).resolve() in contents:
            raise ValueError("the evidence needs a file of its own")
        contents[Path(evidence).resolve()] = _encoded(evidence_lines(model), Path(evidence))
    _replace_all(contents)


def _suffix(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _FORMATS:
        raise FormatError(
            f"{path}: the name must end in {' or '.join(_FORMATS)}, and then .gz or nothing"
        )
    return suffix


def _encoded(lines: Iterable[str], path: Path) -> bytes:
    data = ("\n".join(lines) + "\n").encode()
    return gzip.compress(data, mtime=0) if path.suffix.lower() == ".gz" else data


def _replace_all(contents: dict[Path, bytes]) -> None:
    drafts = {path: path.with_name(f".{secrets.token_hex(8)}.tmp") for path in contents}
    try:
        for path, draft in drafts.items():
            if path.is_dir() or not path.parent.is_dir():
                raise FileNotFoundError(f"{path} is not a file in a folder that exists")
            draft.write_bytes(contents[path])
            if path.exists():
                shutil.copymode(path, draft)
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)

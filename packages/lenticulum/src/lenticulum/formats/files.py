"""``read`` and ``write``, which choose the format by a file's name."""

from __future__ import annotations

import os
from pathlib import Path

from lenticulum.formats.bif import bif_lines, read_bif
from lenticulum.formats.g2o.reading import read_g2o
from lenticulum.formats.g2o.writing import g2o_lines
from lenticulum.formats.saving import encoded, replace_all
from lenticulum.formats.tabulation import tabulate
from lenticulum.formats.text import Source
from lenticulum.formats.uai import evidence_lines, read_evidence, read_uai, uai_lines
from lenticulum_core import FormatError
from lenticulum_core.nonlinear.losses import Loss
from mycelium import FactorGraph
from mycelium.descent.points import Given

_DISCRETE = {".bif": (read_bif, bif_lines), ".uai": (read_uai, uai_lines)}


def read(
    path: str | os.PathLike[str],
    *,
    evidence: str | os.PathLike[str] | None = None,
    repair: bool = False,
    loss: Loss | None = None,
) -> FactorGraph:
    """The graph in a ``.bif``, ``.uai`` or ``.g2o`` file, gzipped or not.

    A file that is not a right model raises FormatError with the line.

    Args:
        evidence: a UAI evidence file, with data for a discrete model.
        repair: in g2o, replace an indefinite information matrix by the nearest semidefinite one.
        loss: in g2o, ``Huber()`` or ``Cauchy()`` for every edge between two vertices.
    """
    if is_map(path):
        _refuse(path, evidence=evidence)
        return read_g2o(Source(Path(path)), repair=repair, loss=loss)
    _refuse(path, repair=repair or None, loss=loss)
    graph = _DISCRETE[_suffix(path)][0](Source(Path(path)))
    if evidence is not None:
        read_evidence(Source(Path(evidence)), graph)
    return graph


def write(
    graph: FactorGraph,
    path: str | os.PathLike[str],
    *,
    evidence: str | os.PathLike[str] | None = None,
    values: Given = None,
) -> None:
    """Save a graph as ``.bif``, ``.uai`` or ``.g2o``, gzipped if the name ends in ``.gz``.

    A call that fails leaves existing files as they were.

    Args:
        evidence: the file for a discrete graph's observations, which BIF and UAI cannot hold.
        values: g2o's vertices: a result, or values by variable; by default ``graph.start``.
    """
    if not isinstance(graph, FactorGraph):
        raise TypeError(f"write(graph, path) takes the graph first, not a {type(graph).__name__}")
    if is_map(path):
        _refuse(path, evidence=evidence)
        replace_all({Path(path): encoded(g2o_lines(graph, values), Path(path))})
    else:
        _refuse(path, values=values)
        _write_discrete(graph, Path(path), None if evidence is None else Path(evidence))


def is_map(path: str | os.PathLike[str]) -> bool:
    """Whether a name is that of a g2o file. One of no known format raises FormatError."""
    return _suffix(path) == ".g2o"


def _write_discrete(graph: FactorGraph, path: Path, evidence: Path | None) -> None:
    lines, model = _DISCRETE[_suffix(path)][1], tabulate(graph)
    if model.evidence and evidence is None:
        name = model.names[next(iter(model.evidence))]
        raise ValueError(
            f"{name} is observed, which {path} cannot hold: give evidence=, or unobserve it"
        )
    contents = {path: encoded(lines(model), path)}
    if evidence is not None:
        if evidence.resolve() == path.resolve():
            raise ValueError("the evidence needs a file of its own")
        contents[evidence] = encoded(evidence_lines(model), evidence)
    replace_all(contents)


def _suffix(path: str | os.PathLike[str]) -> str:
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if suffix not in (*_DISCRETE, ".g2o"):
        raise FormatError(
            f"{path}: the name must end in .bif or .uai or .g2o, and then .gz or nothing"
        )
    return suffix


def _refuse(path: str | os.PathLike[str], **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{name}= does not apply to a {_suffix(path)} file")

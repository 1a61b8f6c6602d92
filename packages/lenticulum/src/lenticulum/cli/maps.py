"""Solving a pose graph, and saving it as a file and a picture."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lenticulum as ln
from lenticulum.cli.options import LOSSES, limits
from lenticulum.formats.g2o.writing import g2o_lines
from lenticulum.formats.saving import encoded, replace_all, writable
from lenticulum.plot.figures import new_figure, picture_format, rendered
from lenticulum.plot.maps import draw_map


def run(options: argparse.Namespace) -> dict[str, Any]:
    """The report on a g2o file. Nothing is saved unless everything succeeds."""
    _check_targets(options)
    graph = ln.read(options.file, repair=bool(options.repair), loss=LOSSES.get(options.loss))
    before = ln.misfit(graph)
    best = ln.most_probable(graph, **limits(options))
    after = ln.misfit(graph, best)
    if not best.converged:
        raise ValueError(
            f"not converged after {best.sweeps} sweeps, with the error down from {before:.9g} to "
            f"{after:.9g}. Nothing was saved; raise max_sweeps"
        )
    _save(graph, best, options, f"{Path(options.file).name}: error {after:.6g}")
    return {
        "poses": graph["pose"].size,
        "landmarks": graph["landmark"].size if "landmark" in graph else 0,
        "edges": sum(plate.size for plate in graph.freeze().plates),
        "loss": options.loss,
        **{key: getattr(best, key) for key in ("exact", "converged", "method", "sweeps")},
        "error_before": before,
        "error_after": after,
    }


def table(report: dict[str, Any]) -> Iterator[str]:
    """The report as lines of text."""
    yield ", ".join(f"{key} {report[key]}" for key in ("poses", "landmarks", "edges"))
    yield f"converged, sweeps {report['sweeps']}"
    loss = f" ({report['loss']} loss)" if report["loss"] else ""
    yield f"error before {report['error_before']:.9g}{loss}"
    yield f"error after  {report['error_after']:.9g}{loss}"


def _check_targets(options: argparse.Namespace) -> None:
    """Whatever would make saving fail should do so before a long solve."""
    if options.output is not None:
        if not options.output.lower().endswith((".g2o", ".g2o.gz")):
            raise ValueError(f"--output {options.output}: the name must end in .g2o or .g2o.gz")
        writable(Path(options.output))
    if options.plot is not None:
        picture_format(Path(options.plot))
        writable(Path(options.plot))
        new_figure()


def _save(
    graph: ln.FactorGraph, best: ln.Assignment, options: argparse.Namespace, title: str
) -> None:
    files = {}
    if options.output is not None:
        files[Path(options.output)] = encoded(g2o_lines(graph, best), Path(options.output))
    if options.plot is not None:
        figure = new_figure()
        draw_map(graph, best, figure).set_title(title, parse_math=False, usetex=False)
        files[Path(options.plot)] = rendered(figure, Path(options.plot))
    replace_all(files)

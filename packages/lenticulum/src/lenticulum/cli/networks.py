"""Queries on discrete models."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator, Sequence
from typing import Any

import lenticulum as ln
from lenticulum.cli.options import limits


def run(options: argparse.Namespace) -> dict[str, Any]:
    """The report on a BIF or UAI file."""
    graph = ln.read(options.file, evidence=options.evidence)
    _observe(graph, options.observe or ())
    return _solve(graph, options)


def _observe(graph: ln.FactorGraph, pairs: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for pair in pairs:
        # Either side may hold "=" itself, as in Age=>=7.5.
        splits = [(pair[:i], pair[i + 1 :]) for i, mark in enumerate(pair) if mark == "="]
        name, state = next((split for split in splits if split[0] in graph), (None, ""))
        if name is None:
            cause = (
                f"the file has no variable {splits[0][0]!r}" if splits else "expected NAME=STATE"
            )
            raise ValueError(f"--observe {pair}: {cause}")
        labels = {str(label): label for label in _labels(graph, name)}
        if state not in labels:
            raise ValueError(f"--observe {pair}: the states of {name} are {', '.join(labels)}")
        if seen.setdefault(name, state) != state:
            raise ValueError(f"--observe gives {name} two states: {seen[name]} and {state}")
        graph.observe(name, labels[state])


def _labels(graph: ln.FactorGraph, name: str) -> Sequence[Any]:
    space = graph[name].space
    assert isinstance(space, ln.Discrete)
    return space.labels


def _solve(graph: ln.FactorGraph, options: argparse.Namespace) -> dict[str, Any]:
    task = options.task or "marginals"
    settings: dict[str, Any] = {"exact": bool(options.exact), **limits(options)}
    result: ln.Assignment | ln.Posterior
    answer: dict[str, Any]
    if task == "map":
        result = ln.most_probable(graph, **settings)
        # JSON has no −inf, which an approximate assignment can have.
        density = result.log_density if math.isfinite(result.log_density) else None
        answer = {"log_density": density, "assignment": {n: str(result[n]) for n in graph}}
    else:
        result = ln.infer(graph, **settings)
        answer = {"log_evidence": result.log_evidence}
        if task == "marginals":
            answer["marginals"] = {
                name: dict(
                    zip(map(str, _labels(graph, name)), result[name].probs.tolist(), strict=True)
                )
                for name in graph
            }
    quality = {key: getattr(result, key) for key in ("exact", "converged", "method", "sweeps")}
    return {"task": task, **quality, **answer}


def table(report: dict[str, Any]) -> Iterator[str]:
    """The report as lines of text."""
    settled = "converged" if report["converged"] else "NOT converged"
    loopy = f"approximate: message passing, {settled} after {report['sweeps']} sweeps"
    yield "exact" if report["exact"] else loopy
    for key, title in [("log_evidence", "log evidence"), ("log_density", "log joint")]:
        if key in report:
            value = -math.inf if report[key] is None else round(report[key], 12) + 0.0
            yield f"{title} {value:.9g} (log10 {value / math.log(10):.9g})"
    rows = report.get("assignment") or {
        name: "  ".join(f"{state}: {p:.6g}" for state, p in probs.items())
        for name, probs in report.get("marginals", {}).items()
    }
    width = max(map(len, rows), default=0)
    yield from [""] * bool(rows)
    for name, row in rows.items():
        yield f"{name:{width}}  {row}"

"""The ``lenticulum`` command."""

from __future__ import annotations

import argparse
import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import lenticulum as ln


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"lenticulum: {message} (see --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = _parser().parse_args(arguments)
    try:
        graph = ln.read(options.file, evidence=options.evidence)
        _observe(graph, options.observe)
        report = _solve(graph, options)
        print(json.dumps(report) if options.json else "\n".join(_table(report)), flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ln.LenticulumError, ValueError, OSError) as error:
        message = (
            str(error).replace("max_sweeps", "--max-sweeps").replace("max_memory", "--max-memory")
        )
        print(f"lenticulum: {_printable(message)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> _Parser:
    parser = _Parser(prog="lenticulum", description="Bayesian inference on model files.")
    parser.add_argument("--version", action="version", version=ln.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    infer = commands.add_parser("infer", help="query a .bif or .uai file, gzipped or not")
    infer.add_argument("file", metavar="FILE")
    data = infer.add_mutually_exclusive_group()
    data.add_argument("--evidence", metavar="FILE", help="a UAI evidence file")
    data.add_argument("--observe", metavar="NAME=STATE", nargs="+", action="extend", default=[])
    infer.add_argument("--task", choices=["marginals", "evidence", "map"], default="marginals")
    infer.add_argument("--json", action="store_true", help="print JSON instead of a table")
    infer.add_argument("--exact", action="store_true", help="fail rather than approximate")
    infer.add_argument("--max-sweeps", type=int, metavar="N", help="stop message passing there")
    infer.add_argument("--max-memory", type=float, metavar="GIB", help="for elimination; default 4")
    return parser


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
    memory = None if options.max_memory is None else options.max_memory * 2**30
    settings = {"exact": options.exact, "max_sweeps": options.max_sweeps, "max_memory": memory}
    result: ln.Assignment | ln.Posterior
    answer: dict[str, Any]
    if options.task == "map":
        result = ln.most_probable(graph, **settings)
        # JSON has no −inf, which an approximate assignment can have.
        density = result.log_density if math.isfinite(result.log_density) else None
        answer = {"log_density": density, "assignment": {n: str(result[n]) for n in graph}}
    else:
        result = ln.infer(graph, **settings)
        answer = {"log_evidence": result.log_evidence}
        if options.task == "marginals":
            answer["marginals"] = {
                name: dict(
                    zip(map(str, _labels(graph, name)), result[name].probs.tolist(), strict=True)
                )
                for name in graph
            }
    quality = {key: getattr(result, key) for key in ("exact", "converged", "method", "sweeps")}
    return {"task": options.task, **quality, **answer}


def _table(report: dict[str, Any]) -> Iterator[str]:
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
        yield _printable(f"{name:{width}}  {row}")


def _printable(text: str) -> str:
    """A file's names must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)

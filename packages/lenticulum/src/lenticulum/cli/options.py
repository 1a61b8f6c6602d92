"""The command's options, and the formats that each belongs to."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

import lenticulum as ln
from lenticulum.formats.files import is_map

LOSSES = {"huber": ln.Huber(), "cauchy": ln.Cauchy()}
_FOR_NETWORKS = ("evidence", "observe", "task", "exact")
_FOR_MAPS = ("output", "plot", "loss", "repair")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"lenticulum: {message} (see --help)\n")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """An option that was not given is None. A mistake ends the program."""
    parser = _parser()
    options = parser.parse_args(arguments)
    foreign, owner = (
        (_FOR_NETWORKS, ".bif and .uai") if is_map(options.file) else (_FOR_MAPS, ".g2o")
    )
    for name in foreign:
        if getattr(options, name) is not None:
            parser.error(f"--{name} applies only to {owner} files")
    return options


def limits(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of inference that every format takes."""
    memory = None if options.max_memory is None else options.max_memory * 2**30
    return {"max_sweeps": options.max_sweeps, "max_memory": memory}


def _parser() -> _Parser:
    parser = _Parser(prog="lenticulum", description="Bayesian inference on model files.")
    parser.add_argument("--version", action="version", version=ln.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    infer = commands.add_parser("infer", help="solve a .bif, .uai or .g2o file, gzipped or not")
    infer.add_argument("file", metavar="FILE")
    infer.add_argument("--json", action="store_true", help="print JSON instead of a table")
    infer.add_argument("--max-sweeps", type=int, metavar="N", help="stop iterating there")
    infer.add_argument("--max-memory", type=float, metavar="GIB", help="the budget for elimination")
    flag: dict[str, Any] = {"action": "store_true", "default": None}

    networks = infer.add_argument_group("for .bif and .uai")
    data = networks.add_mutually_exclusive_group()
    data.add_argument("--evidence", metavar="FILE", help="a UAI evidence file")
    data.add_argument("--observe", metavar="NAME=STATE", nargs="+", action="extend")
    networks.add_argument("--task", choices=["marginals", "evidence", "map"])
    networks.add_argument("--exact", **flag, help="fail rather than approximate")

    maps = infer.add_argument_group("for .g2o")
    maps.add_argument("--output", metavar="FILE", help="save the solved map as .g2o")
    maps.add_argument("--plot", metavar="FILE", help="draw it as .png, .jpg, .svg or .pdf")
    maps.add_argument("--loss", choices=LOSSES, help="a robust loss for the edges")
    maps.add_argument("--repair", **flag, help="make information matrices positive semidefinite")
    return parser

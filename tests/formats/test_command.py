"""The command line."""

import json
import subprocess
import sys

import numpy as np
import pytest

from lenticulum.cli import main

NETWORK = """
variable A { type discrete [2] { low, >=7.5 }; }
variable B { type discrete [2] { no, yes }; }
probability (A) { table .25 .75; }
probability (B | A) { (low) 1 0; (>=7.5) .2 .8; }
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "m.bif").write_text(NETWORK)
    return str(tmp_path / "m.bif")


def test_the_table(model):
    command = [sys.executable, "-m", "lenticulum", "infer", model, "--observe", "B=no"]
    assert subprocess.check_output(command, text=True).splitlines() == [
        "exact",
        "log evidence -0.916290732 (log10 -0.397940009)",
        "",
        "A  low: 0.625  >=7.5: 0.375",
        "B  no: 1  yes: 0",
    ]


def test_json_for_each_task(model, capsys):
    reports = {}
    for task in ("marginals", "evidence", "map"):
        assert main(["infer", model, "--observe", "A=>=7.5", "--task", task, "--json"]) == 0
        reports[task] = json.loads(capsys.readouterr().out)
    assert reports["marginals"]["marginals"]["B"] == pytest.approx({"no": 0.2, "yes": 0.8})
    assert reports["evidence"]["log_evidence"] == pytest.approx(np.log(0.75))
    assert reports["map"]["assignment"] == {"A": ">=7.5", "B": "yes"}


def test_an_approximation_is_stated(tmp_path, capsys):
    (tmp_path / "ring.uai").write_text("MARKOV 3 2 2 2 3 2 0 1 2 1 2 2 2 0" + " 4 3 1 1 2" * 3)
    assert main(["infer", str(tmp_path / "ring.uai"), "--max-memory", "1e-9"]) == 0
    assert capsys.readouterr().out.startswith("approximate: message passing, converged")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--observe", "A=low", "B=yes"], "A=low, B=yes has probability zero"),
        (["--observe", "A=high"], "the states of A are low, >=7.5"),
        (["--observe", "C=1"], "no variable 'C'"),
        (["--observe", "B=no", "--observe", "B=yes"], "two states"),
        (["--evidence", "absent.evid"], "absent.evid"),
    ],
)
def test_errors_take_one_line(model, capsys, arguments, cause):
    assert main(["infer", model, *arguments]) == 1
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert cause in output.err

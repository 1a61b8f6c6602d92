"""The command line on pose graphs, and their pictures."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import lenticulum as ln
from lenticulum.cli import main
from lenticulum.plot import draw_map

TRIANGLE = """
VERTEX_SE2 0 0 0 0
VERTEX_SE2 1 1 0 2
VERTEX_SE2 2 0.5 1 -2
VERTEX_XY 3 0.5 0.5
EDGE_SE2 0 1 1 0 2 1 0 0 1 0 1
EDGE_SE2 1 2 1.5 0 2 1 0 0 1 0 1
EDGE_SE2 2 0 1 0.5 2 1 0 0 1 0 1
EDGE_SE2_XY 1 3 0.5 0.5 1 0 1
"""
SAVING = ["infer", "map.g2o", "--output", "out.g2o", "--plot", "out.png"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("map.g2o", "out.g2o", "out.png"):
        Path(name).write_text(TRIANGLE)


def test_the_error_before_and_after(capsys):
    assert main([*SAVING, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["error_before"] == pytest.approx(ln.misfit(ln.read("map.g2o")))
    assert report["error_after"] == pytest.approx(ln.misfit(ln.read("out.g2o")))
    assert report["error_after"] < report["error_before"]
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    assert main([*SAVING, "--loss", "huber", "--repair"]) == 0
    assert capsys.readouterr().out.endswith("(huber loss)\n")


def test_a_name_is_plain_text_and_pyplot_stays_out():
    Path(name := "$x^$.g2o").write_text(TRIANGLE)
    script = "import sys, lenticulum.cli as c; assert 'matplotlib' not in sys.modules\n"
    script += "assert c.main() == 0 and 'matplotlib.pyplot' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "infer", name, "--plot", "a.svg"], check=True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--plot", "absent/map.png"], "folder that exists"),
        (["--plot", "map.txt"], "must end in .png"),
        (["--output", "map.bif"], "must end in .g2o"),
        (["--max-sweeps", "1"], "not converged"),
        ([], "install lenticulum[plot]"),
    ],
)
def test_a_failed_run_leaves_the_files(capsys, monkeypatch, arguments, cause):
    if not arguments:
        monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    if "--max-sweeps" not in arguments:
        monkeypatch.delattr(ln, "most_probable")
    assert main(SAVING + arguments) == 1
    assert cause in capsys.readouterr().err
    assert [path.read_text() for path in Path().iterdir()] == [TRIANGLE] * 3


@pytest.mark.parametrize("arguments", [["map.g2o", "--task", "map"], ["a.bif", "--repair"]])
def test_options_of_other_formats(capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        main(["infer", *arguments])
    assert f"{arguments[1]} applies only to" in capsys.readouterr().err


def test_what_is_drawn():
    axes = draw_map(ln.read("map.g2o"), ax=Figure().add_subplot())
    lines = {own.get_label(): own.get_segments() for own in axes.collections}
    assert_allclose(lines["odometry"], [[[0, 0], [1, 0]], [[1, 0], [0.5, 1]]])
    assert_allclose(lines["loop closures"], [[[0.5, 1], [0, 0]]])
    assert_allclose(lines["sightings"], [[[1, 0], [0.5, 0.5]]])


def test_a_map_in_space_on_either_kind_of_axes():
    graph = ln.FactorGraph()
    x = graph.variable("x", ln.SE3(), 3)
    graph.add(ln.RelativePose([1, 0, 0, 0, 0, 0, 1], var=1), x[:-1], x[1:])
    for target, kind in [(Figure(), "3d"), (Figure().add_subplot(), "rectilinear")]:
        axes = draw_map(graph, ax=target)
        axes.figure.savefig("out.png")
        assert axes.name == kind

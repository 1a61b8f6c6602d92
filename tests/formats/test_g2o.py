"""g2o files."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import logm
from scipy.spatial.transform import Rotation

import lenticulum as ln
from support.shared import DATA, needs_data

STEP = "1 0 0 4 0 0 9 0 16"
EDGE = f"EDGE_SE2 0 1 {STEP}\n"
PLANE = f"""VERTEX_SE2 5 0.5 0 0.1
VERTEX_SE2 9 1.5 0.25 0
VERTEX_XY 7 1 2
EDGE_SE2 9 5 -1 0 0.2 136.087 -18.871 21.7699 129.504 -16.8313 140.379
EDGE_SE2 5 9 {STEP}
EDGE_SE2 5 9 {STEP}
EDGE_SE2_XY 5 7 1 2 3 0.5 4
EDGE_BEARING_SE2_XY 9 7 1.5 100
EDGE_PRIOR_SE2 5 {STEP}
FIX 9
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "in.g2o").write_bytes(text.encode())
        return ln.read(tmp_path / "in.g2o", **options)

    return read


@pytest.fixture
def written(tmp_path):
    def written(graph, **options):
        ln.write(graph, tmp_path / "out.g2o", **options)
        return (tmp_path / "out.g2o").read_text()

    return written


def line(*parts):
    return " ".join(str(word) for part in parts for word in np.ravel(part)) + "\n"


def random_pose(rng):
    return ln.SE3().exp(rng.normal(size=6) / 2)


def random_information(rng, size):
    root = rng.normal(size=(size, size))
    return root @ root.T + np.eye(size)


def matrix(pose):
    return np.block([[Rotation.from_quat(pose[3:]).as_matrix(), pose[:3, None]], [0, 0, 0, 1]])


def test_one_edge(read):
    post = ln.infer(read(EDGE))["pose"]
    assert_allclose(post.mean, [[0, 0, 0], [1, 0, 0]], atol=1e-12)
    assert_allclose(post.cov, [np.zeros((3, 3)), np.diag([1 / 4, 1 / 9, 1 / 16])], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "poses"),
    [
        (EDGE + "FIX 1", [-1, 0]),
        ("FIX 1\nVERTEX_SE2 0 0 0 0\nVERTEX_SE2 1 5 0 0\n" + EDGE, [4, 5]),
        ("VERTEX_SE2 0 0 0 0\nVERTEX_SE2 1 5 0 0\n" + EDGE + "FIX 1 0 1", [0, 5]),
        ("VERTEX_SE2 1 5 0 0\n" + EDGE, [4, 5]),
        (EDGE + f"EDGE_SE2 3 2 {STEP}", [0, 1, 0, -1]),
        (EDGE + f"EDGE_SE2 2 3 {STEP}\nVERTEX_SE2 3 7 0 0\nFIX 3", [0, 1, 6, 7]),
        (EDGE + f"EDGE_SE2 2 3 {STEP}\nEDGE_PRIOR_SE2 3 9 0 0 1 0 0 1 0 1", [0, 1, 8, 9]),
        (EDGE + "VERTEX_SE2 8 3 0 0\nVERTEX_XY 4 1 1", [0, 1, 3]),
        (f"EDGE_SE2 0 2 {STEP}\nEDGE_SE2 {2**63 - 1} {2**63 - 2} {STEP}", [0, 1, 0, -1]),
        ("VERTEX_SE2 8 3 0 0", [3]),
    ],
)
def test_every_part_is_anchored_once(read, written, text, poses):
    for graph in (read(text), read(written(read(text)))):
        assert_allclose(ln.infer(graph)["pose"].mean, np.outer(poses, [1, 0, 0]), atol=1e-6)


def test_sensor_offsets_against_matrices(read, written):
    rng = np.random.default_rng(0)
    a, b, offset, between, prior = (random_pose(rng) for _ in range(5))
    point, seen = rng.normal(size=(2, 3))
    weights = [random_information(rng, size) for size in (6, 6, 3)]
    upper = [own[np.triu_indices(len(own))] for own in weights]
    text = (
        line("PARAMS_SE3OFFSET 4", offset)
        + line("PARAMS_SE3OFFSET 2", random_pose(rng))
        + line("VERTEX_SE3:QUAT 0", a)
        + line("VERTEX_SE3:QUAT 1", b)
        + line("VERTEX_TRACKXYZ 2", point)
        + line("EDGE_SE3:QUAT 0 1", between, upper[0])
        + line("EDGE_SE3_PRIOR 1 4", prior, upper[1])
        + line("EDGE_SE3_TRACKXYZ 1 2 4", seen, upper[2])
    )
    sensor, inv = matrix(b) @ matrix(offset), np.linalg.inv
    twists = [logm(inv(matrix(a) @ matrix(between)) @ matrix(b)), logm(inv(matrix(prior)) @ sensor)]
    residuals = [own[[0, 1, 2, 2, 0, 1], [3, 3, 3, 1, 2, 0]].real for own in twists]
    residuals.append((inv(sensor) @ [*point, 1])[:3] - seen)
    error = sum(r @ w @ r for r, w in zip(residuals, weights, strict=True)) / 2
    assert ln.misfit(read(text)) == pytest.approx(error)
    assert ln.misfit(read(written(read(text)))) == pytest.approx(error)
    graph = read(text)
    assert ln.misfit(graph, ln.infer(graph)) < 1e-10


@pytest.mark.parametrize(
    "text",
    [
        PLANE,
        "\ufeff" + PLANE.replace("\n", "\r\n"),
        PLANE.replace("\n", "\r"),
        PLANE.replace(" ", "\t").lower().rstrip(),
        PLANE.replace("EDGE_SE2 ", "Edge_se2 ", 1).replace(" ", "\xa0"),
        "# a map\n\n" + PLANE.replace("\n", " # FIX 5\n \n  "),
    ],
)
def test_a_round_trip_gives_the_clean_text(read, written, text):
    assert written(read(text)) == PLANE


def test_a_solution_is_saved_in_every_form(read, tmp_path):
    graph, path = read(PLANE), tmp_path / "solved.G2O.gz"
    best = ln.most_probable(graph)
    for values in (best, ln.infer(graph), {graph[name]: best[name] for name in graph}):
        ln.write(graph, path, values=values)
        assert gzip.decompress(path.read_bytes()).startswith(b"VERTEX_SE2 5 ")
        assert_allclose(ln.read(path).start["landmark"], best["landmark"], atol=1e-5)


def test_a_graph_that_grew_keeps_its_ids(read, written):
    graph = read(PLANE)
    graph.add(ln.RelativePose([1, 0, 0], var=0.25), graph["pose"][1], graph.variable("x", ln.SE2()))
    assert written(graph) == PLANE.replace("FIX", "EDGE_SE2 9 10 1 0 0 4 0 0 4 0 4\nFIX")


@pytest.mark.parametrize("space", [ln.SE2(), ln.SE3()])
def test_a_graph_built_by_hand(read, written, space):
    rng, graph, size = np.random.default_rng(1), ln.FactorGraph(), space.dimension
    mark, x = graph.variable("mark", ln.Real(space.axes)), graph.variable("x", space, 3)
    for i in range(3):
        step, cov = space.exp(rng.normal(size=size)), random_information(rng, size)
        graph.add(ln.RelativePose(step, cov=cov), x[i], x[i - 1])
    graph.add(ln.RelativePosition(rng.normal(size=(3, space.axes)), var=0.1), x, mark)
    graph.add(ln.PosePrior(space.identity(), var=2.0), x[1])
    values = {"x": space.exp(rng.normal(size=(3, size))), "mark": rng.normal(size=space.axes)}
    copy = read(written(graph, values=values))
    assert_array_equal(copy.ids["landmark"], [3])
    assert ln.misfit(copy) == pytest.approx(ln.misfit(graph, values), rel=1e-12)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda g, x, p: g.add(ln.Range(1.0, var=1), x[0], p[0]), "Range.* has no edge in g2o"),
        (lambda g, x, p: g.add(ln.PosePrior([0, 0, 0], var=0), x[0]), "variance of 0"),
        (lambda g, x, p: g.add(ln.PosePrior([0, 0, 0], var=1, loss=ln.Huber()), x[0]), "a loss"),
        (lambda g, x, p: g.variable("s", ln.Discrete(2)), "s is in Discrete"),
        (lambda g, x, p: g.variable("y", ln.SE3()), "y is in SE3"),
        (lambda g, x, p: g.variable("y", ln.SE2()), "y has neither"),
        (lambda g, x, p: g.observe(p[0], [1, np.nan]), "observed in part"),
    ],
)
def test_what_cannot_be_written_leaves_the_file(read, tmp_path, change, cause):
    graph = read(PLANE)
    change(graph, graph["pose"], graph["landmark"])
    with pytest.raises(ValueError, match=cause):
        ln.write(graph, tmp_path / "in.g2o")
    assert [path.read_text() for path in tmp_path.iterdir()] == [PLANE]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("VERTEX3 0 1", "unknown tag 'VERTEX3'"),
        (EDGE[:-3], "takes 11 numbers, but the line has 10"),
        (EDGE[:-1] + " 1", "has 12"),
        ("VERTEX_XY", "has 0"),
        *[
            (f"VERTEX_SE2 1 0 {word} 0", "not a number")
            for word in ("x", "nan", "1e999", "1,5", "1_0")
        ],
        *[(f"VERTEX_SE2 {word} 0 0 0", "not an id") for word in ("1.5", "-1", 2**63, "a")],
        ("VERTEX_SE3:QUAT 3 0 0 0 0 0 0 2", "length 2"),
        ("VERTEX_SE2 0 0 0 0", "already given on line 1"),
        ("VERTEX_XY 0 0 0", "a landmark here, but a pose on line 1"),
        ("EDGE_SE2_XY 0 1 0 0 1 0 1", "a landmark here, but a pose on line 3"),
        (f"EDGE_SE2 1 1 {STEP}", "to itself"),
        ("VERTEX_TRACKXYZ 3 0 0 0", "3-D, but line 1 is 2-D"),
        ("FIX", "needs the ids"),
        ("FIX 0 4", "vertex 4"),
        ("FIX 0 1", "vertex 1 needs a VERTEX line"),
        ("EDGE_SE2 0 1 0 0 0 1 2 0 1 0 1\nEDGE_SE2_XY 0 2 0 0 0 1e-9 1", r"definite \(2 in all"),
    ],
)
def test_errors_name_the_line(read, text, cause):
    with pytest.raises(ln.FormatError, match=f"line 4: .*{cause}"):
        read(f"VERTEX_SE2 0 0 0 0\n# a note\n{EDGE}{text}")


def test_missing_parts(read):
    with pytest.raises(ln.FormatError, match="no poses"):
        read("# nothing\n")
    with pytest.raises(ln.FormatError, match="line 1: no PARAMS_SE3OFFSET"):
        read("EDGE_SE3_TRACKXYZ 0 1 0 1 1 1 1 0 0 1 0 1")


def test_repair_changes_only_what_is_indefinite(read, written):
    singular = "EDGE_SE2 0 1 1 0 0 1 1 0 1 0 0\n"
    read(EDGE + singular)
    *kept, last, _ = written(
        read(EDGE + singular + "EDGE_SE2 0 1 1 0 0 1 2 0 1 0 1", repair=True)
    ).splitlines(keepends=True)
    assert kept[-2:] == [EDGE, singular]
    assert_allclose(np.array(last.split()[6:], float), [1.5, 1.5, 0, 1.5, 0, 1], atol=1e-14)


def test_a_loss_resists_a_false_edge(read):
    graph = read(EDGE * 3 + "EDGE_SE2 0 1 30 0 0 4 0 0 9 0 16", loss=ln.Cauchy())
    assert ln.most_probable(graph)["pose"][1, 0] == pytest.approx(1, abs=0.01)


def test_arguments_of_other_formats(read):
    with pytest.raises(ValueError, match="evidence= does not apply"):
        read(EDGE, evidence="a.evid")
    with pytest.raises(ValueError, match="repair= does not apply"):
        ln.read("a.bif", repair=True)


@needs_data
@pytest.mark.parametrize(("name", "error"), [("intel", 22.5021), ("parking-garage", 0.634192)])
def test_public_maps(read, written, name, error):
    graph = ln.read(DATA / f"g2o/{name}.g2o.gz")
    solved = read(written(graph, values=ln.most_probable(graph)))
    assert ln.misfit(solved) == pytest.approx(error, rel=1e-5)


@needs_data
def test_cubicle_needs_repair(read, written):
    with pytest.raises(ln.FormatError, match=r"line 5753: .*5,021 in all"):
        ln.read(DATA / "g2o/cubicle.g2o.gz")
    graph = ln.read(DATA / "g2o/cubicle.g2o.gz", repair=True)
    assert ln.misfit(read(written(graph, values=ln.most_probable(graph)))) < 1373

"""The field's own files, against their published answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lenticulum as ln
from support.codes import decoding_graph, noisy_frames, read_alist
from support.shared import DATA, needs_data

pytestmark = needs_data
PUBLISHED = sorted(path.name.removesuffix(".uai.MAR") for path in DATA.glob("uai/*.MAR"))
NETWORKS = sorted(path for path in DATA.glob("bif/*") if "noisymax" not in path.name)


def read_uai(name):
    (evidence,) = DATA.glob(f"uai/{name}.*evid")
    return ln.read(DATA / f"uai/{name}.uai", evidence=evidence)


def published_marginals(name):
    numbers = iter((DATA / f"uai/{name}.uai.MAR").read_text().split()[2:])
    return [[float(next(numbers)) for _ in range(int(size))] for size in numbers]


@pytest.mark.parametrize("name", PUBLISHED)
def test_uai_marginals_and_partition_functions(name):
    post = ln.infer(read_uai(name))
    assert post.exact
    for variable, probs in enumerate(published_marginals(name)):
        assert_allclose(post[str(variable)].probs, probs, atol=1e-5)
    published = float((DATA / f"uai/{name}.uai.PR").read_text().split()[1])
    assert float(f"{post.log_evidence / np.log(10):.6g}") == pytest.approx(published, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "log10"),
    [("ChestClinic", -0.957464), ("pedigree1", -17.932053), ("relational_3", 376.716566)],
)
def test_uai_dialects(name, log10):
    assert_allclose(
        ln.infer(read_uai(name), exact=True).log_evidence / np.log(10), log10, atol=1e-6
    )


def test_uai_best_assignment():
    best = ln.most_probable(read_uai("Promedas_70"), exact=True)
    assert_allclose(best.log_density / np.log(10), -4.121582, atol=1e-6)


@pytest.mark.parametrize("path", NETWORKS, ids=lambda path: path.name)
def test_bif_networks_survive_writing_and_agree_with_their_own_samples(path, tmp_path):
    g = ln.read(path)
    post = ln.infer(g, exact=True)
    ln.write(g, tmp_path / "copy.bif")
    copy, draws = ln.infer(ln.read(tmp_path / "copy.bif")), post.sample(0, 2000)
    assert_allclose(post.log_evidence, 0, atol=1e-10)
    for name in g:
        assert_allclose(copy[name].probs, post[name].probs, atol=1e-12)
        shares = [(draws[name] == label).mean() for label in g[name].space.labels]
        assert_allclose(shares, post[name].probs, atol=0.06)


def test_flat_tables_list_the_child_slowest():
    dog = ln.infer(ln.read(DATA / "bif/javabayes_dog-problem.bif"))
    assert_allclose(dog["dog_out"].probs[0], 0.01 * (0.15 * 0.99 + 0.85 * 0.97) + 0.99 * 0.39)


def test_noisy_max_is_refused_rather_than_filled_with_zeros():
    with pytest.raises(ln.FormatError, match=r"line \d+: N5 has no row for \(1, 1\).*noisy-MAX"):
        ln.read(DATA / "bif/noisymax_carpo.bif")


@pytest.mark.parametrize(
    ("code", "decibels", "sweeps", "frames", "published"),
    [
        ("WIMAX_288_576", 1.5, 100, 800, 0.116),
        ("WIMAX_288_576", 2.0, 100, 2500, 0.0172),
        ("MACKAY_4000_8000", 1.5, 20, 300, 0.188),
    ],
)
def test_ldpc_frame_error_rates(code, decibels, sweeps, frames, published):
    length, checks = read_alist(DATA / f"ldpc/{code}.alist")
    errors, batch = 0, 100
    for seed in range(frames // batch):
        g, bits = decoding_graph(checks, noisy_frames(batch, length, decibels, seed))
        post = ln.infer(g, schedule=ln.FloodingSchedule(), max_sweeps=sweeps, tol=0)
        errors += (post[bits].p > 0.5).any(axis=1).sum()
    # Three standard errors: ours from the count, and about 10% on the published figure.
    noise = np.hypot(np.sqrt(published / frames), 0.1 * published)
    assert abs(errors / frames - published) < 3 * noise

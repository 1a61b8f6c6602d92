"""Reading and writing, on files made here."""

import gzip
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lenticulum as ln
from support.enumeration import random_case

HEAD = """network pair { property note = "a; {b}"; }
variable A { type discrete [ 2 ] { a0, a1 }; }
variable B { type discrete [ 2 ] { b0, b1 }; }
probability ( A ) { table 0.25, 0.75; }
"""
BIF = HEAD + "probability ( B | A ) {\n (a1) 0.2, 0.8;\n (a0) 0.9, 0.1;\n}\n"
UAI = "BAYES\n2\n2 2\n2\n1 0\n2 0 1\n2\n.25 .75\n4\n.9 .1\n.2 .8\n"


@pytest.fixture
def read(tmp_path):
    def from_text(suffix, text, evidence=None):
        data = text if isinstance(text, bytes) else text.encode()
        (tmp_path / f"m.{suffix}").write_bytes(data)
        (tmp_path / "e").write_text(evidence or "0")
        return ln.read(tmp_path / f"m.{suffix}", evidence=tmp_path / "e")

    return from_text


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("bif", BIF),
        ("bif", HEAD + "probability (B|A) { default .2 .8; ( a0 ) .9 .1; }"),
        ("bif", HEAD + 'probability ("B" "A") { /* flat; } */ table .9 .2 // b0\n .1 .8; }'),
        ("BIF", "\ufeff" + BIF.upper().replace("\n", "\r\n\r\n")),
        ("bif.gz", gzip.compress(BIF.encode())),
        ("uai", UAI),
        ("uai", "\ufeff" + UAI.lower().replace(".1", "1e-1").replace("\n", "\t\r")),
    ],
)
def test_every_spelling_gives_the_same_model(read, suffix, text):
    g = read(suffix, text)
    assert_allclose(ln.infer(g)[list(g)[1]].probs, [0.375, 0.625])


@pytest.mark.parametrize("evidence", ["1 1 0", "1\n1 1 0\n"])
def test_both_forms_of_evidence(read, evidence):
    assert_allclose(ln.infer(read("uai", UAI, evidence))["0"].probs, [0.6, 0.4])


@pytest.mark.parametrize(
    ("suffix", "text", "complaint"),
    [
        ("bif", BIF.replace(" (a1) 0.2, 0.8;\n", ""), r"line 5: B has no row for \(a1\)"),
        ("bif", BIF.replace("(a1)", "(a0)"), "line 7.*twice"),
        ("bif", BIF.replace("(a1)", "(a2)"), "line 6: 'a2' is not a state of A"),
        ("bif", BIF.replace("0.1;", "0.2;"), "line 7.*sums to 1.1"),
        ("bif", BIF.replace("0.8;", "0.8"), "line 6"),
        ("bif", BIF.replace("0.9, 0.1", "0,9, 0,1"), "line 7.*2 numbers"),
        ("bif", BIF.replace("( A ) { table 0.25, 0.75;", "(A|B) { default 1 0;"), "cycle"),
        ("bif", HEAD, "line 3: B has no probability"),
        ("bif", BIF.encode("utf-16"), "UTF-8"),
        ("uai", UAI.replace(".2 ", "-.2 "), "line 11.*'-.2'"),
        ("uai", UAI.replace("2 0 1", "2 0 2"), "line 6.*from 0 to 1"),
        ("uai", UAI[:-4], "line 11.*ends before"),
        ("uai", UAI + "7", "line 12"),
        ("uai.gz", UAI, "cannot be unpacked"),
        ("uai", "MARKOV 2 100000 100000 1 2 0 1 10000000000 1", "more than"),
        ("uai", "MARKOV 2000000000 2", "ends before"),
        ("txt", UAI, "must end in"),
    ],
)
def test_errors_give_the_line_and_the_cause(read, suffix, text, complaint):
    with pytest.raises(ln.FormatError, match=complaint):
        read(suffix, text)


def test_a_tiny_file_cannot_ask_for_a_huge_table(read):
    names = [f"v{i}" for i in range(40)]
    text = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in names)
    with pytest.raises(ln.FormatError, match="entries"):
        read("bif", text + f"probability (v0 | {', '.join(names[1:])}) {{ default 1 0; }}")


JUNK = st.sampled_from(
    [*'(){}[];,|"\n', "", "-1", "0", "1", "3", "nan", "1e999", "/*", "table", "A"]
)


@settings(max_examples=400)
@given(
    st.sampled_from([("bif", BIF), ("uai", UAI)]),
    st.lists(st.tuples(st.integers(0, 999), JUNK | st.text(max_size=3)), min_size=1, max_size=3),
)
def test_a_damaged_file_gives_a_model_or_an_error_with_its_line(sample, edits):
    suffix, words = sample[0], re.findall(r"[\w.]+|\s+|.", sample[1])
    for position, word in edits:
        words[position % len(words)] = word
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"m.{suffix}")
        path.write_text("".join(words), encoding="utf-8")
        try:
            evidence = ln.infer(ln.read(path)).log_evidence
        except ln.FormatError as error:
            complaint = str(error)
        except ln.ContradictionError:
            return
        else:
            assert np.isfinite(evidence) if suffix == "uai" else abs(evidence) < 1e-9
            return
    assert re.search(r"line \d+: ", complaint)


@pytest.mark.parametrize("seed", range(1, 12))
def test_what_is_written_reads_back_as_the_same_distribution(seed, tmp_path):
    case = random_case(seed, zeros=0.02)
    ln.write(case.graph, tmp_path / "m.uai.gz", evidence=tmp_path / "m.evid")
    g = ln.read(tmp_path / "m.uai.gz", evidence=tmp_path / "m.evid")
    if case.log_evidence == -np.inf:
        with pytest.raises(ln.ContradictionError):
            ln.infer(g)
    else:
        assert_allclose(ln.infer(g).log_evidence, case.log_evidence, atol=1e-12)
        assert_allclose(ln.infer(g)["1"].probs, case.marginal(1), atol=1e-12)


def test_names_stay_text_in_bif(tmp_path):
    g, labels = ln.FactorGraph(), ["a, b", "}; //", "(é)", "default", "", "property x;"]
    x = g.variable("my | name {", ln.Discrete(labels), 2)
    g.add(ln.Conditional(np.full(6, 1 / 6)), x[0])
    g.add(ln.Conditional(np.eye(6)[::-1]), x[0], x[1])
    ln.write(g, tmp_path / "m.bif")
    copy = ln.read(tmp_path / "m.bif")
    copy.observe("my | name {[0]", "}; //")
    assert ln.most_probable(copy)["my | name {[1]"] == ""


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda g: g.observe("A", "a0"), "evidence="),
        (lambda g: g.add(ln.Table([1, 2]), g["A"]), r"Table\(A\) does not fit"),
        (lambda g: g.variable("r"), "only Discrete"),
        (lambda g: g.add(ln.Conditional([1]), g.variable('"', ln.Discrete(1))), "cannot hold"),
    ],
)
def test_a_refused_write_leaves_the_file_as_it_was(read, tmp_path, spoil, cause):
    g = read("bif", BIF)
    spoil(g)
    with pytest.raises(ValueError, match=cause):
        ln.write(g, tmp_path / "m.bif")
    assert (tmp_path / "m.bif").read_text() == BIF
    assert len(list(tmp_path.iterdir())) == 2

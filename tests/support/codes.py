"""Low-density parity-check codes as graphs."""

import numpy as np

import lenticulum as ln


def read_alist(path):
    """The length of the code, and its checks as one array of bit numbers for each degree."""
    lines = [line.split() for line in path.read_text().splitlines() if line.strip()[:1].isdigit()]
    length, count = map(int, lines[0])
    checks = [[int(bit) - 1 for bit in line if bit != "0"] for line in lines[-count:]]
    degrees = sorted(set(map(len, checks)))
    return length, [np.array([check for check in checks if len(check) == d]) for d in degrees]


def noisy_frames(frames, length, decibels, seed):
    """Log-likelihood ratios of the zero word, sent at rate 1/2 by BPSK through Gaussian noise."""
    variance = 10 ** (-decibels / 10)
    return 2 * np.random.default_rng(seed).normal(1, variance**0.5, (frames, length)) / variance


def decoding_graph(checks, ratios):
    g = ln.FactorGraph()
    bits = g.variable("bits", ln.Discrete(2), ratios.shape)
    g.add(ln.Table(log=np.stack([ratios, 0 * ratios], axis=-1), batch_dims=2), bits)
    for same_degree in checks:
        g.add(ln.Parity(), *(bits[:, column] for column in same_degree.T))
    return g, bits

"""A series with a flat start as one dense generalised regression. It needs numpy alone."""

import numpy as np


def dense_evidence(y, transition, cov, loading, noise, stationary=None):
    """``stationary`` is the start's covariance, with zero rows where the start is flat."""
    count, size = len(y), len(transition)
    start = np.zeros((size, size)) if stationary is None else stationary
    loading = np.broadcast_to(loading, (count, size))
    powers = [np.eye(size)]
    for _ in range(count - 1):
        powers.append(transition @ powers[-1])
    powers = np.array(powers)
    design = np.einsum("ti,tij->tj", loading, powers)
    total = design @ start @ design.T + noise * np.eye(count)
    strengths, axes = np.linalg.eigh(cov)
    for shock in (axes * np.sqrt(np.maximum(strengths, 0))).T[strengths > 0]:
        lags = np.subtract.outer(np.arange(count), np.arange(1, count))
        effects = np.take_along_axis(loading @ (powers @ shock).T, np.maximum(lags, 0), 1)
        effects *= lags >= 0
        total += effects @ effects.T
    seen = ~np.isnan(y)
    root = np.linalg.cholesky(total[np.ix_(seen, seen)])
    white = np.linalg.solve(root, np.column_stack([design[:, np.diag(start) == 0], y])[seen])
    *pivots, residual = np.abs(np.diag(np.linalg.qr(white, mode="r")))
    logs = np.log(np.diag(root)).sum() + np.log(pivots).sum()
    return -logs - residual**2 / 2 - (seen.sum() - len(pivots)) * np.log(2 * np.pi) / 2

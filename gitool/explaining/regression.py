"""The regression behind the Shapley estimates."""

from __future__ import annotations

import numpy as np

from gitool.contracts import Array


def square_root(prior: Array) -> Array:
    """A matrix whose product with its transpose is the covariance `prior`, which may be singular."""
    variances, axes = np.linalg.eigh(prior)
    return axes * np.sqrt(variances.clip(0))


def fit(design: Array, answers: Array, root: Array, doubt: float = 1) -> Array:
    """Bayesian linear regression, at the level of noise that makes the answers likeliest, times `doubt`.

    `root` is the square root of the coefficients' prior covariance.
    """
    features = design @ root
    variances, axes = np.linalg.eigh(features.T @ features)
    kept = variances > 1e-12 * variances[-1]
    variances, axes = variances[kept], axes[:, kept]
    seen = axes.T @ (features.T @ answers) / np.sqrt(variances)
    unexplained, spare = max(answers @ answers - seen @ seen, 0), len(answers) - len(seen)
    noises = np.mean(variances) * np.logspace(-8, 2, 41)
    spreads = variances + noises[:, None]
    misfits = (seen**2 / spreads).sum(axis=1) + unexplained / noises + np.finfo(float).tiny
    best = np.argmin(len(answers) * np.log(misfits) + np.log(spreads).sum(axis=1) + spare * np.log(noises))
    return root @ (axes @ (seen * np.sqrt(variances) / (variances + max(noises[best] * doubt, noises[0]))))


def kernel_correction(values: Array, shown: Array, weights: Array, gaps: Array, prior: Array) -> Array:
    """What to add to a guess at Shapley values, by KernelSHAP's regression on what it leaves unexplained. It sums to 0.

    `gaps` are the scores of the coalitions `shown`, less those of their complements. The prior fades as they grow in
    number, and with every coalition the corrected values are exact, whatever the guess.
    """
    signs, scale = 2.0 * shown - 1, np.sqrt(weights)
    sums_to_zero = prior - np.outer(prior.sum(axis=0), prior.sum(axis=0)) / prior.sum()
    scarcity = min(2 * len(values) / len(shown), 1) ** 3  # with many pairs to a region, the prior would only add bias
    doubt = unseen_share(shown) * scarcity
    correction = fit(signs * scale[:, None], (gaps - signs @ values) * scale, square_root(sums_to_zero), doubt)
    return correction - correction.mean()  # it is 0 but for rounding


def unseen_share(shown: Array) -> float:
    """The share of all pairs of coalitions that are not among these."""
    return 1 - len(shown) / (2 ** (shown.shape[1] - 1) - 1)

"""A map of a data set by colour: principal components, and k-means clusters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gitool.auditing.fingerprints import colours
from gitool.auditing.survey import Survey
from gitool.contracts import Array

#: Of a larger data set, a random sample of this many frames is mapped.
MAPPED = 3000


@dataclass(frozen=True)
class ColourMap:
    #: The indices of M frames, their (M, 2) places on the first two components, and their (M,) clusters.
    frames: Array
    places: Array
    clusters: Array
    #: The share of the variance along each of the two.
    variance: Array
    #: The index of the frame nearest to the centre of each cluster.
    typical: list[int]


def map_colours(survey: Survey, clusters: int, seed: int) -> ColourMap | None:
    """None if there are too few different frames to map."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    frames = np.sort(np.random.default_rng(seed).permutation(survey.readable)[:MAPPED])
    histograms = np.array(list(map(colours, survey.details("fingerprint", frames)["thumbnail"])))
    if (different := len({row.tobytes() for row in histograms})) < 3:
        return None
    histograms = histograms[:, histograms.any(axis=0)]
    pca = PCA(min(20, different, histograms.shape[1]), svd_solver="randomized", random_state=seed)
    if pca.n_components < 2:
        return None
    places = pca.fit_transform(histograms)
    means = KMeans(min(clusters, different), n_init=3, random_state=seed).fit(places)
    typical = frames[means.transform(places).argmin(axis=0)].tolist()
    return ColourMap(frames, places[:, :2], means.labels_, pca.explained_variance_ratio_[:2], typical)

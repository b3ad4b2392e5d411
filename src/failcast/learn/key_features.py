"""The few features that say most, for the claim that they predict as well as all."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from failcast.analysis.arrays import Floats
from failcast.learn.constants import FOREST, FOREST_ROWS, KEY_FEATURES, REDUNDANT
from failcast.learn.features import column, matrix

_UNKNOWN = -1e9


def key_features(rows: pa.Table, names: Sequence[str], weight: Floats) -> tuple[str, ...]:
    """By a random forest's importance, highest first, passing over those that only repeat a better one."""
    from scipy.stats import rankdata
    from sklearn.ensemble import RandomForestClassifier

    some = np.random.default_rng(0).permutation(len(rows))[:FOREST_ROWS]
    ranks = rankdata(np.nan_to_num(matrix(rows, names)[some], nan=_UNKNOWN), axis=0)
    forest = RandomForestClassifier(**FOREST, random_state=0)
    forest.fit(ranks, column(rows, "failed")[some], sample_weight=weight[some])
    with np.errstate(invalid="ignore", divide="ignore"):
        alike = np.abs(np.atleast_2d(np.corrcoef(ranks, rowvar=False))) >= REDUNDANT
    kept: list[int] = []
    for place in np.argsort(-forest.feature_importances_, kind="stable"):
        if len(kept) < KEY_FEATURES and not alike[place, kept].any():
            kept.append(int(place))
    return tuple(names[place] for place in kept)

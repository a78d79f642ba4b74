"""Observations as the estimator reads them: as states that recur, or as smooth features."""

from collections.abc import Sequence

import numpy as np

from qlearn.logs.reading.columns import Column

_MOST_LEVELS = 40  # of one column that get an input of their own
_MOST_INPUTS = 150
_FIT_ROWS = 20_000
_CLEAR_GAIN = 3  # in log likelihood


def mixed(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing of unsigned 64-bit integers."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def hashes(values: np.ndarray) -> np.ndarray:
    """64 bits for each row of float32 values. Sorting these is far quicker than sorting rows."""
    found = np.zeros(len(values), np.uint64)
    for column in values.T:
        bits = (np.nan_to_num(column, nan=np.inf) + np.float32(0)).view(np.uint32)  # 0 and -0 alike
        found = mixed(found + bits + np.uint64(0x9E3779B97F4A7C15))
    return found


def state_numbers(values: np.ndarray) -> np.ndarray:
    return np.unique(hashes(values), return_inverse=True)[1]


def novelty(states: np.ndarray) -> float:
    """Good and Turing's estimate of how often a further row would be in a new state."""
    return float((np.bincount(states) == 1).sum() / len(states))


def inputs(values: np.ndarray, columns: Sequence[Column], rng: np.random.Generator) -> np.ndarray:
    """Standardised numbers, and an indicator for each common category and each missing value."""
    pieces = [np.zeros(len(values), np.float32)]
    for column, cells in zip(columns, values.T, strict=True):
        missing = np.isnan(cells)
        if column.kind == "category":
            levels, counts = np.unique(cells, return_counts=True)
            pieces += [
                1.5 * (cells == level) for level in levels[np.argsort(-counts)[:_MOST_LEVELS]]
            ]
        elif not missing.all():
            low, high = np.quantile(cells[~missing], [0.001, 0.999])
            clipped = np.clip(cells.astype(float), low, high) if high > low else cells.astype(float)
            centred = np.nan_to_num(clipped - np.nanmean(clipped))
            pieces += [np.clip(centred / (centred.std() or 1), -6, 6)] + [missing] * bool(
                missing.any()
            )
    found = np.stack(pieces, axis=1, dtype=np.float32)
    found = found[:, np.ptp(found, axis=0) > 0]
    found -= found.mean(axis=0)
    if found.shape[1] > _MOST_INPUTS:  # keep the directions in which they vary most
        sample = found[rng.permutation(len(found))[:_FIT_ROWS]]
        found = found @ np.linalg.eigh(sample.T @ sample)[1][:, -_MOST_INPUTS:]
    return found


def random_features(inputs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A constant, the inputs, and `count` rectified random projections of a few inputs each, which
    bend at randomly drawn rows."""
    rows, width = inputs.shape
    if not width:
        return np.ones((rows, 1), np.float32)
    used = rng.random((width, count)).argsort(axis=0) < rng.choice([1, 2, 3, 5, 8], count)
    projected = inputs @ (rng.standard_normal((width, count)) * used).astype(np.float32)
    projected -= projected[rng.integers(rows, size=count), np.arange(count)]
    np.maximum(projected, 0, out=projected)
    projected -= projected.mean(axis=0)
    projected /= np.maximum(projected.std(axis=0), 0.1)
    return np.concatenate([np.ones((rows, 1), np.float32), inputs, projected], axis=1)


def fitted_propensities(
    features: np.ndarray, actions: np.ndarray, count: int, legal: np.ndarray | None
) -> np.ndarray:
    """Each row's probability of each of `count` actions, by multinomial logistic regression."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    barred = np.zeros((len(actions), 1), np.float32) if legal is None else np.float32(-30) * ~legal
    some = slice(None, None, -(-len(actions) // _FIT_ROWS))
    x, taken = features[some], actions[some]
    # Whitened features let the optimiser converge in a few dozen steps.
    spectrum, axes = np.linalg.eigh((x.T @ x).astype(float))
    whitening = (axes / np.sqrt(np.maximum(spectrum, 0) + 10)).astype(np.float32)
    x, every = x @ whitening, np.arange(len(x))

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, count).astype(np.float32)
        logs, plain = log_softmax(x @ weights + barred[some], axis=1), whitening @ weights
        plain[0] = 0  # the constant is not penalised
        errors = np.exp(logs)
        errors[every, taken] -= 1
        penalised = -logs[every, taken].sum(dtype=float) + 2 * np.square(plain).sum()
        return penalised, (x.T @ errors + 4 * whitening.T @ plain).ravel().astype(float)

    start = np.zeros(x.shape[1] * count)
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    weights = whitening @ best.reshape(-1, count).astype(np.float32)
    return np.exp(log_softmax(features @ weights + barred, axis=1))


def worth_in_rows(propensities: np.ndarray, states: np.ndarray, actions: np.ndarray) -> float:
    """How many of a state's own rows the fitted propensities are as good as, by how well the two
    together foretell a row that is left out. Infinite where the counts add nothing."""
    pairs = np.unique(states * propensities.shape[1] + actions, return_inverse=True)[1]
    alike, others = np.bincount(pairs)[pairs] - 1, np.bincount(states)[states] - 1
    fitted = np.maximum(propensities[np.arange(len(states)), actions], 1e-12)
    priors = np.geomspace(0.03, 100, 15)
    gains = [np.log((alike / fitted + prior) / (others + prior)).sum() for prior in priors]
    return float(priors[np.argmax(gains)]) if max(gains) > _CLEAR_GAIN else np.inf


def with_counts(
    propensities: np.ndarray, worth: float, states: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    """Fitted propensities, corrected by each state's own counts. A smooth fit of choices that
    change from state to state would find support for actions that were never taken."""
    if worth == np.inf:
        return propensities
    counts = np.zeros((states.max() + 1, propensities.shape[1]), np.float32)
    np.add.at(counts, (states, actions), 1)
    pooled = counts[states] + worth * propensities
    return pooled / pooled.sum(axis=1, keepdims=True)

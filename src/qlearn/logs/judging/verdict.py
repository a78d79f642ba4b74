"""An estimate of a policy's return, and what it says in plain words."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from qlearn.logs.judging.evidence import MOST_UNSUPPORTED, Value
from qlearn.logs.reading.decisions import Decisions

Verdict = Literal[
    "better than the log", "worse than the log", "not distinguishable", "the log can't tell"
]
_Z = 1.96
_FEWEST_ROWS = 25


@dataclass(frozen=True, repr=False)
class Estimate:
    """What a policy would earn in an episode, from the log's own starts and for its horizon."""

    mean: float
    interval: tuple[float, float]  # 95%
    logged: float  # the mean return of the log's own episodes
    verdict: Verdict
    fitted_q: float
    doubly_robust: float
    unsupported: float  # the share of the policy's decisions that the log has no like of
    horizon: int
    episodes: int  # that it rests on
    cross_fitted: bool = False

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """From the fields, as a run keeps them."""
        return replace(cls(**data), interval=tuple(data["interval"]))

    def as_json(self) -> dict[str, object]:
        """With the keys that the commands print."""
        found = asdict(self) | {"interval": list(self.interval)}
        return {"mean_return": found.pop("mean"), "logged_return": found.pop("logged")} | found

    @property
    def explanation(self) -> str:
        if self.verdict == "the log can't tell":
            why = (
                f"in {self.unsupported:.0%} of its decisions, the policy goes where the data don't"
            )
            few = self.unsupported <= MOST_UNSUPPORTED
            return f"The log can't tell: {'too few of its rewards differ' if few else why}."
        if self.verdict == "not distinguishable":
            return "The policy is not distinguishable from the log."
        return f"The policy is {self.verdict}, by about {abs(self.mean - self.logged):.3g}."

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"{self.mean:.4g} (95% interval {low:.4g} to {high:.4g}; logged {self.logged:.4g}): "
            f"{self.verdict}"
        )


def conclude(
    values: Sequence[Value], data: Decisions, rows: np.ndarray, cross_fitted: bool
) -> Estimate:
    """Pool the values that the folds of `rows` gave."""
    values = values or [Value.unknown(data)]
    means, variances, shares, slacks, corrections, check_variances = np.array(values).T
    fitted, correction, count = means.mean(), corrections.mean(), len(values)
    variance = variances.mean() / count
    if count > 1:  # each fold scored its own policy, and the agent's is yet another
        variance += max(0, means.var(ddof=1) - variances.mean())
    mean, margin = fitted, _Z * math.sqrt(variance) + slacks.mean()
    low, high = mean - margin, mean + margin
    check = _Z * math.sqrt(check_variances.mean() / count)
    if abs(correction) > check + 1e-9 * abs(fitted):  # the check finds the fit wrong
        mean = fitted + correction
        low, high = min(low, mean - max(check, margin)), max(high, mean + max(check, margin))

    returns, horizon = data.returns, data.episodes.horizon
    logged = float(returns.mean())
    verdict: Verdict = "not distinguishable"
    noise = _Z * _standard_error(data)
    if shares.mean() > MOST_UNSUPPORTED or min(len(rows), _events(data)) < _FEWEST_ROWS:
        verdict = "the log can't tell"
        low, high = min(low, returns.min() - noise), max(high, returns.max() + noise)
    elif mean - logged > math.hypot(mean - low, noise) + 1e-9 * abs(logged):
        verdict = "better than the log"
    elif logged - mean > math.hypot(high - mean, noise) + 1e-9 * abs(logged):
        verdict = "worse than the log"
    least, most = possible_returns(data)
    mean, low, high = np.clip([mean, low, high], least, most).tolist()
    return Estimate(
        mean=mean,
        interval=(low, high),
        logged=logged,
        verdict=verdict,
        fitted_q=float(fitted),
        doubly_robust=float(fitted + correction),
        unsupported=float(shares.mean()),
        horizon=len(horizon),
        episodes=len(np.unique(data.episodes.number[rows])),
        cross_fitted=cross_fitted,
    )


def _events(data: Decisions) -> int:
    """How many rewards, or else returns, are other than the commonest."""
    commonest = (
        np.unique(each, return_counts=True)[1].max() for each in (data.reward, data.returns)
    )
    return int(max(len(data) - next(commonest), data.episodes.count - next(commonest)))


def _standard_error(data: Decisions) -> float:
    """Of the logged return. A few long episodes show it by their pieces."""
    count = data.episodes.count
    if count >= 20:
        return float(data.returns.std() / math.sqrt(count))
    pieces = [piece.sum() for piece in np.array_split(data.reward, 20)]
    return float(np.std(pieces) * math.sqrt(20) / count)


def possible_returns(data: Decisions) -> tuple[float, float]:
    """With the rewards that the log has shown, in its horizon."""
    ended, steps = data.episodes.terminated, data.episodes.horizon.sum()
    last, before = data.reward[ended], data.reward[~ended]
    least = (steps - 1) * before.min(initial=0) + min(before.min(initial=0), last.min(initial=0))
    most = (steps - 1) * before.max(initial=0) + max(before.max(initial=0), last.max(initial=0))
    return min(least, data.returns.min()), max(most, data.returns.max())

"""An estimate of a policy's return, and what it says in plain words."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from qlearn.logs.judging import folds
from qlearn.logs.judging.evidence import Evidence
from qlearn.logs.judging.fqe import Value
from qlearn.logs.reading.decisions import Decisions
from qlearn.pages.numbers import number

CANT_TELL, ALIKE = "the log can't tell", "not distinguishable"
MOST_UNSUPPORTED = 0.15  # the share of a policy's decisions, beyond which the log can't tell
_FEWEST_EVENTS = 25


@dataclass(frozen=True, repr=False)
class Estimate:
    """What a policy would earn in an episode, from the log's own starts and for its horizon."""

    mean: float
    interval: tuple[float, float]  # 95%
    logged: float  # what the log's own decisions earn
    gain: float  # over what it is set `against`
    gain_interval: tuple[float, float]
    verdict: str
    fitted_q: float  # the mean, before the check on the log's own policy
    doubly_robust: float  # and after it
    unsupported: float  # the share of the policy's decisions that the log has no like of
    horizon: int
    episodes: int  # that it rests on
    cross_fitted: bool = False
    against: str = "the log"
    units: str = "reward per episode"
    robustness: float = 0  # the strength of an unrecorded cause that would undo the verdict
    obstacle: str = "too little of the log bears on the policy"  # if it can't tell
    doubts: Sequence[str] = ()  # the other answer, where the data can't settle how to read a column

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """From the fields, as a run keeps them. Earlier runs kept no gain."""
        lead = [each - data["logged"] for each in (data["mean"], *data["interval"])]
        given: dict[str, Any] = {"gain": lead[0], "gain_interval": lead[1:]} | data
        given |= {key: tuple(x) for key, x in given.items() if isinstance(x, list)}
        return cls(**given)

    def as_json(self) -> dict[str, object]:
        """With the keys that the commands print."""
        found = asdict(self)
        return {"mean_return": found.pop("mean"), "logged_return": found.pop("logged")} | found

    @property
    def finding(self) -> str:
        if self.verdict == CANT_TELL:
            return f"the log can't tell: {self.obstacle}"
        low, high = (number(each, 3) for each in self.gain_interval)
        verdict = f"{ALIKE} from {self.against}" if self.verdict == ALIKE else self.verdict
        gain = f"{number(self.gain, 3)} in {self.units} (95% interval {low} to {high})"
        return f"the policy is {verdict}, with a gain of {gain}"

    @property
    def explanation(self) -> str:
        return " ".join([f"T{self.finding[1:]}.", *self.doubts])

    @property
    def sensitivity(self) -> str | None:
        if not self.robustness:
            return None
        return (
            f"To undo this verdict, something that the log doesn't record would have to explain "
            f"about {number(100 * self.robustness, 2)}% of what the log leaves unexplained, both "
            "in which action was taken and in what came of it."
        )

    def __repr__(self) -> str:
        low, high = self.interval
        first = f"{self.mean:.4g} (95% interval {low:.4g} to {high:.4g}; logged {self.logged:.4g})"
        return ". ".join([f"{first}: {self.verdict}", " ".join(self.doubts)]).removesuffix(". ")


def conclude(evidence: Evidence, value: Value, other: Value, against: str, lead: float) -> Estimate:
    """Intervals are stretched on one side by the `lead` that the policy may have over `value`."""
    data, logged = evidence.data, evidence.logged
    gain = value.over(other)
    margin, gain_margin = _margin(value), _margin(gain)
    verdict, obstacle = ALIKE, _obstacle(evidence, gain)
    sides, stretch = np.array([-1, 1]), np.array([min(lead, 0), max(lead, 0)])
    low, high = value.mean + sides * margin + stretch
    gains = gain.mean + sides * gain_margin + stretch
    robustness, clear = 0.0, max(gains[0], -gains[1]) - 1e-9 * abs(logged.mean)
    if obstacle:
        verdict = CANT_TELL
        low, high = min(low, data.returns.min()), max(high, data.returns.max())
    elif clear > 0:
        verdict = f"{'better' if gain.mean > 0 else 'worse'} than {against}"
        # The robustness value of Cinelli and Hazlett, from the bound in units of one row's noise.
        noise = (gain.error**2 * len(evidence.rows)) / clear**2
        robustness = 2 / (1 + math.sqrt(1 + 4 * noise))
    least, most = possible_returns(evidence)
    mean, low, high = np.clip([value.mean, low, high], least, most).tolist()
    # No gain is wider than the returns that are possible allow.
    room = min(_margin(other), most - least)
    gains = np.clip(gains, least - other.mean - room, most - other.mean + room).tolist()
    return Estimate(
        mean=mean,
        interval=(low, high),
        logged=logged.mean if data.episodes.is_censored else float(data.returns.mean()),
        gain=mean - other.mean,
        gain_interval=(low - other.mean, high - other.mean) if obstacle else tuple(gains),
        verdict=verdict,
        fitted_q=value.mean - evidence.misfit,
        doubly_robust=value.mean,
        unsupported=gain.unsupported,
        horizon=len(evidence.horizon),
        episodes=int((evidence.step == 0).sum()),
        against=against,
        units=_units(data),
        robustness=robustness,
        obstacle=obstacle,
    )


def _margin(value: Value) -> float:
    """Where a few parts of the log make most of the variance, that is itself unsure."""
    shares = np.square(value.influence / (value.error or 1))
    freedom = 3 / max(shares @ shares, 1e-9)
    return float(stdtrit(freedom, 0.975) * value.error + value.slack)


def _obstacle(evidence: Evidence, gain: Value) -> str:
    data = evidence.data
    rows = data.reward[: folds.MOST_ROWS * 10], data.returns
    events = (len(x) - np.unique(x, return_counts=True)[1].max() for x in rows)
    if gain.slack == np.inf:
        return "the fit of the policy's values fails, as it may where the policy leaves the data"
    if gain.unsupported > MOST_UNSUPPORTED:
        return f"in {gain.unsupported:.0%} of its decisions, the policy goes where the data don't"
    if max(events) < _FEWEST_EVENTS:
        return "too few of its rewards differ"
    # Over many steps a fit's small faults add up, and its interval can't show them all.
    unsure = _margin(gain) > max(abs(gain.mean) / 3, data.returns.std() / 2)
    if unsure and evidence.moved and not evidence.repeating:
        return "the policy leads to states that the log shows too little of"
    return ""


def _units(data: Decisions) -> str:
    whose = data.roles.episode[0] if len(data.roles.episode) == 1 else "episode"
    whose = re.sub(r"(?i)[\W_](id|no|number|key)$|(?-i:I[dD])$", "", whose)
    whose = "episode" if whose.lower() in ("", "id") else whose
    alone = data.episodes.count == len(data) and not data.roles.episode
    what = data.roles.reward[0] + " less costs" * bool(data.cost)
    return f"{what} per {'decision' if alone else whose}"


def possible_returns(evidence: Evidence) -> tuple[float, float]:
    """With the rewards that the log has shown, in its horizon."""
    data, steps = evidence.data, evidence.horizon.sum()
    ended = data.episodes.terminated
    last, before = data.reward[ended], data.reward[~ended]
    least = (steps - 1) * before.min(initial=0) + min(before.min(initial=0), last.min(initial=0))
    most = (steps - 1) * before.max(initial=0) + max(before.max(initial=0), last.max(initial=0))
    return min(least, data.returns.min()), max(most, data.returns.max())

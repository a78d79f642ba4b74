"""Made-up business logs whose truth is known, each with some of the habits of real exports.

python benchmarks/logs/business.py 0 40                  # the firms 0 to 39
python benchmarks/logs/business.py 0 10 records=monthly  # with one trait fixed

A firm draws its traits, its size and its effects from its number. Staff never choose by anything
that the log lacks. For each firm, the learned policy and one fixed action are estimated, and held
against the truth.
"""

import sys
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

import qlearn

ACTIONS = np.array(["nothing", "email", "discount", "visit"])
TRAITS = {
    "records": ["single", "single", "repeat", "monthly", "cancelling", "habit"],
    "effect": ["none", "constant", "rule", "smooth"],
    "staff": ["coin", "rare", "by value", "by store", "by season"],
    "reward": ["normal", "sparse", "heavy"],
    "export": ["clean", "clean", "wide", "joined", "gaps", "late zeros"],
}
MONTHS = 10


@dataclass(frozen=True)
class Firm:
    number: int
    traits: dict[str, str]

    @classmethod
    def of(cls, number: int, **fixed: str) -> "Firm":
        rng = np.random.default_rng([1, number])
        return cls(number, {name: str(rng.choice(each)) for name, each in TRAITS.items()} | fixed)

    def has(self, *values: str) -> bool:
        return bool(set(values) & set(self.traits.values()))

    @property
    def months(self) -> int:
        return 1 if self.has("single") else MONTHS

    def staff(self, rows: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        """The logged choices."""
        lean = {
            "coin": 0.0,
            "rare": -1.6,
            "by value": 1.3 * np.tanh(np.log(rows.spend.to_numpy()) - 4),
            "by store": 1.2 * np.sin(rows.store.str[1:].astype(int).to_numpy()),
            "by season": 1.2 * np.cos(rows.date.dt.month.to_numpy() / 2),
        }[self.traits["staff"]]
        liking = np.outer(lean * np.ones(len(rows)), [0, 0.6, 1, 1.2])
        return ACTIONS[(liking + rng.gumbel(size=liking.shape)).argmax(axis=1)]

    def effects(self, people: pd.DataFrame) -> np.ndarray:
        """What each action adds to the month's margin."""
        tenure, size = people.tenure.to_numpy(), np.log(people.spend.to_numpy()) - 4
        online, zero = (people.channel == "web").to_numpy(), np.zeros(len(people))
        found = {
            "none": [zero] * 4,
            "constant": [zero, zero + 1.5, zero - 1, zero + 0.5],
            "rule": [zero, 3 * online - 1.5, 4 * (~online & (tenure < 24)) - 2, zero - 1],
            "smooth": [zero, (tenure - 30) / 12, -1.5 * size, 1.5 * size + online - 1],
        }[self.traits["effect"]]
        return np.stack(found, axis=1)

    def run(self, policy, customers: int, seed: int) -> pd.DataFrame:
        """`policy` takes a month's rows, and is the staff's if None. `expected` is the margin
        before its noise."""
        rng, choosing = (np.random.default_rng([each, self.number, seed]) for each in (2, 3))
        people = pd.DataFrame({"account": np.arange(customers)}).assign(
            tenure=rng.integers(1, 60, customers),
            spend=rng.lognormal(4, 0.8, customers).round(2),
            channel=rng.choice(["web", "shop", "phone"], customers, p=[0.5, 0.3, 0.2]),
            store=[f"s{each}" for each in rng.integers(12, size=customers)],
        )
        for i in range(25 * self.has("wide")):
            people[f"field{i}"] = rng.normal(size=customers).round(1)
        level = (
            12
            + 3 * np.tanh(np.log(people.spend) - 4)
            + 2 * np.sin(people.store.str[1:].astype(int))
        )
        level += rng.normal(0, 2, customers)  # which no column shows
        effects, every = self.effects(people), np.arange(customers)
        people["tenure"] = people.tenure.mask(self.has("gaps") & (rng.random(customers) < 0.1))
        began = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(360, size=customers), "D")
        past = {"previous_action": np.full(customers, None), "previous_reward": np.nan}
        staying, months = np.ones(customers, bool), []
        for month in range(self.months):
            rows = people.assign(date=began + pd.Timedelta(days=30 * month), step=month, **past)
            action = self.staff(rows, choosing) if policy is None else np.asarray(policy(rows))
            code = (action[:, None] == ACTIONS).argmax(axis=1)
            expected = level + effects[every, code] + 2 * np.cos(rows.date.dt.month / 2)
            matters = not self.has("none")
            if self.has("habit") and matters:  # a discount borrows from the next month
                expected += 2.5 * (code == 2) - 4 * (past["previous_action"] == "discount")
            margin = {
                "normal": expected + rng.normal(0, 3, customers),
                "sparse": expected * (rng.random(customers) < 0.6) / 0.6,
                "heavy": expected + 2 * rng.standard_t(2.5, customers),
            }[self.traits["reward"]].round(2)
            risk = 0.08 - 0.05 * (code == 3) * matters
            cancelled = self.has("cancelling") & (rng.random(customers) < risk)
            months.append(
                rows.assign(action=action, expected=expected, margin=margin, cancelled=cancelled)[
                    staying
                ]
            )
            staying &= ~cancelled
            past = {"previous_action": action, "previous_reward": margin}
        return pd.concat(months, ignore_index=True)

    def worth(self, policy) -> float:
        """Of a customer's months, or of one row where each stands alone."""
        customers = 40_000 // self.months * (4 if self.has("cancelling") else 1)
        total = self.run(policy, customers, seed=1).expected.sum() / customers
        return total / self.months if self.has("repeat") else total

    def dataset(self) -> qlearn.Dataset:
        rows = int(np.random.default_rng([4, self.number]).choice([3000, 8000, 20_000]))
        log = self.run(None, rows // self.months, seed=0)
        log = log.drop(columns=["expected", "step", "previous_action", "previous_reward"])
        roles = {"episode": "account", "time": "date"}
        if self.has("single", "repeat"):
            roles = {"group": "account"} if self.has("repeat") else {"ignore": "account"}
        if self.has("joined"):
            log = log.loc[log.index.repeat(1 + log.account % 3)]
        if self.has("late zeros") and self.has("single"):
            log.loc[log.date > "2023-12-20", "margin"] = 0
        roles |= {"terminated": "cancelled"} if self.has("cancelling") else {}
        log = log if self.has("cancelling") else log.drop(columns="cancelled")
        return qlearn.Dataset(log, action="action", reward="margin", **roles)


def trial(firm: Firm) -> tuple[Counter, str]:
    def always(action):
        return lambda rows: np.full(len(rows), action)

    fixed = {str(action): firm.worth(always(action)) for action in ACTIONS}
    logged, began = firm.worth(None), time.process_time()
    data, action = firm.dataset(), str(ACTIONS[firm.number % len(ACTIONS)])
    agent = qlearn.train(data, seed=firm.number, quiet=True)
    found = {action: qlearn.estimate(action, data), "learned": qlearn.estimate(agent, data)}
    seconds, truths = time.process_time() - began, fixed | {"learned": firm.worth(agent.act)}
    counts, words = Counter(), [f"{seconds:.0f} s, {len(data)} rows, {agent.settings.learn_from}"]
    for name, each in found.items():
        gain, (low, high) = truths[name] - logged, each.gain_interval
        missed = not low - 1e-3 * logged <= gain <= high + 1e-3 * logged
        false = each.verdict == ("better" if gain <= 1e-9 else "worse") + " than the log"
        counts.update(estimates=1, missed=int(missed), false=int(false))
        words.append(
            f"{name} gains {gain:.2f}, said {low:.2f} to {high:.2f}"
            + " MISSED" * missed
            + " FALSE" * false
        )
    if not firm.has("none"):
        best = max(fixed.values()) - logged
        counts.update(could_gain=1, found=int(found["learned"].verdict == "better than the log"))
        counts.update(matched=int(truths["learned"] - logged >= 0.85 * best))
        words.append(f"best fixed {best:.2f}")
    return counts, "; ".join(words)


def main() -> None:
    first, last, *fixed = sys.argv[1:]
    total = Counter()
    for number in range(int(first), int(last)):
        firm = Firm.of(number, **dict(word.split("=") for word in fixed))
        counts, text = trial(firm)
        total += counts
        print(number, ", ".join(firm.traits.values()), "|", text, flush=True)
    print(f"Of {total['estimates']} intervals, {total['missed']} miss the true gain")
    print(f"{total['false']} verdicts are false")
    print(
        f"Of {total['could_gain']} policies that could gain, {total['found']} are found better "
        f"than the log, and {total['matched']} gain at least 85% of what the best fixed action does"
    )


if __name__ == "__main__":
    main()

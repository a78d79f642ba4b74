"""The features in which a policy's values are fitted, where states can't be counted."""

from functools import cached_property

import numpy as np

from qlearn.logs.judging import models
from qlearn.logs.judging.states import TELLS, States
from qlearn.logs.reading.statistics import distinct, standardised, thinned

_MOST, _MOST_STEPS = 300, 128
_BENT = 6  # the number of columns whose features also bend, and multiply each other


class Features:
    def __init__(self, states: States) -> None:
        self._states = states

    def of(self, policy: np.ndarray, rows: float, by_step: bool = True) -> np.ndarray:
        """As many as so many rows can fit. Unless `by_step`, the step counts only if it tells."""
        states, taken = self._states, (self._states.here, self._states.action)
        found = [(policy * states.rewards).sum(axis=1)]
        past = {column.name: column for column in states.relevant if column.past}
        if past.keys() - {"step"}:
            # Under the policy, the action before was its own too.
            ratios = policy[taken] / states.behaviour[taken].clip(min=1e-3)
            found.append(states.so_far(1 - np.minimum(ratios, 1), 0))
            # Rewards above their predictions show something of the customer that no column does.
            # What actions caused must not pass for that, or the fit would count it twice.
            surprises = states.reward - states.usual_rewards[taken]
            found += [states.so_far(surprises, decay) for decay in (0.85, 0)]
            found.append((policy * states.usual_rewards).sum(axis=1))
        found += [x for x in policy.T[np.argsort(-policy.std(axis=0))[:8]] if x.std() > 0.1]
        if "step" in past and (by_step or states.telling[past["step"]] < TELLS):
            steps = states.cells[past["step"]] // (1 + states.step.max() // _MOST_STEPS)
            found += [steps == each for each in range(int(steps.max()))]
        found = [each for each in (*map(standardised, found), *self._basis) if each.any()]
        found = [np.ones(len(policy), np.float32), *found]
        return np.stack(found[: int(np.clip(rows / 8, 1, _MOST))], axis=1)

    @cached_property
    def outlook(self) -> np.ndarray:
        """Predictions that sum up each observation: its reward, ending and later rewards."""
        states = self._states
        found = [states.rewards, states.hazard]
        if states.moved:
            # A record that is cut off is taken to go on at the mean reward.
            rest = states.reward.mean() / max(states.ended.mean(), 0.1)
            paid = states.reward + 0.9 * rest * ~(states.ended | states.goes_on)
            later = paid + states.onward(paid, 0.9)
            found.append(models.means(states, states.inputs(states.present), later))
        return np.column_stack([standardised(each.mean(axis=1)) for each in found])

    @cached_property
    def _basis(self) -> list[np.ndarray]:
        """Features of the observations, of which the first matter most."""
        from sklearn.tree import DecisionTreeRegressor

        states, outlook = self._states, self.outlook
        inputs = states.inputs([c for c in states.relevant if not (c.past and c.name == "step")])
        some = thinned(len(inputs), 4000)
        tree = DecisionTreeRegressor(max_leaf_nodes=32, min_samples_leaf=0.01, random_state=0)
        tree.set_params(min_impurity_decrease=1e-4).fit(inputs[some], outlook[some].round(4))
        order = np.argsort(-(importance := tree.feature_importances_), kind="stable")[: _MOST // 3]
        found = list(inputs.T[order])
        if states.sequential:
            ranks = [_ranks(inputs[:, i]) for i in order[:_BENT] if states.moved or importance[i]]
            ranks = [x for x in ranks if distinct(x[:1000]) > 2]
            found = [*outlook.T, *found, *(np.maximum(x, 0) for x in ranks)]
        if states.moved:
            found += [x * y for i, x in enumerate(ranks) for y in ranks[:i]]
            bent, leaf = [_ranks(outlook[:, 2]), *ranks], tree.apply(inputs)
            found += [np.maximum(x - edge, 0) for edge in (-0.5, 0.5, -0.85, 0.85) for x in bent]
            found += [leaf == each for each in np.unique(leaf)[:-1]]
        return [standardised(each) for each in found]


def _ranks(cells: np.ndarray) -> np.ndarray:
    """From -1 to 1."""
    ordered = np.sort(cells)
    return (ordered.searchsorted(cells) + ordered.searchsorted(cells, "right")) / len(cells) - 1

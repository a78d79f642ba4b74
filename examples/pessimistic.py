"""Gaskett's beta-pessimistic Q-learning, as a target of your own. It plans as if one step in twenty
took the worst action, and so it keeps away from the cliff's edge."""

import math

import qlearn


def pessimistic(step):
    best, worst = -math.inf, math.inf
    for value in step.next_values:  # minus infinity where an action is illegal
        best = max(best, value)
        worst = min(worst, value if value > -math.inf else math.inf)
    return step.reward + step.discount * (0.95 * best + 0.05 * worst)


if __name__ == "__main__":
    agent = qlearn.train("CliffWalking-v1", target=pessimistic, steps=200_000)
    print("The greedy path takes", agent.evaluate(1).lengths[0], "steps; the shortest takes 13.")

"""Gaskett's beta-pessimistic Q-learning, as a target of your own. It plans as if one step in twenty
took the worst action, and so it keeps away from the cliff's edge."""

import qlearn


def pessimistic(step):
    best = worst = step.next_values[step.next_action]
    for value in step.next_values:  # minus infinity where an action is illegal
        best, worst = max(best, value), min(worst, value if value > -1e300 else worst)
    return step.reward + step.discount * (0.95 * best + 0.05 * worst)


if __name__ == "__main__":
    agent = qlearn.train("CliffWalking-v1", target=pessimistic, steps=200_000)
    print("The greedy path takes", agent.evaluate(1).lengths[0], "steps; the shortest takes 13.")

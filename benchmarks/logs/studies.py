"""Real studies from the causaldata package, and one-step logs beside EconML's DRPolicyForest.

python benchmarks/logs/studies.py real     # needs causaldata
python benchmarks/logs/studies.py forest   # needs econml
"""

import sys
import time
from functools import partial

import business
import numpy as np
import pandas as pd

import qlearn

NHEFS = "sex race age education smokeintensity smokeyrs exercise active wt71".split()  # noqa: SIM905


def real() -> None:
    from causaldata import nhefs_complete, nsw_mixtape, thornton_hiv

    nsw, nhefs, hiv = (x.load_pandas().data for x in (nsw_mixtape, nhefs_complete, thornton_hiv))
    for name, log, action, reward in [
        ("NSW", nsw.drop(columns="data_id"), "treat", "re78"),
        ("NHEFS", nhefs[[*NHEFS, "qsmk", "wt82_71"]], "qsmk", "wt82_71"),
        ("Thornton", hiv.dropna(subset=["any", "got"]), "any", "got"),
    ]:
        data = qlearn.Dataset(log, action=action, reward=reward)
        agent, means = qlearn.train(data, quiet=True), log.groupby(action)[reward].mean()
        print(
            f"{name}: the plain difference is {means[1] - means[0]:.4g}", *data.warnings, sep="\n"
        )
        print(" Treating all:", qlearn.estimate(1, data, against=0).explanation)
        for fixed in data.actions:
            print(" Learned:", qlearn.estimate(agent, data, against=fixed).finding)


def forest() -> None:
    from econml.policy import DRPolicyForest

    inputs = ["tenure", "spend", "channel", "store"]

    def predicted(peer: DRPolicyForest, rows: pd.DataFrame) -> np.ndarray:
        return np.sort(business.ACTIONS)[peer.predict(pd.get_dummies(rows[inputs], dtype=float))]

    for number, effect in enumerate(["constant", "rule", "smooth"], 100):
        firm = business.Firm.of(number, records="single", effect=effect, export="clean")
        log = firm.run(None, 10_000, seed=0)
        numbers = pd.get_dummies(log[inputs], dtype=float)

        began = time.process_time()
        peer = DRPolicyForest(random_state=0, n_jobs=1).fit(log.margin, log.action, X=numbers)
        middle = time.process_time()
        data = qlearn.Dataset(log[[*inputs, "action", "margin"]], action="action", reward="margin")
        agent = qlearn.train(data, quiet=True)
        end, logged = time.process_time(), firm.worth(None)
        theirs = partial(predicted, peer)
        print(
            f"{effect:8} EconML gains {firm.worth(theirs) - logged:.3f} in {middle - began:.1f} s; "
            f"qlearn {firm.worth(agent.act) - logged:.3f} in {end - middle:.1f} s, "
            f"from {agent.settings.learn_from}",
            flush=True,
        )


if __name__ == "__main__":
    {"real": real, "forest": forest}[sys.argv[1]]()

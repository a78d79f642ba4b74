"""The uniform policy's click rate, estimated from another policy's log, beside the measured one.

The obp wheel has a sample of the Open Bandit Dataset (Saito et al., 2020; ZOZO, Inc.):

    pip download --no-deps obp==0.4.1
    python benchmarks/logs/open_bandit.py obp-0.4.1-py3-none-any.whl
"""

import sys
import tempfile
import zipfile

from scipy.stats import binomtest

import qlearn

ROLES = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
OBSERVATION = ["position", *(f"user_feature_{i}" for i in range(4))]

with zipfile.ZipFile(sys.argv[1]) as wheel, tempfile.TemporaryDirectory() as folder:
    for campaign in ("all", "men", "women"):
        for observation in (OBSERVATION, None):
            other, uniform = (
                qlearn.Dataset(
                    wheel.extract(f"obp/dataset/obd/{policy}/{campaign}/{campaign}.csv", folder),
                    observation=observation,
                    **ROLES,
                )
                for policy in ("bts", "random")
            )
            shares = dict.fromkeys(uniform.actions, 1 / len(uniform.actions))
            found = qlearn.estimate(lambda row, shares=shares: shares, other)
            low, high = binomtest(int(uniform.reward.sum()), len(uniform)).proportion_ci()
            agree = low <= found.interval[1] and found.interval[0] <= high
            print(
                f"{campaign:5} {len(other.columns):2} columns: estimated {found}\n"
                f"      measured {uniform.reward.mean():.4f} ({low:.4f} to {high:.4f}); "
                f"{'they agree' if agree else 'THEY DISAGREE'}"
            )

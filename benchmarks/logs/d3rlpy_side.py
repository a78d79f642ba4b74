"""d3rlpy's side of peer.py, which runs this in an environment that has d3rlpy."""

import json
import sys
import time

import d3rlpy
import numpy as np
import torch
from d3rlpy.logging import NoopAdapterFactory
from d3rlpy.ope import DiscreteFQE, FQEConfig

QUIET = {"logger_adapter": NoopAdapterFactory(), "show_progress": False}


def rate(algorithm, data, updates):
    algorithm.fit(data, n_steps=20, n_steps_per_epoch=20, **QUIET)
    began = time.process_time()
    algorithm.fit(data, n_steps=updates, n_steps_per_epoch=updates, **QUIET)
    return updates / (time.process_time() - began)


folder, updates = sys.argv[1], int(sys.argv[2])
torch.set_num_threads(1)
d3rlpy.seed(0)
log = np.load(f"{folder}/log.npz")
data = d3rlpy.dataset.MDPDataset(**log, action_space=d3rlpy.ActionSpace.DISCRETE)
cql = d3rlpy.algos.DiscreteCQLConfig().create()
rates = {"defaults": rate(cql, data, updates)}
layers = [each.detach().numpy() for each in cql.impl.q_function[0].parameters()]
np.savez(f"{folder}/weights.npz", *layers)
if horizon := int(sys.argv[3]):
    small = d3rlpy.models.VectorEncoderFactory([64, 64])
    config = d3rlpy.algos.DiscreteCQLConfig(batch_size=128, encoder_factory=small)
    rates["64x64"] = rate(config.create(), data, 500)
    # Each copy of the target network is one Bellman backup, so with no discount these many
    # updates estimate the return over the horizon.
    fqe = DiscreteFQE(algo=cql, config=FQEConfig(gamma=1.0))
    rates["fqe updates"] = horizon * fqe.config.target_update_interval
    rates["fqe"] = rate(fqe, data, rates["fqe updates"])
    starts = np.stack([episode.observations[0] for episode in data.episodes])
    rates["estimate"] = float(fqe.predict_value(starts, cql.predict(starts)).mean())
with open(f"{folder}/rates.json", "w") as file:
    json.dump(rates, file)

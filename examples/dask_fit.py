"""Fit a logistic regression to data that is spread over a Dask cluster.

Each worker makes its own shards, as it would read its own files. To use several machines, give
`Client` the address of their scheduler in place of the local cluster.
"""

import numpy as np
from distributed import Client, LocalCluster

import pyautograd as torch
from pyautograd.dask import sum_over_shards
from pyautograd.nn.functional import binary_cross_entropy_with_logits

TRUTH = np.array([1.5, -2.0, 0.5])
SHARDS, ROWS = 6, 5000


def load_shard(number):
    rng = np.random.default_rng(number)
    features = rng.normal(size=(ROWS, len(TRUTH)))
    labels = rng.random(ROWS) < 1 / (1 + np.exp(-features @ TRUTH))
    return torch.from_numpy(features), torch.from_numpy(labels).double()


def shard_loss(weights, shard):
    features, labels = shard
    return binary_cross_entropy_with_logits(features @ weights, labels, reduction="sum")


def fit(shards):
    weights = torch.zeros(len(TRUTH), dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        loss = sum_over_shards(shard_loss, weights, shards) / (SHARDS * ROWS)
        loss.backward()
        return loss

    optimiser.step(closure)
    return weights.detach().numpy()


def main():
    cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        estimates = fit(client.map(load_shard, range(SHARDS)))
    print("truth:    ", TRUTH)
    print("estimates:", estimates.round(5))


if __name__ == "__main__":
    main()

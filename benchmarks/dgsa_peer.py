"""Run pyDGSA for dgsa.py, in an environment of its own: python dgsa_peer.py IN.npz OUT.npz"""

import sys
import time

import numpy as np
from pyDGSA.dgsa import dgsa, dgsa_interactions

case = np.load(sys.argv[1])
x, labels = case["x"], case["labels"]
names = [str(i) for i in range(x.shape[1])]
options = {"parameter_names": names, "n_boots": int(case["resamples"]), "progress": False}
np.random.seed(int(case["seed"]))  # noqa: NPY002 - pyDGSA takes no seed
start = time.perf_counter()
table = (dgsa_interactions if case["pairs"] else dgsa)(x, labels, **options)
seconds = time.perf_counter() - start
rows = [f"{a} | {b}" for a in names for b in names if a != b] if case["pairs"] else names
np.savez(sys.argv[2], sensitivity=table.loc[rows].to_numpy(dtype=float).ravel(), seconds=seconds)

"""Write the Utsira ensemble that the forecast benchmarks read: python utsira_ensemble.py OUT.npz [MEMBERS]"""

import sys

import numpy as np
from sites import utsira, without_maps

if __name__ == "__main__":
    study = utsira(members=int(sys.argv[2]) if sys.argv[2:] else 12_000)
    runs = without_maps(study).open()
    d = runs["well_saturation"].values.reshape(runs.sizes["member"], -1)
    np.savez(sys.argv[1], d=d, h=runs["leaked"].values, years=runs["time"].values)

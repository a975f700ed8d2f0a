"""What the tests of tables share."""

import numpy as np
from course_studies import read_study_tables

X = np.random.default_rng(0).uniform(1, 2, 24).round(3)


def load(folder, **settings):
    return read_study_tables(settings, folder)


def quantities(frame):
    return list(frame.columns.unique("quantity"))

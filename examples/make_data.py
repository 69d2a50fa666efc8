"""Write data.csv: 200 Gaussian observations whose concentration matrix is that of Table 1."""

from pathlib import Path

import numpy as np

from ggmstudy.components.models.generators import generate_table1

OBSERVATION_COUNT = 200

covariance = np.linalg.inv(generate_table1())
p = len(covariance)
data = np.random.default_rng(0).multivariate_normal(np.zeros(p), covariance, OBSERVATION_COUNT)
header = ",".join(f"x{number}" for number in range(1, p + 1))
output_path = Path(__file__).with_name("data.csv")
np.savetxt(output_path, data, fmt="%.3f", delimiter=",", header=header, comments="")

import numpy as np

from ggmstudy.reporting.chapters.matched_error import build_section
from ggmstudy.reporting.results import Results
from helpers import make_config, simulate_study, write_plugin


def test_liberal_copy_gains_no_power_at_matched_error(study_directory):
    plugin = write_plugin("def f(sample):\n    return sample.p_values / 3", name="liberal")
    alphas = np.geomspace(0.0003, 0.3, 25).round(6).tolist()
    config = make_config(2000, n=40, alpha=alphas, procedures=["simultaneous", "liberal"])
    simulate_study(config | plugin)
    table, _ = build_section(Results(("e",))).items
    sensitivity = table.data.pivot_table(values="estimate", index="achieved", columns="method")
    assert sensitivity.shape == (3, 2)
    np.testing.assert_allclose(sensitivity.iloc[:, 0], sensitivity["liberal"], atol=0.005)
    assert sensitivity.columns[0] != "liberal"

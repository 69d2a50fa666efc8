"""An unseeded generator is refused even if its draws almost never affect the output."""

import pytest

from ggmstudy import StudyError
from helpers import make_config, needs_r, run_command, simulate_study, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")

TEMPLATE = """import copy, pickle, random, tempfile, uuid
{preamble}
def f(sample):
    value = {expression}
    return sample.p_values < 0.1 + 1e-15 * value
"""


def write_procedure(expression, preamble=""):
    return write_plugin(TEMPLATE.format(expression=expression, preamble=preamble))


@pytest.mark.parametrize(
    ("expression", "preamble"),
    [
        ("np.random.default_rng().random()", ""),
        ("np.random.default_rng().integers(2, dtype='int32')", ""),
        ("np.random.default_rng().spawn(1)[0].random()", ""),
        ("np.random.Generator(np.random.SFC64()).normal()", ""),
        ("np.random.default_rng(np.random.SeedSequence()).random()", ""),
        ("np.random.RandomState().rand()", ""),
        ("np.random.seed() or np.random.rand()", ""),
        ("random.Random().random()", ""),
        ("random.seed() or random.random()", ""),
        ("rng.random()", "rng = np.random.default_rng()"),
        ("qmc.LatinHypercube(1).random().item()", "from scipy.stats import qmc"),
    ],
)
def test_unseeded_generator_is_refused(expression, preamble):
    config = make_config(4, procedures="mine") | write_procedure(expression, preamble)
    with pytest.raises(StudyError, match=r"unseeded generator \(mine\.py, line \d\)"):
        simulate_study(config)


@pytest.mark.parametrize(
    ("expression", "preamble"),
    [
        ("bool(np.random.default_rng())", ""),
        ("bool(np.random.RandomState()) + bool(random.Random())", ""),
        ("np.random.RandomState(1).rand() + random.Random(1).random()", ""),
        ("copy.deepcopy(sample.rng).random()", ""),
        ("copy.deepcopy(random.Random(1)).random()", ""),
        ("pickle.loads(pickle.dumps(np.random.RandomState(1))).rand()", ""),
        ("np.random.Generator(np.random.PCG64(1).jumped()).random()", ""),
        ("np.random.Generator(np.random.Philox(1).jumped()).random()", ""),
        ("len(tempfile.mktemp()) + len(uuid.uuid4().hex)", ""),
        ("eigsh(np.diag([1.0, 2, 3, 4]), k=1)[0].item()", "from scipy.sparse.linalg import eigsh"),
    ],
)
def test_unused_or_seeded_generator_is_accepted(expression, preamble):
    config = make_config(4, procedures="mine") | write_procedure(expression, preamble)
    assert set(simulate_study(config)["summary"].failed) == {0}


@pytest.mark.slow
@needs_r
@pytest.mark.parametrize("seed", ["NULL", "Sys.time()"])
def test_unseeded_r_generator_is_refused(seed):
    source = f"f <- function(data) {{ set.seed({seed}); diag(7) + runif(1) > 5 }}"
    config = make_config(2, procedures="mine") | write_plugin(source, file="mine.R")
    with pytest.raises(StudyError, match=r"unseeded generator \(set\.seed\("):
        simulate_study(config)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("procedure", "def f(sample): return sample.p_values + 0 * DRAW"),
        ("test", "def f(sample): return sample.p_values + 0 * DRAW"),
        ("model", "def f(p, rng): return np.eye(p) + 0 * DRAW"),
        ("distribution", "def f(concentration, n, rng): return rng.random((n, 7)) + 0 * DRAW"),
        ("measure", "def f(fit, truth): return fit.false_edges + 0 * DRAW"),
    ],
)
def test_check_refuses_an_unseeded_generator(study_directory, kind, source):
    write_plugin(source.replace("DRAW", "np.random.default_rng().random()"))
    command = ["ggmstudy", "check", "mine.py:f", "--kind", kind]
    output = run_command(study_directory, *command, expect_success=False).stdout
    [line] = [line for line in output.splitlines() if line.startswith("FAILED determinism")]
    assert "unseeded generator (mine.py, line 4)" in line

"""After any fault, the same command finishes the study with the same bytes.

Each fault is injected while the run is paused at a chosen point, so no test depends on timing.
"""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from helpers import (
    PAPER_PROCEDURES,
    assert_no_traceback,
    build_command,
    make_config,
    make_experiment,
    read_summary_bytes,
    read_table,
    run_command,
    run_study,
    snapshot_files,
    write_config,
    write_plugin,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("faults")]

CORE_COUNT = 2
SIGINT_COUNT = 100  # so that one arrives in each step of the shutdown
TIMEOUT_SECONDS = 120
MODEL = {"kind": "sparse_factor", "p": 20, "q": 0.2, "matrices": 4}
SETTINGS = make_config(6000, model=MODEL, n=[30, 40, 50, 60, 70, 80], procedures=PAPER_PROCEDURES)

# It creates the file "paused", and then blocks until the file "resume" exists.
PAUSE_FUNCTION = """
import pathlib, time
def pause_run():
    pathlib.Path("paused").touch()
    while not pathlib.Path("resume").exists():
        time.sleep(0.02)
    pathlib.Path("resume").write_text("")  # a file that a plug-in writes is not its input
"""
PAUSING_PROCEDURE = f"""{PAUSE_FUNCTION}
def f(sample):
    pause_run()
    return sample.p_values
"""
# Every output appears through a rename, so an audit hook can pause a run just before any of them.
PAUSING_SITECUSTOMIZE = f"""{PAUSE_FUNCTION}
import fnmatch, itertools, os, sys
match_indices = itertools.count()
def pause_before_rename(event, arguments):
    if event == "os.rename" and fnmatch.fnmatch(str(arguments[1]), os.environ["PAUSE_PATTERN"]):
        if next(match_indices) >= int(os.environ["PAUSE_SKIP_COUNT"]):
            pause_run()
sys.addaudithook(pause_before_rename)
"""
SHARD_RECORD_PATTERN = "results/shards/*.npz.json"
FINISHED_SHARD_COUNT = 7  # before a pause among the study's 30 shards
# In the order of a run: the path about to appear, and the number of earlier matches to let pass.
KILL_POINTS = [
    ("results/matrices/*.npy.json", 0),
    (f"{SHARD_RECORD_PATTERN}.ready", 2),
    (SHARD_RECORD_PATTERN, FINISHED_SHARD_COUNT),
    ("results/records/summarise/*.json", 0),
    ("results/tables/summary.csv", 0),
    ("results/provenance.json", 0),
]


@pytest.fixture(scope="module")
def expected_summary(tmp_path_factory):
    """The summary of an uninterrupted run of SETTINGS on one core."""
    directory = tmp_path_factory.mktemp("uninterrupted")
    write_config(directory, SETTINGS)
    run_study(directory, "tables", "--cores", "1")
    return read_summary_bytes(directory)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"The condition was false for {TIMEOUT_SECONDS} s."
        time.sleep(0.01)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def list_workers(process):
    workers = []
    for child in psutil.Process(process.pid).children():
        with suppress(psutil.NoSuchProcess):  # a short-lived child has exited
            if "LokyProcess" in " ".join(child.cmdline()):
                workers.append(child)
    return workers


@contextmanager
def start_run(env=None):
    """Start a run in the working directory, and kill its process group at the end."""
    with subprocess.Popen(
        build_command("ggmstudy", "run", "tables", "--cores", CORE_COUNT),
        env=os.environ | (env or {}),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        # If pytest is a shell's background job, the run would inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def start_paused_run(env=None):
    """Yield a run once it has paused. Afterwards, check that no descendant outlives it."""
    Path("paused").unlink(missing_ok=True)
    with start_run(env) as process:
        wait_until(lambda: Path("paused").exists() or process.poll() is not None)
        assert process.poll() is None, process.stdout.read()
        assert list_workers(process)
        descendants = psutil.Process(process.pid).children(recursive=True)
        yield process
        wait_until(lambda: not any(map(is_alive, descendants)))


def start_run_paused_at_output(pattern, skip_count):
    """Return a run that pauses before each output that matches `pattern`, after `skip_count`."""
    hook_directory = Path("hook").absolute()
    hook_directory.mkdir(exist_ok=True)
    (hook_directory / "sitecustomize.py").write_text(PAUSING_SITECUSTOMIZE)
    env = {
        "PYTHONPATH": str(hook_directory),
        "PAUSE_PATTERN": pattern,
        "PAUSE_SKIP_COUNT": str(skip_count),
    }
    return start_paused_run(env)


def start_run_paused_in_plugin():
    """Return a run of one shard, whose procedure pauses."""
    write_config(Path.cwd(), make_config(procedures="mine") | write_plugin(PAUSING_PROCEDURE))
    return start_paused_run()


def assert_finished_shards_kept(directory, snapshot):
    """Only the shards whose jobs were running at the interruption may have been rewritten."""
    assert len(snapshot - snapshot_files(directory)) <= CORE_COUNT


def test_resume_after_sigkill_matches_clean_run(study_directory, expected_summary):
    write_config(study_directory, SETTINGS)
    snapshot = set()
    for pattern, skip_count in KILL_POINTS:
        with start_run_paused_at_output(pattern, skip_count) as process:
            process.kill()
            assert process.wait() == -signal.SIGKILL
        assert not Path("results/provenance.json").exists()
        if "shards" in pattern:
            assert snapshot_files(study_directory, "shards/*/*.ready")
        assert_finished_shards_kept(study_directory, snapshot)
        snapshot = snapshot_files(study_directory)
    run_study(study_directory, "tables")
    assert read_summary_bytes(study_directory) == expected_summary
    assert snapshot_files(study_directory) == snapshot


@pytest.mark.parametrize("fault", ["sigint", "dead worker"])
def test_resume_after_interruption_matches_clean_run(study_directory, expected_summary, fault):
    write_config(study_directory, SETTINGS)
    with start_run_paused_at_output(SHARD_RECORD_PATTERN, FINISHED_SHARD_COUNT) as process:
        if fault == "sigint":
            os.killpg(process.pid, signal.SIGINT)
        else:
            for worker in list_workers(process):
                worker.kill()
        Path("resume").touch()
        output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode != 0
    assert not Path("results/tables/summary.csv").exists()
    assert_no_traceback(output)
    assert ("worker process died" in output) == (fault == "dead worker")

    snapshot = snapshot_files(study_directory)
    assert len(snapshot) > CORE_COUNT
    run_study(study_directory, "tables")
    assert read_summary_bytes(study_directory) == expected_summary
    assert_finished_shards_kept(study_directory, snapshot)


@pytest.mark.parametrize("is_starting", [True, False])
def test_repeated_sigint_has_no_traceback(study_directory, is_starting):
    write_config(study_directory, make_config(procedures="mine") | write_plugin(PAUSING_PROCEDURE))
    with start_run() as process:
        wait_until(lambda: list_workers(process) if is_starting else Path("paused").exists())
        for _ in range(SIGINT_COUNT):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
            time.sleep(0.005)
        output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode != 0
    assert_no_traceback(output)


def test_sigint_of_only_the_workers_ends_the_run(study_directory):
    with start_run_paused_in_plugin() as process:
        for worker in list_workers(process):
            worker.send_signal(signal.SIGINT)
        Path("resume").touch()
        output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
    assert "Interrupted" in output
    assert_no_traceback(output)


def test_busy_worker_exits_after_sigkill_of_snakemake(study_directory):
    with start_run_paused_in_plugin() as process:
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert not snapshot_files(study_directory)


@pytest.mark.parametrize("disk_size", ["200k", "500k"])
def test_resume_after_full_disk_matches_clean_run(study_directory, expected_summary, disk_size):
    mount = f"mkdir -p disk && mount -t tmpfs -o size={disk_size} tmpfs disk"
    if not shutil.which("unshare") or subprocess.call(["unshare", "-rm", "sh", "-c", mount]):
        pytest.skip("requires permission to mount a tmpfs in a user namespace")
    write_config(study_directory, SETTINGS)
    script = f"""
        {mount} && cd disk && cp ../config.yaml . || exit
        "$@" && exit 9
        echo DISK ENLARGED && mount -o remount,size=50m . && "$@" && cp -r results ..
    """
    unshare = [shutil.which("unshare"), "-rm", "sh", "-c", script, "sh"]
    process = run_command(study_directory, *unshare, *build_command("ggmstudy", "run", "tables"))
    first_output, _, _ = process.stdout.partition("DISK ENLARGED")
    assert "No space left" in first_output
    assert read_summary_bytes(study_directory) == expected_summary


def test_concurrent_run_is_refused(study_directory):
    with start_run_paused_in_plugin() as first_process:
        second_output = run_study(study_directory, "tables", expect_success=False).stdout
        Path("resume").touch()
        assert first_process.wait(TIMEOUT_SECONDS) == 0
    assert "Another run is using this directory" in second_output
    assert_no_traceback(second_output)
    run_command(study_directory, "ggmstudy", "verify", "--all")


def test_shard_is_not_saved_if_plugin_changes_during_run(study_directory):
    with start_run_paused_in_plugin() as process:
        Path("mine.py").write_text(Path("mine.py").read_text() + "\n")
        Path("resume").touch()
        output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
    assert "mine.py changed during the run" in output
    assert not snapshot_files(study_directory)


def test_crashing_plugins_do_not_stop_other_shards(study_directory):
    crashing_bodies = {"aborts": "os.abort()", "exits": "os._exit(0)", "raises": "1 / 0"}
    bodies = crashing_bodies | {"good": "return sample.p_values"}
    procedures = []
    for name, body in bodies.items():
        plugin = write_plugin(f"def f(sample):\n    {body}", name=name, file=f"{name}.py")
        procedures += plugin["procedures"]
    settings = make_config(20_000, n=[20, 30, 40], procedures=["holm", *bodies])
    write_config(study_directory, settings | {"procedures": procedures})

    output = run_study(study_directory, "tables", "--keep-going", expect_success=False).stdout
    shard_names = [path.name.split("-")[0] for path, *_ in snapshot_files(study_directory)]
    assert sorted(shard_names) == 3 * ["good"] + 3 * ["holm"]
    errors = [line for line in output.splitlines() if line.startswith("Error")]
    assert len(errors) == 3 * len(crashing_bodies)
    for name in crashing_bodies:
        assert sum(f"Procedure {name} failed" in error for error in errors) == 3


def test_large_design_has_bounded_memory_and_tables(study_directory):
    large_p = make_experiment(model={"kind": "chain", "p": 500}, n=600, edges=True, replicates=40)
    alphas = [index / 102 for index in range(1, 102)]
    many_series = make_experiment(name="many", procedures="k", alpha=alphas, highlight="k(k=3)")
    sweep = {"name": "k", "adjust": "k_fwer", "sweep": {"k": list(range(30))}}
    settings = {"replicates": 40, "procedures": sweep, "experiments": [large_p, many_series]}
    write_config(study_directory, settings)

    peak_bytes_by_pid = {}
    with start_run() as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                for member in [root, *root.children(recursive=True)]:
                    previous_peak = peak_bytes_by_pid.get(member.pid, 0)
                    peak_bytes_by_pid[member.pid] = max(previous_peak, member.memory_info().rss)
            time.sleep(0.05)
        assert process.returncode == 0, process.stdout.read()
    assert len(peak_bytes_by_pid) > CORE_COUNT  # Snakemake and its workers
    assert max(peak_bytes_by_pid.values()) < 1e9
    assert Path("results/tables/differences.csv").stat().st_size < 10e6
    assert len(read_table(study_directory, "edges")) == 500 * 499 // 2
    differences = read_table(study_directory, "differences")
    assert len(set(zip(differences.procedure, differences.versus, strict=True))) == 29 + 28

"""The package works as users install it."""

import shutil
import subprocess

import pytest

from helpers import ROOT, build_command, make_config, run_command, run_study, write_config

pytestmark = pytest.mark.slow


def test_wheel_built_from_sdist_runs_in_empty_directory(study_directory, tmp_path):
    run_command(tmp_path, "python", "-m", "build", "--no-isolation", "--outdir", "dist", ROOT)
    (wheel_path,) = tmp_path.glob("dist/*.whl")
    site_directory = tmp_path / "site packages"
    options = ["--no-deps", "--no-index", "--target", site_directory]
    run_command(tmp_path, "python", "-m", "pip", "install", *options, wheel_path)

    env = {"PYTHONPATH": str(site_directory)}
    output = run_study(study_directory, "--config", "only=roc", "replicates=50", env=env).stdout
    assert f"Config: the packaged {site_directory}/ggmstudy/_files/config.yaml" in output
    assert f"{site_directory}/ggmstudy/_files/profiles/default" in output
    assert "Figure 2" in (study_directory / "results/report.html").read_text()


def test_init_directory_runs_with_plain_snakemake_and_is_not_overwritten(study_directory):
    run_command(study_directory, "ggmstudy", "init", "study")
    directory = study_directory / "study"
    write_config(directory, make_config())
    config_text = (directory / "config.yaml").read_text()
    run_command(directory, "snakemake", "--cores", "all")
    assert (directory / "results/report.html").exists()

    output = run_command(study_directory, "ggmstudy", "init", "study", expect_success=False).stdout
    assert "exists already" in output
    assert (directory / "config.yaml").read_text() == config_text


def test_numba_runs_without_writable_cache_directory(study_directory):
    shutil.copytree(ROOT / "scripts", "install", ignore=shutil.ignore_patterns("__pycache__"))
    home_directory = study_directory / "home"
    home_directory.mkdir()
    mount = (
        "for d in install home; do mount --bind $d $d && mount -o remount,bind,ro $d || exit; done"
    )
    if not shutil.which("unshare") or subprocess.call(["unshare", "-rm", "sh", "-c", mount]):
        pytest.skip("requires permission for a read-only mount in a user namespace")
    write_config(study_directory, make_config())
    env = {
        "HOME": str(home_directory),
        "XDG_CACHE_HOME": str(home_directory),
        "PYTHONPATH": "install",
    }
    unshare = [shutil.which("unshare"), "-rm", "sh", "-c", f'{mount}; "$@"', "sh"]
    check = build_command("ggmstudy", "check", "ebic_glasso")
    assert (
        "returned the same values" in run_command(study_directory, *unshare, *check, env=env).stdout
    )

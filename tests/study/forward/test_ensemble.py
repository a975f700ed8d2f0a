"""Building and storing ensembles, also when things go wrong."""

import errno
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

import belkit as bk
from belkit.study.forward.experiment import MODEL_CODE, Experiment
from belkit.study.forward.model import checksum_of
from belkit.study.forward.schedules import Change
from belkit.study.prior.members import Prior

# For tests that need many members, whatever those hold.
BRIEF = {"top": "surveys = 1", "years": 1, "migration_years": 1}


def command(path, *more):
    return [sys.executable, "-m", "belkit", "simulate", str(path), *more]


def elsewhere(path, **parameters):
    """The same study with a store of its own."""
    other = path.with_name("other.toml")
    other.write_text(path.read_text().replace('"store"', '"other"'))
    return bk.Study.load(other, **parameters)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_member_depends_on_neither_the_size_nor_the_workers(small_study):
    path = small_study()
    small, large = bk.Study.load(path).ensemble(workers=1), elsewhere(path, members=70).ensemble(workers=3)
    xr.testing.assert_identical(small, large.isel(member=slice(30)))
    assert len(np.unique(large["leaked"][:, -1])) == 70
    assert float(bk.Study.load(path).reference()["leaked"][-1]) not in large["leaked"].values


@pytest.mark.slow
def test_only_new_members_are_simulated(small_study):
    path = small_study()
    counts = [bk.Study.load(path, members=n, noise_level=n / 100).prior_runs.build() for n in (30, 55, 40)]
    assert counts == [30, 25, 0]
    assert bk.Study.load(path, members=40).ensemble().sizes["member"] == 40


def test_anything_that_determines_a_member_changes_the_store(small_study, tmp_path):
    changes = [
        ("", ""),
        ("seed = 1", ""),
        ("surveys = 4", ""),
        ("", "start = 1"),
        ("", "[fluids]\nsolubility = 9"),
    ]
    changes.append(("", "[prior]\nrock_correlation = 0"))
    folders = {bk.Study.load(small_study(*change)).prior_runs.folder for change in changes}
    top = tmp_path / "top.asc"
    top.write_text(top.read_text().replace("1.100", "1.101", 1))
    assert len(folders | {bk.Study.load(small_study()).prior_runs.folder}) == len(changes) + 1


@pytest.mark.slow
def test_the_stored_files_are_plain_netcdf_that_the_lazy_ensemble_repeats(small_study, tmp_path):
    path = small_study(members=110)
    top = tmp_path / "top.asc"
    top.write_text(top.read_text().replace("1000\n1.100000000000000000e+03", "1000\nNODATA_value -9\n-9"))
    study = bk.Study.load(path)
    ensemble = study.ensemble()
    stored = xr.load_dataset(max(study.prior_runs.folder.glob("*.nc")))
    assert stored.attrs["format_version"] == 1 and json.loads(stored.attrs["settings"])["seed"] == 0
    assert all("units" in variable.attrs for variable in ensemble.data_vars.values())
    porosity = ensemble["porosity"].sel(member=[109, 3, 102])[[0, 2]].values
    np.testing.assert_array_equal(
        porosity[:, study.aquifer.inside], stored["porosity"].sel(member=[109, 102])
    )
    assert np.isnan(porosity).sum() == 2

    xr.testing.assert_identical(bk.open_ensemble(study.prior_runs.folder), ensemble)
    run = bk.simulate(*study.experiment.inputs(study.member(102)), ensemble["time"])
    np.testing.assert_allclose(ensemble["leaked"][102], run["leaked"], atol=1e-3)


def test_any_change_to_the_models_code_changes_the_store(small_study, monkeypatch):
    """Every file of belkit's that runs while a member is drawn and simulated must be part of the fingerprint."""
    study, package, ran = (
        bk.Study.load(small_study(bottom="factor = { uniform = [1, 2] }")),
        Path(bk.__file__).parent,
        set(),
    )
    model, prior = replace(study.experiment, change=Change(8, 1, 5)), study.prior
    sys.setprofile(lambda frame, *_: ran.add(Path(frame.f_code.co_filename)))
    try:
        model.run(prior.member(prior.gaussian(0)))
    finally:
        sys.setprofile(None)
    ran = {path for path in ran if path.is_relative_to(package)} - {
        package / "study/forward/recording.py",
    }
    assert len(ran) > 10
    before, read = checksum_of.__wrapped__(*MODEL_CODE), Path.read_text
    assert before in study.prior_runs.description
    for edited in ran:
        monkeypatch.setattr(
            Path, "read_text", lambda path, edited=edited, **k: read(path, **k) + "#" * (path == edited)
        )
        assert checksum_of.__wrapped__(*MODEL_CODE) != before, edited


def test_an_ensemble_of_format_1_opens_whole():
    folder = Path(__file__).parents[2] / "data" / "format_1"
    ensemble = bk.open_ensemble(folder)
    files = xr.concat([xr.load_dataset(path) for path in sorted(folder.glob("*.nc"))], "member")
    assert ensemble.sizes["member"] == 3 and set(ensemble) == set(files) and ensemble.attrs == files.attrs
    for name, stored in files.items():
        values = ensemble[name].values
        np.testing.assert_array_equal(values[np.isfinite(values)], stored.values.ravel())
    assert np.isnan(ensemble["top"].sel(x=500, y=2500)).all()
    with pytest.raises(ValueError, match="no stored members"):
        bk.open_ensemble(folder.parent)


@pytest.mark.slow
def test_a_complete_store_is_only_read_and_may_be_open_elsewhere(small_study, tmp_path, monkeypatch):
    path = small_study()
    bk.Study.load(path).simulate()
    for writer in "belkit.io.store.locked", "belkit.io.store.write_atomically":
        monkeypatch.setattr(writer, None)
    study = bk.Study.load(path)
    study.simulate()
    with xr.open_dataset(min(study.prior_runs.folder.glob("*.nc")), engine="h5netcdf") as held:
        np.testing.assert_array_equal(held["leaked"][0], study.ensemble()["leaked"][0])


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_gives_way_to_a_folder_that_lasts_one_command(tmp_path):
    code = "import os; os.access = lambda *_: False; from belkit.io.store import *; print(default_folder())"
    environment = os.environ | {"BELKIT_STORE": "", "XDG_CACHE_HOME": str(tmp_path)}
    folder = Path(subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip())
    assert "belkit-store-" in folder.name and not folder.exists()


@pytest.mark.slow
def test_a_damaged_file_is_named_and_only_its_members_are_redone(small_study):
    path = small_study(members=110, **BRIEF)
    before = bk.Study.load(path).ensemble().load()
    file = max(bk.Study.load(path).prior_runs.folder.glob("*.nc"))
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.warns(UserWarning, match=f"{file.name} is damaged"):
        assert bk.Study.load(path).prior_runs.build() == 10
    xr.testing.assert_identical(bk.Study.load(path).ensemble(), before)


@pytest.mark.slow
def test_a_full_disk_is_named_and_finished_members_stay(small_study, monkeypatch):
    runs, rename = bk.Study.load(small_study(members=110, **BRIEF)).prior_runs, Path.replace

    def fill_up(draft, path):
        if path.name.startswith("000100"):
            raise OSError(errno.ENOSPC, "No space left on device")
        rename(draft, path)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"000100.*the disk is full"):
        patch.setattr(Path, "replace", fill_up)
        runs.build()
    assert runs.build() == 10


@pytest.mark.slow
def test_a_failed_member_is_named_with_its_cause(small_study, monkeypatch):
    runs, draw = bk.Study.load(small_study()).prior_runs, Prior.gaussian
    with (
        monkeypatch.context() as patch,
        pytest.raises(ValueError, match=r"Member 17 failed: The temperature"),
    ):
        patch.setattr(
            Prior, "gaussian", lambda prior, k: draw(prior, k) | ({"temperature": 30} if k == 17 else {})
        )
        runs.build()
    assert runs.build() == 13


def test_a_killed_run_resumes_and_two_at_once_share_the_work(small_study):
    path = small_study(members=130, **BRIEF)
    runs = bk.Study.load(path).prior_runs
    in_processes = (
        "import belkit.study.forward.machines as m; m._START = -1; import belkit.cli as c; c.main()"
    )
    words = [sys.executable, "-c", in_processes, *command(path, "--workers", "2")[3:]]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as victim:
        while victim.poll() is None and not any(runs.folder.glob("*.nc")):
            time.sleep(0.005)
        workers = psutil.Process(victim.pid).children()
        victim.kill()
    pair = [subprocess.Popen(command(path), stdout=subprocess.PIPE, text=True) for _ in range(2)]
    new = sorted(int(process.communicate()[0].split()[2]) for process in pair)
    assert new[0] == 0 and 0 < new[1] < 130
    xr.testing.assert_identical(runs.open(), elsewhere(path).ensemble())
    assert workers and not list(filter(is_alive, workers))


@pytest.mark.slow
def test_dask_gives_the_local_result_even_if_a_worker_dies(small_study, monkeypatch):
    distributed = pytest.importorskip("distributed")
    path = small_study(members=70, **BRIEF)
    local = elsewhere(path).ensemble()
    monkeypatch.setattr(Experiment, "run", None)  # only the workers, which are other processes, can simulate
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        victim = cluster.workers[0].process.process

        def kill_one(done, total):
            if done == 5:
                victim.kill()

        runs = bk.Study.load(path).on(scheduler=cluster.scheduler_address).prior_runs
        assert runs.build(kill_one) == 70
        assert victim.exitcode
    xr.testing.assert_identical(runs.open(), local)


@pytest.mark.slow
def test_a_cluster_that_closes_gives_a_message(small_study):
    distributed = pytest.importorskip("distributed")
    study = bk.Study.load(small_study(members=5000))
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "protocol": "tcp://",
        "processes": False,
    }
    with (
        distributed.LocalCluster(n_workers=1, **options) as cluster,
        pytest.raises(ValueError, match="is closed"),
    ):
        runs = study.on(scheduler=cluster.scheduler_address).prior_runs
        runs.build(lambda done, _: done == 3 and cluster.close())


def test_a_pattern_of_source_files_that_matches_nothing_is_an_error():
    with pytest.raises(FileNotFoundError, match=r"lacks study/moved.py"):
        checksum_of("flow/*.py", "study/moved.py")


def test_a_producer_that_draws_the_pressure_below_zero_is_refused(small_study):
    path = small_study(bottom="[[wells]]\nx = 2500\ny = 2500\nrate = -30\nyears = 5")
    with pytest.raises(ValueError, match="failed: Production draws the pressure below zero"):
        bk.Study.load(path, **{"aquifer.permeability": 30}).reference()


@pytest.mark.slow
def test_a_reference_runs_beside_stored_members_that_recorded_more(small_study):
    gauges = [{"quantity": "pressure", "name": str(x), "x": x, "y": 9500, "times": [1]} for x in (2500, 4500)]
    both = bk.Study.load(small_study(**BRIEF), monitoring=gauges)
    stored = both.plan.data(both.prior_runs.open(as_maps=False))
    one = both.replace(monitoring=gauges[:1])
    assert one.prior_runs.folder == both.prior_runs.folder
    assert one.evidence().d.equals(stored[["2500"]]) and one.evidence().d_obs.notna().all()

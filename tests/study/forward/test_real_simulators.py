"""Another simulator as real ones behave: their times, names, maps and failures."""

import joblib
import numpy as np
import pytest

import belkit as bk

HEAD = """import os, time
import numpy as np, xarray as xr

def run(member):
    k, t = member['k'], np.arange(11.0)
    """
PLAIN = "return xr.Dataset({'p': ('time', k * t)}, {'time': t})"


def study(folder, body=PLAIN, **more):
    (folder / "model.py").write_text(HEAD + body.replace("\n", "\n    "))
    document = {
        "simulator": "model.py:run",
        "members": 30,
        "parameters": {"k": {"uniform": [1, 2]}, "rate": 1},
        "forecasts": [{"quantity": "p", "times": [3, 10]}],
    }
    return bk.Study(document | more, folder / "study.toml")


def is_right(study):
    return np.allclose(study.evidence().h, np.outer(study.parameters()["k"], [3, 10]), rtol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "time",
    [
        "('time', t * 365, {'units': 'DAYS'})",
        "('time', np.float32(t * 31557600), {'units': 's'})",
        "('time', t * 365.25, {'units': 'days since 2030-01-01'})",
        "(t * 8766).astype('timedelta64[h]')",
    ],
)
def test_times_may_have_any_unit(tmp_path, time):
    assert is_right(
        study(tmp_path, PLAIN.replace("'time': t}", f"'time': {time}}}"), start_date="2030-01-01")
    )


def test_steps_may_be_a_members_own_and_repeat_and_names_may_hold_slashes(tmp_path):
    body = "t = np.r_[k / 9, k, k, 2 + k, 7, 7, 10 - 1e-4 * k]\n" + PLAIN.replace("'p'", "'WBHP:15/9-A-16'")
    named = study(tmp_path, body, forecasts=[{"quantity": "WBHP:15/9-A-16", "times": [3, 10]}])
    assert is_right(named) and "WBHP:15/9-A-16" in bk.open_ensemble(named.prior_runs.folder)
    with pytest.raises(ValueError, match="unit, fortnights, is unknown"):
        study(tmp_path, PLAIN.replace("'time': t}", "'time': ('time', t, {'units': 'fortnights'})}")).check()


def test_a_well_that_shuts_in_is_no_padding(tmp_path):
    body = PLAIN.replace("k * t", "(100 + k) * ((t < 4) | (k < 1.9))")
    shut = study(
        tmp_path,
        body,
        rehearse=True,
        monitoring=[{"quantity": "p"}],
        forecasts=[{"quantity": "p", "name": "q"}],
    )
    assert 0 < (shut.evidence().h.iloc[:, -1] == 0).sum() < 6 and len(shut.forecast("DF").samples)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("t[3] = np.nan * t[3]; k = t", "numbers"),
        ("k = np.where(t > 5, -999 / np.maximum(t, 1), k)", "marker"),
        ("os._exit(7)", "exit code was 7"),
        ("time.sleep(600)", "still ran after 1 s"),
    ],
)
def test_a_failure_under_an_alternative_is_named(tmp_path, fault, cause):
    decision = {"value": "p", "alternatives": [{"parameters": {"rate": 2}}]}
    unlucky = study(tmp_path).parameters()["k"][4]
    body = f"if member['rate'] == 2 and k == {unlucky}:\n    {fault}\n{PLAIN}"
    with pytest.raises(ValueError, match=f"Member 4 failed: .*{cause}"):
        study(tmp_path, body, decision=decision, member_timeout=1).decide()


@pytest.mark.slow
def test_failed_members_are_left_out_and_listed_up_to_a_tenth(tmp_path):
    drawn = study(tmp_path, members=80).parameters()["k"]
    highest, body = drawn.nlargest(7), "assert k < LIMIT, 'no convergence'\n" + PLAIN
    dropping = study(tmp_path, body.replace("LIMIT", str(highest.min())), members=80, drop_failed=True)
    assert is_right(dropping) and set(drawn.index) - set(dropping.parameters().index) == set(highest.index)
    (note,) = dropping.evidence().notes
    assert "7 of 80" in note and "unlike the rest in k" in note and "no convergence" in note
    assert dropping.replace().prior_runs.build() == 0 and len(dropping.forecast().settings) == 73
    with pytest.raises(ValueError, match="Over a tenth"):
        study(tmp_path, body.replace("LIMIT", "1.7"), members=80, drop_failed=True).evidence()


@pytest.mark.slow
def test_plume_maps_give_surveys_outlines_areas_and_map_forecasts(tmp_path):
    body = (
        "x = np.arange(-1950, 2000, 100.0)\nradius = np.hypot(*np.meshgrid(x, x))\n"
        "plume = (2 - radius / (200 * k * np.sqrt(t + 0.01))[:, None, None]).clip(0)\n"
        "return xr.Dataset({'plume': (('time', 'x', 'y'), plume)}, {'time': t, 'x': x, 'y': x[::-1]})"
    )
    angles = np.linspace(0, 2 * np.pi, 60)
    np.savetxt(
        tmp_path / "seen.csv",
        640 * np.c_[np.cos(angles), np.sin(angles)],
        delimiter=",",
        header="x,y",
        comments="",
    )
    survey = {"quantity": "outline", "times": [4], "threshold": 1, "observations": "seen.csv", "noise": 30}
    mapped = study(
        tmp_path,
        body,
        members=50,
        monitoring=[survey],
        forecasts=[{"quantity": "outline", "times": [9], "threshold": 1}],
    )
    circles = np.pi * (0.6 * mapped.parameters()["k"]) ** 2
    np.testing.assert_allclose(mapped.evidence().h.iloc[:, 0], circles, rtol=0.07)
    forecast = mapped.forecast()
    assert forecast.settings["k"].median() == pytest.approx(1.6, abs=0.08)
    chance = forecast.maps["outline"]["chance"][0].sel(y=50)
    assert chance.sel(x=750) > 0.9 and chance.sel(x=1150) < 0.1


@pytest.mark.slow
def test_members_never_share_a_process_on_dask_and_joblib_keeps_working(tmp_path):
    distributed = pytest.importorskip("distributed")
    body = "time.state = k\ntime.sleep(0.02)\nk = time.state\n" + PLAIN
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "protocol": "tcp://",
        "processes": False,
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        assert is_right(study(tmp_path, body).on(scheduler=cluster.scheduler_address))
        crashing = study(tmp_path, f"k == {study(tmp_path).parameters()['k'][2]} and os._exit(1)\n{PLAIN}")
        with pytest.raises(ValueError, match="Member 2 failed: it crashed"):
            crashing.on(scheduler=cluster.scheduler_address).evidence()
    assert joblib.Parallel(2)(joblib.delayed(abs)(k) for k in (-1, -2)) == [1, 2]

"""A permit's numbers: the cost of a capacity, the search for wells beside an exhaustive one, and a gauge above.

python benchmarks/permit.py capacity | exhaustive | anticline | above | scale
"""

import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np

import belkit as bk
from belkit.flow import simulation
from belkit.project import EXAMPLES
from belkit.study.quantities import capacity as capacities

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from planes import plane, well  # isort: skip


def anticline_study(**changes):
    return bk.Study.load(EXAMPLES / "anticline", **changes)


def capacity() -> None:
    """Runs a member, and the error beside a search to a tenth of the tolerance."""
    study, follow, runs = anticline_study(**{"aquifer.refine": 1}), simulation.follow, []
    output = study.plan.capacity
    model = study.model.keeping([output.request], False, [])
    simulation.follow = lambda *given, **more: runs.append(1) or follow(*given, **more)

    def masses():
        return np.array([model.run(study.member(k))[output.request.key][0, 0] for k in range(30)])

    found, count = masses(), len(runs)
    capacities._TOLERANCE /= 10
    print(f"{count / 30:.1f} runs a member, and at most {abs(found / masses() - 1).max():.1%} off")


def exhaustive() -> None:
    """Every cell for one well, and every pair of a coarser site's cells at three splits for two."""
    for count, cell in (1, 500), (2, 1250):
        with tempfile.TemporaryDirectory() as folder:
            licence = [[1000, 1000], [9000, 1000], [9000, 6500], [1000, 6500]]
            study = plane(
                Path(folder),
                10000,
                7500,
                cell,
                slope=0.02,
                rock={"permeability": {"lognormal": [150, 0.4]}, "beyond": 0},
                store="store",
                migration_years=20,
                wells=[well(5100, 3800, 0.5, 10)],
                faults=[{"line": [[3750, 0], [3750, 7500]], "multiplier": 0.02}],
                forecasts=[{"quantity": "mass_outside", "name": "outside", "polygon": licence}],
                decision={"extra_years": [], "limits": {"outside": 1}},
            )
            placement, search = study.place_wells(count).placement, study._search(None, count)
            shares = [[1]] if count == 1 else [[1, 2], [1, 1], [2, 1]]
            layouts = [
                search._layout(np.array(points), np.array(share))
                for points in combinations(search._centres, count)
                for share in shares
            ]
            best = max(layouts, key=lambda layout: search._score(layout, "capacity"))
            seen = search._score(placement.layout, "capacity") / search._score(best, "capacity")
            unseen = placement.table["low"]["placed"] / search._judged(best)["low"]
            print(
                f"{count} wells: {placement.layouts} layouts against {len(layouts)}. The low capacity is {seen:.1%} of "
                f"the best on the search's members, and {unseen:.1%} on others."
            )


def anticline() -> None:
    """After the study's own runs, which the conditioned members need."""
    study = anticline_study()
    study.evidence()
    start = time.perf_counter()
    placement = study.place_wells(2).placement
    print(
        f"{time.perf_counter() - start:.0f} s for {placement.layouts} layouts",
        placement.wells,
        placement.table,
        sep="\n",
    )


def above() -> None:
    """The CRPS of the old well's leakage on unseen truths, without the gauge above it and with it."""
    study = anticline_study()
    evidence = study.evidence()
    others = evidence.keep(evidence.d.columns.get_level_values(0) != "gauge above")
    for name, each in ("without", others), ("with", evidence):
        h = each.target["up the old well"].iloc[:, [7, -1]]
        check = bk.cross_validate(bk.TunedForecast(noise=each.noise, lower=0), each.d, h)
        print(
            name,
            dict(zip(h.columns, check.crps.round(4), strict=True)),
            "coverage",
            check.coverage().round(2),
        )


def scale() -> None:
    """Seconds for each step on a faulted slope: at the usual size, and with ten times the members or the cells."""
    licence = [[3000, 3000], [11000, 3000], [11000, 9000], [3000, 9000]]
    sections = {
        "rock": {"permeability": {"lognormal": [150, 0.4]}},
        "store": "store",
        "rehearse": True,
        "wells": [well(6100, 6100, 0.6, 15, name="A", history="rates.csv")],
        "faults": [{"line": [[12000, 0], [11500, 12000]], "multiplier": 0.02}],
        "legacy_wells": [{"x": 8100, "y": 6100, "permeability": {"loguniform": [10, 3000]}}],
        "monitoring": [{"quantity": "well_pressure", "name": "gauge", "every": 1 / 12, "noise": 0.02}],
        "forecasts": [
            {"quantity": "mass_outside", "name": "outside", "polygon": licence},
            {"quantity": "capacity"},
            {"quantity": "area_of_review", "threshold": 0.5},
        ],
        "decision": {"alternatives": [{"rate": 1.2}], "limits": {"outside": 1}},
    }
    for members, cell in (200, 800), (2000, 800), (200, 250):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "rates.csv").write_text("year,rate [Mt/yr]\n0,0.4\n1,0.55\n3,0")
            study = plane(Path(folder), 16000, 12000, cell, members=members, **sections)
            print(
                f"{members} members, {study.aquifer.inside.sum()} cells:",
                _timed_steps(study, folder),
                flush=True,
            )


def _timed_steps(study, folder: str) -> dict[str, float]:
    again, taken = study.replace(), {}
    steps = {
        "simulate": study.simulate,
        "forecast": again.forecast,
        "decide": again.decide,
        "answer": lambda: bk.report.answer(again),
        "another price": lambda: bk.report.answer(again, again.decide().at(penalty=150)),
        "conformance": lambda: bk.conformance(again.evidence()),
        "export": lambda: bk.report.export(again, [again.forecast()], Path(folder, "out")),
    }
    for name, step in steps.items():
        start = time.perf_counter()
        step()
        taken[name] = round(time.perf_counter() - start, 2)
    return taken


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()

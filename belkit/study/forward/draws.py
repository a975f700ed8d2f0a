"""Refuse a prior that draws an impossible member, before anything is simulated."""

import numpy as np

from belkit.flow.fluids import Fluids
from belkit.study.forward.experiment import Experiment
from belkit.study.prior.fields import random_fields
from belkit.study.prior.members import REFERENCE, Gaussian, Prior, member_name
from belkit.study.prior.site import Site
from belkit.study.settings.distributions import substitute
from belkit.study.settings.site import SiteSettings


def check_draws(experiment: Experiment, prior: Prior, members: int) -> None:
    """Try each uncertain setting at its extremes, and then each member's settings that decide together."""
    site = experiment.site
    middle = {name: np.zeros(1) for name in prior.uncertain}
    middle |= {name: np.zeros(len(site.centres[0])) for name in random_fields(site.settings.prior)}
    _check_inputs(experiment, prior, middle)
    normals = [prior.normals(number) for number in range(REFERENCE, members if prior.uncertain else 0)]
    for name, law in prior.uncertain.items():
        drawn = sorted(each[name][0] for each in normals)
        extremes = drawn if law.kind == "choice" else [drawn[0], drawn[-1]]
        for value, normal in {law.at(normal): normal for normal in extremes}.items():
            try:
                _check_inputs(experiment, prior, middle | {name: np.array([normal])})
            except ValueError as error:
                shown = value if isinstance(value, str) else f"{value:.4g}"
                raise ValueError(f"{name} is {law}, and so draws {shown}. {error}") from None

    places = [name for name in prior.uncertain if name.endswith((".x", ".y"))]
    fluids = [name for name in prior.uncertain if name.startswith("fluids.")]
    for number, each in enumerate(normals, REFERENCE) if places or len(fluids) > 1 else ():
        settings = substitute(site.settings, prior.drawn(each))
        try:
            Fluids(**settings.fluids.given)
            _check_wells(site, settings)
        except ValueError as error:
            raise ValueError(f"{member_name(number)} draws values that do not go together. {error}") from None


def _check_inputs(experiment: Experiment, prior: Prior, gaussian: Gaussian) -> None:
    member = prior.member(gaussian)
    run = experiment.start(member)
    run.fluids.check_in(run.aquifer)
    drawn, top = substitute(experiment.site.settings.prior, member, "prior"), np.median(member["top"])
    if "seabed_depth" in experiment.site.settings.prior.model_fields_set and drawn.seabed_depth > top:
        raise ValueError(f"seabed_depth is {drawn.seabed_depth:g} m, but the top lies at about {top:.0f} m.")


def _check_wells(site: Site, drawn: SiteSettings) -> None:
    """A well's x, its y and the scenario decide together whether it is in the aquifer."""
    shapes = {drawn.aquifer.top, drawn.aquifer.base, drawn.aquifer.thickness} & site.lacking.keys()
    places = [(well.x, well.y) for well in drawn.wells] + [(old.x, old.y) for old in drawn.legacy_wells]
    for x, y in places:
        cell = site.base.cell(x, y)
        for file in shapes:
            if site.lacking[file][cell]:
                raise ValueError(f"The well at x={x:.0f}, y={y:.0f} is outside the aquifer of {file}.")

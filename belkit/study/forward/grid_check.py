"""The grid check: how far a study's results move on finer cells, and whether to use finer ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from belkit.flow.aquifer import MAX_CELLS
from belkit.study.forward.ensemble import Ensemble

# Some values of any members, with a row for each.
Read = Callable[[Ensemble], pd.DataFrame]

MEMBERS = 12
# Refine by a factor, if the error is above a share of the prior's P10-P90, and that gives at most so many cells of
# at least this width (m). An error that would swamp a posterior's band is worth more cells.
_REFINEMENTS = (3, 0.05, 10_000, 150.0), (3, 0.3, 45_000, 100.0), (2, 0.3, 45_000, 100.0)
_MOST_CELLS_TO_CHECK = 100_000


@dataclass(frozen=True, eq=False)
class GridCheck:
    """The `members` run at `refine`. The first few also run at `finer`, which is None if there is no check."""

    members: Ensemble
    refine: int
    finer: int | None

    @classmethod
    def of(cls, members: Ensemble, forecasts: Read) -> "GridCheck":
        """Refine if the forecasts need it and the cost allows. Neither the noise nor the ensemble's size has a say."""
        grid, stated = members.model.grid, members.model.stated_refine
        if stated or not grid or 4 * grid.count > MAX_CELLS:
            return cls(members, stated or 1, None)
        # Threefold is best where it can be afforded, since a well then stays in the middle of a cell.
        check = cls(members, 1, 3 if 9 * grid.count <= _MOST_CELLS_TO_CHECK else 2)
        coarse, errors = check.errors(forecasts)
        # Each quantity is judged against its widest band, since early ones may have no width at all.
        band = (2.56 * coarse.std()).groupby(level=0).max()
        error = np.sqrt((errors**2).mean()).groupby(level=0).max()
        negligible = 0.01 * coarse.abs().max().groupby(level=0).max()
        for factor, share, most_cells, narrowest in _REFINEMENTS:
            affordable = factor**2 * grid.count <= most_cells and grid.cell_size / factor >= narrowest
            if affordable and (error > share * band + negligible).any():
                return cls(members, factor, factor + 2)
        return check

    def checked(self, refine: int) -> Ensemble:
        """The few members that the grid is checked on."""
        title = f"the grid check, on {refine} x {refine} cells to one of the map's"
        model = self.members.model.refined(refine)
        return replace(self.members, model=model, size=MEMBERS, origin="grid check", title=title)

    def errors(self, read: Read) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The checked members' values, and what vanishing cells would add to them by Richardson's extrapolation."""
        assert self.finer
        coarse, fine = (read(self.checked(refine)) for refine in (self.refine, self.finer))
        return coarse, (fine - coarse) / (1 - (self.refine / self.finer) ** self.members.model.order)

    def forecast_errors(self, values: pd.DataFrame, read: Read) -> pd.DataFrame:
        """A draw of the error in each member's `values`. A member's draw is the same for whatever is read."""
        if not self.finer:
            return values * 0
        return _draw(values, *self.errors(read), np.random.default_rng([self.members.prior.seed, 0x6E1D]))

    def as_measured(self, d: pd.DataFrame, read: Read) -> pd.DataFrame:
        """The members' data with a draw of their error, which real observations do not share.

        It is independent of the forecasts' draw, or the data would seem to reveal that. A few members cannot show
        every pattern that the error may have, so half of its size is added to each value on its own.
        """
        if not self.finer:
            return d
        rng = np.random.default_rng([self.members.prior.seed, 0xDA7A])
        coarse, errors = self.errors(read)
        squares = (errors[d.columns] ** 2).mean()
        size = np.sqrt(np.maximum(squares, squares.groupby(level=0).transform("mean")).to_numpy())
        return d + _draw(d, coarse, errors, rng) + size / 2 * rng.standard_normal(d.shape)


def _draw(
    values: pd.DataFrame, checked: pd.DataFrame, errors: pd.DataFrame, rng: np.random.Generator
) -> pd.DataFrame:
    """Errors with the mean and the covariance of the checked members'.

    That mean is an extrapolation, so it is itself uncertain by half its size. A member with little of a quantity
    has little of its error, so that one that does not leak is not made to.
    """
    coarse, known = checked[values.columns].to_numpy(), errors[values.columns].to_numpy()
    normal, mean = rng.standard_normal((len(values), MEMBERS + 1)), known.mean(axis=0)
    drawn = (1 + normal[:, :1] / 2) * mean + normal[:, 1:] @ (known - mean) / np.sqrt(MEMBERS - 1)
    typical = np.where(coarse.min(axis=0) >= 0, coarse.mean(axis=0), 0)
    share = np.divide(abs(values.to_numpy()), typical, out=np.ones(values.shape), where=typical > 0)
    return pd.DataFrame(drawn * np.minimum(share, 1), values.index, values.columns)

"""How far to trust a set of chains."""

import numpy as np
import pandas as pd

from jointmodels.engine.lanes import Floats


def chain_statistics(values: Floats) -> pd.DataFrame:
    """Rank-normalised R-hat, effective draws and Monte Carlo error, for values of shape (quantities, chains, draws)."""
    from arviz_stats.base import array_stats  # slow to import

    # R-hat halves each chain, and arviz-stats asks for two before it does.
    halved = values if values.shape[1] > 1 else values[..., : values.shape[2] // 2 * 2].reshape(len(values), 2, -1)
    with np.errstate(all="ignore"):
        return pd.DataFrame(
            {
                "r_hat": array_stats.rhat(halved, method="rank"),
                "ess_bulk": array_stats.ess(values, method="bulk"),
                "ess_tail": array_stats.ess(values, method="tail", prob=(0.05, 0.95)),
                "mcse": array_stats.mcse(values, method="mean"),
            }
        )

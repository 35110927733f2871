"""A straight line through points."""

import numpy as np

from nbeval.stats.scores import Floats


def line_with_band(x: Floats, y: Floats, level: float, steps: int = 21) -> Floats:
    """Rows of x, the least-squares line, and its band. Points may differ in spread (HC3)."""
    from scipy.special import stdtrit

    centre, scale = x.mean(), x.std()
    design = np.column_stack([np.ones(x.size), (x - centre) / scale])
    weights = design / x.size  # Its two columns are orthonormal, so nothing need be inverted.
    leverage = np.minimum((design * weights).sum(axis=1), 0.9)
    fitted = y @ weights
    pulls = weights * ((y - design @ fitted) / (1 - leverage))[:, None]
    grid = np.linspace(x.min(), x.max(), steps)
    at = np.column_stack([np.ones(steps), (grid - centre) / scale])
    errors = np.sqrt(((at @ (pulls.T @ pulls)) * at).sum(axis=1))
    line, half = at @ fitted, stdtrit(x.size - 2, 0.5 + level / 2) * errors
    return np.column_stack([grid, line, line - half, line + half])

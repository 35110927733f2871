"""An uncertain figure."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Interval:
    """An estimate, and the range that holds the true value with probability `level`."""

    estimate: float
    low: float
    high: float
    level: float = 0.95

    def __repr__(self) -> str:
        return f"{self.estimate:.4g} [{self.low:.4g}, {self.high:.4g}]"

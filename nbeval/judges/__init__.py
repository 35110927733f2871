"""Model judges. Each call gives a judge, to pass in `checks=`, to calibrate or to try."""

from nbeval.judges.kinds import pairwise, reference, rubric, yes_no

__all__ = ["pairwise", "reference", "rubric", "yes_no"]

"""This keeps the optimisers' names of release 0.1. They now live in `models.optimisers`."""

from models.optimisers.adam import LinearAdam, RMSProp
from models.optimisers.base import Group
from models.optimisers.base import Optimiser as Descent
from models.optimisers.base import RunLength as Pace
from models.optimisers.sgd import SGD, AveragedSGD

__all__ = ["SGD", "AveragedSGD", "Descent", "Group", "LinearAdam", "Pace", "RMSProp"]

"""Optimisers that update tensors in place from their `.grad`."""

from pyautograd.optim import lr_scheduler as lr_scheduler
from pyautograd.optim.adam import Adam, AdamW
from pyautograd.optim.lbfgs import LBFGS
from pyautograd.optim.optimizer import Optimizer
from pyautograd.optim.rmsprop import RMSprop
from pyautograd.optim.sgd import SGD

__all__ = ["LBFGS", "SGD", "Adam", "AdamW", "Optimizer", "RMSprop"]

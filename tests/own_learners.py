"""Learners as a user writes them. Saved samples name this module, so its classes must stay."""

import numpy as np


class ExponentialWeights:
    def __init__(self, dim, eta=0.5):
        self.eta, self.weights = eta, np.full(dim, 1 / dim)

    def update(self, gradient):
        tilted = self.weights * np.exp(-self.eta * (gradient - gradient.min()))
        self.weights = tilted / tilted.sum()

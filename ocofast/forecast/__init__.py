"""Combine several experts' forecasts, with weights that are learned as the outcomes arrive."""

from ocofast.forecast.combiner import Combiner
from ocofast.forecast.oracles import Oracle, oracle
from ocofast.forecast.result import Combination, Score, Summary

__all__ = ["Combination", "Combiner", "Oracle", "Score", "Summary", "oracle"]

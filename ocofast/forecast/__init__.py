"""Combine several experts' forecasts, with weights that are learned as the outcomes arrive."""

from ocofast.forecast.combiner import Combiner
from ocofast.forecast.comparison import Comparison
from ocofast.forecast.oracles import Oracle, oracle
from ocofast.forecast.panel import Panel
from ocofast.forecast.panel_result import PanelResult
from ocofast.forecast.result import Combination, Score, Summary

__all__ = [
    "Combination",
    "Combiner",
    "Comparison",
    "Oracle",
    "Panel",
    "PanelResult",
    "Score",
    "Summary",
    "oracle",
]

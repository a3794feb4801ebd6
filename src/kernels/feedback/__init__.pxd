# How a loss becomes the round that a rule learns from.

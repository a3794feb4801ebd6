"""Minimizing a sum of convex losses, with a proof. `ocofast.hindsight` and exact leaders use it.

Each module uses only those before it.

- `problem`: a sum of losses, as the terms of `losses/_terms.py` and a regularizer.
- `geometry`, `support`: sets with constraints, and sets that are known by their projections.
- `systems`, `certificate`: Newton steps and lower bounds.
- `linear`, `newton`, `interior`, `hull`, `penalty`: the methods. `structured` chooses among them.
- `ties`: the least norm among best points. `first_order`: losses given as Python functions.
- `least_squares`: many small problems at once.
- `past`: a sum that grows round by round.
"""

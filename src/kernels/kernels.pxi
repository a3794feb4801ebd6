# The kernels. setup.py compiles this file once for each instruction set; the engine imports one
# of the results and calls it through `table`. Each layer uses only those above it.

from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, copysign, fabs, sqrt
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset

from jobs cimport *
from vector cimport *

cdef extern from "entry.h":
    pass

RULES = {}

include "elementary.pxi"
include "layout.pxi"
include "survey.pxi"
include "simplex.pxi"
include "domains.pxi"
include "projections.pxi"
include "linear.pxi"
include "losses.pxi"
include "state.pxi"
include "metric.pxi"
include "round.pxi"
include "feedback.pxi"
include "forecasts.pxi"
include "loop.pxi"
include "players.pxi"
include "lazy_ball.pxi"
include "sparse.pxi"
include "step.pxi"
include "moments.pxi"
include "rules/rates.pxi"
include "rules/descent.pxi"
include "rules/leaders.pxi"
include "rules/hedge.pxi"
include "rules/regrets.pxi"
include "rules/bandits.pxi"
include "rules/coordinates.pxi"
include "rules/newton.pxi"
include "rules/least_squares.pxi"

cdef Kernels kernels = Kernels(
    lanes=LANES, play=play_members, project=project_rows, add_rows=add_rows, digest=digest_rows,
    charge=charge_each, mix_rows=mix_rows, rescale=rescale, new_stepper=new_stepper, step=step,
    follow_least_squares=follow_least_squares, charge_points=charge_points, minimize=minimize_rows,
    draw=draw_index, transpose=transpose_columns, observe=observe, standardize=standardize,
    affines=write_affines,
)
table = PyCapsule_New(&kernels, "ocofast.kernels", NULL)
FIELDS = field_offsets()

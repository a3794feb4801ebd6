# A rule outside the kernels, such as a learner in Python. Its point is wide, and has no scale.

from libc.math cimport NAN

from abi.nodes cimport FUNCTION, ForeignRound
from kernels.rule cimport Pack, Round, Rule, wide
from kernels.simd.elementary cimport any_not_finite
from kernels.simd.layout cimport copy_row
from kernels.simd.reductions cimport largest_magnitude
from kernels.simd.vector cimport lane_of, splat


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    cdef ForeignRound told = ForeignRound(
        loss=round.loss, x=<const double*>round.data, y=lane_of(round.y, 0),
        quantile=lane_of(round.quantile, 0), t=round.t,
    )
    if not pack.node.exact or round.loss == FUNCTION:
        copy_row(wide(pack), round.x, round.slope, pack.scratch)
        told.x = <const double*>pack.scratch
        if any_not_finite(largest_magnitude(wide(pack), pack.scratch)):
            pack.point[0] = splat(NAN)
            return
    pack.bound_sum += pack.node.foreign(pack.node.context, pack.member, &told, <double*>pack.point)


cdef inline void describe(Rule* rule) noexcept nogil:
    rule.step = step

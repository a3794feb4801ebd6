# G, the sum of the gradients. On a simplex the leader's sum is kept near zero, where differences
# are exact. The sums are known up to a common shift, and `least` is the smallest of them.

from libc.math cimport INFINITY

from abi.nodes cimport Domain
from kernels.rule cimport Pack, Round, gradient
from kernels.simd.layout cimport Shape, inside, inside_or
from kernels.simd.reductions cimport Accumulator, dot, feed, fold, starting_at
from kernels.simd.vector cimport minimum, vec


cdef inline void accumulate_entry(
    Shape shape, vec* sums, vec shift, Round round, Py_ssize_t i, Accumulator* least
) noexcept nogil:
    sums[i] = inside(shape, i, (sums[i] - shift) + gradient(shape, round, i))
    feed(shape, least, minimum, inside_or(shape, i, sums[i], INFINITY))


cdef inline vec accumulate(
    Shape shape, const Domain* domain, vec* sums, vec shift, Round round
) noexcept nogil:
    """G += g. `shift` is the old `least`, and the new one is returned."""
    cdef Accumulator least = starting_at(INFINITY)
    cdef Py_ssize_t i
    for i in range(shape.size):
        accumulate_entry(shape, sums, shift, round, i, &least)
    return fold(shape, least, minimum) if domain.shift_invariant else shift


cdef inline void add_stability(Shape shape, Pack* pack, Round round) noexcept nogil:
    """The term g . (w_t - w_t+1) of a leader's bound, once it has moved."""
    if round.audited:
        pack.bound_sum += round.slope * (
            round.prediction - pack.scale * dot(shape, pack.point, round.x)
        )

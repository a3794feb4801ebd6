# Follow the regularized leader with entropy on a capped simplex: w = min(c prior exp(-eta G), cap),
# for the c that makes it sum to the radius. All else is as on a box.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY

from kernels.domains.caps cimport find_threshold
from kernels.rule cimport Pack, Rule
from kernels.rules cimport box_entropy
from kernels.simd.elementary cimport log, positive
from kernels.simd.layout cimport Shape, shared_entry
from kernels.simd.reductions cimport Accumulator, feed, fold, starting_at
from kernels.simd.vector cimport bits, choose, maximum, minimum, splat, vec


cdef inline void decide(Pack* pack) noexcept nogil:
    cdef const box_entropy.State* state = <box_entropy.State*>pack.state
    cdef Shape shape = pack.shape
    cdef Accumulator least = starting_at(DBL_MAX), greatest = starting_at(-DBL_MAX)
    cdef vec cap, lag, score
    cdef bits takes_part
    cdef Py_ssize_t i
    for i in range(shape.size):
        cap = shared_entry(shape, pack.domain.upper, i)
        takes_part = positive(minimum(state.prior[i], cap))
        lag = minimum(state.eta * (state.sums[i] - state.least), splat(1e300))
        score = log(state.prior[i]) - log(cap) - lag
        pack.scratch[i] = choose(takes_part, score, splat(-INFINITY))
        feed(shape, &least, minimum, choose(takes_part, score, splat(INFINITY)))
        feed(shape, &greatest, maximum, pack.scratch[i])
    cdef vec high = fold(shape, greatest, maximum) + log(splat(shape.dim))
    pack.threshold = find_threshold(
        shape, pack.domain, True, pack.scratch, fold(shape, least, minimum) - 1.0, high,
        pack.threshold, pack.point,
    )


cdef inline void describe(Rule* rule) noexcept nogil:
    box_entropy.describe(rule)
    rule.decide = decide


cdef inline void describe_adaptive(Rule* rule) noexcept nogil:
    box_entropy.describe_adaptive(rule)
    rule.decide = decide

# Exponential weights. The state is the summed losses, never the weights, so an expert whose
# weight has underflowed can still come back.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY

from kernels.rule cimport Pack, Round
from kernels.simd.elementary cimport LOG2_E, exp2_product, positive
from kernels.simd.layout cimport Row, Shape, entry, inside
from kernels.simd.reductions cimport Accumulator, add, empty_sum, feed, fold, starting_at, total
from kernels.simd.vector cimport (
    any_lane, bits, choose, less, maximum, minimum, only, out_of_line, prefetch, splat, vec,
)

cdef struct Exponents:
    # Of the weights prior * exp(-eta (sums - least)). Without a prior, it is 1.
    const vec* sums
    vec least, eta
    const vec* prior


cdef inline vec exponentiate(Shape shape, Exponents terms, vec* out, Row row) noexcept nogil:
    """Write the weights, and return their sum. Memory is idle meanwhile, so if the round's row
    is given, the next is fetched."""
    cdef Accumulator masses = empty_sum()
    cdef vec weight, rate = maximum(-LOG2_E * terms.eta, splat(-DBL_MAX))
    cdef Py_ssize_t i
    for i in range(shape.size):
        weight = inside(shape, i, exp2_product(terms.sums[i] - terms.least, rate))
        if row and shape.is_long and not shape.packed:
            prefetch(&row[i] + shape.size)
        out[i] = weight
        add(shape, &masses, weight)
    if terms.prior:
        masses = empty_sum()
        for i in range(shape.size):
            out[i] *= terms.prior[i]
            add(shape, &masses, out[i])
    return total(shape, masses)


cdef inline void softmax(Shape shape, Pack* pack, Exponents terms) noexcept nogil:
    pack.scale = splat(pack.domain.radius) / exponentiate(shape, terms, pack.point, NULL)


cdef inline void exponentiate_awake(
    const Shape* shape, const Exponents* terms, Row awake, vec* out
) noexcept nogil:
    cdef Accumulator least = starting_at(INFINITY)
    cdef Exponents among = terms[0]
    cdef Py_ssize_t i
    for i in range(shape.size):
        feed(shape[0], &least, minimum, choose(positive(awake[i]), terms.sums[i], splat(INFINITY)))
    among.least = fold(shape[0], least, minimum)
    exponentiate(shape[0], among, out, NULL)


cdef inline void weigh_from_best_awake(
    Pack* pack, Exponents terms, Row awake, vec* out
) noexcept nogil:
    """For a rule's `reweigh`."""
    out_of_line(exponentiate_awake, &pack.shape, &terms, awake, out)


cdef inline void add_second_moment(Shape shape, Pack* pack, Round round, vec eta) noexcept nogil:
    """Hedge's term eta / 2 * w . l^2, with l shifted up to zero if any of it is negative."""
    if not round.audited:
        return
    cdef Accumulator moments = empty_sum()
    cdef bits negative = less(round.slope * round.offset, splat(0))
    cdef vec shifted, moment = round.products.wxx
    cdef Py_ssize_t i
    if any_lane(negative):
        for i in range(shape.size):
            shifted = entry(shape, round.x, i) - only(negative, round.offset)
            add(shape, &moments, pack.point[i] * shifted * shifted)
        moment = total(shape, moments)
    pack.bound_sum += moment * (0.5 * eta * pack.scale * round.slope * round.slope)

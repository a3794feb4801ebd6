# r, the regret of the round against each expert.

from kernels.rule cimport Pack, Round
from kernels.simd.elementary cimport absolute, positive, ratio
from kernels.simd.layout cimport Row, Shape, entry, inside
from kernels.simd.reductions cimport Accumulator, add, empty_sum, total, unit_for
from kernels.simd.vector cimport (
    any_lane, bits, choose, equal, less, likely, maximum, only, splat, unlikely, vec,
)

cdef struct Regrets:
    # r = slope * (incurred - (x - offset))
    Row x
    vec slope, incurred, offset
    vec magnitude  # of the terms that r is the difference of
    vec largest  # of abs(r)


cdef inline Regrets regrets_of(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef Regrets regrets = Regrets(
        x=round.x, slope=round.slope, incurred=round.prediction, offset=splat(0),
        magnitude=absolute(round.slope * round.prediction), largest=splat(0),
    )
    cdef Accumulator products = empty_sum()
    cdef bits swamped = less(1e3 * round.spread, regrets.magnitude)
    cdef const vec* played = round.played if round.played else <const vec*>pack.point
    cdef vec scale = splat(1) if round.played else pack.scale
    cdef Py_ssize_t i
    if round.of_regrets:
        regrets.incurred = regrets.magnitude = splat(0)
    elif unlikely(any_lane(swamped)):  # a common offset has taken digits from the prediction
        for i in range(shape.size):
            add(shape, &products, played[i] * (entry(shape, round.x, i) - round.offset))
        regrets.incurred = choose(swamped, scale * total(shape, products), regrets.incurred)
        regrets.offset = only(swamped, round.offset)
    cdef vec greatest = regrets.slope * (regrets.incurred - (round.offset - regrets.offset))
    regrets.largest = maximum(greatest, round.spread - greatest)
    return regrets


cdef inline vec regret(Shape shape, Regrets regrets, Py_ssize_t i) noexcept nogil:
    cdef vec x = entry(shape, regrets.x, i) - regrets.offset
    return inside(shape, i, regrets.slope * (regrets.incurred - x))


cdef inline void normalize_or_spread(Shape shape, Pack* pack, vec mass) noexcept nogil:
    """Play in proportion to the point, or uniformly if it is all zero."""
    cdef bits empty = ~positive(mass)
    cdef bits extreme = less(mass, splat(1e-30)) | less(splat(1e30), mass)  # w . x could overflow
    cdef vec unit
    cdef Py_ssize_t i
    if unlikely(any_lane(extreme)):
        unit = unit_for(mass)
        for i in range(shape.size):
            pack.point[i] = choose(empty, inside(shape, i, splat(1)), unit * pack.point[i])
        mass = choose(empty, splat(shape.dim), unit * mass)
    pack.scale = splat(1) / mass


cdef inline vec keep_squares_in_range(
    Shape shape, vec size, vec* unit, vec* regrets, vec* squares
) noexcept nogil:
    """Choose the unit from the first regrets, and again if later ones are vastly larger.

    The unit is a power of two, or 0 at first. Returns the factor by which it has changed.
    """
    cdef bits outgrown = less(splat(1e50), size * unit[0])
    outgrown |= equal(unit[0], splat(0)) & positive(size)
    if likely(not any_lane(outgrown)):
        return splat(1)
    cdef vec new_unit = choose(outgrown, unit_for(size), unit[0])
    cdef vec factor = ratio(new_unit, unit[0])
    cdef Py_ssize_t i
    for i in range(shape.size):
        regrets[i] *= factor
        squares[i] = squares[i] * factor * factor
    unit[0] = new_unit
    return factor

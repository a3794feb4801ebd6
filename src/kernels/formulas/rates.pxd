# Rates that adapt to the gradients.

from kernels.rule cimport Pack, Round
from kernels.simd.elementary cimport absolute, inverse_root_near_one, ratio
from kernels.simd.layout cimport Row, Shape, entry, inside
from kernels.simd.reductions cimport (
    Accumulator, add, careful_norm, empty_sum, starting_at, total, unit_for, unsafe_square,
)
from kernels.simd.summary cimport extent_of
from kernels.simd.vector cimport (
    any_lane, bits, choose, equal, less, likely, maximum, minimum, out_of_line, root, splat,
    unlikely, vec,
)


cdef inline vec grown_root(vec size, vec g) noexcept nogil:
    """sqrt(size^2 + g^2) at any magnitude, and exactly `size` where g is 0."""
    cdef vec unit, square = size * size + g * g
    cdef bits unsafe = unsafe_square(square) & ~equal(g, splat(0))
    if likely(not any_lane(unsafe)):
        return choose(equal(g, splat(0)), size, root(square))
    unit = unit_for(maximum(size, absolute(g)))
    return root((unit * size) * (unit * size) + (unit * g) * (unit * g)) / unit


cdef inline void subtract_mean(Shape shape, Row x, vec* out) noexcept nogil:
    """Write x less its mean, which is all that a simplex feels of it. `out` may be x."""
    cdef Accumulator shares = empty_sum()
    cdef vec least = extent_of(shape, x).least
    cdef Py_ssize_t i
    for i in range(shape.size):
        out[i] = inside(shape, i, entry(shape, x, i) - least)
        add(shape, &shares, out[i] * (1.0 / shape.dim))
    cdef vec mean = total(shape, shares)
    for i in range(shape.size):
        out[i] = inside(shape, i, out[i] - mean)


cdef inline vec centred_square(Shape shape, Round round) noexcept nogil:
    """norm(x - mean)^2 in one pass. One entry is 0, so the difference cancels at most dim-fold."""
    cdef Accumulator sums = starting_at(0), squares = starting_at(0)
    cdef vec excess
    cdef Py_ssize_t i
    for i in range(shape.size):
        excess = inside(shape, i, entry(shape, round.x, i) - round.offset)
        add(shape, &sums, excess)
        add(shape, &squares, excess * excess)
    cdef vec summed = total(shape, sums)
    return total(shape, squares) - summed * (summed * (1.0 / shape.dim))


cdef inline vec grown_norm(
    Shape shape, vec norm_before, Row x, vec slope, vec x_square, vec* centred
) noexcept nogil:
    """Add norm(slope * x)^2 under the root, at any magnitude.

    If `centred` is not NULL, it is scratch, and the norm is that of x less its mean.
    """
    cdef vec square = norm_before * norm_before + slope * slope * x_square
    cdef vec latest, earlier, unit, norm = root(square)
    cdef bits unsafe = unsafe_square(square) | less(x_square, splat(1e-280))
    if unlikely(any_lane(unsafe)):
        if centred:
            out_of_line(subtract_mean, shape, x, centred)
            x = centred
        latest = absolute(slope) * careful_norm(shape, x)
        unit = unit_for(maximum(latest, norm_before))
        latest, earlier = latest * unit, norm_before * unit
        norm = choose(unsafe, root(latest * latest + earlier * earlier) / unit, norm)
    return norm


cdef inline vec adapted_rate(
    Shape shape, Pack* pack, Round round, vec reach, vec* gradient_norm
) noexcept nogil:
    """reach / sqrt(sum norm(g)^2), this round included, and 0 until a gradient is not."""
    cdef vec* centred = pack.scratch if pack.domain.shift_invariant else NULL
    cdef vec square = centred_square(shape, round) if pack.domain.shift_invariant else round.square
    cdef vec inverse = splat(1) / gradient_norm[0]
    cdef vec growth = (round.slope * round.slope) * (inverse * (inverse * square))
    gradient_norm[0] = grown_norm(shape, gradient_norm[0], round.x, round.slope, square, centred)
    # One learner's next round waits for this rate, and a series is quicker than root and quotient.
    cdef bits is_small = less(growth, splat(2e-3)) & less(splat(1e-280), square)
    if not shape.packed and not any_lane(~is_small):
        return minimum(reach * inverse, splat(1e308)) * inverse_root_near_one(growth)
    return minimum(ratio(reach, gradient_norm[0]), splat(1e308))

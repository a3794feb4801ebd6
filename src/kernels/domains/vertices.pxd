# Linear losses on a domain whose vertices lie on the axes.

from libc.math cimport INFINITY

from kernels.simd.elementary cimport absolute, with_sign
from kernels.simd.layout cimport Row, Shape, entry, inside_or
from kernels.simd.reductions cimport Accumulator, add, empty_sum, feed, fold, starting_at, total
from kernels.simd.vector cimport equal, minimum, only, splat, vec


cdef inline vec share_among_best(
    Shape shape, Row sums, const vec* residues, vec best, bint signed_vertices, vec* point,
    vec* scratch,
) noexcept nogil:
    """Mark the unit vertices that have the least loss, which is `best` but for the residues.

    Returns how many there are.
    """
    cdef Accumulator least = starting_at(INFINITY), counts = empty_sum()
    cdef vec g, excess, sign = splat(1)
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = entry(shape, sums, i)
        if signed_vertices:
            sign = only(~equal(g, splat(0)), with_sign(splat(1), -g))
        excess = (sign * g - best) + sign * (residues[i] if residues else splat(0))
        point[i], scratch[i] = sign, inside_or(shape, i, excess, INFINITY)
        feed(shape, &least, minimum, scratch[i])
    best = fold(shape, least, minimum)
    for i in range(shape.size):
        point[i] = only(equal(scratch[i], best), point[i])
        add(shape, &counts, absolute(point[i]))
    return total(shape, counts)

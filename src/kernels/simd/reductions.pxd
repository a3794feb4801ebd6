# Sums, extremes and norms of a point, in either layout.

from libc.math cimport INFINITY

from kernels.simd.elementary cimport ROUNDER, absolute
from kernels.simd.layout cimport Row, Shape, entry
from kernels.simd.vector cimport (
    LANES, as_bits, as_vec, bits, exchange, less, maximum, minimum, only, out_of_line, root, splat,
    vec,
)

cdef struct Accumulator:
    # A reduction under way. Terms go to the accumulators in turn, so none waits for the last.
    vec a, b

ctypedef vec (*Combine)(vec, vec) noexcept nogil


cdef inline vec plus(vec a, vec b) noexcept nogil:
    return a + b


cdef inline Accumulator starting_at(double neutral) noexcept nogil:
    return Accumulator(a=splat(neutral), b=splat(neutral))


cdef inline Accumulator empty_sum() noexcept nogil:
    return starting_at(-0.0)  # unlike +0, adding -0 changes nothing, so the compiler may skip it


cdef inline void feed(
    Shape shape, Accumulator* accumulator, Combine combine, vec term
) noexcept nogil:
    cdef vec combined = combine(term, accumulator.a)
    if shape.is_long:
        accumulator[0] = Accumulator(a=accumulator.b, b=combined)
    else:
        accumulator.a = combined


cdef inline vec fold_lanes(Shape shape, Combine combine, vec v) noexcept nogil:
    """Combine the lanes of each problem, and leave the result in all of them."""
    if not shape.packed:
        v = combine(v, exchange(v, 1))
        if LANES > 2:
            v = combine(v, exchange(v, 2))
        if LANES > 4:
            v = combine(v, exchange(v, 4))
    return v


cdef inline vec fold(Shape shape, Accumulator accumulator, Combine combine) noexcept nogil:
    cdef vec both = combine(accumulator.a, accumulator.b) if shape.is_long else accumulator.a
    return fold_lanes(shape, combine, both)


cdef inline void add(Shape shape, Accumulator* accumulator, vec term) noexcept nogil:
    feed(shape, accumulator, plus, term)


cdef inline vec total(Shape shape, Accumulator accumulator) noexcept nogil:
    return fold(shape, accumulator, plus)


cdef inline vec dot(Shape shape, const vec* point, Row row) noexcept nogil:
    cdef Accumulator products = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &products, point[i] * entry(shape, row, i))
    return total(shape, products)


cdef inline vec sum_of(Shape shape, const vec* point) noexcept nogil:
    cdef Accumulator terms = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &terms, point[i])
    return total(shape, terms)


cdef inline bits counted(bits counts, bits mask) noexcept nogil:
    """Add one in the lanes of the mask, which as an integer is -1 there."""
    return counts - mask


cdef inline vec total_count(Shape shape, bits counts) noexcept nogil:
    return fold_lanes(shape, plus, as_vec(counts + as_bits(splat(ROUNDER))) - ROUNDER)


cdef inline vec largest_magnitude(Shape shape, Row row) noexcept nogil:
    cdef Accumulator largest = starting_at(0)
    cdef Py_ssize_t i
    for i in range(shape.size):
        feed(shape, &largest, maximum, absolute(entry(shape, row, i)))
    return fold(shape, largest, maximum)


cdef inline bits unsafe_square(vec square) noexcept nogil:
    """Where a sum of squares may have overflowed, or lost terms to underflow."""
    return ~(less(splat(1e-280), square) & less(square, splat(1e280)))


cdef inline vec unit_for(vec magnitude) noexcept nogil:
    """A power of two that brings a magnitude near 1. Multiplying by it is exact."""
    cdef vec clipped = minimum(maximum(magnitude, splat(1e-307)), splat(1e307))
    return splat(1) / only(as_bits(splat(INFINITY)), clipped)


cdef inline vec square_norm(Shape shape, Row row, vec factor) noexcept nogil:
    """norm(factor * row)^2"""
    cdef Accumulator squares = empty_sum()
    cdef vec scaled
    cdef Py_ssize_t i
    for i in range(shape.size):
        scaled = factor * entry(shape, row, i)
        add(shape, &squares, scaled * scaled)
    return total(shape, squares)


cdef inline vec rescaled_norm(Shape shape, Row row) noexcept nogil:
    cdef vec unit = unit_for(largest_magnitude(shape, row))
    return root(square_norm(shape, row, unit)) / unit


cdef inline vec careful_norm(Shape shape, Row row) noexcept nogil:
    """The Euclidean norm, for rows whose squares leave the range of a double."""
    return out_of_line(rescaled_norm, shape, row)

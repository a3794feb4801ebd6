# The two ways to fill lanes.
#
#   wide:    lanes hold neighbouring coordinates of one problem, and its scalars fill every lane
#   packed:  lanes hold the same coordinate of LANES independent problems
#
# Either way a point is an array of vectors and a scalar is one vector, so each formula is
# written once. Kernels are inlined under a Shape whose flags are constants, and the compiler
# drops the branches of the other layout.

from kernels.simd.vector cimport (
    LANES, bits, choose, lane_numbers, less, likely, load_masked, only, splat, vec,
)

cdef enum:
    SHORT_SIZE = 6  # vectors; loops over so few are unrolled whole

cdef struct Shape:
    bits tail  # the lanes of the last vector of a wide point that are coordinates
    bint packed
    bint is_long  # a reduction has enough terms to repay two accumulators
    bint defers  # a step along a row may wait for the pass that reads the next
    bint is_held  # the size is a constant too, and the point is in registers
    bint broadcasts  # packed only: a row is one for all lanes, and is read where it stands
    Py_ssize_t dim
    Py_ssize_t size  # vectors in a point

# A read-only point. A user's row is not padded, so read it through `entry`.
ctypedef const vec* Row


cdef inline Shape shape_of(Py_ssize_t dim, bint packed) noexcept nogil:
    cdef Shape shape
    shape.packed, shape.is_long, shape.dim = packed, True, dim
    shape.defers = shape.is_held = shape.broadcasts = False
    shape.size = dim if packed else (dim + LANES - 1) // LANES
    shape.tail = less(lane_numbers(), splat((dim - 1) % LANES + 1))
    return shape


cdef inline Shape fixed(Shape shape, bint packed, bint is_long) noexcept nogil:
    """The same shape, with flags that the compiler knows."""
    shape.packed, shape.is_long = packed, is_long
    shape.defers = shape.is_held = shape.broadcasts = False
    return shape


cdef inline Shape of_size(Shape shape, Py_ssize_t size) noexcept nogil:
    """The same shape, with a size that the compiler knows."""
    shape.size, shape.dim = size, size if shape.packed else shape.dim
    return shape


cdef inline bint is_whole(Shape shape, Py_ssize_t i) noexcept nogil:
    return shape.packed or likely(i + 1 != shape.size)


cdef inline vec inside(Shape shape, Py_ssize_t i, vec v) noexcept nogil:
    """Vector i of a point, with zeros in the lanes that are only padding."""
    return v if is_whole(shape, i) else only(shape.tail, v)


cdef inline vec inside_or(Shape shape, Py_ssize_t i, vec v, double filler) noexcept nogil:
    return v if is_whole(shape, i) else choose(shape.tail, v, splat(filler))


cdef inline vec entry(Shape shape, Row row, Py_ssize_t i) noexcept nogil:
    if shape.broadcasts:
        return splat((<const double*>row)[i])
    return row[i] if is_whole(shape, i) else load_masked(<const double*>&row[i], shape.tail)


cdef inline vec shared_entry(Shape shape, const double* values, Py_ssize_t i) noexcept nogil:
    """Vector i of a row that all problems have in common."""
    return splat(values[i]) if shape.packed else entry(shape, <Row>values, i)


cdef inline vec coordinate_of(Shape shape, Row row, Py_ssize_t k) noexcept nogil:
    """Coordinate k, as a number."""
    return row[k] if shape.packed else splat((<const double*>row)[k])


cdef inline vec indices(Shape shape, Py_ssize_t i) noexcept nogil:
    """Which coordinate each lane of vector i holds."""
    return splat(i) if shape.packed else splat(i * LANES) + lane_numbers()


cdef inline void copy_row(Shape shape, Row row, vec factor, vec* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(shape.size):
        out[i] = factor * entry(shape, row, i)

# Moving points between rows of doubles and either layout.

from libc.stdlib cimport malloc

from abi.nodes cimport aligned
from kernels.simd.layout cimport Row, Shape
from kernels.simd.vector cimport (
    LANES, gather, interleave, lane_of, load_masked, out_of_line, splat, vec,
)


cdef inline void offsets_of_lanes(Py_ssize_t step, int members, Py_ssize_t* out) noexcept nogil:
    """Lanes beyond the last member repeat it."""
    cdef int lane
    for lane in range(LANES):
        out[lane] = min(lane, members - 1) * step


cdef inline void transpose(vec* square) noexcept nogil:
    """LANES vectors, by swapping ever larger blocks across the diagonal."""
    cdef vec first, second
    cdef int level, block, i
    for level in range(3):
        block = 1 << level
        for i in range(LANES if block < LANES else 0):
            if not i & block:
                first, second = square[i], square[i + block]
                square[i] = interleave(first, second, block, False)
                square[i + block] = interleave(first, second, block, True)


cdef inline Row read_row(
    Shape shape, const double* x, const Py_ssize_t* lane_offsets, vec* staging
) noexcept nogil:
    """One row for each lane, transposed into `staging`. Without offsets all lanes share a row."""
    cdef vec square[LANES]
    cdef Py_ssize_t i, squares = shape.size // LANES, rest = shape.size % LANES
    cdef int lane
    if not shape.packed or shape.broadcasts:
        return <Row>(x + lane_offsets[0] if lane_offsets else x)
    if not lane_offsets:
        for i in range(shape.size):
            staging[i] = splat(x[i])
        return staging
    for i in range(squares):
        for lane in range(LANES):
            square[lane] = (<Row>(x + lane_offsets[lane]))[i]
        transpose(square)
        for lane in range(LANES):
            staging[i * LANES + lane] = square[lane]
    if 2 * rest <= LANES:
        for i in range(squares * LANES, shape.size):
            staging[i] = gather(x + i, lane_offsets)
        return staging
    for lane in range(LANES):
        square[lane] = load_masked(x + lane_offsets[lane] + squares * LANES, shape.tail)
    transpose(square)
    for lane in range(LANES - 1):
        if lane < rest:
            staging[squares * LANES + lane] = square[lane]
    return staging


cdef inline void write_lanes_as_rows(
    const double* point, Py_ssize_t step, vec scale, Py_ssize_t dim, double* out,
    Py_ssize_t lane_step, int problems,
) noexcept nogil:
    """The vectors of the packed point start `step` entries apart."""
    cdef vec square[LANES]
    cdef Py_ssize_t i, squares = dim // LANES if problems == LANES else 0
    cdef int lane
    for i in range(squares):
        for lane in range(LANES):
            square[lane] = scale * (<Row>(point + (i * LANES + lane) * step))[0]
        transpose(square)
        for lane in range(LANES):
            (<vec*>(out + lane * lane_step))[i] = square[lane]
    for i in range(squares * LANES, dim):
        for lane in range(LANES):
            if lane < problems:
                out[lane * lane_step + i] = lane_of(scale, lane) * point[i * step + lane]


cdef inline void write_packed_rows(
    const vec* point, vec scale, Py_ssize_t dim, double* out, Py_ssize_t lane_step, int problems
) noexcept nogil:
    write_lanes_as_rows(<const double*>point, LANES, scale, dim, out, lane_step, problems)


cdef inline void write_rows(
    Shape shape, const vec* point, vec scale, double* out, Py_ssize_t lane_step, int problems
) noexcept nogil:
    """Write scale * point as one unpadded row for each problem."""
    cdef Py_ssize_t i, last = shape.size - 1
    cdef int lane
    if shape.packed:
        out_of_line(write_packed_rows, point, scale, shape.dim, out, lane_step, problems)
    elif shape.dim >= LANES:
        for i in range(last):
            (<vec*>out)[i] = scale * point[i]
        i = shape.dim - LANES  # the last vector overlaps the one before
        (<vec*>(out + i))[0] = scale * (<const vec*>(<const double*>point + i))[0]
    else:
        for lane in range(shape.dim):
            out[lane] = lane_of(scale, 0) * (<const double*>point)[lane]


cdef inline vec* allocate(Py_ssize_t vectors, void** to_free) noexcept nogil:
    """Scratch memory, or NULL."""
    to_free[0] = malloc(vectors * sizeof(vec) + 63)
    return <vec*>aligned(to_free[0])

# Passes over a table that involve no learner.

from libc.string cimport memset

from abi.nodes cimport PADDING, LossKind
from kernels.feedback.bandit cimport first_to_pass
from kernels.losses cimport Tangent, tangent_at
from kernels.simd.elementary cimport add_exactly
from kernels.simd.layout cimport Row, Shape, entry, shape_of
from kernels.simd.rows cimport write_lanes_as_rows, write_rows
from kernels.simd.summary cimport Checksum, check_in, digest_of, empty_checksum, summarize
from kernels.simd.vector cimport LANES, lane_of, out_of_line, prefetch, splat, vec

cdef enum:
    NARROW = 32  # columns


cdef inline void add_wide_rows(
    const double* x, Py_ssize_t rows, Py_ssize_t dim, bint exact, double* sums, double* residues,
    Checksum* out,
) noexcept nogil:
    cdef Checksum checksum = out[0]  # a local stays in registers
    cdef Shape shape = shape_of(dim, packed=False)
    cdef Py_ssize_t first, count, i, t
    cdef Py_ssize_t ahead = 16 * dim if dim <= 256 else 64  # the hardware cannot guess this order
    cdef vec term, column, residue, plain
    for first in range(0, rows, 8):
        count = min(8, rows - first)
        for i in range(shape.size):
            column, residue, plain = (<vec*>sums)[i], (<vec*>residues)[i], splat(0)
            for t in range(first, first + count):
                term = entry(shape, <Row>(x + t * dim), i)
                prefetch(x + t * dim + i * LANES + ahead)
                check_in(&checksum, term)
                if exact:
                    add_exactly(&column, &residue, term)
                else:
                    plain += term
            add_exactly(&column, &residue, plain)
            (<vec*>sums)[i], (<vec*>residues)[i] = column, residue
    out[0] = checksum


cdef inline unsigned long long add_rows(
    const double* x, Py_ssize_t rows, Py_ssize_t dim, bint exact, double* sums, double* residues
) noexcept nogil:
    """Add each column of x to sums + residues, which are padded arrays. Returns a checksum of x.

    Unless `exact`, eight rows at a time are first added plainly. That is three times as fast,
    and the error stays at a few ulp of the terms however many there are. Short rows are read
    several as one, so that they fill whole vectors.
    """
    cdef double parts[2 * PADDING * NARROW]
    cdef Py_ssize_t width = PADDING * dim, groups = rows // PADDING
    cdef Checksum checksum = empty_checksum(), unread = checksum
    if dim <= NARROW and groups >= 32:
        memset(parts, 0, 2 * width * sizeof(double))
        out_of_line(add_wide_rows, x, groups, width, exact, &parts[0], parts + width, &checksum)
        out_of_line(add_wide_rows, &parts[0], 2 * PADDING, dim, True, sums, residues, &unread)
        x, rows = x + groups * width, rows % PADDING
    out_of_line(add_wide_rows, x, rows, dim, exact, sums, residues, &checksum)
    return digest_of(checksum)


cdef inline void add_gram(
    const double* table, Py_ssize_t rows, Py_ssize_t width, double* gram
) noexcept nogil:
    """gram += table' table, on and below the diagonal. The width of both is padded."""
    cdef vec sums[PADDING]
    cdef const double* row
    cdef Py_ssize_t block, i, j, t
    cdef int k
    for block in range(width // PADDING):
        i = block * PADDING
        for j in range((i + PADDING) // LANES):
            for k in range(PADDING):
                sums[k] = splat(0)
            for t in range(rows):
                row = table + t * width
                for k in range(PADDING):
                    sums[k] += splat(row[i + k]) * (<const vec*>row)[j]
            for k in range(PADDING):
                (<vec*>(gram + (i + k) * width))[j] += sums[k]


cdef inline unsigned long long digest_rows(
    const double* x, Py_ssize_t rows, Py_ssize_t dim
) noexcept nogil:
    """What the round loop finds for a single learner on these rows."""
    cdef Shape shape = shape_of(dim, packed=False)
    cdef Checksum checksum = empty_checksum()
    cdef Py_ssize_t t
    for t in range(rows):
        summarize(shape, <Row>(x + t * dim), NULL, False, &checksum)
    return digest_of(checksum)


cdef inline void rescale(
    const double* x, double scale, double* out, Py_ssize_t count
) noexcept nogil:
    write_rows(shape_of(count, packed=False), <const vec*>x, splat(scale), out, 0, 1)


cdef inline void transpose_columns(
    const double* columns, Py_ssize_t column_step, Py_ssize_t count, Py_ssize_t dim, double* rows,
    Py_ssize_t row_step,
) noexcept nogil:
    """Contiguous columns are packed points already, with a row in each lane. They are read a few
    at a time, because the processor can fetch ahead in only so many places."""
    cdef Py_ssize_t i, t
    for i in range(0, dim, 8):
        t = 0
        while t < count:
            write_lanes_as_rows(
                columns + i * column_step + t, column_step, splat(1), min(8, dim - i),
                rows + t * row_step + i, row_step, min(<Py_ssize_t>LANES, count - t),
            )
            t += LANES


cdef inline void write_tangents(
    LossKind kind, double quantile, const double* p, const double* y, Py_ssize_t count,
    double* losses, double* slopes,
) noexcept nogil:
    """The loss and slope of many rounds whose predictions are known. The outputs are padded."""
    cdef Shape shape = shape_of(count, packed=False)
    cdef Tangent tangent
    cdef Py_ssize_t i
    for i in range(shape.size):
        tangent = tangent_at(
            kind, splat(quantile), entry(shape, <Row>p, i), entry(shape, <Row>y, i)
        )
        (<vec*>losses)[i], (<vec*>slopes)[i] = tangent.loss, tangent.slope


cdef inline Py_ssize_t draw_index(
    const double* weights, Py_ssize_t dim, double uniform
) noexcept nogil:
    cdef Shape shape = shape_of(dim, packed=False)
    return <Py_ssize_t>lane_of(first_to_pass(shape, <const vec*>weights, splat(uniform)), 0)

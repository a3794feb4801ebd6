# Passes over the data that involve no learner.


cdef void add_rows(
    const double* x, Py_ssize_t rows, Py_ssize_t dim, bint exact, double* sums, double* residues
) noexcept nogil:
    """Add each column of x to sums + residues, which are padded arrays.

    Unless `exact`, eight rows at a time are first added plainly. That is three times as fast,
    and the error stays at a few ulp of the terms however many there are.
    """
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
                if exact:
                    add_exactly(&column, &residue, term)
                else:
                    plain += term
            add_exactly(&column, &residue, plain)
            (<vec*>sums)[i], (<vec*>residues)[i] = column, residue


cdef inline Checksum empty_checksum() noexcept nogil:
    cdef Checksum checksum
    checksum.first = checksum.second = as_bits(splat(0))
    return checksum


cdef unsigned long long digest_of(Checksum checksum) noexcept nogil:
    cdef unsigned long long words[2 * LANES]
    cdef unsigned long long digest = 0
    cdef int i
    memcpy(words, &checksum, sizeof(words))
    for i in range(2 * LANES):
        digest = (digest + words[i]) * 0x9E3779B97F4A7C15ULL
    return digest


cdef unsigned long long digest_rows(
    const double* x, Py_ssize_t rows, Py_ssize_t dim
) noexcept nogil:
    """What the round loop finds for a single learner on these rows."""
    cdef Shape shape = shape_of(dim, packed=False)
    cdef Checksum checksum = empty_checksum()
    cdef Py_ssize_t t
    for t in range(rows):
        summarize(shape, <Row>(x + t * dim), NULL, False, &checksum)
    return digest_of(checksum)


cdef void mix_rows(
    const double* matrix, Py_ssize_t rows, Py_ssize_t stride, const double* weights,
    Py_ssize_t columns, double* out,
) noexcept nogil:
    """out = weights @ matrix, over a padded number of columns. Rows of weight 0 are not read."""
    cdef Py_ssize_t i, row = 0
    cdef Row chosen[4]
    cdef double factors[4]
    cdef int k
    memset(out, 0, columns * sizeof(double))
    while row < rows:
        for k in range(4):
            chosen[k], factors[k] = <Row>matrix, 0
        k = 0
        while k < 4 and row < rows:
            chosen[k], factors[k] = <Row>(matrix + row * stride), weights[row]
            k += weights[row] != 0
            row += 1
        for i in range(columns // LANES):
            (<vec*>out)[i] += (factors[0] * chosen[0][i] + factors[1] * chosen[1][i]) + (
                factors[2] * chosen[2][i] + factors[3] * chosen[3][i]
            )


cdef void rescale(const double* x, double scale, double* out, Py_ssize_t count) noexcept nogil:
    write_rows(shape_of(count, packed=False), <const vec*>x, splat(scale), out, 0, 1)


cdef void transpose_columns(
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

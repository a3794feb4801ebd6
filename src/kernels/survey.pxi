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
    cdef const double* source
    cdef vec term, column, residue, plain
    for first in range(0, rows, 8):
        count = min(8, rows - first)
        for i in range(shape.size):
            column, residue, plain = (<vec*>sums)[i], (<vec*>residues)[i], splat(0)
            for t in range(first, first + count):
                source = x + t * dim + i * LANES
                term = (<vec*>source)[0] if is_whole(shape, i) else load_masked(source, shape.tail)
                if exact:
                    add_exactly(&column, &residue, term)
                else:
                    plain += term
            add_exactly(&column, &residue, plain)
            (<vec*>sums)[i], (<vec*>residues)[i] = column, residue


cdef unsigned long long checksum(const double* x, Py_ssize_t count) noexcept nogil:
    """Fletcher's two running sums, the second of which notices entries that swap places."""
    cdef Shape shape = shape_of(count, packed=False)
    cdef Row row = read_row(shape, x, NULL, NULL)
    cdef bits word, first = as_bits(splat(0)), second = first
    cdef unsigned long long digest = 0
    cdef Py_ssize_t i
    for i in range(shape.size):
        word = as_bits(entry(shape, row, i))
        first += word ^ (word >> 31)  # or an even number of changes of sign would cancel
        second += first
    for i in range(LANES):
        digest = (digest + (<unsigned long long*>&first)[i]) * 0x9E3779B97F4A7C15ULL
        digest = (digest + (<unsigned long long*>&second)[i]) * 0x9E3779B97F4A7C15ULL
    return digest


cdef void rescale(const double* x, double scale, double* out, Py_ssize_t count) noexcept nogil:
    write_rows(shape_of(count, packed=False), <const vec*>x, splat(scale), out, 0, 1)

# Passes over a table that involve no learner.

cdef enum:
    ENTRIES_PER_TILE = 16384
    GRAM_ROWS = 48  # are staged at a time, so that they stay in the first-level cache

cdef struct Transposition:
    const double* columns
    double* rows
    Py_ssize_t count, dim, column_step
    Py_ssize_t height, width  # of a tile


cdef Py_ssize_t transpose_tile(void* context, Py_ssize_t index) noexcept nogil:
    cdef const Transposition* job = <Transposition*>context
    cdef Py_ssize_t across = (job.dim + job.width - 1) // job.width
    cdef Py_ssize_t t = index // across * job.height, i = index % across * job.width
    kernels.transpose(
        job.columns + i * job.column_step + t, job.column_step, min(job.height, job.count - t),
        min(job.width, job.dim - i), job.rows + t * job.dim + i, job.dim,
    )
    return SUCCEEDED


def by_rows(cnp.ndarray table, int threads):
    """A clean copy of native, aligned float64 whose columns are contiguous, as in a data frame.

    NumPy takes longer over this than a learner takes to play the rows.
    """
    cdef cnp.ndarray rows = cnp.PyArray_EMPTY(2, table.shape, cnp.NPY_DOUBLE, False)
    cdef Py_ssize_t count = table.shape[0], dim = table.shape[1]
    cdef Py_ssize_t width = max(1, min(dim, padded(ENTRIES_PER_TILE // max(1, min(count, 64)))))
    cdef Transposition job = Transposition(
        data_of(table), data_of(rows), count, dim, table.strides[1] // <Py_ssize_t>sizeof(double),
        padded(ENTRIES_PER_TILE // width + 1), width,
    )
    cdef Py_ssize_t tiles = (count + job.height - 1) // job.height * ((dim + width - 1) // width)
    with nogil:
        run_tasks(transpose_tile, &job, tiles, useful_threads(count * dim, threads))
    return rows


def running_sums(const double[:, ::1] x, const Py_ssize_t[::1] stops, double[:, ::1] carried):
    """The column sums of x[:stop] for each of the ascending stops, without drift.

    They continue from `carried`, a padded row of sums and one of residues, which is then
    advanced to the end of x.
    """
    cdef Py_ssize_t k, i, stop, start = 0, dim = x.shape[1]
    cdef cnp.ndarray result = zeros(len(stops), dim)
    cdef double* out = data_of(result)
    with nogil:
        for k in range(stops.shape[0] + 1):
            stop = stops[k] if k < stops.shape[0] else x.shape[0]
            kernels.add_rows(&x[start, 0], stop - start, dim, False, &carried[0, 0], &carried[1, 0])
            start = stop
            for i in range(dim if k < stops.shape[0] else 0):
                out[k * dim + i] = carried[0, i] + carried[1, i]
    return result


def empty_sums(Py_ssize_t dim):
    """Where `running_sums` starts."""
    return zeros(2, padded(dim))


def running_grams(
    cnp.ndarray x, cnp.ndarray y, const Py_ssize_t[::1] stops, const double[:, :, ::1] first
):
    """For each sequence and ascending stop: `first`, plus the Gram matrix of the rows (x, y) up to
    the stop. Only the lower triangles are written.

    BLAS is slow on such narrow tables, and its rounding depends on its threads.
    """
    cdef Py_ssize_t sequence, k, i, j, t, start, count, dim = x.shape[2], width = padded(dim + 1)
    result = np.zeros((x.shape[0], stops.shape[0], dim + 1, dim + 1))
    cdef double[:, :, :, ::1] out = result
    cdef cnp.ndarray memory = zeros(GRAM_ROWS + width + 1, width)
    cdef double* table = aligned(data_of(memory))
    cdef Grid rows = grid_of(x, 1), outcomes = grid_of(y, 0)
    cdef double* gram = table + GRAM_ROWS * width
    with nogil:
        for sequence in range(out.shape[0]):
            memset(gram, 0, width * width * sizeof(double))
            start = 0
            for k in range(stops.shape[0]):
                while start < stops[k]:
                    count = min(<Py_ssize_t>GRAM_ROWS, stops[k] - start)
                    for t in range(count):
                        for i in range(dim):
                            table[t * width + i] = cell(rows, sequence, start + t)[i]
                        table[t * width + dim] = cell(outcomes, sequence, start + t)[0]
                    kernels.add_gram(table, count, width, gram)
                    start += count
                for i in range(dim + 1):
                    for j in range(i + 1):
                        out[sequence, k, i, j] = first[sequence, i, j] + gram[i * width + j]
    return result


def factorize(double[:, :, ::1] matrices):
    """Replace each lower triangle by its Cholesky factor. Returns whether all have one.

    LAPACK would start threads of its own, against those of a simulation.
    """
    cdef bint definite = True
    cdef Py_ssize_t k
    with nogil:
        for k in range(matrices.shape[0]):
            definite = definite and kernels.factorize(&matrices[k, 0, 0], matrices.shape[1])
    return definite

# A domain, as the kernels see it.

cdef enum:
    ENTRIES_PER_PROJECTION_TASK = 8192

cdef struct Projection:
    const Domain* domain
    const double* x
    double* out
    Py_ssize_t rows, rows_per_task


cdef Py_ssize_t project_task(void* context, Py_ssize_t index) noexcept nogil:
    cdef const Projection* job = <Projection*>context
    cdef Py_ssize_t first = index * job.rows_per_task
    cdef Py_ssize_t skip = first * job.domain.dim, rows = min(job.rows_per_task, job.rows - first)
    cdef Py_ssize_t outcome = kernels.project(job.domain, job.x + skip, job.out + skip, rows)
    return first + outcome if outcome >= 0 else outcome


cdef void call_projection(void* context, double* point) noexcept with gil:
    """An error stays set on this thread, and NaN stops the kernel at its next check."""
    cdef Py_ssize_t dim = (<Projector>context).domain.dim
    cdef cnp.ndarray array
    if PyErr_Occurred():
        point[0] = NAN
        return
    try:
        array = np.empty(dim)
        memcpy(data_of(array), point, dim * sizeof(double))
        array = (<Projector>context).function(array)
        memcpy(point, data_of(array), dim * sizeof(double))
        return
    except BaseException as caught:
        error = caught
    point[0] = NAN
    PyErr_SetObject(type(error), error)


@cython.final
@cython.no_gc_clear
cdef class Projector:
    cdef Domain domain
    cdef cnp.ndarray bounds
    cdef object function  # returns a clean array of the right size

    def __init__(self, str kind, Py_ssize_t dim, double radius=0, bounds=None, function=None):
        self.domain = Domain(DOMAINS[kind], dim, radius, NULL, NULL, call_projection, <void*>self)
        self.function = function
        if bounds is not None:
            self.bounds = zeros(2, padded(dim))
            self.bounds[:, :dim] = bounds
            self.domain.lower = data_of(self.bounds)
            self.domain.upper = self.domain.lower + padded(dim)

    def project(self, cnp.ndarray x, cnp.ndarray out, int threads):
        """Project the clean rows of x into `out`, and return whether all were valid points."""
        cdef Py_ssize_t outcome, dim = self.domain.dim, rows = cnp.PyArray_SIZE(x) // dim
        cdef Py_ssize_t rows_per_task = max(1, padded(ENTRIES_PER_PROJECTION_TASK // dim))
        cdef Projection job = Projection(
            &self.domain, data_of(x), data_of(out), rows, rows_per_task
        )
        with nogil:
            outcome = run_tasks(
                project_task, &job, (rows + job.rows_per_task - 1) // job.rows_per_task,
                threads_on(&self.domain, rows * dim, threads),
            )
        return succeeded(outcome)

    def minimize(self, sums, bint with_points):
        """For each row of a built-in domain's linear losses: the least loss, and if wanted the
        point of least norm that has it. Both are infinite where there is none."""
        cdef cnp.ndarray rows = plain_floats(sums), points = None
        if not has_shape(rows, len(sums), self.domain.dim) or self.domain.kind == CUSTOM:
            raise ValueError("this needs rows that fit a built-in domain")
        cdef cnp.ndarray losses = cnp.PyArray_EMPTY(1, rows.shape, cnp.NPY_DOUBLE, False)
        if with_points:
            points = cnp.PyArray_EMPTY(2, rows.shape, cnp.NPY_DOUBLE, False)
        raise_if_broken(kernels.minimize(
            &self.domain, data_of(rows), rows.shape[0], data_of(losses), grid_of(points, 1).data
        ))
        return losses, points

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
    cdef Py_ssize_t status = kernels.project(job.domain, job.x + skip, job.out + skip, rows)
    return first + status if status >= 0 else status


cdef Domain domain_of(const DomainInfo* geometry, Py_ssize_t dim, double radius) noexcept nogil:
    return Domain(
        kind=geometry.kind, shift_invariant=geometry.shift_invariant, geometry=geometry, dim=dim,
        radius=radius, lower=NULL, upper=NULL, arrays=NULL, callback=NULL, context=NULL,
    )


@cython.final
@cython.no_gc_clear
cdef class Projector:
    cdef Domain domain
    cdef list memory  # all that the domain points to
    cdef Callback callback

    def __init__(
        self, str kind, Py_ssize_t dim, double radius=0, bounds=None, function=None, arrays=()
    ):
        """`kind` is a name in the kernels' registry. The kind "callback" needs the `function`.

        `bounds` is 2 x dim. `arrays` are vectors and matrices of any size, which become float64.
        Only indices, of the type intp, stay as they are.
        """
        cdef const DomainInfo* geometry = <DomainInfo*>registered(DOMAINS, kind, "domain")
        if (
            (kind == "callback") != (function is not None)
            or geometry.has_bounds != (bounds is not None) or geometry.array_count != len(arrays)
        ):
            raise ValueError(f"the domain {kind!r} was given the wrong parameters")
        self.domain, self.memory = domain_of(geometry, dim, radius), []
        if function is not None:
            self.callback = Callback(function, dim)
            self.domain.callback, self.domain.context = call_projection, <void*>self.callback
        if bounds is not None:
            self.domain.lower = self.padded_copy(np.broadcast_to(bounds, (2, dim))).data
            self.domain.upper = self.domain.lower + padded(dim)
        cdef cnp.ndarray table = blank(len(arrays) * sizeof(DomainArray), cnp.NPY_BYTE)
        cdef DomainArray* copies = <DomainArray*>cnp.PyArray_DATA(table)
        for k, array in enumerate(arrays):
            copies[<Py_ssize_t>k] = self.padded_copy(np.atleast_2d(array))
        self.memory.append(table)
        self.domain.arrays = copies

    cdef DomainArray padded_copy(self, matrix) except *:
        rows, columns = matrix.shape
        cdef cnp.ndarray copy = zeros(rows, padded(columns))
        (copy.view(np.intp) if matrix.dtype == np.intp else copy)[:, :columns] = matrix
        self.memory.append(copy)
        return DomainArray(data_of(copy), rows, columns)

    @property
    def shift_invariant(self):
        return self.domain.shift_invariant

    @property
    def minimizes_linear(self):
        return self.domain.geometry.minimizes_linear

    def project(self, cnp.ndarray x, cnp.ndarray out, int threads):
        """Project the clean rows of x into `out`, and return whether all were valid points."""
        cdef Py_ssize_t status, dim = self.domain.dim, rows = cnp.PyArray_SIZE(x) // dim
        cdef Py_ssize_t rows_per_task = max(1, padded(ENTRIES_PER_PROJECTION_TASK // dim))
        cdef Projection job = Projection(
            &self.domain, data_of(x), data_of(out), rows, rows_per_task
        )
        with nogil:
            status = run_tasks(
                project_task, &job, (rows + job.rows_per_task - 1) // job.rows_per_task,
                1 if self.domain.callback else useful_threads(rows * dim, threads),
            )
        return succeeded(status)

    def minimize(self, sums, bint with_points):
        """For each row of linear losses: the least loss, and if wanted the
        point of least norm that has it. Both are infinite where there is none."""
        cdef cnp.ndarray rows = plain_floats(sums), points = None
        if not has_shape(rows, len(sums), self.domain.dim) or not self.minimizes_linear:
            raise ValueError("this needs rows that fit, and a kernel that minimizes linear losses")
        cdef cnp.ndarray losses = cnp.PyArray_EMPTY(1, rows.shape, cnp.NPY_DOUBLE, False)
        if with_points:
            points = cnp.PyArray_EMPTY(2, rows.shape, cnp.NPY_DOUBLE, False)
        raise_if_broken(kernels.minimize(
            &self.domain, data_of(rows), rows.shape[0], data_of(losses), grid_of(points, 1).data
        ))
        return losses, points

# Projecting a user's rows, and minimizing linear losses.

from libc.stdlib cimport free

from abi.jobs cimport OUT_OF_MEMORY, SUCCEEDED
from abi.nodes cimport SIMPLEX, Domain
from kernels.domains.geometry cimport Geometry, Move, geometry_of, move_to
from kernels.domains.projection cimport project
from kernels.domains.threshold cimport FEW, Cut, above_cut, cut_by_largest, michelot_from
from kernels.simd.elementary cimport any_not_finite, ratio
from kernels.simd.layout cimport Row, Shape, shape_of
from kernels.simd.reductions cimport square_norm
from kernels.simd.rows cimport allocate, read_row, write_rows
from kernels.simd.summary cimport Extent, extent_of
from kernels.simd.vector cimport (
    LANES, any_lane, equal, lane_of, out_of_line_status, prefetch, splat, vec,
)


cdef inline bint is_projectable(const Domain* domain, Extent row) noexcept nogil:
    """Entries are finite, except that a simplex takes -inf in all but one."""
    return not (
        any_lane(~equal(row.square, row.square))
        or any_not_finite(row.greatest)
        or domain.kind != SIMPLEX and any_not_finite(row.least)
    )


cdef inline bint project_long_row(
    Shape shape, const double* x, vec radius, double* out, vec* scratch
) noexcept nogil:
    """Onto a simplex. Returns whether the row is valid; only then is `out` written."""
    cdef Move move = move_to(<Row>x, splat(0))
    cdef Cut cut = cut_by_largest(shape, move, radius)
    cdef Py_ssize_t i, last = shape.dim - LANES
    cdef vec mass, end
    if any_not_finite(cut.depth):
        return False
    if not cut.is_final:
        mass = michelot_from(shape, move, cut, radius, scratch)
        write_rows(shape, scratch, ratio(radius, mass), out, 0, 1)
        return True
    end = above_cut((<Row>(x + last))[0], cut)  # it overlaps the vector before, and out may be x
    for i in range(shape.size - 1):
        prefetch(<vec*>out + i + 2048 // sizeof(vec))
        (<vec*>out)[i] = above_cut((<Row>x)[i], cut)
    (<vec*>(out + last))[0] = end
    return True


cdef inline Py_ssize_t project_long_rows(
    const Domain* simplex, const double* x, double* out, Py_ssize_t rows, vec* scratch
) noexcept nogil:
    cdef Shape shape = shape_of(simplex.dim, packed=False)
    cdef Py_ssize_t t
    for t in range(rows):
        if not project_long_row(
            shape, x + t * shape.dim, splat(simplex.radius), out + t * shape.dim, scratch
        ):
            return t
    return SUCCEEDED


cdef inline Py_ssize_t project_each(
    Shape shape, const Domain* domain, const double* x, double* out, Py_ssize_t rows, vec* scratch
) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    cdef Py_ssize_t i, first = 0, dim = shape.dim
    cdef bint in_place
    cdef vec* point
    cdef int lane, problems
    cdef Row row
    cdef Extent extent
    cdef vec scale
    while first < rows:
        problems = min(<Py_ssize_t>LANES, rows - first) if shape.packed else 1
        for lane in range(LANES):
            offsets[lane] = min(lane, problems - 1) * dim
        row = read_row(shape, x + first * dim, offsets, scratch + 2 * shape.size)
        if shape.packed:  # the next rows, and the place of these
            for i in range(0, LANES * dim, 8):
                prefetch(x + (first + LANES) * dim + i)
                prefetch(out + first * dim + i)
        extent = extent_of(shape, row)
        if not is_projectable(domain, extent):
            return first
        # A wide point is made where it belongs, if its padding has a later row to spill into.
        in_place = not shape.packed and (rows - first - 1) * dim >= LANES
        point = <vec*>(out + first * dim) if in_place else scratch
        scale = project(shape, domain, move_to(row, extent.greatest), point, scratch + shape.size)
        if any_not_finite(scale):
            return first
        if not in_place:
            write_rows(shape, point, scale, out + first * dim, dim, problems)
        elif any_lane(~equal(scale, splat(1))):
            for i in range(shape.size):
                point[i] *= scale
        first += problems
    return SUCCEEDED


cdef inline Py_ssize_t project_packed(
    const Domain* domain, const double* x, double* out, Py_ssize_t rows, vec* scratch
) noexcept nogil:
    return project_each(shape_of(domain.dim, packed=True), domain, x, out, rows, scratch)


cdef inline Py_ssize_t project_wide(
    const Domain* domain, const double* x, double* out, Py_ssize_t rows, vec* scratch
) noexcept nogil:
    return project_each(shape_of(domain.dim, packed=False), domain, x, out, rows, scratch)


cdef inline Py_ssize_t project_rows(
    const Domain* domain, const double* x, double* out, Py_ssize_t rows
) noexcept nogil:
    """On failure, returns a row at or shortly before the first that cannot be projected."""
    cdef bint packed = (
        not domain.geometry.wide_only and domain.dim <= (32 if rows >= LANES else FEW)
    )
    cdef Shape shape = shape_of(domain.dim, packed)
    cdef void* memory
    cdef vec* scratch = allocate(3 * shape.size, &memory)
    cdef Py_ssize_t status
    if not scratch:
        return OUT_OF_MEMORY
    if packed:
        status = out_of_line_status(project_packed, domain, x, out, rows, scratch)
    elif domain.kind == SIMPLEX:
        status = out_of_line_status(project_long_rows, domain, x, out, rows, scratch)
    else:
        status = out_of_line_status(project_wide, domain, x, out, rows, scratch)
    free(memory)
    return status


cdef inline Py_ssize_t minimize_rows(
    const Domain* domain, const double* sums, Py_ssize_t rows, double* losses, double* points
) noexcept nogil:
    """`points` may be NULL. A loss is NaN if its row is not finite."""
    cdef Shape shape = shape_of(domain.dim, packed=False)
    cdef void* memory
    cdef vec* point = allocate(2 * shape.size, &memory)
    cdef const Geometry* geometry = geometry_of(domain)
    cdef vec scale, loss
    cdef Py_ssize_t t
    cdef Row row
    if not point:
        return OUT_OF_MEMORY
    for t in range(rows):
        row = <Row>(sums + t * shape.dim)
        loss = geometry.least_loss(shape, domain, row) + square_norm(shape, row, splat(0))
        losses[t] = lane_of(loss, 0)
        if points:
            scale = geometry.minimize_linear(shape, domain, row, NULL, point, point + shape.size)
            write_rows(shape, point, scale, points + t * shape.dim, 0, 1)
    free(memory)
    return SUCCEEDED

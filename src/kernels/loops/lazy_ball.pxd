# In sparse rounds a ball shrinks its point through the scale alone, and follows the norm from the
# coordinates in view. Before the scale underflows it is moved into the point. That need visit only
# the support, which stays short because coordinates that are left alone underflow in their turn.

from libc.float cimport DBL_MAX
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from abi.jobs cimport Job, Support
from kernels.domains.ball cimport is_extreme, scale_for_ball, settle_in_ball
from kernels.rule cimport Pack
from kernels.simd.elementary cimport positive_part
from kernels.simd.layout cimport Shape, shape_of
from kernels.simd.reductions cimport dot, unit_for, unsafe_square
from kernels.simd.vector cimport (
    any_lane, equal, lane_of, less, likely, minimum, out_of_line, splat, vec,
)


cdef inline void extend_support(
    Support* support, const int* columns, Py_ssize_t count
) noexcept nogil:
    support.known &= support.count + count <= support.room
    if support.known:
        memcpy(support.columns + support.count, columns, count * sizeof(int))
        support.count += count


cdef inline vec measure_ball(const Job* job, Pack* pack) noexcept nogil:
    """The squared norm of a point that sparse rounds have not followed."""
    job.supports[pack.member].known = False
    cdef Shape shape = shape_of(pack.domain.dim, packed=False)
    return minimum(dot(shape, pack.point, pack.point), splat(DBL_MAX))


cdef inline void scale_support(
    Support* support, double* point, Py_ssize_t dim, double factor
) noexcept nogil:
    """Multiply the point by `factor`, and leave each non-zero column listed once if they fit."""
    cdef double* values = <double*>malloc(support.count * sizeof(double)) if support.known else NULL
    cdef Py_ssize_t k, kept = 0
    cdef int column
    if values:
        for k in range(support.count):
            column = support.columns[kept] = support.columns[k]
            values[kept], point[column] = factor * point[column], 0  # so a repeat finds nothing
            kept += values[kept] != 0
        for k in range(kept):
            point[support.columns[k]] = values[k]
        support.count = kept
        free(values)
        return
    if not support.columns:
        support.columns = <int*>malloc((dim // 8 + 1) * sizeof(int))
    support.known, support.count, support.room = support.columns != NULL, 0, dim // 8
    for k in range(dim):
        if point[k] != 0:
            point[k], column = factor * point[k], k
            extend_support(support, &column, 1)


cdef inline void rescale_ball(
    const Job* job, Pack* pack, vec unprojected, vec scale, vec square
) noexcept nogil:
    """Usually by a power of two, so the bits do not depend on whether the support is known."""
    cdef vec factor = splat(1) / unit_for(scale), radius = splat(pack.domain.radius)
    cdef Shape shape = shape_of(pack.domain.dim, packed=False)
    pack.scale, pack.point_square = scale / factor, square * factor * factor
    if any_lane(unsafe_square(square) | unsafe_square(pack.point_square)):
        pack.scale = settle_in_ball(
            shape, unprojected, radius, pack.point, equal(radius, radius), scale
        )
        pack.point_square = measure_ball(job, pack)
    else:
        scale_support(
            &job.supports[pack.member], <double*>pack.point, shape.dim, lane_of(factor, 0)
        )


cdef inline bint shrink_ball(
    const Job* job, Shape shape, Pack* whole, Pack* view, const int* columns, vec square_before
) noexcept nogil:
    """Returns False if it would have to rescale, and the job does not allow that."""
    cdef vec radius = splat(view.domain.radius)
    cdef vec rest = positive_part(view.point_square - square_before)
    cdef vec square = rest + dot(shape, view.point, view.point)
    cdef vec scale = scale_for_ball(view.scale, square, radius)
    extend_support(&job.supports[whole.member], columns, shape.dim)
    if any_lane(less(square, splat(1e-270)) & less(1e-130 * view.scale, radius)):
        view.point_square = square  # too small to be accurate, but well inside
    elif likely(not any_lane(is_extreme(square, scale))):
        view.scale, view.point_square = scale, square
    elif job.may_rescale:
        out_of_line(rescale_ball, job, whole, view.scale, scale, square)
        view.scale, view.point_square = whole.scale, whole.point_square
    else:
        return False
    view.inverse_scale = splat(1) / view.scale
    return True

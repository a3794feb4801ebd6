# What the kernels need of a domain. Each file beside this one fills in a `Geometry`.
#
# A function that finds a point writes an array `point` and returns a `scale`: their product is the
# answer. That lets a ball shrink its point without another pass. `scratch` has room for one point.
# The padding of a wide point must be left at zero. NaN in the point or the scale reports a failure.

from abi.nodes cimport Domain, DomainInfo
from kernels.simd.layout cimport Row, Shape, entry
from kernels.simd.vector cimport splat, vec

cdef struct Move:
    # The point to project, base - step * (direction - offset), formed inside the
    # projection's first pass. `base` may be the array that receives the answer.
    const vec* base  # NULL for the origin
    Row direction
    vec step
    vec offset  # zero unless the domain is shift-invariant
    bint centred  # on a simplex: the largest entry is known to lie between 0 and the radius
    # The threshold of a nearby projection, if any. It is replaced by the new one. The array that
    # receives the answer then holds that projection.
    vec* hint

ctypedef vec (*Project)(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil

# Of the best points for the loss (sums + residues) . w, that of least norm. `residues` may be NULL.
ctypedef vec (*MinimizeLinear)(
    Shape shape, const Domain* domain, Row sums, const vec* residues, vec* point, vec* scratch
) noexcept nogil

# The loss of that point. On an open side of the domain, it and the point are infinite.
ctypedef vec (*LeastLoss)(Shape shape, const Domain* domain, Row sums) noexcept nogil

cdef struct Geometry:
    DomainInfo info
    Project project
    MinimizeLinear minimize_linear
    LeastLoss least_loss


cdef inline const Geometry* geometry_of(const Domain* domain) noexcept nogil:
    return <const Geometry*>domain.geometry


cdef inline Move move_to(Row row, vec offset) noexcept nogil:
    return Move(
        base=NULL, direction=row, step=splat(-1), offset=offset, centred=True, hint=NULL
    )


cdef inline vec target(Shape shape, Move move, Py_ssize_t i) noexcept nogil:
    cdef vec direction = entry(shape, move.direction, i) - move.offset
    return move.base[i] - move.step * direction if move.base else -move.step * direction


cdef inline void write_target(Shape shape, Move move, vec* point) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] = target(shape, move, i)

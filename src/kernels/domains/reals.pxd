# All of space.

from libc.math cimport INFINITY

from abi.nodes cimport REALS, Domain
from kernels.domains.geometry cimport Geometry, Move, write_target
from kernels.simd.elementary cimport positive
from kernels.simd.layout cimport Row, Shape, entry
from kernels.simd.reductions cimport largest_magnitude
from kernels.simd.vector cimport equal, only, splat, vec


cdef inline vec infinitely_far(vec g) noexcept nogil:
    """Where g w is least: infinitely far against g, or at 0 if g is."""
    return only(~equal(g, splat(0)), g * -INFINITY)


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    write_target(shape, move, point)
    return splat(1)


cdef inline vec minimize_linear(
    Shape shape, const Domain* domain, Row sums, const vec* residues, vec* point, vec* scratch
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] = infinitely_far(entry(shape, sums, i))
    return splat(1)


cdef inline vec least_loss(Shape shape, const Domain* domain, Row sums) noexcept nogil:
    return only(positive(largest_magnitude(shape, sums)), splat(-INFINITY))


cdef inline void describe(Geometry* geometry) noexcept nogil:
    geometry.info.kind, geometry.project = REALS, project
    geometry.minimize_linear, geometry.least_loss = minimize_linear, least_loss

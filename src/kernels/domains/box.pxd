# The points between a lower and an upper bound in each coordinate.

from abi.nodes cimport BOX, Domain
from kernels.domains.geometry cimport Geometry, Move, target
from kernels.domains.reals cimport infinitely_far
from kernels.simd.layout cimport Row, Shape, entry, shared_entry
from kernels.simd.reductions cimport Accumulator, add, empty_sum, total
from kernels.simd.vector cimport maximum, minimum, splat, vec


cdef inline vec clip(Shape shape, const Domain* box, Py_ssize_t i, vec v) noexcept nogil:
    return minimum(
        shared_entry(shape, box.upper, i), maximum(shared_entry(shape, box.lower, i), v)
    )


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] = clip(shape, domain, i, target(shape, move, i))
    return splat(1)


cdef inline vec minimize_linear(
    Shape shape, const Domain* domain, Row sums, const vec* residues, vec* point, vec* scratch
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] = clip(shape, domain, i, infinitely_far(entry(shape, sums, i)))
    return splat(1)


cdef inline vec least_loss(Shape shape, const Domain* domain, Row sums) noexcept nogil:
    cdef Accumulator products = empty_sum()
    cdef vec g
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = entry(shape, sums, i)
        add(shape, &products, g * clip(shape, domain, i, infinitely_far(g)))
    return 0.0 + total(shape, products)


cdef inline void describe(Geometry* geometry) noexcept nogil:
    geometry.info.kind, geometry.info.has_bounds, geometry.project = BOX, True, project
    geometry.minimize_linear, geometry.least_loss = minimize_linear, least_loss

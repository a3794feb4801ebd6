# The points with no negative coordinate that sum to the radius.

from abi.nodes cimport SIMPLEX, Domain
from kernels.domains.geometry cimport Geometry, Move
from kernels.domains.threshold cimport onto_simplex
from kernels.domains.vertices cimport share_among_best
from kernels.simd.elementary cimport ratio
from kernels.simd.layout cimport Row, Shape
from kernels.simd.summary cimport extent_of
from kernels.simd.vector cimport splat, vec


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    cdef vec mass = onto_simplex(shape, move, splat(domain.radius), point)
    return splat(1) if move.centred and move.hint else ratio(splat(domain.radius), mass)


cdef inline vec minimize_linear(
    Shape shape, const Domain* domain, Row sums, const vec* residues, vec* point, vec* scratch
) noexcept nogil:
    cdef vec best = extent_of(shape, sums).least
    cdef vec count = share_among_best(shape, sums, residues, best, False, point, scratch)
    return ratio(splat(domain.radius), count)


cdef inline vec least_loss(Shape shape, const Domain* domain, Row sums) noexcept nogil:
    return domain.radius * extent_of(shape, sums).least


cdef inline void describe(Geometry* geometry) noexcept nogil:
    geometry.info.kind, geometry.info.shift_invariant = SIMPLEX, True
    geometry.project = project
    geometry.minimize_linear, geometry.least_loss = minimize_linear, least_loss

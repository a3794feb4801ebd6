# A set that is known through a projection in Python.

from abi.nodes cimport Domain
from kernels.domains.geometry cimport Geometry, Move, write_target
from kernels.simd.layout cimport Shape
from kernels.simd.vector cimport splat, vec


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    write_target(shape, move, point)
    domain.callback(domain.context, <double*>point)
    return splat(1)


cdef inline void describe(Geometry* geometry) noexcept nogil:
    geometry.project, geometry.info.wide_only = project, True

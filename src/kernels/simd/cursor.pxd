# Tables in which each lane is at a row of its own.

from libc.string cimport memcpy

from kernels.simd.layout cimport Row, Shape
from kernels.simd.rows cimport read_row
from kernels.simd.vector cimport LANES, gather, lane_of, splat, vec

cdef struct Cursor:
    Py_ssize_t rows[LANES]
    unsigned busy  # a bit for each lane. An idle one reads another's row, and writes nothing


cdef inline vec number_at(Shape shape, const Cursor* cursor, const double* column) noexcept nogil:
    return gather(column, &cursor.rows[0]) if shape.packed else splat(column[cursor.rows[0]])


cdef inline Row row_at(
    Shape shape, const Cursor* cursor, const double* table, Py_ssize_t width, vec* staging
) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    cdef int lane
    for lane in range(LANES if shape.packed else 1):
        offsets[lane] = cursor.rows[lane] * width
    return read_row(shape, table, &offsets[0], staging)


cdef inline void write_number_at(
    Shape shape, const Cursor* cursor, vec values, double* column
) noexcept nogil:
    cdef int lane
    for lane in range(LANES if shape.packed else 1):
        if cursor.busy >> lane & 1:
            column[cursor.rows[lane]] = lane_of(values, lane)


cdef inline void write_row_at(
    Shape shape, const Cursor* cursor, const vec* point, double* table, Py_ssize_t width
) noexcept nogil:
    cdef double* row
    cdef Py_ssize_t i
    cdef int lane
    if not shape.packed:
        memcpy(table + cursor.rows[0] * width, point, shape.dim * sizeof(double))
        return
    for lane in range(LANES):
        row = table + cursor.rows[lane] * width
        for i in range(shape.dim if cursor.busy >> lane & 1 else 0):
            row[i] = (<const double*>point)[i * LANES + lane]

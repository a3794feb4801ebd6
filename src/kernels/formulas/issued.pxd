# Forecasts are judged as they were issued. So a composite keeps a point beside each row of
# forecasts, and reads it back when the outcome comes. Its children keep theirs after its own.

from kernels.formulas.members cimport TIE
from kernels.rule cimport Forecasts, Loss
from kernels.simd.cursor cimport row_at, write_row_at
from kernels.simd.elementary cimport absolute
from kernels.simd.layout cimport Row, Shape, copy_row
from kernels.simd.vector cimport less, only, splat, vec


cdef inline void keep_issued(Shape shape, const Loss* loss, const vec* point) noexcept nogil:
    cdef const Forecasts* terms = &loss.forecasts
    if terms.issued and not terms.were_issued:
        write_row_at(shape, terms.cursor, point, terms.issued, terms.issued_width)


cdef inline void recall_issued(Shape shape, const Loss* loss, vec* point) noexcept nogil:
    cdef const Forecasts* terms = &loss.forecasts
    cdef Row kept = row_at(shape, terms.cursor, terms.issued, terms.issued_width, point)
    copy_row(shape, kept, splat(1), point)


cdef inline void pass_over_issued(Loss* loss, Shape shape) noexcept nogil:
    if loss.forecasts.issued:
        loss.forecasts.issued += shape.dim


cdef inline vec beyond_ties(vec value, vec baseline) noexcept nogil:
    """Their difference. A rule that has no scale would take rounding seriously."""
    return only(less(TIE * absolute(baseline), absolute(value - baseline)), value - baseline)

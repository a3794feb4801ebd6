# Cython is told that a vector is a number, so a kernel is written like its scalar formula.
# Compare vectors with the functions below: `a < b` would be one truth value, not one a lane.

cdef extern from "kernels/simd/vector.h" nogil:
    enum: LANES
    ctypedef double vec
    ctypedef double aligned_vec
    ctypedef unsigned long long bits

    vec splat(double x)
    vec lane_numbers()
    double lane_of(vec v, int lane)
    bits as_bits(vec v)
    vec as_vec(bits b)
    bits less(vec a, vec b)
    bits at_most(vec a, vec b)
    bits equal(vec a, vec b)
    vec only(bits mask, vec v)
    vec choose(bits mask, vec yes, vec no)
    vec gather(const double* source, const Py_ssize_t* offsets)
    vec exchange(vec v, int distance)
    vec interleave(vec a, vec b, int block, bint second)
    vec minimum(vec a, vec b)
    vec maximum(vec a, vec b)
    vec root(vec v)
    bint any_lane(bits mask)
    bint any_nan(vec v)
    vec load_masked(const double* source, bits mask)
    void prefetch "__builtin_prefetch"(const void* address)
    void prefetch_for "__builtin_prefetch"(const void* address, bint writing)
    void assume(bint condition)
    bint likely(bint condition)
    bint unlikely(bint condition)

    # A function in a .pxd is always inlined, unless it is called as out_of_line(function, ...).
    vec out_of_line "OUT_OF_LINE"(...)
    void* out_of_line_pointer "OUT_OF_LINE"(...)
    Py_ssize_t out_of_line_status "OUT_OF_LINE"(...)

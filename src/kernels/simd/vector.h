/* A vector of doubles, as wide as the instruction set that this unit is compiled for.
 *
 * Arithmetic comes from the GCC/Clang vector extensions. The few operations that they lack are
 * here, and this is the only file that names an intrinsic. Everything has internal linkage, so
 * the linker cannot mix units that were built with different flags.
 */
#ifndef OCOFAST_VECTOR_H
#define OCOFAST_VECTOR_H

#if defined(__AVX512F__)
#define LANES 8
#define X86(operation) _mm512_##operation
#elif defined(__AVX2__)
#define LANES 4
#define X86(operation) _mm256_##operation
#elif defined(__SSE2__)
#define LANES 2
#define X86(operation) _mm_##operation
#else
#define LANES 2
#endif

#ifdef X86
#include <immintrin.h>
#endif

#define OPERATION static CYTHON_INLINE /* which setup.py makes binding */

/* Aligned like their elements, so that any double* may be read as a vec*. */
typedef double vec __attribute__((vector_size(8 * LANES), aligned(8)));
typedef unsigned long long bits __attribute__((vector_size(8 * LANES), aligned(8)));
/* For the field that aligns a struct. A vector across two pages is slow to read back. */
typedef double aligned_vec __attribute__((vector_size(8 * LANES)));

OPERATION vec splat(double x) { return x - (vec){0}; }
OPERATION vec lane_numbers(void) {
    static const double numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    return *(const vec *)numbers;
}
OPERATION double lane_of(vec v, int lane) { return v[lane]; }
OPERATION bits as_bits(vec v) { return (bits)v; }
OPERATION vec as_vec(bits b) { return (vec)b; }

/* A promise to the compiler, which can then drop the branches that ask. */
OPERATION void assume(int condition) {
    if (!condition) __builtin_unreachable();
}

/* Calls an inline function without inlining it: for rare paths, and for recursion. */
#define OUT_OF_LINE(function, ...)                  \
    ({                                              \
        __typeof__(&function) hidden = function;    \
        __asm__("" : "+r"(hidden));                 \
        hidden(__VA_ARGS__);                        \
    })

/* A comparison gives a mask: all ones in the lanes where it holds. NaN compares false. */
OPERATION bits less(vec a, vec b) { return (bits)(a < b); }
OPERATION bits at_most(vec a, vec b) { return (bits)(a <= b); }
OPERATION bits equal(vec a, vec b) { return (bits)(a == b); }
OPERATION vec only(bits mask, vec v) { return (vec)(mask & (bits)v); }
OPERATION vec blend_bits(bits mask, vec yes, vec no) {
    return (vec)((mask & (bits)yes) | (~mask & (bits)no));
}

OPERATION vec gather(const double *source, const Py_ssize_t *offsets) {
    vec v = {0};
    for (int lane = 0; lane < LANES; lane++) v[lane] = source[offsets[lane]];
    return v;
}

/* choose:      `yes` in the lanes of the mask, and `no` in the others.
 * load_masked: touches no memory outside the mask, and leaves zeros there.
 * any_nan:     is quicker than asking `any_lane` of a comparison.
 * exchange:    swaps each lane with the one 1, 2 or 4 away: a step of a butterfly reduction.
 * interleave:  takes every other block of 1, 2 or 4 lanes from a and b in turn: a step of a
 *              transposition. It begins with the first block of each, or with the second.
 */
#if LANES == 8
OPERATION __mmask8 lanes_in(bits mask) { return _mm512_movepi64_mask((__m512i)mask); }
OPERATION int any_lane(bits mask) { return lanes_in(mask) != 0; }
OPERATION int any_nan(vec v) { return _mm512_cmp_pd_mask(v, v, _CMP_UNORD_Q) != 0; }
OPERATION vec choose(bits mask, vec yes, vec no) { return blend_bits(mask, yes, no); }
OPERATION vec load_masked(const double *source, bits mask) {
    return _mm512_maskz_loadu_pd(lanes_in(mask), source);
}
OPERATION vec exchange(vec v, int distance) {
    if (distance == 1) return _mm512_permute_pd(v, 0x55);
    return distance == 2 ? _mm512_permutex_pd(v, 0x4E) : _mm512_shuffle_f64x2(v, v, 0x4E);
}
OPERATION vec interleave(vec a, vec b, int block, int second) {
    __m512i pairs = _mm512_set_epi64(13, 12, 5, 4, 9, 8, 1, 0) + 2 * second;
    if (block == 1) return second ? _mm512_unpackhi_pd(a, b) : _mm512_unpacklo_pd(a, b);
    if (block == 2) return _mm512_permutex2var_pd(a, pairs, b);
    return second ? _mm512_shuffle_f64x2(a, b, 0xEE) : _mm512_shuffle_f64x2(a, b, 0x44);
}
#elif LANES == 4
OPERATION int any_lane(bits mask) { return _mm256_movemask_pd((vec)mask) != 0; }
OPERATION int any_nan(vec v) { return any_lane((bits)(v != v)); }
OPERATION vec choose(bits mask, vec yes, vec no) { return _mm256_blendv_pd(no, yes, (vec)mask); }
OPERATION vec load_masked(const double *source, bits mask) {
    return _mm256_maskload_pd(source, (__m256i)mask);
}
OPERATION vec exchange(vec v, int distance) {
    return distance == 1 ? _mm256_permute_pd(v, 0x5) : _mm256_permute2f128_pd(v, v, 0x1);
}
OPERATION vec interleave(vec a, vec b, int block, int second) {
    if (block == 1) return second ? _mm256_unpackhi_pd(a, b) : _mm256_unpacklo_pd(a, b);
    return second ? _mm256_permute2f128_pd(a, b, 0x31) : _mm256_permute2f128_pd(a, b, 0x20);
}
#else
OPERATION int any_lane(bits mask) { return (mask[0] | mask[1]) != 0; }
OPERATION int any_nan(vec v) { return any_lane((bits)(v != v)); }
OPERATION vec choose(bits mask, vec yes, vec no) { return blend_bits(mask, yes, no); }
OPERATION vec load_masked(const double *source, bits mask) {
    return (vec){mask[0] ? source[0] : 0.0, mask[1] ? source[1] : 0.0};
}
OPERATION vec exchange(vec v, int distance) { return (vec){v[1], v[0]}; }
OPERATION vec interleave(vec a, vec b, int block, int second) { return (vec){a[second], b[second]}; }
#endif

/* Like the x86 instructions, minimum and maximum return `b` when either side is NaN. */
#ifdef X86
OPERATION vec minimum(vec a, vec b) { return X86(min_pd)(a, b); }
OPERATION vec maximum(vec a, vec b) { return X86(max_pd)(a, b); }
OPERATION vec root(vec v) { return X86(sqrt_pd)(v); }
#else
OPERATION vec minimum(vec a, vec b) { return choose(less(a, b), a, b); }
OPERATION vec maximum(vec a, vec b) { return choose(less(b, a), a, b); }
OPERATION vec root(vec v) { return (vec){__builtin_sqrt(v[0]), __builtin_sqrt(v[1])}; }
#endif

#endif

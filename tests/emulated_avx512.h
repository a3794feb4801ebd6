/* Lets the 8-lane kernels run on any x86-64 processor: see `make test-avx512`.
 *
 * The intrinsics come from SIMDe, or where Debian's lacks one, from its documented meaning.
 */
#include <Python.h>
#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/mov_mask.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/set.h>
#include <simde/x86/avx512/sqrt.h>
#include <simde/x86/avx512/unpackhi.h>
#include <simde/x86/avx512/unpacklo.h>

#define EACH_LANE(value)                          \
    ({                                            \
        __m512d lanes_ = {0};                     \
        for (int i = 0; i < 8; i++) lanes_[i] = (value); \
        lanes_;                                   \
    })

#undef _mm512_cmp_pd_mask
#undef _mm512_maskz_loadu_pd
#undef _mm512_permute_pd
#undef _mm512_permutex_pd
#undef _mm512_shuffle_f64x2
#define _mm512_cmp_pd_mask(a, b, predicate)                                \
    ({                                                                     \
        _Static_assert(predicate == _CMP_UNORD_Q, "no other is emulated"); \
        _mm512_movepi64_mask((__m512i)(((a) != (a)) | ((b) != (b))));      \
    })
#define _mm512_maskz_loadu_pd(mask, source) EACH_LANE((mask) >> i & 1 ? (source)[i] : 0.0)
#define _mm512_permute_pd(v, code) EACH_LANE((v)[i / 2 * 2 + ((code) >> i & 1)])
#define _mm512_permutex_pd(v, code) EACH_LANE((v)[i / 4 * 4 + ((code) >> i % 4 * 2 & 3)])
#define _mm512_shuffle_f64x2(a, b, code) \
    EACH_LANE((i < 4 ? (a) : (b))[((code) >> i / 2 * 2 & 3) * 2 + i % 2])

#define __AVX512F__ 1

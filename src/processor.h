/* Which instruction sets this processor has, and the system saves the registers of.
 *
 * It asks CPUID itself because under clang-cl __builtin_cpu_supports needs a library that is not
 * linked, and <cpuid.h> clashes with <intrin.h>.
 */
#ifndef OCOFAST_PROCESSOR_H
#define OCOFAST_PROCESSOR_H

enum { BASELINE, AVX2, AVX512 }; /* each includes those before it */

#ifdef __x86_64__
#define WITHOUT_AVX __attribute__((target("no-avx")))
#define ALL_OF(bits, wanted) (((bits) & (wanted)) == (wanted))
#define CPUID(leaf) __asm__("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(leaf), "c"(0))

WITHOUT_AVX static int widest_isa(void) {
    const unsigned fma = 1u << 12, xgetbv = 1u << 27, avx = 1u << 28;          /* in leaf 1 */
    const unsigned avx2 = 1u << 5, f = 1u << 16, dq = 1u << 17, vl = 1u << 31; /* in leaf 7 */
    const unsigned ymm_state = 0x06, zmm_state = 0xE6;
    unsigned a, b, c, d, saved;
    CPUID(0);
    if (a < 7) return BASELINE;
    CPUID(1);
    if (!ALL_OF(c, fma | xgetbv | avx)) return BASELINE;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    CPUID(7);
    if (!ALL_OF(saved, ymm_state) || !ALL_OF(b, avx2)) return BASELINE;
    return ALL_OF(saved, zmm_state) && ALL_OF(b, f | dq | vl) ? AVX512 : AVX2;
}
#else
static int widest_isa(void) { return BASELINE; }
#endif

#endif

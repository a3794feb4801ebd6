# SplitMix64 (Steele, Lea and Flood 2014), as a bit generator of NumPy's.
#
# Each round splits a generator off the seed, so no state passes from one round to the next.

ctypedef unsigned long long Word

cdef extern from *:
    const Word GOLDEN_GAMMA "0x9E3779B97F4A7C15ULL"

cdef struct BitGenerator:
    # The layout of NumPy's bitgen_t.
    Word* counter
    Word (*next_uint64)(Word* counter) noexcept nogil
    unsigned (*next_uint32)(Word* counter) noexcept nogil
    double (*next_double)(Word* counter) noexcept nogil
    Word (*next_raw)(Word* counter) noexcept nogil


cdef inline Word mixed(Word z) noexcept nogil:
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline Word split(Word seed, Word index) noexcept nogil:
    """The first counter of the seed's generator number `index`."""
    return mixed(mixed(seed) + index * GOLDEN_GAMMA)


cdef inline Word next_uint64(Word* counter) noexcept nogil:
    counter[0] += GOLDEN_GAMMA
    return mixed(counter[0])


cdef inline unsigned next_uint32(Word* counter) noexcept nogil:
    return next_uint64(counter) >> 32


cdef inline double next_double(Word* counter) noexcept nogil:
    return <long long>(next_uint64(counter) >> 11) * (1.0 / 9007199254740992.0)


cdef inline BitGenerator generator_on(Word* counter) noexcept nogil:
    return BitGenerator(counter, next_uint64, next_uint32, next_double, next_uint64)

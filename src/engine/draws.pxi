# Random losses that NumPy has no quick way to draw.

# Declared here because a cimport would load numpy.random with ocofast.
cdef extern from "numpy/random/bitgen.h":
    ctypedef struct bitgen_t:
        void* state
        unsigned long long (*next_uint64)(void* state) noexcept nogil
        double (*next_double)(void* state) noexcept nogil

cdef enum:
    TOSSES_AT_ONCE = 512


def toss_coins(bit_generator, const double[::1] means, Py_ssize_t rounds):
    """rounds x len(means) booleans, each true with exactly its probability.

    One random byte settles a toss against the first eight bits of its probability. Only when it
    equals them, once in 256 times, is a whole double drawn against the other bits.
    """
    cdef Py_ssize_t i, dim = means.shape[0], size = rounds * dim, first = 0
    cdef Py_ssize_t count, period = dim * max(1, TOSSES_AT_ONCE // dim)
    cdef cnp.ndarray tosses = np.empty((rounds, dim), np.bool_)
    cdef cnp.ndarray scratch = np.empty((2, padded(period)), np.uint8)
    cdef unsigned char* out = <unsigned char*>data_of(tosses)
    cdef unsigned char* drawn = <unsigned char*>data_of(scratch)
    cdef unsigned char* limits = drawn + padded(period)
    cdef unsigned char* tie
    cdef bitgen_t* source = <bitgen_t*>PyCapsule_GetPointer(bit_generator.capsule, "BitGenerator")
    with bit_generator.lock, nogil:
        for i in range(period):
            limits[i] = <int>min(256 * means[i], 255.0) if i < dim else limits[i - dim]
        while first < size:
            count = min(period, size - first)
            for i in range(padded(count) // 8):
                (<cnp.uint64_t*>drawn)[i] = source.next_uint64(source.state)
            for i in range(count):
                out[first + i], drawn[i] = drawn[i] < limits[i], drawn[i] ^ limits[i]
            tie = <unsigned char*>memchr(drawn, 0, count)
            while tie:
                i = tie - drawn
                out[first + i] = source.next_double(source.state) < 256 * means[i % dim] - limits[i]
                tie = <unsigned char*>memchr(tie + 1, 0, count - i - 1)
            first += count
    return tosses

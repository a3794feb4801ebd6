# Random losses that NumPy has no quick way to draw.

# Declared here because a cimport would load numpy.random with ocofast.
cdef extern from "numpy/random/bitgen.h":
    ctypedef struct bitgen_t:
        void* state
        unsigned long long (*next_uint64)(void* state) noexcept nogil
        double (*next_double)(void* state) noexcept nogil

cdef enum:
    TOSSES_AT_ONCE = 512


cdef struct Coins:
    const double* means
    Py_ssize_t dim
    Py_ssize_t period  # a multiple of dim
    unsigned char* limits  # the first eight bits of each mean, repeated over a period
    unsigned char* drawn


cdef void toss(Coins coins, bitgen_t* source, double* out, Py_ssize_t count) noexcept nogil:
    """At most one period. A random byte settles a toss, unless it equals the limit. Only then,
    once in 256 times, is a whole double drawn against the other bits of the mean."""
    cdef unsigned char* drawn = coins.drawn
    cdef const unsigned char* limits = coins.limits
    cdef Py_ssize_t i
    for i in range(padded(count) // 8):
        (<cnp.uint64_t*>drawn)[i] = source.next_uint64(source.state)
    for i in range(count):
        out[i], drawn[i] = drawn[i] < limits[i], drawn[i] ^ limits[i]
    cdef unsigned char* tie = <unsigned char*>memchr(drawn, 0, count)
    while tie:
        i = tie - drawn
        out[i] = source.next_double(source.state) < 256 * coins.means[i % coins.dim] - limits[i]
        tie = <unsigned char*>memchr(tie + 1, 0, count - i - 1)


def toss_coins(list bit_generators, const double[::1] means, cnp.ndarray out):
    """Fill generators x rounds x len(means) with 0 and 1, at exactly these probabilities.

    Each generator's table is contiguous. The caller holds their locks, or alone knows them.
    """
    cdef Py_ssize_t i, k, first, count, dim = means.shape[0], size = out.shape[1] * dim
    cdef Py_ssize_t period = dim * max(1, TOSSES_AT_ONCE // dim)
    cdef cnp.ndarray scratch = np.empty((2, padded(period)), np.uint8)
    cdef unsigned char* limits = <unsigned char*>data_of(scratch)
    cdef Coins coins = Coins(&means[0], dim, period, limits, limits + padded(period))
    cdef Grid tables = grid_of(out, 1)
    cdef size_t[::1] sources = np.array(
        [<size_t>PyCapsule_GetPointer(each.capsule, "BitGenerator") for each in bit_generators],
        np.uintp,
    )
    with nogil:
        for i in range(period):
            limits[i] = <int>min(256 * means[i], 255.0) if i < dim else limits[i - dim]
        for k in range(sources.shape[0]):
            first = 0
            while first < size:
                count = min(period, size - first)
                toss(coins, <bitgen_t*>sources[k], cell(tables, k, 0) + first, count)
                first += period

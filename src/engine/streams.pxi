# Random losses that NumPy has no quick way to draw.

from libc.math cimport M_PI, copysign, erfc, exp, fabs, log, log1p

# Declared here because a cimport would load numpy.random with ocofast.
cdef extern from "numpy/random/bitgen.h":
    ctypedef struct bitgen_t:
        void* state
        unsigned long long (*next_uint64)(void* state) noexcept nogil
        double (*next_double)(void* state) noexcept nogil

cdef enum:
    TOSSES_AT_ONCE = 512
    LAYERS = 256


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


cdef struct Ziggurat:
    # Rectangles of equal area that cover exp(-z^2 / 2). Layer k reaches out to edges[k], between
    # heights[k] and heights[k + 1]. The lowest stands for the tail too.
    double edges[LAYERS + 1]
    double heights[LAYERS + 1]


cdef Ziggurat build_ziggurat() noexcept:
    cdef Ziggurat layers
    cdef double tail = 3.6541528853610088  # where it must begin for the layers to end at height 1
    cdef double height = exp(-tail * tail / 2)
    cdef double area = tail * height + sqrt(M_PI / 2) * erfc(tail / sqrt(2))
    layers.edges[0], layers.heights[0] = area / height, 0
    for k in range(1, LAYERS):
        layers.edges[k], layers.heights[k] = sqrt(-2 * log(height)), height
        height += area / layers.edges[k]
    layers.edges[LAYERS], layers.heights[LAYERS] = 0, 1
    return layers


cdef Ziggurat ZIGGURAT = build_ziggurat()


cdef double normal_beyond(bitgen_t* source, double edge) noexcept nogil:
    cdef double excess
    while True:
        excess = -log1p(-source.next_double(source.state)) / edge
        if excess * excess < -2 * log1p(-source.next_double(source.state)):
            return edge + excess


cdef inline double normal(bitgen_t* source) noexcept nogil:
    """Marsaglia and Tsang (2000). The low byte picks a layer, and the top 53 bits a place."""
    cdef cnp.int64_t word
    cdef double z, low, high
    cdef int k
    while True:
        word = <cnp.int64_t>source.next_uint64(source.state)
        k = word & (LAYERS - 1)
        z = (word >> 11) * 2.0**-52 * ZIGGURAT.edges[k]
        if fabs(z) < ZIGGURAT.edges[k + 1]:
            return z
        if k == 0:
            return copysign(normal_beyond(source, ZIGGURAT.edges[1]), z)
        low, high = ZIGGURAT.heights[k], ZIGGURAT.heights[k + 1]
        if low + source.next_double(source.state) * (high - low) < exp(-z * z / 2):
            return z


def draw_normals(bit_generator, shape):
    """Standard normal numbers. NumPy branches on the sign of each, which triples their cost."""
    cdef cnp.ndarray out = np.empty(shape)
    cdef bitgen_t* source = <bitgen_t*>PyCapsule_GetPointer(bit_generator.capsule, "BitGenerator")
    cdef double* values = data_of(out)
    cdef Py_ssize_t i, count = out.size
    with bit_generator.lock, nogil:
        for i in range(count):
            values[i] = normal(source)
    return out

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
    LAYERS = 1024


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
    cdef double tail = 4.038849846109505  # where it must begin for the layers to end at height 1
    cdef double height = exp(-tail * tail / 2)
    cdef double area = tail * height + sqrt(M_PI / 2) * erfc(tail / sqrt(2))
    layers.edges[0], layers.heights[0] = area / height, 0
    for k in range(1, LAYERS):
        layers.edges[k], layers.heights[k] = sqrt(-2 * log(height)), height
        height += area / layers.edges[k]
    layers.edges[LAYERS], layers.heights[LAYERS] = 0, 1
    return layers


cdef Ziggurat ZIGGURAT = build_ziggurat()


cdef struct Sfc64:
    # Doty-Humphrey's generator, as in NumPy. It is here so that it can be inlined.
    cnp.uint64_t a, b, c, counter


cdef inline cnp.uint64_t next_word(Sfc64* state) noexcept nogil:
    cdef cnp.uint64_t word = state.a + state.b + state.counter
    state.a, state.b = state.b ^ (state.b >> 11), state.c + (state.c << 3)
    state.c, state.counter = ((state.c << 24) | (state.c >> 40)) + word, state.counter + 1
    return word


cdef inline double uniform(Sfc64* state) noexcept nogil:
    return <cnp.int64_t>(next_word(state) >> 11) * 2.0**-53


cdef inline double normal(Sfc64* state) noexcept nogil:
    """Marsaglia and Tsang (2000). The low bits of a word pick a layer, and the others a place."""
    cdef cnp.int64_t word
    cdef double z, low, high, excess, tail = ZIGGURAT.edges[1]
    cdef int k
    while True:
        word = <cnp.int64_t>next_word(state)
        k = word & (LAYERS - 1)
        z = (word >> 11) * 2.0**-52 * ZIGGURAT.edges[k]
        if fabs(z) < ZIGGURAT.edges[k + 1]:
            return z
        while k == 0:
            excess = -log1p(-uniform(state)) / tail
            if excess * excess < -2 * log1p(-uniform(state)):
                return copysign(tail + excess, z)
        low, high = ZIGGURAT.heights[k], ZIGGURAT.heights[k + 1]
        if low + uniform(state) * (high - low) < exp(-z * z / 2):
            return z


def draw_linear_model(
    rng, double[::1] weights, double noise, const double[::1] drift, Py_ssize_t rounds
):
    """Standard normal rows x, and y = weights . x + noise * z. Unless `drift` is None, the weights
    take a step after each round, in place. A normal number from NumPy takes several times as
    long."""
    cdef Py_ssize_t t, i, dim = weights.shape[0]
    cdef cnp.ndarray x = np.empty((rounds, dim)), y = np.empty(rounds)
    cdef const cnp.uint64_t[::1] seeds = rng.integers(2**64, size=6, dtype=np.uint64)
    cdef Sfc64 features = Sfc64(seeds[0], seeds[1], seeds[2], 1)
    cdef Sfc64 steps = Sfc64(seeds[3], seeds[4], seeds[5], 1)
    cdef double* row = data_of(x)
    cdef double* outcomes = data_of(y)
    cdef double outcome
    cdef bint drifts = drift is not None
    with nogil:
        for t in range(rounds):
            for i in range(dim):
                row[i] = normal(&features)
            outcome = noise * normal(&features)
            for i in range(dim):  # a loop of its own, or the sum would not stay in a register
                outcome += weights[i] * row[i]
            for i in range(dim if drifts else 0):
                weights[i] += drift[i] * normal(&steps)
            outcomes[t], row = outcome, row + dim
    return x, y

# Exponential weights. The state is the summed losses, never the weights, so an expert whose
# weight has underflowed can still come back.


cdef inline vec exponentiate(Shape shape, Pack* pack, vec* out) noexcept nogil:
    """Write prior * exp(-eta (G - min G)), and return its sum."""
    cdef Running masses = empty_sum()
    cdef const vec* sums = pack.past.sums
    cdef const vec* prior = pack.start
    cdef vec weight, least = pack.past.least, rate = maximum(-LOG2_E * pack.eta, splat(-DBL_MAX))
    cdef Py_ssize_t i
    for i in range(shape.size):
        weight = inside(shape, i, exp2_product(sums[i] - least, rate))
        if prior:
            weight *= prior[i]
        out[i] = weight
        add(shape, &masses, weight)
    return total(shape, masses)


cdef inline void softmax(Shape shape, Pack* pack) noexcept nogil:
    pack.scale = splat(pack.domain.radius) / exponentiate(shape, pack, pack.point)


cdef inline void audit_second_moment(Shape shape, Pack* pack, Round round) noexcept nogil:
    """The bound's term eta / 2 * w . l^2, with l shifted up to zero if any of it is negative."""
    cdef Running moments = empty_sum()
    cdef vec shifted, shift = only(less(round.slope * round.offset, splat(0)), round.offset)
    cdef Py_ssize_t i
    for i in range(shape.size):
        shifted = entry(shape, round.x, i) - shift
        add(shape, &moments, pack.point[i] * shifted * shifted)
    pack.evidence += total(shape, moments) * (
        0.5 * pack.eta * pack.scale * round.slope * round.slope
    )


cdef inline void learn_mixability(Shape shape, Pack* pack, Round round) noexcept nogil:
    """AdaHedge (de Rooij, van Erven, Grunwald and Koolen 2014): eta = ln(n) / D.

    D sums w . l - m, where the mix loss m = -ln(w . exp(-eta l)) / eta. That is taken as a
    ratio of the normalizers before and after the round, in which no weight has underflowed.
    """
    cdef Running products = empty_sum()
    cdef vec share = pack.scale / splat(pack.domain.radius)
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &products, pack.point[i] * gradient(shape, round, i))
    accumulate(shape, pack, round)
    cdef vec growth = log(share * exponentiate(shape, pack, pack.spare))
    cdef vec expected = share * total(shape, products)
    cdef vec gap = positive_part(expected - pack.least + growth * (pack.mixability_gap / pack.reach))
    pack.mixability_gap += gap
    pack.eta = minimum(pack.reach / pack.mixability_gap, splat(DBL_MAX))


cdef Py_ssize_t play_hedge(Tile* tile) noexcept nogil:
    return play(
        tile, Rule(before=audit_second_moment, learn=accumulate, decide=softmax, after=NULL)
    )


cdef Py_ssize_t play_adahedge(Tile* tile) noexcept nogil:
    return play(tile, Rule(before=NULL, learn=learn_mixability, decide=softmax, after=NULL))


cdef Py_ssize_t play_simplex_entropy(Tile* tile) noexcept nogil:
    return play_leader(tile, accumulate, softmax)


RULES["hedge"] = <size_t>play_hedge
RULES["adahedge"] = <size_t>play_adahedge
RULES["simplex_entropy"] = <size_t>play_simplex_entropy

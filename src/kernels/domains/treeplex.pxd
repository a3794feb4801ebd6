# The realization plans of a sequential game: w[0] = 1, and the sequences of each information set
# share the weight of its parent. Its points are wide, and are read coordinate by coordinate.

from libc.math cimport INFINITY, NAN
from libc.stdlib cimport free, malloc

from abi.nodes cimport Domain
from kernels.domains.geometry cimport Geometry, Move, write_target
from kernels.simd.layout cimport Row, Shape, copy_row, entry
from kernels.simd.vector cimport out_of_line, splat, vec

cdef extern from "<stdlib.h>" nogil:
    void qsort(void*, size_t, size_t, int (*)(const void*, const void*) noexcept nogil)

cdef enum:
    INFOSETS, GROUPS, ARRAY_COUNT  # the domain's arrays. The groups are those of `rules/cfr.pxd`

cdef struct Infoset:
    Py_ssize_t parent, first, count

cdef struct Kink:
    # A term bend * max(x - at, 0) of a piecewise linear function. There a sequence comes into use.
    double at, bend
    Py_ssize_t sequence

cdef struct Sequence:
    Py_ssize_t place, size  # of the kinks of all that follows it, its own first
    bint in_use
    double base, slope  # of its marginal cost, among the sequences in use


cdef inline const Infoset* infosets_of(const Domain* domain) noexcept nogil:
    """Parents come first."""
    return <const Infoset*>domain.arrays[<int>INFOSETS].data


cdef inline Py_ssize_t infoset_count(const Domain* domain) noexcept nogil:
    return domain.arrays[<int>INFOSETS].columns // 3


cdef inline double respond(const Domain* domain, double* losses) noexcept nogil:
    """Return the least loss. Each entry becomes what its action loses against the best one."""
    cdef Infoset infoset
    cdef double least
    cdef Py_ssize_t k, i
    for k in range(infoset_count(domain) - 1, -1, -1):
        infoset, least = infosets_of(domain)[k], INFINITY
        for i in range(infoset.first, infoset.first + infoset.count):
            least = min(least, losses[i])
        for i in range(infoset.first, infoset.first + infoset.count):
            losses[i] -= least
        losses[infoset.parent] += least
    return losses[0]


cdef inline int compare_kinks(const void* first, const void* second) noexcept nogil:
    """At a tie the larger bend comes first, so that every slope on the way is positive."""
    cdef const Kink* a = <const Kink*>first
    cdef const Kink* b = <const Kink*>second
    if a.at != b.at:
        return -1 if a.at < b.at else 1
    return (a.bend < b.bend) - (a.bend > b.bend)


cdef inline void invert(Kink* kinks, Py_ssize_t count, double y, double most) noexcept nogil:
    """Replace the kinks of a function that rises from (0, y) by those of its inverse."""
    cdef double x = 0, slope = 0, inverse = 0
    cdef Py_ssize_t k
    qsort(kinks, count, sizeof(Kink), compare_kinks)
    for k in range(count):
        y = min(y + slope * (kinks[k].at - x), most)
        x, slope = kinks[k].at, slope + kinks[k].bend
        kinks[k].at, kinks[k].bend, inverse = y, 1 / slope - inverse, 1 / slope


cdef inline void place_kinks(const Domain* domain, Sequence* sequences) noexcept nogil:
    """In the order of a depth-first search, so that those of each subtree stand together."""
    cdef Infoset infoset
    cdef Sequence* parent
    cdef Py_ssize_t k, i
    for i in range(domain.dim):
        sequences[i].size = 1
    for k in range(infoset_count(domain) - 1, -1, -1):
        infoset = infosets_of(domain)[k]
        parent = &sequences[infoset.parent]
        for i in range(infoset.first, infoset.first + infoset.count):
            sequences[i].place, parent.size = parent.size, parent.size + sequences[i].size
    sequences[0].place = 0
    for k in range(infoset_count(domain)):
        infoset = infosets_of(domain)[k]
        for i in range(infoset.first, infoset.first + infoset.count):
            sequences[i].place += sequences[infoset.parent].place


cdef inline void find_support(
    const Domain* domain, const double* costs, Sequence* sequences, Kink* kinks
) noexcept nogil:
    """A subtree's marginal cost is piecewise linear in its weight. Those of the information sets
    after a sequence add up, and so do the inverses of those of an information set's actions."""
    cdef double most = domain.dim + 1.0  # no weight, nor any marginal cost in use, is so large
    cdef Infoset infoset
    cdef Kink* own
    cdef Py_ssize_t k, i, count
    for k in range(infoset_count(domain) - 1, -1, -1):
        infoset, count = infosets_of(domain)[k], 0
        for i in range(infoset.first, infoset.first + infoset.count):
            own, count = kinks + sequences[i].place, count + sequences[i].size
            own[0] = Kink(at=0, bend=1, sequence=i)
            invert(own, sequences[i].size, costs[i], most)
        invert(kinks + sequences[infoset.first].place, count, 0, most)
    for k in range(1, domain.dim):
        sequences[kinks[k].sequence].in_use = kinks[k].at < 1


cdef inline Sequence price_of(Infoset infoset, const Sequence* sequences) noexcept nogil:
    """The marginal cost that the actions in use have in common, by their total weight."""
    cdef double reach = 0, shift = 0
    cdef Sequence price
    cdef Py_ssize_t i
    for i in range(infoset.first, infoset.first + infoset.count):
        if sequences[i].in_use:
            reach += 1 / sequences[i].slope
            shift += sequences[i].base / sequences[i].slope
    price.base, price.slope = shift / reach if reach else 0, 1 / reach if reach else 0
    return price


cdef inline void solve_on_support(
    const Domain* domain, Sequence* sequences, double* w
) noexcept nogil:
    """`w` holds the costs, and receives the plan."""
    cdef Infoset infoset
    cdef Sequence price
    cdef double marginal, total
    cdef Py_ssize_t k, i
    for i in range(domain.dim):
        sequences[i].base, sequences[i].slope = w[i], 1
    for k in range(infoset_count(domain) - 1, -1, -1):
        infoset = infosets_of(domain)[k]
        price = price_of(infoset, sequences)
        sequences[infoset.parent].base += price.base
        sequences[infoset.parent].slope += price.slope
    w[0] = 1
    for k in range(infoset_count(domain)):
        infoset = infosets_of(domain)[k]
        price = price_of(infoset, sequences)
        marginal, total = price.base + price.slope * w[infoset.parent], 0
        for i in range(infoset.first, infoset.first + infoset.count):
            w[i] = max(0.0, marginal - sequences[i].base) / sequences[i].slope
            w[i] *= sequences[i].in_use
            total += w[i]
        for i in range(infoset.first, infoset.first + infoset.count):  # undo the rounding
            w[i] = w[infoset.parent] * (w[i] / total if total else 1.0 / infoset.count)


cdef inline vec minimize_with_norm(
    const Domain* domain, double* costs, bint among_best
) noexcept nogil:
    """Replace costs that come from `respond` by the plan that minimizes costs . w + norm(w)^2 / 2,
    and return its scale. That takes dim * depth * log(dim), or `among_best` responses only dim."""
    cdef Sequence* sequences = <Sequence*>malloc(domain.dim * (sizeof(Sequence) + sizeof(Kink)))
    cdef bint valid = sequences != NULL
    cdef Py_ssize_t i
    for i in range(1, domain.dim if valid else 0):
        valid &= costs[i] >= 0
        costs[i], sequences[i].in_use = min(costs[i], domain.dim + 1.0), costs[i] == 0
    if valid and not among_best:
        place_kinks(domain, sequences)
        find_support(domain, costs, sequences, <Kink*>(sequences + domain.dim))
    if valid:
        solve_on_support(domain, sequences, costs)
    free(sequences)
    return splat(1 if valid else NAN)


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* scratch
) noexcept nogil:
    cdef double unit = 2.0 ** -32  # so that no sum over the sequences overflows
    write_target(shape, move, point)
    copy_row(shape, point, splat(-unit), point)
    respond(domain, <double*>point)
    copy_row(shape, point, splat(1 / unit), point)
    return out_of_line(minimize_with_norm, domain, <double*>point, False)


cdef inline vec minimize_linear(
    Shape shape, const Domain* domain, Row sums, const vec* residues, vec* point, vec* scratch
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] = entry(shape, sums, i) + residues[i] if residues else entry(shape, sums, i)
    respond(domain, <double*>point)
    return out_of_line(minimize_with_norm, domain, <double*>point, True)


cdef inline vec least_loss(Shape shape, const Domain* domain, Row sums) noexcept nogil:
    cdef vec* losses = <vec*>malloc(shape.size * sizeof(vec))
    if not losses:
        return splat(NAN)
    copy_row(shape, sums, splat(1), losses)
    cdef double least = respond(domain, <double*>losses)
    free(losses)
    return splat(least)


cdef inline void describe(Geometry* geometry) noexcept nogil:
    geometry.info.wide_only, geometry.info.array_count = True, ARRAY_COUNT
    geometry.project = project
    geometry.minimize_linear, geometry.least_loss = minimize_linear, least_loss

# Blum and Mansour's reduction. The children's points are the rows of a stochastic matrix, whose
# stationary distribution w is played. Child i then learns from w_i times the gradient.

from abi.nodes cimport IGNORES_SHIFTS, PACKABLE
from kernels.feedback.full cimport linear_loss
from kernels.feedback.play cimport play
from kernels.rule cimport Loss, Pack, Round, Rule, gradient, update_point, wide
from kernels.simd.layout cimport Shape, coordinate_of, copy_row, fixed, indices, shape_of
from kernels.simd.reductions cimport sum_of
from kernels.simd.vector cimport bits, choose, equal, less, only, out_of_line, splat, vec

cdef extern from *:
    const double NEVER "1e-300"  # a probability below this has no finite inverse to speak of


cdef inline vec exits_of(Shape shape, const vec* row, Py_ssize_t k, vec* out) noexcept nogil:
    """Copy the chances of moving from state k to an earlier one, and return their sum."""
    cdef Shape earlier = shape_of(k, shape.packed)
    copy_row(earlier, row, splat(1), out)
    return sum_of(earlier, out)


cdef inline void find_stationary(Shape shape, vec* chain, vec* point, vec* scratch) noexcept nogil:
    """By the state reduction of Grassmann, Taksar and Heyman, which overwrites the chain. It never
    subtracts, so even the least weights are accurate. The chain may be reducible."""
    cdef vec* exits = scratch
    cdef vec* inflows = scratch + shape.size
    cdef vec* row
    cdef vec outflow, inflow, factor, kept
    cdef bits linked
    cdef Py_ssize_t i, j, k
    for k in range(shape.dim - 1, 0, -1):  # pass on what enters state k to where it goes next
        outflow = exits_of(shape, chain + k * shape.size, k, exits)
        kept = only(less(splat(NEVER), outflow), splat(1) / outflow)
        for j in range(k):
            row = chain + j * shape.size
            factor = kept * coordinate_of(shape, row, k)
            for i in range(shape_of(k, shape.packed).size):
                row[i] += factor * exits[i]

    for i in range(shape.size):
        point[i], inflows[i] = only(equal(indices(shape, i), splat(0)), splat(1)), chain[i]
    for k in range(1, shape.dim):  # give state k the weight that balances its flows
        row = chain + k * shape.size
        outflow, inflow = exits_of(shape, row, k, exits), coordinate_of(shape, inflows, k)
        linked = less(splat(NEVER), outflow + inflow)
        outflow, inflow = choose(linked, outflow, splat(k)), choose(linked, inflow, splat(1))
        kept, factor = outflow / (outflow + inflow), inflow / (outflow + inflow)
        for i in range(shape.size):
            point[i] = choose(equal(indices(shape, i), splat(k)), factor, kept * point[i])
            inflows[i] = kept * inflows[i] + factor * row[i]


cdef inline void decide_in(Shape shape, Pack* pack) noexcept nogil:
    cdef vec* chain = pack.scratch + 2 * shape.size
    cdef Pack* child = pack.children
    cdef Py_ssize_t k
    for k in range(shape.dim):
        update_point(child)
        copy_row(shape, child.point, child.scale, chain + k * shape.size)
        child = child.sibling
    find_stationary(shape, chain, pack.point, pack.scratch)


cdef inline void decide(Pack* pack) noexcept nogil:
    if pack.shape.packed:
        decide_in(fixed(pack.shape, packed=True, is_long=True), pack)
    else:
        decide_in(wide(pack), pack)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    cdef Shape shape = pack.shape
    cdef const vec* played = round.played if round.played else <const vec*>pack.point
    cdef Pack* child = pack.children
    cdef Loss loss
    cdef Round share = round[0]
    cdef Py_ssize_t k, i
    if not child.rule.info.traits & IGNORES_SHIFTS:  # others are spared the offset's rounding
        share.offset = splat(0)
    for k in range(shape.dim):
        share.slope = round.slope * coordinate_of(shape, played, k)
        for i in range(shape.size):
            pack.scratch[i] = gradient(shape, share, i)
        loss = linear_loss(child, pack.scratch, round.active, round.audited, round.t)
        pack.scale += 0.0 * play(child, &loss).loss  # NaN refuses the next round
        child = child.sibling
    out_of_line(decide, pack)


cdef inline void describe(Rule* rule) noexcept nogil:
    rule.step, rule.decide, rule.scratch_matrices = step, decide, 1
    rule.info.traits, rule.info.least_children = PACKABLE, 1

# A pool: a master over members that join as the rounds go by, and are charged g . w_i.
#
# It has room for all that it will ever need, so a round allocates nothing. The master's shape is
# cut to those that have joined, and the others are not played. A pool is wide, so it has one age.

from abi.nodes cimport FUNCTION, SQUARED_DISTANCE, Node
from kernels.feedback.full cimport learn_from
from kernels.formulas.members cimport (
    TIE, expert_row, first_member, master_of, mix_points, next_member, place_in,
)
from kernels.rule cimport Loss, Outcome, Pack, Round, Rule, Step, gradient, update_point, wide
from kernels.simd.elementary cimport absolute, all_lanes
from kernels.simd.layout cimport Row, Shape, fixed, shape_of
from kernels.simd.reductions cimport dot
from kernels.simd.rows cimport read_row
from kernels.simd.summary cimport Products, summarize
from kernels.simd.vector cimport (
    any_lane, bits, equal, lane_numbers, lane_of, less, likely, splat, unlikely, vec,
)

cdef extern from "kernels/simd/vector.h" nogil:
    Outcome out_of_line_outcome "OUT_OF_LINE"(...)

cdef enum:
    MAX_POOL = 32

cdef struct Pool:
    # The head of the rule's `State`.
    vec size


cdef inline Py_ssize_t open_pool(Pack* pack) noexcept nogil:
    """Call this first, and again when the size has changed. Returns the size."""
    cdef Pack* master = master_of(pack)
    cdef double wanted = lane_of((<Pool*>pack.state).size, 0)
    if unlikely(master.shape.dim != wanted):
        master.shape = shape_of(<Py_ssize_t>min(max(wanted, 1), master.domain.dim), packed=False)
    return master.shape.dim


cdef inline Pack* pack_of(const Pack* pack, Py_ssize_t expert) noexcept nogil:
    cdef Pack* member = first_member(pack)
    while member.expert + member.members <= expert:
        member = member.sibling
    return member


cdef inline bits lanes_of(const Pack* member, Py_ssize_t expert) noexcept nogil:
    if member.shape.packed:
        return equal(lane_numbers(), splat(expert - member.expert))
    return all_lanes()


cdef inline void mix_pool(Pack* pack) noexcept nogil:
    open_pool(pack)
    mix_points(pack)


cdef inline bint needs_point(const Pack* pack, const Loss* loss) noexcept nogil:
    """Otherwise the members' predictions give the gradient, and their points need no mixing. On a
    simplex those could lose their differences to a common offset."""
    return loss.kind in (FUNCTION, SQUARED_DISTANCE) or pack.domain.shift_invariant


cdef inline Row write_gradient(Pack* pack, const Round* round) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(pack.shape.size):
        pack.scratch[i] = gradient(wide(pack), round[0], i)
    return pack.scratch


cdef inline Row predict_members(Pack* pack, Row x, Products* products) noexcept nogil:
    """Write each x . w_i in the first row, and the products of each pack. Returns x in the members'
    layout."""
    cdef Pack* member = first_member(pack)
    cdef Shape packed = fixed(member.shape, packed=True, is_long=True)
    if member.shape.packed:
        x = read_row(packed, <const double*>x, NULL, pack.spread)
    while member:
        update_point(member)
        if member.shape.packed:
            products[0] = summarize(packed, x, member.point, False, NULL).products
        else:
            products[0] = summarize(wide(pack), x, member.point, False, NULL).products
        place_in(expert_row(pack, 0), pack, member)[0] = member.scale * products.wx
        member, products = next_member(pack, member), products + 1
    return x


cdef inline vec mixed_prediction(Pack* pack) noexcept nogil:
    cdef Pack* master = master_of(pack)
    return master.scale * dot(wide(master), master.point, expert_row(pack, 0))


cdef inline void charge_master(Pack* pack, vec slope) noexcept nogil:
    """Its losses are the slope times the first row. If they differ only by rounding it is not told,
    since it has no unit and would take that seriously."""
    cdef Pack* master = master_of(pack)
    cdef Round round
    round.played, round.of_regrets, round.audited = NULL, False, False
    learn_from(wide(master), master, expert_row(pack, 0), slope, &round)
    if likely(any_lane(less(TIE * absolute(slope * round.offset), round.spread))):
        master.age += 1.0
        master.rule.step(master, &round)


cdef inline bint is_pool(const Node* node, Step master, Py_ssize_t spare) noexcept nogil:
    """Whether it has this master, and a member for each of that one's experts and some to spare."""
    cdef Py_ssize_t room = node.children[0].domain.dim
    return (
        node.child_count == 2 and (<const Rule*>node.children[0].rule).step == master
        and node.children[0].members == node.members and room <= MAX_POOL
        and node.children[1].members == node.members * (room + spare)
        and node.children[1].domain.dim == node.domain.dim
    )

# A master over members. The master is a pack's first child, and each lane of the others is one of
# its experts.
#
# The children of a packed pack are packed like it, with a pack for each member. Those of a wide
# pack are wide too, or else packed with several members side by side.

from libc.string cimport memset

from abi.nodes cimport FORECAST
from kernels.feedback.full cimport extent_on
from kernels.rule cimport Loss, Pack, update_point, wide
from kernels.simd.layout cimport Shape, inside, shape_of
from kernels.simd.rows cimport read_row, transpose
from kernels.simd.vector cimport LANES, lane_numbers, less, load_masked, splat, vec

cdef extern from *:
    const double TIE "1e-13"  # members that differ by less are taken to differ by rounding


cdef inline Pack* master_of(const Pack* pack) noexcept nogil:
    return pack.children


cdef inline Pack* first_member(const Pack* pack) noexcept nogil:
    return pack.children.sibling


cdef inline Pack* next_member(const Pack* pack, const Pack* member) noexcept nogil:
    """It skips those that have yet to join a pool, which lie beyond the master's shape."""
    cdef Pack* sibling = member.sibling
    return sibling if sibling and sibling.expert < master_of(pack).shape.dim else NULL


cdef inline vec* expert_row(const Pack* pack, Py_ssize_t index) noexcept nogil:
    """A row with an entry for each expert. A member's vector may reach beyond the last."""
    return pack.expert_rows + index * (master_of(pack).shape.size + 1)


cdef inline vec* place_in(const vec* row, const Pack* pack, const Pack* member) noexcept nogil:
    """Where the member's numbers stand in such a row. Write them in the members' order."""
    return <vec*>(<double*>row + member.expert * (LANES if pack.shape.packed else 1))


cdef inline vec entry_for(const vec* row, const Pack* pack, const Pack* member) noexcept nogil:
    """The member's entries of such a row, in its own layout."""
    cdef const vec* place = place_in(row, pack, member)
    if pack.shape.packed:
        return place[0]
    if member.shape.packed:
        return load_masked(<const double*>place, less(lane_numbers(), splat(member.members)))
    return splat((<const double*>place)[0])


cdef inline void spread_loss(Pack* pack, const Loss* loss, Loss* spread) noexcept nogil:
    """The loss of a wide pack, for its packed members."""
    cdef Shape shape = shape_of(pack.shape.dim, packed=True)
    spread[0] = loss[0]
    spread.x = read_row(shape, <const double*>loss.x, NULL, pack.spread)
    if loss.feedback != FORECAST:
        spread.extent = extent_on(wide(pack), pack.domain, loss.x)
    elif loss.forecasts.awake:
        spread.forecasts.awake = read_row(
            shape, <const double*>loss.forecasts.awake, NULL, pack.spread + shape.size
        )


cdef inline void add_member(
    const Pack* pack, const Pack* member, const vec* point, vec factor, vec* out
) noexcept nogil:
    """out += factor * point, summed over the lanes if they are the members of a wide pack."""
    cdef Shape shape = pack.shape
    cdef vec square[LANES]
    cdef vec summed
    cdef Py_ssize_t i
    cdef int lane
    if member.shape.packed == shape.packed:
        for i in range(shape.size):
            out[i] += factor * point[i]
        return
    for i in range(shape.size):
        for lane in range(LANES):
            square[lane] = factor * point[min(i * LANES + lane, shape.dim - 1)]
        transpose(square)
        summed = square[0]
        for lane in range(1, LANES):
            summed += square[lane]
        out[i] += inside(shape, i, summed)


cdef inline void mix_points(Pack* pack) noexcept nogil:
    cdef Pack* master = master_of(pack)
    cdef Pack* member = first_member(pack)
    cdef vec factor
    update_point(master)
    memset(pack.point, 0, pack.shape.size * sizeof(vec))
    while member:
        update_point(member)
        factor = master.scale * entry_for(master.point, pack, member) * member.scale
        add_member(pack, member, member.point, factor, pack.point)
        member = next_member(pack, member)


cdef inline void mix_weights(Pack* pack, const vec* shares, vec scale) noexcept nogil:
    """The weights behind a forecast that gave each member scale * shares."""
    cdef Pack* member = first_member(pack)
    cdef vec factor
    memset(pack.weights, 0, pack.shape.size * sizeof(vec))
    while member:
        factor = scale * entry_for(shares, pack, member)
        add_member(pack, member, member.weights, factor, pack.weights)
        member = next_member(pack, member)

# Giving one member the state of another, while both are being played.

from libc.string cimport memcpy

from abi.nodes cimport Node, Place, padded
from kernels.formulas.splitmix cimport split
from kernels.rule cimport Pack
from kernels.simd.vector cimport LANES, bits, choose, gather, lane_of, only, out_of_line, splat, vec


cdef inline vec* values_of(Pack* pack, const Place* place) noexcept nogil:
    cdef char* field = <char*>pack + place.in_pack
    return (<vec**>field)[0] if place.axes else <vec*>field


cdef inline void clone(Pack* pack, bits lanes, Pack* source, int source_lane) noexcept nogil:
    """From a pack of the same node, which has neither children nor matrices."""
    cdef const Place* place
    cdef vec* values
    cdef vec value
    cdef Py_ssize_t i
    cdef int k
    for k in range(pack.node.field_count):
        place = &pack.node.places[k]
        values = values_of(pack, place)
        for i in range(pack.shape.size if place.axes else 1):
            value = values_of(source, place)[i]
            if pack.shape.packed:
                value = splat(lane_of(value, source_lane))
            values[i] = choose(lanes, value, values[i])
    pack.inverse_scale = choose(lanes, splat(1) / pack.scale, pack.inverse_scale)


cdef inline void branch_seed(Pack* pack, bits lanes, Py_ssize_t branch) noexcept nogil:
    """A compiled rule's first field is its seed, a whole number below 2^53, or 0 for none."""
    cdef vec* seed = <vec*>pack.state
    cdef vec branched = seed[0]
    cdef double* each = <double*>&branched
    cdef int lane
    for lane in range(LANES):
        if each[lane] > 0:
            each[lane] = <Py_ssize_t>(split(<Py_ssize_t>each[lane], -branch) >> 11) | 1
    seed[0] = choose(lanes, branched, seed[0])


cdef inline void restart(
    Pack* pack, bits lanes, Py_ssize_t source, Py_ssize_t copies, Py_ssize_t branch
) noexcept nogil:
    """From the records of a member that is never played, and likewise for all below it. The top
    node has so many `copies` of a learner, of which that is number `source`. No two restarts
    have the same `branch`, which sets their random numbers apart."""
    cdef const Node* node = pack.node
    cdef Py_ssize_t i, member = 0, each = node.members // copies
    cdef Py_ssize_t offsets[LANES]
    cdef const Place* place
    cdef const double* stored
    cdef vec* values
    cdef int k, lane
    for lane in range(LANES):
        if lane < pack.members:
            member = source * each + (pack.member + lane * pack.member_step) % each
        offsets[lane] = member * node.record_size
    for k in range(node.field_count):
        place = &node.places[k]
        stored, values = node.records + place.in_record, values_of(pack, place)
        if pack.shape.packed or not place.axes:
            for i in range(pack.shape.size if place.axes else 1):
                values[i] = choose(lanes, gather(stored + i, offsets), values[i])
        else:
            for i in range(place.rows * padded(place.columns)):
                (<double*>values)[i] = stored[offsets[0] + i * node.spacing]
    pack.inverse_scale = choose(lanes, splat(1) / pack.scale, pack.inverse_scale)
    for lane in range(pack.members if node.record_size > node.fields_size else 0):
        if lane_of(only(lanes, splat(1)), lane):  # a user's compiled rule keeps its state here
            memcpy(
                pack.record + lane * pack.member_step * node.record_size + node.fields_size,
                node.records + offsets[lane] + node.fields_size,
                (node.record_size - node.fields_size) * sizeof(double),
            )
    if node.compiled.step:
        branch_seed(pack, lanes, branch)
    if node.restart:
        node.restart(node.context, pack.member, member, <double*>pack.point)
    pack = pack.children
    while pack:
        out_of_line(restart, pack, lanes, source, copies, branch)
        pack = pack.sibling

# A user's compiled rule: one function, which is called for each member after each round.
#
# Members are packed like any others, so all that surrounds the call is done for LANES of them at
# once. The function gets rows, and the end of its member's record, which no pack copies.

from libc.math cimport NAN

from abi.nodes cimport ARM, BOX, PACKABLE, REALS, SIMPLEX, CompiledRule
from kernels.domains.geometry cimport Move, move_to
from kernels.domains.projection cimport project_by_pointer
from kernels.fields cimport has_state, number
from kernels.formulas.splitmix cimport BitGenerator, generator_on, split
from kernels.rule cimport Pack, Round, Rule, in_layout
from kernels.simd.elementary cimport absolute, no_lanes, positive
from kernels.simd.layout cimport Row, Shape, copy_row, entry
from kernels.simd.reductions cimport Accumulator, add, empty_sum, total
from kernels.simd.rows cimport offsets_of_lanes, read_row, write_rows
from kernels.simd.summary cimport extent_of
from kernels.simd.vector cimport (
    LANES, aligned_vec, any_lane, at_most, bits, equal, lane_numbers, lane_of, likely, only, splat,
    unlikely, vec,
)

cdef extern from *:
    const double SLACK "1e-6"  # a point may miss its domain by this part of its size

cdef struct State:
    vec seed  # of the function's random numbers. 0 if it takes none
    vec seed_origin  # tells which generator the seed was drawn from
    vec rounds_to_failure  # within the call. 0 unless the function has failed
    vec status  # that it returned then


cdef inline vec index_of(Shape shape, Row vertex) noexcept nogil:
    cdef Accumulator found = empty_sum()
    cdef vec index = splat(0) if shape.packed else lane_numbers()
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &found, index * entry(shape, vertex, i))
        index += 1.0 if shape.packed else <double>LANES
    return total(shape, found)


cdef inline double* lanes(vec* numbers) noexcept nogil:
    """Unlike `lane_of`, this does not store the vector again for each lane that is read."""
    return <double*>numbers


cdef inline vec call_members(Shape shape, Pack* pack, Round round, double* w) noexcept nogil:
    """Leave each member's next point in a row of `w`. Returns their statuses."""
    cdef CompiledRule rule = pack.node.compiled
    cdef State* state = <State*>pack.state
    cdef double* g = <double*>(<vec*>w + shape.size) if pack.node.feedback != ARM else NULL
    cdef double* parameters = pack.record + pack.node.fields_size
    cdef Py_ssize_t t, status, spacing = pack.member_step * pack.node.record_size
    cdef aligned_vec takes_part = only(round.active, splat(1)), values = round.value
    cdef aligned_vec arms = splat(-1), probabilities = splat(1), statuses = splat(0)
    cdef bint draws = lane_of(state.seed, 0) != 0
    cdef unsigned long long counter = 0
    cdef BitGenerator generator = generator_on(&counter)
    cdef int lane
    write_rows(shape, pack.point, pack.scale, w, shape.dim, pack.members)
    if g:
        write_rows(shape, round.x, round.slope, g, shape.dim, pack.members)
    else:
        arms, probabilities = index_of(shape, round.x), round.probability
    for lane in range(pack.members if shape.packed else 1):
        if likely(lanes(<vec*>&takes_part)[lane] > 0):
            t = <Py_ssize_t>lanes(&pack.age)[lane]
            if draws:
                counter = split(<Py_ssize_t>lanes(&state.seed)[lane], t)
            status = rule.step(
                shape.dim, w, g, parameters + rule.parameter_count, parameters, t,
                lanes(<vec*>&values)[lane], <Py_ssize_t>lanes(<vec*>&arms)[lane],
                lanes(<vec*>&probabilities)[lane], &generator,
            )
            if unlikely(status != 0):
                lanes(<vec*>&statuses)[lane] = status
        w, g, parameters = w + shape.dim, g + shape.dim if g else NULL, parameters + spacing
    return statuses if shape.packed else splat(lane_of(statuses, 0))


cdef inline vec project_row(Shape shape, const Pack* pack, Row row, vec* out) noexcept nogil:
    cdef Move move = move_to(row, extent_of(shape, row).greatest)
    return project_by_pointer(shape, pack.domain, move, out, pack.scratch + 3 * shape.size)


cdef inline bits is_outside(Shape shape, const Pack* pack, Row row, vec* nearest) noexcept nogil:
    """A point that has shrunk still carries the rounding of the one before it."""
    cdef vec miss, size, scale = project_row(shape, pack, row, nearest)
    cdef Accumulator misses = empty_sum(), sizes = empty_sum()
    cdef bits beyond_a_bound = no_lanes()
    cdef Py_ssize_t i
    for i in range(shape.size):
        miss = absolute(scale * nearest[i] - entry(shape, row, i))
        size = absolute(entry(shape, row, i)) + absolute(pack.scale * pack.point[i])
        add(shape, &misses, miss)
        add(shape, &sizes, size)
        beyond_a_bound |= ~at_most(miss, SLACK * size)
    if pack.domain.kind == BOX:  # whose coordinates each have their own scale
        return beyond_a_bound
    return ~at_most(total(shape, misses), SLACK * total(shape, sizes))


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef Py_ssize_t offsets[LANES]
    cdef Py_ssize_t i
    if any_lane(positive(state.rounds_to_failure)):
        return
    cdef vec statuses = call_members(shape, pack, round, <double*>pack.scratch)
    offsets_of_lanes(shape.dim, pack.members, offsets)
    cdef Row row = read_row(shape, <double*>pack.scratch, offsets, pack.scratch + shape.size)

    cdef Accumulator entries = empty_sum(), magnitudes = empty_sum()
    for i in range(shape.size):
        add(shape, &entries, entry(shape, row, i))
        add(shape, &magnitudes, absolute(entry(shape, row, i)))
    cdef vec mass = total(shape, entries), size = total(shape, magnitudes)
    cdef vec radius = splat(pack.domain.radius)
    cdef bits failed = ~equal(statuses + (size - size), splat(0))
    if not any_lane(failed):
        if pack.node.compiled.projects:
            pack.scale = project_row(shape, pack, row, pack.point)
            return
        if pack.domain.kind == SIMPLEX:
            failed = ~at_most(absolute(mass - radius) + (size - mass), SLACK * radius)
        elif pack.domain.kind != REALS:
            failed = is_outside(shape, pack, row, pack.scratch + 2 * shape.size)
    copy_row(shape, row, splat(1), pack.point)
    pack.scale = splat(1)
    if any_lane(failed):  # NaN refuses the next round, and the point is kept to show the user
        state.rounds_to_failure, state.status = only(failed, splat(round.t + 1)), statuses
        pack.scale = splat(NAN)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.info.traits, rule.scratch = step, PACKABLE, 4
    has_state(rule, &state, sizeof(state))
    number(rule, "seed", &state.seed)
    number(rule, "seed_origin", &state.seed_origin)
    number(rule, "rounds_to_failure", &state.rounds_to_failure)
    number(rule, "status", &state.status)

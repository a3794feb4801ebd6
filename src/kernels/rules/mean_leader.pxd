# The exact leader of squared distances, linear losses and pull / 2 norm(w - centre)^2. It is the
# projection of a weighted mean, which the linear losses shift.

from abi.nodes cimport LINEAR, PACKABLE
from kernels.domains.geometry cimport Move, move_to
from kernels.domains.projection cimport project_by_pointer
from kernels.fields cimport array, has_state, number
from kernels.rule cimport Pack, Round, Rule
from kernels.simd.layout cimport Shape, entry
from kernels.simd.reductions cimport Accumulator, add, dot, empty_sum, total
from kernels.simd.summary cimport extent_of
from kernels.simd.vector cimport splat, vec

cdef struct State:
    vec pull, count
    vec* centre
    vec* mean  # of the points in the distances
    vec* sums  # of the linear losses


cdef inline vec loss_now(Shape shape, const Pack* pack, const Round* round) noexcept nogil:
    cdef Accumulator squares = empty_sum()
    cdef vec difference
    cdef Py_ssize_t i
    if round.loss == LINEAR:
        return pack.scale * dot(shape, pack.point, round.data)
    for i in range(shape.size):
        difference = pack.scale * pack.point[i] - entry(shape, round.data, i)
        add(shape, &squares, difference * difference)
    return 0.5 * total(shape, squares)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef Shape shape = pack.shape
    cdef vec* leader = pack.scratch + shape.size
    cdef vec x, before = loss_now(shape, pack, round)
    cdef Py_ssize_t i
    state.count += <double>(round.loss != LINEAR)
    cdef vec share = splat(1) / state.count, weight = splat(1) / (state.pull + state.count)
    for i in range(shape.size):
        x = entry(shape, round.data, i)
        if round.loss == LINEAR:
            state.sums[i] += x
        else:
            state.mean[i] += share * (x - state.mean[i])
        leader[i] = state.mean[i] + weight * (
            state.pull * (state.centre[i] - state.mean[i]) - state.sums[i]
        )
    cdef Move move = move_to(leader, extent_of(shape, leader).greatest)
    pack.scale = project_by_pointer(shape, pack.domain, move, pack.point, pack.scratch)
    pack.bound_sum += before - loss_now(shape, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.info.traits = step, PACKABLE
    has_state(rule, &state, sizeof(state))
    number(rule, "pull", &state.pull)
    number(rule, "count", &state.count)
    array(rule, "centre", &state.centre)
    array(rule, "mean", &state.mean)
    array(rule, "sums", &state.sums)

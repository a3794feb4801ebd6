# Counterfactual regret minimization: regret matching at each information set of a treeplex, on the
# loss of each action and of all that follows it.
#
# Information sets of one depth and one number of actions do not depend on each other. So a group
# of them is a packed `regret_matching`, and each field holds the groups' arrays, one after another.

from abi.nodes cimport Domain
from kernels.domains.treeplex cimport GROUPS
from kernels.feedback.full cimport set_gradient
from kernels.fields cimport has_state, matrix, number
from kernels.rule cimport Pack, Round, Rule, wide
from kernels.rules cimport regret_matching
from kernels.simd.elementary cimport positive
from kernels.simd.layout cimport Shape, copy_row, fixed, shape_of
from kernels.simd.summary cimport Summary, summarize
from kernels.simd.vector cimport (
    LANES, choose, gather, lane_numbers, lane_of, less, only, splat, unlikely, vec,
)

cdef struct Group:
    # Lanes beyond the members repeat the last of them. Shallow groups come first.
    Py_ssize_t members, actions
    Py_ssize_t start  # of its vectors in each field
    Py_ssize_t parents[LANES]
    Py_ssize_t firsts[LANES]

cdef struct State:
    vec memory, optimism
    vec* behaviour  # the probability of each action
    vec* regrets
    vec* prediction
    vec* surprise_norms  # one vector for each group


cdef inline const Group* groups_of(const Domain* domain) noexcept nogil:
    return <const Group*>domain.arrays[<int>GROUPS].data


cdef inline Py_ssize_t group_count(const Domain* domain) noexcept nogil:
    return domain.arrays[<int>GROUPS].columns * sizeof(Py_ssize_t) // sizeof(Group)


cdef inline void recover_behaviour(
    const Group* group, const double* plan, const vec* present, vec* out
) noexcept nogil:
    """That of an earlier plan. Where the plan did not reach, the present one stands in."""
    cdef vec reach = splat(0)
    cdef Py_ssize_t i
    for i in range(group.actions):
        out[i] = gather(plan + i, group.firsts)
        reach += out[i]
    for i in range(group.actions):
        out[i] = choose(positive(reach), out[i] / reach, present[i])


cdef inline void learn_in_group(
    Pack* pack, const Round* round, Py_ssize_t k, Py_ssize_t actions, double* values, vec* scratch
) noexcept nogil:
    """`values` are whole for this group's sequences. Its expected losses go to their parents."""
    cdef const State* state = <State*>pack.state
    cdef const Group* group = &groups_of(pack.domain)[k]
    cdef Shape shape = fixed(shape_of(actions, packed=True), packed=True, is_long=False)
    cdef regret_matching.State matching
    cdef Pack local
    cdef Round lesson
    cdef Py_ssize_t i
    matching.memory, matching.optimism = state.memory, state.optimism
    matching.regrets = state.regrets + group.start
    matching.prediction = state.prediction + group.start
    matching.surprise_norm = state.surprise_norms[k]
    local.state, local.scratch = &matching, scratch + actions
    local.point, local.scale = state.behaviour + group.start, splat(1)

    for i in range(actions):
        scratch[i] = gather(values + i, group.firsts)
    lesson.x, lesson.played = scratch, local.point
    lesson.audited, lesson.of_regrets = round.audited, False
    if unlikely(round.played != NULL):
        recover_behaviour(group, <const double*>round.played, local.point, scratch + 2 * actions)
        lesson.played = scratch + 2 * actions
    cdef Summary summary = summarize(shape, lesson.x, lesson.played, True, NULL)
    set_gradient(&lesson, summary.extent, splat(1), rises=True)
    lesson.prediction = summary.products.wx
    cdef vec expected = only(less(lane_numbers(), splat(group.members)), lesson.prediction)
    for i in range(LANES):
        values[group.parents[i]] += lane_of(expected, i)

    regret_matching.learn(shape, &local, lesson)
    copy_row(shape, local.point, local.scale, local.point)
    state.surprise_norms[k] = matching.surprise_norm


cdef inline void decide(Pack* pack) noexcept nogil:
    cdef const State* state = <State*>pack.state
    cdef double* plan = <double*>pack.point
    cdef const Group* group
    cdef vec reach, weights
    cdef Py_ssize_t k, i
    cdef int lane
    plan[0] = 1
    for k in range(group_count(pack.domain)):
        group = &groups_of(pack.domain)[k]
        reach = gather(plan, group.parents)
        for i in range(group.actions):
            weights = reach * state.behaviour[group.start + i]
            for lane in range(LANES):
                plan[group.firsts[lane] + i] = lane_of(weights, lane)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    cdef double* values = <double*>pack.scratch
    cdef vec* scratch = pack.scratch + pack.shape.size
    cdef vec few[9]
    cdef Py_ssize_t k, actions
    copy_row(wide(pack), round.x, round.slope, pack.scratch)
    for k in range(group_count(pack.domain) - 1, -1, -1):
        actions = groups_of(pack.domain)[k].actions
        if actions == 2:  # with the usual sizes as constants, a group stays in registers
            learn_in_group(pack, round, k, 2, values, few)
        elif actions == 3:
            learn_in_group(pack, round, k, 3, values, few)
        else:
            learn_in_group(pack, round, k, actions, values, scratch)
    decide(pack)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide = step, decide
    rule.scratch = 1 + 3 * LANES  # the values, and three packed points of at most `dim` actions
    has_state(rule, &state, sizeof(state))
    number(rule, "memory", &state.memory)
    number(rule, "optimism", &state.optimism)
    matrix(rule, "behaviour", &state.behaviour)
    matrix(rule, "regrets", &state.regrets)
    matrix(rule, "previous", &state.prediction)
    matrix(rule, "surprise_norms", &state.surprise_norms)

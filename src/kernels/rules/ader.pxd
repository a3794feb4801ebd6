# Ader (Zhang, Lu and Zhou 2018): AdaHedge over a pool of descents whose steps double from one to
# the next, all on the gradient at the mixture. With optimistic members it is Sword.

from abi.nodes cimport FULL, LAZY, LINEAR, Node
from kernels.feedback.full cimport extent_on, set_gradient
from kernels.feedback.play cimport play_by_gradient
from kernels.fields cimport has_state, number
from kernels.formulas.copying cimport clone
from kernels.formulas.members cimport first_member, master_of, next_member
from kernels.formulas.pool cimport (
    MAX_POOL, Pool, charge_master, is_pool, lanes_of, mix_pool, mixed_prediction, needs_point,
    open_pool, out_of_line_outcome, pack_of, predict_members, write_gradient,
)
from kernels.losses cimport Tangent, tangent_at
from kernels.rule cimport Loss, Outcome, Pack, Round, Rule, wide
from kernels.rules cimport adahedge, ogd, optimistic_ogd
from kernels.simd.elementary cimport any_not_finite
from kernels.simd.layout cimport Row
from kernels.simd.summary cimport Extent, Products, summarize
from kernels.simd.vector cimport any_lane, at_most, likely, only, out_of_line, splat, unlikely, vec

cdef struct State:
    Pool pool
    vec next_birth  # the age at which a member joins


cdef inline vec* reach_of(Pack* member) noexcept nogil:
    if member.rule.step == optimistic_ogd.step:
        return &(<optimistic_ogd.State*>member.state).reach
    return &(<ogd.State*>member.state).reach


cdef inline void grow(Pack* pack) noexcept nogil:
    """The last member splits in two, and so does its prior. To the master it is as if the new one
    had been there all along, which keeps AdaHedge's bound."""
    cdef State* state = <State*>pack.state
    cdef Pack* master = master_of(pack)
    cdef Py_ssize_t new = master.shape.dim
    state.next_birth *= 4.0
    if new == master.domain.dim:
        return
    cdef Pack* parent = pack_of(pack, new - 1)
    cdef Pack* member = pack_of(pack, new)
    clone(member, lanes_of(member, new), parent, new - 1 - parent.expert)
    reach_of(member)[0] += only(lanes_of(member, new), reach_of(member)[0])

    cdef double* sums = <double*>(<adahedge.State*>master.state).sums
    cdef double* prior = <double*>(<adahedge.State*>master.state).prior
    sums[new] = sums[new - 1]
    prior[new - 1], prior[new] = 1.0 / (new * (new + 1)), 1.0 / (new + 1)
    state.pool.size = splat(new + 1)
    open_pool(pack)
    master.rule.decide(master)


cdef inline void teach(
    Pack* pack, Row x, Extent extent, vec slope, const Products* products
) noexcept nogil:
    """All learn from the gradient slope * x, given what `predict_members` found."""
    cdef Pack* member = first_member(pack)
    cdef Round round
    round.x, round.loss = x, LINEAR
    set_gradient(&round, extent, slope, rises=False)
    while member:
        round.products, member.age = products[0], pack.age
        member.rule.step(member, &round)
        member, products = next_member(pack, member), products + 1
    charge_master(pack, slope)
    if unlikely(any_lane(at_most((<State*>pack.state).next_birth, pack.age))):
        out_of_line(grow, pack)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    cdef Products products[MAX_POOL]
    cdef Row g = write_gradient(pack, round)
    open_pool(pack)
    cdef Extent extent = extent_on(wide(pack), pack.domain, g)
    teach(pack, predict_members(pack, g, products), extent, splat(1), products)


cdef inline Outcome play_pool(Pack* pack, const Loss* loss) noexcept nogil:
    """One product with the row serves for each member's part in the prediction and for its step."""
    cdef Products products[MAX_POOL]
    cdef Outcome outcome
    if loss.feedback != FULL or needs_point(pack, loss):
        return out_of_line_outcome(play_by_gradient, pack, loss)
    open_pool(pack)
    cdef Extent extent = summarize(wide(pack), loss.x, NULL, False, NULL).extent
    cdef Row x = predict_members(pack, loss.x, products)
    outcome.prediction, outcome.active = mixed_prediction(pack), loss.active
    cdef Tangent tangent = tangent_at(loss.kind, loss.quantile, outcome.prediction, loss.y)
    outcome.loss = tangent.loss
    if likely(not any_not_finite(tangent.loss)):
        pack.age += 1.0
        teach(pack, x, extent, tangent.slope, products)
    return outcome


cdef inline bint fits(const Node* node) noexcept nogil:
    cdef const Rule* rule = <const Rule*>node.children[1].rule
    return is_pool(node, adahedge.step, 0) and (
        rule.step == ogd.step_adaptively or rule.step == optimistic_ogd.step
    )


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.play, rule.step, rule.decide = play_pool, step, mix_pool
    rule.info.traits, rule.expert_rows = LAZY, 1
    rule.info.least_children, rule.info.fits = 2, fits
    has_state(rule, &state, sizeof(state))
    number(rule, "size", &state.pool.size)
    number(rule, "next_birth", &state.next_birth)

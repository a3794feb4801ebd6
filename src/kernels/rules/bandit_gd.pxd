# Gradient descent on the estimate freedom / radius * (loss - mean loss) * u, for a probe in the
# direction u (Flaxman, Kalai and McMahan 2005). The mean of earlier losses adds no bias.

from kernels.feedback.full cimport learn_from
from kernels.fields cimport array, has_state, number, optional_number
from kernels.formulas.descent cimport descend
from kernels.formulas.rates cimport adapted_rate
from kernels.rule cimport Pack, Round, Rule, wide
from kernels.simd.elementary cimport decay_factor, positive
from kernels.simd.vector cimport any_lane, splat, vec

cdef struct State:
    vec eta
    vec reach, gradient_norm  # if there is a reach, eta is their ratio
    vec mean_loss
    vec freedom  # the dimension of the domain's interior
    vec inverse_inradius  # of the largest ball in the domain
    vec radius, radius_decay  # of a probe
    vec* centre  # of that ball


cdef inline vec aim(Pack* pack, vec* out) noexcept nogil:
    """The point is drawn towards the domain's centre, to make room for the probe."""
    cdef const State* state = <State*>pack.state
    cdef vec w, radius = state.radius * decay_factor(state.radius_decay, pack.age + 1.0)
    cdef Py_ssize_t i
    for i in range(pack.shape.size):
        w = pack.scale * pack.point[i]
        out[i] = w + radius * state.inverse_inradius * (state.centre[i] - w)
    return radius


cdef inline void step(Pack* pack, const Round* told) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef Round round = told[0]
    cdef vec surprise = round.y - state.mean_loss
    state.mean_loss += surprise * (splat(1) / pack.age)
    learn_from(wide(pack), pack, round.x, surprise * state.freedom / round.probability, &round)
    if any_lane(positive(state.reach)):
        state.eta = adapted_rate(wide(pack), pack, round, state.reach, &state.gradient_norm)
    descend(wide(pack), pack, round, state.eta)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.aim = step, aim
    has_state(rule, &state, sizeof(state))
    number(rule, "eta", &state.eta)
    optional_number(rule, "reach", &state.reach)
    optional_number(rule, "gradient_norm", &state.gradient_norm)
    number(rule, "mean_loss", &state.mean_loss)
    number(rule, "freedom", &state.freedom)
    number(rule, "inverse_inradius", &state.inverse_inradius)
    number(rule, "probe_radius", &state.radius)
    number(rule, "probe_decay", &state.radius_decay)
    array(rule, "start", &state.centre)

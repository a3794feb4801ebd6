# The online Newton step (Hazan, Agarwal and Kale 2007). With M = I + sum g g', the next point
# minimizes eta g . w + (w - w_t)' M (w - w_t) / 2 over the domain.
#
# Gradients are in units of twice the first one's norm, and on a simplex less their mean.

from libc.string cimport memcpy, memset

from abi.nodes cimport LOG_WEALTH, SQUARED, SQUARED_DISTANCE, has_square_matrices, padded
from kernels.domains.geometry cimport geometry_of
from kernels.fields cimport array, has_state, matrix, number
from kernels.formulas.metric cimport (
    FACTOR_ROW, GOAL_ROW, PULL_ROW, Search, project_in_metric, scale_point, scratch_row,
)
from kernels.formulas.rates cimport subtract_mean
from kernels.rule cimport Pack, Round, Rule, gradient, wide
from kernels.simd.elementary cimport log, positive, positive_part
from kernels.simd.layout cimport Shape
from kernels.simd.matrices cimport add_outer, multiply
from kernels.simd.reductions cimport careful_norm, dot
from kernels.simd.vector cimport any_lane, equal, lane_of, less, maximum, only, root, splat, vec

cdef struct State:
    vec eta  # or 0 for the default rate
    vec diameter, unit
    vec summed_loss  # of the points played, on the linearized losses
    vec summed_ranges  # of those losses over the domain, squared
    vec rate_floor  # the default rate never falls
    vec* sums  # of the gradients
    vec* metric
    vec* inverse  # of the metric


cdef inline void restart_metric(Shape shape, State* state, vec norm) noexcept nogil:
    """Begin again in the units of this gradient, beside which all earlier ones are nothing."""
    cdef Py_ssize_t j, stride = padded(shape.dim)
    memset(state.metric, 0, shape.dim * stride * sizeof(double))
    for j in range(shape.dim):
        (<double*>state.metric)[j * stride + j] = 1
    memcpy(state.inverse, state.metric, shape.dim * stride * sizeof(double))
    memset(state.sums, 0, stride * sizeof(double))
    state.unit = splat(0.5) / norm
    state.summed_loss = state.summed_ranges = state.rate_floor = splat(0)


cdef inline vec lowest_value(Shape shape, Pack* pack, const vec* g) noexcept nogil:
    """The least of g . w on the domain. For a user's set, a bound from the diameter."""
    if pack.domain.geometry.minimizes_linear:
        return geometry_of(pack.domain).least_loss(shape, pack.domain, g)
    return dot(shape, pack.point, g) - (<State*>pack.state).diameter * root(dot(shape, g, g))


cdef inline vec newton_rate(Shape shape, Pack* pack, const vec* g, vec span) noexcept nogil:
    """The default rate. `span` bounds how much this round's linear loss varies over the domain.

    The root mean square of the spans suits losses that curve enough. Others show themselves by a
    linearized regret beyond sqrt(V d ln t), where V sums the squared spans, and then get the rate
    that keeps regret at that order whatever the losses are.
    """
    cdef State* state = <State*>pack.state
    cdef Py_ssize_t i
    for i in range(shape.size):
        state.sums[i] += g[i]
    state.summed_loss += dot(shape, pack.point, g)
    state.summed_ranges += span * span
    cdef vec complexity = <double>shape.dim * log(pack.age + 1.0)
    cdef vec safe_rate = root(state.summed_ranges / complexity)
    cdef vec linearized_regret = state.summed_loss - lowest_value(shape, pack, state.sums)
    cdef vec needed = only(less(safe_rate * complexity, linearized_regret), safe_rate)
    needed = maximum(root(state.summed_ranges / pack.age), needed)
    state.rate_floor = maximum(state.rate_floor, needed)
    return state.rate_floor


cdef inline vec known_curvature(Round round, vec norm, vec span) noexcept nogil:
    """A c for which f(u) >= f(w) + z + c z^2 / 2 on the domain, where z = g . (u - w)."""
    if round.of_regrets:
        return splat(0)
    if round.loss == SQUARED:
        return splat(2) / (round.slope * round.slope)
    if round.loss == SQUARED_DISTANCE:
        return splat(1) / (norm * norm)
    return splat(1) / (1.0 + span) if round.loss == LOG_WEALTH else splat(0)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef Search search = Search(pack.domain, state.metric, pack.point, pack.scratch)
    cdef vec* g = scratch_row(shape, &search, PULL_ROW)
    cdef vec* goal = scratch_row(shape, &search, GOAL_ROW)
    cdef Py_ssize_t i
    for i in range(shape.size):
        g[i] = gradient(shape, round, i)
    if pack.domain.shift_invariant:
        subtract_mean(shape, g, g)
    cdef vec norm = careful_norm(shape, g)
    if not any_lane(less(splat(1e-300), norm)):
        return
    cdef bint restarts = any_lane(equal(state.unit, splat(0)) | less(splat(5e3), norm * state.unit))
    if restarts:
        restart_metric(shape, state, norm)
    scale_point(shape, g, state.unit)

    cdef vec span = state.diameter * norm * state.unit
    cdef vec eta = state.eta * state.unit
    if not any_lane(positive(eta)):
        eta = maximum(newton_rate(shape, pack, g, span), splat(1e-300))
    cdef vec smoothness = add_outer(shape, state.metric, g, splat(1))
    multiply(shape, state.inverse, g, goal)
    cdef vec leverage = dot(shape, goal, g)
    cdef vec shrink = splat(1) / (1.0 + leverage)
    add_outer(shape, state.inverse, goal, -shrink)  # Sherman and Morrison
    for i in range(shape.size):
        goal[i] = pack.point[i] - eta * shrink * goal[i]

    # The bound: the step, the curvature that is assumed but not known, the start of a metric, and
    # what the projection left undone.
    cdef vec known = known_curvature(round, norm, span / state.unit) / state.unit
    cdef vec assumed = positive_part(splat(1) / eta - known) * state.diameter * state.diameter
    cdef vec terms = eta * leverage * shrink + assumed * dot(shape, g, g)
    if restarts:
        terms += state.diameter * state.diameter / eta
    terms += 2.0 * state.diameter * project_in_metric(shape, &search, lane_of(smoothness, 0)) / eta
    pack.bound_sum += 0.5 * terms / state.unit


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    learn(wide(pack), pack, round[0])


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.scratch, rule.scratch_matrices = step, FACTOR_ROW, 1
    rule.info.fits = has_square_matrices
    has_state(rule, &state, sizeof(state))
    number(rule, "eta", &state.eta)
    number(rule, "diameter", &state.diameter)
    number(rule, "unit", &state.unit)
    number(rule, "summed_loss", &state.summed_loss)
    number(rule, "summed_ranges", &state.summed_ranges)
    number(rule, "rate_floor", &state.rate_floor)
    array(rule, "sums", &state.sums)
    matrix(rule, "metric", &state.metric)
    matrix(rule, "inverse", &state.inverse)

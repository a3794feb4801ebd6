# A correction to a baseline forecast f. The child regresses its error on each a_k (x_k - f), and on
# f itself. A sleeper's feature is zero, and shrinking the fit leads back to f.
#
# Dividing by the size of the experts' errors removes the units.

from abi.nodes cimport FORECASTS_ONLY, SQUARED, Node, wraps
from kernels.feedback.forecast cimport degree_awake
from kernels.feedback.full cimport linear_loss
from kernels.feedback.play cimport play
from kernels.fields cimport has_state, number
from kernels.formulas.issued cimport beyond_ties
from kernels.rule cimport Loss, Outcome, Pack, Rule, wide
from kernels.simd.elementary cimport absolute, positive
from kernels.simd.layout cimport Shape, entry
from kernels.simd.reductions cimport Accumulator, add, dot, empty_sum, sum_of, total
from kernels.simd.vector cimport any_lane, equal, lane_of, less, maximum, only, splat, vec

cdef struct State:
    # 1 to learn a mean by least squares, which also discounts a round of large errors that would
    # rule the fit. 0 to learn the true loss: for a quantile, that discount would be a bias.
    vec learns_mean
    vec summed_errors, error_count  # of the experts' mean absolute error in each round


cdef inline void write_weights(Pack* pack, const Loss* loss) noexcept nogil:
    cdef Shape shape = wide(pack)
    cdef const Pack* fit = pack.children
    cdef Py_ssize_t i
    for i in range(shape.size):
        pack.weights[i] = degree_awake(shape, loss, i) * (fit.scale * fit.point[i])
    cdef vec growth = fit.scale * (<const double*>fit.point)[shape.dim]
    cdef vec kept = 1.0 + growth - sum_of(shape, pack.weights)
    for i in range(shape.size):
        pack.weights[i] += kept * loss.forecasts.baseline_weights[i]


cdef inline vec mean_error(Shape shape, const Loss* loss) noexcept nogil:
    """NaN if nobody is awake, or there is no outcome."""
    cdef Accumulator errors = empty_sum(), degrees = empty_sum()
    cdef vec degree
    cdef Py_ssize_t i
    for i in range(shape.size):
        degree = degree_awake(shape, loss, i)
        add(shape, &degrees, degree)
        degree *= only(positive(degree), absolute(entry(shape, loss.x, i) - loss.y))
        add(shape, &errors, degree)
    return total(shape, errors) / total(shape, degrees)


cdef inline Outcome play_corrected(Pack* pack, const Loss* loss) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef Shape shape = wide(pack)
    cdef Pack* fit = pack.children
    cdef vec* features = pack.scratch
    cdef vec degree, excess, baseline = loss.forecasts.baseline
    cdef Py_ssize_t i
    for i in range(shape.size):
        degree = degree_awake(shape, loss, i)
        excess = beyond_ties(entry(shape, loss.x, i), baseline)
        features[i] = degree * only(positive(degree), excess)
    (<double*>features)[shape.dim] = lane_of(baseline, 0)
    cdef Outcome outcome
    outcome.prediction = baseline + fit.scale * dot(wide(fit), fit.point, features)
    outcome.loss = splat(0)
    if loss.forecasts.with_weights and loss.forecasts.baseline_weights:
        write_weights(pack, loss)

    cdef vec error = mean_error(shape, loss)
    outcome.active = equal(error, error) & less(splat(0.01), loss.forecasts.importance)
    if not any_lane(outcome.active):
        return outcome
    pack.age += 1.0
    state.summed_errors += error
    state.error_count += 1.0
    cdef vec unit = maximum(state.learns_mean * error, state.summed_errors / state.error_count)
    if not any_lane(positive(unit)):
        return outcome
    for i in range(fit.shape.size):
        features[i] /= unit
    cdef Loss lesson = linear_loss(fit, features, outcome.active, loss.audited, loss.t)
    lesson.kind = SQUARED if any_lane(positive(state.learns_mean)) else loss.kind
    lesson.y, lesson.quantile = beyond_ties(loss.y, baseline) / unit, loss.quantile
    outcome.loss = play(fit, &lesson).loss
    return outcome


cdef inline bint fits(const Node* node) noexcept nogil:
    return wraps(node, node.domain.dim + 1) and not node.children[0].rule.traits & FORECASTS_ONLY


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.play, rule.info.traits = play_corrected, FORECASTS_ONLY
    rule.info.least_children, rule.info.fits = 1, fits
    has_state(rule, &state, sizeof(state))
    number(rule, "learns_mean", &state.learns_mean)
    number(rule, "summed_errors", &state.summed_errors)
    number(rule, "error_count", &state.error_count)

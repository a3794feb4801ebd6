# The exact leader of squared losses on all of space, in O(dim^2) a round.
#
# Members of a batch may differ in rank and order, so they cannot share a vector.

from libc.math cimport NAN
from libc.string cimport memset

from abi.nodes cimport SQUARED, Node, Place, padded
from kernels.fields cimport array, has_state, matrix, number
from kernels.formulas.factor cimport Factor, add_row, solve_least_norm
from kernels.formulas.factor_blocks cimport DEPTH, Column, add_rows_at_once
from kernels.rule cimport Pack, Round, Rule
from kernels.simd.matrices cimport matrix_row
from kernels.simd.vector cimport LANES, lane_of, out_of_line, splat, vec

cdef struct State:
    # As in `Factor`.
    vec rank, unit
    vec* order
    vec* targets
    vec* variances
    vec* squares
    vec* upper
    vec* null


cdef inline Factor factor_of(const Pack* pack) noexcept nogil:
    cdef const State* state = <State*>pack.state
    memset(pack.scratch, 0, 2 * padded(pack.shape.dim) * sizeof(double))
    return Factor(
        dim=pack.shape.dim, rank=<Py_ssize_t>lane_of(state.rank, 0), unit=lane_of(state.unit, 0),
        order=<double*>state.order, upper=<double*>state.upper, null=<double*>state.null,
        weights=<double*>pack.point, targets=<double*>state.targets,
        variances=<double*>state.variances, squares=<double*>state.squares,
        row=<double*>pack.scratch, point=<double*>matrix_row(pack.shape, pack.scratch, 1),
    )


cdef inline void adopt_factor(Pack* pack, Factor* fit, bint with_weights) noexcept nogil:
    cdef State* state = <State*>pack.state
    state.rank, state.unit = splat(fit.rank), splat(fit.unit)
    if with_weights and fit.rank == fit.dim:
        out_of_line(solve_least_norm, fit)


cdef inline double learn_row(Pack* pack, Factor* fit, const double* x, double y) noexcept nogil:
    """Returns the prediction that was made of it."""
    cdef double before, after
    out_of_line(add_row, fit, x, y, &before, &after)
    pack.bound_sum += (before - y) * (before - y) - (after - y) * (after - y)
    return before


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    cdef Factor fit = factor_of(pack)
    if round.loss != SQUARED:  # the caller then finds another rule for the leader
        pack.scale = splat(NAN)
        return
    learn_row(pack, &fit, <const double*>round.data, lane_of(round.y, 0))
    adopt_factor(pack, &fit, with_weights=True)


cdef inline void run(
    Pack* pack, const double* x, const double* y, Py_ssize_t rounds, bint are_last,
    double* predictions,
) noexcept nogil:
    cdef Factor fit = factor_of(pack)
    cdef Column* columns = <Column*>matrix_row(pack.shape, pack.scratch, 2)
    cdef Py_ssize_t t = 0
    while t < rounds:
        if fit.rank == fit.dim and t + LANES * DEPTH <= rounds:
            pack.bound_sum += add_rows_at_once(
                &fit, x + t * fit.dim, y + t, columns, predictions + t
            )
            t += LANES * DEPTH
        else:
            predictions[t] = learn_row(pack, &fit, x + t * fit.dim, y[t])
            t += 1
    adopt_factor(pack, &fit, are_last)


cdef inline bint fits(const Node* node) noexcept nogil:
    """A factor that starts at full rank needs no null space."""
    cdef const Place* upper = &node.places[node.field_count - 2]
    cdef const Place* null = upper + 1
    return upper.rows == upper.columns == null.columns == node.domain.dim and (
        null.rows == 0 or null.rows == upper.rows
    )


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.run, rule.scratch = step, run, 2 + LANES * DEPTH
    rule.info.fits = fits
    has_state(rule, &state, sizeof(state))
    number(rule, "rank", &state.rank)
    number(rule, "unit", &state.unit)
    array(rule, "order", &state.order)
    array(rule, "targets", &state.targets)
    array(rule, "variances", &state.variances)
    array(rule, "squares", &state.squares)
    matrix(rule, "upper", &state.upper)
    matrix(rule, "null", &state.null)

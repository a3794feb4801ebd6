# The online Newton step (Hazan, Agarwal and Kale 2007). With M = I + sum g g', the next point
# minimizes eta g . w + (w - w_t)' M (w - w_t) / 2 over the domain.
#
# Gradients are in units of twice the first one's norm, and on a simplex less their mean.


cdef inline vec add_outer(Shape shape, vec* matrix, const vec* v, vec factor) noexcept nogil:
    """matrix += factor v v'. Returns the largest absolute row sum, which bounds the eigenvalues."""
    cdef vec weight, sums, largest = splat(0)
    cdef vec* row
    cdef Py_ssize_t i, j
    for j in range(shape.dim):
        row, weight, sums = matrix_row(shape, matrix, j), splat((<double*>v)[j]), splat(0)
        for i in range(shape.size):
            row[i] += factor * (weight * v[i])
            sums += absolute(row[i])
        largest = maximum(largest, fold_lanes(shape, plus, sums))
    return largest


cdef void restart_metric(Shape shape, Pack* pack, vec norm) noexcept nogil:
    """Begin again in the units of this gradient, beside which all earlier ones are nothing."""
    cdef Py_ssize_t j, stride = padded(shape.dim)
    memset(pack.metric, 0, shape.dim * stride * sizeof(double))
    for j in range(shape.dim):
        (<double*>pack.metric)[j * stride + j] = 1
    memcpy(pack.inverse, pack.metric, shape.dim * stride * sizeof(double))
    memset(pack.sums, 0, stride * sizeof(double))
    pack.unit = splat(0.5) / norm
    pack.summed_loss = pack.summed_ranges = pack.rate_floor = splat(0)


cdef inline vec lowest_value(Shape shape, Pack* pack, const vec* g) noexcept nogil:
    """The least of g . w on the domain. For a user's set, a bound from the diameter."""
    if pack.domain.kind != CUSTOM:
        return least_linear_loss(shape, pack.domain, g)
    return dot(shape, pack.point, g) - pack.diameter * root(dot(shape, g, g))


cdef inline vec newton_rate(
    Shape shape, Pack* pack, const vec* g, vec span, Py_ssize_t t
) noexcept nogil:
    """The default rate. `span` bounds how much this round's linear loss varies over the domain.

    The root mean square of the spans suits losses that curve enough. Others show themselves by a
    linearized regret beyond sqrt(V d ln t), where V sums the squared spans, and then get the rate
    that keeps regret at that order whatever the losses are.
    """
    cdef Py_ssize_t i
    for i in range(shape.size):
        pack.sums[i] += g[i]
    pack.summed_loss += dot(shape, pack.point, g)
    pack.summed_ranges += span * span
    cdef vec complexity = <double>shape.dim * log(splat(t + 1))
    cdef vec safe_rate = root(pack.summed_ranges / complexity)
    cdef vec linearized_regret = pack.summed_loss - lowest_value(shape, pack, pack.sums)
    cdef vec needed = only(less(safe_rate * complexity, linearized_regret), safe_rate)
    pack.rate_floor = maximum(pack.rate_floor, maximum(root(pack.summed_ranges / splat(t)), needed))
    return pack.rate_floor


cdef inline vec known_curvature(Round round, vec norm, vec span) noexcept nogil:
    """A c for which f(u) >= f(w) + z + c z^2 / 2 on the domain, where z = g . (u - w)."""
    if round.of_regrets:
        return splat(0)
    if round.loss == SQUARED:
        return splat(2) / (round.slope * round.slope)
    if round.loss == SQUARED_DISTANCE:
        return splat(1) / (norm * norm)
    return splat(1) / (1.0 + span) if round.loss == LOG_WEALTH else splat(0)


cdef void newton_step(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef vec* g = spare_point(shape, pack, PULL_ROW)
    cdef vec* goal = spare_point(shape, pack, GOAL_ROW)
    cdef Py_ssize_t i
    for i in range(shape.size):
        g[i] = gradient(shape, round, i)
    if pack.domain.kind == SIMPLEX:
        centre(shape, g, g)
    cdef vec norm = careful_norm(shape, g)
    if not any_lane(less(splat(1e-300), norm)):
        return
    cdef bint restarts = any_lane(equal(pack.unit, splat(0)) | less(splat(5e3), norm * pack.unit))
    if restarts:
        restart_metric(shape, pack, norm)
    scale_point(shape, g, pack.unit)

    cdef vec span = pack.diameter * norm * pack.unit
    cdef vec eta = pack.eta * pack.unit
    if not any_lane(positive(eta)):
        eta = maximum(newton_rate(shape, pack, g, span, round.t), splat(1e-300))
    cdef vec smoothness = add_outer(shape, pack.metric, g, splat(1))
    multiply(shape, pack.inverse, g, goal)
    cdef vec leverage = dot(shape, goal, g)
    cdef vec shrink = splat(1) / (1.0 + leverage)
    add_outer(shape, pack.inverse, goal, -shrink)  # Sherman and Morrison
    for i in range(shape.size):
        goal[i] = pack.point[i] - eta * shrink * goal[i]

    # The bound: the step, the curvature that is assumed but not known, the start of a metric, and
    # what the projection left undone.
    cdef vec known = known_curvature(round, norm, span / pack.unit) / pack.unit
    cdef vec assumed = positive_part(splat(1) / eta - known) * pack.diameter * pack.diameter
    cdef vec terms = eta * leverage * shrink + assumed * dot(shape, g, g)
    if restarts:
        terms += pack.diameter * pack.diameter / eta
    terms += 2.0 * pack.diameter * project_in_metric(shape, pack, lane_of(smoothness, 0)) / eta
    pack.evidence += 0.5 * terms / pack.unit


cdef Py_ssize_t play_ons(Tile* tile) noexcept nogil:
    """The usual scratch has no room for the projection's workspace."""
    cdef Py_ssize_t dim = tile.shape.dim
    cdef void* memory
    cdef vec* workspace = allocate((FACTOR_ROW + dim) * padded(dim) // LANES, &memory)
    cdef int k
    if not memory:
        return OUT_OF_MEMORY
    for k in range(tile.count):
        tile.packs[k].spare = workspace
    cdef Py_ssize_t outcome = play_anything(tile, rule_of(newton_step, NULL))
    free(memory)
    return outcome


RULES["ons"] = <size_t>play_ons

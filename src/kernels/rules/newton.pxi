# The online Newton step (Hazan, Agarwal and Kale 2007). With M = I + sum g g', the next point
# minimizes eta g . w + (w - w_t)' M (w - w_t) / 2 over the domain.
#
# Gradients are in units of twice the first one's norm. The learner holds matrices, so it is wide.

cdef enum:
    MAX_NEWTON_ITERATIONS = 20000


cdef inline vec* spare_point(Shape shape, Pack* pack, int index) noexcept nogil:
    """Scratch arrays with the padding of a matrix row. The first belongs to `project`."""
    return matrix_row(shape, pack.spare, index)


cdef inline void multiply(Shape shape, const vec* matrix, const vec* v, vec* out) noexcept nogil:
    """The matrix is symmetric."""
    cdef Py_ssize_t stride = padded(shape.dim)
    mix_rows(<double*>matrix, shape.dim, stride, <double*>v, stride, <double*>out)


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


cdef inline vec known_curvature(Round round, vec span) noexcept nogil:
    """A c for which f(u) >= f(w) + z + c z^2 / 2 on the domain, where z = g . (u - w)."""
    if round.of_regrets:
        return splat(0)
    if round.loss == SQUARED:
        return splat(2) / (round.slope * round.slope)
    if round.loss == SQUARED_DISTANCE:
        return splat(1) / round.square
    return splat(1) / (1.0 + span) if round.loss == LOG_WEALTH else splat(0)


cdef inline void project_in_place(Shape shape, Pack* pack, Move move, vec* point) noexcept nogil:
    cdef vec scale = project(shape, pack.domain, move, point, pack.spare)
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] *= scale


cdef void project_in_metric(
    Shape shape, Pack* pack, const vec* goal, vec smoothness
) noexcept nogil:
    """Move the point to the nearest one to `goal`, in the norm of the metric.

    Accelerated projected gradient descent with restarts (O'Donoghue and Candes 2015) needs only
    the Euclidean projection, so one method serves every domain.
    """
    cdef vec* point = pack.point
    cdef vec* ahead = spare_point(shape, pack, 3)
    cdef vec* offset = spare_point(shape, pack, 4)
    cdef vec* pull = spare_point(shape, pack, 1)
    cdef Move move = Move(
        base=goal, direction=goal, step=splat(0), offset=splat(0), centred=False, hint=NULL
    )
    cdef Running moves, alignments
    cdef vec step, moved
    cdef double momentum, streak = 0
    cdef Py_ssize_t i
    project_in_place(shape, pack, move, point)
    memcpy(ahead, point, shape.size * sizeof(vec))
    # An error is at most the condition number times the last move, and no eigenvalue is below 1.
    cdef vec precision = maximum(splat(1e-13) / smoothness, splat(4e-16))
    cdef vec enough = precision * largest_magnitude(shape, goal)
    move.base, move.direction, move.step = ahead, pull, splat(1) / smoothness
    for _ in range(MAX_NEWTON_ITERATIONS):
        for i in range(shape.size):
            offset[i] = ahead[i] - goal[i]
        multiply(shape, pack.metric, offset, pull)
        project_in_place(shape, pack, move, offset)
        moves, alignments = starting_at(0), empty_sum()
        for i in range(shape.size):
            moved = offset[i] - ahead[i]
            feed(shape, &moves, maximum, absolute(moved))
            add(shape, &alignments, moved * (offset[i] - point[i]))
        streak = 0 if any_lane(less(total(shape, alignments), splat(0))) else streak + 1
        momentum = streak / (streak + 3)
        for i in range(shape.size):
            step = offset[i] - point[i]
            point[i], ahead[i] = offset[i], offset[i] + momentum * step
        if not any_lane(less(enough, fold(shape, moves, maximum))):
            break


cdef void newton_step(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef vec* g = spare_point(shape, pack, 3)
    cdef vec* goal = spare_point(shape, pack, 2)
    cdef vec norm = absolute(round.slope) * careful_norm(shape, round.x)
    cdef Py_ssize_t i
    if not any_lane(less(splat(1e-300), norm)):
        return
    cdef bint restarts = any_lane(equal(pack.unit, splat(0)) | less(splat(5e3), norm * pack.unit))
    if restarts:
        restart_metric(shape, pack, norm)

    # On a simplex only the part of g along it matters, and the rest would spoil the conditioning.
    for i in range(shape.size):
        g[i] = pack.unit * gradient(shape, round, i)
    cdef vec mean = sum_of(shape, g) * (1.0 / shape.dim if pack.domain.kind == SIMPLEX else 0.0)
    for i in range(shape.size):
        g[i] = inside(shape, i, g[i] - mean)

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

    # The bound: the start of a metric, the step, and the curvature that is assumed but not known.
    cdef vec known = known_curvature(round, span / pack.unit) / pack.unit
    cdef vec assumed = positive_part(splat(1) / eta - known) * pack.diameter * pack.diameter
    cdef vec terms = eta * leverage * shrink + assumed * dot(shape, g, g)
    if restarts:
        terms += pack.diameter * pack.diameter / eta
    pack.evidence += 0.5 * terms / pack.unit
    project_in_metric(shape, pack, goal, smoothness)


cdef Py_ssize_t play_ons(Tile* tile) noexcept nogil:
    return play_anything(tile, rule_of(newton_step, NULL))


RULES["ons"] = <size_t>play_ons

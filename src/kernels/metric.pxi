# Projection in a metric: the point of the domain with the least (w - goal)' M (w - goal), for a
# symmetric matrix M that has no eigenvalue below 1. A learner that holds a matrix is wide.
#
# Gradient steps are quickest while M is well conditioned, but their number grows with the root of
# its condition number. So they get about the time of a factorization, and then an exact method
# takes over, whose cost does not depend on the conditioning.

cdef enum:
    # The rows of a workspace. `project` has the first, and a Cholesky factor the last `dim`.
    GOAL_ROW = 1
    PULL_ROW, OFFSET_ROW, AHEAD_ROW, STEP_ROW, NORMAL_ROW, SIGN_ROW, INDEX_ROW, FACTOR_ROW

cdef enum:
    MAX_CUSTOM_STEPS = 1000  # a user's set has no exact method
    MAX_BALL_STEPS = 40  # of Newton's method, where three are usual

cdef struct Face:
    # The coordinates that are free to move, and the Cholesky factor L of their part of the metric.
    Py_ssize_t count, stride
    Py_ssize_t* indices
    double* signs  # for each coordinate: 0 if it is not free, -1 if it must stay negative, else 1
    double* factor
    const double* metric


cdef inline vec* spare_point(Shape shape, Pack* pack, int row) noexcept nogil:
    return matrix_row(shape, pack.spare, row)


cdef inline void multiply(Shape shape, const vec* matrix, const vec* v, vec* out) noexcept nogil:
    """The matrix is symmetric."""
    cdef Py_ssize_t stride = padded(shape.dim)
    mix_rows(<double*>matrix, shape.dim, stride, <double*>v, stride, <double*>out)


cdef inline vec* pull_at(Shape shape, Pack* pack, const vec* w) noexcept nogil:
    """M (w - goal), which is half the gradient of the squared distance."""
    cdef vec* offset = spare_point(shape, pack, OFFSET_ROW)
    cdef vec* pull = spare_point(shape, pack, PULL_ROW)
    cdef Py_ssize_t i
    for i in range(shape.size):
        offset[i] = w[i] - spare_point(shape, pack, GOAL_ROW)[i]
    multiply(shape, pack.metric, offset, pull)
    return pull


cdef inline void scale_point(Shape shape, vec* point, vec scale) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] *= scale


cdef void project_step(
    Shape shape, Pack* pack, const vec* base, const vec* direction, vec step, vec* out
) noexcept nogil:
    """The Euclidean projection of base - step * direction."""
    cdef Move move = Move(
        base=base, direction=direction, step=step, offset=splat(0), centred=False, hint=NULL
    )
    scale_point(shape, out, project(shape, pack.domain, move, out, pack.spare))


cdef inline double largest_difference(Shape shape, const vec* a, const vec* b) noexcept nogil:
    cdef Running largest = starting_at(0)
    cdef Py_ssize_t i
    for i in range(shape.size):
        feed(shape, &largest, maximum, absolute(a[i] - b[i]))
    return lane_of(fold(shape, largest, maximum), 0)


# Cholesky factors that gain and lose coordinates


cdef inline double inner(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef Shape shape = shape_of(count, packed=False)
    cdef Running products = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &products, entry(shape, <Row>a, i) * entry(shape, <Row>b, i))
    return lane_of(total(shape, products), 0)


cdef inline Face empty_face(Shape shape, Pack* pack) noexcept nogil:
    memset(spare_point(shape, pack, SIGN_ROW), 0, shape.size * sizeof(vec))
    return Face(
        count=0, stride=padded(shape.dim), indices=<Py_ssize_t*>spare_point(shape, pack, INDEX_ROW),
        signs=<double*>spare_point(shape, pack, SIGN_ROW),
        factor=<double*>spare_point(shape, pack, FACTOR_ROW), metric=<double*>pack.metric,
    )


cdef void solve_lower(const Face* face, double* v) noexcept nogil:
    """v <- L^-1 v"""
    cdef const double* row
    cdef Py_ssize_t k
    for k in range(face.count):
        row = face.factor + k * face.stride
        v[k] = (v[k] - inner(row, v, k)) * (1 / row[k])


cdef void solve_upper(const Face* face, double* v) noexcept nogil:
    """v <- L'^-1 v"""
    cdef const double* row
    cdef double solved
    cdef Py_ssize_t j, k
    for k in range(face.count - 1, -1, -1):
        row = face.factor + k * face.stride
        v[k] = solved = v[k] / row[k]
        for j in range(k):
            v[j] -= solved * row[j]


cdef void free_coordinate(Face* face, Py_ssize_t i, double sign, double shift) noexcept nogil:
    """Add a row to the factor of M + shift I. No pivot is below 1, except by rounding."""
    cdef const double* entries = face.metric + i * face.stride
    cdef double* row = face.factor + face.count * face.stride
    cdef Py_ssize_t k
    for k in range(face.count):
        row[k] = entries[face.indices[k]]
    solve_lower(face, row)
    row[face.count] = sqrt(max(entries[i] + shift - inner(row, row, face.count), 1.0))
    face.indices[face.count], face.signs[i] = i, sign
    face.count += 1


cdef void pin_coordinate(Face* face, Py_ssize_t place) noexcept nogil:
    """Drop a row of the factor, and make it triangular again by Givens rotations."""
    cdef double* row
    cdef double length, cosine, sine
    cdef Py_ssize_t k
    face.signs[face.indices[place]] = 0
    face.count -= 1
    for k in range(place, face.count):
        row, face.indices[k] = face.factor + k * face.stride, face.indices[k + 1]
        memcpy(row, row + face.stride, (k + 2) * sizeof(double))
    for k in range(place, face.count):
        row = face.factor + k * face.stride + k
        length = sqrt(row[0] * row[0] + row[1] * row[1])
        cosine, sine = row[0] / length, row[1] / length
        for _ in range(k, face.count):
            row[0], row[1] = cosine * row[0] + sine * row[1], cosine * row[1] - sine * row[0]
            row += face.stride


# A ball


cdef void finish_in_ball(Shape shape, Pack* pack) noexcept nogil:
    """The answer is w = (M + shift I)^-1 M goal, for the shift that puts it on the sphere.

    1 / norm(w) is concave and nearly linear in the shift, so after its first step Newton's method
    rises to the root (More and Sorensen 1983).
    """
    cdef vec* w = pack.point
    cdef double* u = <double*>spare_point(shape, pack, STEP_ROW)
    cdef double length, radius = pack.domain.radius
    cdef vec* pull = pull_at(shape, pack, w)
    cdef Face face
    cdef Py_ssize_t i
    cdef int attempt
    scale_point(shape, w, splat(1 / radius))
    cdef double before, shift = max(-lane_of(dot(shape, w, pull), 0) / radius, 0.0)
    multiply(shape, pack.metric, spare_point(shape, pack, GOAL_ROW), pull)
    for attempt in range(MAX_BALL_STEPS):
        face = empty_face(shape, pack)
        for i in range(shape.dim):
            free_coordinate(&face, i, 1, shift)
        memcpy(w, pull, shape.size * sizeof(vec))
        solve_lower(&face, <double*>w)
        solve_upper(&face, <double*>w)
        length = lane_of(careful_norm(shape, w), 0)
        for i in range(shape.dim):
            u[i] = (<double*>w)[i] / length
        solve_lower(&face, u)
        before, shift = shift, max(shift + (length / radius - 1) / inner(u, u, shape.dim), 0.0)
        if attempt and not (length > radius * (1 + 1e-14) and shift > before):
            break
    scale_point(shape, w, splat(min(radius / length, 1.0)))


# A box, a simplex or an L1 ball. On a face of the last two, signs . w is (at most) the radius.


cdef double aim_within_face(
    Shape shape, Pack* pack, const Face* face, const double* pull, double* step
) noexcept nogil:
    """Write the step to the face's best point, walls aside. Returns the radius's multiplier."""
    cdef double* normal = <double*>spare_point(shape, pack, NORMAL_ROW)
    cdef double room = 0, multiplier = 0, outwards = 0
    cdef Py_ssize_t k
    for k in range(face.count):
        step[k], normal[k] = -pull[face.indices[k]], face.signs[face.indices[k]]
    solve_lower(face, step)
    if pack.domain.kind != BOX and face.count:
        solve_lower(face, normal)
        room = pack.domain.radius - inner(face.signs, <double*>pack.point, shape.dim)
        multiplier = (inner(step, normal, face.count) - room) / inner(normal, normal, face.count)
        if pack.domain.kind == L1_BALL:
            multiplier = max(multiplier, 0.0)
        for k in range(face.count):
            step[k] -= multiplier * normal[k]
    solve_upper(face, step)
    if multiplier or pack.domain.kind == SIMPLEX:  # rounding may dwarf the room, if the goal is far
        for k in range(face.count):
            normal[k] = face.signs[face.indices[k]]
            outwards += normal[k] * step[k]
        for k in range(face.count):
            step[k] = (step[k] - normal[k] * outwards / face.count) + normal[k] * room / face.count
    return multiplier


cdef inline double wall(const Domain* domain, Py_ssize_t i, double sign, double way) noexcept nogil:
    """Where a coordinate of this sign must stop, if it moves this way."""
    if domain.kind == BOX:
        return domain.upper[i] if way > 0 else domain.lower[i]
    return 0 if sign * way < 0 else copysign(INFINITY, way)


cdef bint advance(const Domain* domain, Face* face, const double* step, double* w) noexcept nogil:
    """Take the step, or pin the first coordinate that meets a wall. Returns whether none did."""
    cdef double end, share = 1
    cdef Py_ssize_t i, k, blocked = -1
    for k in range(face.count):
        i = face.indices[k]
        end = wall(domain, i, face.signs[i], step[k])
        if fabs(end - w[i]) < share * fabs(step[k]):
            share, blocked = fabs((end - w[i]) / step[k]), k
    for k in range(face.count):
        i = face.indices[k]
        end = wall(domain, i, face.signs[i], step[k])
        w[i] += share * step[k]
        if k == blocked or (w[i] - end) * step[k] > 0:  # the others pass only by rounding
            w[i] = end
    if blocked >= 0:
        pin_coordinate(face, blocked)
    return blocked < 0


cdef bint widen(
    const Domain* domain, Face* face, const double* w, const double* pull, double least_pull
) noexcept nogil:
    """Free the pinned coordinate that is pulled inwards hardest. Returns whether there is one."""
    cdef double inwards
    cdef Py_ssize_t i, chosen = -1
    for i in range(domain.dim):
        inwards = -pull[i] if domain.kind == SIMPLEX else fabs(pull[i])
        if face.signs[i] or domain.kind == BOX and w[i] == wall(domain, i, 1, -pull[i]):
            continue
        if inwards > least_pull:
            least_pull, chosen = inwards, i
    if chosen >= 0:
        free_coordinate(face, chosen, -1 if domain.kind == L1_BALL and pull[chosen] > 0 else 1, 0)
    return chosen >= 0


cdef void finish_in_polytope(Shape shape, Pack* pack, double noise) noexcept nogil:
    """The primal active-set method, from the point's own face. A pull below `noise` is rounding."""
    cdef const Domain* domain = pack.domain
    cdef double* w = <double*>pack.point
    cdef double* step = <double*>spare_point(shape, pack, STEP_ROW)
    cdef const double* pull
    cdef Face face = empty_face(shape, pack)
    cdef double mass, multiplier = 0
    cdef bint is_best_of_face = False
    cdef Py_ssize_t i
    for i in range(shape.dim):
        if domain.lower[i] < w[i] < domain.upper[i] if domain.kind == BOX else w[i] != 0:
            free_coordinate(&face, i, copysign(1, w[i]), 0)
    for _ in range(10 * shape.dim + 10):  # only rounding could make it cycle
        pull = <double*>pull_at(shape, pack, pack.point)
        if is_best_of_face and not widen(domain, &face, w, pull, multiplier + noise):
            break
        multiplier = aim_within_face(shape, pack, &face, pull, step)
        is_best_of_face = advance(domain, &face, step, w)
    mass = inner(face.signs, w, shape.dim)
    if domain.kind == SIMPLEX or domain.kind == L1_BALL and mass > domain.radius:
        scale_point(shape, pack.point, splat(domain.radius / mass))


# Any domain


cdef double approach(
    Shape shape, Pack* pack, double smoothness, double enough, Py_ssize_t steps
) noexcept nogil:
    """Accelerated projected gradient descent with restarts (O'Donoghue and Candes 2015).

    Returns the largest entry of the last gradient step, which is at most `enough` on success.
    """
    cdef vec* point = pack.point
    cdef vec* ahead = spare_point(shape, pack, AHEAD_ROW)
    cdef vec* stepped = spare_point(shape, pack, STEP_ROW)
    cdef vec rate = splat(1 / smoothness)
    cdef Running alignments
    cdef double momentum, moved = INFINITY, streak = 0
    cdef Py_ssize_t i
    memcpy(ahead, point, shape.size * sizeof(vec))
    for _ in range(steps):
        project_step(shape, pack, ahead, pull_at(shape, pack, ahead), rate, stepped)
        moved, alignments = largest_difference(shape, stepped, ahead), empty_sum()
        for i in range(shape.size):
            add(shape, &alignments, (stepped[i] - ahead[i]) * (stepped[i] - point[i]))
        streak = 0 if any_lane(less(total(shape, alignments), splat(0))) else streak + 1
        momentum = streak / (streak + 3)
        for i in range(shape.size):
            point[i], ahead[i] = stepped[i], stepped[i] + momentum * (stepped[i] - point[i])
        if not moved > enough:
            break
    return moved


cdef double project_in_metric(Shape shape, Pack* pack, double smoothness) noexcept nogil:
    """Move the point to the nearest one to the goal. `smoothness` bounds the eigenvalues.

    Returns 0, or if the steps on a user's set ran out, a bound on the slope that is left.
    """
    cdef DomainKind kind = pack.domain.kind
    cdef vec* goal = spare_point(shape, pack, GOAL_ROW)
    cdef vec* nearest = spare_point(shape, pack, STEP_ROW)
    cdef double size = lane_of(largest_magnitude(shape, goal), 0)
    project_step(shape, pack, goal, goal, splat(0), nearest)
    if not largest_difference(shape, nearest, goal) > 4 * DBL_EPSILON * size:
        memcpy(pack.point, nearest, shape.size * sizeof(vec))
        return 0
    # An error is at most the condition number times the last move.
    cdef double enough = max(1e-13 / smoothness, 2 * DBL_EPSILON) * size
    cdef Py_ssize_t steps = (
        MAX_CUSTOM_STEPS if kind == CUSTOM else 20 + shape.dim if kind == BALL else shape.dim // 4
    )
    cdef double moved = approach(shape, pack, smoothness, enough, steps)
    if not moved > enough:
        return 0
    if kind == CUSTOM:
        return smoothness * moved * sqrt(shape.dim)
    if kind == BALL:
        finish_in_ball(shape, pack)
    else:
        finish_in_polytope(shape, pack, DBL_EPSILON * smoothness * size)
    return 0

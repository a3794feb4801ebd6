# Projection in a metric: the point of the domain with the least (w - goal)' M (w - goal), for a
# symmetric matrix M that has no eigenvalue below 1.
#
# Gradient steps are quickest while M is well conditioned, but their number grows with the root of
# its condition number. So they get about the time of a factorization, and then an exact method
# takes over, whose cost does not depend on the conditioning.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.string cimport memcpy, memset

from abi.nodes cimport BALL, BOX, L1_BALL, OTHER, SIMPLEX, Domain, DomainKind, padded
from kernels.domains.geometry cimport Move
from kernels.domains.projection cimport project_by_pointer
from kernels.formulas.cholesky cimport (
    Face, free_coordinate, inner, pin_coordinate, solve_lower, solve_upper,
)
from kernels.simd.elementary cimport absolute
from kernels.simd.layout cimport Shape
from kernels.simd.matrices cimport matrix_row, multiply
from kernels.simd.reductions cimport (
    Accumulator, add, careful_norm, dot, empty_sum, feed, fold, largest_magnitude, starting_at,
    sum_of, total,
)
from kernels.simd.vector cimport any_lane, lane_of, less, maximum, out_of_line, splat, vec

cdef enum:
    # The rows of the scratch. A Euclidean projection has the first, and a factor the last `dim`.
    GOAL_ROW = 1
    PULL_ROW, OFFSET_ROW, AHEAD_ROW, STEP_ROW, NORMAL_ROW, SIGN_ROW, INDEX_ROW, FACTOR_ROW

cdef enum:
    MAX_GRADIENT_STEPS = 1000  # on a domain that has no exact method
    MAX_BALL_STEPS = 40  # of Newton's method, where three are usual

cdef struct Search:
    const Domain* domain
    const vec* metric
    vec* point
    vec* scratch


cdef inline vec* scratch_row(Shape shape, Search* search, int row) noexcept nogil:
    return matrix_row(shape, search.scratch, row)


cdef inline vec* pull_at(Shape shape, Search* search, const vec* w) noexcept nogil:
    """M (w - goal), which is half the gradient of the squared distance."""
    cdef vec* offset = scratch_row(shape, search, OFFSET_ROW)
    cdef vec* pull = scratch_row(shape, search, PULL_ROW)
    cdef Py_ssize_t i
    for i in range(shape.size):
        offset[i] = w[i] - scratch_row(shape, search, GOAL_ROW)[i]
    multiply(shape, search.metric, offset, pull)
    return pull


cdef inline void scale_point(Shape shape, vec* point, vec scale) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] *= scale


cdef inline void project_step(
    Shape shape, Search* search, const vec* base, const vec* direction, vec step, vec* out
) noexcept nogil:
    """The Euclidean projection of base - step * direction."""
    cdef Move move = Move(
        base=base, direction=direction, step=step, offset=splat(0), centred=False, hint=NULL
    )
    scale_point(shape, out, project_by_pointer(shape, search.domain, move, out, search.scratch))


cdef inline double largest_difference(Shape shape, const vec* a, const vec* b) noexcept nogil:
    cdef Accumulator largest = starting_at(0)
    cdef Py_ssize_t i
    for i in range(shape.size):
        feed(shape, &largest, maximum, absolute(a[i] - b[i]))
    return lane_of(fold(shape, largest, maximum), 0)


cdef inline Face empty_face(Shape shape, Search* search) noexcept nogil:
    memset(scratch_row(shape, search, SIGN_ROW), 0, shape.size * sizeof(vec))
    return Face(
        count=0, stride=padded(shape.dim),
        indices=<Py_ssize_t*>scratch_row(shape, search, INDEX_ROW),
        signs=<double*>scratch_row(shape, search, SIGN_ROW),
        factor=<double*>scratch_row(shape, search, FACTOR_ROW), metric=<double*>search.metric,
    )


# A ball


cdef inline void finish_in_ball(Shape shape, Search* search) noexcept nogil:
    """The answer is w = (M + shift I)^-1 M goal, for the shift that puts it on the sphere.

    1 / norm(w) is concave and nearly linear in the shift, so after its first step Newton's method
    rises to the root (More and Sorensen 1983).
    """
    cdef vec* w = search.point
    cdef double* u = <double*>scratch_row(shape, search, STEP_ROW)
    cdef double length, radius = search.domain.radius
    cdef vec* pull = pull_at(shape, search, w)
    cdef Face face
    cdef Py_ssize_t i
    cdef int attempt
    scale_point(shape, w, splat(1 / radius))
    cdef double before, shift = max(-lane_of(dot(shape, w, pull), 0) / radius, 0.0)
    multiply(shape, search.metric, scratch_row(shape, search, GOAL_ROW), pull)
    for attempt in range(MAX_BALL_STEPS):
        face = empty_face(shape, search)
        for i in range(shape.dim):
            out_of_line(free_coordinate, &face, i, 1, shift)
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


# A box, a simplex with or without caps, or an L1 ball. On a face of any but the first, signs . w
# and the coordinates at their caps make up (at most) the radius.


cdef inline double mass_of(Shape shape, const Search* search, const Face* face) noexcept nogil:
    if search.domain.shift_invariant:
        return lane_of(sum_of(shape, search.point), 0)
    return inner(face.signs, <double*>search.point, shape.dim)


cdef inline double aim_within_face(
    Shape shape, Search* search, const Face* face, const double* pull, double* step
) noexcept nogil:
    """Write the step to the face's best point, walls aside. Returns the radius's multiplier."""
    cdef double* normal = <double*>scratch_row(shape, search, NORMAL_ROW)
    cdef double room = 0, multiplier = 0, outwards = 0
    cdef Py_ssize_t k
    for k in range(face.count):
        step[k], normal[k] = -pull[face.indices[k]], face.signs[face.indices[k]]
    solve_lower(face, step)
    if search.domain.kind != BOX and face.count:
        solve_lower(face, normal)
        room = search.domain.radius - mass_of(shape, search, face)
        multiplier = (inner(step, normal, face.count) - room) / inner(normal, normal, face.count)
        if search.domain.kind == L1_BALL:
            multiplier = max(multiplier, 0.0)
        for k in range(face.count):
            step[k] -= multiplier * normal[k]
    solve_upper(face, step)
    # Rounding may dwarf the room, if the goal is far.
    if multiplier or search.domain.shift_invariant:
        for k in range(face.count):
            normal[k] = face.signs[face.indices[k]]
            outwards += normal[k] * step[k]
        for k in range(face.count):
            step[k] = (step[k] - normal[k] * outwards / face.count) + normal[k] * room / face.count
    return multiplier


cdef inline double wall(const Domain* domain, Py_ssize_t i, double sign, double way) noexcept nogil:
    """Where a coordinate of this sign must stop, if it moves this way."""
    if domain.upper:
        return domain.upper[i] if way > 0 else domain.lower[i]
    return 0 if sign * way < 0 else copysign(INFINITY, way)


cdef inline bint step_within_face(
    const Domain* domain, Face* face, const double* step, double* w
) noexcept nogil:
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
    if domain.shift_invariant and face.count == 1:  # one stays free, to tell the multiplier
        return True
    if blocked >= 0:
        pin_coordinate(face, blocked)
    return blocked < 0


cdef inline bint widen(
    const Domain* domain, Face* face, const double* w, const double* pull, double multiplier,
    double least_pull,
) noexcept nogil:
    """Free the pinned coordinate that is pulled inwards hardest. Returns whether there is one."""
    cdef double force, inwards
    cdef Py_ssize_t i, chosen = -1
    for i in range(domain.dim):
        force = -pull[i] - multiplier
        if face.signs[i] or domain.upper and w[i] == wall(domain, i, 1, force):
            continue
        inwards = fabs(force) if domain.upper else force
        if domain.kind == L1_BALL:
            inwards = fabs(pull[i]) - multiplier
        if inwards > least_pull:
            least_pull, chosen = inwards, i
    if chosen >= 0:
        out_of_line(
            free_coordinate, face, chosen,
            -1 if domain.kind == L1_BALL and pull[chosen] > 0 else 1, 0,
        )
    return chosen >= 0


cdef inline void finish_in_polytope(Shape shape, Search* search, double noise) noexcept nogil:
    """The primal active-set method, from the point's own face. A pull below `noise` is rounding."""
    cdef const Domain* domain = search.domain
    cdef double* w = <double*>search.point
    cdef double* step = <double*>scratch_row(shape, search, STEP_ROW)
    cdef const double* pull
    cdef Face face = empty_face(shape, search)
    cdef double mass, multiplier = 0
    cdef bint is_best_of_face = False
    cdef Py_ssize_t i
    for i in range(shape.dim):
        if domain.lower[i] < w[i] < domain.upper[i] if domain.upper else w[i] != 0:
            out_of_line(free_coordinate, &face, i, copysign(1, w[i]), 0)
    for _ in range(10 * shape.dim + 10):  # only rounding could make it cycle
        pull = <double*>pull_at(shape, search, search.point)
        if is_best_of_face and not widen(domain, &face, w, pull, multiplier, noise):
            break
        multiplier = aim_within_face(shape, search, &face, pull, step)
        is_best_of_face = step_within_face(domain, &face, step, w)
    mass = mass_of(shape, search, &face)
    if domain.kind == SIMPLEX or domain.kind == L1_BALL and mass > domain.radius:
        scale_point(shape, search.point, splat(domain.radius / mass))


# Any domain


cdef inline double approach(
    Shape shape, Search* search, double smoothness, double enough, Py_ssize_t steps
) noexcept nogil:
    """Accelerated projected gradient descent with restarts (O'Donoghue and Candes 2015).

    Returns the largest entry of the last gradient step, which is at most `enough` on success.
    """
    cdef vec* point = search.point
    cdef vec* ahead = scratch_row(shape, search, AHEAD_ROW)
    cdef vec* stepped = scratch_row(shape, search, STEP_ROW)
    cdef vec rate = splat(1 / smoothness)
    cdef Accumulator alignments
    cdef double momentum, moved = INFINITY, streak = 0
    cdef Py_ssize_t i
    memcpy(ahead, point, shape.size * sizeof(vec))
    for _ in range(steps):
        project_step(shape, search, ahead, pull_at(shape, search, ahead), rate, stepped)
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


cdef inline double project_in_metric(Shape shape, Search* search, double smoothness) noexcept nogil:
    """Move the point to the nearest one to the goal. `smoothness` bounds the eigenvalues.

    Returns 0, or if the steps on an unknown domain ran out, a bound on the slope that is left.
    """
    cdef DomainKind kind = search.domain.kind
    cdef vec* goal = scratch_row(shape, search, GOAL_ROW)
    cdef vec* nearest = scratch_row(shape, search, STEP_ROW)
    cdef double size = lane_of(largest_magnitude(shape, goal), 0)
    project_step(shape, search, goal, goal, splat(0), nearest)
    if not largest_difference(shape, nearest, goal) > 4 * DBL_EPSILON * size:
        memcpy(search.point, nearest, shape.size * sizeof(vec))
        return 0
    # An error is at most the condition number times the last move.
    cdef double enough = max(1e-13 / smoothness, 2 * DBL_EPSILON) * size
    cdef Py_ssize_t steps = (
        MAX_GRADIENT_STEPS if kind == OTHER else 20 + shape.dim if kind == BALL else shape.dim // 4
    )
    cdef double moved = approach(shape, search, smoothness, enough, steps)
    if not moved > enough:
        return 0
    if kind == OTHER:
        return smoothness * moved * sqrt(shape.dim)
    if kind == BALL:
        finish_in_ball(shape, search)
    else:
        finish_in_polytope(shape, search, DBL_EPSILON * smoothness * size)
    return 0

# The nearest point to z with A w <= b and lower <= w <= upper, by the dual active-set method of
# Goldfarb and Idnani (1983). No row of A has a norm above 1.
#
# Throughout, w is z less the active constraints' normals, each times a multiplier that is not
# negative. Each step makes the most violated constraint active, and releases those whose
# multipliers run out on the way. An active bound only pins its coordinate, so the factorization
# holds just the active rows, on the other coordinates.
#
# Constraints are numbered: first the coordinates, each for both its bounds, and then the rows.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs

from abi.nodes cimport DomainArray, padded
from kernels.domains.basis cimport (
    Basis, add_column, cleared_spare, delete_column, delete_row, insert_row, orthogonalize, solve_r,
    solve_r_transposed, spare,
)
from kernels.simd.elementary cimport absolute, add_exactly, positive_part, with_sign
from kernels.simd.layout cimport Row, Shape, shape_of
from kernels.simd.reductions cimport (
    Accumulator, add, dot, empty_sum, fold_lanes, largest_magnitude, total,
)
from kernels.simd.rows cimport allocate
from kernels.simd.vector cimport (
    LANES, as_bits, as_vec, bits, choose, equal, lane_numbers, lane_of, less, maximum, minimum,
    only, out_of_line, out_of_line_status, splat, unlikely, vec,
)

cdef enum:
    NONE = -1
    NOISE = 256  # ulps of the point's largest coordinate, beyond which an error is not rounding
    FAR_TARGET = 1024  # times the point's size. Plain steps from there lose too many digits
    MAX_REFINEMENTS = 50  # each gains about 15 digits

cdef struct ActiveSet:
    Shape shape, numbered  # of a point, and of an array with an entry for each constraint
    const DomainArray* matrix
    Py_ssize_t row_step
    Basis basis
    double reach  # the largest magnitude in z
    double negligible  # an excess that counts as none, even at the origin
    vec* z
    vec* stage  # a nearer target, on the way to a far one
    vec* w
    vec* lower
    vec* upper
    vec* sides  # 1 for a coordinate that is pinned to its upper bound, -1 to its lower, else 0
    vec* normal  # of the constraint that is being added
    vec* aimed  # z less the active rows, each times its multiplier
    vec* residues  # what rounding dropped from that
    double* b
    # For each constraint:
    double* excesses  # by which w violates it; 0 if it is active
    double* multipliers
    double* rates  # at which those fall, as that of the new constraint rises
    double* urgencies
    # For each active row:
    Py_ssize_t* rows
    double* drifts  # its excess, which rounding has left
    double* parts


cdef inline Row row_in(const ActiveSet* active, Py_ssize_t row) noexcept nogil:
    return <Row>(active.matrix.data + row * active.row_step)


cdef inline vec within_bounds(const ActiveSet* active, Py_ssize_t i, vec v) noexcept nogil:
    return minimum(active.upper[i], maximum(active.lower[i], v))


cdef inline double excess_of(Shape shape, const ActiveSet* active, Py_ssize_t row) noexcept nogil:
    return lane_of(dot(shape, active.w, row_in(active, row)), 0) - active.b[row]


cdef inline double rounding_of(Shape shape, const ActiveSet* active, Py_ssize_t row) noexcept nogil:
    """That of a row's excess. It goes entry by entry, since columns may differ in their units."""
    cdef Accumulator terms = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &terms, absolute(active.w[i] * row_in(active, row)[i]))
    return 4 * DBL_EPSILON * lane_of(total(shape, terms), 0) + active.negligible


cdef inline bits lane_at(Py_ssize_t i, Py_ssize_t place) noexcept nogil:
    """The lane of vector i that has this place, if any has."""
    return equal(lane_numbers(), splat(place - i * LANES))


cdef inline Py_ssize_t most_positive(Shape shape, const double* values) noexcept nogil:
    """The place of the largest value, or NONE if none is positive."""
    cdef vec places = lane_numbers(), best = splat(0), best_places = splat(NONE)
    cdef Py_ssize_t i
    for i in range(shape.size):
        best_places = choose(less(best, (<Row>values)[i]), places, best_places)
        best, places = maximum((<Row>values)[i], best), places + <double>LANES
    best_places = choose(equal(best, fold_lanes(shape, maximum, best)), best_places, splat(NONE))
    return <Py_ssize_t>lane_of(fold_lanes(shape, maximum, best_places), 0)


cdef inline double measure(Shape shape, ActiveSet* active) noexcept nogil:
    """Find all excesses. Returns the largest drift."""
    cdef double* of_rows = active.excesses + active.basis.length
    cdef double drift = 0
    cdef Py_ssize_t i, j
    for i in range(shape.size):
        (<vec*>active.excesses)[i] = absolute(active.w[i] - within_bounds(active, i, active.w[i]))
    for j in range(active.matrix.rows):
        of_rows[j] = excess_of(shape, active, j)
    for j in range(active.basis.count):
        active.drifts[j], of_rows[active.rows[j]] = fabs(of_rows[active.rows[j]]), 0
        drift = max(drift, active.drifts[j])
    return drift


cdef inline void release_constraint(ActiveSet* active, Py_ssize_t constraint) noexcept nogil:
    cdef Py_ssize_t j, place = 0
    active.multipliers[constraint] = 0
    if constraint < active.basis.length:
        (<double*>active.sides)[constraint] = 0
        for j in range(active.basis.count):
            active.parts[j] = (<const double*>row_in(active, active.rows[j]))[constraint]
        insert_row(&active.basis, constraint, active.parts)
        return
    while active.rows[place] != constraint - active.basis.length:
        place += 1
    delete_column(&active.basis, place)
    for j in range(place, active.basis.count):
        active.rows[j] = active.rows[j + 1]


cdef inline double orthogonalize_normal(Shape shape, ActiveSet* active, Row normal) noexcept nogil:
    """On the free coordinates, in the basis's spare. Returns the squared norm of what is left."""
    cdef vec* rest = cleared_spare(&active.basis)
    cdef Py_ssize_t i
    for i in range(shape.size):
        rest[i] = only(equal(active.sides[i], splat(0)), normal[i])
    return orthogonalize(shape, &active.basis, active.parts)


cdef inline double split_normal(Shape shape, ActiveSet* active, Row normal) noexcept nogil:
    """Split the normal into the active ones, times their rates, and a rest in the basis's spare.

    Returns the rest's squared norm, or 0 if it is only rounding.
    """
    cdef vec* rates = <vec*>active.rates
    cdef vec outwards, urgency
    cdef double square = orthogonalize_normal(shape, active, normal), noise = 64 * DBL_EPSILON
    cdef Py_ssize_t i, j
    solve_r(&active.basis, active.parts)
    for i in range(shape.size):
        outwards = normal[i]
        for j in range(active.basis.count):
            outwards -= active.parts[j] * row_in(active, active.rows[j])[i]
        rates[i] = active.sides[i] * outwards
    for i in range(shape.size, active.numbered.size):
        rates[i] = splat(0)
    for j in range(active.basis.count):
        active.rates[active.basis.length + active.rows[j]] = active.parts[j]
        noise += 64 * DBL_EPSILON * fabs(active.parts[j])
    for i in range(active.numbered.size):
        urgency = rates[i] / (<vec*>active.multipliers)[i]
        (<vec*>active.urgencies)[i] = only(less(splat(noise), rates[i]), urgency)
    return square if square > noise * noise else 0


cdef inline bint is_explained(
    Shape shape, const ActiveSet* active, Py_ssize_t constraint
) noexcept nogil:
    """Whether the active rows' errors explain the excess of the constraint that was just split.

    So it is with the other half of an equality, and where more constraints meet than are needed.
    """
    cdef Py_ssize_t j, row = constraint - active.basis.length
    cdef double error, doubt = rounding_of(shape, active, row) if row >= 0 else active.negligible
    for j in range(active.basis.count):
        error = active.drifts[j] + rounding_of(shape, active, active.rows[j])
        doubt += fabs(active.parts[j]) * error
    return active.excesses[constraint] <= doubt


cdef inline bint activate(
    Shape shape, ActiveSet* active, Py_ssize_t constraint, double noise
) noexcept nogil:
    """Move onto a violated constraint. Returns False if there is no need, or no way."""
    cdef Py_ssize_t i, blocking, row = constraint - active.basis.length
    cdef double square, full, step, side = 0, multiplier = 0, excess = active.excesses[constraint]
    cdef vec* multipliers = <vec*>active.multipliers
    cdef Row bound, normal = active.normal
    cdef bint is_doubtful = excess <= noise
    if row >= 0:
        normal = row_in(active, row)
    else:
        side = 1 if (<double*>active.w)[constraint] > (<double*>active.upper)[constraint] else -1
        for i in range(shape.size):
            active.normal[i] = only(lane_at(i, constraint), splat(side))
    while True:
        square = split_normal(shape, active, normal)
        if unlikely(is_doubtful) and is_explained(shape, active, constraint):
            return False
        is_doubtful = False
        blocking = most_positive(active.numbered, active.urgencies)
        step = full = excess / square if square else INFINITY
        if blocking != NONE:
            step = min(full, active.multipliers[blocking] / active.rates[blocking])
        if not step < INFINITY:
            return False
        for i in range(shape.size if square else 0):
            active.w[i] -= step * spare(&active.basis)[i]
        for i in range(active.numbered.size):
            multipliers[i] = positive_part(multipliers[i] - step * (<vec*>active.rates)[i])
        multiplier, excess = multiplier + step, max(excess - step * square, 0.0)
        if step == full:
            break
        release_constraint(active, blocking)

    active.multipliers[constraint] = multiplier
    if row >= 0:
        active.rows[active.basis.count] = row
        add_column(shape, &active.basis, square)
    else:
        i, bound = constraint // LANES, active.upper if side > 0 else active.lower
        active.sides[i] += normal[i]
        active.w[i] = choose(lane_at(i, constraint), bound[i], active.w[i])
        delete_row(shape, &active.basis, constraint, square)
    return True


cdef inline bint activate_worst(Shape shape, ActiveSet* active, double noise) noexcept nogil:
    """Returns whether some constraint was violated."""
    cdef Py_ssize_t worst
    while True:
        worst = most_positive(active.numbered, active.excesses)
        if worst == NONE or activate(shape, active, worst, noise):
            break
        active.excesses[worst] = 0
    return worst != NONE


# The point can also be found from the active constraints alone. That serves to start from a guess
# of them, and in twice the precision, to regain the digits that plain steps have lost.


cdef inline vec leading_half(vec x) noexcept nogil:
    """The first 26 bits. A product of halves is exact, with or without a fused addition."""
    return as_vec(as_bits(x) >> 27 << 27)


cdef inline void add_multiple_exactly(
    Shape shape, vec factor, Row row, vec* sums, vec* residues
) noexcept nogil:
    cdef vec high = leading_half(factor), low = factor - high, row_high, row_low, residue
    cdef Py_ssize_t i
    for i in range(shape.size):
        row_high, residue, residues[i] = leading_half(row[i]), residues[i], splat(0)
        row_low = row[i] - row_high
        add_exactly(&sums[i], &residue, high * row_high)
        add_exactly(&sums[i], &residue, high * row_low)
        add_exactly(&sums[i], &residue, low * row_high)
        add_exactly(&sums[i], &residue, low * row_low)
        add_exactly(&sums[i], &residues[i], residue)


cdef inline void subtract_rows(Shape shape, ActiveSet* active, bint exactly) noexcept nogil:
    """Raise the active rows' multipliers by what removes the excesses in `parts`."""
    cdef Row row
    cdef Py_ssize_t i, j
    solve_r_transposed(&active.basis, active.parts)
    solve_r(&active.basis, active.parts)
    for j in range(active.basis.count):
        active.multipliers[active.basis.length + active.rows[j]] += active.parts[j]
        row = row_in(active, active.rows[j])
        if exactly:
            add_multiple_exactly(shape, splat(-active.parts[j]), row, active.aimed, active.residues)
        else:
            for i in range(shape.size):
                active.aimed[i] -= active.parts[j] * row[i]


cdef inline void follow_aim(Shape shape, ActiveSet* active) noexcept nogil:
    """The free coordinates go to `aimed`, and the multipliers of the others make up the rest."""
    cdef Py_ssize_t i
    for i in range(shape.size):
        active.w[i] = choose(equal(active.sides[i], splat(0)), active.aimed[i], active.w[i])
        (<vec*>active.multipliers)[i] = active.sides[i] * (active.aimed[i] - active.w[i])


cdef inline void project_onto_face(Shape shape, ActiveSet* active, bint exactly) noexcept nogil:
    """Take the active constraints as equalities. A multiplier may come out negative."""
    cdef double worst, before = INFINITY
    cdef Py_ssize_t i, j
    for i in range(shape.size, active.numbered.size):
        (<vec*>active.multipliers)[i] = splat(0)
    for i in range(shape.size):
        active.aimed[i], active.residues[i] = active.z[i], splat(0)
    follow_aim(shape, active)
    for _ in range(MAX_REFINEMENTS if exactly else 1):
        worst = 0
        for j in range(active.basis.count):
            active.parts[j] = excess_of(shape, active, active.rows[j])
            if exactly and fabs(active.parts[j]) > rounding_of(shape, active, active.rows[j]) / 2:
                worst = max(worst, fabs(active.parts[j]))
        if exactly and not 0 < worst < before:
            break
        before = worst
        subtract_rows(shape, active, exactly)
        follow_aim(shape, active)


cdef inline Py_ssize_t most_negative_multiplier(ActiveSet* active, vec noise) noexcept nogil:
    """Or NONE. It leaves those that are negative at 0."""
    cdef vec* multipliers = <vec*>active.multipliers
    cdef Py_ssize_t i
    for i in range(active.numbered.size):
        (<vec*>active.urgencies)[i] = -multipliers[i] - noise
        multipliers[i] = positive_part(multipliers[i])
    return most_positive(active.numbered, active.urgencies)


cdef inline Py_ssize_t refine(ActiveSet* active, Py_ssize_t releases) noexcept nogil:
    """Also release the constraints that only rounding had made active, but at most so many: a
    multiplier that is too small even for this precision would come and go for ever. Returns how
    many releases are left."""
    cdef vec noise
    cdef Py_ssize_t wrong
    while True:
        project_onto_face(active.shape, active, exactly=True)
        noise = 8 * DBL_EPSILON * largest_magnitude(active.shape, active.w) + active.negligible
        wrong = most_negative_multiplier(active, noise)
        if wrong == NONE or not releases:
            break
        out_of_line(release_constraint, active, wrong)
        releases -= 1
    return releases


cdef inline bint start_on_face(Shape shape, ActiveSet* active) noexcept nogil:
    """Start from the constraints that w is on, less those that would pull it the wrong way.

    Returns whether any row is among them. Without one, clipping z is the better start.
    """
    cdef double square, near = 1e-12 * lane_of(largest_magnitude(shape, active.w), 0)
    cdef Py_ssize_t i, row, wrong
    for i in range(shape.size):
        active.sides[i] = only(equal(active.w[i], active.upper[i]), splat(1))
        active.sides[i] = choose(equal(active.w[i], active.lower[i]), splat(-1), active.sides[i])
    for row in range(active.matrix.rows):
        if fabs(excess_of(shape, active, row)) <= near:
            square = orthogonalize_normal(shape, active, row_in(active, row))
            if square > 1e-6:
                active.rows[active.basis.count] = row
                add_column(shape, &active.basis, square)
    while active.basis.count:
        project_onto_face(shape, active, exactly=False)
        wrong = most_negative_multiplier(active, splat(0))
        if wrong == NONE:
            return True
        for i in range(active.numbered.dim):
            if active.urgencies[i] > 0:
                release_constraint(active, i)
    return False


cdef inline void start_by_clipping(Shape shape, ActiveSet* active) noexcept nogil:
    cdef vec beyond
    cdef Py_ssize_t i
    for i in range(shape.size):
        active.w[i] = within_bounds(active, i, active.z[i])
        beyond = active.z[i] - active.w[i]
        (<vec*>active.multipliers)[i] = absolute(beyond)
        active.sides[i] = only(~equal(beyond, splat(0)), with_sign(splat(1), beyond))
    for i in range(shape.size, active.numbered.size):
        (<vec*>active.multipliers)[i] = splat(0)


cdef inline bint has_lost_digits(Shape shape, const ActiveSet* active, double size) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(active.basis.count):
        if active.drifts[j] > NOISE // 4 * rounding_of(shape, active, active.rows[j]):
            return True
    return active.basis.count and active.reach > FAR_TARGET * size


cdef inline bint iterate(
    Shape shape, ActiveSet* active, bint is_nearby, Py_ssize_t steps
) noexcept nogil:
    """Write w, and return whether so many steps were enough."""
    cdef double size, noise, drift
    cdef bint is_refined = False
    cdef Py_ssize_t i, releases = 2 * (shape.dim + active.matrix.rows)
    for i in range(shape.size, active.numbered.size):
        (<vec*>active.excesses)[i] = splat(0)
    active.basis.count, active.reach = 0, lane_of(largest_magnitude(shape, active.z), 0)
    if not (is_nearby and start_on_face(shape, active)):
        start_by_clipping(shape, active)
    for _ in range(steps):
        size, drift = lane_of(largest_magnitude(shape, active.w), 0), measure(shape, active)
        noise = NOISE * (DBL_EPSILON * size + active.negligible)
        if is_refined or drift <= noise:
            if activate_worst(shape, active, noise):
                is_refined = False
                continue
            if is_refined or not has_lost_digits(shape, active, size):
                return True
        releases, is_refined = out_of_line_status(refine, active, releases), True
    return False


cdef inline bint solve_in_stages(ActiveSet* active) noexcept nogil:
    """For a far target the method can wander among the vertices for very long. Targets that recede
    towards it, each from the face of the last, take a few steps apiece."""
    cdef Shape shape = active.shape
    cdef vec* goal = active.z
    cdef vec* stage = active.stage
    cdef double distance, length = 0
    cdef Py_ssize_t i
    while True:
        for i in range(shape.size):
            active.w[i] = within_bounds(active, i, active.w[i])
            stage[i] = goal[i] - active.w[i]
        distance = lane_of(largest_magnitude(shape, stage), 0)
        length = 8 * length + 1e-9 * lane_of(largest_magnitude(shape, active.w), 0) + 1e-300
        active.z = stage if length < distance else goal
        for i in range(shape.size):
            stage[i] = active.w[i] + stage[i] / splat(distance) * length
        if not iterate(shape, active, True, 100 * active.numbered.dim):  # rounding makes it cycle
            return False
        if active.z == goal:
            break
    return True


cdef inline bint solve(Shape shape, ActiveSet* active, bint is_nearby) noexcept nogil:
    """Write w, and return whether the method ended. If the set is empty, w is outside it."""
    if iterate(shape, active, is_nearby, 3 * (shape.dim + active.matrix.rows) + 20):
        return True
    return out_of_line_status(solve_in_stages, active)


cdef inline void* open_active_set(
    Shape shape, const DomainArray* matrix, ActiveSet* active
) noexcept nogil:
    """Lay out all but z and w. Returns the memory to free, or NULL if there is none."""
    cdef Py_ssize_t length = padded(shape.dim), rows = padded(matrix.rows)
    cdef Py_ssize_t pairs = min(shape.dim, matrix.rows) + 1, stride = length + padded(pairs)
    cdef Py_ssize_t size = shape.size, count = size * LANES + rows
    cdef void* memory
    cdef Py_ssize_t entries = 7 * length + 4 * count + 4 * rows + pairs * stride
    cdef vec* points = allocate(entries // LANES, &memory)
    if not memory:
        return NULL
    active.shape, active.numbered, active.matrix = shape, shape_of(count, packed=False), matrix
    active.row_step = length
    active.lower, active.upper, active.sides = points, points + size, points + 2 * size
    active.normal, active.aimed = points + 3 * size, points + 4 * size
    active.residues, active.stage = points + 5 * size, points + 6 * size
    active.excesses = <double*>(points + 7 * size)
    active.multipliers, active.rates = active.excesses + count, active.excesses + 2 * count
    active.urgencies, active.b = active.excesses + 3 * count, active.excesses + 4 * count
    active.drifts, active.parts = active.b + rows, active.b + 2 * rows
    active.rows = <Py_ssize_t*>(active.b + 3 * rows)
    active.basis = Basis(count=0, length=size * LANES, stride=stride, pairs=active.b + 4 * rows)
    return memory

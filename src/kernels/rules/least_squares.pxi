# The exact leader of squared losses on all of space, in O(dim^2) a round.
#
# The past is kept as sum_i (U_i . w - target_i)^2 / variance_i, with U unit upper triangular, and
# a new row is rotated into it without square roots (Gentleman 1973). Unlike the usual recursion
# on the inverse, that is backward stable and needs no first guess. U has only `rank` rows. Its
# columns are reordered so that the pivots come first, and `null` spans what it does not see.
#
# Members of a batch may differ in rank and order, so this rule cannot share the lanes of a Pack.

cdef extern from *:
    # What is left of a column below this part of its norm is rounding, not a new direction.
    const double RESOLUTION "0x1p-44"


cdef inline double* row_of(const Regression* fit, double* matrix, Py_ssize_t i) noexcept nogil:
    return matrix + i * padded(fit.dim)


cdef inline double dot_from(
    const Regression* fit, const double* a, const double* b, Py_ssize_t first
) noexcept nogil:
    """a . b, where the entries of one or the other are zero before `first`."""
    cdef Shape shape = shape_of(fit.dim, packed=False)
    cdef Running products = empty_sum()
    cdef Py_ssize_t k
    for k in range(first // LANES, shape.size):
        add(shape, &products, (<const vec*>a)[k] * (<const vec*>b)[k])
    return lane_of(total(shape, products), 0)


cdef inline void add_multiple(
    const Regression* fit, double factor, const double* source, double* out
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range((fit.dim + LANES - 1) // LANES):
        (<vec*>out)[k] += factor * (<const vec*>source)[k]


cdef inline double rotate_in(Regression* fit, double y, double* prediction) noexcept nogil:
    """Take in `fit.row`, and leave there the part that U does not explain.

    Returns the variance of that remainder. `prediction` is the old leader's, if there is none.
    """
    cdef Py_ssize_t i, k, size = (fit.dim + LANES - 1) // LANES
    cdef vec* row = <vec*>fit.row
    cdef vec* upper
    cdef vec before, old
    cdef double pivot, leverage, share, keep, gain, target, variance = 1, explained = 0
    for i in range(fit.rank):
        pivot, upper = fit.row[i], <vec*>row_of(fit, fit.upper, i)
        leverage = pivot * fit.variances[i]
        share = 1 / (variance + pivot * leverage)
        keep, gain = variance * share, leverage * share
        variance += pivot * leverage
        fit.variances[i] *= keep
        target = fit.targets[i]
        fit.targets[i] = keep * target + gain * (y - explained)
        explained += pivot * target
        # The first vector may reach left of the diagonal. Nothing reads what it leaves there.
        for k in range(<size_t>(i + 1) // LANES, size):
            before, old = row[k], upper[k]
            row[k], upper[k] = before - pivot * old, keep * old + gain * before
    prediction[0] = explained
    return variance


cdef bint is_rounding(Regression* fit, Py_ssize_t j, double variance) noexcept nogil:
    """Whether the remainder in column j is within the rounding of the columns that made it."""
    cdef double least = fit.row[j] * fit.row[j] / variance / (RESOLUTION * RESOLUTION)
    cdef double multiple
    cdef Py_ssize_t i
    if not least > fit.squares[j]:
        return True
    for i in range(fit.rank):
        multiple = row_of(fit, fit.upper, i)[j]
        if least <= multiple * multiple * fit.squares[i]:
            return True
    return False


cdef inline void swap(double* a, double* b) noexcept nogil:
    a[0], b[0] = b[0], a[0]


cdef void add_direction(Regression* fit, double error, double variance) noexcept nogil:
    """If the remainder is more than rounding, make it a row of U, with its largest entry first."""
    cdef Py_ssize_t i, j, rank = fit.rank, chosen = rank
    for j in range(fit.dim):
        if j < rank or is_rounding(fit, j, variance):
            fit.row[j] = 0
        elif fabs(fit.row[j]) > fabs(fit.row[chosen]):
            chosen = j
    cdef double pivot = fit.row[chosen]
    if pivot == 0:
        return
    swap(&fit.row[rank], &fit.row[chosen])
    swap(&fit.squares[rank], &fit.squares[chosen])
    fit.order[rank], fit.order[chosen] = fit.order[chosen], fit.order[rank]
    cdef double* row
    for i in range(fit.dim):
        row = row_of(fit, fit.upper if i < rank else fit.null, i)
        swap(&row[rank], &row[chosen])
    row = row_of(fit, fit.upper, rank)
    for j in range(rank, fit.dim):
        row[j] = fit.row[j] / pivot
    fit.targets[rank], fit.variances[rank] = error / pivot, variance / pivot / pivot
    shrink_null_space(fit, row)
    fit.rank += 1


cdef void shrink_null_space(Regression* fit, const double* seen) noexcept nogil:
    """Reflect the basis so that only its first row sees the new direction. That row is dropped."""
    cdef Py_ssize_t k, first = fit.rank, largest = first
    cdef double* overlaps = fit.point
    cdef double share, length = 0
    for k in range(first, fit.dim):
        overlaps[k] = dot_from(fit, row_of(fit, fit.null, k), seen, first)
        length += overlaps[k] * overlaps[k]
        if fabs(overlaps[k]) > fabs(overlaps[largest]):
            largest = k
    swap(&overlaps[first], &overlaps[largest])
    for k in range(fit.dim):
        swap(row_of(fit, fit.null, first) + k, row_of(fit, fit.null, largest) + k)
    length = copysign(sqrt(length), overlaps[first])
    overlaps[first] += length
    memset(fit.row, 0, fit.dim * sizeof(double))
    for k in range(first, fit.dim):
        share = overlaps[k] / (length * overlaps[first])
        add_multiple(fit, share, row_of(fit, fit.null, k), fit.row)
    for k in range(first + 1, fit.dim):
        add_multiple(fit, -overlaps[k], fit.row, row_of(fit, fit.null, k))


cdef inline void substitute_back(Regression* fit) noexcept nogil:
    """Fill in the pivots' coordinates, given the others."""
    cdef Py_ssize_t i
    memset(fit.point, 0, fit.rank * sizeof(double))
    for i in range(fit.rank - 1, -1, -1):
        fit.point[i] = fit.targets[i] - dot_from(fit, row_of(fit, fit.upper, i), fit.point, i + 1)


cdef void solve_least_norm(Regression* fit, double* weights) noexcept nogil:
    cdef Py_ssize_t k, size = fit.dim * sizeof(double)
    cdef const double* direction
    memset(fit.point, 0, size)
    substitute_back(fit)
    if fit.rank < fit.dim:
        # Only the free coordinates are taken from the projection. Whatever their error, the
        # second substitution then fits the data exactly.
        memset(fit.row, 0, size)
        for k in range(fit.rank, fit.dim):
            direction = row_of(fit, fit.null, k)
            add_multiple(fit, -dot_from(fit, direction, fit.point, 0), direction, fit.row)
        memcpy(fit.point, fit.row, size)
        substitute_back(fit)
    for k in range(fit.dim):
        weights[fit.order[k]] = fit.point[k]


cdef inline double predict(const double* weights, const double* x, Py_ssize_t dim) noexcept nogil:
    cdef Shape shape = shape_of(dim, packed=False)
    return lane_of(dot(shape, <const vec*>weights, read_row(shape, x, NULL, NULL)), 0)


cdef inline double keep_books(
    Regression* fit, Py_ssize_t t, double y, double before, double after
) noexcept nogil:
    """Record a round. Returns the bound's term: its loss before it is learned, less that after."""
    fit.predictions[t], fit.losses[t] = before, lane_of(squared(splat(before), splat(y)).loss, 0)
    return fit.losses[t] - lane_of(squared(splat(after), splat(y)).loss, 0)


cdef double follow_round(Regression* fit, const double* x, double y, Py_ssize_t t) noexcept nogil:
    """At full rank the predictions fall out of the rotation, so `weights` is left to the caller."""
    cdef Shape shape = shape_of(fit.dim, packed=False)
    cdef Py_ssize_t j
    cdef double before, variance, explained
    if fit.rank == 0:
        fit.unit = lane_of(unit_for(largest_magnitude(shape, read_row(shape, x, NULL, NULL))), 0)
    for j in range(fit.dim):
        fit.row[j] = fit.unit * x[fit.order[j]]
    if fit.rank == fit.dim:
        variance = rotate_in(fit, fit.unit * y, &explained)
        before = explained / fit.unit
        return keep_books(fit, t, y, before, y + (before - y) / variance)
    before = predict(fit.weights, x, fit.dim)
    for j in range(fit.dim):
        fit.squares[j] += fit.row[j] * fit.row[j]
    variance = rotate_in(fit, fit.unit * y, &explained)
    add_direction(fit, fit.unit * y - explained, variance)
    solve_least_norm(fit, fit.weights)
    return keep_books(fit, t, y, before, predict(fit.weights, x, fit.dim))


# At full rank, the rotations of many rounds can be done at once. Over the rounds, an entry of U is
# a running sum divided by another, and running sums fit in lanes: each lane takes DEPTH rounds in
# a row, and then starts from the totals of the lanes before it.

cdef enum:
    DEPTH = 8
    WIDTH = 4  # columns that are worked on together, to fill each other's waits

cdef struct Column:
    vec rounds[DEPTH]


cdef inline vec across_lanes(vec own, vec* whole) noexcept nogil:
    """Add every lane's `own` sum to `whole`. Returns its value as each lane's rounds begin."""
    cdef vec other, start = whole[0]
    cdef int k
    for k in range(3):
        if 1 << k < LANES:
            other = exchange(own, 1 << k)
            start += only(less(exchange(lane_numbers(), 1 << k), lane_numbers()), other)
            own += other
    whole[0] += own
    return start


cdef inline void sum_products(
    const Column* gains, const Column* columns, int width, vec* sums
) noexcept nogil:
    cdef int j, k
    for j in range(width):
        sums[j] = gains.rounds[0] * columns[j].rounds[0]
    for k in range(1, DEPTH):
        for j in range(width):
            sums[j] += gains.rounds[k] * columns[j].rounds[k]


cdef inline void eliminate(
    const Column* gains, const Column* factors, double share, Column* columns, double* upper,
    int width,
) noexcept nogil:
    """Take a pivot out of `width` columns, and update their entries in its row of U."""
    cdef vec running[WIDTH]
    cdef vec whole, old, gain, factor
    cdef int j, k
    sum_products(gains, columns, width, running)
    for j in range(width):
        whole = splat(upper[j])
        running[j] = across_lanes(running[j], &whole)
        upper[j] = share * lane_of(whole, 0)
    for k in range(DEPTH):
        gain, factor = gains.rounds[k], factors.rounds[k]
        for j in range(width):
            old = columns[j].rounds[k]
            columns[j].rounds[k] = old - factor * running[j]
            running[j] += gain * old


cdef double follow_rounds(
    Regression* fit, const double* x, const double* y, Py_ssize_t t, Column* columns
) noexcept nogil:
    """Play the LANES * DEPTH rounds from t on, as `follow_round` would."""
    cdef Py_ssize_t i, j, first, dim = fit.dim
    cdef Py_ssize_t row_offsets[LANES]
    cdef Py_ssize_t offsets[LANES]
    cdef Column pivots, gains, factors, outcomes, errors, explained, precisions
    cdef double share
    cdef vec whole, running, inverse, loss, unit = splat(fit.unit), saved = splat(0)
    cdef double* upper
    cdef int k, lane
    offsets_of_lanes(DEPTH * dim, LANES, row_offsets)
    offsets_of_lanes(DEPTH, LANES, offsets)
    for k in range(DEPTH):
        for j in range(dim):
            columns[j].rounds[k] = unit * gather(x + k * dim + fit.order[j], row_offsets)
        outcomes.rounds[k] = gather(y + k, offsets)
        explained.rounds[k], precisions.rounds[k] = splat(0), splat(1)

    for i in range(dim):
        for k in range(LANES * DEPTH // 8):  # the next rounds, a cache line of 8 entries at a time
            prefetch(x + LANES * DEPTH * (dim + i) + 8 * k)
        pivots, upper = columns[i], row_of(fit, fit.upper, i)
        for k in range(DEPTH):
            gains.rounds[k] = precisions.rounds[k] * (pivots.rounds[k] * fit.variances[i])
            errors.rounds[k] = unit * outcomes.rounds[k] - explained.rounds[k]

        whole = splat(1)
        sum_products(&gains, &pivots, 1, &running)
        running = across_lanes(running, &whole)
        inverse = splat(1) / running
        for k in range(DEPTH):
            factors.rounds[k] = pivots.rounds[k] * inverse
            precisions.rounds[k] *= running
            running += gains.rounds[k] * pivots.rounds[k]
            inverse = splat(1) / running
            precisions.rounds[k] *= inverse
        share = 1 / lane_of(whole, 0)
        fit.variances[i] *= share

        whole = splat(fit.targets[i])
        sum_products(&gains, &errors, 1, &running)
        running = across_lanes(running, &whole)
        for k in range(DEPTH):
            explained.rounds[k] += factors.rounds[k] * running
            running += gains.rounds[k] * errors.rounds[k]
        fit.targets[i] = share * lane_of(whole, 0)

        first = i + 1 + (dim - i - 1) % WIDTH
        for j in range(i + 1, first):
            eliminate(&gains, &factors, share, columns + j, upper + j, 1)
        while first < dim:
            eliminate(&gains, &factors, share, columns + first, upper + first, WIDTH)
            first += WIDTH

    unit = splat(1 / fit.unit)
    for k in range(DEPTH):
        loss = squared(unit * explained.rounds[k], outcomes.rounds[k]).loss
        saved += loss - loss * precisions.rounds[k] * precisions.rounds[k]
        for lane in range(LANES):
            fit.predictions[t + lane * DEPTH + k] = lane_of(unit * explained.rounds[k], lane)
            fit.losses[t + lane * DEPTH + k] = lane_of(loss, lane)
    return lane_of(fold_lanes(shape_of(LANES, packed=False), plus, saved), 0)


cdef double follow_least_squares(
    Regression* fit, const double* x, const double* y, Py_ssize_t rounds, double* points
) noexcept nogil:
    """Play the rounds, and write the points played unless that is NULL. Returns the evidence."""
    cdef Py_ssize_t t = 0, dim = fit.dim
    cdef double evidence = 0
    cdef void* memory = NULL
    cdef Column* columns = NULL if points else <Column*>allocate(DEPTH * dim, &memory)
    while t < rounds:
        if columns and fit.rank == dim and t + LANES * DEPTH <= rounds:
            evidence += follow_rounds(fit, x + t * dim, y + t, t, columns)
            t += LANES * DEPTH
        else:
            if points:
                memcpy(points + t * dim, fit.weights, dim * sizeof(double))
            evidence += follow_round(fit, x + t * dim, y[t], t)
            t += 1
        if fit.rank == dim and (points or t == rounds):
            solve_least_norm(fit, fit.weights)
    free(memory)
    return evidence

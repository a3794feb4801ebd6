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
    cdef double length = 0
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
        add_multiple(fit, overlaps[k] / (length * overlaps[first]), row_of(fit, fit.null, k), fit.row)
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


cdef void follow_least_squares(
    Regression* fit, const double* rows, const double* y, Py_ssize_t rounds,
    double* before, double* after, double* points,
) noexcept nogil:
    """Write each round's prediction before and after it is learned, and any `points` played."""
    cdef Shape shape = shape_of(fit.dim, packed=False)
    cdef Py_ssize_t t, j, dim = fit.dim
    cdef const double* x
    cdef double variance, explained
    for t in range(rounds):
        x = rows + t * dim
        if points:
            memcpy(points + t * dim, fit.weights, dim * sizeof(double))
        if fit.rank == 0:
            fit.unit = lane_of(unit_for(largest_magnitude(shape, read_row(shape, x, NULL, NULL))), 0)
        for j in range(dim):
            fit.row[j] = fit.unit * x[fit.order[j]]
        if fit.rank == dim:  # the predictions fall out of the rotation, without the weights
            variance = rotate_in(fit, fit.unit * y[t], &explained)
            before[t] = explained / fit.unit
            after[t] = y[t] + (before[t] - y[t]) / variance
            if points or t == rounds - 1:
                solve_least_norm(fit, fit.weights)
            continue
        before[t] = predict(fit.weights, x, dim)
        for j in range(dim):
            fit.squares[j] += fit.row[j] * fit.row[j]
        variance = rotate_in(fit, fit.unit * y[t], &explained)
        add_direction(fit, fit.unit * y[t] - explained, variance)
        solve_least_norm(fit, fit.weights)
        after[t] = predict(fit.weights, x, dim)

# Sparse rounds. The coordinates that a row touches are gathered into short dense arrays, the
# ordinary rule plays on those, and they are scattered back. So a round costs its non-zeros.
#
# Each round waits for the last one's slope and for nothing else. Rates and the values of the
# losses are worked out for a stretch of rounds at a time, with one round in each lane.

cdef enum:
    STRETCH = 64
    CACHED_DIM = 8192  # beyond this, state is fetched while earlier rounds are played


cdef inline vec** array_of(Pack* pack, int k) noexcept nogil:
    """A sparse rule changes the first few of these arrays."""
    return (
        &pack.point if k == 0 else &pack.magnitudes if k == 1 else &pack.sums if k == 2
        else &pack.limits if k == 3 else &pack.wealth
    )


cdef inline vec gather_columns(
    Shape shape, const void* whole, const int* columns, Py_ssize_t i
) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    cdef int lane
    for lane in range(LANES):
        offsets[lane] = columns[i * LANES + lane]
    return inside(shape, i, gather(<const double*>whole, offsets))


cdef inline vec open_view(
    Shape shape, Pack* whole, Pack* view, int arrays, const int* columns, Row x
) noexcept nogil:
    """Returns point . x. Reading the view back for it would lengthen every round."""
    cdef Running products = empty_sum()
    cdef vec w
    cdef Py_ssize_t i
    cdef int k
    for i in range(shape.size):
        view.point[i] = w = gather_columns(shape, whole.point, columns, i)
        add(shape, &products, w * entry(shape, x, i))
        for k in range(1, arrays):
            array_of(view, k)[0][i] = gather_columns(shape, array_of(whole, k)[0], columns, i)
        if view.domain.kind == BOX:
            (<vec*>view.domain.lower)[i] = gather_columns(shape, whole.domain.lower, columns, i)
            (<vec*>view.domain.upper)[i] = gather_columns(shape, whole.domain.upper, columns, i)
            if view.rates:
                view.rates[i] = gather_columns(shape, whole.rates, columns, i)
    return total(shape, products)


cdef inline bint close_view(
    Shape shape, Pack* whole, Pack* view, int arrays, const int* columns, bint fetch_ahead
) noexcept nogil:
    """Returns whether the state is still finite."""
    cdef bits faults = as_bits(splat(0))
    cdef Py_ssize_t i
    cdef int k
    for i in range(shape.dim):
        for k in range(arrays):
            (<double*>array_of(whole, k)[0])[columns[i]] = (<double*>array_of(view, k)[0])[i]
            if fetch_ahead:
                prefetch(<double*>array_of(whole, k)[0] + columns[i + LOOKAHEAD])
    for i in range(shape.size):
        for k in range(arrays):
            faults |= as_bits(array_of(view, k)[0][i] - array_of(view, k)[0][i])
    return not any_not_finite(as_vec(faults))


cdef inline Py_ssize_t play_sparse_in(
    Tile* tile, Learn learn, int arrays, DomainKind kind
) noexcept nogil:
    cdef Job job = tile.job[0]
    cdef Pack whole = tile.packs[0], view = whole
    cdef Domain domain = whole.domain[0]
    cdef Py_ssize_t size = tile.shape.size, first, last = 0, t, outcome = SUCCEEDED, unpaid
    cdef vec times, wx
    cdef double rates[STRETCH]
    cdef double predictions[STRETCH]
    cdef bint decays = any_lane(positive(whole.decay))
    cdef const int* columns
    cdef Summary summary
    cdef Shape shape
    cdef Round round
    cdef int k
    # The rule sees no ball and no decay: both are applied from here.
    domain.kind, view.domain, view.decay = BOX if kind == BOX else REALS, &domain, splat(0)
    domain.lower, domain.upper = <double*>tile.staging, <double*>(tile.staging + size)
    view.rates = tile.staging + 2 * size if kind == BOX and whole.rates else NULL
    for k in range(arrays):
        array_of(&view, k)[0] = tile.staging + (3 + k) * size
    if kind != BALL:
        view.scale = splat(1)  # as it was, but now the compiler knows
    elif any_lane(less(view.point_square, splat(0))):
        view.point_square = measure_ball(&job, tile.packs)
    round.y = splat(0)

    while last < job.rounds:
        first, last = last, min(last + STRETCH, job.rounds)
        for k in range((last - first + LANES - 1) // LANES if decays else 0):
            times = lane_numbers() + <double>(job.age + first + k * LANES + 1)
            (<vec*>rates)[k] = whole.eta * inverse_power(times, whole.decay)
        for t in range(first, last):
            columns = job.sparse.columns + job.sparse.starts[t]
            shape = shape_of(job.sparse.starts[t + 1] - job.sparse.starts[t], packed=False)
            shape.is_long = False
            round.x, round.t = <Row>(job.sparse.values + job.sparse.starts[t]), job.age + t + 1
            if job.y.data:
                round.y = splat(cell(job.y, 0, t)[0])
            if decays:
                view.eta = splat(rates[t - first])
            wx = open_view(shape, &whole, &view, arrays, columns, round.x)
            summary = summarize(shape, round.x, view.point, False, NULL)
            summary.products.wx, round.prediction = wx, view.scale * wx if kind == BALL else wx
            round.products = summary.products
            predictions[t - first] = lane_of(round.prediction, 0)
            set_gradient(&round, summary.extent, weighted_slope(&job, t, round), rises=True)
            if unlikely(job.weights.data != NULL):
                write_whole_point(tile, t, view.scale)

            learn(shape, &view, round)

            if not close_view(shape, &whole, &view, arrays, columns, domain.dim > CACHED_DIM) or (
                kind == BALL and not shrink_ball(tile, shape, &view, columns, round.products.ww)
            ):
                outcome, last = t, t + 1
                break
        unpaid = charge_stretch(tile.job, tile.packs, predictions, first, last - first)
        if unpaid != SUCCEEDED or outcome != SUCCEEDED:
            return outcome if unpaid == SUCCEEDED else unpaid

    tile.packs.scale, tile.packs.point_square = view.scale, view.point_square
    tile.packs.gradient_norm, tile.packs.evidence = view.gradient_norm, view.evidence
    tile.packs.eta = whole.eta if decays else view.eta
    return SUCCEEDED


cdef inline Py_ssize_t play_sparse(Tile* tile, Learn learn, int arrays) noexcept nogil:
    """For a rule that changes so many `arrays`, and none of them where the gradient is zero."""
    cdef DomainKind kind = tile.packs.domain.kind
    if arrays == 1 and kind == BALL:
        return play_sparse_in(tile, learn, arrays, BALL)
    if arrays <= 2 and kind == BOX:
        return play_sparse_in(tile, learn, arrays, BOX)
    return play_sparse_in(tile, learn, arrays, REALS)


cdef inline vec weighted_slope(const Job* job, Py_ssize_t t, Round round) noexcept nogil:
    cdef vec slope = charge_at(job.loss, job.quantile, round.prediction, round.y).slope
    return slope * job.sparse.importances[t] if job.sparse.importances else slope


cdef void write_whole_point(Tile* tile, Py_ssize_t t, vec scale) noexcept nogil:
    cdef Shape shape = shape_of(tile.packs.domain.dim, packed=False)
    write_weights(shape, tile.job, tile.packs, t, tile.packs.point, scale)


cdef Py_ssize_t charge_stretch(
    const Job* job, Pack* pack, const double* predictions, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Record and tally the losses of some rounds. Returns the first that is not finite."""
    cdef double losses[STRETCH]
    cdef double slopes[STRETCH]
    cdef double summed = 0
    cdef Py_ssize_t k
    cdef const double* y = <const double*>cell(job.y, 0, first) if job.y.data else predictions
    charge_each(job.loss, job.quantile, predictions, y, count, losses, slopes)
    for k in range(count):
        if losses[k] - losses[k] != 0:
            return first + k
        summed += losses[k]
        if job.losses.data:
            cell(job.losses, pack.member, first + k)[0] = losses[k]
        if job.predictions.data:
            cell(job.predictions, pack.member, first + k)[0] = predictions[k]
    add_exactly(&pack.loss, &pack.residue, splat(summed))
    return SUCCEEDED


# A ball shrinks its point through the scale alone, and follows the norm from the coordinates in
# view. Before the scale underflows it is moved into the point. That need visit only the support,
# which stays short because coordinates that are left alone underflow in their turn.


cdef inline bint shrink_ball(
    Tile* tile, Shape shape, Pack* view, const int* columns, vec square_before
) noexcept nogil:
    """Returns False if it would have to rescale, and the job does not allow that."""
    cdef Pack* whole = tile.packs
    cdef vec radius = splat(view.domain.radius)
    cdef vec rest = positive_part(view.point_square - square_before)
    cdef vec square = rest + dot(shape, view.point, view.point)
    cdef vec scale = scale_for_ball(view.scale, square, radius)
    extend_support(&tile.job.supports[whole.member], columns, shape.dim)
    if any_lane(less(square, splat(1e-270)) & less(1e-130 * view.scale, radius)):
        view.point_square = square  # too small to be accurate, but well inside
    elif likely(not any_lane(is_extreme(square, scale))):
        view.scale, view.point_square = scale, square
    elif tile.job.may_rescale:
        rescale_ball(tile.job, whole, view.scale, scale, square)
        view.scale, view.point_square = whole.scale, whole.point_square
    else:
        return False
    return True


cdef inline void extend_support(
    Support* support, const int* columns, Py_ssize_t count
) noexcept nogil:
    support.known &= support.count + count <= support.room
    if support.known:
        memcpy(support.columns + support.count, columns, count * sizeof(int))
        support.count += count


cdef vec measure_ball(const Job* job, Pack* pack) noexcept nogil:
    """The squared norm of a point that sparse rounds have not followed."""
    job.supports[pack.member].known = False
    cdef Shape shape = shape_of(pack.domain.dim, packed=False)
    return minimum(dot(shape, pack.point, pack.point), splat(DBL_MAX))


cdef void rescale_ball(
    const Job* job, Pack* pack, vec unprojected, vec scale, vec square
) noexcept nogil:
    """Usually by a power of two, so the bits do not depend on whether the support is known."""
    cdef vec factor = splat(1) / unit_for(scale), radius = splat(pack.domain.radius)
    cdef Shape shape = shape_of(pack.domain.dim, packed=False)
    pack.scale, pack.point_square = scale / factor, square * factor * factor
    if any_lane(unsafe_square(square) | unsafe_square(pack.point_square)):
        pack.scale = settle_in_ball(
            shape, unprojected, radius, pack.point, equal(radius, radius), scale
        )
        pack.point_square = measure_ball(job, pack)
    else:
        scale_support(&job.supports[pack.member], <double*>pack.point, shape.dim, lane_of(factor, 0))


cdef void scale_support(
    Support* support, double* point, Py_ssize_t dim, double factor
) noexcept nogil:
    """Multiply the point by `factor`, and leave each non-zero column listed once if they fit."""
    cdef double* values = <double*>malloc(support.count * sizeof(double)) if support.known else NULL
    cdef Py_ssize_t k, kept = 0
    cdef int column
    if values:
        for k in range(support.count):
            column = support.columns[kept] = support.columns[k]
            values[kept], point[column] = factor * point[column], 0  # so a repeat finds nothing
            kept += values[kept] != 0
        for k in range(kept):
            point[support.columns[k]] = values[k]
        support.count = kept
        free(values)
        return
    if not support.columns:
        support.columns = <int*>malloc((dim // 8 + 1) * sizeof(int))
    support.known, support.count, support.room = support.columns != NULL, 0, dim // 8
    for k in range(dim):
        if point[k] != 0:
            point[k], column = factor * point[k], k
            extend_support(support, &column, 1)

# Sparse rounds. The coordinates that a row touches are gathered into short dense arrays, the
# ordinary rule plays on those, and they are scattered back. So a round costs its non-zeros.
#
# Each round waits for the last one's slope and for nothing else. Rates and the values of the
# losses are worked out for a stretch of rounds at a time, with one round in each lane.

cdef enum:
    STRETCH = 64
    CACHED_DIM = 8192  # beyond this, state is fetched while earlier rounds are played


cdef struct Touched:
    # The coordinates of one row.
    const int* columns
    int arrays  # that the rule changes
    int spacing  # of an array's entries


cdef inline vec** array_of(Pack* pack, int k) noexcept nogil:
    """A sparse rule changes the first few of these arrays."""
    return (
        &pack.point if k == 0 else &pack.magnitudes if k == 1 else &pack.sums if k == 2
        else &pack.limits if k == 3 else &pack.wealth
    )


cdef inline Py_ssize_t place_of(Touched touched, Py_ssize_t i) noexcept nogil:
    return <Py_ssize_t>touched.columns[i] * touched.spacing


cdef inline vec gather_touched(
    Shape shape, const void* array, Touched touched, Py_ssize_t i
) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    cdef int lane
    for lane in range(LANES):
        offsets[lane] = place_of(touched, i * LANES + lane)
    return inside(shape, i, gather(<const double*>array, offsets))


cdef inline vec open_view(
    Shape shape, Pack* whole, Pack* view, Touched touched, Row x
) noexcept nogil:
    """Returns point . x. Reading the view back for it would lengthen every round."""
    cdef Running products = empty_sum()
    cdef vec w
    cdef Py_ssize_t i
    cdef int k
    for i in range(shape.size):
        view.point[i] = w = gather_touched(shape, whole.point, touched, i)
        add(shape, &products, w * entry(shape, x, i))
        for k in range(1, touched.arrays):
            array_of(view, k)[0][i] = gather_touched(shape, array_of(whole, k)[0], touched, i)
        if view.domain.kind == BOX:
            (<vec*>view.domain.lower)[i] = gather_touched(shape, whole.domain.lower, touched, i)
            (<vec*>view.domain.upper)[i] = gather_touched(shape, whole.domain.upper, touched, i)
            if view.rates:
                view.rates[i] = gather_touched(shape, whole.rates, touched, i)
    return total(shape, products)


cdef inline bits close_view(Shape shape, Pack* whole, Pack* view, Touched touched) noexcept nogil:
    """Returns zeros if the state is still finite, and otherwise a NaN."""
    cdef bits faults = as_bits(splat(0))
    cdef double* array
    cdef vec values
    cdef Py_ssize_t i
    cdef int k, lane
    for i in range(shape.size):
        for k in range(touched.arrays):
            array, values = <double*>array_of(whole, k)[0], array_of(view, k)[0][i]
            faults |= as_bits(values - values)
            for lane in range(LANES):
                if is_whole(shape, i) or i * LANES + lane < shape.dim:
                    array[place_of(touched, i * LANES + lane)] = lane_of(values, lane)
    return faults


cdef inline void fetch_ahead(Shape shape, Pack* whole, Touched touched) noexcept nogil:
    cdef Py_ssize_t i, place
    cdef int k
    for i in range(shape.dim):
        place = place_of(touched, i + LOOKAHEAD)
        if touched.spacing > 1:  # the point comes first, and the rest may be on the next line
            prefetch(<double*>whole.point + place)
            prefetch(<double*>whole.point + place + touched.spacing - 1)
        else:
            for k in range(touched.arrays):
                prefetch(<double*>array_of(whole, k)[0] + place)


cdef inline Py_ssize_t play_sparse_in(
    Tile* tile, Learn learn, int arrays, int spacing, DomainKind kind, bint usual
) noexcept nogil:
    """`usual` promises a logistic loss, with no importances and no weights to record."""
    cdef Job job = tile.job[0]
    cdef Pack whole = tile.packs[0], view = whole
    cdef Domain domain = whole.domain[0]
    cdef Py_ssize_t size = tile.shape.size, first, last = 0, t, outcome
    cdef vec wx
    cdef double rates[STRETCH]
    cdef double predictions[STRETCH]
    cdef double odds[STRETCH]
    cdef bint decays = any_lane(positive(whole.decay))
    cdef bint scales = kind == BALL or arrays == 5  # the fifth is wealth, whose unit is the scale
    cdef bits faults = as_bits(splat(0))
    cdef Touched touched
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
    if not scales:
        view.scale = view.stretch = splat(1)  # as it was, but now the compiler knows
    elif kind == BALL and any_lane(less(view.point_square, splat(0))):
        view.point_square = measure_ball(&job, tile.packs)
    if usual:
        job.loss, job.sparse.importances, job.weights.data = LOGISTIC, NULL, NULL
    round.y, round.loss = splat(0), job.loss

    while last < job.rounds:
        first, last = last, min(last + STRETCH, job.rounds)
        if decays:
            write_rates(tile.packs, job.age + first + 1, last - first, <vec*>rates)
        for t in range(first, last):
            touched = Touched(job.sparse.columns + job.sparse.starts[t], arrays, spacing)
            shape = shape_of(job.sparse.starts[t + 1] - job.sparse.starts[t], packed=False)
            round.x, round.t = <Row>(job.sparse.values + job.sparse.starts[t]), job.age + t + 1
            if job.y.data:
                round.y = splat(cell(job.y, 0, t)[0])
            if decays:
                view.eta = splat(rates[t - first])
            wx = open_view(shape, &whole, &view, touched, round.x)
            if domain.dim > CACHED_DIM:
                fetch_ahead(shape, &whole, touched)
            summary = summarize(shape, round.x, view.point, False, NULL)
            summary.products.wx, round.prediction = wx, view.scale * wx if scales else wx
            round.products = summary.products
            predictions[t - first] = lane_of(round.prediction, 0)
            if usual:  # the slope needs them anyway
                odds[t - first] = lane_of(lesser_odds(round.prediction), 0)
            set_gradient(&round, summary.extent, weighted_slope(&job, t, round), rises=True)
            if unlikely(job.weights.data != NULL):
                write_whole_point(tile, t, view.scale)

            learn(shape, &view, round)

            faults |= close_view(shape, &whole, &view, touched)
            if kind == BALL and (
                any_not_finite(as_vec(faults))
                or not shrink_ball(tile, shape, &view, touched.columns, round.products.ww)
            ):
                faults, last = as_bits(splat(NAN)), t + 1
                break
        outcome = charge_stretch(tile, predictions, &odds[0] if usual else NULL, first, last)
        if outcome != SUCCEEDED or any_not_finite(as_vec(faults)):
            return last - 1 if outcome == SUCCEEDED else outcome

    tile.packs.scale, tile.packs.point_square = view.scale, view.point_square
    tile.packs.gradient_norm, tile.packs.evidence = view.gradient_norm, view.evidence
    tile.packs.credit, tile.packs.staked = view.credit, view.staked
    tile.packs.eta = whole.eta if decays else view.eta
    return SUCCEEDED


cdef inline Py_ssize_t play_sparse(Tile* tile, Learn learn, int arrays) noexcept nogil:
    """For a rule that changes so many `arrays`, and none of them where the gradient is zero."""
    cdef const Job* job = tile.job
    cdef DomainKind kind = tile.packs.domain.kind
    if arrays == 1 and kind == BALL:
        return play_sparse_in(tile, learn, arrays, 1, BALL, False)
    if arrays <= 2 and kind == BOX:
        return play_sparse_in(tile, learn, arrays, 1, BOX, False)
    if arrays > 1 and job.model.spacing > 1:
        return play_sparse_in(tile, learn, arrays, arrays, REALS, False)
    if job.loss == LOGISTIC and not job.sparse.importances and not job.weights.data:
        return play_sparse_in(tile, learn, arrays, 1, REALS, True)
    return play_sparse_in(tile, learn, arrays, 1, REALS, False)


cdef Py_ssize_t play_untangled(Tile* tile, Player player) noexcept nogil:
    """Dense rounds on interleaved arrays: `player` gets a copy in which they lie apart."""
    cdef Pack* pack = tile.packs
    cdef Py_ssize_t i, spacing = tile.job.model.spacing, size = tile.shape.size
    cdef void* memory = NULL
    cdef vec* apart = allocate(spacing * size, &memory)
    cdef double* stored[MAX_FIELDS]
    cdef double value
    cdef int k
    if not memory:
        return OUT_OF_MEMORY
    for k in range(spacing):
        stored[k], array_of(pack, k)[0] = <double*>array_of(pack, k)[0], apart + k * size
        for i in range(size * LANES):
            (<double*>(apart + k * size))[i] = stored[k][i * spacing]
    cdef Py_ssize_t outcome = player(tile)
    for k in range(spacing):
        array_of(pack, k)[0] = <vec*>stored[k]
        for i in range(size * LANES):
            stored[k][i * spacing] = value = (<double*>(apart + k * size))[i]
            if value - value != 0 and outcome == SUCCEEDED:
                outcome = tile.job.rounds
    free(memory)
    return outcome


cdef inline vec weighted_slope(const Job* job, Py_ssize_t t, Round round) noexcept nogil:
    cdef vec slope = charge_at(job.loss, job.quantile, round.prediction, round.y).slope
    return slope * job.sparse.importances[t] if job.sparse.importances else slope


cdef void write_rates(const Pack* pack, double t, Py_ssize_t count, vec* rates) noexcept nogil:
    """eta / t^decay for so many rounds from t on."""
    cdef Py_ssize_t i
    for i in range((count + LANES - 1) // LANES):
        rates[i] = pack.eta * decay_factor(pack.decay, lane_numbers() + (t + i * LANES))


cdef void write_whole_point(Tile* tile, Py_ssize_t t, vec scale) noexcept nogil:
    cdef double* out = cell(tile.job.weights, tile.packs.member, t)
    cdef Py_ssize_t i
    for i in range(tile.packs.domain.dim):
        out[i] = lane_of(scale, 0) * (<double*>tile.packs.point)[i * tile.job.model.spacing]


cdef Py_ssize_t charge_stretch(
    Tile* tile, const double* predictions, const double* odds, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Record and tally the losses of some rounds. Returns the first that is not finite."""
    cdef const Job* job = tile.job
    cdef Pack* pack = tile.packs
    cdef double losses[STRETCH]
    cdef double summed = 0
    cdef Py_ssize_t k, count = last - first
    cdef const double* y = <const double*>cell(job.y, 0, first) if job.y.data else predictions
    cdef Shape shape = shape_of(count, packed=False)
    cdef vec p, outcome, loss
    for k in range(shape.size):
        p, outcome = entry(shape, <Row>predictions, k), entry(shape, <Row>y, k)
        if odds:
            loss = logistic(p, outcome, entry(shape, <Row>odds, k)).loss
            (<vec*>losses)[k] = loss + ((p - p) + (outcome - outcome))
        else:
            (<vec*>losses)[k] = charge_at(job.loss, job.quantile, p, outcome).loss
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

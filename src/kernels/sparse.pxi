# Sparse rounds. The coordinates that a row touches are gathered into short dense arrays, the
# ordinary rule plays on those, and they are scattered back. So a round costs its non-zeros.

cdef enum:
    LOOKAHEAD = 48  # entries: their state is fetched while earlier rounds are played

cdef struct Window:
    Pack* pack
    Domain domain  # what the rule sees: the bounds of the coordinates in view, and no ball
    const Domain* whole_domain
    int count  # of arrays: the pack's own, then a box's bounds
    int written  # of those, the ones to scatter back
    double* whole[MAX_FIELDS]
    vec* view[MAX_FIELDS]
    vec** slots[MAX_FIELDS]  # where the rule looks for each
    const int* columns  # in view


cdef void fit_window(
    Window* window, const Job* job, Pack* pack, vec* scratch, Py_ssize_t size
) noexcept nogil:
    """Point a wide pack at short arrays. A learner has two numbers or more, so the bounds fit."""
    cdef int k
    window.pack, window.whole_domain, window.domain = pack, pack.domain, pack.domain[0]
    window.count = 0
    for k in range(job.model.field_count):
        if job.model.fields[k].axes:
            window.slots[window.count] = <vec**>(<char*>pack + job.model.fields[k].in_pack)
            window.count += 1
    window.written = window.count
    if window.domain.kind == BOX:
        window.slots[window.count] = <vec**>&window.domain.lower
        window.slots[window.count + 1] = <vec**>&window.domain.upper
        window.count += 2
    elif window.domain.kind == BALL:
        window.domain.kind = REALS
        if any_lane(less(pack.point_square, splat(0))):
            measure_point(shape_of(window.domain.dim, packed=False), pack, pack.point)
    for k in range(window.count):
        window.whole[k], window.view[k] = <double*>window.slots[k][0], scratch + k * size
        window.slots[k][0] = window.view[k]
    pack.domain = &window.domain


cdef void remove_window(Window* window) noexcept nogil:
    cdef int k
    for k in range(window.written):
        window.slots[k][0] = <vec*>window.whole[k]


cdef inline Row open_window(
    Window* window, const Job* job, Py_ssize_t t, Shape* shape
) noexcept nogil:
    cdef Py_ssize_t start = job.sparse.starts[t], count = job.sparse.starts[t + 1] - start
    cdef Py_ssize_t i, last = job.sparse.starts[job.rounds] - 1
    cdef Py_ssize_t offsets[LANES]
    cdef int k, lane
    shape[0] = shape_of(count, packed=False)
    shape.is_long, window.columns = False, job.sparse.columns + start
    if window.domain.dim > 4096:
        for i in range(start + LOOKAHEAD, min(start + count + LOOKAHEAD, last)):
            for k in range(window.written):
                prefetch(window.whole[k] + job.sparse.columns[i])
    for i in range(shape.size):
        for lane in range(LANES):
            offsets[lane] = window.columns[min(i * LANES + lane, count - 1)]
        for k in range(window.count):
            window.view[k][i] = inside(shape[0], i, gather(window.whole[k], offsets))
    return <Row>(job.sparse.values + start)


cdef inline bint close_window(
    Window* window, const Job* job, Shape shape, Round round
) noexcept nogil:
    """Returns whether the round could be completed, with a finite state."""
    cdef bits faults = as_bits(splat(0))
    cdef Py_ssize_t i
    cdef int k
    for k in range(window.written):
        for i in range(shape.size):
            faults |= as_bits(window.view[k][i] - window.view[k][i])
        for i in range(shape.dim):
            window.whole[k][window.columns[i]] = (<double*>window.view[k])[i]
    if any_not_finite(as_vec(faults)):
        return False
    return window.whole_domain.kind != BALL or shrink_whole(window, job, shape, round)


cdef inline bint shrink_whole(
    Window* window, const Job* job, Shape shape, Round round
) noexcept nogil:
    """Project onto the ball through the scale alone, from the change in the coordinates in view."""
    cdef Pack* pack = window.pack
    cdef vec radius = splat(window.domain.radius), after = dot(shape, pack.point, pack.point)
    pack.point_square = positive_part(pack.point_square - round.products.ww) + after
    if not any_lane(positive(after)) and not any_lane(positive(largest_magnitude(shape, pack.point))):
        return True
    cdef vec scale = scale_for_ball(pack.scale, pack.point_square, radius)
    if likely(not any_lane(is_extreme(pack.point_square, scale))):
        pack.scale = scale
        return True
    if not job.may_rescale:
        return False
    shape = shape_of(window.domain.dim, packed=False)
    cdef vec* point = <vec*>window.whole[0]
    pack.scale = settle_in_ball(shape, pack.scale, radius, point, equal(radius, radius), scale)
    measure_point(shape, pack, point)
    return True


cdef void measure_point(Shape shape, Pack* pack, const vec* point) noexcept nogil:
    pack.point_square = minimum(dot(shape, point, point), splat(DBL_MAX))

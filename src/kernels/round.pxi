# One round: what a rule is, what it is told, and how a loss becomes a gradient.

cdef struct Round:
    # What a rule learns from: the gradient slope * x.
    Row x
    vec slope
    vec square  # the squared norm of x
    vec offset  # on a simplex, the entry of x at which the gradient is least; otherwise 0
    vec spread  # on a simplex, the greatest entry of the gradient less the least
    Products products  # of x and the unscaled point
    vec prediction, y
    LossKind loss  # that the slope is of, at the prediction; LINEAR if it is made otherwise
    bint keeps_past  # this pack does: see `Pack.past`
    bint of_regrets  # x is already minus each expert's regret
    Row awake  # if so, the degree to which each took part
    Py_ssize_t t  # from 1, over the learner's life

ctypedef void (*Learn)(Shape, Pack*, Round) noexcept nogil
ctypedef void (*Decide)(Shape, Pack*) noexcept nogil

cdef struct Rule:
    # The parts of a round, in their order. Those that a rule does not need are NULL.
    Learn before  # add to the evidence for the regret bound, at the point that was played
    Learn learn  # take in the gradient
    Decide decide  # set point and scale from the rest of the state
    Learn advance  # in place of those two: a shortcut to the same state
    Learn after  # add to the evidence, at the next point
    bint may_owe  # off the simplex, the step can wait for the next round: see `Pack.owed`
    bint exponential  # the point is that of `exponentiate`
    bint ignores_shifts  # it may be handed a gradient in place of minus the regrets


cdef inline Rule rule_of(Learn learn, Decide decide) noexcept nogil:
    return Rule(
        before=NULL, learn=learn, decide=decide, advance=NULL, after=NULL,
        may_owe=False, exponential=False, ignores_shifts=False,
    )


cdef inline vec gradient(Shape shape, Round round, Py_ssize_t i) noexcept nogil:
    """Vector i of the gradient. On a simplex its least entry is moved to 0, so that a large
    common offset cannot swallow the differences."""
    return inside(shape, i, round.slope * (entry(shape, round.x, i) - round.offset))


cdef inline vec read_numbers(Shape shape, Grid grid, Pack* pack, Py_ssize_t t) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    cdef int lane
    if not shape.packed or grid.member_step == 0:
        return splat(cell(grid, pack.sequences[0], t)[0])
    for lane in range(LANES):
        offsets[lane] = pack.sequences[lane] * grid.member_step
    return gather(cell(grid, 0, t), offsets)


cdef inline void write_numbers(
    Shape shape, Grid grid, Pack* pack, Py_ssize_t t, vec values
) noexcept nogil:
    cdef int lane
    if grid.data:
        for lane in range(pack.members if shape.packed else 1):
            cell(grid, pack.member + lane, t)[0] = lane_of(values, lane)


cdef inline void write_weights(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, const vec* point, vec scale
) noexcept nogil:
    if job.weights.data:
        write_rows(
            shape, point, scale, cell(job.weights, pack.member, t), job.weights.member_step,
            pack.members,
        )


cdef inline Summary summary_on(
    Shape shape, Pack* pack, Row x, const vec* point, Checksum* checksum
) noexcept nogil:
    if pack.domain.kind == SIMPLEX:
        return summarize(shape, x, point, True, checksum)
    if pack.owed.row and shape.is_long and not shape.packed:
        return pay_and_summarize(shape, x, pack.point, False, checksum, &pack.owed)
    return summarize(shape, x, point, False, checksum)


cdef inline void pay_all(Shape shape, Owed* owed, vec* point) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(shape.size):
        pay(shape, owed[0], point, i)
    owed.step = splat(0)


cdef inline void set_gradient(Round* round, Extent extent, vec slope, bint rises) noexcept nogil:
    """`rises` promises that the slope is positive."""
    round.slope, round.square = slope, extent.square
    round.offset = extent.least if rises else choose(positive(slope), extent.least, extent.greatest)
    round.spread = absolute(slope) * (extent.greatest - extent.least)


cdef inline void learn_from(Shape shape, Pack* pack, Row x, vec slope, Round* round) noexcept nogil:
    """Make slope * x the round's gradient."""
    cdef Summary summary = summary_on(shape, pack, x, pack.point, NULL)
    round.x, round.products, round.loss = x, summary.products, LINEAR
    round.prediction = pack.scale * summary.products.wx
    set_gradient(round, summary.extent, slope, rises=False)


cdef inline vec face(
    Shape shape, const Job* job, LossKind loss, Pack* pack, const vec* point, vec scale,
    Extent extent, vec* staging, Checksum* checksum, Round* round,
) noexcept nogil:
    """Return the loss of scale * point on round.x, and make `round` the gradient there.

    Packs may share a row, so they bring its extent. That of a wide row is found here, in the pass
    that reads it first.
    """
    cdef Summary summary
    cdef Charge charge
    cdef Py_ssize_t i
    assume(point != NULL)
    if loss == SQUARED_DISTANCE:
        for i in range(shape.size):
            staging[i] = scale * point[i] - entry(shape, round.x, i)
        round.x = staging
    if shape.packed and loss != SQUARED_DISTANCE:
        round.products = summary_on(shape, pack, round.x, point, NULL).products
    else:
        summary = summary_on(shape, pack, round.x, point, checksum)
        round.products, extent = summary.products, summary.extent
    round.prediction = scale * round.products.wx
    if loss == SQUARED_DISTANCE:
        charge = Charge(loss=0.5 * extent.square, slope=splat(1))
    else:
        charge = charge_at(loss, job.quantile, round.prediction, round.y)
    set_gradient(round, extent, charge.slope, rises=loss == LINEAR)
    return charge.loss


cdef inline vec exponentiate(Shape shape, Pack* pack, vec* out) noexcept nogil:
    """Write prior * exp(-eta (G - min G)), and return its sum."""
    cdef Running masses = empty_sum()
    cdef const vec* sums = pack.past.sums
    cdef const vec* prior = pack.start
    cdef vec weight, least = pack.past.least, rate = maximum(-LOG2_E * pack.eta, splat(-DBL_MAX))
    cdef Py_ssize_t i
    for i in range(shape.size):
        weight = inside(shape, i, exp2_product(sums[i] - least, rate))
        if prior:
            weight *= prior[i]
        out[i] = weight
        add(shape, &masses, weight)
    return total(shape, masses)


cdef Py_ssize_t charge_points(
    const Job* job, Py_ssize_t dim, Grid points, Grid gradients
) noexcept nogil:
    """Write each round's loss and prediction at a point of its own, and if wanted its gradient."""
    cdef Shape shape = shape_of(dim, packed=False)
    cdef void* memory
    cdef vec* point = allocate(2 * shape.size, &memory)
    cdef Domain space
    cdef Pack pack
    cdef Round round
    cdef Extent unused = Extent(splat(0), splat(0), splat(0))
    cdef vec loss
    cdef Py_ssize_t t, i
    if not point:
        return OUT_OF_MEMORY
    space.kind, pack.domain, pack.owed.row = REALS, &space, NULL
    for t in range(job.rounds):
        for i in range(shape.size):
            point[i] = entry(shape, <Row>cell(points, 0, t), i)
        round.x, round.y = <Row>cell(job.x, 0, t), splat(cell(job.y, 0, t)[0] if job.y.data else 0)
        loss = face(
            shape, job, job.loss, &pack, point, splat(1), unused, point + shape.size, NULL, &round
        )
        cell(job.losses, 0, t)[0] = lane_of(loss, 0)
        cell(job.predictions, 0, t)[0] = lane_of(round.prediction, 0)
        if gradients.data:
            write_rows(shape, round.x, round.slope, cell(gradients, 0, t), 0, 1)
    free(memory)
    return SUCCEEDED

# The loops that a rule can ask for. Each call of `play_rounds` compiles to one, with the rule
# inlined and whatever is constant folded in. Each adds to the build, so a rule picks its own.


cdef inline Shape fixed(Shape shape, bint packed, bint is_long) noexcept nogil:
    shape.packed, shape.is_long, shape.is_held = packed, is_long, False
    return shape


cdef inline Shape held(Shape shape, Py_ssize_t size) noexcept nogil:
    shape.size, shape.is_held = size, True
    return shape


cdef inline Py_ssize_t play_by_size(
    Tile* tile, Shape shape, Rule rule, LossKind loss_kind, Company company
) noexcept nogil:
    """For a short point, whose way through memory would be much of a round's time."""
    if shape.size == 1:
        return play_rounds(tile, held(shape, 1), rule, FULL, loss_kind, company)
    if shape.size == 2:
        return play_rounds(tile, held(shape, 2), rule, FULL, loss_kind, company)
    if shape.size == 3:
        return play_rounds(tile, held(shape, 3), rule, FULL, loss_kind, company)
    if company != ON_SIMPLEX:  # other rounds need the registers
        return play_rounds(tile, shape, rule, FULL, loss_kind, company)
    if shape.size == 4:
        return play_rounds(tile, held(shape, 4), rule, FULL, loss_kind, company)
    if shape.size == 5:
        return play_rounds(tile, held(shape, 5), rule, FULL, loss_kind, company)
    return play_rounds(tile, held(shape, SHORT_SIZE), rule, FULL, loss_kind, company)


cdef inline Py_ssize_t play_anything(Tile* tile, Rule rule) noexcept nogil:
    """One loop for both layouts, and any feedback that every rule takes.

    A job of no rounds sets the first point.
    """
    cdef int k
    cdef Feedback feedback = tile.job.feedback
    cdef Shape shape = fixed(tile.shape, tile.shape.packed, is_long=True)
    if tile.job.rounds and feedback != SPARSE and feedback != ARM:
        return play_rounds(tile, shape, rule, feedback, tile.job.loss, ANY_TILE)
    for k in range(tile.count if rule.decide else 0):
        rule.decide(shape, &tile.packs[k])
    return SUCCEEDED


cdef inline Py_ssize_t play_shape(
    Tile* tile, Shape shape, Rule rule, Feedback feedback, bint by_loss
) noexcept nogil:
    if by_loss and tile.job.loss == LINEAR:
        return play_rounds(tile, shape, rule, feedback, LINEAR, ANY_TILE)
    return play_rounds(tile, shape, rule, feedback, tile.job.loss, ANY_TILE)


cdef inline Py_ssize_t play_once(Tile* tile, Rule rule, bint by_size) noexcept nogil:
    """One round, of which little is left but the rule."""
    cdef Tile single = tile[0]
    single.count, single.once = 1, True
    cdef Shape shape = fixed(single.shape, packed=False, is_long=False)
    if by_size:
        return play_by_size(&single, shape, rule, LINEAR, ANY_TILE)
    return play_rounds(&single, shape, rule, FULL, LINEAR, ANY_TILE)


cdef inline Py_ssize_t play_usual(Tile* tile, Rule rule, Feedback usual, bint hot) noexcept nogil:
    """Loops of their own for the usual feedback, and if `hot` for linear losses and few experts."""
    if usual == FULL and tile.once:
        return play_once(tile, rule, by_size=False)
    cdef Shape shape = tile.shape
    if tile.job.feedback != usual or tile.job.rounds == 0:
        return play_anything(tile, rule)
    if hot and shape.packed and shape.size <= FEW:
        return play_shape(tile, fixed(shape, True, is_long=False), rule, usual, hot)
    if shape.packed:
        return play_shape(tile, fixed(shape, True, is_long=True), rule, usual, hot)
    if shape.size <= SHORT_SIZE:
        return play_shape(tile, fixed(shape, False, is_long=False), rule, usual, by_loss=False)
    return play_shape(tile, fixed(shape, False, is_long=True), rule, usual, by_loss=False)


# The hottest loops belong in small C functions, where the compiler allocates registers best.


cdef inline Company company_of(Tile* tile) noexcept nogil:
    cdef const Job* job = tile.job
    cdef DomainKind kind = tile.packs.domain.kind
    if (
        not job.solitary or tile.once or job.rounds == 0
        or job.feedback != FULL or job.weights.data or job.means.data
    ):
        return ANY_TILE
    if job.loss not in (LINEAR, SQUARED_DISTANCE) and kind in (REALS, BALL):
        return ANY_TILE if any_lane(positive(tile.packs.decay)) else REGRESSION
    if job.loss != LINEAR or job.packed and (kind != SIMPLEX or tile.shape.size > SHORT_SIZE):
        return ANY_TILE
    return ON_SIMPLEX if kind == SIMPLEX else ALONE


cdef inline Py_ssize_t play_alone(Tile* tile, Rule rule, Company company) noexcept nogil:
    """Linear losses."""
    if company == ON_SIMPLEX and tile.shape.packed:
        return play_by_size(tile, fixed(tile.shape, True, is_long=False), rule, LINEAR, company)
    cdef Shape shape = fixed(tile.shape, packed=False, is_long=False)
    if shape.size > SHORT_SIZE:
        return play_rounds(tile, fixed(shape, False, is_long=True), rule, FULL, LINEAR, company)
    if company == ON_SIMPLEX:
        return play_by_size(tile, shape, rule, LINEAR, company)
    return play_rounds(tile, shape, rule, FULL, LINEAR, company)


cdef inline Py_ssize_t play_short_regression(Tile* tile, Rule rule, LossKind loss) noexcept nogil:
    return play_by_size(tile, fixed(tile.shape, False, is_long=False), rule, loss, REGRESSION)


cdef inline Py_ssize_t play_forecasts(Tile* tile, Rule rule) noexcept nogil:
    """Loops of their own for the gradient trick, for a rule that learns from regrets alone."""
    cdef Shape shape = fixed(tile.shape, packed=False, is_long=False)
    rule.ignores_shifts = True
    if shape.size <= SHORT_SIZE:
        return play_rounds(tile, shape, rule, FORECAST_GRADIENTS, tile.job.loss, ANY_TILE)
    shape.is_long = True
    return play_rounds(tile, shape, rule, FORECAST_GRADIENTS, tile.job.loss, ANY_TILE)


cdef inline Py_ssize_t play(Tile* tile, Rule rule) noexcept nogil:
    return play_usual(tile, rule, FULL, hot=False)


cdef inline Py_ssize_t play_hot(Tile* tile, Rule rule) noexcept nogil:
    return play_usual(tile, rule, FULL, hot=True)

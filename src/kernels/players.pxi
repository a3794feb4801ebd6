# The loops that a rule can ask for. Each call of `play_rounds` compiles to one, with the rule
# inlined and whatever is constant folded in. Each adds to the build, so a rule picks its own.


cdef inline Shape fixed(Shape shape, bint packed, bint is_long) noexcept nogil:
    shape.packed, shape.is_long = packed, is_long
    return shape


cdef inline Py_ssize_t play_anything(Tile* tile, Rule rule) noexcept nogil:
    """One loop for both layouts, and any feedback that every rule takes.

    A job of no rounds sets the first point.
    """
    cdef int k
    cdef Feedback feedback = tile.job.feedback
    if tile.job.rounds and feedback != SPARSE and feedback != ARM:
        return play_rounds(tile, tile.shape, rule, feedback, tile.job.loss, ANY_TILE)
    for k in range(tile.count if rule.decide else 0):
        rule.decide(tile.shape, &tile.packs[k])
    return SUCCEEDED


cdef inline Py_ssize_t play_shape(
    Tile* tile, Shape shape, Rule rule, Feedback feedback, bint by_loss, Company company
) noexcept nogil:
    if by_loss and tile.job.loss == LINEAR:
        return play_rounds(tile, shape, rule, feedback, LINEAR, company)
    return play_rounds(tile, shape, rule, feedback, tile.job.loss, company)


cdef inline Py_ssize_t play_sized(Tile* tile, Rule rule, Py_ssize_t size) noexcept nogil:
    """One round, of which little is left but the rule."""
    cdef Tile single = tile[0]
    single.count, single.once, single.shape.size = 1, True, size
    cdef Shape shape = fixed(single.shape, packed=False, is_long=False)
    return play_rounds(&single, shape, rule, FULL, LINEAR, ANY_TILE)


cdef inline Py_ssize_t play_once(Tile* tile, Rule rule, bint by_size) noexcept nogil:
    if by_size and tile.shape.size == 1:
        return play_sized(tile, rule, 1)
    if by_size and tile.shape.size == 2:
        return play_sized(tile, rule, 2)
    if by_size and tile.shape.size == 3:
        return play_sized(tile, rule, 3)
    return play_sized(tile, rule, tile.shape.size)


cdef inline Py_ssize_t play_usual(Tile* tile, Rule rule, Feedback usual, bint hot) noexcept nogil:
    """Loops of their own for the usual feedback, and if `hot` for linear losses and few experts."""
    if usual == FULL and tile.once:
        return play_once(tile, rule, by_size=hot and rule.exponential)
    cdef Shape shape = tile.shape
    if tile.job.feedback != usual or tile.job.rounds == 0:
        return play_anything(tile, rule)
    if hot and shape.packed and shape.size <= FEW:
        return play_shape(tile, fixed(shape, True, is_long=False), rule, usual, hot, ANY_TILE)
    if shape.packed:
        return play_shape(tile, fixed(shape, True, is_long=True), rule, usual, hot, ANY_TILE)
    if shape.size <= SHORT_SIZE:
        return play_shape(tile, fixed(shape, False, is_long=False), rule, usual, False, ANY_TILE)
    return play_shape(tile, fixed(shape, False, is_long=True), rule, usual, False, ANY_TILE)


# The hottest loops belong in small C functions. In a large one the compiler takes every loop for
# rarely run, and leaves its sums in memory.


cdef inline Company company_of(Tile* tile) noexcept nogil:
    cdef const Job* job = tile.job
    if (
        tile.count > 1 or tile.packs.members > 1 or tile.once or job.rounds == 0
        or job.feedback != FULL or job.weights.data or job.means.data
    ):
        return ANY_TILE
    if job.loss == SQUARED and tile.packs.domain.kind in (REALS, BALL):
        return ANY_TILE if any_lane(positive(tile.packs.decay)) else REGRESSION
    return ALONE if job.loss == LINEAR and (not job.packed or tile.shape.size <= FEW) else ANY_TILE


cdef inline Py_ssize_t play_alone(Tile* tile, Rule rule) noexcept nogil:
    if tile.shape.packed:
        return play_rounds(tile, fixed(tile.shape, True, is_long=False), rule, FULL, LINEAR, ALONE)
    if tile.shape.size <= SHORT_SIZE:
        return play_rounds(tile, fixed(tile.shape, False, is_long=False), rule, FULL, LINEAR, ALONE)
    return play_rounds(tile, fixed(tile.shape, False, is_long=True), rule, FULL, LINEAR, ALONE)


cdef inline Py_ssize_t play_regression(Tile* tile, Rule rule) noexcept nogil:
    cdef Shape shape = fixed(tile.shape, packed=False, is_long=False)
    if shape.size == 1:
        return play_rounds(tile, shape, rule, FULL, SQUARED, TINY_REGRESSION)
    if shape.size <= SHORT_SIZE:
        return play_rounds(tile, shape, rule, FULL, SQUARED, REGRESSION)
    return play_rounds(tile, fixed(shape, False, is_long=True), rule, FULL, SQUARED, REGRESSION)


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

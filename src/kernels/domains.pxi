# Projections. Each writes an array `point` and returns a `scale`; their product is the answer.
# That lets a ball shrink its point without another pass.

cdef enum:
    FEW = 12  # up to this dimension, packed simplices find their threshold without iterating

cdef struct Move:
    # The point to project, unit * (base - step * (direction - offset)), formed inside the
    # projection's first pass. `base` may be the array that receives the answer.
    const vec* base  # NULL for the origin
    Row direction
    vec step
    vec offset  # zero except on a simplex, which ignores a common shift
    vec unit  # one except on a ball
    bint centred  # on a simplex: the largest entry is known to lie between 0 and the radius
    bint warm  # on a simplex: the array that receives the answer holds a nearby one


cdef inline Move move_to(Row row) noexcept nogil:
    return Move(
        base=NULL, direction=row, step=splat(-1), offset=splat(0), unit=splat(1),
        centred=False, warm=False,
    )


cdef inline vec target(Shape shape, Move move, Py_ssize_t i) noexcept nogil:
    cdef vec direction = entry(shape, move.direction, i) - move.offset
    return move.base[i] - move.step * direction if move.base else -move.step * direction


# The simplex: the answer is max(z - threshold, 0), for the threshold that makes it sum to the
# radius. That threshold is the largest of (sum of z over S - radius) / size of S, over all sets S.


cdef inline vec threshold_of_few(Shape shape, const vec* z, vec radius) noexcept nogil:
    """Try the best set of each size. Quadratic, but without a branch or a division to wait for."""
    cdef vec largest_sum[FEW + 1]  # of k entries among those seen, less the radius
    cdef vec threshold = splat(-INFINITY)
    cdef Py_ssize_t i, k
    largest_sum[0] = -radius
    for i in range(shape.size):
        largest_sum[i + 1] = largest_sum[i] + z[i]
        for k in range(i, 0, -1):
            largest_sum[k] = maximum(largest_sum[k], largest_sum[k - 1] + z[i])
    for k in range(1, shape.size + 1):
        threshold = maximum(threshold, largest_sum[k] * (1.0 / k))
    return threshold


cdef inline vec shave(Shape shape, vec* z, vec cut, vec radius) noexcept nogil:
    """Michelot's iteration, in place, from a cut at or below the threshold. Returns the sum left.

    It is Newton's method on a convex function: each pass at least halves the excess or the
    support, so rounding limits the passes to about log2(dim) + 27. Two or three are usual.
    """
    cdef Running masses, counts
    cdef vec mass, count, previous_count = splat(INFINITY)
    cdef bits unfinished
    cdef Py_ssize_t i
    while True:
        masses, counts = empty_sum(), empty_sum()
        for i in range(shape.size):
            z[i] = positive_part(z[i] - cut)
            add(shape, &masses, z[i])
            add(shape, &counts, only(positive(z[i]), splat(1)))
        mass, count = total(shape, masses), total(shape, counts)
        unfinished = less(radius * (1 + 4 * DBL_EPSILON), mass) & less(count, previous_count)
        if not any_lane(unfinished):
            break
        cut, previous_count = only(unfinished, (mass - radius) / count), count
    return mass


cdef inline vec onto_simplex(Shape shape, Move move, vec radius, vec* point) noexcept nogil:
    """Returns the sum of the point, which is the radius up to rounding."""
    cdef Running tops = starting_at(-INFINITY), masses = empty_sum(), counts = empty_sum()
    cdef vec z, cut, top = splat(0)
    cdef bits guess
    cdef Py_ssize_t i
    if not move.centred:  # near zero, differences keep their digits
        for i in range(shape.size):
            feed(shape, &tops, maximum, inside_or(shape, i, target(shape, move, i), -INFINITY))
        top = fold(shape, tops, maximum)

    if shape.packed and shape.size <= FEW:
        for i in range(shape.size):
            point[i] = target(shape, move, i) - top
        cut = threshold_of_few(shape, point, radius)
        for i in range(shape.size):
            point[i] = positive_part(point[i] - cut)
        return radius

    for i in range(shape.size):
        z = inside_or(shape, i, target(shape, move, i) - top, -INFINITY)
        guess = positive(point[i]) if move.warm else less(-radius, z)
        point[i] = z
        add(shape, &masses, only(guess, z))
        add(shape, &counts, only(guess, splat(1)))
    cut = maximum((total(shape, masses) - radius) / total(shape, counts), -radius)
    return shave(shape, point, cut, radius)


cdef inline vec onto_ball(Shape shape, Move move, vec radius, vec* point) noexcept nogil:
    cdef Running squares = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] = inside(shape, i, target(shape, move, i))
        add(shape, &squares, point[i] * point[i])
    cdef vec square = total(shape, squares)
    cdef vec scale = minimum(radius / root(square), move.unit)
    cdef bits extreme = unsafe_square(square) | less(scale, splat(1e-30))
    if unlikely(any_lane(extreme)):
        return settle_in_ball(shape, move.unit, radius, point, extreme, scale)
    return scale


cdef vec settle_in_ball(
    Shape shape, vec unit, vec radius, vec* point, bits extreme, vec other_scale
) noexcept nogil:
    """Project unit * point where `extreme`, in the array itself and at any magnitude."""
    cdef vec tame = unit_for(largest_magnitude(shape, as_row(shape, point)))
    cdef vec tame_norm = root(square_norm(shape, as_row(shape, point), tame))
    cdef bits outside = less(radius, tame_norm * unit / tame)
    cdef vec settled
    cdef Py_ssize_t i
    for i in range(shape.size):
        settled = choose(outside, point[i] * tame / tame_norm * radius, point[i] * unit)
        point[i] = choose(extreme, settled, point[i])
    return choose(extreme, splat(1), other_scale)


cdef vec onto_l1_ball(Shape shape, vec radius, vec* point, vec* spare) noexcept nogil:
    """Project the magnitudes onto the simplex, and give them back their signs."""
    cdef Running magnitudes = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        spare[i] = absolute(point[i])
        add(shape, &magnitudes, spare[i])
    cdef bits outside = less(radius, total(shape, magnitudes))
    if not any_lane(outside):
        return splat(1)
    cdef vec mass = onto_simplex(shape, move_to(as_row(shape, spare)), radius, spare)
    cdef vec correction = ratio(radius, mass)
    for i in range(shape.size):
        # Subtracting the point from itself keeps an overflow visible, as NaN.
        point[i] = choose(outside, with_sign(correction * spare[i], point[i]), point[i]) + (
            point[i] - point[i]
        )
    return splat(1)


cdef inline vec clip(Shape shape, const Domain* box, Py_ssize_t i, vec v) noexcept nogil:
    return minimum(
        shared_entry(shape, box.upper, i), maximum(shared_entry(shape, box.lower, i), v)
    )


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* spare
) noexcept nogil:
    cdef vec mass, radius = splat(domain.radius)
    cdef Py_ssize_t i
    if domain.kind == SIMPLEX:
        mass = onto_simplex(shape, move, radius, point)
        return splat(1) if move.centred else ratio(radius, mass)
    move.offset = splat(0)
    if domain.kind == BALL:
        return onto_ball(shape, move, radius, point)
    if domain.kind == BOX:
        for i in range(shape.size):
            point[i] = clip(shape, domain, i, target(shape, move, i))
        return splat(1)
    for i in range(shape.size):
        point[i] = target(shape, move, i)
    if domain.kind == L1_BALL:
        return onto_l1_ball(shape, radius, point, spare)
    if domain.kind == CUSTOM:
        domain.project(domain.context, <double*>point)
    return splat(1)


# Projecting a user's rows


cdef inline bint is_projectable(Shape shape, const Domain* domain, Row row) noexcept nogil:
    """Entries are finite, except that a simplex takes -inf in all but one."""
    cdef vec floor = splat(-INFINITY if domain.kind == SIMPLEX else -DBL_MAX)
    cdef bits valid = equal(floor, floor)
    cdef Py_ssize_t i
    for i in range(shape.size):
        valid &= at_most(floor, entry(shape, row, i))
    return not (any_lane(~valid) or any_not_finite(smallest(shape, row, splat(-1))))


cdef inline Py_ssize_t project_each(
    Shape shape, const Domain* domain, const double* x, double* out, Py_ssize_t rows, vec* scratch
) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    cdef Py_ssize_t first = 0, dim = shape.dim
    cdef int lane, problems
    cdef Row row
    cdef vec scale
    while first < rows:
        problems = min(<Py_ssize_t>LANES, rows - first) if shape.packed else 1
        for lane in range(LANES):
            offsets[lane] = min(lane, problems - 1) * dim
        row = read_row(shape, x + first * dim, offsets, scratch + 2 * shape.size)
        if not is_projectable(shape, domain, row):
            return first
        scale = project(shape, domain, move_to(row), scratch, scratch + shape.size)
        write_rows(shape, scratch, scale, out + first * dim, dim, problems)
        first += problems
    return SUCCEEDED


cdef Py_ssize_t project_rows(
    const Domain* domain, const double* x, double* out, Py_ssize_t rows
) noexcept nogil:
    """On failure, returns a row at or shortly before the first that cannot be projected."""
    cdef Shape shape = shape_of(domain.dim, packed=domain.dim <= 3 * LANES + FEW)
    cdef void* memory
    cdef vec* scratch = allocate(3 * shape.size, &memory)
    cdef Py_ssize_t outcome
    if not scratch:
        return OUT_OF_MEMORY
    if shape.packed:
        outcome = project_each(shape_of(domain.dim, packed=True), domain, x, out, rows, scratch)
    else:
        outcome = project_each(shape_of(domain.dim, packed=False), domain, x, out, rows, scratch)
    free(memory)
    return outcome

# Projections. Each writes an array `point` and returns a `scale`; their product is the answer.
# That lets a ball shrink its point without another pass.

cdef enum:
    PODIUM = 4  # the largest entries that each lane remembers
    FEW = 12  # up to this dimension, packed simplices find their threshold without iterating

cdef struct Hint:
    # Of the last projection onto a simplex.
    vec support  # the count of positive entries, or 0 if that is not known
    vec threshold

cdef struct Move:
    # The point to project, base - step * (direction - offset), formed inside the
    # projection's first pass. `base` may be the array that receives the answer.
    const vec* base  # NULL for the origin
    Row direction
    vec step
    vec offset  # zero except on a simplex, which ignores a common shift
    bint centred  # on a simplex: the largest entry is known to lie between 0 and the radius
    Hint* hint  # on a simplex, if the array that receives the answer holds a nearby one


cdef inline Move move_to(Row row, vec offset) noexcept nogil:
    return Move(
        base=NULL, direction=row, step=splat(-1), offset=offset, centred=True, hint=NULL
    )


cdef inline vec target(Shape shape, Move move, Py_ssize_t i) noexcept nogil:
    cdef vec direction = entry(shape, move.direction, i) - move.offset
    return move.base[i] - move.step * direction if move.base else -move.step * direction


# The simplex: the answer is max(z - threshold, 0), for the threshold that makes it sum to the
# radius. That threshold is the largest of (sum of z over S - radius) / size of S, over all sets S.


cdef struct Shaved:
    vec threshold, mass, count


cdef inline vec threshold_of_few(const vec* z, Py_ssize_t size, vec radius) noexcept nogil:
    """Try the best set of each size. Quadratic, but without a branch or a division to wait for.

    The loops have constant bounds, so they unroll and the sums stay in registers.
    """
    cdef vec largest_sum[FEW + 1]  # of k entries among those seen, less the radius
    cdef vec threshold = splat(-INFINITY)
    cdef int i, k
    for k in range(FEW + 1):
        largest_sum[k] = -radius
    for i in range(FEW):
        if i == size:
            break
        for k in range(FEW, 0, -1):
            if k == i + 1:
                largest_sum[k] = largest_sum[k - 1] + z[i]
            elif k <= i:
                largest_sum[k] = maximum(largest_sum[k], largest_sum[k - 1] + z[i])
    for k in range(1, FEW + 1):
        if k > size:
            break
        threshold = maximum(threshold, largest_sum[k] * (1.0 / k))
    return threshold


cdef inline Shaved shave(Shape shape, vec* z, vec mass, vec count, vec radius) noexcept nogil:
    """Michelot's iteration, in place, from the sum and size of any set. max(z) is at least 0.

    It is Newton's method on a convex function: each pass at least halves the excess or the
    support, so rounding limits the passes to about log2(dim) + 27. Two or three are usual.
    """
    cdef vec cut = maximum((mass - radius) * (splat(1) / count), -radius)
    cdef vec threshold = cut, previous_count = splat(INFINITY)
    cdef Running masses
    cdef bits counts, unfinished
    cdef Py_ssize_t i
    while True:
        masses, counts = empty_sum(), as_bits(splat(0))
        for i in range(shape.size):
            z[i] = positive_part(z[i] - cut)
            add(shape, &masses, z[i])
            counts = counted(counts, positive(z[i]))
        mass, count = total(shape, masses), total_count(shape, counts)
        unfinished = less(radius * (1 + 4 * DBL_EPSILON), mass) & less(count, previous_count)
        if not any_lane(unfinished):
            break
        cut, previous_count = only(unfinished, (mass - radius) / count), count
        threshold += cut
    return Shaved(threshold=threshold, mass=mass, count=count)


cdef inline vec onto_simplex_nearby(
    Shape shape, Move move, vec top, vec radius, vec* point
) noexcept nogil:
    """Start from a guess at the support. Returns the new point's sum.

    Among many entries the threshold changes little from round to round. Among few the support
    does, and then its size is known ahead of its sum.
    """
    cdef Running masses = empty_sum()
    cdef bits guess, counts = as_bits(splat(0))
    cdef vec z, threshold = move.hint.threshold
    cdef Py_ssize_t i
    for i in range(shape.size):
        z = inside_or(shape, i, target(shape, move, i) - top, -INFINITY)
        guess = less(threshold, z) if shape.is_long else positive(point[i])
        add(shape, &masses, only(guess, z))
        counts = counted(counts, guess)
        point[i] = z
    if shape.is_long or unlikely(not any_lane(positive(move.hint.support))):
        move.hint.support = total_count(shape, counts)
    cdef Shaved shaved = shave(shape, point, total(shape, masses), move.hint.support, radius)
    move.hint[0] = Hint(support=shaved.count, threshold=shaved.threshold)
    return shaved.mass


cdef inline vec onto_simplex_afresh(Shape shape, Move move, vec radius, vec* point) noexcept nogil:
    """Start from the threshold of a few of the largest entries. Returns the new point's sum,
    which is NaN if an entry is.

    When the support is small that is the answer already, after two passes without a branch.
    """
    cdef vec podium[PODIUM]
    cdef Running masses = empty_sum()
    cdef bits near, counts = as_bits(splat(0))
    cdef vec z
    cdef Py_ssize_t i
    cdef int k
    for k in range(PODIUM):
        podium[k] = splat(-INFINITY)
    for i in range(shape.size):
        if not shape.packed:  # these may be a user's rows, far from the cache
            prefetch(&point[i])
            prefetch(&move.direction[i] + 2048 // sizeof(vec))
        z = inside_or(shape, i, target(shape, move, i), -INFINITY)
        for k in range(PODIUM):
            podium[k], z = maximum(z, podium[k]), minimum(podium[k], z)

    cdef vec top = fold_lanes(shape, maximum, podium[0])  # near zero, differences keep their digits
    cdef Shape few = shape
    few.size, few.is_long = PODIUM, False
    for k in range(PODIUM):
        podium[k] -= top
        near = at_most(-radius, podium[k])
        add(few, &masses, only(near, podium[k]))
        counts = counted(counts, near)
    cdef vec mass = total(few, masses)
    cdef vec cut = shave(few, podium, mass, total_count(few, counts), radius).threshold

    masses, counts = empty_sum(), as_bits(splat(0))
    for i in range(shape.size):
        point[i] = z = inside(shape, i, maximum(splat(0), target(shape, move, i) - top - cut))
        add(shape, &masses, z)
        counts = counted(counts, positive(z))
    mass = total(shape, masses)
    if not any_lane(less(radius * (1 + 4 * DBL_EPSILON), mass)):
        return mass
    return shave(shape, point, maximum(mass, radius), total_count(shape, counts), radius).mass


cdef inline vec onto_simplex(Shape shape, Move move, vec radius, vec* point) noexcept nogil:
    """Returns the sum of the point, which is the radius up to rounding."""
    cdef bint is_few = shape.packed and shape.size <= FEW
    if not (is_few or move.hint):
        return onto_simplex_afresh(shape, move, radius, point)
    cdef Running tops = starting_at(-INFINITY)
    cdef vec threshold, top = splat(0)
    cdef Py_ssize_t i
    if not move.centred:
        for i in range(shape.size):
            feed(shape, &tops, maximum, inside_or(shape, i, target(shape, move, i), -INFINITY))
        top = fold(shape, tops, maximum)
    if not is_few:
        return onto_simplex_nearby(shape, move, top, radius, point)
    for i in range(shape.size):
        point[i] = target(shape, move, i) - top
    threshold = threshold_of_few(point, shape.size, radius)
    for i in range(shape.size):
        point[i] = positive_part(point[i] - threshold)
    return radius


cdef inline vec scale_for_ball(vec unit, vec square, vec radius) noexcept nogil:
    # radius / norm, in a form whose root and quotient need not wait for each other
    return minimum(root(square) * (radius / square), unit)


cdef inline bits is_extreme(vec square, vec scale) noexcept nogil:
    return unsafe_square(square) | less(scale, splat(1e-100))


cdef inline vec scale_into_ball(Shape shape, vec* point, vec square, vec radius) noexcept nogil:
    """The scale that projects a point, given its squared norm."""
    cdef vec scale = scale_for_ball(splat(1), square, radius)
    cdef bits extreme = is_extreme(square, scale)
    if unlikely(any_lane(extreme)):
        return settle_in_ball(shape, splat(1), radius, point, extreme, scale)
    return scale


cdef inline vec settle_in_ball(
    Shape shape, vec unit, vec radius, vec* point, bits extreme, vec other_scale
) noexcept nogil:
    """Project unit * point where `extreme`, in the array itself and at any magnitude."""
    cdef vec tame = unit_for(largest_magnitude(shape, point))
    cdef vec tame_norm = root(square_norm(shape, point, tame))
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
    cdef Move move = move_to(spare, largest_magnitude(shape, spare))
    cdef vec mass = onto_simplex(shape, move, radius, spare)
    cdef vec correction = ratio(radius, mass) + (move.offset - move.offset)  # NaN on overflow
    for i in range(shape.size):
        point[i] = choose(outside, with_sign(correction * spare[i], point[i]), point[i])
    return splat(1)


cdef inline vec clip(Shape shape, const Domain* box, Py_ssize_t i, vec v) noexcept nogil:
    return minimum(
        shared_entry(shape, box.upper, i), maximum(shared_entry(shape, box.lower, i), v)
    )


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* spare
) noexcept nogil:
    cdef Running squares = empty_sum()
    cdef vec mass, radius = splat(domain.radius)
    cdef Py_ssize_t i
    if domain.kind == SIMPLEX:
        mass = onto_simplex(shape, move, radius, point)
        return splat(1) if move.centred and move.hint else ratio(radius, mass)
    move.offset = splat(0)
    if domain.kind == BALL:
        for i in range(shape.size):
            point[i] = target(shape, move, i)
            add(shape, &squares, point[i] * point[i])
        return scale_into_ball(shape, point, total(shape, squares), radius)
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


cdef inline bint is_projectable(const Domain* domain, Extent row) noexcept nogil:
    """Entries are finite, except that a simplex takes -inf in all but one."""
    return not (
        any_lane(~equal(row.square, row.square))
        or any_not_finite(row.greatest)
        or domain.kind != SIMPLEX and any_not_finite(row.least)
    )


cdef inline Py_ssize_t project_each(
    Shape shape, const Domain* domain, const double* x, double* out, Py_ssize_t rows, vec* scratch
) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    cdef Py_ssize_t i, first = 0, dim = shape.dim
    cdef bint in_place
    cdef vec* point
    cdef int lane, problems
    cdef Row row
    cdef Extent extent
    cdef vec scale, top
    while first < rows:
        problems = min(<Py_ssize_t>LANES, rows - first) if shape.packed else 1
        for lane in range(LANES):
            offsets[lane] = min(lane, problems - 1) * dim
        row = read_row(shape, x + first * dim, offsets, scratch + 3 * shape.size)
        if shape.packed:  # the next rows, and the place of these
            for i in range(0, LANES * dim, 8):
                prefetch(x + (first + LANES) * dim + i)
                prefetch(out + first * dim + i)
        top = splat(0)
        if shape.packed or domain.kind != SIMPLEX:  # a wide simplex finds bad entries by itself
            extent = extent_of(shape, row)
            top = extent.greatest
            if not is_projectable(domain, extent):
                return first
        # A wide point is made where it belongs, if its padding has a later row to spill into.
        # So a lone point is written only once it has proved valid.
        in_place = not shape.packed and (rows - first - 1) * dim >= LANES
        point = <vec*>(out + first * dim) if in_place else scratch
        scale = project(shape, domain, move_to(row, top), point, scratch + shape.size)
        if any_not_finite(scale):
            return first
        if domain.kind == SIMPLEX:  # a correction within rounding is not worth a pass
            scale = choose(at_most(absolute(scale - 1.0), splat(4 * DBL_EPSILON)), splat(1), scale)
        if not in_place:
            write_rows(shape, point, scale, out + first * dim, dim, problems)
        elif any_lane(~equal(scale, splat(1))):
            for i in range(shape.size):
                point[i] *= scale
        first += problems
    return SUCCEEDED


cdef Py_ssize_t project_packed(
    const Domain* domain, const double* x, double* out, Py_ssize_t rows, vec* scratch
) noexcept nogil:
    return project_each(shape_of(domain.dim, packed=True), domain, x, out, rows, scratch)


cdef Py_ssize_t project_wide(
    const Domain* domain, const double* x, double* out, Py_ssize_t rows, vec* scratch
) noexcept nogil:
    return project_each(shape_of(domain.dim, packed=False), domain, x, out, rows, scratch)


cdef Py_ssize_t project_rows(
    const Domain* domain, const double* x, double* out, Py_ssize_t rows
) noexcept nogil:
    """On failure, returns a row at or shortly before the first that cannot be projected."""
    cdef bint packed = domain.kind != CUSTOM and domain.dim <= (32 if rows >= LANES else FEW)
    cdef Shape shape = shape_of(domain.dim, packed)
    cdef void* memory
    cdef vec* scratch = allocate(4 * shape.size, &memory)
    cdef Py_ssize_t outcome
    if not scratch:
        return OUT_OF_MEMORY
    outcome = (project_packed if packed else project_wide)(domain, x, out, rows, scratch)
    free(memory)
    return outcome

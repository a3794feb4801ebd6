# Projection onto the simplex. The answer is max(z - threshold, 0), for the threshold that makes it
# sum to the radius: the largest of (sum of z over S - radius) / size of S, over all sets S.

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

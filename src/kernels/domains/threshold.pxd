# Projection onto the simplex. The answer is max(z - threshold, 0), for the threshold that makes it
# sum to the radius: the largest of (sum of z over S - radius) / size of S, over all sets S.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN

from kernels.domains.geometry cimport Move, target
from kernels.simd.elementary cimport positive, positive_part
from kernels.simd.layout cimport Shape, inside, inside_or
from kernels.simd.reductions cimport (
    Accumulator, add, counted, empty_sum, feed, fold, fold_lanes, plus, starting_at, total,
    total_count,
)
from kernels.simd.vector cimport (
    LANES, any_lane, as_bits, at_most, bits, choose, lane_of, less, maximum, minimum, only,
    prefetch, splat, unlikely, vec,
)

cdef enum:
    TOP_K = 4  # the largest entries that each lane remembers
    FEW = 12  # up to this dimension, packed simplices find their threshold without iterating

cdef struct Thresholded:
    vec threshold, mass

cdef struct Cut:
    # The threshold is at least top + depth. They are kept apart, or a large top would round it.
    vec top, depth
    bint is_final  # it is the threshold itself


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


cdef inline Thresholded michelot(
    Shape shape, vec* z, vec mass, vec count, vec radius
) noexcept nogil:
    """Michelot's iteration, in place, from the sum and size of any set. max(z) is at least 0.

    It is Newton's method on a convex function: each pass at least halves the excess or the
    support, so rounding limits the passes to about log2(dim) + 27. Two or three are usual.
    """
    cdef vec cut = maximum((mass - radius) / count, -radius)
    cdef vec threshold = cut, previous_count = splat(INFINITY)
    cdef Accumulator masses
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
    return Thresholded(threshold=threshold, mass=mass)


cdef inline vec onto_simplex_nearby(
    Shape shape, Move move, vec top, vec radius, vec* point
) noexcept nogil:
    """Start from the entries above the last threshold. Returns the new point's sum."""
    cdef Accumulator masses = empty_sum()
    cdef bits guess, counts = as_bits(splat(0))
    cdef vec z, threshold = move.hint[0]
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] = z = inside_or(shape, i, target(shape, move, i) - top, -INFINITY)
        guess = less(threshold, z)
        add(shape, &masses, only(guess, z))
        counts = counted(counts, guess)
    cdef vec mass = total(shape, masses), count = total_count(shape, counts)
    cdef Thresholded found = michelot(shape, point, mass, count, radius)
    move.hint[0] = found.threshold
    return found.mass


cdef inline vec threshold_of_largest(Shape shape, const vec* z, vec radius) noexcept nogil:
    """An entry is in the support if at most the radius lies above it. That takes no branch, so
    the processor can go on to the next row meanwhile."""
    cdef bits inner, counts = as_bits(splat(0))
    cdef vec above, part, mass = splat(-0.0)
    cdef int i, j, lane
    if shape.packed:
        return threshold_of_few(z, TOP_K, radius)
    for i in range(TOP_K - 1):  # the last place only shows whether the others were enough
        above = splat(-0.0)
        for j in range(TOP_K - 1):
            part = splat(-0.0)
            for lane in range(LANES):
                part += positive_part(lane_of(z[j], lane) - z[i])
            above += part
        inner = at_most(above, radius)
        mass, counts = mass + only(inner, z[i]), counted(counts, inner)
    return (fold_lanes(shape, plus, mass) - radius) / total_count(shape, counts)


cdef inline Cut cut_by_largest(Shape shape, Move move, vec radius) noexcept nogil:
    """The threshold of a few of the largest entries. Its depth is NaN if any entry is.

    When the support is small that is the answer already, after one pass without a branch.
    """
    cdef vec largest[TOP_K]
    cdef bits ordered = ~as_bits(splat(0))
    cdef vec z
    cdef Py_ssize_t i
    cdef int k
    for k in range(TOP_K):
        largest[k] = splat(-INFINITY)
    for i in range(shape.size):
        if not shape.packed:  # this may be a user's row, far from the cache
            prefetch(&move.direction[i] + 2048 // sizeof(vec))
        z = inside_or(shape, i, target(shape, move, i), -INFINITY)
        ordered &= less(z, splat(INFINITY))
        for k in range(TOP_K):
            largest[k], z = maximum(z, largest[k]), minimum(largest[k], z)

    cdef Cut cut
    cut.top = fold_lanes(shape, maximum, largest[0])
    for k in range(TOP_K):
        largest[k] = maximum(largest[k] - cut.top, -2.0 * radius)
    cut.depth = threshold_of_largest(shape, largest, radius) + 0.0 * cut.top
    if unlikely(any_lane(~ordered)):
        cut.depth = choose(ordered, cut.depth, splat(NAN))
    cut.is_final = not any_lane(~at_most(largest[TOP_K - 1], cut.depth))
    return cut


cdef inline vec above_cut(vec z, Cut cut) noexcept nogil:
    return maximum(splat(0), z - cut.top - cut.depth)


cdef inline vec michelot_from(
    Shape shape, Move move, Cut cut, vec radius, vec* point
) noexcept nogil:
    """Returns the new point's sum."""
    cdef Accumulator masses = empty_sum()
    cdef bits counts = as_bits(splat(0))
    cdef vec z
    cdef Py_ssize_t i
    for i in range(shape.size):
        point[i] = z = inside(shape, i, above_cut(target(shape, move, i), cut))
        add(shape, &masses, z)
        counts = counted(counts, positive(z))
    cdef vec mass = total(shape, masses)
    if not any_lane(less(radius * (1 + 4 * DBL_EPSILON), mass)):
        return mass
    return michelot(shape, point, maximum(mass, radius), total_count(shape, counts), radius).mass


cdef inline vec onto_simplex(Shape shape, Move move, vec radius, vec* point) noexcept nogil:
    """Returns the sum of the point, which is the radius up to rounding."""
    cdef bint is_few = shape.packed and shape.size <= FEW
    if not (is_few or move.hint):
        return michelot_from(shape, move, cut_by_largest(shape, move, radius), radius, point)
    cdef Accumulator tops = starting_at(-INFINITY)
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

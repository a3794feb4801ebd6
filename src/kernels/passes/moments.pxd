# Accumulator moments of features, and standardizing by them. Lanes hold the features of one row.
#
# One wild value would swamp a variance, and so mute its feature. It is clipped as it enters. The
# first values have nothing to be judged by, so they are reviewed in the light of later ones.

from libc.float cimport DBL_MAX

from abi.moments cimport FAR, Moments, Scaling, believed_distance
from kernels.simd.elementary cimport absolute, positive, positive_part, ratio
from kernels.simd.layout cimport Row, Shape, entry, inside, shape_of
from kernels.simd.reductions cimport Accumulator, add, empty_sum, feed, fold, starting_at, total
from kernels.simd.vector cimport (
    LANES, any_lane, bits, choose, equal, gather, lane_numbers, lane_of, less, maximum, minimum,
    only, out_of_line, root, splat, unlikely, vec,
)

cdef enum:
    FIRST_REVIEW = 8
    LAST_REVIEW = 256  # after that, a new scale would undo too much learning

cdef struct Seen:
    # As in `Moments`.
    vec count, largest, mean, scatter

cdef struct Affine:
    # A value x is standardized as (x - offset) / size, or as 0 if the size is 0.
    vec offset, size


cdef inline void locate(const int* columns, Py_ssize_t count, Py_ssize_t* offsets) noexcept nogil:
    """Where each lane's moments lie. Lanes beyond `count` repeat the last column."""
    cdef int lane
    for lane in range(LANES):
        offsets[lane] = columns[min(lane, count - 1)] * (sizeof(Moments) // sizeof(double))


cdef inline Seen seen_of(
    const Moments* moments, const int* columns, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    locate(columns, count, offsets)
    return Seen(
        count=gather(&moments.count, offsets), largest=gather(&moments.largest, offsets),
        mean=gather(&moments.mean, offsets), scatter=gather(&moments.scatter, offsets),
    )


cdef inline double spread_of(const Moments* seen) noexcept nogil:
    """The standard deviation, in units of the largest value."""
    return lane_of(root(splat(seen.scatter / seen.count)), 0)


cdef inline double leeway(const Moments* seen, double x, bint is_target) noexcept nogil:
    """By what factor a far value may pass the farthest so far.

    Far values that keep coming are a heavy tail or a new regime, and the more so the commoner they
    are. In a feature, one that merely repeats is a code for "missing", or the same row again,
    unless the feature varies in no other way.
    """
    cdef double far = seen.farthest / seen.largest if seen.largest else 0
    cdef bint varies_otherwise = not seen.flat or seen.scatter > 1.5 * seen.clipped * far * far
    if x == seen.outlier and not is_target:
        return 1 if varies_otherwise or seen.clipped < 3 else DBL_MAX
    return 1.1 + 200 * max(seen.clipped - 2, 0) / seen.count


cdef inline double tamed(Moments* seen, double x, bint is_target) noexcept nogil:
    """A far value as it enters the moments."""
    cdef double centre = seen.mean * seen.largest, distance = max(x - centre, centre - x)
    cdef bint flat = seen.scatter <= 1e-26
    cdef double spread = max(seen.mean, -seen.mean) if flat else spread_of(seen)
    cdef double limit = max(
        believed_distance(seen, spread), leeway(seen, x, is_target) * seen.farthest
    )
    if seen.count > 1 and 0 < limit < distance:
        seen.flat = seen.flat or flat
        seen.clipped, seen.outlier, distance = seen.clipped + 1, x, limit
        x = centre + limit if x > centre else centre - limit
    seen.farthest = min(max(seen.farthest, distance), DBL_MAX)
    return x


cdef inline void review(Moments* seen, double x) noexcept nogil:
    """Whenever the count has doubled, go by the later half alone if it is far more compact."""
    cdef int count = <int>seen.count
    seen.low, seen.high = min(seen.low, x), max(seen.high, x)
    if count & (count - 1):
        return
    cdef double middle = 0.5 * seen.low + 0.5 * seen.high, radius = 0.5 * seen.high - 0.5 * seen.low
    cdef double extent = radius if radius else max(middle, -middle)
    if count >= FIRST_REVIEW and 0 < 8 * extent < spread_of(seen) * seen.largest:
        seen.largest, seen.farthest = max(seen.high, -seen.low), 0
        seen.mean = middle / seen.largest
        seen.scatter = count * (radius / seen.largest) * (radius / seen.largest)
    seen.low, seen.high = DBL_MAX, -DBL_MAX


cdef inline vec with_far_lanes_tamed(
    Moments* moments, const int* columns, vec x, bits far
) noexcept nogil:
    cdef double value
    cdef int lane
    for lane in range(LANES):
        if lane_of(only(far, splat(1)), lane):
            value = tamed(&moments[columns[lane]], lane_of(x, lane), columns[lane] == 0)
            x = choose(equal(lane_numbers(), splat(lane)), splat(value), x)
    return x


cdef inline void rescale_to_hold(Seen* seen, vec x) noexcept nogil:
    cdef vec shrink, largest = maximum(seen.largest, absolute(x))
    if unlikely(any_lane(less(seen.largest, largest))):
        shrink = ratio(seen.largest, largest)
        seen.mean, seen.scatter = seen.mean * shrink, seen.scatter * (shrink * shrink)
        seen.largest = largest


cdef inline void add_to_moments(
    Moments* moments, const int* columns, const double* values, Py_ssize_t count
) noexcept nogil:
    """Welford's update, for columns that differ."""
    cdef Shape shape = shape_of(count, packed=False)
    cdef vec x, deviation, share
    cdef bits far
    cdef Moments* own
    cdef Seen seen, before
    cdef Py_ssize_t i
    cdef int lane
    for i in range(shape.size):
        x = entry(shape, <Row>values, i)
        seen = before = seen_of(moments, columns + i * LANES, count - i * LANES)
        rescale_to_hold(&seen, x)
        deviation = inside(shape, i, ratio(x, seen.largest) - seen.mean)
        far = less(FAR * FAR * seen.scatter, seen.count * deviation * deviation)
        if unlikely(any_lane(far)):
            seen = before
            x = out_of_line(with_far_lanes_tamed, moments, columns + i * LANES, x, far)
            rescale_to_hold(&seen, x)
            deviation = ratio(x, seen.largest) - seen.mean
        share = splat(1) / (seen.count + 1.0)
        seen.mean += deviation * share
        seen.scatter += deviation * deviation * (1.0 - share)
        for lane in range(LANES):
            if i * LANES + lane < count:
                own = &moments[columns[i * LANES + lane]]
                own.count, own.largest = own.count + 1, lane_of(seen.largest, lane)
                own.mean, own.scatter = lane_of(seen.mean, lane), lane_of(seen.scatter, lane)
                if unlikely(own.count <= LAST_REVIEW):
                    out_of_line(review, own, lane_of(x, lane))


cdef inline vec gap_to_zero(
    Scaling scaling, const int* columns, Py_ssize_t count, Seen seen, vec variance
) noexcept nogil:
    """The mean, clipped as a rare zero would be. Zeros count in full from a twentieth of rows."""
    cdef Py_ssize_t offsets[LANES]
    locate(columns, count, offsets)
    cdef vec farthest = gather(&scaling.moments.farthest, offsets)
    cdef vec share = 20.0 * ratio(scaling.rounds - seen.count - 1.0, splat(scaling.rounds))
    cdef vec limit = maximum(FAR * root(variance), ratio(farthest, seen.largest))
    limit = maximum(limit, positive_part(share) * share * absolute(seen.mean))
    return maximum(minimum(seen.mean, limit), -limit)


cdef inline Affine affine_of(Scaling scaling, const int* columns, Py_ssize_t count) noexcept nogil:
    """Centring sets in as the share of non-zeros goes from a half to three quarters."""
    cdef Seen seen = seen_of(scaling.moments, columns, count)
    cdef vec variance = ratio(seen.scatter, seen.count), mean_square = seen.mean * seen.mean
    cdef vec density = ratio(seen.count, splat(scaling.rounds)), gap = seen.mean
    cdef vec centring = minimum(positive_part(4.0 * density - 2.0), splat(scaling.centred))
    cdef bits far = less(FAR * FAR * variance, mean_square) & less(splat(1e-26), variance)
    far &= positive(centring) & less(seen.count, splat(scaling.rounds))
    if unlikely(any_lane(far)):
        gap = choose(far, out_of_line(gap_to_zero, scaling, columns, count, seen, variance), gap)
    cdef vec with_zeros = density * (variance + (1.0 - density) * gap * gap)
    cdef vec square = (1.0 - centring) * (variance + mean_square) + centring * with_zeros
    return Affine(
        offset=seen.largest * (centring * (seen.mean - (1.0 - density) * gap)),
        size=only(less(splat(1e-26), square), seen.largest * root(square)),  # or rounding varies
    )


cdef inline double standardize(
    Scaling scaling, const int* columns, double* values, Py_ssize_t count, double limit,
    double* largest,
) noexcept nogil:
    """In place, and within the limit; `values` is padded. Returns the sum of the squares."""
    cdef Shape shape = shape_of(count, packed=False)
    cdef Accumulator squares = empty_sum(), magnitudes = starting_at(0)
    cdef Affine affine
    cdef vec z
    cdef Py_ssize_t i
    for i in range(shape.size):
        affine = affine_of(scaling, columns + i * LANES, count - i * LANES)
        z = 2.0 * ratio(0.5 * entry(shape, <Row>values, i) - 0.5 * affine.offset, affine.size)
        (<vec*>values)[i] = z = inside(shape, i, maximum(minimum(z, splat(limit)), splat(-limit)))
        add(shape, &squares, z * z)
        feed(shape, &magnitudes, maximum, absolute(z))
    largest[0] = lane_of(fold(shape, magnitudes, maximum), 0)
    return lane_of(total(shape, squares), 0)


cdef inline void write_affines(
    Scaling scaling, const int* columns, Py_ssize_t count, double* offsets, double* sizes
) noexcept nogil:
    """The outputs are padded."""
    cdef Affine affine
    cdef Py_ssize_t i
    for i in range((count + LANES - 1) // LANES):
        affine = affine_of(scaling, columns + i * LANES, count - i * LANES)
        (<vec*>offsets)[i], (<vec*>sizes)[i] = affine.offset, affine.size

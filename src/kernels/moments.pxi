# Running moments of features, and standardizing by them. Lanes hold the features of one row.

cdef struct Seen:
    # As in `Moments`.
    vec count, largest, mean, scatter

cdef struct Affine:
    # A value x is standardized as (x - offset) / size, or as 0 if the size is 0.
    vec offset, size


cdef inline Seen seen_of(
    const Moments* moments, const int* columns, Py_ssize_t count
) noexcept nogil:
    """Lanes beyond `count` repeat the last column."""
    cdef Py_ssize_t offsets[LANES]
    cdef int lane
    for lane in range(LANES):
        offsets[lane] = columns[min(lane, count - 1)] * (sizeof(Moments) // sizeof(double))
    return Seen(
        count=gather(&moments.count, offsets), largest=gather(&moments.largest, offsets),
        mean=gather(&moments.mean, offsets), scatter=gather(&moments.scatter, offsets),
    )


cdef void observe(
    Moments* moments, const int* columns, const double* values, Py_ssize_t count
) noexcept nogil:
    """Welford's update, for columns that differ."""
    cdef Shape shape = shape_of(count, packed=False)
    cdef vec x, largest, shrink, deviation, share
    cdef Moments* own
    cdef Seen seen
    cdef Py_ssize_t i
    cdef int lane
    for i in range(shape.size):
        x = entry(shape, <Row>values, i)
        seen = seen_of(moments, columns + i * LANES, count - i * LANES)
        largest = maximum(seen.largest, absolute(x))
        if unlikely(any_lane(less(seen.largest, largest))):
            shrink = ratio(seen.largest, largest)
            seen.mean, seen.scatter = seen.mean * shrink, seen.scatter * (shrink * shrink)
        deviation, share = ratio(x, largest) - seen.mean, splat(1) / (seen.count + 1.0)
        seen.mean += deviation * share
        seen.scatter += deviation * deviation * (1.0 - share)
        for lane in range(LANES):
            if i * LANES + lane < count:
                own = &moments[columns[i * LANES + lane]]
                own.count, own.largest = own.count + 1, lane_of(largest, lane)
                own.mean, own.scatter = lane_of(seen.mean, lane), lane_of(seen.scatter, lane)


cdef inline Affine affine_of(Seen seen, Scaling scaling) noexcept nogil:
    """Centring sets in as the share of non-zeros goes from a half to three quarters."""
    cdef vec variance = ratio(seen.scatter, seen.count), mean_square = seen.mean * seen.mean
    cdef vec density = ratio(seen.count, splat(scaling.rounds))
    cdef vec centring = minimum(positive_part(4.0 * density - 2.0), splat(scaling.centred))
    cdef vec with_zeros = density * (variance + (1.0 - density) * mean_square)
    cdef vec square = (1.0 - centring) * (variance + mean_square) + centring * with_zeros
    return Affine(
        offset=seen.largest * (centring * density * seen.mean),
        size=only(less(splat(1e-26), square), seen.largest * root(square)),  # or rounding varies
    )


cdef double standardize(
    Scaling scaling, const int* columns, double* values, Py_ssize_t count, double limit
) noexcept nogil:
    """In place, and within the limit; `values` is padded. Returns the sum of the squares."""
    cdef Shape shape = shape_of(count, packed=False)
    cdef Running squares = empty_sum()
    cdef Seen seen
    cdef Affine affine
    cdef vec z
    cdef Py_ssize_t i
    for i in range(shape.size):
        seen = seen_of(scaling.moments, columns + i * LANES, count - i * LANES)
        affine = affine_of(seen, scaling)
        z = 2.0 * ratio(0.5 * entry(shape, <Row>values, i) - 0.5 * affine.offset, affine.size)
        (<vec*>values)[i] = z = inside(shape, i, maximum(minimum(z, splat(limit)), splat(-limit)))
        add(shape, &squares, z * z)
    return lane_of(total(shape, squares), 0)


cdef void write_affines(
    Scaling scaling, int first, Py_ssize_t count, double* offsets, double* sizes
) noexcept nogil:
    """Of so many columns from the first on. The outputs are padded."""
    cdef int columns[LANES]
    cdef Affine affine
    cdef Py_ssize_t i
    cdef int lane
    for i in range((count + LANES - 1) // LANES):
        for lane in range(LANES):
            columns[lane] = first + min(i * LANES + lane, count - 1)
        affine = affine_of(seen_of(scaling.moments, columns, LANES), scaling)
        (<vec*>offsets)[i], (<vec*>sizes)[i] = affine.offset, affine.size

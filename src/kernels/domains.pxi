# Projections. Each writes an array `point` and returns a `scale`; their product is the answer.
# That lets a ball shrink its point without another pass.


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
        row = read_row(shape, x + first * dim, offsets, scratch + 2 * shape.size)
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
    cdef vec* scratch = allocate(3 * shape.size, &memory)
    cdef Py_ssize_t outcome
    if not scratch:
        return OUT_OF_MEMORY
    outcome = (project_packed if packed else project_wide)(domain, x, out, rows, scratch)
    free(memory)
    return outcome

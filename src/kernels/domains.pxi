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


cdef void onto_l1_ball(Shape shape, vec radius, vec* point, vec* spare, vec* hint) noexcept nogil:
    """Project the magnitudes onto the simplex, and give them back their signs."""
    cdef Running magnitudes = empty_sum(), largest = starting_at(0)
    cdef Py_ssize_t i
    for i in range(shape.size):
        spare[i] = absolute(point[i])
        add(shape, &magnitudes, spare[i])
        feed(shape, &largest, maximum, spare[i])
    cdef bits outside = less(radius, total(shape, magnitudes))
    if not any_lane(outside):
        return
    cdef Move move = move_to(spare, fold(shape, largest, maximum))
    move.hint = hint
    cdef vec mass = onto_simplex(shape, move, radius, spare)
    cdef vec correction = ratio(radius, mass) + (move.offset - move.offset)  # NaN on overflow
    for i in range(shape.size):
        point[i] = choose(outside, with_sign(correction * spare[i], point[i]), point[i])


cdef inline vec clip(Shape shape, const Domain* box, Py_ssize_t i, vec v) noexcept nogil:
    return minimum(
        shared_entry(shape, box.upper, i), maximum(shared_entry(shape, box.lower, i), v)
    )


cdef inline vec project(
    Shape shape, const Domain* domain, Move move, vec* point, vec* spare
) noexcept nogil:
    cdef Running squares = empty_sum()
    cdef vec mass, hint, radius = splat(domain.radius)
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
        # The call gets a copy: an address in the pack would keep all of that out of registers.
        hint = move.hint[0] if move.hint else splat(0)
        onto_l1_ball(shape, radius, point, spare, &hint if move.hint else NULL)
        if move.hint:
            move.hint[0] = hint
    if domain.kind == CUSTOM:
        domain.project(domain.context, <double*>point)
    return splat(1)

# Minimizing a linear loss G . w over a built-in domain: the point that FTL plays, and the best one
# in hindsight. On an open side the point and the loss are infinite.


cdef inline vec best_corner(
    Shape shape, const Domain* domain, Row sums, Py_ssize_t i
) noexcept nogil:
    cdef vec g = entry(shape, sums, i)
    cdef vec far = only(~equal(g, splat(0)), g * -INFINITY)
    return clip(shape, domain, i, far) if domain.kind == BOX else far


cdef inline vec steepest_vertex(Shape shape, const Domain* domain, Row sums) noexcept nogil:
    """The least loss on the unit simplex or L1 ball."""
    if domain.kind == SIMPLEX:
        return extent_of(shape, sums).least
    return 0.0 - largest_magnitude(shape, sums)


cdef inline vec least_linear_loss(Shape shape, const Domain* domain, Row sums) noexcept nogil:
    cdef Running products = empty_sum()
    cdef Py_ssize_t i
    if domain.kind == BALL:
        return 0.0 - domain.radius * careful_norm(shape, sums)
    if domain.kind in (SIMPLEX, L1_BALL):
        return domain.radius * steepest_vertex(shape, domain, sums)
    for i in range(shape.size):
        add(shape, &products, entry(shape, sums, i) * best_corner(shape, domain, sums, i))
    return 0.0 + total(shape, products)


cdef inline vec share_among_best(
    Shape shape, const Domain* domain, Row sums, const vec* residues, vec* point, vec* spare
) noexcept nogil:
    """Mark the coordinates whose vertex has the least loss, and return how many there are."""
    cdef Running least = starting_at(INFINITY), counts = empty_sum()
    cdef vec g, excess, best = steepest_vertex(shape, domain, sums), sign = splat(1)
    cdef Py_ssize_t i
    for i in range(shape.size):
        g = entry(shape, sums, i)
        if domain.kind == L1_BALL:
            sign = only(~equal(g, splat(0)), with_sign(splat(1), -g))
        excess = (sign * g - best) + sign * (residues[i] if residues else splat(0))
        point[i], spare[i] = sign, inside_or(shape, i, excess, INFINITY)
        feed(shape, &least, minimum, spare[i])
    best = fold(shape, least, minimum)
    for i in range(shape.size):
        point[i] = only(equal(spare[i], best), point[i])
        add(shape, &counts, absolute(point[i]))
    return total(shape, counts)


cdef inline vec linear_leader(
    Shape shape, const Domain* domain, Row sums, const vec* residues, vec* point, vec* spare
) noexcept nogil:
    """Of the best points for G = sums + residues, write that of least norm. Returns its scale."""
    cdef vec unit, radius = splat(domain.radius)
    cdef Py_ssize_t i
    if domain.kind in (SIMPLEX, L1_BALL):
        return ratio(radius, share_among_best(shape, domain, sums, residues, point, spare))
    if domain.kind == BALL:
        unit = unit_for(largest_magnitude(shape, sums))
        for i in range(shape.size):
            point[i] = 0.0 - unit * entry(shape, sums, i)
        return ratio(radius, root(dot(shape, point, point)))
    for i in range(shape.size):
        point[i] = best_corner(shape, domain, sums, i)
    return splat(1)


cdef Py_ssize_t minimize_rows(
    const Domain* domain, const double* sums, Py_ssize_t rows, double* losses, double* points
) noexcept nogil:
    """`points` may be NULL. A loss is NaN if its row is not finite."""
    cdef Shape shape = shape_of(domain.dim, packed=False)
    cdef void* memory
    cdef vec* point = allocate(2 * shape.size, &memory)
    cdef vec scale, loss
    cdef Py_ssize_t t
    cdef Row row
    if not point:
        return OUT_OF_MEMORY
    for t in range(rows):
        row = <Row>(sums + t * shape.dim)
        loss = least_linear_loss(shape, domain, row) + square_norm(shape, row, splat(0))
        losses[t] = lane_of(loss, 0)
        if points:
            scale = linear_leader(shape, domain, row, NULL, point, point + shape.size)
            write_rows(shape, point, scale, points + t * shape.dim, 0, 1)
    free(memory)
    return SUCCEEDED

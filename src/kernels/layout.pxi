# The two ways to fill lanes, and reductions that work in both.
#
#   wide:    lanes hold neighbouring coordinates of one problem, and its scalars fill every lane
#   packed:  lanes hold the same coordinate of LANES independent problems
#
# Either way a point is an array of vectors and a scalar is one vector, so each formula is
# written once. Kernels are inlined under a Shape whose flags are constants, and the compiler
# drops the branches of the other layout.

cdef struct Shape:
    bint packed
    int chains  # independent accumulators in a reduction: 1, 2 or 4
    Py_ssize_t dim
    Py_ssize_t size  # vectors in a point
    bits tail  # wide only: the lanes of the last vector that are coordinates

cdef struct Row:
    # A read-only point. A user's row is not padded, so its last vector is kept apart.
    const vec* body
    vec last

cdef struct Running:
    # A reduction under way. Terms go to the accumulators in turn, so none waits for the last.
    vec a, b, c, d

cdef struct Summary:
    # What one pass over a row finds. The compiler drops the parts that a rule does not use.
    vec product  # with a point
    vec square  # the squared norm; NaN if any entry is
    vec least, greatest

cdef double[8] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7]


cdef inline vec lane_numbers() noexcept nogil:
    return (<vec*>LANE_NUMBERS)[0]


cdef inline Shape shape_of(Py_ssize_t dim, bint packed) noexcept nogil:
    cdef Shape shape
    shape.packed, shape.chains, shape.dim = packed, 2, dim
    shape.size = dim if packed else (dim + LANES - 1) // LANES
    shape.tail = less(lane_numbers(), splat(dim - (shape.size - 1) * LANES))
    return shape


cdef inline bint is_whole(Shape shape, Py_ssize_t i) noexcept nogil:
    return shape.packed or likely(i + 1 != shape.size)


cdef inline vec inside(Shape shape, Py_ssize_t i, vec v) noexcept nogil:
    """Vector i of a point, with zeros in the lanes that are only padding."""
    return v if is_whole(shape, i) else only(shape.tail, v)


cdef inline vec inside_or(Shape shape, Py_ssize_t i, vec v, double filler) noexcept nogil:
    return v if is_whole(shape, i) else choose(shape.tail, v, splat(filler))


cdef inline vec coordinates(Shape shape, Py_ssize_t i) noexcept nogil:
    """The index of the coordinate in each lane of vector i."""
    return splat(i) if shape.packed else lane_numbers() + <double>(i * LANES)


cdef inline vec shared_entry(Shape shape, const double* values, Py_ssize_t i) noexcept nogil:
    """Vector i of a padded array that all problems have in common."""
    return splat(values[i]) if shape.packed else (<const vec*>values)[i]


cdef inline vec entry(Shape shape, Row row, Py_ssize_t i) noexcept nogil:
    return row.body[i] if is_whole(shape, i) else row.last


cdef inline Row as_row(Shape shape, const vec* point) noexcept nogil:
    return Row(body=point, last=point[shape.size - 1])


cdef inline Row read_row(
    Shape shape, const double* x, const Py_ssize_t* lane_offsets, vec* staging
) noexcept nogil:
    """One row for each lane, transposed into `staging`. Without offsets all lanes share a row."""
    cdef Py_ssize_t i
    if not shape.packed:
        return Row(body=<const vec*>x, last=load_masked(x + (shape.size - 1) * LANES, shape.tail))
    if lane_offsets:
        for i in range(shape.size):
            staging[i] = gather(x + i, lane_offsets)
    else:
        for i in range(shape.size):
            staging[i] = splat(x[i])
    return as_row(shape, staging)


cdef inline void write_rows(
    Shape shape, const vec* point, vec scale, double* out, Py_ssize_t lane_step, int problems
) noexcept nogil:
    """Write scale * point as one unpadded row for each problem."""
    cdef Py_ssize_t i, last = shape.size - 1
    cdef int lane
    if shape.packed:
        for lane in range(problems):
            for i in range(shape.size):
                out[lane * lane_step + i] = lane_of(scale, lane) * (<double*>&point[i])[lane]
    else:
        for i in range(last):
            (<vec*>out)[i] = scale * point[i]
        for lane in range(LANES):
            if last * LANES + lane < shape.dim:
                out[last * LANES + lane] = lane_of(scale * point[last], lane)


cdef inline vec* allocate(Py_ssize_t vectors, void** to_free) noexcept nogil:
    """Scratch memory on a cache-line boundary, or NULL."""
    to_free[0] = malloc(vectors * sizeof(vec) + 63)
    return <vec*>((<size_t>to_free[0] + 63) & ~<size_t>63)


# Reductions


ctypedef vec (*Combine)(vec, vec) noexcept nogil


cdef inline vec plus(vec a, vec b) noexcept nogil:
    return a + b


cdef inline Running starting_at(double neutral) noexcept nogil:
    return Running(a=splat(neutral), b=splat(neutral), c=splat(neutral), d=splat(neutral))


cdef inline Running empty_sum() noexcept nogil:
    return starting_at(-0.0)  # unlike +0, adding -0 changes nothing, so the compiler may skip it


cdef inline void feed(Shape shape, Running* running, Combine combine, vec term) noexcept nogil:
    cdef vec combined = combine(term, running.a)
    if shape.chains == 1:
        running.a = combined
    elif shape.chains == 2:
        running[0] = Running(a=running.b, b=combined, c=running.c, d=running.d)
    else:
        running[0] = Running(a=running.b, b=running.c, c=running.d, d=combined)


cdef inline vec fold_lanes(Shape shape, Combine combine, vec v) noexcept nogil:
    """Combine the lanes of each problem, and leave the result in all of them."""
    if not shape.packed:
        v = combine(v, exchange(v, 1))
        if LANES > 2:
            v = combine(v, exchange(v, 2))
        if LANES > 4:
            v = combine(v, exchange(v, 4))
    return v


cdef inline vec fold(Shape shape, Running running, Combine combine) noexcept nogil:
    cdef vec v = running.a
    if shape.chains > 1:
        v = combine(v, running.b)
    if shape.chains > 2:
        v = combine(v, combine(running.c, running.d))
    return fold_lanes(shape, combine, v)


cdef inline void add(Shape shape, Running* running, vec term) noexcept nogil:
    feed(shape, running, plus, term)


cdef inline vec total(Shape shape, Running running) noexcept nogil:
    return fold(shape, running, plus)


cdef inline vec dot(Shape shape, const vec* point, Row row) noexcept nogil:
    cdef Running products = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &products, point[i] * entry(shape, row, i))
    return total(shape, products)


cdef inline Summary summarize(Shape shape, Row row, const vec* point, bint ranged) noexcept nogil:
    """Without a point the product is 0. Unless `ranged`, so are the least and greatest entry."""
    cdef Running products = empty_sum(), squares = empty_sum()
    cdef Running least = starting_at(INFINITY), greatest = starting_at(-INFINITY)
    cdef vec x
    cdef Py_ssize_t i
    shape.chains = min(shape.chains, 2)  # the reductions already fill each other's waits
    for i in range(shape.size):
        x = entry(shape, row, i)
        add(shape, &squares, x * x)
        if point:
            add(shape, &products, point[i] * x)
        if ranged:
            feed(shape, &least, minimum, inside_or(shape, i, x, INFINITY))
            feed(shape, &greatest, maximum, inside_or(shape, i, x, -INFINITY))
    return Summary(
        product=total(shape, products),
        square=total(shape, squares),
        least=fold(shape, least, minimum) if ranged else splat(0),
        greatest=fold(shape, greatest, maximum) if ranged else splat(0),
    )


cdef inline bits counted(bits counts, bits mask) noexcept nogil:
    """Add one in the lanes of the mask, which as an integer is -1 there."""
    return counts - mask


cdef inline vec total_count(Shape shape, bits counts) noexcept nogil:
    return fold_lanes(shape, plus, as_vec(counts + as_bits(splat(ROUNDER))) - ROUNDER)


cdef inline vec largest_magnitude(Shape shape, Row row) noexcept nogil:
    cdef Running largest = starting_at(0)
    cdef Py_ssize_t i
    for i in range(shape.size):
        feed(shape, &largest, maximum, absolute(entry(shape, row, i)))
    return fold(shape, largest, maximum)


cdef inline bits unsafe_square(vec square) noexcept nogil:
    """Where a sum of squares may have overflowed, or lost terms to underflow."""
    return ~(less(splat(1e-280), square) & less(square, splat(1e280)))


cdef inline vec unit_for(vec magnitude) noexcept nogil:
    """A power of two that brings a magnitude near 1. Multiplying by it is exact."""
    cdef vec clipped = minimum(maximum(magnitude, splat(1e-307)), splat(1e307))
    return splat(1) / only(as_bits(splat(INFINITY)), clipped)


cdef inline vec square_norm(Shape shape, Row row, vec factor) noexcept nogil:
    """norm(factor * row)^2"""
    cdef Running squares = empty_sum()
    cdef vec scaled
    cdef Py_ssize_t i
    for i in range(shape.size):
        scaled = factor * entry(shape, row, i)
        add(shape, &squares, scaled * scaled)
    return total(shape, squares)


cdef vec careful_norm(Shape shape, Row row) noexcept nogil:
    """The Euclidean norm, for rows whose squares leave the range of a double."""
    cdef vec unit = unit_for(largest_magnitude(shape, row))
    return root(square_norm(shape, row, unit)) / unit

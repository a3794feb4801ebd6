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
    bint is_long  # a reduction has enough terms to repay two accumulators
    bint is_held  # the size is a constant too, and at most SHORT_SIZE
    Py_ssize_t dim
    Py_ssize_t size  # vectors in a point
    bits tail  # wide only: the lanes of the last vector that are coordinates

# A read-only point. A user's row is not padded, so read it through `entry`.
ctypedef const vec* Row

cdef struct Running:
    # A reduction under way. Terms go to the accumulators in turn, so none waits for the last.
    vec a, b

cdef struct Extent:
    # Of a row x. The least and greatest entry are found on a simplex only, and are otherwise 0.
    vec square  # norm(x)^2; NaN if any entry is
    vec least, greatest

cdef struct Products:
    # Of a row x and a point w.
    vec wx
    vec wxx  # on a simplex only
    vec ww  # elsewhere only

cdef struct Checksum:
    # Fletcher's two running sums. The second notices entries that swap places.
    bits first, second

cdef struct Owed:
    # A step along a row that has yet to be taken off a point.
    Row row
    vec step

cdef struct Summary:
    # All that one pass over a row can find. The compiler drops what a rule does not use.
    Extent extent
    Products products


cdef inline Shape shape_of(Py_ssize_t dim, bint packed) noexcept nogil:
    cdef Shape shape
    shape.packed, shape.is_long, shape.is_held, shape.dim = packed, True, False, dim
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


cdef inline vec entry(Shape shape, Row row, Py_ssize_t i) noexcept nogil:
    return row[i] if is_whole(shape, i) else load_masked(<const double*>&row[i], shape.tail)


cdef inline vec shared_entry(Shape shape, const double* values, Py_ssize_t i) noexcept nogil:
    """Vector i of a row that all problems have in common."""
    return splat(values[i]) if shape.packed else entry(shape, <Row>values, i)


cdef inline void transpose(vec* square) noexcept nogil:
    """LANES vectors, by swapping ever larger blocks across the diagonal."""
    cdef bits upper
    cdef vec first, second
    cdef int level, distance, i
    for level in range(3):
        distance = 1 << level
        upper = less(exchange(lane_numbers(), distance), lane_numbers())
        for i in range(LANES if distance < LANES else 0):
            if not i & distance:
                first, second = square[i], square[i + distance]
                square[i] = choose(upper, exchange(second, distance), first)
                square[i + distance] = choose(upper, second, exchange(first, distance))


cdef inline Row read_row(
    Shape shape, const double* x, const Py_ssize_t* lane_offsets, vec* staging
) noexcept nogil:
    """One row for each lane, transposed into `staging`. Without offsets all lanes share a row."""
    cdef vec square[LANES]
    cdef Py_ssize_t i, squares = shape.size // LANES
    cdef int lane
    if not shape.packed:
        return <Row>(x + lane_offsets[0] if lane_offsets else x)
    if not lane_offsets:
        for i in range(shape.size):
            staging[i] = splat(x[i])
        return staging
    for i in range(squares):
        for lane in range(LANES):
            square[lane] = (<Row>(x + lane_offsets[lane]))[i]
        transpose(square)
        for lane in range(LANES):
            staging[i * LANES + lane] = square[lane]
    for i in range(squares * LANES, shape.size):
        staging[i] = gather(x + i, lane_offsets)
    return staging


cdef inline void write_lanes_as_rows(
    const double* point, Py_ssize_t step, vec scale, Py_ssize_t dim, double* out,
    Py_ssize_t lane_step, int problems,
) noexcept nogil:
    """The vectors of the packed point start `step` entries apart."""
    cdef vec square[LANES]
    cdef Py_ssize_t i, squares = dim // LANES if problems == LANES else 0
    cdef int lane
    for i in range(squares):
        for lane in range(LANES):
            square[lane] = scale * (<Row>(point + (i * LANES + lane) * step))[0]
        transpose(square)
        for lane in range(LANES):
            (<vec*>(out + lane * lane_step))[i] = square[lane]
    for i in range(squares * LANES, dim):
        for lane in range(LANES):
            if lane < problems:
                out[lane * lane_step + i] = lane_of(scale, lane) * point[i * step + lane]


cdef void write_packed_rows(
    const vec* point, vec scale, Py_ssize_t dim, double* out, Py_ssize_t lane_step, int problems
) noexcept nogil:
    write_lanes_as_rows(<const double*>point, LANES, scale, dim, out, lane_step, problems)


cdef inline void write_rows(
    Shape shape, const vec* point, vec scale, double* out, Py_ssize_t lane_step, int problems
) noexcept nogil:
    """Write scale * point as one unpadded row for each problem."""
    cdef Py_ssize_t i, last = shape.size - 1
    cdef int lane
    if shape.packed:
        write_packed_rows(point, scale, shape.dim, out, lane_step, problems)
    elif shape.dim >= LANES:
        for i in range(last):
            (<vec*>out)[i] = scale * point[i]
        i = shape.dim - LANES  # the last vector overlaps the one before
        (<vec*>(out + i))[0] = scale * (<const vec*>(<const double*>point + i))[0]
    else:
        for lane in range(shape.dim):
            out[lane] = lane_of(scale, 0) * (<const double*>point)[lane]


cdef inline vec* on_a_line(void* memory) noexcept nogil:
    """The next cache line. A vector that straddles two is slow to read back."""
    return <vec*>((<size_t>memory + 63) & ~<size_t>63)


cdef inline vec* allocate(Py_ssize_t vectors, void** to_free) noexcept nogil:
    """Scratch memory, or NULL."""
    to_free[0] = malloc(vectors * sizeof(vec) + 63)
    return on_a_line(to_free[0])


# Reductions


ctypedef vec (*Combine)(vec, vec) noexcept nogil


cdef inline vec plus(vec a, vec b) noexcept nogil:
    return a + b


cdef inline Running starting_at(double neutral) noexcept nogil:
    return Running(a=splat(neutral), b=splat(neutral))


cdef inline Running empty_sum() noexcept nogil:
    return starting_at(-0.0)  # unlike +0, adding -0 changes nothing, so the compiler may skip it


cdef inline void feed(Shape shape, Running* running, Combine combine, vec term) noexcept nogil:
    cdef vec combined = combine(term, running.a)
    running[0] = Running(a=running.b, b=combined) if shape.is_long else Running(combined, running.b)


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
    return fold_lanes(shape, combine, combine(running.a, running.b) if shape.is_long else running.a)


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


cdef inline vec sum_of(Shape shape, const vec* point) noexcept nogil:
    cdef Running terms = empty_sum()
    cdef Py_ssize_t i
    for i in range(shape.size):
        add(shape, &terms, point[i])
    return total(shape, terms)


cdef inline void check_in(Checksum* checksum, vec x) noexcept nogil:
    checksum.first += as_bits(x) ^ (as_bits(x) >> 31)  # or two changes of sign would cancel
    checksum.second += checksum.first


cdef inline Summary summarize(
    Shape shape, Row row, const vec* point, bint on_simplex, Checksum* checksum
) noexcept nogil:
    return pay_and_summarize(shape, row, <vec*>point, on_simplex, checksum, NULL)


cdef inline void pay(Shape shape, Owed owed, vec* point, Py_ssize_t i) noexcept nogil:
    point[i] -= owed.step * entry(shape, owed.row, i)


cdef inline Summary pay_and_summarize(
    Shape shape, Row row, vec* point, bint on_simplex, Checksum* checksum, const Owed* owed
) noexcept nogil:
    # From +0, each product is fused with the sum before it, however the loop is unrolled.
    cdef Running xx = starting_at(0), wx = starting_at(0), wxx = starting_at(0), ww = starting_at(0)
    cdef Running least = starting_at(INFINITY), greatest = starting_at(-INFINITY)
    cdef Summary summary
    cdef Checksum running_checksum
    cdef vec x, w
    cdef Py_ssize_t i
    if checksum:  # a local stays in registers
        running_checksum = checksum[0]
    for i in range(shape.size):
        x = entry(shape, row, i)
        add(shape, &xx, x * x)
        if not shape.packed:
            prefetch(&row[i] + 4096 // sizeof(vec))  # so that memory works through the other passes
        if checksum:
            check_in(&running_checksum, x)
        if owed:
            pay(shape, owed[0], point, i)
        w = point[i] if point else splat(0)
        add(shape, &wx, w * x)
        if on_simplex:
            add(shape, &wxx, w * x * x)
            feed(shape, &least, minimum, inside_or(shape, i, x, INFINITY))
            feed(shape, &greatest, maximum, inside_or(shape, i, x, -INFINITY))
        else:
            add(shape, &ww, w * w)
    if checksum:
        checksum[0] = running_checksum
    summary.products = Products(wx=total(shape, wx), wxx=total(shape, wxx), ww=total(shape, ww))
    summary.extent = Extent(
        square=total(shape, xx),
        least=fold(shape, least, minimum) if on_simplex else splat(0),
        greatest=fold(shape, greatest, maximum) if on_simplex else splat(0),
    )
    return summary


cdef inline Extent extent_of(Shape shape, Row row) noexcept nogil:
    return summarize(shape, row, NULL, True, NULL).extent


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

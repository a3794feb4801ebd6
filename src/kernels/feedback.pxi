# Rounds in which the learner does not simply play its point and see the gradient there.
#
# Each function returns the loss that is charged, NaN if the round is refused, and makes `round`
# whatever the rule is to learn from. `staging` has room for two points.

cdef enum:
    STRIDE = 32  # weights that a long draw skips at once


cdef inline void write_mean_loss(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, const vec* point, vec scale
) noexcept nogil:
    """In a simulation: the loss that this point has on average."""
    cdef Running products = empty_sum()
    cdef Py_ssize_t i
    if job.means.data:
        for i in range(shape.size):
            add(shape, &products, point[i] * shared_entry(shape, cell(job.means, 0, t), i))
        write_numbers(shape, job.mean_losses, pack, t, scale * total(shape, products))


cdef inline vec face_action(
    Shape shape, const Job* job, LossKind kind, Pack* pack, Py_ssize_t t, vec* action, Round round
) noexcept nogil:
    """The loss of the point in `action`, which is followed by room for another."""
    cdef Extent unused = Extent(splat(0), splat(0), splat(0))
    cdef vec loss = face(
        shape, job, kind, pack, action, splat(1), unused, action + shape.size, NULL, &round
    )
    write_numbers(shape, job.predictions, pack, t, round.prediction)
    write_mean_loss(shape, job, pack, t, action, splat(1))
    write_weights(shape, job, pack, t, pack.point, pack.scale)
    return loss


cdef inline vec first_to_pass(Shape shape, const vec* weights, vec remaining) noexcept nogil:
    """The first index at which the running sum of the weights passes `remaining`.

    If rounding leaves the sum short, it is the last that has any weight.
    """
    cdef Py_ssize_t i, first = 0, ahead = 0
    cdef vec mass, beyond = remaining
    while not shape.packed and ahead + STRIDE < shape.dim and lane_of(beyond, 0) >= 0:
        mass = sum_of(shape_of(STRIDE, packed=False), weights + ahead // LANES)
        if any_lane(positive(mass)):
            first, remaining = ahead, beyond
        beyond -= mass
        ahead += STRIDE
    cdef vec weight, chosen = splat(0), index = splat(first)
    for i in range(first, shape.dim if shape.packed else min(shape.dim, ahead + STRIDE)):
        weight = weights[i] if shape.packed else splat((<const double*>weights)[i])
        chosen = choose(at_most(splat(0), remaining) & positive(weight), index, chosen)
        remaining -= weight
        index += 1.0
    return chosen


cdef Py_ssize_t draw_index(const double* weights, Py_ssize_t dim, double uniform) noexcept nogil:
    cdef Shape shape = shape_of(dim, packed=False)
    return <Py_ssize_t>lane_of(first_to_pass(shape, <const vec*>weights, splat(uniform)), 0)


cdef inline void draw_expert(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, vec* vertex
) noexcept nogil:
    """Write the vertex of the expert that the noise picks. Without noise the caller has drawn
    already, and anything but an index leaves zeros."""
    cdef vec uniform, expert, index = splat(0) if shape.packed else lane_numbers()
    cdef Py_ssize_t i
    if job.noise.data:
        uniform = read_numbers(shape, job.noise, pack, t)
        expert = first_to_pass(shape, pack.point, uniform / pack.scale)
        write_numbers(shape, job.actions, pack, t, expert)
    else:
        expert = read_numbers(shape, job.actions, pack, t)
    for i in range(shape.size):
        vertex[i] = inside(shape, i, only(equal(index, expert), splat(1)))
        index += 1.0 if shape.packed else <double>LANES


# Bandits: an unbiased estimate of the gradient, from the one loss that was seen.


cdef inline vec in_unit_range(const Job* job, vec* loss) noexcept nogil:
    """The loss on a scale from 0 to 1. One that is beyond it by more than rounding becomes NaN."""
    cdef double lowest = job.model.lowest_loss, highest = job.model.highest_loss
    cdef vec share = (loss[0] - lowest) * (1.0 / (highest - lowest))
    loss[0] = choose(at_most(absolute(share - 0.5), splat(0.5 + 1e-9)), loss[0], splat(NAN))
    return positive_part(share)


cdef inline void centre_estimates(
    Shape shape, Pack* pack, vec share, vec probability, vec* vertex, Round* round
) noexcept nogil:
    """Turn the vertex into B + vertex * (share - B) / probability (Zimmert and Seldin 2021).

    Only arms with a weight of at least eta^2 = 16 / t have a baseline B, which limits how far one
    round can raise a weight. B does not depend on the arm drawn, so it adds no bias.
    """
    cdef vec baseline, likely = splat(16.0 / round.t)
    cdef Py_ssize_t i
    for i in range(shape.size):
        baseline = only(at_most(likely, pack.scale * pack.point[i]), pack.baseline)
        vertex[i] = baseline + vertex[i] * ((share - baseline) / probability)
    round.slope = splat(1)


cdef inline vec pull_arm(
    Shape shape, const Job* job, LossKind kind, Pack* pack, Py_ssize_t t, vec* staging, Round* round
) noexcept nogil:
    """The estimate is loss / probability for the arm drawn, and 0 for the others.

    Unless the caller gives it, the probability is the arm's present weight.
    """
    draw_expert(shape, job, pack, t, staging)
    cdef vec loss = face_action(shape, job, kind, pack, t, staging, round[0])
    cdef vec probability, share = in_unit_range(job, &loss)
    if job.draws.data:
        probability = read_numbers(shape, job.draws, pack, t) * sum_of(shape, staging)
    else:
        probability = pack.scale * dot(shape, pack.point, staging)
    round.x, round.offset, round.slope = staging, splat(0), share / probability
    round.spread = round.slope
    if not job.noise.data:
        loss += 0.0 * round.slope  # NaN if it cannot have been drawn
    if any_lane(positive(pack.baseline)):
        centre_estimates(shape, pack, share, probability, staging, round)
    return loss


cdef inline void point_at_random(
    Shape shape, const Domain* domain, Row normals, vec* u
) noexcept nogil:
    """A unit vector, uniform among those along the domain."""
    cdef vec room
    cdef Py_ssize_t i
    for i in range(shape.size):
        u[i] = entry(shape, normals, i)
        if domain.kind == BOX:
            room = shared_entry(shape, domain.upper, i) - shared_entry(shape, domain.lower, i)
            u[i] = only(positive(room), u[i])
    cdef vec mean = sum_of(shape, u) * (1.0 / shape.dim) if domain.kind == SIMPLEX else splat(0)
    for i in range(shape.size):
        u[i] = inside(shape, i, u[i] - mean)
    cdef vec factor = splat(1) / root(dot(shape, u, u))
    for i in range(shape.size):
        u[i] *= factor


cdef inline vec aim(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, double age, vec* action, vec* u
) noexcept nogil:
    """The action is the point, drawn towards the centre to make room, plus radius * u.

    The noise gives the unit vector u. Without noise the caller has acted already, and gives u and
    the radius, or else u is recovered. Returns the radius, or NaN for an action off that sphere.
    """
    cdef vec w, radius = pack.probe_radius * decay_factor(pack.probe_decay, splat(age))
    cdef double* given = cell(job.actions, pack.member, t)
    cdef double* draw = cell(job.draws, pack.member, t)
    cdef Py_ssize_t i
    if job.noise.data:
        point_at_random(shape, pack.domain, <Row>cell(job.noise, pack.sequences[0], t), u)
    elif job.draws.data:
        for i in range(shape.size):
            action[i], u[i] = entry(shape, <Row>given, i), entry(shape, <Row>draw, i)
        return splat(draw[shape.dim])
    for i in range(shape.size):
        w = pack.scale * pack.point[i]
        w += radius * pack.inverse_inradius * (pack.start[i] - w)
        if not job.noise.data:
            u[i] = (entry(shape, <Row>given, i) - w) / radius
        action[i] = w + radius * u[i]
        if job.draws.data:  # as it would be recovered, so that both ways give the same bits
            u[i] = (action[i] - w) / radius
    if not job.noise.data:
        return choose(at_most(absolute(dot(shape, u, u) - 1.0), splat(2e-3)), radius, splat(NAN))
    if job.actions.data:
        write_rows(shape, action, splat(1), given, 0, 1)
    if job.draws.data:
        write_rows(shape, u, splat(1), draw, 0, 1)
        draw[shape.dim] = lane_of(radius, 0)
    return radius


cdef inline vec probe(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, vec* staging, Round* round
) noexcept nogil:
    """The estimate is freedom / radius * loss * u (Flaxman, Kalai and McMahan 2005). Taking the
    mean of earlier losses off the loss lowers its variance and adds no bias."""
    cdef vec* u = pack.spare + shape.size
    cdef vec radius = aim(shape, job, pack, t, round.t, staging, u)
    cdef vec loss = face_action(shape, job, job.loss, pack, t, staging, round[0])
    cdef vec surprise = in_unit_range(job, &loss) - pack.mean_loss
    pack.mean_loss += surprise * (1.0 / round.t)
    learn_from(shape, pack, u, surprise * pack.freedom / radius, round)
    return loss + 0.0 * radius


cdef vec face_otherwise(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, vec* staging, Round* round
) noexcept nogil:
    """It is not inlined: one copy serves all rules."""
    if job.feedback == PROBE:
        shape.packed = False
        return probe(shape, job, pack, t, staging, round)
    draw_expert(shape, job, pack, t, staging)
    cdef vec loss = face_action(shape, job, job.loss, pack, t, staging, round[0])
    return loss + 0.0 * face(
        shape, job, job.loss, pack, pack.point, pack.scale, extent_of(shape, round.x), staging,
        NULL, round,
    )

# Rounds in which the learner does not simply play its point and see the gradient there.
#
# Each function returns the loss that is charged, NaN if the round is refused, and makes `round`
# whatever the rule is to learn from. `staging` has room for two points.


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


cdef inline void draw_expert(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, vec* vertex
) noexcept nogil:
    """Write the vertex of the first expert at which the running sum of weights passes the noise.

    If rounding leaves the sum short, it is the last expert that has any weight. Without noise,
    the caller has drawn already.
    """
    cdef vec weight, remaining, expert = splat(0), index = splat(0)
    cdef Py_ssize_t i
    if job.noise.data:
        remaining = read_numbers(shape, job.noise, pack, t) / pack.scale
        for i in range(shape.dim):
            weight = pack.point[i] if shape.packed else splat((<double*>pack.point)[i])
            expert = choose(at_most(splat(0), remaining) & positive(weight), index, expert)
            remaining -= weight
            index += 1.0
        write_numbers(shape, job.actions, pack, t, expert)
    else:
        expert = read_numbers(shape, job.actions, pack, t)
    index = splat(0) if shape.packed else lane_numbers()
    for i in range(shape.size):
        vertex[i] = only(equal(index, expert), splat(1))
        index += 1.0 if shape.packed else <double>LANES


# Bandits: an unbiased estimate of the gradient, from the one loss that was seen.


cdef inline vec in_unit_range(const Job* job, vec* loss) noexcept nogil:
    """The loss on a scale from 0 to 1. One that is beyond it by more than rounding becomes NaN."""
    cdef vec share = (loss[0] - job.lowest_loss) * (1.0 / (job.highest_loss - job.lowest_loss))
    loss[0] = choose(at_most(absolute(share - 0.5), splat(0.5 + 1e-9)), loss[0], splat(NAN))
    return positive_part(share)


cdef inline vec pull_arm(
    Shape shape, const Job* job, LossKind kind, Pack* pack, Py_ssize_t t, vec* staging, Round* round
) noexcept nogil:
    """The estimate is loss / probability for the arm drawn, and 0 for the others."""
    draw_expert(shape, job, pack, t, staging)
    cdef vec loss = face_action(shape, job, kind, pack, t, staging, round[0])
    round.x, round.offset = staging, splat(0)
    round.slope = in_unit_range(job, &loss) / (pack.scale * dot(shape, pack.point, staging))
    round.spread = round.slope
    return loss


cdef inline vec probe(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, vec* staging, Round* round
) noexcept nogil:
    """Play the point, drawn towards the centre to make room, plus radius * u for a unit vector u.

    The estimate is freedom / radius * loss * u (Flaxman, Kalai and McMahan 2005). Taking the mean
    of earlier losses off the loss lowers its variance and adds no bias.
    """
    cdef Row direction = <Row>cell(job.noise, pack.sequences[0], t)
    cdef vec w, radius = pack.probe_radius * decay_factor(pack.probe_decay, round.t)
    cdef Py_ssize_t i
    for i in range(shape.size):
        w = pack.scale * pack.point[i]
        staging[i] = w + radius * (
            entry(shape, direction, i) + pack.inverse_inradius * (pack.start[i] - w)
        )
    if job.actions.data:
        write_rows(shape, staging, splat(1), cell(job.actions, pack.member, t), 0, 1)
    cdef vec loss = face_action(shape, job, job.loss, pack, t, staging, round[0])
    cdef vec surprise = in_unit_range(job, &loss) - pack.mean_loss
    pack.mean_loss += surprise * (1.0 / round.t)
    learn_from(shape, pack, direction, surprise * pack.freedom / radius, round)
    return loss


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

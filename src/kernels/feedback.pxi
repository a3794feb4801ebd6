# Rounds in which the learner does not simply play its point.


cdef inline vec draw_expert(Shape shape, Pack* pack, vec uniform) noexcept nogil:
    """The first expert at which the running sum of the weights passes `uniform`.

    If rounding leaves the sum short, it is the last expert that has any weight.
    """
    cdef vec expert = splat(0), remaining = uniform * pack.domain.radius / pack.scale
    cdef vec weight
    cdef Py_ssize_t i
    for i in range(shape.dim):
        weight = pack.point[i] if shape.packed else splat((<double*>pack.point)[i])
        expert = choose(at_most(splat(0), remaining) & positive(weight), splat(i), expert)
        remaining -= weight
    return expert


cdef vec sampled_loss(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, Row x, vec y
) noexcept nogil:
    """The loss at the vertex of a drawn expert."""
    cdef vec expert = draw_expert(shape, pack, read_numbers(shape, job.noise, pack, t))
    cdef Round round
    cdef Py_ssize_t i
    for i in range(shape.size):
        pack.spare[i] = only(equal(coordinates(shape, i), expert), splat(1))
    round.x, round.y = x, y
    cdef vec loss = face(
        shape, job, job.loss, pack, pack.spare, splat(pack.domain.radius),
        summary_on(shape, pack, x, NULL, NULL).extent, pack.spare, NULL, &round,
    )
    write_numbers(shape, job.actions, pack, t, expert)
    write_numbers(shape, job.predictions, pack, t, round.prediction)
    return loss

# Bandit feedback: an action is drawn, and its loss alone gives an unbiased gradient estimate.

from libc.math cimport NAN

from abi.nodes cimport FUNCTION, LINEAR, SQUARED_DISTANCE, Domain
from kernels.feedback.full cimport loss_at
from kernels.losses cimport tangent_at
from kernels.rule cimport Loss, Pack, Round
from kernels.simd.elementary cimport absolute, positive, positive_part
from kernels.simd.layout cimport Row, Shape, entry, inside, shape_of, shared_entry
from kernels.simd.reductions cimport dot, sum_of
from kernels.simd.vector cimport (
    LANES, any_lane, at_most, choose, equal, lane_numbers, lane_of, only, out_of_line, root, splat,
    vec,
)

cdef enum:
    STRIDE = 32  # weights that a long draw skips at once


cdef inline vec first_to_pass(Shape shape, const vec* weights, vec remaining) noexcept nogil:
    """The first index at which the accumulator sum of the weights passes `remaining`.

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


cdef inline void write_vertex(Shape shape, vec expert, vec* vertex) noexcept nogil:
    """Anything but an index leaves zeros."""
    cdef vec index = splat(0) if shape.packed else lane_numbers()
    cdef Py_ssize_t i
    for i in range(shape.size):
        vertex[i] = inside(shape, i, only(equal(index, expert), splat(1)))
        index += 1.0 if shape.packed else <double>LANES


cdef inline void point_at_random(
    Shape shape, const Domain* domain, Row normals, vec* u
) noexcept nogil:
    """A unit vector, uniform among those along the domain."""
    cdef vec room, mean = splat(0)
    cdef Py_ssize_t i
    for i in range(shape.size):
        u[i] = inside(shape, i, splat(1))  # for now, whether the coordinate can move
        if domain.upper:
            room = shared_entry(shape, domain.upper, i) - shared_entry(shape, domain.lower, i)
            u[i] = only(positive(room), u[i])
    if domain.shift_invariant:
        mean = dot(shape, u, normals) / sum_of(shape, u)
    for i in range(shape.size):
        u[i] *= entry(shape, normals, i) - mean
    cdef vec factor = splat(1) / root(dot(shape, u, u))
    for i in range(shape.size):
        u[i] *= factor


cdef inline vec estimate_gradient(
    Shape shape, Pack* pack, const Loss* loss, Round* round
) noexcept nogil:
    """The estimate is loss / probability along the action's direction, with the loss on a scale
    from 0 to 1. Returns the loss as it was, or NaN if it is out of range by more than rounding."""
    cdef vec value
    if loss.kind == FUNCTION or loss.kind == SQUARED_DISTANCE:
        value = out_of_line(loss_at, pack, loss.action.point, splat(1), loss, &round.prediction)
    else:
        round.prediction = dot(shape, loss.action.point, loss.x)
        value = tangent_at(loss.kind, loss.quantile, round.prediction, loss.y).loss
    cdef double lowest = pack.node.lowest_loss, highest = pack.node.highest_loss
    cdef vec share = (value - lowest) * (1.0 / (highest - lowest))
    round.x, round.loss, round.offset = loss.action.direction, LINEAR, splat(0)
    round.y, round.probability = positive_part(share), loss.action.probability
    round.spread = round.slope = round.y / round.probability
    value = choose(at_most(absolute(share - 0.5), splat(0.5 + 1e-9)), value, splat(NAN))
    return value + 0.0 * round.slope  # NaN if the action cannot have been drawn

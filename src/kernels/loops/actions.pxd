# Drawing an action from the job's noise. Without noise the caller has acted already, and the action
# is read from the job, with how it was drawn if that is known.

from libc.math cimport NAN

from abi.jobs cimport Job, cell
from kernels.feedback.bandit cimport first_to_pass, point_at_random, write_vertex
from kernels.loops.records cimport read_numbers, write_numbers, write_point
from kernels.loops.tile cimport Player
from kernels.rule cimport Action, Pack, innermost, wide
from kernels.simd.elementary cimport absolute
from kernels.simd.layout cimport Row, Shape, copy_row, entry
from kernels.simd.reductions cimport dot, sum_of
from kernels.simd.rows cimport write_rows
from kernels.simd.vector cimport at_most, choose, lane_of, splat, vec


cdef inline Action pull_arm(
    Shape shape, const Job* job, const Player* player, Py_ssize_t t, vec* vertex
) noexcept nogil:
    """The probability is 0 for anything that cannot have been drawn."""
    cdef Pack* pack = player.pack
    cdef vec arm, probability
    if job.noise.data:
        arm = read_numbers(shape, job.noise, player, t) / pack.scale
        arm = first_to_pass(shape, pack.point, arm)
        write_numbers(shape, job.actions, pack, t, arm)
    else:
        arm = read_numbers(shape, job.actions, player, t)
    write_vertex(shape, arm, vertex)
    if job.draws.data:
        probability = read_numbers(shape, job.draws, player, t) * sum_of(shape, vertex)
    else:
        probability = pack.scale * dot(shape, pack.point, vertex)
    return Action(point=vertex, direction=vertex, probability=probability)


cdef inline void probe(
    const Job* job, const Player* player, Py_ssize_t t, vec* point, Action* action
) noexcept nogil:
    """The action is centre + radius * u, for a unit vector u. The radius is NaN for an action that
    the caller gives without its draw, if it is not on that sphere. `point` has room for u too."""
    cdef Pack* pack = innermost(player.pack)
    cdef Shape shape = wide(pack)
    cdef vec* u = point + shape.size
    cdef double* taken = cell(job.actions, pack.member, t)
    cdef double* draw = cell(job.draws, pack.member, t)
    cdef vec centre, radius = pack.rule.aim(pack, point)
    cdef Py_ssize_t i
    if job.noise.data:
        point_at_random(shape, pack.domain, <Row>cell(job.noise, player.sequences[0], t), u)
        for i in range(shape.size):
            centre, point[i] = point[i], point[i] + radius * u[i]
            if job.draws.data:  # as it would be recovered, so that both ways give the same bits
                u[i] = (point[i] - centre) / radius
        write_point(shape, job.actions, pack, t, point, splat(1))
        if job.draws.data:
            write_rows(shape, u, splat(1), draw, 0, 1)
            draw[shape.dim] = lane_of(radius, 0)
    elif job.draws.data:
        copy_row(shape, <Row>taken, splat(1), point)
        copy_row(shape, <Row>draw, splat(1), u)
        radius = splat(draw[shape.dim])
    else:
        for i in range(shape.size):
            centre, point[i] = point[i], entry(shape, <Row>taken, i)
            u[i] = (point[i] - centre) / radius
        radius = choose(at_most(absolute(dot(shape, u, u) - 1.0), splat(2e-3)), radius, splat(NAN))
    action[0] = Action(point=point, direction=u, probability=radius)

# Reading a round's numbers from a job's grids, and recording what was played.

from abi.jobs cimport Grid, Job, cell
from abi.nodes cimport Feedback, LossKind
from kernels.loops.tile cimport TOTAL_ROUNDS, Player, sequence_of, settle_losses
from kernels.rule cimport Loss, Pack
from kernels.simd.elementary cimport all_lanes
from kernels.simd.layout cimport Row, Shape, shared_entry
from kernels.simd.reductions cimport Accumulator, add, empty_sum, total
from kernels.simd.rows cimport read_row, write_rows
from kernels.simd.vector cimport LANES, gather, lane_of, prefetch_for, splat, vec


cdef inline vec read_numbers(
    Shape shape, Grid grid, const Player* player, Py_ssize_t t
) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    cdef int lane
    if not shape.packed or grid.member_step == 0:
        return splat(cell(grid, player.sequences[0], t)[0])
    for lane in range(LANES):
        offsets[lane] = player.sequences[lane] * grid.member_step
    return gather(cell(grid, 0, t), offsets)


cdef inline Row read_rows(
    Shape shape, Grid grid, const Player* player, Py_ssize_t t, vec* staging
) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    cdef int lane
    for lane in range(LANES):
        offsets[lane] = player.sequences[lane] * grid.member_step
    return read_row(shape, cell(grid, 0, t), &offsets[0] if grid.member_step else NULL, staging)


cdef inline void write_numbers(
    Shape shape, Grid grid, Pack* pack, Py_ssize_t t, vec values
) noexcept nogil:
    cdef int lane
    if not grid.data:
        return
    if shape.broadcasts:  # another core has read this line, and later stores would wait for it
        prefetch_for(cell(grid, pack.member, t + 8), True)
    if shape.packed and grid.member_step == 1 and pack.members == LANES:
        (<vec*>cell(grid, pack.member, t))[0] = values
    else:
        for lane in range(pack.members if shape.packed else 1):
            cell(grid, pack.member + lane, t)[0] = lane_of(values, lane)


cdef inline void write_point(
    Shape shape, Grid grid, const Pack* pack, Py_ssize_t t, const vec* point, vec scale
) noexcept nogil:
    if grid.data:
        write_rows(shape, point, scale, cell(grid, pack.member, t), grid.member_step, pack.members)


cdef inline void write_mean_loss(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, const vec* point, vec scale
) noexcept nogil:
    """In a simulation: the loss that this point has on average."""
    cdef Accumulator products = empty_sum()
    cdef Py_ssize_t i
    cdef Py_ssize_t offsets[LANES]
    cdef const double* means = cell(job.means, 0, t)
    cdef int lane
    if not job.means.data:
        return
    if shape.packed and job.means.member_step:
        for lane in range(LANES):
            offsets[lane] = sequence_of(job, pack, lane) * job.means.member_step
        for i in range(shape.size):
            add(shape, &products, point[i] * gather(means + i, offsets))
    else:
        if job.means.member_step:
            means += sequence_of(job, pack, 0) * job.means.member_step
        for i in range(shape.size):
            add(shape, &products, point[i] * shared_entry(shape, means, i))
    write_numbers(shape, job.mean_losses, pack, t, scale * total(shape, products))


cdef inline void add_loss(
    Shape shape, const Job* job, Player* player, Pack* pack, Py_ssize_t t, vec loss
) noexcept nogil:
    player.recent_loss += loss
    write_numbers(shape, job.losses, pack, t, loss)
    if (t + 1) % TOTAL_ROUNDS == 0:
        settle_losses(player)


cdef inline Loss loss_of(const Job* job, LossKind kind, Feedback feedback) noexcept nogil:
    """What all rounds of the job have in common."""
    cdef Loss loss
    loss.kind, loss.feedback, loss.audited = kind, feedback, job.audited
    loss.y, loss.active, loss.function = splat(0), all_lanes(), &job.function
    return loss

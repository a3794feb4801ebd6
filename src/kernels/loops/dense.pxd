# The round loop. On dense rows, every rule, domain and loss goes through `play_rounds`.
#
# Each call of it compiles to a loop of its own, with whatever is constant folded in. Those here are
# shared by all rules, which they reach through a pointer.

from abi.jobs cimport SUCCEEDED, Job, cell
from abi.nodes cimport FULL, LINEAR, PROBE, LossKind
from kernels.feedback.full cimport differentiate, extent_on, loss_at, round_of
from kernels.feedback.play cimport play
from kernels.formulas.members cimport master_of
from kernels.loops.actions cimport probe, pull_arm
from kernels.loops.records cimport (
    add_loss, loss_of, read_numbers, write_mean_loss, write_numbers, write_point,
)
from kernels.loops.tile cimport Player, Tile
from kernels.rule cimport Learn, Loss, Outcome, Pack, Round, innermost, update_point
from kernels.simd.elementary cimport any_not_finite
from kernels.simd.layout cimport Row, Shape, copy_row, fixed, shape_of
from kernels.simd.rows cimport read_row
from kernels.simd.summary cimport Checksum, digest_of, empty_checksum
from kernels.simd.vector cimport LANES, likely, out_of_line, splat, unlikely, vec


cdef inline vec play_any(
    Shape shape, const Tile* tile, const Job* job, Player* player, Py_ssize_t t, Loss* loss
) noexcept nogil:
    """One round of any tree under any feedback. Returns the loss that is charged."""
    cdef Pack* pack = player.pack
    cdef vec* room = tile.staging + shape.size
    cdef bint acts = job.feedback != FULL or job.sampled
    cdef vec prediction, charged
    if acts or job.weights.data or job.means.data:
        update_point(pack)
        write_point(shape, job.weights, pack, t, pack.point, pack.scale)
    if job.master_weights.data:
        write_master_weights(job, pack, t)
    if job.feedback == PROBE:
        out_of_line(probe, job, player, t, room, &loss.action)
    elif acts:
        loss.action = pull_arm(shape, job, player, t, room)
    if acts:
        write_mean_loss(shape, job, pack, t, loss.action.point, splat(1))
    else:
        write_mean_loss(shape, job, pack, t, pack.point, pack.scale)
    if job.sampled:
        charged = out_of_line(loss_at, pack, loss.action.point, splat(1), loss, &prediction)
    cdef Outcome outcome = play(pack, loss)
    if job.sampled:
        outcome.loss, outcome.prediction = charged + 0.0 * outcome.loss, prediction
    write_numbers(shape, job.predictions, pack, t, outcome.prediction)
    return outcome.loss


cdef inline void write_master_weights(const Job* job, Pack* pack, Py_ssize_t t) noexcept nogil:
    cdef Pack* master = master_of(innermost(pack))
    cdef Shape shape = shape_of(master.domain.dim, master.shape.packed)  # a pool's may be shorter
    update_point(master)
    write_point(shape, job.master_weights, pack, t, master.point, master.scale)


cdef inline vec play_plain(
    Shape shape, const Job* job, Pack* pack, Py_ssize_t t, Loss loss, Learn learn,
    Checksum* checksum,
) noexcept nogil:
    """The same for a job that `is_plain_job`."""
    cdef Round round = round_of(loss)
    cdef vec value = differentiate(shape, pack, pack.point, pack.scale, loss, checksum, &round)
    if loss.kind != LINEAR:
        write_numbers(shape, job.predictions, pack, t, round.prediction)
    else:
        write_mean_loss(shape, job, pack, t, pack.point, pack.scale)
    if not shape.is_held:
        write_point(shape, job.weights, pack, t, pack.point, pack.scale)
    elif unlikely(job.weights.data != NULL):
        copy_row(shape, pack.point, splat(1), pack.scratch)
        write_point(shape, job.weights, pack, t, pack.scratch, pack.scale)
    if likely(not any_not_finite(value)):
        pack.age += 1.0
        learn(shape, pack, round)
    return value


cdef inline Py_ssize_t play_rounds(
    Tile* tile, const Job* job, Shape shape, LossKind kind, Learn learn, Pack* alone
) noexcept nogil:
    """`learn` is NULL unless the job is plain. `alone` is NULL, or stands for the only pack."""
    cdef Player* players = tile.players
    cdef int k, count = 1 if alone else tile.count
    cdef bint own_rows = not alone and players[0].rows[0] != players[count - 1].rows[LANES - 1]
    cdef bint checked = learn != NULL and kind != LINEAR and not shape.packed
    cdef Checksum checksum = empty_checksum()
    cdef Loss loss = loss_of(job, kind, job.feedback)
    cdef Player* player
    cdef Pack* pack
    cdef Shape as_it_stands = shape_of(shape.dim, packed=False)  # a row that all lanes share
    cdef Py_ssize_t t
    cdef vec value

    for t in range(job.rounds):
        for k in range(count):
            player, pack = &players[k], alone if alone else players[k].pack
            if own_rows:
                loss.x = read_row(shape, cell(job.x, 0, t), player.rows, tile.staging)
            elif k == 0:
                loss.x = read_row(shape, cell(job.x, player.sequences[0], t), NULL, tile.staging)
            if shape.packed and (own_rows or k == 0):
                if shape.is_long and shape.dim > LANES and not job.x.member_step:
                    loss.extent = extent_on(as_it_stands, pack.domain, <Row>cell(job.x, 0, t))
                else:
                    loss.extent = extent_on(shape, pack.domain, loss.x)
            if kind != LINEAR and job.y.data:
                loss.y = read_numbers(shape, job.y, player, t)
            loss.quantile, loss.t = player.quantile, job.first_round + t
            if learn:
                value = play_plain(shape, job, pack, t, loss, learn, &checksum if checked else NULL)
            else:
                value = play_any(shape, tile, job, player, t, &loss)
            if unlikely(any_not_finite(value)):
                return t
            add_loss(shape, job, player, pack, t, value)
    if checked and job.digest:
        job.digest[0] = digest_of(checksum)
    return SUCCEEDED


cdef inline void through_pointer(Shape shape, Pack* pack, Round round) noexcept nogil:
    pack.rule.step(pack, &round)


cdef inline Py_ssize_t play_shared(
    Tile* tile, bint packed, bint is_long, Learn learn
) noexcept nogil:
    cdef Shape shape = fixed(tile.players[0].pack.shape, packed, is_long)
    return play_rounds(tile, tile.job, shape, tile.job.loss, learn, NULL)


cdef inline Py_ssize_t play_packed(Tile* tile) noexcept nogil:
    return play_shared(tile, True, True, through_pointer)


cdef inline Py_ssize_t play_short(Tile* tile) noexcept nogil:
    return play_shared(tile, False, False, through_pointer)


cdef inline Py_ssize_t play_long(Tile* tile) noexcept nogil:
    return play_shared(tile, False, True, through_pointer)


cdef inline Py_ssize_t play_packed_tree(Tile* tile) noexcept nogil:
    return play_shared(tile, True, True, NULL)


cdef inline Py_ssize_t play_wide_tree(Tile* tile) noexcept nogil:
    return play_shared(tile, False, True, NULL)

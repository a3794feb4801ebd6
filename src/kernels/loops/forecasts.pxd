# Rounds of forecasts. A block is first issued without its outcomes, and then learned from one round
# at a time, if it is whole. A block of one round does both at once.

from libc.math cimport NAN

from abi.jobs cimport SUCCEEDED, Job
from abi.nodes cimport FORECAST
from kernels.feedback.play cimport play
from kernels.loops.records cimport loss_of, read_numbers, read_rows, write_numbers, write_point
from kernels.loops.tile cimport Player, Tile
from kernels.rule cimport Forecasts, Loss, Outcome, Pack
from kernels.simd.elementary cimport any_not_finite
from kernels.simd.layout cimport Shape
from kernels.simd.vector cimport splat


cdef inline bint take_turn(
    Tile* tile, Player* player, Py_ssize_t t, bint issues, bint learns
) noexcept nogil:
    """Returns whether the round was accepted."""
    cdef const Job* job = tile.job
    cdef Pack* pack = player.pack
    cdef Shape shape = pack.shape
    cdef Loss loss = loss_of(job, job.loss, FORECAST)
    loss.x = read_rows(shape, job.x, player, t, tile.staging)
    loss.y = read_numbers(shape, job.y, player, t) if learns and job.y.data else splat(NAN)
    loss.quantile, loss.t = player.quantile, job.first_round + t
    loss.forecasts = Forecasts(
        awake=NULL, importance=splat(1), linearized=job.linearized,
        with_weights=issues and job.weights.data != NULL, were_issued=not issues,
        slot=t % job.block if job.block > 1 else 0, baseline=splat(NAN), baseline_weights=NULL,
    )
    if job.awake.data:
        loss.forecasts.awake = read_rows(shape, job.awake, player, t, tile.staging + shape.size)
    cdef Outcome outcome = play(pack, &loss)
    if issues:
        write_numbers(shape, job.predictions, pack, t, outcome.prediction)
        write_point(shape, job.weights, pack, t, pack.weights, splat(1))
    return not any_not_finite(outcome.loss)


cdef inline Py_ssize_t play_forecasts(Tile* tile) noexcept nogil:
    cdef Py_ssize_t t, last, first = 0, block = tile.job.block
    cdef int k, visit
    while first < tile.job.rounds:
        last = min(first + block, tile.job.rounds)
        for visit in range(2 if 1 < block == last - first else 1):
            for t in range(first, last):
                for k in range(tile.count):
                    if not take_turn(tile, &tile.players[k], t, visit == 0, visit or block == 1):
                        return t
        first = last
    return SUCCEEDED

# Forecasts are rows of a table. Each is issued without its outcome, and learned from later, in the
# order that a schedule gives for its series. Without a schedule there is one series, which learns
# from each row as soon as it has issued it.

from libc.math cimport NAN

from abi.jobs cimport SUCCEEDED, Job, Schedule
from abi.nodes cimport FORECAST
from kernels.feedback.play cimport play
from kernels.loops.records cimport loss_of
from kernels.loops.tile cimport Tile
from kernels.rule cimport Forecasts, Loss, Outcome, Pack, wide
from kernels.simd.cursor cimport Cursor, number_at, row_at, write_number_at, write_row_at
from kernels.simd.elementary cimport any_not_finite, positive
from kernels.simd.layout cimport Shape
from kernels.simd.vector cimport LANES, bits, lane_of, splat, unlikely, vec


cdef inline Loss terms_of(const Job* job, const Cursor* cursor, bint issues) noexcept nogil:
    cdef Loss loss = loss_of(job, job.loss, FORECAST)
    loss.y, loss.quantile = splat(NAN), splat(job.quantile)
    loss.forecasts = Forecasts(
        awake=NULL, importance=splat(1), linearized=job.linearized,
        with_weights=issues and job.weights.data != NULL, were_issued=not issues,
        opens_round=True, closes_round=True, cursor=cursor, issued=job.issued.data,
        issued_width=job.issued.round_step, baseline=splat(NAN), baseline_weights=NULL,
    )
    return loss


cdef inline Py_ssize_t play_row(
    Shape shape, Tile* tile, Pack* pack, Loss* loss, bint learns
) noexcept nogil:
    """Play the row at the cursor. Returns SUCCEEDED, or a row that was refused."""
    cdef const Job* job = tile.job
    cdef const Cursor* cursor = loss.forecasts.cursor
    cdef vec* awake = tile.staging + shape.size
    cdef Py_ssize_t i
    loss.t = job.first_round + cursor.rows[0]
    loss.x = row_at(shape, cursor, job.x.data, shape.dim, tile.staging)
    if learns:
        loss.y = number_at(shape, cursor, job.y.data)
    if job.quantiles:
        loss.quantile = number_at(shape, cursor, job.quantiles)
    if job.awake.data:
        loss.forecasts.awake = row_at(shape, cursor, job.awake.data, shape.dim, awake)
    elif shape.packed:  # no shortcuts, or one series' gaps would change the rounding of another
        for i in range(shape.size):
            awake[i] = splat(1)
        loss.forecasts.awake = awake
    cdef Outcome outcome = play(pack, loss)
    if not loss.forecasts.were_issued:
        write_number_at(shape, cursor, outcome.prediction, job.predictions.data)
        if job.weights.data:
            write_row_at(shape, cursor, pack.weights, job.weights.data, shape.dim)
    for i in range(LANES if unlikely(any_not_finite(outcome.loss)) else 0):
        if any_not_finite(splat(lane_of(outcome.loss, i))):
            return cursor.rows[i if shape.packed else 0]
    return SUCCEEDED


cdef inline Py_ssize_t play_in_order(Tile* tile) noexcept nogil:
    cdef Pack* pack = tile.players[0].pack
    cdef Cursor cursor
    cdef Loss loss = terms_of(tile.job, &cursor, issues=True)
    cdef Py_ssize_t t
    cursor.busy = 1
    for t in range(tile.job.rounds):
        cursor.rows[0] = t
        if play_row(wide(pack), tile, pack, &loss, tile.job.y.data != NULL) != SUCCEEDED:
            return t
    return SUCCEEDED


cdef inline bits advance(
    Cursor* cursor, const Py_ssize_t* rows, const Py_ssize_t* starts, const Py_ssize_t* counts,
    Py_ssize_t step,
) noexcept nogil:
    """Move each lane to that step of its phase. Returns the lanes that have so many."""
    cdef double busy[LANES]
    cdef Py_ssize_t spare = 0
    cdef int lane
    cursor.busy = 0
    for lane in range(LANES):
        busy[lane] = step < counts[lane]
        if step < counts[lane]:
            cursor.busy |= 1 << lane
            cursor.rows[lane] = spare = rows[starts[lane] + step]
    for lane in range(LANES):
        if step >= counts[lane]:
            cursor.rows[lane] = spare
    return positive((<const vec*>&busy[0])[0])


cdef inline Py_ssize_t play_phase(Tile* tile, Pack* pack, Py_ssize_t turn) noexcept nogil:
    """The series of a pack take their phases side by side, whatever their times."""
    cdef const Schedule* schedule = &tile.job.schedule
    cdef Py_ssize_t starts[LANES]
    cdef Py_ssize_t counts[LANES]
    cdef Py_ssize_t phase, member, status, step, steps = 0
    cdef int lane
    for lane in range(LANES):
        member, counts[lane] = pack.member + min(lane, pack.members - 1), 0
        phase = schedule.begins[member] + turn
        if phase < schedule.ends[member]:
            starts[lane] = schedule.phases[phase]
            counts[lane] = schedule.phases[phase + 1] - starts[lane]
            steps = max(steps, counts[lane])
    cdef Cursor cursor
    cdef Loss loss = terms_of(tile.job, &cursor, issues=turn % 2)
    for step in range(steps):
        loss.active = advance(&cursor, schedule.rows, starts, counts, step)
        loss.forecasts.opens_round, loss.forecasts.closes_round = step == 0, step == steps - 1
        status = play_row(pack.shape, tile, pack, &loss, loss.forecasts.were_issued)
        if status != SUCCEEDED:
            return status
    return SUCCEEDED


cdef inline Py_ssize_t play_schedule(Tile* tile) noexcept nogil:
    cdef const Schedule* schedule = &tile.job.schedule
    cdef Py_ssize_t member, turn, turns, status
    cdef Pack* pack
    cdef int k
    for k in range(tile.count):
        pack, turns = tile.players[k].pack, 0
        for member in range(pack.member, pack.member + pack.members):
            turns = max(turns, schedule.ends[member] - schedule.begins[member])
        for turn in range(turns):
            status = play_phase(tile, pack, turn)
            if status != SUCCEEDED:
                return status
    return SUCCEEDED

# The way in: play a job for the members of one tile.

from abi.jobs cimport OUT_OF_MEMORY, SUCCEEDED, Job, Total, Workspace, cell, is_plain_job
from abi.nodes cimport FORECAST, SQUARED
from kernels.loops.actions cimport probe
from kernels.loops.dense cimport (
    play_long, play_packed, play_packed_tree, play_short, play_wide_tree,
)
from kernels.loops.forecasts cimport play_in_order, play_schedule
from kernels.loops.sparse cimport GROUP, play_sparse, record_group
from kernels.loops.tile cimport Player, Tile, find_sequences, load, open_tile, settle_losses, store
from kernels.loops.tuned cimport Loop, tuned_loop
from kernels.passes.tables cimport digest_rows
from kernels.rule cimport Action, Pack, update_point
from kernels.simd.elementary cimport any_not_finite, no_lanes
from kernels.simd.layout cimport SHORT_SIZE
from kernels.simd.vector cimport as_vec, bits, lane_of, out_of_line, out_of_line_pointer


cdef inline Py_ssize_t begin(Tile* tile) noexcept nogil:
    """A job of no rounds sets the first point."""
    cdef Pack* pack
    cdef int k
    for k in range(tile.count):
        pack = tile.players[k].pack
        if pack.rule.decide:
            pack.rule.decide(pack)
    return SUCCEEDED


cdef inline Py_ssize_t aim_probes(Tile* tile) noexcept nogil:
    """A probing job without a loss draws the next actions, and learns nothing."""
    cdef Action action
    cdef int k
    for k in range(tile.count):
        out_of_line(probe, tile.job, &tile.players[k], 0, tile.staging, &action)
    return SUCCEEDED


cdef inline Loop loop_for(const Tile* tile) noexcept nogil:
    cdef const Job* job = tile.job
    cdef const Pack* pack = tile.players[0].pack
    cdef Loop tuned
    if not job.rounds:
        return aim_probes if job.noise.data else begin
    if job.sparse.starts:
        return play_sparse
    if job.feedback == FORECAST:
        return play_schedule if job.schedule.rows else play_in_order
    if not is_plain_job(job):
        return play_packed_tree if pack.shape.packed else play_wide_tree
    if not job.untuned:
        if pack.rule.run and job.rounds > 1 and job.loss == SQUARED and not job.weights.data:
            return run_whole
        tuned = tuned_loop(tile)
        if tuned:
            return tuned
    if pack.shape.packed:
        return play_packed
    return play_long if pack.shape.size > SHORT_SIZE else play_short


cdef inline Py_ssize_t run_whole(Tile* tile) noexcept nogil:
    """For a rule that can take many rounds at once. It finds the predictions, and nothing else."""
    cdef const Job* job = tile.job
    cdef double predictions[GROUP]
    cdef Py_ssize_t first, last, status
    cdef Player* player
    cdef int k
    for k in range(tile.count):
        player, last = &tile.players[k], 0
        while last < job.rounds:
            first, last = last, min(last + GROUP, job.rounds)
            player.pack.rule.run(
                player.pack, cell(job.x, player.sequences[0], first),
                cell(job.y, player.sequences[0], first), last - first, last == job.rounds,
                predictions,
            )
            status = record_group(job, player, predictions, first, last)
            if status != SUCCEEDED:
                return status
        player.pack.age += <double>job.rounds
    if job.digest:
        job.digest[0] = digest_rows(job.x.data, job.rounds, job.node.domain.dim)
    return SUCCEEDED


cdef inline Py_ssize_t play_tile(
    const Job* job, Py_ssize_t first, Py_ssize_t count, Workspace* workspace
) noexcept nogil:
    """A workspace that has a tile must come from a job of the same node, feedback and layout."""
    if not workspace.tile:
        workspace.tile = out_of_line_pointer(open_tile, job, workspace, first, count)
        if not workspace.tile:
            return OUT_OF_MEMORY
    cdef Tile* tile = <Tile*>workspace.tile
    cdef Player* player
    cdef bits faults = no_lanes()
    cdef int k, lane
    tile.job = job
    for k in range(tile.count):
        load(job, tile.players[k].pack)
        find_sequences(job, &tile.players[k])

    cdef Py_ssize_t status = loop_for(tile)(tile)

    for k in range(tile.count):
        player = &tile.players[k]
        update_point(player.pack)
        store(job, player.pack, &faults)
        if job.totals:
            settle_losses(player)
            for lane in range(player.pack.members):
                job.totals[player.pack.member + lane] = Total(
                    loss=lane_of(player.loss, lane), residue=lane_of(player.residue, lane)
                )
    return job.rounds if status == SUCCEEDED and any_not_finite(as_vec(faults)) else status

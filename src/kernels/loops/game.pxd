# Self-play: any two trees, each of which has a linear loss that is set by the other's strategy.

from libc.string cimport memset

from abi.games cimport Game, Side
from abi.jobs cimport OUT_OF_MEMORY, SUCCEEDED, Job, Workspace, cell
from abi.nodes cimport padded
from kernels.feedback.full cimport linear_loss
from kernels.feedback.play cimport play
from kernels.loops.records cimport write_numbers, write_point
from kernels.loops.tile cimport TOTAL_ROUNDS, Tile, load, open_tile, store, take, take_points
from kernels.rule cimport Loss, Pack, update_point
from kernels.simd.elementary cimport add_exactly, all_lanes, any_not_finite, no_lanes
from kernels.simd.layout cimport Shape, coordinate_of, copy_row, fixed
from kernels.simd.matrices cimport mix_packed_rows, mix_rows, mix_sparse_rows
from kernels.simd.rows cimport read_row
from kernels.simd.vector cimport LANES, as_vec, bits, out_of_line, splat, unlikely, vec

cdef struct Contestant:
    const Side* side
    Pack* pack
    vec* strategy
    vec* losses  # of each action, in this round
    const double* matrix  # that of its game, or if it is packed a copy with a game in each lane
    # Sums over the rounds: the loss incurred, and then a point for each of the side's other sums.
    # They are added plainly in `recent`, and from time to time exactly to `sums + residues`.
    vec* recent
    vec* sums
    vec* residues
    Py_ssize_t sum_count

cdef struct Product:
    const Contestant* own
    const Contestant* other
    Py_ssize_t width  # each task finds the losses of so many actions


cdef inline Shape shape_in_layout(const Contestant* own, bint packed) noexcept nogil:
    return fixed(own.pack.shape, packed, is_long=True)


cdef inline void read_strategy(Contestant* own, bint packed) noexcept nogil:
    update_point(own.pack)
    copy_row(shape_in_layout(own, packed), own.pack.point, own.pack.scale, own.strategy)


cdef inline void enter(
    Contestant* own, const Game* game, const Side* side, Py_ssize_t other_dim, Py_ssize_t first,
    Py_ssize_t count, Workspace* workspace,
) noexcept nogil:
    """Make ready to play so many members of a side, unless the workspace is exhausted."""
    cdef Tile* tile = open_tile(&side.job, workspace, first, count)
    if not tile:
        return
    cdef Shape shape = tile.players[0].pack.shape
    own.side, own.pack = side, tile.players[0].pack
    own.sum_count = 1 + (2 + (shape.dim if side.swaps.data else 0)) * shape.size
    own.strategy, own.losses = take_points(workspace, shape, 1), take_points(workspace, shape, 1)
    own.recent = <vec*>take(workspace, 3 * own.sum_count * sizeof(vec))
    cdef vec* matrices = take_points(workspace, shape, other_dim if shape.packed else 0)
    if workspace.exhausted:
        return
    memset(own.recent, 0, 3 * own.sum_count * sizeof(vec))
    own.sums, own.residues = own.recent + own.sum_count, own.recent + 2 * own.sum_count

    cdef Py_ssize_t offsets[LANES]
    cdef Py_ssize_t i
    for i in range(LANES):
        offsets[i] = (first + min(i, count - 1)) // game.sharers * side.matrix.member_step
    for i in range(other_dim if shape.packed else 0):
        read_row(shape, cell(side.matrix, 0, i), offsets, matrices + i * shape.size)
    own.matrix = <double*>matrices if shape.packed else side.matrix.data + offsets[0]
    load(&side.job, own.pack)
    read_strategy(own, shape.packed)


cdef inline Py_ssize_t multiply_part(void* context, Py_ssize_t index) noexcept nogil:
    cdef const Product* product = <Product*>context
    cdef Py_ssize_t first = index * product.width, stride = padded(product.own.pack.shape.dim)
    mix_rows(
        product.own.matrix + first, product.other.pack.shape.dim, stride,
        <double*>product.other.strategy, min(product.width, stride - first),
        <double*>product.own.losses + first,
    )
    return SUCCEEDED


cdef inline void find_losses(
    const Game* game, Contestant* own, const Contestant* other, bint packed
) noexcept nogil:
    cdef Py_ssize_t dim = own.pack.shape.dim, rows = other.pack.shape.dim
    cdef Product product = Product(own, other, padded(dim))
    if packed:
        mix_packed_rows(<vec*>own.matrix, rows, other.strategy, dim, own.losses)
    elif own.side.sparse.starts:
        out_of_line(
            mix_sparse_rows, &own.side.sparse, rows, <double*>other.strategy, padded(dim),
            <double*>own.losses,
        )
    elif game.threads == 1:
        out_of_line(multiply_part, &product, 0)
    else:
        product.width = padded(dim // game.threads + 1)
        game.run_tasks(multiply_part, &product, (dim - 1) // product.width + 1, game.threads)


cdef inline void add_to_sums(Shape shape, Contestant* own, vec weight) noexcept nogil:
    cdef vec* strategies = own.recent + 1
    cdef vec* losses = strategies + shape.size
    cdef vec* swaps = losses + shape.size
    cdef Py_ssize_t i, action
    for i in range(shape.size):
        strategies[i] += weight * own.strategy[i]
        losses[i] += own.losses[i]
    for action in range(shape.dim if unlikely(own.side.swaps.data != NULL) else 0):
        weight = coordinate_of(shape, own.strategy, action)
        for i in range(shape.size):
            swaps[action * shape.size + i] += weight * own.losses[i]


cdef inline void settle_sums(Contestant* own) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(own.sum_count):
        add_exactly(&own.sums[i], &own.residues[i], own.recent[i])
        own.recent[i] = splat(0)


cdef inline void write_stop(Contestant* own, Py_ssize_t stop) noexcept nogil:
    cdef Shape shape = own.pack.shape
    cdef vec* summed = own.pack.staging
    cdef Py_ssize_t i
    for i in range(shape.size):
        summed[i] = own.sums[1 + i] + (own.residues[1 + i] + own.recent[1 + i])
    write_point(shape, own.side.last, own.pack, stop, own.strategy, splat(1))
    write_point(shape, own.side.strategies, own.pack, stop, summed, splat(1))


cdef inline bint leave(Contestant* own) noexcept nogil:
    """Write its sums and its state. Returns whether that is finite."""
    cdef Shape shape = own.pack.shape
    cdef vec* losses = own.sums + 1 + shape.size
    cdef bits faults = no_lanes()
    cdef Py_ssize_t i
    settle_sums(own)
    for i in range(own.sum_count):
        own.sums[i] += own.residues[i]
    write_numbers(shape, own.side.incurred, own.pack, 0, own.sums[0])
    write_point(shape, own.side.losses, own.pack, 0, losses, splat(1))
    for i in range(shape.dim if own.side.swaps.data else 0):
        write_point(shape, own.side.swaps, own.pack, i, losses + (1 + i) * shape.size, splat(1))
    store(&own.side.job, own.pack, &faults)
    return not any_not_finite(as_vec(faults))


cdef inline Py_ssize_t play_turns(const Game* game, Contestant* pair, bint packed) noexcept nogil:
    cdef const Job* job = &game.sides[0].job
    cdef Py_ssize_t t, stop = 0
    cdef Contestant* own
    cdef Loss loss
    cdef vec incurred
    cdef int k
    for t in range(job.rounds):
        for k in range(0 if game.alternate else 2):
            find_losses(game, &pair[k], &pair[1 - k], packed)
        for k in range(2):
            own = &pair[k]
            if game.alternate:
                find_losses(game, own, &pair[1 - k], packed)
            loss = linear_loss(own.pack, own.losses, all_lanes(), False, job.first_round + t)
            incurred = play(own.pack, &loss).loss
            if unlikely(any_not_finite(incurred)):
                return 2 * t + k
            own.recent[0] += incurred
            add_to_sums(shape_in_layout(own, packed), own, splat(game.weights[t]))
            if unlikely(t + 1 == game.stops[stop]):
                out_of_line(write_stop, own, stop)
            if unlikely((t + 1) % TOTAL_ROUNDS == 0):
                out_of_line(settle_sums, own)
            read_strategy(own, packed)
        stop += t + 1 == game.stops[stop]
    return SUCCEEDED


cdef inline Py_ssize_t play_game(
    const Game* game, Py_ssize_t first, Py_ssize_t count, Workspace* workspace
) noexcept nogil:
    """For the members of one pack. A status of 2 t + k says that side k failed in round t."""
    cdef Contestant pair[2]
    cdef Py_ssize_t status, other_dim
    cdef int k
    for k in range(2):
        other_dim = game.sides[1 - k].job.node.domain.dim
        out_of_line(enter, &pair[k], game, &game.sides[k], other_dim, first, count, workspace)
        if workspace.exhausted:
            return OUT_OF_MEMORY
    if game.sides[0].job.packed:
        status = play_turns(game, pair, packed=True)
    else:
        status = play_turns(game, pair, packed=False)
    for k in range(2):  # after a failure, the state shows its cause
        if not leave(&pair[k]) and status == SUCCEEDED:
            status = 2 * game.sides[k].job.rounds + k
    return status

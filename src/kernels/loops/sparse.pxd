# Sparse rounds. The coordinates that a row touches are gathered into the short dense arrays of a
# view, the ordinary rule steps on that, and they are scattered back. A round costs its non-zeros.
#
# Each round waits for the last one's slope and for nothing else. The values of the losses are
# worked out for a group of rounds at a time, with one round in each lane.

from libc.math cimport NAN
from libc.string cimport memcpy

from abi.jobs cimport LOOKAHEAD, OUT_OF_MEMORY, SUCCEEDED, Job, cell
from abi.nodes cimport BALL, BOX, FULL, LINEAR, MAX_FIELDS, REALS, Domain, DomainKind, Node
from kernels.feedback.full cimport round_of, set_gradient
from kernels.loops.lazy_ball cimport measure_ball, shrink_ball
from kernels.loops.records cimport loss_of
from kernels.loops.tile cimport Player, Tile, array_at, take, take_points
from kernels.losses cimport tangent_at
from kernels.rule cimport Pack, Round
from kernels.simd.elementary cimport add_exactly, any_not_finite, no_lanes
from kernels.simd.layout cimport Row, Shape, entry, inside, shape_of
from kernels.simd.reductions cimport Accumulator, add, empty_sum, total
from kernels.simd.summary cimport Summary, summarize
from kernels.simd.vector cimport (
    LANES, any_lane, as_bits, as_vec, bits, gather, lane_of, less, prefetch, splat, unlikely, vec,
)

cdef enum:
    GROUP = 64
    CACHED_DIM = 8192  # beyond this, state is fetched while earlier rounds are played

cdef struct Arrays:
    # Those of the state, the point first: where they are stored, and where the view has them.
    int count
    double* stored[MAX_FIELDS]
    vec* viewed[MAX_FIELDS]


cdef inline vec gather_columns(
    Shape shape, const double* array, const int* columns, Py_ssize_t spacing, Py_ssize_t i
) noexcept nogil:
    cdef Py_ssize_t offsets[LANES]
    cdef int lane
    for lane in range(LANES):
        offsets[lane] = columns[i * LANES + lane] * spacing
    return inside(shape, i, gather(array, offsets))


cdef inline vec fill_view(
    Shape shape, const Arrays* arrays, Py_ssize_t spacing, const int* columns, Row x
) noexcept nogil:
    """Returns point . x. Reading the view back for it would lengthen every round."""
    cdef Accumulator products = empty_sum()
    cdef vec w
    cdef Py_ssize_t i
    cdef int k
    for i in range(shape.size):
        arrays.viewed[0][i] = w = gather_columns(shape, arrays.stored[0], columns, spacing, i)
        add(shape, &products, w * entry(shape, x, i))
        for k in range(1, arrays.count):
            arrays.viewed[k][i] = gather_columns(shape, arrays.stored[k], columns, spacing, i)
    return total(shape, products)


cdef inline void fill_bounds(
    Shape shape, const Domain* box, Domain* viewed, const int* columns
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(shape.size):
        (<vec*>viewed.lower)[i] = gather_columns(shape, box.lower, columns, 1, i)
        (<vec*>viewed.upper)[i] = gather_columns(shape, box.upper, columns, 1, i)


cdef inline bits scatter_view(
    Shape shape, const Arrays* arrays, Py_ssize_t spacing, const int* columns
) noexcept nogil:
    """Returns zeros if the state is still finite, and otherwise a NaN."""
    cdef bits faults = no_lanes()
    cdef double* stored
    cdef const vec* viewed
    cdef Py_ssize_t i
    cdef int k
    for k in range(arrays.count):
        stored, viewed = arrays.stored[k], arrays.viewed[k]
        for i in range(shape.size):
            faults |= as_bits(viewed[i] - viewed[i])
        for i in range(shape.dim):
            stored[columns[i] * spacing] = (<const double*>viewed)[i]
    return faults


cdef inline void fetch_ahead(
    Shape shape, const Arrays* arrays, Py_ssize_t spacing, const int* columns
) noexcept nogil:
    cdef Py_ssize_t i, place
    cdef int k
    for i in range(shape.dim):
        place = columns[i + LOOKAHEAD] * spacing
        prefetch(arrays.stored[0] + place)
        # Interleaved arrays lie on two lines at most.
        for k in range(1 if spacing == 1 else arrays.count - 1, arrays.count):
            prefetch(arrays.stored[k] + place)


cdef inline Py_ssize_t record_group(
    const Job* job, Player* player, const double* predictions, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Record and add the losses of some rounds. Returns the first that is not finite."""
    cdef double losses[GROUP]
    cdef double summed = 0
    cdef Py_ssize_t k, count = last - first, member = player.pack.member
    cdef const double* outcomes = cell(job.y, player.sequences[0], first)
    cdef const double* y = outcomes if job.y.data else predictions
    cdef Shape shape = shape_of(count, packed=False)
    cdef vec p, outcome
    for k in range(shape.size):
        p, outcome = entry(shape, <Row>predictions, k), entry(shape, <Row>y, k)
        (<vec*>losses)[k] = tangent_at(job.loss, player.quantile, p, outcome).loss
    for k in range(count):
        if losses[k] - losses[k] != 0:
            return first + k
        summed += losses[k]
        if job.losses.data:
            cell(job.losses, member, first + k)[0] = losses[k]
        if job.predictions.data:
            cell(job.predictions, member, first + k)[0] = predictions[k]
    add_exactly(&player.loss, &player.residue, splat(summed))
    return SUCCEEDED


cdef inline void write_whole_point(
    const Job* job, const Pack* whole, Py_ssize_t t, vec scale
) noexcept nogil:
    cdef double* out = cell(job.weights, whole.member, t)
    cdef Py_ssize_t i
    for i in range(whole.domain.dim):
        out[i] = lane_of(scale, 0) * (<double*>whole.point)[i * whole.node.spacing]


cdef inline Py_ssize_t play_view(
    const Job* job, Player* player, Pack* view, const Arrays* arrays, Py_ssize_t spacing
) noexcept nogil:
    cdef Pack* whole = player.pack
    cdef DomainKind kind = whole.domain.kind
    cdef Py_ssize_t first, last = 0, t, status
    cdef double predictions[GROUP]
    cdef bits faults = no_lanes()
    cdef Round round = round_of(loss_of(job, job.loss, FULL))
    cdef const int* columns
    cdef Summary summary
    cdef Shape shape
    cdef vec wx, slope
    while last < job.rounds:
        first, last = last, min(last + GROUP, job.rounds)
        for t in range(first, last):
            columns = job.sparse.columns + job.sparse.starts[t]
            shape = shape_of(job.sparse.starts[t + 1] - job.sparse.starts[t], packed=False)
            view.shape, round.x = shape, <Row>(job.sparse.values + job.sparse.starts[t])
            if job.y.data:
                round.y = splat(cell(job.y, 0, t)[0])
            wx = fill_view(shape, arrays, spacing, columns, round.x)
            if kind == BOX:
                fill_bounds(shape, whole.domain, <Domain*>view.domain, columns)
            if whole.domain.dim > CACHED_DIM:
                fetch_ahead(shape, arrays, spacing, columns)
            summary = summarize(shape, round.x, view.point, False, NULL)
            summary.products.wx, round.prediction = wx, view.scale * wx
            round.products, predictions[t - first] = summary.products, lane_of(round.prediction, 0)
            slope = tangent_at(job.loss, player.quantile, round.prediction, round.y).slope
            if job.sparse.importances:
                slope *= job.sparse.importances[t]
                round.loss = LINEAR
            set_gradient(&round, summary.extent, slope, rises=True)
            if unlikely(job.weights.data != NULL):
                write_whole_point(job, whole, t, view.scale)

            view.age += 1.0
            view.rule.step(view, &round)

            faults |= scatter_view(shape, arrays, spacing, columns)
            if kind == BALL and (
                any_not_finite(as_vec(faults))
                or not shrink_ball(job, shape, whole, view, columns, round.products.ww)
            ):
                faults, last = as_bits(splat(NAN)), t + 1
                break
        status = record_group(job, player, predictions, first, last)
        if status != SUCCEEDED or any_not_finite(as_vec(faults)):
            return last - 1 if status == SUCCEEDED else status
    return SUCCEEDED


cdef inline Py_ssize_t play_sparse(Tile* tile) noexcept nogil:
    """For one member, whose rule is PER_COORDINATE."""
    cdef const Job* job = tile.job
    cdef Pack* whole = tile.players[0].pack
    cdef const Node* node = whole.node
    cdef Shape longest = shape_of(job.sparse.longest + 1, packed=False)
    cdef size_t size = sizeof(Pack) + whole.rule.state_size
    cdef Arrays arrays
    cdef int k
    arrays.count = node.field_count - node.number_count
    cdef Pack* view = <Pack*>take(tile.workspace, size)
    cdef vec* room = take_points(tile.workspace, longest, arrays.count + 2 + whole.rule.scratch)
    if tile.workspace.exhausted:
        return OUT_OF_MEMORY
    if whole.domain.kind == BALL and any_lane(less(whole.point_square, splat(0))):
        whole.point_square = measure_ball(job, whole)

    # The rule sees no ball, which is applied from here.
    cdef Domain domain = whole.domain[0]
    domain.kind = BOX if domain.kind == BOX else REALS
    domain.lower, domain.upper = <double*>room, <double*>(room + longest.size)
    memcpy(view, whole, size)
    view.state, view.domain = view + 1, &domain
    view.scratch = room + (arrays.count + 2) * longest.size
    for k in range(arrays.count):
        arrays.stored[k] = <double*>array_at(whole, &node.places[node.number_count + k])[0]
        arrays.viewed[k] = room + (k + 2) * longest.size
        array_at(view, &node.places[node.number_count + k])[0] = arrays.viewed[k]

    cdef Py_ssize_t status = play_view(job, tile.players, view, &arrays, node.spacing)
    for k in range(node.number_count):
        (<vec*>array_at(whole, &node.places[k]))[0] = (<vec*>array_at(view, &node.places[k]))[0]
    return status

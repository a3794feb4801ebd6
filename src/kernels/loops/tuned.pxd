# The loops in which a rule is inlined. Each gains at least 20% over the shared loops on the case of
# `bench/` that it names. Nothing else depends on them, and a test plays without them.

from libc.string cimport memcmp, memcpy

from abi.jobs cimport Job
from abi.nodes cimport (
    BALL, CAPPED_SIMPLEX, COMPILED, LINEAR, LOGISTIC, REALS, SIMPLEX, SQUARED, SQUARED_DISTANCE,
    Domain, DomainKind, LossKind,
)
from kernels.domains.threshold cimport FEW
from kernels.loops.dense cimport play_rounds
from kernels.loops.tile cimport Player, Tile
from kernels.rule cimport Learn, Pack, Round
from kernels.rules cimport adahedge, ftrl, hedge, ogd
from kernels.simd.elementary cimport positive
from kernels.simd.layout cimport SHORT_SIZE, Shape, fixed, of_size
from kernels.simd.summary cimport take_whole_step
from kernels.simd.vector cimport LANES, any_lane, assume, equal, out_of_line, splat, vec

ctypedef Py_ssize_t (*Loop)(Tile* tile) noexcept nogil
ctypedef Py_ssize_t (*Play)(Tile* tile, Shape shape, LossKind loss, Learn learn) noexcept nogil


cdef inline Shape shape_in(const Tile* tile, bint packed, bint is_long) noexcept nogil:
    return fixed(tile.players[0].pack.shape, packed, is_long)


cdef inline Py_ssize_t play_tuned(
    Tile* tile, Shape shape, LossKind loss, Learn learn
) noexcept nogil:
    cdef Job job = tile.job[0]  # a copy, which no store can change
    return play_rounds(tile, &job, shape, loss, learn, NULL)


cdef inline Py_ssize_t by_size(
    Play play, Tile* tile, Shape shape, LossKind loss, Learn learn
) noexcept nogil:
    """Tell the compiler the size of a short point, whose loops would be much of a round's time."""
    if shape.size == 1 and not shape.packed:
        return play(tile, of_size(shape, 1), loss, learn)
    if shape.size == 2:
        return play(tile, of_size(shape, 2), loss, learn)
    if shape.size == 3:
        return play(tile, of_size(shape, 3), loss, learn)
    if shape.size == 4:
        return play(tile, of_size(shape, 4), loss, learn)
    if shape.size == 5:
        return play(tile, of_size(shape, 5), loss, learn)
    if shape.size == SHORT_SIZE or shape.is_held:
        return play(tile, of_size(shape, SHORT_SIZE), loss, learn)
    return play(tile, shape, loss, learn)


cdef inline Py_ssize_t play_few(Tile* tile, LossKind loss, Learn learn) noexcept nogil:
    return by_size(play_tuned, tile, shape_in(tile, packed=True, is_long=False), loss, learn)


# Hedge


cdef inline void share_pasts(Tile* tile, bint done) noexcept nogil:
    """The members of a sweep have equal sums, so the first pack keeps them for all."""
    cdef const Player* leader = tile.players
    cdef const hedge.State* past = <hedge.State*>leader.pack.state
    cdef size_t size = leader.pack.shape.size * sizeof(vec)
    cdef hedge.State* state
    cdef Pack* pack
    cdef int k
    for k in range(1, tile.count):
        pack = tile.players[k].pack
        state = <hedge.State*>pack.state
        if done and pack.past != pack:
            memcpy(state.sums, past.sums, size)
            state.least, pack.past = past.least, pack
        elif (
            not done and tile.players[k].rows[LANES - 1] == leader.rows[0]
            and not any_lane(~equal(state.least, past.least))
            and memcmp(state.sums, past.sums, size) == 0
        ):
            pack.past = leader.pack


cdef inline Py_ssize_t play_hedge(Tile* tile, Shape shape) noexcept nogil:
    out_of_line(share_pasts, tile, False)
    cdef Py_ssize_t status = play_tuned(tile, shape, LINEAR, hedge.learn) if shape.is_long else play_few(tile, LINEAR, hedge.learn)
    out_of_line(share_pasts, tile, True)
    return status


cdef inline Py_ssize_t hedge_few(Tile* tile) noexcept nogil:
    """For a sweep of Hedge rates, up to 12 experts."""
    return play_hedge(tile, shape_in(tile, packed=True, is_long=False))


cdef inline Py_ssize_t hedge_packed(Tile* tile) noexcept nogil:
    """For a sweep of Hedge rates, from 13 experts."""
    return play_hedge(tile, shape_in(tile, packed=True, is_long=True))


cdef inline Py_ssize_t hedge_short(Tile* tile) noexcept nogil:
    """For the master of an ensemble."""
    cdef Shape shape = shape_in(tile, packed=False, is_long=False)
    return play_rounds(tile, tile.job, shape, LINEAR, hedge.learn, tile.players[0].pack)


# FTRL


cdef inline Py_ssize_t ftrl_few(Tile* tile) noexcept nogil:
    """For FTRL on the simplex, up to 12 dimensions."""
    return play_few(tile, LINEAR, ftrl.learn)


# OGD


cdef inline Py_ssize_t ogd_few(Tile* tile) noexcept nogil:
    """For a sweep of OGD rates, up to 12 dimensions."""
    return play_few(tile, LINEAR, ogd.learn)


cdef inline Py_ssize_t ogd_packed_regression(Tile* tile) noexcept nogil:
    """For the members of an ensemble."""
    if tile.players[0].pack.shape.size <= FEW:
        return play_few(tile, SQUARED, ogd.learn)
    return play_tuned(tile, shape_in(tile, packed=True, is_long=True), SQUARED, ogd.learn)


cdef inline Py_ssize_t adahedge_few(Tile* tile) noexcept nogil:
    return play_few(tile, LINEAR, adahedge.learn)


cdef inline void ogd_without_decay(Shape shape, Pack* pack, Round round) noexcept nogil:
    if shape.defers and pack.rule.step == ogd.step_adaptively:
        ogd.learn_adaptively(shape, pack, round)
    else:
        ogd.learn_at(shape, pack, round, (<ogd.State*>pack.state).eta)


cdef inline Py_ssize_t ogd_alone(
    Tile* tile, Shape shape, LossKind loss, Learn learn
) noexcept nogil:
    """One learner without decay: on a simplex if the losses are linear, and otherwise in a ball
    or unconstrained. Its state is restated in locals, which can then stay in registers. So can
    its point, if the shape `is_held`."""
    cdef Pack* pack = tile.players[0].pack
    cdef Job job = tile.job[0]
    cdef Pack own = pack[0]
    cdef ogd.State state = (<ogd.State*>pack.state)[0]
    cdef Domain domain = pack.domain[0]
    cdef vec point[FEW]
    cdef Py_ssize_t i, held = shape.size if shape.is_held else 0
    job.means.data = NULL
    if shape.packed:
        job.weights.data = NULL
    if loss != LINEAR:
        domain.kind = BALL if domain.kind == BALL else REALS
    else:
        domain.kind = SIMPLEX if shape.is_held or shape.is_long else CAPPED_SIMPLEX
    domain.shift_invariant = loss == LINEAR
    own.state, own.domain = &state, &domain
    own.pending.row, own.pending.step = own.point, splat(0)
    if held:
        own.point = point
    for i in range(held):
        point[i] = pack.point[i]

    cdef Py_ssize_t status = play_rounds(tile, &job, shape, loss, learn, &own)

    if shape.defers:
        take_whole_step(shape, &own.pending, own.point)
    for i in range(held):
        pack.point[i] = point[i]
    own.point, own.state, own.domain = pack.point, pack.state, pack.domain
    pack[0], (<ogd.State*>pack.state)[0] = own, state
    return status


cdef inline Py_ssize_t ogd_held(Tile* tile, bint packed, LossKind loss, Learn learn) noexcept nogil:
    """For a short point, whose way through memory would be much of a round's time."""
    cdef Shape shape = shape_in(tile, packed, is_long=False)
    shape.is_held = True
    return by_size(ogd_alone, tile, shape, loss, learn)


cdef inline Py_ssize_t ogd_tiny_simplex(Tile* tile) noexcept nogil:
    """For OGD on the simplex, up to 6 dimensions."""
    return ogd_held(tile, True, LINEAR, ogd_without_decay)


cdef inline Py_ssize_t ogd_short_simplex(Tile* tile) noexcept nogil:
    """For OGD on the simplex, up to 6 vectors."""
    return ogd_held(tile, False, LINEAR, ogd_without_decay)


cdef inline Py_ssize_t ogd_long_simplex(Tile* tile) noexcept nogil:
    """For OGD on the simplex, from 7 vectors."""
    return ogd_alone(tile, shape_in(tile, False, True), LINEAR, ogd_without_decay)


cdef inline Py_ssize_t ogd_short_capped(Tile* tile) noexcept nogil:
    """For OGD under caps, up to 6 vectors."""
    return ogd_alone(tile, shape_in(tile, False, False), LINEAR, ogd_without_decay)


cdef inline Py_ssize_t ogd_short_regression(Tile* tile) noexcept nogil:
    """For regression in a ball, up to 6 vectors."""
    return ogd_held(tile, False, SQUARED, ogd_without_decay)


cdef inline Py_ssize_t ogd_short_logistic(Tile* tile) noexcept nogil:
    """For the default OGD on logistic losses, up to 6 vectors."""
    return ogd_held(tile, False, LOGISTIC, ogd.learn_adaptively)


cdef inline Py_ssize_t ogd_long_regression(Tile* tile) noexcept nogil:
    """For regression and classification in a ball, from 7 vectors."""
    cdef Shape shape = shape_in(tile, packed=False, is_long=True)
    shape.defers = True
    assume(tile.job.loss != LINEAR and tile.job.loss != SQUARED_DISTANCE)
    return ogd_alone(tile, shape, tile.job.loss, ogd_without_decay)


cdef inline Loop loop_for_ogd(const Job* job, const Pack* pack) noexcept nogil:
    cdef Shape shape = pack.shape
    cdef DomainKind kind = pack.domain.kind
    cdef bint is_alone = job.solitary and not (
        job.means.data or any_lane(positive((<ogd.State*>pack.state).decay))
    )
    cdef bint regresses = (
        is_alone and not shape.packed and kind in (REALS, BALL)
        and job.loss not in (LINEAR, SQUARED_DISTANCE)
    )
    if regresses and (shape.size > SHORT_SIZE or job.loss >= COMPILED):
        return ogd_long_regression
    if pack.rule.step == ogd.step_adaptively:
        return <Loop>ogd_short_logistic if regresses and job.loss == LOGISTIC else <Loop>NULL
    if job.loss == LINEAR and kind == SIMPLEX:
        if is_alone and not shape.packed:
            return ogd_short_simplex if shape.size <= SHORT_SIZE else ogd_long_simplex
        if is_alone and job.members == 1 and not job.weights.data:
            return ogd_tiny_simplex
        if shape.packed and shape.size <= FEW:
            return ogd_few
    if job.loss == LINEAR and kind == CAPPED_SIMPLEX:
        if is_alone and not shape.packed and shape.size <= SHORT_SIZE:
            return ogd_short_capped
    if shape.packed and job.loss == SQUARED:
        return ogd_packed_regression
    if regresses and job.loss == SQUARED:
        return ogd_short_regression
    return NULL


cdef inline Loop tuned_loop(const Tile* tile) noexcept nogil:
    """For a plain job. NULL if there is none. The choice never depends on the thread count."""
    cdef const Job* job = tile.job
    cdef const Pack* pack = tile.players[0].pack
    cdef bint is_few = pack.shape.packed and pack.shape.size <= FEW
    cdef bint is_hedge = pack.rule.step == hedge.step and job.loss == LINEAR
    if is_hedge and job.members == 1 and not pack.shape.packed and pack.shape.size <= SHORT_SIZE:
        return hedge_short
    if job.rounds == 1:  # the others take longer to set up than they save
        return NULL
    if pack.rule.step in (ogd.step, ogd.step_adaptively):
        return loop_for_ogd(job, pack)
    if pack.rule.step == adahedge.step and job.loss == LINEAR and is_few:
        return adahedge_few
    if is_hedge and pack.shape.packed:
        return hedge_few if is_few else hedge_packed
    if pack.rule.step == ftrl.step and job.loss == LINEAR and is_few:
        return ftrl_few
    return NULL

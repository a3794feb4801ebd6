# The loops in which a rule is inlined. Each gains about 20% or more over the shared loops, on the
# case of `bench/` that it names. Nothing else depends on them, and a test plays without them.

from libc.string cimport memcmp, memcpy

from abi.jobs cimport Job
from abi.nodes cimport (
    BALL, CAPPED_SIMPLEX, COMPILED, LINEAR, LOGISTIC, OTHER, REALS, SIMPLEX, SQUARED,
    SQUARED_DISTANCE, Domain, DomainKind, LossKind,
)
from kernels.domains.threshold cimport FEW
from kernels.loops.dense cimport play_rounds
from kernels.loops.tile cimport Player, Tile
from kernels.rule cimport Learn, Pack, Round, Step
from kernels.rules cimport adahedge, ftrl, hedge, ogd
from kernels.simd.elementary cimport positive
from kernels.simd.layout cimport SHORT_SIZE, Shape, fixed, of_size
from kernels.simd.summary cimport take_whole_step
from kernels.simd.vector cimport LANES, any_lane, assume, equal, out_of_line, splat, vec

ctypedef Py_ssize_t (*Loop)(Tile* tile) noexcept nogil


cdef inline Shape shape_in(const Tile* tile, bint packed, bint is_long) noexcept nogil:
    return fixed(tile.players[0].pack.shape, packed, is_long)


cdef inline Py_ssize_t play_tuned(
    Tile* tile, Shape shape, LossKind loss, Learn learn
) noexcept nogil:
    cdef Job job = tile.job[0]  # a copy, which no store can change
    return play_rounds(tile, &job, shape, loss, learn, NULL)


cdef inline Py_ssize_t play_few(Tile* tile, LossKind loss, Learn learn) noexcept nogil:
    """Packed points of up to 12 coordinates. The shortest would spend a fifth of their time on
    counting those, so the compiler is told how many there are."""
    cdef Shape shape = shape_in(tile, packed=True, is_long=False)
    if LANES > 2 and shape.size == 2:
        return play_tuned(tile, of_size(shape, 2), loss, learn)
    if LANES > 2 and shape.size == 3:
        return play_tuned(tile, of_size(shape, 3), loss, learn)
    if LANES > 2 and shape.size == 4:
        return play_tuned(tile, of_size(shape, 4), loss, learn)
    if LANES > 2 and shape.size == 5:
        return play_tuned(tile, of_size(shape, 5), loss, learn)
    return play_tuned(tile, shape, loss, learn)


cdef inline Py_ssize_t play_lone(Tile* tile, Learn learn) noexcept nogil:
    """One short, wide pack on linear losses."""
    cdef Shape shape = shape_in(tile, packed=False, is_long=False)
    return play_rounds(tile, tile.job, shape, LINEAR, learn, tile.players[0].pack)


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


cdef inline Py_ssize_t hedge_packed(Tile* tile) noexcept nogil:
    """For a sweep of Hedge rates, and for spans."""
    cdef Shape shape = shape_in(tile, packed=True, is_long=True)
    cdef Py_ssize_t status
    out_of_line(share_pasts, tile, False)
    if shape.size <= FEW:
        status = play_few(tile, LINEAR, hedge.learn)
    else:
        status = play_tuned(tile, shape, LINEAR, hedge.learn)
    out_of_line(share_pasts, tile, True)
    return status


cdef inline Py_ssize_t hedge_short(Tile* tile) noexcept nogil:
    """For the master of an ensemble."""
    return play_lone(tile, hedge.learn)


cdef inline Py_ssize_t adahedge_few(Tile* tile) noexcept nogil:
    """For the spans of the default Hedge."""
    return play_few(tile, LINEAR, adahedge.learn)


cdef inline Py_ssize_t adahedge_short(Tile* tile) noexcept nogil:
    """For the default Hedge, up to 6 vectors."""
    return play_lone(tile, adahedge.learn)


# FTRL


cdef inline void ftrl_on_simplex(Shape shape, Pack* pack, Round round) noexcept nogil:
    assume(pack.domain.kind == SIMPLEX)
    ftrl.learn(shape, pack, round)


cdef inline Py_ssize_t ftrl_few(Tile* tile) noexcept nogil:
    """For FTRL on the simplex, up to 12 dimensions."""
    return play_few(tile, LINEAR, ftrl_on_simplex)


# OGD


cdef inline void ogd_on_simplex(Shape shape, Pack* pack, Round round) noexcept nogil:
    assume(pack.domain.kind == SIMPLEX)
    ogd.learn(shape, pack, round)


cdef inline Py_ssize_t ogd_few(Tile* tile) noexcept nogil:
    """For a sweep of OGD rates on the simplex, up to 12 dimensions."""
    return play_few(tile, LINEAR, ogd_on_simplex)


cdef inline void ogd_in_ball(Shape shape, Pack* pack, Round round) noexcept nogil:
    assume(pack.domain.kind in (REALS, BALL))
    ogd.learn(shape, pack, round)


cdef inline Py_ssize_t ogd_few_regression(Tile* tile) noexcept nogil:
    """For an ensemble's members and for spans of regression in a ball, up to 12 dimensions."""
    return play_few(tile, SQUARED, ogd_in_ball)


cdef inline Py_ssize_t ogd_sweep_regression(Tile* tile) noexcept nogil:
    """For an ensemble's members, from 13 dimensions."""
    cdef Shape shape = shape_in(tile, packed=True, is_long=True)
    cdef Pack* pack
    cdef int k
    shape.defers = shape.broadcasts = True
    for k in range(tile.count):
        pack = tile.players[k].pack
        pack.pending.row, pack.pending.step = pack.point, splat(0)
    cdef Py_ssize_t status = play_tuned(tile, shape, SQUARED, ogd_in_ball)
    for k in range(tile.count):
        pack = tile.players[k].pack
        take_whole_step(shape, &pack.pending, pack.point)
    return status


cdef inline void ogd_without_decay(Shape shape, Pack* pack, Round round) noexcept nogil:
    if not shape.is_held and round.loss != LINEAR and pack.rule.step == ogd.step_adaptively:
        ogd.learn_adaptively(shape, pack, round)
    else:
        ogd.learn_at(shape, pack, round, (<ogd.State*>pack.state).eta)


cdef inline Py_ssize_t ogd_alone(
    Tile* tile, Shape shape, Py_ssize_t held, LossKind loss, DomainKind kind
) noexcept nogil:
    """One learner without decay. Its state is restated in locals, which can then stay in
    registers. So can a point of `held` vectors, if that is not 0."""
    cdef Pack* pack = tile.players[0].pack
    cdef Job job = tile.job[0]
    cdef Pack own = pack[0]
    cdef ogd.State state = (<ogd.State*>pack.state)[0]
    cdef Domain domain = pack.domain[0]
    cdef vec point[FEW]
    cdef Py_ssize_t i
    job.means.data = NULL
    if shape.packed:
        job.weights.data = NULL
    domain.kind, domain.shift_invariant = kind, kind in (SIMPLEX, CAPPED_SIMPLEX)
    own.state, own.domain = &state, &domain
    own.pending.row, own.pending.step = own.point, splat(0)
    if held:
        shape.size, shape.is_held, own.point = held, True, point
    for i in range(held):
        point[i] = pack.point[i]

    cdef Py_ssize_t status = play_rounds(tile, &job, shape, loss, ogd_without_decay, &own)

    if shape.defers:
        take_whole_step(shape, &own.pending, own.point)
    for i in range(held):
        pack.point[i] = point[i]
    own.point, own.state, own.domain = pack.point, pack.state, pack.domain
    pack[0], (<ogd.State*>pack.state)[0] = own, state
    return status


cdef inline Py_ssize_t ogd_held(
    Tile* tile, bint packed, LossKind loss, DomainKind kind
) noexcept nogil:
    """For a short point, whose way through memory would be much of a round's time."""
    cdef Shape shape = shape_in(tile, packed, is_long=False)
    if shape.size == 1:
        return ogd_alone(tile, shape, 1, loss, kind)
    if shape.size == 2:
        return ogd_alone(tile, shape, 2, loss, kind)
    if shape.size == 3:
        return ogd_alone(tile, shape, 3, loss, kind)
    if shape.size == 4:
        return ogd_alone(tile, shape, 4, loss, kind)
    if shape.size == 5:
        return ogd_alone(tile, shape, 5, loss, kind)
    return ogd_alone(tile, shape, SHORT_SIZE, loss, kind)


cdef inline Py_ssize_t ogd_tiny_simplex(Tile* tile) noexcept nogil:
    """For OGD on the simplex, up to 6 dimensions."""
    return ogd_held(tile, True, LINEAR, SIMPLEX)


cdef inline Py_ssize_t ogd_short_simplex(Tile* tile) noexcept nogil:
    """For OGD on the simplex, up to 6 vectors."""
    return ogd_held(tile, False, LINEAR, SIMPLEX)


cdef inline Py_ssize_t ogd_long_simplex(Tile* tile) noexcept nogil:
    """For OGD on the simplex, from 7 vectors."""
    return ogd_alone(tile, shape_in(tile, False, True), 0, LINEAR, SIMPLEX)


cdef inline Py_ssize_t ogd_short_linear(Tile* tile) noexcept nogil:
    """For OGD under caps, in balls and in boxes, up to 6 vectors."""
    cdef Shape shape = shape_in(tile, packed=False, is_long=False)
    cdef DomainKind kind = tile.job.node.domain.kind
    assume(kind != OTHER and kind != SIMPLEX)
    return ogd_alone(tile, shape, 0, LINEAR, kind)


cdef inline DomainKind ball_or_reals(const Tile* tile) noexcept nogil:
    return BALL if tile.job.node.domain.kind == BALL else REALS


cdef inline Py_ssize_t ogd_short_regression(Tile* tile) noexcept nogil:
    """For regression in a ball, up to 6 vectors."""
    return ogd_held(tile, False, SQUARED, ball_or_reals(tile))


cdef inline Py_ssize_t ogd_short_logistic(Tile* tile) noexcept nogil:
    """For OGD on logistic losses, up to 6 vectors."""
    cdef Shape shape = shape_in(tile, packed=False, is_long=False)
    return ogd_alone(tile, shape, 0, LOGISTIC, ball_or_reals(tile))


cdef inline Py_ssize_t ogd_long_regression(Tile* tile) noexcept nogil:
    """For regression and classification in a ball, from 7 vectors."""
    cdef Shape shape = shape_in(tile, packed=False, is_long=True)
    shape.defers = True
    assume(tile.job.loss != LINEAR and tile.job.loss != SQUARED_DISTANCE)
    return ogd_alone(tile, shape, 0, tile.job.loss, ball_or_reals(tile))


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
    if regresses and job.loss == LOGISTIC:
        return ogd_short_logistic
    if pack.rule.step == ogd.step_adaptively:
        return NULL
    if job.loss == LINEAR and kind == SIMPLEX:
        if is_alone and not shape.packed:
            return ogd_short_simplex if shape.size <= SHORT_SIZE else ogd_long_simplex
        if is_alone and job.members == 1 and not job.weights.data:
            return ogd_tiny_simplex
        if shape.packed and shape.size <= FEW:
            return ogd_few
    if job.loss == LINEAR and kind not in (OTHER, SIMPLEX):
        if is_alone and not shape.packed and shape.size <= SHORT_SIZE:
            return ogd_short_linear
    if shape.packed and job.loss == SQUARED and kind in (REALS, BALL):
        if shape.size <= FEW:
            return ogd_few_regression
        if not job.x.member_step:
            return ogd_sweep_regression
    if regresses and job.loss == SQUARED:
        return ogd_short_regression
    return NULL


cdef inline Loop tuned_loop(const Tile* tile) noexcept nogil:
    """For a plain job. NULL if there is none. The choice never depends on the thread count."""
    cdef const Job* job = tile.job
    cdef const Pack* pack = tile.players[0].pack
    cdef bint is_few = pack.shape.packed and pack.shape.size <= FEW
    cdef bint is_lone = job.members == 1 and not pack.shape.packed and pack.shape.size <= SHORT_SIZE
    cdef Step on_linear = pack.rule.step if job.loss == LINEAR else <Step>NULL
    if on_linear == hedge.step and is_lone:
        return hedge_short
    if on_linear == adahedge.step and is_lone:
        return adahedge_short
    if job.rounds == 1:  # the others take longer to set up than they save
        return NULL
    if pack.rule.step in (ogd.step, ogd.step_adaptively):
        return loop_for_ogd(job, pack)
    if on_linear == hedge.step and pack.shape.packed:
        return hedge_packed
    if on_linear == adahedge.step and is_few:
        return adahedge_few
    if on_linear == ftrl.step and is_few and pack.domain.kind == SIMPLEX:
        return ftrl_few
    return NULL

# One round of one pack, under any feedback. Rules with children play them through `play`.

from abi.nodes cimport FORECAST, FULL, FUNCTION, Place
from kernels.feedback.bandit cimport estimate_gradient
from kernels.feedback.forecast cimport combine_forecasts
from kernels.feedback.full cimport call_function, differentiate, round_of
from kernels.rule cimport Loss, Outcome, Pack, Round, innermost, update_point, wide
from kernels.simd.elementary cimport any_not_finite
from kernels.simd.layout cimport Shape, copy_row, fixed
from kernels.simd.vector cimport any_lane, bits, choose, likely, out_of_line, splat, vec


cdef inline Outcome play(Pack* pack, const Loss* loss) noexcept nogil:
    return pack.rule.play(pack, loss)


cdef inline Outcome observe(Shape shape, Pack* pack, const Loss* loss, Round* round) noexcept nogil:
    """Charge the pack's point, and make `round` what there is to learn from."""
    cdef Outcome outcome
    round[0] = round_of(loss[0])
    round.quantile, round.active, round.t = loss.quantile, loss.active, loss.t
    if loss.feedback == FORECAST:
        outcome.loss = combine_forecasts(shape, pack, loss, round, &outcome.prediction)
        outcome.active, round.value = round.active, outcome.loss
        return outcome
    if loss.feedback != FULL:
        outcome.loss = estimate_gradient(shape, pack, loss, round)
    elif loss.kind == FUNCTION:
        outcome.loss = out_of_line(call_function, pack, pack.point, pack.scale, loss, round)
    else:
        outcome.loss = differentiate(shape, pack, pack.point, pack.scale, loss[0], NULL, round)
    outcome.prediction, outcome.active, round.value = round.prediction, round.active, outcome.loss
    return outcome


cdef inline void keep_idle_lanes(Pack* pack, bits active, bint restore) noexcept nogil:
    """Save the state of a packed pack, or put it back in the lanes that are not active."""
    cdef vec* saved = pack.backup
    cdef vec* values
    cdef const Place* place
    cdef Py_ssize_t i
    cdef int k
    for k in range(pack.node.field_count):
        place = &pack.node.places[k]
        values = <vec*>(<char*>pack + place.in_pack)
        values = (<vec**>values)[0] if place.axes else values
        for i in range(pack.shape.size if place.axes else 1):
            if restore:
                values[i] = choose(active, values[i], saved[0])
            else:
                saved[0] = values[i]
            saved += 1
    pack.inverse_scale = choose(active, pack.inverse_scale, splat(1) / pack.scale)


cdef inline void step_active_lanes(Pack* pack, const Round* round) noexcept nogil:
    keep_idle_lanes(pack, round.active, restore=False)
    pack.age += 1.0
    pack.rule.step(pack, round)
    keep_idle_lanes(pack, round.active, restore=True)


cdef inline void take_round(Pack* pack, const Round* round) noexcept nogil:
    """Let the rule learn. It sees every lane, and knows nothing of those that are idle."""
    if likely(not any_lane(~round.active)):
        pack.age += 1.0
        pack.rule.step(pack, round)
    elif any_lane(round.active):
        out_of_line(step_active_lanes, pack, round)


cdef inline Outcome play_by_gradient(Pack* pack, const Loss* loss) noexcept nogil:
    """The `play` of a rule that has none of its own."""
    cdef Pack* inner = innermost(pack)
    cdef Outcome outcome
    cdef Round round
    update_point(inner)
    if inner.shape.packed:
        outcome = observe(fixed(inner.shape, packed=True, is_long=True), inner, loss, &round)
    else:
        outcome = observe(wide(inner), inner, loss, &round)
    if inner != pack and loss.feedback == FORECAST and loss.forecasts.with_weights:
        copy_row(pack.shape, inner.weights, splat(1), pack.weights)
    if likely(not any_not_finite(outcome.loss)):
        take_round(pack, &round)
    return outcome

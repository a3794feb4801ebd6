# Outlier screening in front of a combiner.
#
# An expert that is far from the median of the row is put to sleep, which needs no outcome. If the
# outcome proves it right, it is learned from after all, and may go that far again. If it proves
# wrong, it is doubted for a while: the rules have not seen that error, and would trust the next
# one. An outcome that is far from all the experts counts for little, or its squares would slow
# every rule for good.

from libc.math cimport INFINITY, NAN

from abi.nodes cimport FORECASTS_ONLY, PACKABLE, Node, wraps
from kernels.feedback.forecast cimport degree_awake
from kernels.feedback.play cimport play
from kernels.fields cimport array, has_state, number
from kernels.formulas.issued cimport keep_issued, pass_over_issued, recall_issued
from kernels.formulas.members cimport TIE
from kernels.rule cimport Loss, Outcome, Pack, Rule, wide
from kernels.simd.elementary cimport absolute, no_lanes, positive, with_sign
from kernels.simd.layout cimport Row, Shape, copy_row, entry
from kernels.simd.reductions cimport (
    Accumulator, counted, feed, fold, fold_lanes, plus, starting_at, total_count,
)
from kernels.simd.vector cimport (
    any_lane, at_most, bits, choose, equal, less, likely, maximum, only, splat, vec,
)

cdef enum:
    MAX_VOTERS = 128  # the median of more experts is that of a sample, or it would cost n^2

cdef struct State:
    vec far  # an expert at this many usual distances from the median sleeps
    vec wild  # an error of this many times the peak is discounted
    vec peak  # the largest error of any expert, each error discounted
    vec last_error, round_error  # the median's worst, in the last round and in this one, or -1
    vec last_outcome
    vec second_distance  # the usual one of the second farthest expert
    vec* distances  # the usual one of each expert
    vec* doubts  # the recent share of each expert's rows in which it was put to sleep, and wrong
    vec* right_above  # how far above the median each was when it slept but proved right, or 0
    vec* right_below

cdef struct Median:
    vec value, voters


cdef inline Median median_of(Shape shape, const vec* values) noexcept nogil:
    """Of those that are not NaN. Counting ranks needs no branches, so it serves both layouts."""
    cdef Accumulator lower = starting_at(-INFINITY), upper = starting_at(-INFINITY)
    cdef Py_ssize_t i, j, stride = (shape.dim + MAX_VOTERS - 1) // MAX_VOTERS
    cdef vec voter, rank, value, voters = splat(0)
    for i in range(shape.size):
        rank, voters, j = splat(0), splat(0), 0
        while j < shape.dim:
            voter = values[j] if shape.packed else splat((<const double*>values)[j])
            rank += only(less(voter, values[i]), splat(2))
            voters += only(equal(voter, voter), splat(1))
            j += stride
        value = maximum(values[i], splat(-INFINITY))
        feed(shape, &lower, maximum, choose(less(rank, voters), value, splat(-INFINITY)))
        feed(shape, &upper, maximum, choose(at_most(rank, voters), value, splat(-INFINITY)))
    return Median(0.5 * fold(shape, lower, maximum) + 0.5 * fold(shape, upper, maximum), voters)


cdef inline Median median_awake(Shape shape, Row x, const vec* awake, vec* values) noexcept nogil:
    """Leaves the forecasts in `values`, with NaN for a sleeper."""
    cdef Py_ssize_t i
    for i in range(shape.size):
        values[i] = choose(positive(awake[i]), entry(shape, x, i), splat(NAN))
    return median_of(shape, values)


cdef inline bint put_to_sleep(
    Shape shape, Pack* pack, const vec* values, Median median, vec* awake
) noexcept nogil:
    """Returns whether anybody may have been.

    Real spikes lead away from zero, so a distance counts half on that side, but double if it is off
    the median's scale. Without a past, only those off the scale are suspect. Zero or a negative
    code often stands for a gap, so reaching zero adds to the distance, and more so if no error has
    ever been that large. Doubt weighs only on gross distances, so a mended expert is back at once.
    Two experts are equally far from their median, and the last outcome decides between them.
    """
    cdef const State* state = <State*>pack.state
    cdef vec* distances = pack.scratch + shape.size
    cdef vec* suspects = pack.staging + shape.size  # their distances as counted, or else 0
    cdef bits has_past = positive(pack.age), crowd = less(splat(2), median.voters)
    cdef bits is_outward, is_off_scale, is_suspect, found = no_lanes()
    cdef vec gap, limit, weight, from_zero, proven
    cdef vec size = absolute(median.value), outward = with_sign(splat(1), median.value)
    cdef vec moved = with_sign(splat(1), median.value - state.last_outcome)
    cdef vec far = state.far + 3.0 * state.far / maximum(pack.age, splat(1))  # few rows mislead
    cdef bits is_far_from_zero = positive(state.peak) & less(state.peak, size)
    cdef vec for_zero = size * choose(is_far_from_zero, splat(11), splat(3))
    cdef vec noise = maximum(state.second_distance, state.last_error)
    cdef bits keeps_sign = is_far_from_zero | less(6.0 * noise, size)  # unlike returns, say
    cdef Py_ssize_t i
    for i in range(shape.size):
        gap = values[i] - median.value
        distances[i], is_outward = absolute(gap), positive(outward * gap)
        is_off_scale = less(size * choose(is_outward, splat(5), splat(0.9)), distances[i])
        is_off_scale &= positive(size)
        weight = choose(is_outward, choose(is_off_scale, splat(2), splat(0.5)), splat(1))
        from_zero = choose(keeps_sign, outward * values[i], absolute(values[i]))
        suspects[i] = weight * distances[i] + only(less(from_zero, 0.01 * size), for_zero)
        suspects[i] *= 1.0 + only(less(0.5 * size, distances[i]), 16.0 * state.doubts[i])
        limit = far * maximum(state.distances[i], state.second_distance) + TIE * size
        is_suspect = has_past & (crowd | positive(moved * gap))
        is_suspect &= less(maximum(limit, 2.0 * state.last_error), suspects[i])
        is_suspect |= ~has_past & crowd & is_off_scale
        proven = choose(positive(gap), state.right_above[i], state.right_below[i])
        is_suspect &= less(2.0 * proven, distances[i])
        suspects[i] = only(is_suspect, suspects[i])
        found |= is_suspect
    if likely(not any_lane(found)):
        return False
    # Where the others disagree too, nobody stands out. Among few, the median distance runs large.
    limit = 1.5 * state.far * (median.voters - 2.0) / median.voters
    limit = choose(has_past, limit, 2.0 * limit)
    limit = only(crowd, limit * median_of(shape, distances).value)
    for i in range(shape.size):
        awake[i] = only(~less(limit, suspects[i]), awake[i])
    return True


cdef inline vec second_largest(Shape shape, const vec* values, vec largest) noexcept nogil:
    cdef Accumulator others = starting_at(0)
    cdef bits is_largest, count = no_lanes()
    cdef Py_ssize_t i
    for i in range(shape.size):
        is_largest = equal(values[i], largest)
        count = counted(count, is_largest)
        feed(shape, &others, maximum, only(~is_largest, values[i]))
    return choose(less(splat(1), total_count(shape, count)), largest, fold(shape, others, maximum))


cdef inline vec discount_for(const State* state, vec error, vec scale) noexcept nogil:
    cdef vec share, limit = state.wild * scale
    cdef bits is_wild = less(limit, error) & positive(limit)
    if likely(not any_lane(is_wild)):
        return splat(1)
    share = choose(is_wild, limit / error, splat(1))
    return (share * share) * (share * share)


cdef inline vec proven_distance(vec before, vec gap, bits slept, bits right) noexcept nogil:
    """It grows when a sleeper is right, and is forfeited by a miss of about that size."""
    cdef vec after = choose(slept & right, maximum(gap, before), before)
    return only(right | slept | ~less(before, 2.0 * gap), after)


cdef inline bits judge_expert(
    State* state, Py_ssize_t i, vec gap, bits present, bits slept, bits right
) noexcept nogil:
    """Returns whether it is to be learned from even if it slept.

    A faulty expert is sometimes right by luck, and would gain weight if only those rows counted.
    """
    cdef vec doubt = state.doubts[i]
    doubt += only(present, 0.1 * (only(slept & ~right, splat(1)) - doubt))
    state.doubts[i] = only(less(splat(1e-3), doubt), doubt)  # it would end up subnormal, and slow
    right &= less(doubt, splat(0.05))
    state.right_above[i] = proven_distance(state.right_above[i], gap, slept, right)
    state.right_below[i] = proven_distance(state.right_below[i], -gap, slept, right)
    return right


cdef inline vec learn_from_outcome(
    Shape shape, Pack* pack, const Loss* loss, Median median, vec* awake
) noexcept nogil:
    """Wake the experts that were right, follow the usual sizes, and return the row's importance."""
    cdef State* state = <State*>pack.state
    cdef vec x, gap, error = absolute(median.value - loss.y)
    cdef bits was_right, present, slept, counts
    cdef bits active = loss.active & equal(error, error) & positive(median.voters)
    cdef vec rate = maximum(splat(1) / (pack.age + 1.0), splat(0.05))
    cdef Accumulator errors = starting_at(0), farthest = starting_at(0), total = starting_at(0)
    cdef vec* distances = pack.scratch + shape.size
    cdef Py_ssize_t i
    rate = only(active & less(splat(1), median.voters), rate)
    for i in range(shape.size):
        x = entry(shape, loss.x, i)
        was_right = less(absolute(x - loss.y), 0.5 * error)
        present = active & positive(degree_awake(shape, loss, i))
        slept, gap = present & ~positive(awake[i]), only(present, x - median.value)
        was_right = judge_expert(state, i, gap, present, slept, was_right)
        awake[i] = choose(was_right, degree_awake(shape, loss, i), awake[i])
        counts = active & positive(awake[i])
        distances[i] = only(counts, absolute(gap))
        state.distances[i] += only(counts, rate * (distances[i] - state.distances[i]))
        feed(shape, &errors, maximum, only(counts, absolute(x - loss.y)))
        feed(shape, &farthest, maximum, distances[i])
        feed(shape, &total, plus, distances[i])
    cdef vec largest = fold(shape, farthest, maximum)
    x = second_largest(shape, distances, largest)
    # Among many experts even the second farthest may be a stray, which would hide others' faults.
    cdef vec cap = 2.0 * fold(shape, total, plus) / maximum(median.voters, splat(1))
    state.second_distance += rate * (choose(less(cap, x), cap, x) - state.second_distance)

    cdef vec scale = choose(positive(state.peak), state.peak, absolute(median.value))
    cdef vec importance = discount_for(state, error, maximum(scale, largest))
    state.peak = maximum(maximum(largest, importance * fold(shape, errors, maximum)), state.peak)
    state.round_error = choose(active, maximum(error, state.round_error), state.round_error)
    state.last_outcome = choose(active & equal(importance, splat(1)), loss.y, state.last_outcome)
    pack.age += only(active, splat(1))
    return importance


cdef inline void close_round(State* state) noexcept nogil:
    """Each wild round raises the peak a little, so errors that have grown for good will count."""
    cdef vec importance = discount_for(state, state.round_error, state.peak)
    cdef bits learned = at_most(splat(0), state.round_error)
    state.last_error = choose(learned, importance * state.round_error, state.last_error)
    state.peak *= choose(less(importance, splat(1)), splat(1.1), splat(1))
    state.round_error = splat(-1)


cdef inline Outcome screen(Shape shape, Pack* pack, const Loss* loss) noexcept nogil:
    cdef vec* values = pack.scratch
    cdef vec* awake = pack.staging
    cdef Loss screened = loss[0]
    cdef bint has_sleepers = loss.forecasts.awake != NULL
    cdef vec faults = splat(0)  # an infinity is an error, and no outlier
    cdef Py_ssize_t i
    if loss.forecasts.were_issued:
        recall_issued(shape, loss, awake)
    for i in range(shape.size):
        if loss.forecasts.were_issued:
            has_sleepers |= any_lane(less(awake[i], degree_awake(shape, loss, i)))
        else:
            awake[i] = degree_awake(shape, loss, i)
            faults += only(positive(awake[i]), 0.0 * entry(shape, loss.x, i))
    cdef Median median = median_awake(shape, loss.x, awake, values)
    if not loss.forecasts.were_issued and put_to_sleep(shape, pack, values, median, awake):
        has_sleepers, median = True, median_awake(shape, loss.x, awake, values)
    keep_issued(shape, loss, awake)
    if any_lane(equal(loss.y, loss.y)):
        screened.forecasts.importance *= learn_from_outcome(shape, pack, loss, median, awake)
        if loss.forecasts.closes_round:
            close_round(<State*>pack.state)

    screened.forecasts.awake = awake if has_sleepers else NULL
    pass_over_issued(&screened, shape)
    cdef Outcome outcome = play(pack.children, &screened)
    if loss.forecasts.with_weights:
        copy_row(shape, pack.children.weights, splat(1), pack.weights)
    outcome.loss += fold_lanes(shape, plus, faults)
    return outcome


cdef inline Outcome play_screened(Pack* pack, const Loss* loss) noexcept nogil:
    return screen(pack.shape, pack, loss) if pack.shape.packed else screen(wide(pack), pack, loss)


cdef inline bint fits(const Node* node) noexcept nogil:
    return wraps(node, node.domain.dim)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.play, rule.info.traits = play_screened, PACKABLE | FORECASTS_ONLY
    rule.info.least_children, rule.info.fits = 1, fits
    has_state(rule, &state, sizeof(state))
    number(rule, "far", &state.far)
    number(rule, "wild", &state.wild)
    number(rule, "peak", &state.peak)
    number(rule, "last_error", &state.last_error)
    number(rule, "round_error", &state.round_error)
    number(rule, "last_outcome", &state.last_outcome)
    number(rule, "second_distance", &state.second_distance)
    array(rule, "distances", &state.distances)
    array(rule, "doubts", &state.doubts)
    array(rule, "right_above", &state.right_above)
    array(rule, "right_below", &state.right_below)

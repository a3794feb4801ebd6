# Spans that begin from a guess. A guess counts only if the span before it has ended in that state,
# so a wrong one costs time and nothing else. A short trial first shows whether guessing will pay.

cdef enum:
    SHORTEST_GUESSED = 16384  # rounds
    TRIAL_SHARE = 256  # a step of a trial takes one round in so many
    TRIAL_STEPS = 16
    WIDEST_FORGETFUL = 12  # a longer point fills the lanes by itself

cdef double AGREEMENT = 1e-13  # relative. Two ways to one point differ so much by rounding alone


cdef bint may_guess(const Job* job) noexcept nogil:
    """A user's loss is never called at a point that the learner does not play."""
    return (
        can_be_cut(job) and job.members == 1 and job.rounds >= SHORTEST_GUESSED
        and job.loss < FUNCTION and not (job.sampled or job.untuned)
    )


cdef Py_ssize_t play_at_steady_rate(Job* rest, int threads) noexcept nogil:
    """Once an expert leads clearly, AdaHedge's rate stands still and it is cumulative."""
    cdef Py_ssize_t rounds = rest.rounds // 64, status
    cdef double rate[MAX_FIELDS]
    while rest.rounds > 4 * rounds:
        memcpy(rate, rate_of(rest, 0), rest.node.rule.rate_fields * sizeof(double))
        status = play_in_turn(rest, rounds, NULL, 1)
        if status != SUCCEEDED:
            return status
        if has_rate(rest, 0, rate):
            play_from_sums(rest, NULL, threads)
            rounds *= 3  # so that few guesses can fail
    return SUCCEEDED


cdef inline double weight_in(const Node* node, const double* record, Py_ssize_t i) noexcept nogil:
    return record[SCALE_AT] * record[node.places[node.number_count].in_record + i * node.spacing]


cdef double distance(
    const Node* node, const double* first, const double* second, const double* earlier
) noexcept nogil:
    """Between the points of two records. It is relative in each coordinate, since those may have
    any units. An earlier point helps to set them, in case a coordinate passes zero."""
    cdef double weight, difference, greatest = 0
    cdef Py_ssize_t i
    for i in range(node.domain.dim):
        weight = weight_in(node, first, i)
        difference = fabs(weight - weight_in(node, second, i))
        if difference:
            difference /= fabs(weight) + fabs(weight_in(node, earlier, i))
            greatest = max(greatest, difference)
    return greatest


cdef Py_ssize_t time_to_forget(const Job* job) noexcept nogil:
    """The rounds after which two copies that began apart agree, or 0 if that takes too long."""
    cdef Py_ssize_t steps, size = job.node.record_size, needed = 0
    cdef double apart, before = 0
    cdef Job copies
    cdef void* memory
    if job.node.domain.dim > WIDEST_FORGETFUL or not open_spans(job, 2, 0, 0, &copies, &memory):
        return 0
    cdef double* records = copies.records
    cdef Job trial = plain_job(job.node)
    trial.loss, trial.quantile, trial.records = job.loss, job.quantile, records
    trial.members, trial.rounds = 1, job.rounds // TRIAL_SHARE
    memcpy(records, job.records, size * sizeof(double))
    memcpy(records + size, job.records, size * sizeof(double))
    for steps in range(TRIAL_STEPS):  # the second copy misses the first step
        copies = part_of(job, 0, steps * trial.rounds, 0)
        trial.x, trial.y = copies.x, copies.y
        if play_members(&trial, NULL, NULL, 1) != SUCCEEDED:
            break
        apart = distance(job.node, records, records + size, job.records)
        if steps and apart <= AGREEMENT:
            needed = (steps + 1) * trial.rounds
            break
        if steps and apart > 0.25 * before:
            break
        trial.members, before = 2, apart
    free(memory)
    return needed


cdef Py_ssize_t play_after_forgetting(
    Job* rest, Py_ssize_t lead, DataSums* data, int threads
) noexcept nogil:
    """Every span begins `lead` rounds early, from the present state, which is right for the first.
    What the others record in those rounds is then overwritten by the span before."""
    cdef Py_ssize_t k, size = rest.node.record_size, status = SUCCEEDED
    cdef Py_ssize_t count = max(1, min(rest.rounds // (32 * lead), 8)) * 8
    cdef Py_ssize_t length = (rest.rounds - lead) // count
    cdef Job spans
    cdef void* memory
    cdef double* starts = open_spans(rest, count, length, count * size, &spans, &memory)
    if not starts:
        return SUCCEEDED
    for k in range(count):
        memcpy(spans.records + k * size, rest.records, size * sizeof(double))
        spans.records[k * size + AGE_AT] += k * length
        spans.records[k * size + BOUND_SUM_AT] = 0
    spans.rounds = lead
    cdef bint is_played = play_members(&spans, NULL, NULL, threads) == SUCCEEDED
    if is_played:
        adopt_spans(rest, &spans, 0, 1)
        memcpy(starts, spans.records, count * size * sizeof(double))
        spans = part_of(&spans, 0, lead, length)
        spans.members, spans.rounds = count, length
        for k in range(count):
            spans.records[k * size + BOUND_SUM_AT] = 0
        is_played = play_members(&spans, data, NULL, threads) == SUCCEEDED
    for k in range(count if is_played else 0):
        if distance(rest.node, rest.records, starts + k * size, starts) <= AGREEMENT:
            adopt_spans(rest, &spans, k, k + 1)
        else:
            status = play_in_turn(rest, length, NULL, 1)
        if status != SUCCEEDED:
            break
    free(memory)
    return status

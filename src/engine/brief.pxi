# Calls so short that reading their input in blocks would cost more than their rounds.
#
# Each plays clean data as the long way would, to the same bits. If the data is not clean, or a
# round fails, it changes nothing and says so: the caller then takes the long way, which explains.

cdef enum:
    BRIEF_WORK = 16384


cdef bint is_brief(Core learner, Py_ssize_t rounds) noexcept:
    return (
        learner.records and not learner._diverted
        and learner.members * learner.model.record_size <= SMALL_RECORD
        and 0 < learner.members * rounds * (learner.model.domain.dim + 2) <= BRIEF_WORK
    )


cdef bint attempt(Core learner, Job* job, Ledger ledger) except -1:
    """Play a job, and undo it if it fails. The caller holds the lock."""
    cdef double backup[SMALL_RECORD]
    cdef Tally tallies[SMALL_RECORD]
    cdef size_t size = learner.members * learner.model.record_size * sizeof(double)
    memcpy(backup, learner.records, size)
    memset(tallies, 0, learner.members * sizeof(Tally))
    job.tallies, job.age = tallies, learner._rounds
    cdef Py_ssize_t outcome
    if ledger is None:
        outcome = play_members(job, NULL, NULL, 1)
    else:
        outcome = play_job(job, &ledger.survey, 1)
    if outcome == SUCCEEDED and (ledger is None or ledger.add_tallies(tallies)):
        learner._rounds += job.rounds
        return True
    memcpy(learner.records, backup, size)
    raise_if_broken(outcome)
    return False


def run_briefly(Core learner, x, bint recording):
    """Linear losses. Returns the ledger, each round's loss if `recording`, and the bound."""
    if not (
        is_clean(x) and cnp.PyArray_NDIM(x) == 2 and is_brief(learner, cnp.PyArray_DIM(x, 0))
        and cnp.PyArray_DIM(x, 1) == learner.model.domain.dim
    ):
        return None
    cdef Job job = plain_job(&learner.model, learner.records, learner.members)
    job.x, job.rounds, job.audited = grid_of(x, 1), cnp.PyArray_DIM(x, 0), True
    cdef Ledger ledger = Ledger(learner.members, learner.model.domain.dim)
    ledger.expect(&job, ())
    losses = zeros(learner.members, job.rounds) if recording else None
    job.losses = grid_of(losses, 0)
    learner.enter(True)
    try:
        if not attempt(learner, &job, ledger):
            return None
        return ledger, losses, learner._bound(ledger.evidence, job.age == 0)
    finally:
        learner.leave()


cdef bint attempt_alone(Core learner, Job* job) except -1:
    learner.enter(True)
    try:
        return attempt(learner, job, None)
    finally:
        learner.leave()


def learn_briefly(Core learner, block):
    """One round of a dense block."""
    cdef Job job = job_on(block)
    job.model, job.records, job.members = &learner.model, learner.records, learner.members
    return is_brief(learner, 1) and block.x.ndim == 2 and attempt_alone(learner, &job)


def pull_briefly(Core learner, double arm, double loss, double lowest_loss, double highest_loss):
    """One round of a bandit that is not a batch. An arm of probability 0 makes it fail."""
    if not (is_brief(learner, 1) and 0 <= arm < learner.model.domain.dim):
        return False
    cdef Job job = plain_job(&learner.model, learner.records, 1)
    job.feedback, job.loss, job.rounds = ARM, GIVEN, 1
    job.lowest_loss, job.highest_loss = lowest_loss, highest_loss
    job.x.data = learner.records + learner.point_at  # any finite row will do
    job.y.data, job.actions.data = &loss, &arm
    return attempt_alone(learner, &job)

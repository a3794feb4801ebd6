# Calls so short that reading their input in blocks would cost more than their rounds.
#
# Each plays plain data as the long way would, to the same bits. If the data is not plain, or a
# round fails, it changes nothing and says so: the caller then takes the long way, which explains.

cdef enum:
    BRIEF_WORK = 16384


cdef bint is_brief(Core learner, Py_ssize_t rounds) noexcept:
    return (
        learner.records and not learner._diverted and learner.model.feedback == FULL
        and learner.is_small()
        and 0 < learner.members * rounds * (learner.model.domain.dim + 2) <= BRIEF_WORK
    )


def run_briefly(Core learner, losses, str record):
    """Linear losses. Returns the ledger, what was recorded, and the bound."""
    cdef Py_ssize_t dim = learner.model.domain.dim, rounds = 0
    if cnp.PyArray_CheckExact(losses):
        rounds = cnp.PyArray_SIZE(losses) // max(dim, 1)
    elif type(losses) is list:
        rounds = len(losses)
    if not is_brief(learner, rounds):
        return None
    cdef cnp.ndarray x = plain_floats(losses)
    if not has_shape(x, rounds, dim):
        return None
    cdef Job job = plain_job(&learner.model, learner.records, learner.members)
    cdef Ledger ledger = Ledger(learner.members, dim)
    job.x, job.rounds, job.audited, job.tallies = grid_of(x, 1), rounds, True, ledger.totals()
    ledger.expect(&job, ())
    recorded = {}
    if record != "totals":
        recorded["losses"] = zeros(learner.members, rounds)
        job.losses = grid_of(recorded["losses"], 0)
    if record == "weights":
        recorded["weights"] = np.empty((learner.members, rounds, dim))
        job.weights = grid_of(recorded["weights"], 1)
    learner.enter(True)
    try:
        if not succeeded(learner.attempt(&job, &ledger.survey)):
            return None
        return ledger, recorded, learner._bound(ledger.evidence, job.age == 0)
    finally:
        learner.leave()


def learn_briefly(Core learner, block):
    """One round of a dense block."""
    if not is_brief(learner, 1) or block.x.ndim != 2:
        return False
    cdef Job job = learner.job_on(block)
    learner.enter(True)
    cdef Py_ssize_t outcome = learner.attempt(&job, NULL)
    learner.leave()
    return succeeded(outcome)

# Live rounds of a learner that acts at random: drawing the action, and learning from its loss.


def draw(cnp.ndarray weights, uniforms):
    """For each distribution along the last axis, the index at which its running sum passes a
    uniform number. Both are clean; the numbers repeat if they are fewer than the distributions."""
    cdef cnp.ndarray numbers = plain_floats(uniforms)
    cdef Py_ssize_t k, dim = weights.shape[weights.ndim - 1]
    cdef cnp.ndarray drawn = cnp.PyArray_EMPTY(weights.ndim - 1, weights.shape, cnp.NPY_INTP, False)
    cdef Py_ssize_t* indices = <Py_ssize_t*>cnp.PyArray_DATA(drawn)
    cdef Py_ssize_t count = cnp.PyArray_SIZE(numbers)
    for k in range(cnp.PyArray_SIZE(drawn)):
        indices[k] = kernels.draw(data_of(weights) + k * dim, dim, data_of(numbers)[k % count])
    return drawn if drawn.ndim else indices[0]


def aim_probes(Core learner, cnp.ndarray normals):
    """The point that each member of a probing bandit plays, given one row of normal numbers."""
    cdef cnp.ndarray actions = learner.blank_points()
    cdef Model model = learner.model
    model.rule = <void*><size_t>RULES["aim_only"]
    cdef Job job = plain_job(&model, learner.records, learner.members)
    job.noise.data, job.actions = data_of(normals), Grid(data_of(actions), model.domain.dim, 0)
    cdef bint entered = learner.enter(False)
    job.feedback, job.age = PROBE, learner._rounds
    cdef Py_ssize_t outcome = play_members(&job, NULL, NULL, 1)
    if entered:
        learner.leave()
    raise_if_broken(outcome)
    return actions


cdef Py_ssize_t learn_blindly(
    Core learner, const double* actions, const double* losses
) noexcept nogil:
    """One round of a bandit, undone if it fails. The caller holds the lock."""
    cdef Job job = plain_job(&learner.model, learner.records, learner.members)
    job.feedback, job.loss, job.rounds = learner.model.feedback, GIVEN, 1
    job.x = Grid(learner.records + learner.point_at, learner.model.record_size, 0)  # any finite row
    job.y = Grid(<double*>losses, 1, 0)
    job.actions = Grid(<double*>actions, 1 if job.feedback == ARM else learner.model.domain.dim, 0)
    return learner.attempt(&job, NULL)


def learn_from_actions(Core learner, actions, losses, bint within_a_change=False):
    """Returns False, with the learner unchanged, unless both are plain, fit and are valid."""
    cdef cnp.ndarray played = few_floats(actions, learner.members * learner.model.domain.dim)
    cdef cnp.ndarray told = few_floats(losses, learner.members)
    cdef Py_ssize_t members = learner.members if learner.batched else ABSENT_AXIS
    cdef Py_ssize_t dim = ABSENT_AXIS if learner.model.feedback == ARM else learner.model.domain.dim
    if learner.records == NULL or not (
        has_shape(played, members, dim) and has_shape(told, members, ABSENT_AXIS)
    ):
        return False
    cdef bint entered = learner.enter(not within_a_change)
    cdef Py_ssize_t outcome = learn_blindly(learner, data_of(played), data_of(told))
    if entered:
        learner.leave()
    return succeeded(outcome)

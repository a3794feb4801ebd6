# Live rounds of a learner that acts at random: drawing the action, and learning from its loss.


def draw(cnp.ndarray weights, uniforms, cnp.ndarray probabilities=None):
    """For each distribution along the last axis, the index at which its running sum passes a
    uniform number. Both are clean; the numbers repeat if they are fewer than the distributions.

    `probabilities` receives the weight at each index.
    """
    cdef cnp.ndarray numbers = plain_floats(uniforms)
    cdef Py_ssize_t k, dim = weights.shape[weights.ndim - 1]
    cdef cnp.ndarray drawn = cnp.PyArray_EMPTY(weights.ndim - 1, weights.shape, cnp.NPY_INTP, False)
    cdef Py_ssize_t* indices = <Py_ssize_t*>cnp.PyArray_DATA(drawn)
    cdef Py_ssize_t count = cnp.PyArray_SIZE(numbers)
    for k in range(cnp.PyArray_SIZE(drawn)):
        indices[k] = kernels.draw(data_of(weights) + k * dim, dim, data_of(numbers)[k % count])
        if probabilities is not None:
            data_of(probabilities)[k] = data_of(weights)[k * dim + indices[k]]
    return drawn if drawn.ndim else indices[0]


def aim_probes(Core learner, cnp.ndarray normals):
    """The point that each member of a probing bandit plays, given one row of normal numbers, and
    its draw: the direction, followed by the radius."""
    cdef cnp.ndarray actions = learner.blank_points()
    cdef Model model = learner.model
    cdef cnp.ndarray draws = zeros(learner.members, model.domain.dim + 1)
    model.rule = <void*><size_t>RULES["aim_only"]
    cdef Job job = plain_job(&model, learner.records, learner.members)
    job.noise.data, job.actions = data_of(normals), Grid(data_of(actions), model.domain.dim, 0)
    job.draws = Grid(data_of(draws), model.domain.dim + 1, 0)
    cdef bint entered = learner.enter(False)
    job.feedback, job.age = PROBE, learner._rounds
    cdef Py_ssize_t outcome = play_members(&job, NULL, NULL, 1)
    if entered:
        learner.leave()
    raise_if_broken(outcome)
    return actions, draws


cdef Py_ssize_t learn_blindly(
    Core learner, const double* actions, const double* losses, const double* draws
) noexcept nogil:
    """One round of a bandit, undone if it fails. The caller holds the lock. If `draws` is NULL,
    the actions count as drawn at the present weights."""
    cdef Job job = plain_job(&learner.model, learner.records, learner.members)
    cdef Py_ssize_t dim = learner.model.domain.dim
    job.feedback, job.loss, job.rounds = learner.model.feedback, GIVEN, 1
    job.x = Grid(learner.records + learner.point_at, learner.model.record_size, 0)  # any finite row
    job.y = Grid(<double*>losses, 1, 0)
    job.actions = Grid(<double*>actions, 1 if job.feedback == ARM else dim, 0)
    job.draws = Grid(<double*>draws, 1 if job.feedback == ARM else dim + 1, 0)
    return learner.attempt(&job, NULL)


cdef inline bint is_probability(double number) noexcept:
    return 0 < number <= 1 + 1e-9  # a weight may round to more than 1


cdef bint are_draws(Core learner, cnp.ndarray draws) noexcept:
    if learner.model.feedback == PROBE:
        return has_shape(draws, learner.members, learner.model.domain.dim + 1)
    if not has_shape(draws, learner.members if learner.batched else ABSENT_AXIS, ABSENT_AXIS):
        return False
    for k in range(learner.members):
        if not is_probability(data_of(draws)[k]):
            return False
    return True


def learn_from_actions(Core learner, actions, losses, draws=None, bint within_a_change=False):
    """Returns False, with the learner unchanged, unless all are plain, fit and are valid.

    `draws` holds the arms' probabilities, or is that of `aim_probes`.
    """
    cdef cnp.ndarray played = few_floats(actions, learner.members * learner.model.domain.dim)
    cdef cnp.ndarray told = few_floats(losses, learner.members)
    cdef cnp.ndarray drawn = few_floats(draws, learner.members)
    cdef Py_ssize_t members = learner.members if learner.batched else ABSENT_AXIS
    cdef Py_ssize_t dim = ABSENT_AXIS if learner.model.feedback == ARM else learner.model.domain.dim
    if learner.records == NULL or not (
        has_shape(played, members, dim) and has_shape(told, members, ABSENT_AXIS)
        and (draws is None or are_draws(learner, drawn))
    ):
        return False
    cdef bint entered = learner.enter(not within_a_change)
    cdef Py_ssize_t outcome = learn_blindly(
        learner, data_of(played), data_of(told), NULL if draws is None else data_of(drawn)
    )
    if entered:
        learner.leave()
    return succeeded(outcome)


def learn_from_arm(Core learner, double arm, loss, double probability):
    """The same for one `Arm`, without the arrays that would cost as much as the round."""
    if learner.records == NULL or learner.batched or learner.model.feedback != ARM:
        return False
    if not (isinstance(loss, float) and is_probability(probability)):
        return False
    cdef double told = loss
    learner.enter(True)
    cdef Py_ssize_t outcome = learn_blindly(learner, &arm, &told, &probability)
    learner.leave()
    return succeeded(outcome)

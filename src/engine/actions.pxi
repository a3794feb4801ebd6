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


def aim_probes(Program learner, cnp.ndarray normals):
    """The point that each member of a probing bandit plays, given one row of normal numbers, and
    its draw: the direction, followed by the radius."""
    cdef cnp.ndarray actions = learner.blank_points()
    cdef Job job = plain_job(learner.root)
    cdef Py_ssize_t dim = learner.root.domain.dim
    cdef cnp.ndarray draws = zeros(job.members, dim + 1)
    if learner.root.feedback != PROBE or cnp.PyArray_SIZE(normals) != dim:
        raise ValueError("this needs a probing bandit, and a number for each coordinate")
    job.feedback, job.noise.data = PROBE, data_of(normals)
    job.actions, job.draws = Grid(data_of(actions), dim, 0), Grid(data_of(draws), dim + 1, 0)
    cdef bint entered = learner.journal.enter(False)
    cdef Py_ssize_t status = learner.play_round(&job)
    if entered:
        learner.journal.leave()
    raise_if_broken(status)
    return actions, draws


cdef Py_ssize_t learn_blindly(
    Program learner, const double* actions, const double* losses, const double* draws
) noexcept nogil:
    """Attempt one round of a bandit. If `draws` is NULL, the actions count as drawn at the
    present weights."""
    cdef const Node* node = learner.root
    cdef Job job = plain_job(node)
    job.feedback, job.loss, job.rounds = node.feedback, GIVEN, 1
    job.x.data = node.records + node.places[node.number_count].in_record  # any finite row
    job.y = Grid(<double*>losses, 1, 0)
    job.actions = Grid(<double*>actions, 1 if job.feedback == ARM else node.domain.dim, 0)
    job.draws = Grid(<double*>draws, 1 if job.feedback == ARM else node.domain.dim + 1, 0)
    return learner.attempt(&job) if node.feedback != FULL else 0


cdef inline bint is_probability(double number) noexcept:
    return 0 < number <= 1 + 1e-9  # a weight may round to more than 1


cdef bint are_draws(const Node* node, Py_ssize_t members, cnp.ndarray draws) noexcept:
    if node.feedback == PROBE:
        return has_shape(draws, node.members, node.domain.dim + 1)
    if not has_shape(draws, members, ABSENT_AXIS):
        return False
    for k in range(node.members):
        if not is_probability(data_of(draws)[k]):
            return False
    return True


cdef bint learn_alone(
    Program learner, const double* actions, const double* losses, const double* draws
) except -1:
    learner.enter_to_change()
    cdef Py_ssize_t status = learn_blindly(learner, actions, losses, draws)
    try:
        if not succeeded(status):
            learner._require_points(0)
    finally:
        learner.settle(status)
        learner.journal.leave()
    return succeeded(status)


def learn_from_actions(Program learner, actions, losses, draws=None):
    """Returns False, with the learner unchanged, unless all are plain, fit and are valid.

    `draws` holds the arms' probabilities, or is that of `aim_probes`.
    """
    cdef const Node* node = &learner.checked_tree().node
    cdef cnp.ndarray played = few_floats(actions, node.members * node.domain.dim)
    cdef cnp.ndarray told = few_floats(losses, node.members)
    cdef cnp.ndarray drawn = few_floats(draws, node.members)
    cdef Py_ssize_t members = node.members if learner.tree.batched else ABSENT_AXIS
    cdef Py_ssize_t dim = ABSENT_AXIS if node.feedback == ARM else node.domain.dim
    return (
        has_shape(played, members, dim) and has_shape(told, members, ABSENT_AXIS)
        and (draws is None or are_draws(node, members, drawn))
        and learn_alone(
            learner, data_of(played), data_of(told), NULL if draws is None else data_of(drawn)
        )
    )


def learn_from_arm(Program learner, double arm, loss, double probability):
    """The same for one `Arm`, without the arrays that would cost as much as the round."""
    if learner.checked_tree().batched or learner.root.feedback != ARM:
        return False
    if not (isinstance(loss, float) and is_probability(probability)):
        return False
    cdef double told = loss
    return learn_alone(learner, &arm, &told, &probability)

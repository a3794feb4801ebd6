# An estimator's single example, which would cost several times as much in Python.


def learn_example(
    Guard guard not None, Standardizer standardizer not None, list learners not None,
    dict x not None, dict columns not None, double y, double weight,
):
    """Within a change of the guard: learn from named features, and a target or a label's number.

    Returns False, having changed nothing, if the example needs more: room for new features, or a
    fresh start.
    """
    cdef list newcomers = []
    cdef Sparse features = named_row(x, columns, newcomers)
    cdef Progress sums = standardizer.sums
    if features.dim >= (<Program?>learners[0]).checked_tree().node.domain.dim:
        return False
    if standardizer.overwhelms(weight, sums.summed_weights + sums.slighted):
        return False
    cdef list frequent = standardizer.frequent[:]

    def undo():
        standardizer.sums, standardizer.frequent = sums, frequent
        for name in newcomers:
            columns.pop(name, None)

    guard.journal.on_failure(undo)
    save_moments(guard.journal, standardizer, features)
    for name in newcomers:
        columns[name] = len(columns)
    cdef Example example = Example(weight, y, 1, 0, 1)
    cdef Sparse row = standardizer.standardized(features, &example, True)
    cdef Program learner
    cdef Py_ssize_t k
    for k, learner in enumerate(learners):
        learner._join(guard)
        if standardizer.regresses:
            learned = learn_row(learner, row, SQUARED, example.target)
        else:  # the first learner scores every label but the first, and learner k label k
            learned = learn_row(learner, row, LOGISTIC, y == k if k else y != 0)
        if not learned:
            raise OverflowError("the loss or the weights overflow")
    return True


cdef int save_moments(Journal journal, Standardizer standardizer, Sparse features) except -1:
    """All that a row can change: the target's, its own features', and the frequent ones'."""
    cdef Py_ssize_t k, column, size = features.size, width = sizeof(Moments) // sizeof(double)
    if not standardizer.active or features.dim >= standardizer.moments.shape[0]:
        return 0
    journal.hold(standardizer.moments)
    for k in range(1 + size + len(standardizer.frequent)):
        if k > size:
            column = standardizer.frequent[k - size - 1]
        else:
            column = features.rows.columns[k - 1] + 1 if k else 0
        if not journal.save(data_of(standardizer.moments) + column * width, width):
            raise MemoryError()

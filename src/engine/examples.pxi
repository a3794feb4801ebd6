# An estimator's single example. It runs no Python, so no interrupt can split it.


def learn_example(
    Standardizer standardizer not None, list learners not None, dict x not None,
    dict columns not None, double y, double weight,
):
    """Learn from named features, and a target or the number of a label.

    Returns False, having changed nothing, if the example needs more: room for new features, a
    fresh start, or an error for an overflow.
    """
    cdef list newcomers = []
    cdef Sparse features = named_row(x, columns, newcomers)
    cdef Progress sums = standardizer.sums
    if features.dim >= (<Core?>learners[0]).model.domain.dim:
        return False
    if standardizer.overwhelms(weight, sums.summed_weights + sums.slighted):
        return False
    cdef list frequent = standardizer.frequent[:]
    cdef cnp.ndarray saved = blank(
        (1 + features.size + len(frequent)) * standardizer.moments.shape[1], cnp.NPY_DOUBLE
    )
    for name in newcomers:  # first, since a name may have a hash that is written in Python
        columns[name] = len(columns)
    cdef Example example = Example(weight, y, 1, 0, 1)
    copy_moments(standardizer, features, <Moments*>data_of(saved), restore=False)
    cdef Sparse row = standardizer.standardized(features, &example, True)
    if standardizer.regresses:
        learned = learn_row(learners[0], row, "squared", example.target)
    else:
        learned = learn_label(learners, row, y)
    if not learned:
        standardizer.sums, standardizer.frequent = sums, frequent
        copy_moments(standardizer, features, <Moments*>data_of(saved), restore=True)
        for name in newcomers:
            del columns[name]
    return learned


cdef bint learn_label(list learners, Sparse row, double label) except -1:
    """The first learner scores every label but the first, and learner k label k. All or none do."""
    cdef Py_ssize_t k, size = (<Core>learners[0]).model.field_count * (row.size + 1)
    cdef Core learner
    if len(learners) == 1:
        return learn_row(learners[0], row, "logistic", label != 0)
    cdef cnp.ndarray saved = blank(len(learners) * size, cnp.NPY_DOUBLE)
    for k, learner in enumerate(learners):
        require_row(learner, row)
        copy_touched(learner, row, data_of(saved) + k * size, restore=False)
        if not learn_row(learner, row, "logistic", label == k if k else label != 0):
            for k, learner in enumerate(learners[:k]):
                copy_touched(learner, row, data_of(saved) + k * size, restore=True)
                learner._rounds -= 1
            return False
    return True


cdef int copy_moments(
    Standardizer standardizer, Sparse features, Moments* saved, bint restore
) except -1:
    """All that a row can change: the target's, its own features', and the frequent ones'."""
    cdef Py_ssize_t k, column, size = features.size
    if not standardizer.active or features.dim >= standardizer.moments.shape[0]:
        return 0
    cdef Moments* moments = <Moments*>data_of(standardizer.moments)
    for k in range(1 + size + len(standardizer.frequent)):
        if k > size:
            column = standardizer.frequent[k - size - 1]
        else:
            column = features.rows.columns[k - 1] + 1 if k else 0
        if restore:
            moments[column] = saved[k]
        else:
            saved[k] = moments[column]

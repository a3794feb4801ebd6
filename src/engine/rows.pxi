# One sparse row at a time, for a learner that is not a batch, without the cost of a match.


def predict_row(Core learner, Sparse row):
    """w . x"""
    require_row(learner, row)
    cdef const double* point = learner.records + learner.point_at
    cdef double product = 0
    cdef Py_ssize_t k
    for k in range(row.size):
        product += point[row.rows.columns[k] * learner.model.spacing] * row.rows.values[k]
    return learner.records[learner.scale_at] * product


def learn_row(Core learner, Sparse row, str loss, double y):
    """Returns False, with the learner unchanged, if the round overflows."""
    require_row(learner, row)
    cdef Job job = plain_job(&learner.model, learner.records, 1)
    job.feedback, job.sparse, job.supports = SPARSE, row.rows, learner.own_supports()
    job.loss, job.y.data = LOSSES[loss], &y
    cdef cnp.ndarray saved = blank(learner.model.field_count * (row.size + 1), cnp.NPY_DOUBLE)
    learner.enter(True)
    job.rounds, job.age = 1, learner._rounds
    copy_touched(learner, row, data_of(saved), restore=False)
    cdef Py_ssize_t outcome = kernels.play(&job, 0, 1)
    if outcome == SUCCEEDED:
        learner._rounds += 1
    else:
        copy_touched(learner, row, data_of(saved), restore=True)
    learner.leave()
    raise_if_broken(outcome)
    return outcome == SUCCEEDED


cdef int require_row(Core learner, Sparse row) except -1:
    if (
        learner is None or learner.members != 1
        or row is None or row.rounds != 1 or row.dim > learner.model.domain.dim
    ):
        raise ValueError("this needs one row that fits the learner, and no batch")


cdef void copy_touched(Core learner, Sparse row, double* saved, bint restore) noexcept:
    cdef const Field* field
    cdef double* place
    cdef Py_ssize_t f, k
    for f in range(learner.model.field_count):
        field = &learner.model.fields[f]
        for k in range(row.size if field.axes else 1):
            place = learner.records + field.in_record
            place += row.rows.columns[k] * learner.model.spacing if field.axes else 0
            if restore:
                place[0] = saved[0]
            else:
                saved[0] = place[0]
            saved += 1

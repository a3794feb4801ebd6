# One sparse row at a time, for a learner that is not a batch.


def predict_row(Program learner, Sparse row):
    """w . x"""
    require_row(learner, row)
    cdef const Node* node = learner.root
    cdef const double* point = node.records + node.places[node.number_count].in_record
    cdef double product = 0
    cdef Py_ssize_t k
    for k in range(row.size):
        product += point[row.rows.columns[k] * node.spacing] * row.rows.values[k]
    return node.records[SCALE_AT] * product


cdef bint learn_row(Program learner, Sparse row, LossKind loss, double y) except -1:
    """Within a change. Returns False if the round overflows."""
    require_row(learner, row)
    cdef Job job = plain_job(learner.root)
    job.sparse, job.loss, job.y.data, job.rounds = row.rows, loss, &y, 1
    return succeeded(learner.play_sparse(&job, NULL, 1))


cdef int require_row(Program learner, Sparse row) except -1:
    if (
        learner is None or learner.checked_tree().batched
        or row is None or row.rounds != 1 or row.dim > learner.root.domain.dim
    ):
        raise ValueError("this needs one row that fits the learner, and no batch")

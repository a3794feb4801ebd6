# The best sequence of experts with few switches, by dynamic programming.


def extend_paths(
    const double[:, ::1] losses, double[:, ::1] totals, unsigned char[:, :, ::1] switched=None,
    Py_ssize_t[:, ::1] leaders=None,
):
    """Add these rounds to totals[m, k]: the least loss with at most m switches that ends on k.

    To trace a path back, switched[t, m - 1, k] says whether it came to k in round t, and
    leaders[t, m - 1] from which expert.
    """
    cdef Py_ssize_t t, m, k, leader, n = totals.shape[1], switches = totals.shape[0] - 1
    cdef bint traces = switched is not None
    cdef double least, least_before
    cdef double* row
    with nogil:
        for t in range(losses.shape[0]):
            least_before = INFINITY  # of the last round, with one switch fewer
            for m in range(switches + 1):
                row, least = &totals[m, 0], INFINITY
                for k in range(n):
                    least = row[k] if row[k] < least else least
                if traces and m < switches:
                    leader = 0
                    while row[leader] > least:
                        leader += 1
                    leaders[t, m] = leader
                for k in range(n if traces and m else 0):
                    switched[t, m - 1, k] = least_before < row[k]
                for k in range(n):
                    row[k] = (least_before if least_before < row[k] else row[k]) + losses[t, k]
                least_before = least

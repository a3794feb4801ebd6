# Sparse rows, checked once so that no kernel can be sent outside its arrays.


@cython.final
cdef class Sparse:
    """Rows in compressed form. `ordered` says that in each the columns strictly ascend."""

    cdef SparseRows rows
    cdef readonly cnp.ndarray starts, columns, values
    cdef readonly tuple shape
    cdef readonly bint ordered

    def __init__(self, starts, columns, values, Py_ssize_t dim, Py_ssize_t first_round=0):
        """`starts` begin at 0. The columns are copied, so the caller cannot change them later."""
        self.starts = np.array(starts, dtype=np.intp)
        self.values = values
        cdef Py_ssize_t t, k, count = len(values), rounds = len(self.starts) - 1
        cdef const Py_ssize_t* edges = <Py_ssize_t*>data_of(self.starts)
        if not is_clean(values) or len(columns) != count or edges[0] or edges[rounds] != count:
            raise ValueError("x is a corrupt sparse matrix: indptr does not match its entries")
        self.columns = np.array(columns, dtype=np.intc)
        if columns.dtype != np.intc:  # an index that the conversion has wrapped becomes invalid
            self.columns[self.columns != columns] = -1
        cdef const int* places = <int*>data_of(self.columns)
        cdef Py_ssize_t longest = 0
        cdef bint ordered = True, valid = True
        with nogil:
            for t in range(rounds):
                valid = edges[t] <= edges[t + 1] <= count
                for k in range(edges[t], edges[t + 1] if valid else 0):
                    valid &= <size_t>places[k] < <size_t>dim
                    ordered &= k == edges[t] or places[k - 1] < places[k]
                longest = max(longest, edges[t + 1] - edges[t])
                if not valid:
                    break
        if not valid:
            raise ValueError(
                f"x is a corrupt sparse matrix: round {first_round + t} has an index that is "
                f"out of range for its {dim} columns"
            )
        self.rows = SparseRows(edges, places, data_of(self.values), longest)
        self.shape, self.ordered = (rounds, dim), ordered

    @property
    def size(self):
        return len(self.values)

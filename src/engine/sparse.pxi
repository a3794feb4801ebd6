# Sparse rows, checked once so that no kernel can be sent outside its arrays.


cdef inline int headroom(int column, int last) noexcept:
    """Negative unless the column lies between 0 and `last`."""
    return column | <int>(<unsigned>last - <unsigned>column)


cdef Py_ssize_t copy_columns(
    const int* given, int* copy, Py_ssize_t count, Py_ssize_t dim
) noexcept:
    """Returns how many fail to exceed the one before, or -1 if any is out of range."""
    cdef Py_ssize_t k, start = 1, descents = 0
    cdef int lane, found, last = min(dim, <Py_ssize_t>INT_MAX + 1) - 1
    memcpy(copy, given, count * sizeof(int))
    cdef int outside = headroom(copy[0], last) if count else 0
    while start + 128 <= count:  # a constant length, which the compiler turns into vector code
        found = 0
        for lane in range(128):
            outside |= headroom(copy[start + lane], last)
            found += copy[start + lane] <= copy[start + lane - 1]
        descents, start = descents + found, start + 128
    for k in range(start, count):
        outside |= headroom(copy[k], last)
        descents += copy[k] <= copy[k - 1]
    return -1 if outside < 0 else descents


@cython.final
cdef class Sparse:
    """Rows in compressed form. `ordered` says that in each the columns strictly ascend."""

    cdef SparseRows rows
    cdef readonly cnp.ndarray starts
    cdef cnp.ndarray column_store, value_store, importances
    cdef Py_ssize_t rounds, dim
    cdef readonly Py_ssize_t size
    cdef readonly bint ordered

    def __init__(self, starts, columns, values, Py_ssize_t dim, Py_ssize_t first_round=0):
        """`starts` begin at 0. The columns are copied, so the caller cannot change them later."""
        self.starts, self.value_store = np.array(starts, dtype=np.intp), values
        self.size, self.rounds, self.dim = len(values), len(self.starts) - 1, dim
        cdef const Py_ssize_t* edges = <Py_ssize_t*>data_of(self.starts)
        cdef bint sound = self.rounds >= 0 and is_clean(values) and len(columns) == self.size
        cdef Py_ssize_t t
        for t in range(self.rounds):
            sound &= edges[t] <= edges[t + 1]
        if not sound or edges[0] or edges[self.rounds] != self.size:
            raise ValueError("x is a corrupt sparse matrix: indptr does not match its entries")
        cdef cnp.ndarray given = cnp.PyArray_FROM_OTF(
            columns, cnp.NPY_INT, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
        )
        if columns.dtype != np.intc:  # an index that the conversion has wrapped becomes invalid
            given[given != columns] = -1
        self.column_store = blank(self.size + LOOKAHEAD, cnp.NPY_INT)
        cdef int* copied = <int*>data_of(self.column_store)
        cdef Py_ssize_t descents = copy_columns(<int*>data_of(given), copied, self.size, dim)
        if descents < 0:
            t = self.starts.searchsorted((self.columns.view(np.uintc) >= dim).argmax(), "right") - 1
            raise ValueError(
                f"x is a corrupt sparse matrix: round {first_round + t} has an index that is "
                f"out of range for its {dim} columns"
            )
        for t in range(self.rounds):  # those between two rows do not count
            if 0 < edges[t] < edges[t + 1]:
                descents -= copied[edges[t]] <= copied[edges[t] - 1]
        self.ordered = descents == 0
        self.seal()

    @staticmethod
    cdef Sparse with_room(Py_ssize_t rounds, Py_ssize_t entries):
        """Rows to be written by `append` and `end_row`, and then sealed."""
        cdef Sparse sparse = Sparse.__new__(Sparse)
        sparse.starts = blank(rounds + 1, cnp.NPY_INTP)
        sparse.column_store = blank(entries + LOOKAHEAD, cnp.NPY_INT)
        sparse.value_store = blank(entries, cnp.NPY_DOUBLE)
        (<Py_ssize_t*>data_of(sparse.starts))[0] = 0
        return sparse

    cdef int reserve(self, Py_ssize_t entries) except -1:
        if self.size + entries > self.value_store.shape[0]:
            self.column_store = np.resize(self.column_store, 2 * (self.size + entries) + LOOKAHEAD)
            self.value_store = np.resize(self.value_store, 2 * (self.size + entries))

    cdef inline void append(self, int column, double value) noexcept:
        (<int*>data_of(self.column_store))[self.size] = column
        data_of(self.value_store)[self.size] = value
        self.size += 1
        self.dim = max(self.dim, <Py_ssize_t>column + 1)

    cdef inline void end_row(self) noexcept:
        self.rounds += 1
        (<Py_ssize_t*>data_of(self.starts))[self.rounds] = self.size

    cdef void seal(self) noexcept:
        cdef const Py_ssize_t* edges = <Py_ssize_t*>data_of(self.starts)
        cdef int* columns = <int*>data_of(self.column_store)
        cdef Py_ssize_t t, longest = 0
        memset(columns + self.size, 0, LOOKAHEAD * sizeof(int))
        for t in range(self.rounds):
            longest = max(longest, edges[t + 1] - edges[t])
        self.rows = SparseRows(edges, columns, data_of(self.value_store), NULL, longest)

    @property
    def columns(self):
        return self.column_store[:self.size]

    @property
    def values(self):
        return self.value_store[:self.size]

    @property
    def shape(self):
        return self.rounds, self.dim


def named_row(dict x, dict columns, list newcomers=None):
    """A dictionary as a row, without its NaN and None.

    A name that has no column is dropped, or else joins the `newcomers` and takes the next one.
    """
    cdef Sparse row = Sparse.with_room(1, len(x))
    cdef double value
    for name, given in x.items():
        if given is None:
            continue
        try:
            value = given
        except (TypeError, OverflowError):
            if type(given).__name__ == "NAType":  # pandas' own mark of a missing value
                continue
            raise TypeError(f"feature {name!r} must be a real number, not {given!r:.40}") from None
        if value != value:
            continue
        if not isfinite(value):
            raise ValueError(f"feature {name!r} must be finite, not {value}")
        row.reserve(1)
        column = columns.get(name)
        if column is not None:
            row.append(index_from(column), value)
        elif value and newcomers is not None:
            row.append(len(columns) + len(newcomers), value)
            newcomers.append(name)
    row.end_row()
    row.seal()
    return row


cdef inline int index_from(int column) except -1:
    if column < 0:
        raise ValueError(f"a feature cannot have the column {column}")
    return column

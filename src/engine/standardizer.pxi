# Running standardization of sparse rows, for the estimators: which entries a row has. Their values
# are found in kernels/moments.pxi.
#
# A rare feature is only divided by its typical size. One that is seldom zero is centred too, so
# it has an entry in every row, but there are at most twice as many of those as an average row has
# non-zeros. Between the two, centring sets in gradually, so that a model's meaning never jumps.


@cython.final
cdef class Standardizer:
    """Turns rows of features into a learner's rows, whose column 0 is the intercept's."""

    cdef readonly bint intercept, active
    cdef readonly cnp.ndarray moments  # the target's, and then each feature's
    cdef list frequent
    cdef double rounds, summed_squares, summed_weights

    def __init__(self, bint intercept, bint active):
        self.intercept, self.active, self.frequent = intercept, active, []
        self.moments = zeros(1, sizeof(Moments) // sizeof(double))

    @property
    def progress(self):
        """All that rows change, apart from the moments."""
        return self.rounds, self.summed_squares, self.summed_weights, list(self.frequent)

    @progress.setter
    def progress(self, progress):
        rounds, summed_squares, summed_weights, frequent = progress
        if not all([0 < column < len(self.moments) for column in frequent]):
            raise ValueError("a frequent feature has no moments")
        self.rounds, self.frequent = rounds, list(frequent)
        self.summed_squares, self.summed_weights = summed_squares, summed_weights

    def widen(self, Py_ssize_t dim):
        """Make room for a learner's `dim` columns."""
        cdef cnp.ndarray wider
        if self.active and dim > len(self.moments):
            wider = zeros(dim, self.moments.shape[1])
            wider[:len(self.moments)] = self.moments
            self.moments = wider

    @property
    def gain(self):
        """The common factor that gives rows a mean squared norm of 1."""
        return self.current_gain()

    cdef inline double current_gain(self) noexcept:
        return sqrt(self.rounds / self.summed_squares) if self.summed_squares else 1

    def rows(self, Sparse features not None, weights=None):
        """Rows that come with positive `weights`, a number or an array, are to be learned from.

        Each enters the moments just before it is standardized, and its weight over the mean weight
        so far becomes its importance.
        """
        cdef bint learn = weights is not None
        cdef const SparseRows* given = &features.rows
        if self.active and features.dim >= self.moments.shape[0]:
            raise ValueError(f"there is no room for {features.dim} features")
        cdef Py_ssize_t t, k, extra = features.size // max(features.rounds, 1) + len(self.frequent)
        cdef Sparse out = Sparse.with_room(
            features.rounds, features.size + features.rounds + extra + PADDING
        )
        cdef cnp.ndarray importances = blank(features.rounds, cnp.NPY_DOUBLE) if learn else None
        if type(weights) is float and features.rounds == 1:
            data_of(importances)[0] = weights
        elif learn:
            importances[:] = weights
        for t in range(features.rounds):
            out.reserve(given.starts[t + 1] - given.starts[t] + 1 + len(self.frequent) + PADDING)
            if self.active:
                self.write_row(given, t, learn, out)
                if learn:
                    self.summed_weights += data_of(importances)[t]
                    data_of(importances)[t] /= self.summed_weights / self.rounds
            else:
                out.append(0, self.intercept)
                for k in range(given.starts[t], given.starts[t + 1]):
                    out.append(given.columns[k] + 1, given.values[k])
            out.end_row()
        if self.active:
            out.dim = self.moments.shape[0]
        out.seal()
        if learn:
            out.importances, out.rows.importances = importances, data_of(importances)
        return out

    cdef int write_row(
        self, const SparseRows* given, Py_ssize_t t, bint learn, Sparse out
    ) except -1:
        cdef Moments* moments = <Moments*>data_of(self.moments)
        cdef Py_ssize_t k, count = 0
        out.append(0, self.intercept)
        cdef int* columns = <int*>data_of(out.column_store) + out.size
        cdef double* values = data_of(out.value_store) + out.size
        for k in range(given.starts[t], given.starts[t + 1]):
            columns[count], values[count] = given.columns[k] + 1, given.values[k]
            count += given.values[k] != 0
        if learn:
            self.rounds += 1
            kernels.observe(moments, columns, values, count)
        count = self.add_frequent(columns, values, count, learn)
        # Nothing learned from lies farther out. Young moments can put a new row there by chance.
        cdef double square = kernels.standardize(
            self.scaling(self.rounds), columns, values, count, sqrt(self.rounds)
        )
        self.summed_squares += self.intercept + square if learn else 0
        cdef double gain = self.current_gain()
        for k in range(-1, count):
            values[k] *= gain
        out.size += count

    cdef Py_ssize_t add_frequent(
        self, int* columns, double* values, Py_ssize_t count, bint learn
    ) except -1:
        """Append a zero for each frequent feature that a row lacks. Returns the row's length."""
        cdef Moments* moments = <Moments*>data_of(self.moments)
        cdef Moments* seen
        cdef Py_ssize_t k, listed = 0
        cdef int column
        for k in range(count):
            seen = &moments[columns[k]]
            if learn and self.intercept and not seen.listed and 2 * seen.count > self.rounds:
                seen.listed = 1
                self.frequent.append(columns[k])
            listed += seen.listed != 0
        if listed == len(self.frequent):
            return count
        for k in range(count):
            moments[columns[k]].present = moments[columns[k]].listed
        for k in range(len(self.frequent) - 1, -1, -1):
            column = self.frequent[k]
            seen = &moments[column]
            if seen.present:
                seen.present = 0
            elif 2 * seen.count > self.rounds:
                columns[count], values[count] = column, 0
                count += 1
            elif learn:
                seen.listed, self.frequent[k] = 0, self.frequent[len(self.frequent) - 1]
                self.frequent.pop()
        return count

    cdef inline Scaling scaling(self, double rounds) noexcept:
        return Scaling(<Moments*>data_of(self.moments), rounds, self.intercept)

    def affines(self, Py_ssize_t count):
        """The offset and size of each of the first `count` features."""
        cdef cnp.ndarray result = zeros(2, padded(count))
        cdef double* offsets = data_of(result)
        if self.active and count >= len(self.moments):
            raise ValueError(f"there is no room for {count} features")
        if self.active:
            kernels.affines(self.scaling(self.rounds), 1, count, offsets, offsets + padded(count))
        else:
            result[1] = 1
        return result[:, :count]

    cdef (double, double) target_affine(self) noexcept:
        cdef double[PADDING] offset, size
        if not self.active:
            return 0, 1
        kernels.affines(self.scaling(data_of(self.moments)[0]), 0, 1, offset, size)
        return offset[0], size[0]

    @property
    def target_units(self):
        """A learner's prediction p stands for offset + size * p."""
        return self.target_affine()

    cpdef double target(self, double y) noexcept:
        """Enter one target in the moments, and standardize it."""
        cdef double[PADDING] value
        cdef int column = 0
        value[0] = y
        if self.active:
            kernels.observe(<Moments*>data_of(self.moments), &column, value, 1)
            kernels.standardize(self.scaling(data_of(self.moments)[0]), &column, value, 1, INFINITY)
        return value[0]

    def targets(self, const double[:] y):
        """Each target standardized, and the offset and size that held before it was seen."""
        cdef double[:, ::1] result = zeros(3, len(y))
        cdef Py_ssize_t t
        for t in range(y.shape[0]):
            result[1, t], result[2, t] = self.target_affine()
            result[0, t] = self.target(y[t])
        return result.base

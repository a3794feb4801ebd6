# Running standardization of sparse rows, for the estimators.
#
# A rare feature is only divided by its typical size. One that is seldom zero is centred too, so
# it has an entry in every row, but there are at most twice as many of those as an average row has
# non-zeros. Between the two, centring sets in gradually, so that a model's meaning never jumps.

cdef struct Moments:
    # Of a feature's non-zero values. They are in units of the largest, so no square overflows.
    double count, largest, mean, scatter
    double listed  # 1 if the feature is among the frequent ones
    double present  # 1 while the row that holds it is being written

cdef struct Affine:
    # A value x is standardized as (x - offset) / size, or as 0 if the size is 0.
    double offset, size


cdef inline void observe(Moments* seen, double x) noexcept:
    cdef double shrink, deviation
    if abs(x) > seen.largest:
        shrink, seen.largest = seen.largest / abs(x), abs(x)
        seen.mean *= shrink
        seen.scatter *= shrink * shrink
    deviation = (x / seen.largest if x else 0) - seen.mean
    seen.count += 1
    shrink = 1 / seen.count
    seen.mean += deviation * shrink
    seen.scatter += deviation * deviation * (1 - shrink)


cdef inline Affine affine_of(const Moments* seen, double rounds, bint centred) noexcept:
    if not seen.count:
        return Affine(0, 0)
    cdef double variance = seen.scatter / seen.count, square = variance + seen.mean * seen.mean
    if not centred or 2 * seen.count <= rounds:
        return Affine(0, seen.largest * sqrt(square))
    cdef double density = seen.count / rounds, centring = min(4 * density - 2, 1.0)
    variance = density * (variance + (1 - density) * seen.mean * seen.mean)  # with the zeros
    square = (1 - centring) * square + centring * variance
    return Affine(
        offset=seen.largest * (centring * density * seen.mean),
        size=seen.largest * sqrt(square) if square > 1e-26 else 0,  # or only rounding varies
    )


cdef inline double standardized(double x, Affine affine, double limit) noexcept:
    if not affine.size:
        return 0
    return max(-limit, min((0.5 * x - 0.5 * affine.offset) / affine.size * 2, limit))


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
        cdef Py_ssize_t t, k, extra = 1 + len(self.frequent)
        cdef Sparse out = Sparse.with_room(features.rounds, features.size + features.rounds + extra)
        cdef cnp.ndarray importances = blank(features.rounds, cnp.NPY_DOUBLE) if learn else None
        if type(weights) is float and features.rounds == 1:
            data_of(importances)[0] = weights
        elif learn:
            importances[:] = weights
        for t in range(features.rounds):
            out.reserve(given.starts[t + 1] - given.starts[t] + 1 + len(self.frequent))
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
        out.seal()
        if learn:
            out.importances, out.rows.importances = importances, data_of(importances)
        return out

    cdef int write_row(
        self, const SparseRows* given, Py_ssize_t t, bint learn, Sparse out
    ) except -1:
        cdef Moments* moments = <Moments*>data_of(self.moments)
        cdef Moments* seen
        cdef Py_ssize_t k, first = out.size
        cdef int column
        self.rounds += learn
        # Nothing learned from lies farther out. Young moments can put a new row there by chance.
        cdef double limit = sqrt(self.rounds)
        out.append(0, self.intercept)
        for k in range(given.starts[t], given.starts[t + 1]):
            if given.values[k] == 0:
                continue
            column = given.columns[k] + 1
            seen = &moments[column]
            if learn:
                observe(seen, given.values[k])
                if self.intercept and not seen.listed and 2 * seen.count > self.rounds:
                    seen.listed = 1
                    self.frequent.append(column)
            seen.present = seen.listed
            out.append(column, standardized(given.values[k], self.affine(seen), limit))
        for k in range(len(self.frequent) - 1, -1, -1):
            column = self.frequent[k]
            seen = &moments[column]
            if seen.present:
                seen.present = 0
            elif 2 * seen.count > self.rounds:
                out.append(column, standardized(0, self.affine(seen), limit))
            elif learn:
                seen.listed, self.frequent[k] = 0, self.frequent[len(self.frequent) - 1]
                self.frequent.pop()
        cdef double* values = data_of(out.value_store)
        cdef double square = 0
        for k in range(first, out.size):
            square += values[k] * values[k]
        self.summed_squares += square if learn else 0
        cdef double gain = self.current_gain()
        for k in range(first, out.size):
            values[k] *= gain

    cdef inline Affine affine(self, const Moments* seen) noexcept:
        return affine_of(seen, self.rounds, self.intercept)

    def affines(self, Py_ssize_t count):
        """The offset and size of each of the first `count` features."""
        cdef cnp.ndarray result = zeros(count, 2)
        cdef Affine* affines = <Affine*>data_of(result)
        cdef const Moments* moments = <Moments*>data_of(self.moments)
        cdef Py_ssize_t k
        for k in range(min(count, len(self.moments) - 1) if self.active else count):
            affines[k] = self.affine(&moments[k + 1]) if self.active else Affine(0, 1)
        return result.T

    cdef inline Affine target_affine(self) noexcept:
        cdef const Moments* seen = <Moments*>data_of(self.moments)
        return affine_of(seen, seen.count, self.intercept) if self.active else Affine(0, 1)

    @property
    def target_units(self):
        """A learner's prediction p stands for offset + size * p."""
        cdef Affine affine = self.target_affine()
        return affine.offset, affine.size

    cpdef double target(self, double y) noexcept:
        """Enter one target in the moments, and standardize it."""
        observe(<Moments*>data_of(self.moments), y)
        return standardized(y, self.target_affine(), INFINITY)

    def targets(self, const double[:] y):
        """Each target standardized, and the offset and size that held before it was seen."""
        cdef double[:, ::1] result = zeros(3, len(y))
        cdef Affine affine
        cdef Py_ssize_t t
        for t in range(y.shape[0]):
            affine = self.target_affine()
            result[0, t], result[1, t], result[2, t] = self.target(y[t]), affine.offset, affine.size
        return result.base

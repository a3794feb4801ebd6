# Running standardization of sparse rows, for the estimators: which entries a row has. Their values
# are found in kernels/moments.pxi.
#
# A rare feature is only divided by its typical size. One that is seldom zero is centred too, so
# it has an entry in every row, but there are at most twice as many of those as an average row has
# non-zeros. Between the two, centring sets in gradually, so that a model's meaning never jumps.

cdef double NEGLIGIBLE = 1e-4  # a weight's share of another, below which it has no say in the units

cdef struct Example:
    # What goes with a row that is learned from. The first two are given, and then standardized.
    double weight, target
    double shrink  # the factor that has brought the row and its target within reach
    double level, unit  # the target's offset and size before this one was seen

cdef struct Progress:
    double rounds, summed_squares, summed_weights
    double slighted  # the weight of the rows that were too light to count, since one did

cdef enum:
    ABSENT_KEY, NONZERO, STATED_ZERO  # `Moments.present`


@cython.final
cdef class Standardizer:
    """Turns rows of features into a learner's rows, whose column 0 is the intercept's.

    It `regresses` if targets are standardized too, and `imputes` if a feature that a row does not
    mention may be unknown rather than zero.
    """

    cdef readonly bint intercept, active, regresses, imputes
    cdef readonly cnp.ndarray moments  # the target's, and then each feature's
    cdef readonly list frequent
    cdef Progress sums

    def __init__(self, bint intercept, bint active, bint regresses, bint imputes):
        self.intercept, self.active, self.frequent = intercept, active, []
        self.regresses, self.imputes = regresses, imputes
        self.moments = zeros(1, sizeof(Moments) // sizeof(double))

    @property
    def progress(self):
        """All that rows change, apart from the moments."""
        cdef Progress sums = self.sums
        frequent = list(self.frequent)
        return sums.rounds, sums.summed_squares, sums.summed_weights, sums.slighted, frequent

    @progress.setter
    def progress(self, progress):
        rounds, summed_squares, summed_weights, slighted, frequent = progress
        if not all([0 < column < len(self.moments) for column in frequent]):
            raise ValueError("a frequent feature has no moments")
        self.sums = Progress(rounds, summed_squares, summed_weights, slighted)
        self.frequent = list(frequent)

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
        return sqrt(self.sums.rounds / self.sums.summed_squares) if self.sums.summed_squares else 1

    def first_overwhelming(self, const double[:] weights):
        """The first of these weights beside which all before it are negligible, or None."""
        cdef double summed = self.sums.summed_weights + self.sums.slighted
        cdef Py_ssize_t t
        for t in range(weights.shape[0]):
            if self.overwhelms(weights[t], summed):
                return t
            summed += weights[t]

    cdef inline bint overwhelms(self, double weight, double summed) noexcept:
        return self.active and 0 < summed < NEGLIGIBLE * weight

    def rows(self, Sparse features not None):
        """Rows to predict from."""
        return self.standardized(features, NULL, False)

    def examples(self, Sparse features not None, targets, weights, bint observe):
        """Rows to learn from, and for each its target, shrink, level and unit, as in `Example`.

        The weights are positive. To `observe` is to enter each row in the moments first.
        """
        cdef cnp.ndarray table = np.zeros((features.rounds, sizeof(Example) // sizeof(double)))
        table[:, 0], table[:, 1] = weights, targets
        return self.standardized(features, <Example*>data_of(table), observe), *table.T[1:]

    cdef Sparse standardized(self, Sparse features, Example* examples, bint observe):
        cdef const SparseRows* given = &features.rows
        if self.active and features.dim >= self.moments.shape[0]:
            raise ValueError(f"there is no room for {features.dim} features")
        cdef Py_ssize_t t, k, extra = features.size // max(features.rounds, 1) + len(self.frequent)
        cdef Sparse out = Sparse.with_room(
            features.rounds, features.size + features.rounds + extra + PADDING
        )
        for t in range(features.rounds):
            out.reserve(given.starts[t + 1] - given.starts[t] + 1 + len(self.frequent) + PADDING)
            out.append(0, self.intercept)
            if examples:
                examples[t].shrink, examples[t].level, examples[t].unit = 1, 0, 1
            if self.active:
                self.write_row(given, t, &examples[t] if examples else NULL, observe, out)
            else:
                for k in range(given.starts[t], given.starts[t + 1]):
                    out.append(given.columns[k] + 1, given.values[k])
            out.end_row()
        if self.active:
            out.dim = self.moments.shape[0]
        out.seal()
        if examples:
            out.importances = blank(features.rounds, cnp.NPY_DOUBLE)
            out.rows.importances = data_of(out.importances)
            for t in range(features.rounds):
                data_of(out.importances)[t] = examples[t].weight
        return out

    cdef int write_row(
        self, const SparseRows* given, Py_ssize_t t, Example* example, bint observe, Sparse out
    ) except -1:
        cdef int* columns = <int*>data_of(out.column_store) + out.size
        cdef double* values = data_of(out.value_store) + out.size
        cdef Py_ssize_t k, count = 0
        for k in range(given.starts[t], given.starts[t + 1]):
            columns[count], values[count] = given.columns[k] + 1, given.values[k]
            count += given.values[k] != 0
        observe = observe and self.counts(example.weight)
        if observe:
            kernels.observe(<Moments*>data_of(self.moments), columns, values, count)
        cdef Py_ssize_t nonzeros = count
        if not self.has_all_frequent(columns, count, observe):
            count += self.add_frequent(given, t, columns + count, values + count, observe)
        # Young moments can put a new row far out by chance, so a prediction clips it.
        cdef double largest, limit = 1e100 if example else sqrt(self.sums.rounds), shrink = 1
        cdef double square = self.intercept + kernels.standardize(
            self.scaling(self.sums.rounds), columns, values, count, limit, &largest
        )
        if example:
            if largest > FAR:
                k = 0
                while k < count - 1 and abs(values[k]) < largest:
                    k += 1
                shrink = self.shrink_of(largest, columns[k], k >= nonzeros)
            shrink = self.weigh(example, shrink, square, observe)
        cdef double factor = shrink * self.current_gain()
        for k in range(-1, count):
            values[k] *= factor
        out.size += count

    cdef inline bint counts(self, double weight) noexcept:
        """Count a row, unless it is negligible even with the light ones just before it."""
        cdef Progress* sums = &self.sums
        sums.slighted += weight
        if sums.slighted * sums.rounds < NEGLIGIBLE * sums.summed_weights:
            return False
        sums.rounds, sums.summed_weights = sums.rounds + 1, sums.summed_weights + sums.slighted
        sums.slighted = 0
        return True

    cdef double shrink_of(self, double largest, int column, bint is_zero) noexcept:
        """The factor for a row whose largest entry is far out.

        The row is shrunk as a whole, so that it still obeys whatever linear rule it did. The less
        the moments have believed the entry, the less is left of it.
        """
        cdef double limit = max(<double>FAR, 1 / self.current_gain())  # a long row dilutes it
        cdef double believed = self.believed(column, self.sums.rounds)
        if is_zero:  # no zero that counts in full lies farther out
            believed = max(believed, sqrt(self.sums.rounds))
        return min(1, limit / largest) * min(1, believed / largest)

    cdef double believed(self, int column, double rounds) noexcept:
        """How far out the moments have let a value be, in standard units."""
        cdef double farthest = (<Moments*>data_of(self.moments))[column].farthest
        return max(<double>FAR, farthest / self.affine(column, rounds)[1])

    cdef double weigh(self, Example* example, double shrink, double square, bint observe) noexcept:
        """Complete an example, given its row's shrink and squared norm. Returns its own shrink."""
        cdef Progress* sums = &self.sums
        cdef double limit
        if self.regresses:
            shrink = min(shrink, self.standardize_target(example, observe))
            example.target *= shrink
        square *= shrink * shrink
        if observe:
            sums.summed_squares += square
        example.weight /= sums.summed_weights / sums.rounds
        if self.regresses and square:
            # With more curvature than this, a step of about 1 / sqrt(t) overshoots.
            limit = (2 + sqrt(sums.rounds)) * sums.summed_squares / (sums.rounds * square)
            example.weight = min(example.weight, limit)
        example.shrink = shrink
        return shrink

    cdef double standardize_target(self, Example* example, bint observe) noexcept:
        """Returns the factor that brings it as near as the moments have believed a target to be."""
        cdef Moments* seen = <Moments*>data_of(self.moments)
        cdef double[PADDING] value
        cdef double largest
        cdef int column = 0
        value[0] = example.target
        example.level, example.unit = self.target_affine()
        if observe:
            kernels.observe(seen, &column, value, 1)
        kernels.standardize(self.scaling(seen.count), &column, value, 1, 1e100, &largest)
        example.target = value[0]
        return min(1, self.believed(0, seen.count) / largest) if largest > FAR else 1

    cdef bint has_all_frequent(self, const int* columns, Py_ssize_t count, bint observe) except -1:
        """List the row's features that have become frequent. Does it hold all that are listed?"""
        cdef Moments* seen
        cdef Py_ssize_t k, listed = 0
        for k in range(count):
            seen = <Moments*>data_of(self.moments) + columns[k]
            if observe and self.intercept and not seen.listed and 2 * seen.count > self.sums.rounds:
                seen.listed = 1
                self.frequent.append(columns[k])
            listed += seen.listed != 0
        return listed == len(self.frequent)

    cdef Py_ssize_t add_frequent(
        self, const SparseRows* given, Py_ssize_t t, int* columns, double* values, bint observe
    ) except -1:
        """Write an entry for each frequent feature that a row lacks. Returns how many."""
        cdef Moments* moments = <Moments*>data_of(self.moments)
        cdef Moments* seen
        cdef Py_ssize_t k, count = 0
        cdef int column, present
        for k in range(given.starts[t], given.starts[t + 1]):
            seen = &moments[given.columns[k] + 1]
            seen.present = seen.listed * (NONZERO if given.values[k] else STATED_ZERO)
        for k in range(len(self.frequent) - 1, -1, -1):
            column = self.frequent[k]
            seen = &moments[column]
            present, seen.present = <int>seen.present, ABSENT_KEY
            if present == NONZERO:
                continue
            if self.imputes and present == ABSENT_KEY and zero_is_wild(seen):
                columns[count], values[count] = column, seen.mean * seen.largest
                seen.count += observe
                count += 1
            elif 2 * seen.count > self.sums.rounds:
                columns[count], values[count] = column, 0
                count += 1
            elif observe:
                seen.listed, self.frequent[k] = 0, self.frequent[len(self.frequent) - 1]
                self.frequent.pop()
        return count

    cdef inline Scaling scaling(self, double rounds) noexcept:
        return Scaling(<Moments*>data_of(self.moments), rounds, self.intercept)

    def affines(self, columns):
        """The offset and size of each of these columns of the learner."""
        cdef cnp.ndarray places = np.array(columns, dtype=np.intc)
        cdef Py_ssize_t count = len(places)
        cdef cnp.ndarray result = zeros(2, padded(count))
        if not self.active:
            result[1] = 1
        elif count:
            if places.view(np.uintc).max() >= len(self.moments):
                raise ValueError("a column has no moments")
            kernels.affines(
                self.scaling(self.sums.rounds), <int*>data_of(places), count,
                data_of(result), data_of(result) + padded(count),
            )
        return result[:, :count]

    cdef (double, double) affine(self, int column, double rounds) noexcept:
        cdef double[PADDING] offset, size
        kernels.affines(self.scaling(rounds), &column, 1, offset, size)
        return offset[0], size[0]

    cdef (double, double) target_affine(self) noexcept:
        if not (self.active and self.regresses):
            return 0, 1
        return self.affine(0, data_of(self.moments)[0])

    @property
    def target_units(self):
        """A learner's prediction p stands for offset + size * p."""
        return self.target_affine()


cdef inline bint zero_is_wild(const Moments* seen) noexcept:
    """Not so for a flag, whose other values are all alike, nor while they are few."""
    if seen.count < 8 or seen.scatter <= 1e-26 * seen.count:
        return False
    cdef double limit = believed_distance(seen, sqrt(seen.scatter / seen.count))
    return max(seen.mean, -seen.mean) * seen.largest > max(limit, 2 * seen.farthest)

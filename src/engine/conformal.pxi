# Adaptive conformal inference (Gibbs and Candès 2021): the quantiles of recent scores, at levels
# that rise after a miss and fall after a hit.

cdef enum:
    WINDOW = 1000  # scores
    MOST_IN_A_ROUND = WINDOW // 4  # of more, evenly spaced order statistics stand for all

cdef struct Scale:
    double mean, mass
    double streak  # the number of wild errors in a row


def running_scales(
    cnp.ndarray series, cnp.ndarray errors, cnp.ndarray states, double decay, double wild
):
    """The discounted mean of each series' errors, after each of them. NaN is no error.

    An error is clipped to `wild` times the mean, so a short fault is soon forgotten. From the
    fourth in a row it is a lasting change, and from the second if the mean is of few errors.
    `states` has a `Scale` for each series, which is updated.
    """
    cdef cnp.ndarray found = blank(len(errors), cnp.NPY_DOUBLE)
    cdef const Py_ssize_t* owners = indices_of(series)
    cdef Scale* scale
    cdef double error, limit
    cdef Py_ssize_t k
    for k in range(len(errors)):
        scale, error = <Scale*>data_of(states) + owners[k], data_of(errors)[k]
        if error == error:
            if scale.mass == 1 and error:  # the first error had none to be clipped by
                scale.mean = min(scale.mean, wild * error)
            limit = wild * scale.mean if scale.mean else INFINITY
            scale.streak = scale.streak + 1 if error > limit else 0
            if scale.streak >= (2 if scale.mass < 3 else 4):
                limit = INFINITY
            scale.mass = decay * scale.mass + 1
            scale.mean += (min(error, limit) - scale.mean) / scale.mass
        data_of(found)[k] = scale.mean if scale.mass else NAN
    return found


cdef int compare_doubles(const void* a, const void* b) noexcept nogil:
    return ((<double*>a)[0] > (<double*>b)[0]) - ((<double*>a)[0] < (<double*>b)[0])


cdef Py_ssize_t without_faults(
    const Py_ssize_t** rows, Py_ssize_t count, const double* scores, double wild
) noexcept:
    """Narrow the rows of a round, which are sorted by score, and return how many are left.

    If a tenth of them are wild, that is no tail but a broken feed, which would set the quantiles of
    all series. One wild score stays, so that a recurring event is learned.
    """
    cdef Py_ssize_t start = 0, stop = count
    while start + 1 < count and scores[rows[0][start + 1]] < -wild:
        start += 1
    while stop > 1 and scores[rows[0][stop - 2]] > wild:
        stop -= 1
    if 10 * (stop - start) > 9 * count:
        return count
    rows[0] += start
    return stop - start


@cython.final
cdef class ScorePool:
    """The scores that one kind of forecast has had, while a call adds to them."""

    cdef cnp.ndarray scores, times  # in order of arrival, with room for more
    cdef cnp.ndarray shifts  # of each level
    cdef Py_ssize_t count
    cdef Py_ssize_t latest  # of all times so far
    cdef cnp.ndarray levels
    cdef double window[WINDOW]  # the last scores, sorted
    cdef Py_ssize_t size

    def __init__(self, levels, shifts, scores, times, Py_ssize_t latest, Py_ssize_t room):
        self.levels, self.shifts = np.array(levels, float), np.array(shifts, float)
        self.scores = np.concatenate([scores, np.empty(room)])
        self.times = np.concatenate([times, np.empty(room, np.intp)])
        self.count, self.latest, self.size = len(scores), latest, min(len(scores), WINDOW)
        cdef cnp.ndarray ordered = np.sort(self.scores[self.count - self.size:self.count])
        memcpy(self.window, data_of(ordered), self.size * sizeof(double))

    def state(self):
        """The arguments from `shifts` to `latest`, with which another call goes on."""
        last = slice(self.count - self.size, self.count)
        return self.shifts, self.scores[last].copy(), self.times[last].copy(), self.latest

    def play(
        self, cnp.ndarray rows, cnp.ndarray phases, cnp.ndarray times, cnp.ndarray scores,
        cnp.ndarray quantiles,
    ):
        """At each time, learn from the rows of one phase, in the order of their scores, and then
        write the quantiles for the rows of the next."""
        cdef const Py_ssize_t* visits = indices_of(rows)
        cdef const Py_ssize_t* bounds = indices_of(phases)
        cdef Py_ssize_t turn, k, time, width = len(self.levels)
        cdef double* issued = data_of(quantiles)
        cdef double* first
        for turn in range(len(times)):
            time = indices_of(times)[turn]
            if bounds[1] > bounds[0]:
                self.learn(visits + bounds[0], bounds[1] - bounds[0], time, data_of(scores), issued)
            if bounds[2] > bounds[1]:
                first = issued + visits[bounds[1]] * width
                self.write_quantiles(time, first)
                for k in range(bounds[1] + 1, bounds[2]):
                    memcpy(issued + visits[k] * width, first, width * sizeof(double))
            bounds += 2

    cdef void learn(
        self, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t time, const double* scores,
        const double* issued,
    ) noexcept:
        cdef Py_ssize_t j, k, judged, missed, width = self.levels.shape[0]
        cdef double score, wild = INFINITY, most = INFINITY
        if self.size and time >= self.latest:  # later scores must not judge those of a laggard
            wild, most = 10 * self.extreme(self.size // 100), 2 * self.extreme(0)
        count = without_faults(&rows, count, scores, wild)
        cdef Py_ssize_t kept = min(count, <Py_ssize_t>MOST_IN_A_ROUND)
        cdef double* shifts = data_of(self.shifts)
        cdef double level, quantile, step
        for j in range(width):
            level, judged, missed = data_of(self.levels)[j], 0, 0
            for k in range(count):
                quantile = issued[rows[k] * width + j]
                judged += quantile == quantile
                missed += scores[rows[k]] > quantile + 1e-9 * abs(quantile)  # a tie is a hit
            if judged:
                step = min(5.0 * judged / max(self.size, 1), 0.1)  # a young pool adapts sooner
                shifts[j] += step * (<double>missed / judged - (1 - level))
                shifts[j] = min(max(shifts[j], -0.1 - level), 1.1 - level)
        for k in range(kept):
            score = scores[rows[(2 * k + 1) * count // (2 * kept)]]
            # In a young pool the largest score is often the quantile: a wild one only doubles it.
            self.add(min(max(score, -most), most) if abs(score) > wild else score, time)
        self.latest = max(self.latest, time)

    cdef double extreme(self, Py_ssize_t skipped) noexcept:
        """The largest size of a score, without so many at each end. It is at least the usual 1."""
        return max(1.0, -self.window[skipped], self.window[self.size - 1 - skipped])

    cdef void add(self, double score, Py_ssize_t time) noexcept:
        cdef double* place
        if self.size == WINDOW:
            place = self.place_of(data_of(self.scores)[self.count - WINDOW])
            self.size -= 1
            memmove(place, place + 1, (self.window + self.size - place) * sizeof(double))
        place = self.place_of(score)
        memmove(place + 1, place, (self.window + self.size - place) * sizeof(double))
        place[0] = data_of(self.scores)[self.count] = score
        (<Py_ssize_t*>data_of(self.times))[self.count] = time
        self.size, self.count = self.size + 1, self.count + 1

    cdef double* place_of(self, double score) noexcept:
        cdef Py_ssize_t middle, low = 0, high = self.size
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.window[middle] < score else (low, middle)
        return self.window + low

    cdef void write_quantiles(self, Py_ssize_t time, double* out) noexcept:
        """A series that lags behind the others must not see their later scores, nor the shifts."""
        cdef double earlier[WINDOW]
        cdef const double* ordered = self.window
        cdef Py_ssize_t j, k, size = self.size
        cdef bint lags = time < self.latest
        cdef double rank
        if lags:
            ordered, size = earlier, 0
            for k in range(self.count - self.size, self.count):
                earlier[size] = data_of(self.scores)[k]
                size += (<Py_ssize_t*>data_of(self.times))[k] <= time
            qsort(earlier, size, sizeof(double), compare_doubles)
        for j in range(self.levels.shape[0] if size else 0):
            rank = data_of(self.levels)[j] + (0 if lags else data_of(self.shifts)[j])
            rank = min(max(rank * (size + 1) - 1, 0), size - 1)
            k = <Py_ssize_t>rank
            out[j] = ordered[k] + (rank - k) * (ordered[min(k + 1, size - 1)] - ordered[k])
            out[j] = max(out[j], out[j - 1]) if j else out[j]

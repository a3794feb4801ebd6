# What the engine asks of the kernels. These structs hold no vectors, so they mean the same
# under every instruction set.

cdef enum:
    PADDING = 8  # stored arrays are padded to a multiple of the widest vector
    MAX_FIELDS = 16
    GRIDS = 12
    MAX_PACKS = 8  # in one call of `play`
    LOOKAHEAD = 96  # so many valid columns follow the last of a `SparseRows`
    SUCCEEDED = -1  # any other outcome of a kernel is the round or row that failed, or:
    OUT_OF_MEMORY = -2

cdef enum DomainKind:
    REALS, BALL, BOX, SIMPLEX, L1_BALL, CUSTOM

cdef enum LossKind:
    LINEAR, SQUARED, ABSOLUTE, PINBALL, LOGISTIC, HINGE, LOG_WEALTH, SQUARED_DISTANCE
    GIVEN  # y itself: what a bandit is told of its action

cdef enum Feedback:
    FULL  # play the point, and see the gradient there
    SPARSE  # the same, on rows of which only the non-zeros are given
    SAMPLED  # play an expert drawn from the point, and see the gradient at the point
    ARM  # play an expert drawn from the point, and see its loss alone
    PROBE  # play near the point, and see the loss there alone
    FORECAST_GRADIENTS  # combine the forecasts of those awake, and see the linearized regrets
    FORECAST_LOSSES  # the same, and see the true regrets

cdef struct Domain:
    DomainKind kind
    Py_ssize_t dim
    double radius
    const double* lower  # padded with zeros
    const double* upper
    # A user's projection, in place. It leaves NaN when it fails.
    void (*project)(void* context, double* point) noexcept nogil
    void* context

cdef struct Field:
    # Where one piece of a learner's state lies in its record, and where the rules look for it.
    Py_ssize_t in_record
    Py_ssize_t in_pack
    int axes  # 0 for a number, 1 for a point, 2 for a dim x dim matrix

cdef struct Model:
    # A kind of learner. The state of each member of a batch is one record of doubles.
    Domain domain
    void* rule
    Feedback feedback  # FULL, or what a bandit is told
    double lowest_loss, highest_loss  # that it may be told
    bint cumulative  # on linear losses, the point depends on the past through its sum alone
    bint packable  # several members may share a vector
    bint thresholds  # each round projects onto a simplex
    Py_ssize_t spacing  # of an array's entries: 1, or the number of arrays if they are interleaved
    Py_ssize_t record_size
    int field_count
    Field fields[MAX_FIELDS]

cdef struct Grid:
    # Entry (k, t) starts at data[k * member_step + t * round_step]. NULL if absent. In a grid of
    # inputs k is the member's sequence, and in one of outputs the member itself.
    double* data
    Py_ssize_t member_step
    Py_ssize_t round_step

cdef struct SparseRows:
    # Round t has the entries starts[t] to starts[t + 1], whose columns differ.
    const Py_ssize_t* starts
    const int* columns
    const double* values
    const double* importances  # a factor on each round's gradient, or NULL
    Py_ssize_t longest

cdef struct Support:
    # If `known`, a point is zero outside these columns. They may repeat.
    bint known
    int* columns
    Py_ssize_t count, room

cdef struct Tally:
    double loss
    double residue  # what rounding dropped from `loss`
    double evidence  # the sum over rounds in the learner's regret bound

cdef struct Job:
    const Model* model
    double* records
    Py_ssize_t members
    Py_ssize_t rounds
    Py_ssize_t age  # rounds played before this job
    bint packed  # lanes hold members, not coordinates
    bint solitary  # each member has a tile to itself, however many threads there are
    bint audited  # the tallies' evidence is wanted
    LossKind loss
    double quantile
    Feedback feedback
    Py_ssize_t sharers  # so many neighbouring members play one sequence
    Grid x, y, noise, awake, importances, means  # all GRIDS grids stand together
    Grid losses, predictions, weights, actions, mean_losses
    Grid draws  # how a bandit's action was drawn: its probability, or its direction and radius
    SparseRows sparse
    Support* supports  # of each member, for sparse rounds in a ball
    bint may_rescale  # a sparse round may rewrite coordinates that its row does not touch
    Py_ssize_t* idle_rounds  # counts the forecasts that taught nothing
    Tally* tallies
    unsigned long long* digest  # receives a checksum of x, if not NULL: see `digests_itself`

cdef struct Regression:
    # See rules/least_squares.pxi. Arrays are padded, and all but `weights` are in `order`.
    Py_ssize_t dim, rank
    double unit  # a power of two that scales the data, so that its squares stay in range
    Py_ssize_t* order
    double* upper  # dim x dim; the first `rank` rows are in use
    double* null  # dim x dim; the other rows are an orthonormal basis of the null space
    double* weights
    double* targets
    double* variances
    double* squares  # of each column, summed
    double* row  # scratch
    double* point  # scratch
    double* predictions  # written for each round, as are the losses
    double* losses

cdef enum:
    FAR = 6  # standard deviations, beyond which a value may be wild

cdef struct Moments:
    # Of a feature's non-zero values. They are in units of the largest, so no square overflows.
    double count, largest, mean, scatter
    double listed  # 1 if the feature is among the frequent ones
    double present  # 1 while the row that holds it is being written
    double clipped  # how many values have been clipped
    double flat  # 1 if all were alike until the first was
    # These are in the units of the data.
    double farthest  # the greatest distance from the mean at which a far value has entered
    double outlier  # the last value that was clipped
    double low, high  # of the values since the last review

cdef struct Scaling:
    Moments* moments  # of each column
    double rounds  # in which they were seen, those with a zero included
    bint centred

cdef struct Kernels:
    int lanes
    Py_ssize_t (*play)(const Job* job, Py_ssize_t first, Py_ssize_t count) noexcept nogil
    void* (*new_stepper)(const Job* job, void** to_free) noexcept nogil
    bint (*step)(void* stepper, const double* gradient, Py_ssize_t age, double* loss) noexcept nogil
    Py_ssize_t (*project)(
        const Domain* domain, const double* x, double* out, Py_ssize_t rows
    ) noexcept nogil
    void (*add_rows)(
        const double* x, Py_ssize_t rows, Py_ssize_t dim, bint exact, double* sums, double* residues
    ) noexcept nogil
    void (*charge)(
        LossKind kind, double quantile, const double* p, const double* y, Py_ssize_t count,
        double* losses, double* slopes,
    ) noexcept nogil
    Py_ssize_t (*charge_points)(
        const Job* job, Py_ssize_t dim, Grid points, Grid gradients
    ) noexcept nogil
    Py_ssize_t (*minimize)(
        const Domain* domain, const double* sums, Py_ssize_t rows, double* losses, double* points
    ) noexcept nogil
    Py_ssize_t (*draw)(const double* weights, Py_ssize_t dim, double uniform) noexcept nogil
    void (*transpose)(
        const double* columns, Py_ssize_t column_step, Py_ssize_t count, Py_ssize_t dim,
        double* rows, Py_ssize_t row_step,
    ) noexcept nogil
    unsigned long long (*digest)(const double* x, Py_ssize_t rows, Py_ssize_t dim) noexcept nogil
    void (*mix_rows)(
        const double* matrix, Py_ssize_t rows, Py_ssize_t stride, const double* weights,
        Py_ssize_t columns, double* out,
    ) noexcept nogil
    void (*rescale)(const double* x, double scale, double* out, Py_ssize_t count) noexcept nogil
    void (*observe)(
        Moments* moments, const int* columns, const double* values, Py_ssize_t count
    ) noexcept nogil
    double (*standardize)(
        Scaling scaling, const int* columns, double* values, Py_ssize_t count, double limit,
        double* largest,
    ) noexcept nogil
    void (*affines)(
        Scaling scaling, const int* columns, Py_ssize_t count, double* offsets, double* sizes
    ) noexcept nogil
    double (*follow_least_squares)(
        Regression* fit, const double* x, const double* y, Py_ssize_t rounds, double* points
    ) noexcept nogil


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + PADDING - 1) // PADDING * PADDING


cdef inline double reach(const Moments* seen, double spread) noexcept nogil:
    """How far from the mean a value is still believed. Few values say little of their spread."""
    return max(FAR * (1 + 8 / seen.count) * spread * seen.largest, seen.farthest)


cdef inline double* cell(Grid grid, Py_ssize_t member, Py_ssize_t t) noexcept nogil:
    return grid.data + member * grid.member_step + t * grid.round_step


cdef inline bint combines(Feedback feedback) noexcept nogil:
    return feedback == FORECAST_GRADIENTS or feedback == FORECAST_LOSSES


cdef inline bint digests_itself(const Job* job) noexcept nogil:
    """Whether the round loop reads each row of x once, as it stands, and so can checksum it."""
    return (
        job.members == 1 and not job.packed and (job.feedback == FULL or combines(job.feedback))
        and job.loss != LINEAR and job.loss != SQUARED_DISTANCE
    )

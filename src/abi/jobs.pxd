# Some rounds for a learner to play: their data, and where to record them.

from libc.stdlib cimport free

from abi.nodes cimport FULL, FUNCTION, LINEAR, SQUARED_DISTANCE, Feedback, LossKind, Node

cdef enum:
    MAX_PACKS = 8  # in one tile
    LOOKAHEAD = 96  # so many valid columns follow the last of a `SparseRows`
    SUCCEEDED = -1  # any other status of a kernel is the round or row that failed, or:
    OUT_OF_MEMORY = -2

cdef enum:
    GRIDS = 12
    MAX_PACKED = 256  # beyond these dimensions, packs outgrow the first-level cache
    MAX_PACKED_OWN = 40  # or transposing their rows costs more than folding lanes
    SETUP = 40  # what a pack costs before its first round, in vectors of a round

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

cdef struct Schedule:
    # Phase p visits rows[phases[p]] up to rows[phases[p + 1]]. Member k takes the phases from
    # begins[k] up to ends[k], in pairs: it learns from some rows, and then issues others.
    const Py_ssize_t* rows
    const Py_ssize_t* phases
    const Py_ssize_t* begins
    const Py_ssize_t* ends

cdef struct Total:
    double loss
    double residue  # what rounding dropped from it

cdef struct Function:
    # It replaces the point by the gradient there, and returns the loss, or NaN if it fails.
    double (*evaluate)(void* context, double* point) noexcept nogil
    void* context

cdef struct Job:
    const Node* node
    double* records  # those of the node, or copies that play spans
    Py_ssize_t members
    Py_ssize_t rounds  # none, to set the first point
    Py_ssize_t first_round  # within the call
    bint packed  # lanes hold members, not coordinates
    bint solitary  # each member has a tile to itself, however many threads there are
    bint audited  # the terms of the regret bound are wanted
    bint untuned  # only the shared loops may play it
    LossKind loss
    double quantile
    const double* quantiles  # one for each row of forecasts, in place of that
    Function function
    Feedback feedback
    bint sampled  # an expert that is drawn from the point is charged in its place
    bint linearized  # forecasts are learned from by the gradient trick
    Schedule schedule  # of forecasts, unless its `rows` are NULL
    Grid issued  # what composites keep of each forecast
    Py_ssize_t sharers  # so many neighbouring members play one sequence
    Grid x, y, noise, awake, means  # all GRIDS grids stand together
    Grid losses, predictions, weights, master_weights, mean_losses
    Grid actions  # written if there is noise to draw them from, and otherwise read
    Grid draws  # likewise: an arm's probability, or a probe's direction and then its radius
    SparseRows sparse  # in place of x, unless its `starts` are NULL
    Support* supports  # of each member, for sparse rounds in a ball
    bint may_rescale  # a sparse round may rewrite coordinates that its row does not touch
    Total* totals
    unsigned long long* digest  # receives a checksum of x, if not NULL: see `digests_itself`

cdef struct Workspace:
    # The memory of a tile. A learner keeps one between live rounds, which cost less than making it.
    void* tile
    void* chunks  # from malloc; each begins with the address of the one before
    char* next
    char* end
    bint exhausted


cdef inline void release(Workspace* workspace) noexcept nogil:
    cdef void* chunk
    while workspace.chunks:
        chunk, workspace.chunks = workspace.chunks, (<void**>workspace.chunks)[0]
        free(chunk)
    workspace[0] = Workspace(NULL, NULL, NULL, NULL, False)


cdef inline double* cell(Grid grid, Py_ssize_t member, Py_ssize_t t) noexcept nogil:
    return grid.data + member * grid.member_step + t * grid.round_step


cdef inline bint packing_pays(
    const Node* node, Py_ssize_t members, Py_ssize_t rounds, int lanes
) noexcept nogil:
    """Each pack is set up once, at the cost of some rounds. A packed one is also transposed."""
    cdef Py_ssize_t dim = node.domain.dim
    if members < 2 or rounds == 0 or dim > MAX_PACKED or not node.packable:
        return False
    cdef double packed = (members + lanes - 1) // lanes * ((dim + 2.0) * rounds + 4 * dim + SETUP)
    # Bandits magnify rounding, so a change of their figure would change seeded runs.
    cdef double folding = 12 if node.feedback == FULL else 4
    return packed < members * (((dim + lanes - 1) // lanes + folding) * rounds + SETUP)


cdef inline bint is_plain_job(const Job* job) noexcept nogil:
    """Whether a round is no more than a gradient of the data, and a step of one compiled rule."""
    return (
        job.feedback == FULL and job.loss != FUNCTION
        and not (job.sampled or job.node.child_count or job.node.foreign or job.node.compiled.step)
    )


cdef inline bint digests_itself(const Job* job) noexcept nogil:
    """Whether the loop reads each row of x once, as it stands, and so can checksum it."""
    return (
        job.members == 1 and is_plain_job(job) and not (job.packed or job.sparse.starts)
        and job.loss != LINEAR and job.loss != SQUARED_DISTANCE
    )

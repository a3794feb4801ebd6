# A learner, as the engine hands it to the kernels: a tree of nodes, each a rule with its state.
#
# Nothing in `abi` holds a vector, so it means the same under every instruction set.

cdef enum:
    PADDING = 8  # stored arrays are padded to a multiple of the widest vector
    MAX_FIELDS = 20
    MAX_COMPILED_LOSSES = 65536  # in one process

cdef enum:
    # Every record begins with these numbers.
    SCALE_AT, AGE_AT, BOUND_SUM_AT

cdef extern from *:
    # A master charges its members alike if their losses differ by less, relatively. It is tight,
    # since a large common offset may hide true differences.
    const double LOSS_TIE "1e-14"

cdef enum LossKind:
    LINEAR, SQUARED, ABSOLUTE, PINBALL, LOGISTIC, HINGE, LOG_WEALTH, SQUARED_DISTANCE
    GIVEN  # y itself: what a bandit is told of its action
    FUNCTION  # whatever a callback answers
    COMPILED  # from here on: users' losses of the prediction, in the order of their arrival

cdef enum Feedback:
    FULL  # play the point, and see the gradient there
    ARM  # play an expert drawn from the point, and see its loss alone
    PROBE  # play near the point, and see the loss there alone
    FORECAST  # combine the forecasts of the experts that are awake, and see the regrets

cdef enum DomainKind:
    # The domains for which the kernels have shortcuts. Any other needs only its `Geometry`.
    OTHER, REALS, BALL, BOX, SIMPLEX, L1_BALL, CAPPED_SIMPLEX

cdef struct DomainInfo:
    # The head of a kernel's `Geometry`.
    DomainKind kind
    bint shift_invariant  # the coordinates have a fixed sum, so a gradient's mean does not matter
    bint minimizes_linear
    bint wide_only  # its functions cannot take several problems to a vector
    bint has_bounds  # it reads `lower` and `upper`
    int array_count  # how many `arrays` it reads

cdef struct DomainArray:
    # A vector is one row. Each row has padded(columns) entries, of which the last are zeros.
    const double* data  # or Py_ssize_t, for a vector of indices
    Py_ssize_t rows, columns

cdef struct Domain:
    DomainKind kind
    bint shift_invariant
    const DomainInfo* geometry
    Py_ssize_t dim
    double radius
    const double* lower  # padded with zeros
    const double* upper
    const DomainArray* arrays  # whatever else defines it, in the order that its class gave
    # A projection in Python, in place. It leaves NaN when it fails.
    void (*callback)(void* context, double* point) noexcept nogil
    void* context

cdef enum Trait:
    PACKABLE = 1  # several members may share a vector
    CUMULATIVE = 2  # on linear losses, the point depends on the past through its sum alone
    PER_COORDINATE = 4  # a coordinate whose gradient is zero is left alone
    IGNORES_SHIFTS = 8  # it may be handed a gradient in place of minus the regrets
    LAZY = 16  # a round leaves the point stale, until `decide` is called
    TRANSPARENT = 32  # it plays the point of its only child
    MINIMIZES_LINEAR = 64  # so its domain must be able to
    FORECASTS_ONLY = 128  # it has no point
    RING = 256  # a round writes one row of its last field, at its age, and checks what it writes
    OWN_LOSSES = 512  # it mixes members that play as they would alone, by a master on their losses
    FORGETS = 1024  # its point is all that it keeps of the past, and may lose track of its start
    RESTARTS = 4096  # a round may overwrite all the state of its children

cdef struct Field:
    # A piece of state, as a rule declares it.
    const char* name
    int axes  # 0 for a number, 1 for a point, 2 for a matrix
    bint optional  # if it is left out, a number is 0 and an array NULL
    Py_ssize_t in_pack

cdef struct Node

cdef struct RuleInfo:
    # The head of a kernel's `Rule`.
    unsigned traits
    int least_children  # 0 if it takes none
    int rate_fields  # if not 0, it is CUMULATIVE while so many of its last numbers stay the same
    bint (*fits)(const Node* node) noexcept nogil  # whether its children and matrices do. Optional
    int field_count
    Field fields[MAX_FIELDS]

cdef struct Place:
    # Where a node keeps a field. A matrix has padded rows.
    Py_ssize_t in_record, in_pack
    int axes
    Py_ssize_t rows, columns

cdef struct ForeignRound:
    # What a rule outside the kernels is told: a gradient, or if its node is exact the loss itself.
    LossKind loss
    const double* x
    double y, quantile
    Py_ssize_t t  # within the call

# It writes the next point, or NaN if it fails, and returns the round's term in its regret bound.
ctypedef double (*ForeignStep)(
    void* context, Py_ssize_t member, const ForeignRound* round, double* point
) noexcept nogil

# A user's compiled rule and loss. ocofast/capi.pxd documents them.
ctypedef Py_ssize_t (*CompiledStep)(
    Py_ssize_t n, double* w, double* g, double* state, const double* parameters, Py_ssize_t t,
    double loss, Py_ssize_t arm, double probability, void* rng,
) noexcept nogil
ctypedef double (*CompiledLoss)(double p, double y, double* value) noexcept nogil

cdef struct CompiledRule:
    CompiledStep step
    Py_ssize_t parameter_count
    bint projects

# It gives a member the state of another. If it fails, it writes NaN to the point.
ctypedef void (*ForeignRestart)(
    void* context, Py_ssize_t member, Py_ssize_t source, double* point
) noexcept nogil

cdef struct Node:
    # The state of each member is one record of doubles: its numbers, and then its arrays.
    const RuleInfo* rule
    Domain domain
    double* records
    Py_ssize_t members, record_size
    Py_ssize_t fields_size  # the rest of a record is a compiled rule's parameters, and its state
    Py_ssize_t spacing  # of an array's entries: 1, or the number of arrays if they are interleaved
    int number_count, field_count
    Place places[MAX_FIELDS]  # the numbers, the point, and the other arrays
    # A child has equally many members for each of this node's, which stand together.
    Node** children
    int child_count
    Feedback feedback  # FULL, or what a bandit is told
    double lowest_loss, highest_loss  # that it may be told
    bint exact  # it learns from a loss itself, where others take the gradient
    bint never_linearizes  # among forecasts, it learns from the experts' own losses
    bint thresholds  # each round projects onto a simplex
    bint packable, calls_python  # of the whole tree from here down
    ForeignStep foreign
    ForeignRestart restart  # if foreign state lies outside the records
    void* context
    CompiledRule compiled


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + PADDING - 1) // PADDING * PADDING


cdef inline double* aligned(void* memory) noexcept nogil:
    """The next cache line, at most PADDING entries on. A vector across two is slow to read back."""
    return <double*>((<size_t>memory + 63) & ~<size_t>63)


cdef inline const Place* ring_of(const Node* node) noexcept nogil:
    return &node.places[node.field_count - 1]


cdef inline Py_ssize_t ring_row(const Node* node, double age) noexcept nogil:
    """Where the row starts that a member of this age writes next."""
    return <Py_ssize_t>age % ring_of(node).rows * padded(ring_of(node).columns)


# For a rule's `fits`


cdef inline bint wraps(const Node* node, Py_ssize_t dim) noexcept nogil:
    """Whether each member has one learner of this dimension below it."""
    cdef const Node* child = node.children[0]
    return node.child_count == 1 and child.members == node.members and child.domain.dim == dim


cdef inline bint has_master(const Node* node) noexcept nogil:
    """Whether the first child has a coordinate for each member of the others."""
    cdef const Node* master = node.children[0]
    cdef Py_ssize_t experts = 0
    cdef int k
    for k in range(1, node.child_count):
        if node.children[k].domain.dim != node.domain.dim:
            return False
        experts += node.children[k].members // node.members
    return master.members == node.members and master.domain.dim == experts


cdef inline bint has_square_matrices(const Node* node) noexcept nogil:
    cdef const Place* place
    cdef int k
    for k in range(node.number_count, node.field_count):
        place = &node.places[k]
        if place.axes == 2 and not place.rows == place.columns == node.domain.dim:
            return False
    return True

# What a rule is, what it is told, and what it holds.

from abi.jobs cimport Function
from abi.nodes cimport LAZY, TRANSPARENT, Domain, Feedback, LossKind, Node, RuleInfo
from kernels.simd.cursor cimport Cursor
from kernels.simd.layout cimport SHORT_SIZE, Row, Shape, entry, fixed, inside
from kernels.simd.summary cimport Extent, PendingStep, Products
from kernels.simd.vector cimport aligned_vec, bits, vec

cdef enum:
    STAGING = 3  # points, in which a feedback makes its `Round`

# In each struct the vectors come first, and the first is aligned.

cdef struct Action:
    # What a bandit played.
    aligned_vec probability  # of an arm. For a probe, its radius
    const vec* point
    const vec* direction  # along which the gradient is estimated

cdef struct Forecasts:
    # The terms of a round whose row holds experts' forecasts.
    aligned_vec importance  # a factor on the regrets
    vec baseline  # the forecast of an elder sibling, for a rule that corrects it
    const vec* baseline_weights
    Row awake  # the degree of each, or NULL if all are
    bint linearized
    bint with_weights  # a pack is to leave those behind its forecast in its `weights`
    bint were_issued  # earlier, and now their outcome has come
    bint opens_round, closes_round  # the rows whose outcomes come together are one round
    const Cursor* cursor
    double* issued  # a table of what composites keep of each row until then, or NULL
    Py_ssize_t issued_width

cdef struct Loss:
    # One round's loss, in the layout of the pack that faces it.
    aligned_vec y
    vec quantile
    bits active  # the lanes that take part
    Extent extent  # of x. Packs may share a row, so a packed loss brings this. A wide one need not
    Row x
    LossKind kind
    Feedback feedback
    bint audited  # the terms of the regret bound are wanted
    Py_ssize_t t  # within the call
    const Function* function
    Action action
    Forecasts forecasts

cdef struct Outcome:
    aligned_vec loss  # NaN if the round is refused, and 0 in an idle lane
    vec prediction
    bits active  # the lanes that learned

cdef struct Round:
    # What a rule learns from: the gradient slope * x.
    aligned_vec slope
    vec square  # the squared norm of x
    # On a shift-invariant domain: the entry of x at which the gradient is least, and the greatest
    # entry of the gradient less the least. Elsewhere both are 0.
    vec offset, spread
    Products products  # of x and the unscaled point
    vec prediction  # x . w, for the point that was played
    vec y  # the outcome. For a bandit, its loss on a scale from 0 to 1
    # Only rules with children, bandits and users' rules are told these five.
    vec value  # of the loss, at what was played
    vec quantile, probability
    bits active
    Py_ssize_t t

    Row x
    const vec* played  # that point, if the round is late and the rule has moved on. Otherwise NULL
    bint audited
    bint of_regrets  # x is already minus each expert's regret
    Row awake  # if so, the degree to which each took part
    vec incurred  # and the loss of the combination, times its importance
    # The loss that the gradient is of. It is LINEAR if the gradient was made otherwise.
    LossKind loss
    Row data

cdef struct Rule

cdef struct Pack:
    # One member of a node (wide), or LANES of them (packed).
    aligned_vec scale  # the weights are scale * point
    vec age  # the rounds that each lane has learned from, this one included
    vec bound_sum  # the sum over rounds in its regret bound
    vec inverse_scale  # kept beside the scale by a step in a ball
    vec threshold  # of the last projection onto a simplex
    vec point_square  # norm(point)^2 in a ball, or -1 if that is not known
    Shape shape
    vec* point
    void* state  # the rule's own `State`
    const Domain* domain
    vec* scratch
    Pack* past  # the pack that keeps the summed losses for this one; usually itself
    unsigned recent_projections  # onto a ball: four bits for each round
    PendingStep pending  # if the shape `defers`
    const Rule* rule
    const Node* node
    Pack* children
    Pack* sibling
    Py_ssize_t expert  # that the first member is to its parent's master
    Py_ssize_t member, member_step  # in the node: that of the first lane, and the step to the next
    int members
    double* record  # of the first lane
    vec* staging
    vec* weights  # behind its last forecast
    vec* expert_rows  # for a rule with a master
    vec* spread  # the row of a wide pack, for its packed members
    vec* backup  # of the state, while idle lanes sit out a step

ctypedef void (*Learn)(Shape shape, Pack* pack, Round round) noexcept nogil
ctypedef void (*Step)(Pack* pack, const Round* round) noexcept nogil

cdef struct Rule:
    RuleInfo info
    Step step  # learn from a gradient, and leave the next point in the pack
    # The others are optional.
    void (*decide)(Pack* pack) noexcept nogil  # set the point from the rest of the state
    # Play a whole round. By default, a feedback makes a gradient of the loss for `step`.
    Outcome (*play)(Pack* pack, const Loss* loss) noexcept nogil
    # Write the weights as they would be among the experts that are awake, up to a factor.
    void (*reweigh)(Pack* pack, Row awake, vec* out) noexcept nogil
    # Write the centre of the sphere on which to probe, and return its radius.
    vec (*aim)(Pack* pack, vec* centre) noexcept nogil
    # Learn from many rounds of squared loss at once, and write the prediction made of each.
    void (*run)(
        Pack* pack, const double* x, const double* y, Py_ssize_t rounds, bint are_last,
        double* predictions,
    ) noexcept nogil
    int scratch, scratch_matrices, expert_rows  # the scratch is in points
    size_t state_size, declared_size, state_address


cdef inline void in_layout(Learn learn, Pack* pack, const Round* round) noexcept nogil:
    """Call a rule's formulas, compiled for the layout that the pack has."""
    if pack.shape.packed:
        learn(fixed(pack.shape, packed=True, is_long=True), pack, round[0])
    elif pack.shape.size > SHORT_SIZE:
        learn(fixed(pack.shape, packed=False, is_long=True), pack, round[0])
    else:
        learn(fixed(pack.shape, packed=False, is_long=False), pack, round[0])


cdef inline Shape wide(const Pack* pack) noexcept nogil:
    """The shape of a rule that is not PACKABLE."""
    return fixed(pack.shape, packed=False, is_long=True)


cdef inline void update_point(Pack* pack) noexcept nogil:
    """Call this before reading the point of a pack whose rule is not known."""
    if pack.rule.info.traits & LAZY:
        pack.rule.decide(pack)


cdef inline Pack* innermost(Pack* pack) noexcept nogil:
    """The pack whose point this one plays."""
    while pack.rule.info.traits & TRANSPARENT:
        pack = pack.children
    return pack


cdef inline vec gradient(Shape shape, Round round, Py_ssize_t i) noexcept nogil:
    """Vector i of the gradient. On a simplex its least entry is moved to 0, so that a large
    common offset cannot swallow the differences."""
    return inside(shape, i, round.slope * (entry(shape, round.x, i) - round.offset))

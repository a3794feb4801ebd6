# Some rounds for two learners to play against each other, member by member.

from abi.jobs cimport Grid, Job, SparseRows

cdef enum:
    MAX_PACKED_PAYOFFS = 1024  # beyond this, a matrix for each lane outgrows the cache

ctypedef Py_ssize_t (*Task)(void* context, Py_ssize_t index) noexcept nogil

cdef struct Side:
    Job job  # of its tree, with no data
    # Its losses: a padded row for each action of the opponent, as if that were a round.
    Grid matrix
    SparseRows sparse  # in their place, unless its `starts` are NULL
    # Written at each stop: the strategy just played, and the weighted sum of those so far.
    Grid last, strategies
    # Written at the end, as sums over the rounds: each action's loss, the loss incurred, and if
    # wanted a row for each action, which is its weight times each action's loss.
    Grid losses, incurred, swaps

cdef struct Game:
    Side sides[2]
    bint alternate  # the second side answers the strategy that the first has just learned
    Py_ssize_t sharers  # so many neighbouring members play one matrix
    const double* weights  # of each round
    const Py_ssize_t* stops  # numbers of rounds, ascending. The last is that of all
    # So many threads share each product with a large matrix.
    int threads
    Py_ssize_t (*run_tasks)(Task task, void* context, Py_ssize_t count, int threads) noexcept nogil

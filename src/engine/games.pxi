# Two learners that play a game against each other.


@cython.final
cdef class Opponent:
    """One side of a game: a batch of learners, their losses, and their sums over the last block.

    Each of those has a leading axis over the members. `abi/games.pxd` says what they hold.
    """

    cdef Program learner
    cdef Side side
    cdef object memory
    cdef Py_ssize_t games, other_dim, entries
    cdef bint keeps_swaps
    cdef readonly cnp.ndarray last, strategies, losses, incurred, swaps

    def __init__(self, Program learner not None, losses, bint keeps_swaps):
        """`losses` is games x the other's actions x its own, or the `Sparse` rows of one game."""
        cdef const Node* node = &learner.checked_tree().node
        cdef Py_ssize_t dim, stride = padded(node.domain.dim)
        self.learner, self.keeps_swaps, self.entries = learner, keeps_swaps, losses.size
        if isinstance(losses, Sparse):
            self.games, (self.other_dim, dim) = 1, losses.shape
            self.memory, self.side.sparse = losses, (<Sparse>losses).rows
        else:
            self.games, self.other_dim, dim = losses.shape
            self.entries //= self.games
            memory = np.zeros(self.games * self.other_dim * stride + PADDING)
            skip = aligned(data_of(memory)) - data_of(memory)
            self.memory = memory[skip : skip - PADDING].reshape(self.games, self.other_dim, stride)
            self.memory[..., :dim] = losses
            self.side.matrix = grid_of(self.memory, 1)
        if dim != node.domain.dim or node.members % self.games or node.feedback != FULL:
            raise ValueError("the game does not fit the learner")

    cdef Side side_for(self, Py_ssize_t rounds, Py_ssize_t stops, Py_ssize_t first_round) except *:
        cdef Side side = self.side
        self.learner.follow_layout()
        side.job = plain_job(self.learner.root)
        side.job.rounds, side.job.first_round = rounds, first_round
        members, dim = side.job.members, side.job.node.domain.dim
        self.last, self.strategies = np.empty((2, members, stops, dim))
        self.losses, self.incurred = np.empty((members, 1, dim)), np.empty((members, 1))
        self.swaps = np.empty((members, dim, dim)) if self.keeps_swaps else None
        side.last, side.strategies = grid_of(self.last, 1), grid_of(self.strategies, 1)
        side.losses, side.incurred = grid_of(self.losses, 1), grid_of(self.incurred, 0)
        side.swaps = grid_of(self.swaps, 1)
        return side


cdef Py_ssize_t play_game_task(void* context, Py_ssize_t index) noexcept nogil:
    cdef const Game* game = <Game*>context
    cdef const Job* job = &game.sides[0].job
    cdef Py_ssize_t width = kernels.lanes if job.packed else 1, first = index * width
    cdef Workspace workspace = Workspace(NULL, NULL, NULL, NULL, False)
    cdef Py_ssize_t status = kernels.play_game(
        game, first, min(width, job.members - first), &workspace
    )
    release(&workspace)
    return status


def play_game(
    Opponent row not None, Opponent column not None, const double[::1] weights not None,
    const Py_ssize_t[::1] stops not None, bint alternate, Py_ssize_t first_round, int threads,
):
    """Play a round for each weight. Returns None, or the round and the side that failed.

    No undo log is kept, so the learners must be copies.
    """
    cdef Game game
    cdef Py_ssize_t status, rounds = weights.shape[0], members = row.learner.root.members
    game.sides[0] = row.side_for(rounds, stops.shape[0], first_round)
    game.sides[1] = column.side_for(rounds, stops.shape[0], first_round)
    cdef const Node* first = row.learner.root
    cdef const Node* second = column.learner.root
    if (
        (row.other_dim, column.other_dim) != (second.domain.dim, first.domain.dim)
        or (members, row.games) != (second.members, column.games)
        or not stops.shape[0] or stops[stops.shape[0] - 1] != rounds
    ):
        raise ValueError("the two sides and the stops do not fit together")
    game.alternate, game.sharers = alternate, members // row.games
    game.weights, game.stops, game.run_tasks = &weights[0], &stops[0], run_tasks

    cdef bint dense = row.side.matrix.data != NULL and column.side.matrix.data != NULL
    cdef bint packed = (
        dense and row.entries <= MAX_PACKED_PAYOFFS
        and packing_pays(first, members, rounds, kernels.lanes)
        and packing_pays(second, members, rounds, kernels.lanes)
    )
    game.sides[0].job.packed = game.sides[1].job.packed = packed
    game.threads = useful_threads(row.entries / 4, threads) if members == 1 else 1
    cdef Py_ssize_t tasks = (members - 1) // (kernels.lanes if packed else 1) + 1
    cdef double work = row.learner.size + column.learner.size + <double>members * row.entries / 4
    if first.calls_python or second.calls_python:  # its errors must be on this thread
        status = run_tasks(play_game_task, &game, tasks, 1)
    else:
        with nogil:
            status = run_tasks(play_game_task, &game, tasks, useful_threads(rounds * work, threads))
    return None if succeeded(status) else divmod(status, 2)

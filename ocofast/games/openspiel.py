"""The sequence form of a game of OpenSpiel. It is read through its methods, and never imported."""

import math
from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ocofast._util import checks
from ocofast._util.summary import summary
from ocofast.domains import Treeplex

MAX_HISTORIES = 50_000_000  # some minutes of walking
PROBES = 30
HOPELESS = 100 * MAX_HISTORIES  # as an estimate
BYTES_BETWEEN_CHECKS = 2**23
INFOSET_BYTES, TERMINAL_BYTES = 400, 64


class Infoset(NamedTuple):
    parent: int
    first: int
    actions: tuple[int, ...]


class SequenceForm:
    """A zero-sum game in the terms of `solve_game` and `self_play`."""

    payoff: Any
    """A sparse matrix over pairs of sequences: player 0's payoff, times the chance of it."""
    domains: tuple[Treeplex, Treeplex]
    """The realization plans of players 0 and 1."""

    def __init__(self, payoff: Any, infosets: tuple[dict[str, Infoset], ...]) -> None:
        first, second = (
            Treeplex([(each.parent, each.first, len(each.actions)) for each in own.values()])
            for own in infosets
        )
        self.payoff, self.domains, self._infosets = payoff, (first, second), infosets

    def policy(self, player: int, plan: ArrayLike) -> dict[str, dict[int, float]]:
        """For each information state string, the probability of each legal action.

        It is uniform where the player's realization plan does not reach.
        """
        player = checks.count(player, "player", least=0, most=1)
        chances = self.domains[player].behaviour(plan).tolist()
        return {
            key: {action: chances[each.first + k] for k, action in enumerate(each.actions)}
            for key, each in self._infosets[player].items()
        }

    def __repr__(self) -> str:
        rows = {
            "information sets": " and ".join(f"{len(own):,}" for own in self._infosets),
            "sequences": " and ".join(f"{own.dim:,}" for own in self.domains),
            "non-zeros": f"{self.payoff.nnz:,}",
        }
        return summary("SequenceForm", rows)


def from_openspiel(game: Any) -> SequenceForm:
    """The sequence form of a two-player zero-sum game with perfect recall.

    `game` is what `pyspiel.load_game` returns. Its moves may be simultaneous. The whole tree is
    walked, so it may have at most 50 million histories, and its sequence form must fit in memory.
    """
    from scipy.sparse import coo_array

    _require_supported(game)
    if (estimate := _estimated_histories(game)) > HOPELESS:
        raise _too_large(game, f"has about {min(estimate, 1e300):.0e} histories")
    walk = _Walk(game)
    walk.finish()
    entries = np.asarray(walk.payoffs), tuple(map(np.asarray, walk.sequences))
    payoff = coo_array(entries, shape=walk.sequence_counts).tocsr()
    payoff.eliminate_zeros()
    return SequenceForm(payoff, walk.infosets)


def _require_supported(game: Any) -> None:
    if not all(hasattr(game, name) for name in ("get_type", "num_players", "new_initial_state")):
        raise TypeError(f"game must be what pyspiel.load_game returns, not {game!r:.80}")
    kind = game.get_type()
    if game.num_players() != 2:
        raise ValueError(f"game must have two players, but {game} has {game.num_players()}")
    if kind.utility.name != "ZERO_SUM":
        utility = kind.utility.name.lower().replace("_", "-")
        raise ValueError(f"game must be zero-sum, but {game} has {utility} payoffs")
    if kind.chance_mode.name == "SAMPLED_STOCHASTIC":
        raise ValueError(f"game must list its chance outcomes, but {game} only samples them")
    if not kind.provides_information_state_string:
        raise ValueError(f"game must have information state strings, but {game} has none")


def _too_large(game: Any, reason: str) -> ValueError:
    return ValueError(f"game is too large: {game} {reason}, and the limit is {MAX_HISTORIES:,}")


def _estimated_histories(game: Any) -> float:
    """Knuth's estimate, from the branching along random paths. It is unbiased, so it is seldom
    a hundred times too large. The seed is fixed, so that a game always gets the same verdict."""
    rng, estimate = np.random.default_rng(0), 0.0
    for _ in range(PROBES):
        state, breadth = game.new_initial_state(), 1 / PROBES
        while not state.is_terminal() and breadth < math.inf:
            moves = state.legal_actions()  # for a simultaneous node, these number the joint moves
            state.apply_action(moves[rng.integers(len(moves))])
            breadth *= len(moves)
            estimate += breadth
        if estimate > HOPELESS:
            break
    return estimate


# A state, its chance, and each player's sequence
History = tuple[Any, float, int, int]


class _Walk:
    """Depth first, which numbers parents before their children."""

    def __init__(self, game: Any) -> None:
        self.infosets: tuple[dict[str, Infoset], ...] = ({}, {})
        self.sequence_counts = [1, 1]
        self.sequences, self.payoffs = (array("q"), array("q")), array("d")  # of the terminals
        self._game, self._bytes, self._checked_bytes = game, 0, 0

    def finish(self) -> None:
        path: list[Iterator[History]] = [iter([(self._game.new_initial_state(), 1.0, 0, 0)])]
        histories = 0
        while path:
            for state, chance, row, column in path[-1]:
                if (histories := histories + 1) > MAX_HISTORIES:
                    raise _too_large(self._game, "has too many histories")
                if not state.is_terminal():
                    path.append(self._children(state, chance, row, column))
                    break
                if payoff := state.player_return(0):
                    self.sequences[0].append(row)
                    self.sequences[1].append(column)
                    self.payoffs.append(chance * payoff)
                    self._hold(TERMINAL_BYTES)
            else:
                path.pop()

    def _children(self, state: Any, chance: float, row: int, column: int) -> Iterator[History]:
        if state.is_chance_node():
            for action, probability in state.chance_outcomes():
                yield state.child(action), chance * probability, row, column
        elif state.is_simultaneous_node():
            rows, columns = self._moves(state, 0, row), self._moves(state, 1, column)
            for next_row, first in rows:
                for next_column, second in columns:
                    child = state.clone()
                    child.apply_actions([first, second])
                    yield child, chance, next_row, next_column
        elif state.current_player() == 0:
            for sequence, action in self._moves(state, 0, row):
                yield state.child(action), chance, sequence, column
        else:
            for sequence, action in self._moves(state, 1, column):
                yield state.child(action), chance, row, sequence

    def _moves(self, state: Any, player: int, parent: int) -> list[tuple[int, int]]:
        """Each legal action, after the sequence that it makes."""
        key, actions = state.information_state_string(player), tuple(state.legal_actions(player))
        if not actions:  # in a simultaneous node, a player may have to wait
            return [(parent, 0)]
        if (known := self.infosets[player].get(key)) is None:
            known = Infoset(parent, self.sequence_counts[player], actions)
            self.infosets[player][key] = known
            self.sequence_counts[player] += len(actions)
            self._hold(INFOSET_BYTES + len(key) + 64 * len(actions))
        elif (known.parent, known.actions) != (parent, actions):
            raise ValueError(
                f"game must have perfect recall, but in {self._game} player {player} reaches the "
                f"information state {key!r:.200} after different moves of its own, or with "
                "different legal actions"
            )
        return list(enumerate(actions, known.first))

    def _hold(self, size: int) -> None:
        """Building the matrix and the treeplexes takes as much again as the walk holds."""
        self._bytes += size
        if self._bytes > self._checked_bytes + BYTES_BETWEEN_CHECKS:
            self._checked_bytes = self._bytes
            checks.fits_in_memory(
                self._bytes // 8, f"game is too large: going on with {self._game}"
            )

"""Other losses, the L1 ball, bandits and very short runs, each beside a loop of its own."""

from functools import partial

import loops
import numpy as np
from catalogue import SHAPES, TINY, in_ball, label, losses_on, play
from harness import Case, beside, repeated, report

import ocofast as oco

IN_BALL = {name: loops.descent_in_ball(name) for name in loops.CHARGES}


def total_loss(make, losses):
    return play(make, losses).total_loss


def loss_cases(x):
    n = x.shape[1]
    for losses in losses_on(x):
        if (name := type(losses).__name__) in IN_BALL:
            y = x[:, 0] * 1.0 if losses.y is None else losses.y
            peers = {"numba": partial(IN_BALL[name], x, y, 0.1 / n, in_ball(n).weights)}
            ours = partial(total_loss, partial(in_ball, n), losses)
            yield Case(f"OGD on {name}, {label(x)}", 1, ours, peers, repeats=2)


def l1_cases(x):
    domain = oco.L1Ball(x.shape[1])
    ours = partial(total_loss, partial(oco.OGD, domain, 0.01), x)
    peers = {"numba": partial(loops.descent_in_l1_ball, x, 0.01)}
    yield Case(f"OGD in an L1 ball, {label(x)}", 1, ours, peers, repeats=2)
    peers = {"numba": partial(loops.project_rows_onto_l1_ball, x)}
    yield Case(f"projecting onto it, {label(x)}", 1, partial(domain.project, x), peers, repeats=2)


def bandit_cases(x, rng):
    n = x.shape[1]
    ours, peer = partial(oco.TsallisINF, n), lambda: loops.tsallis_inf(x, rng.random(len(x)))
    yield beside(f"TsallisINF, {label(x)}", 1, partial(play, ours, x), "numba", peer)
    ours, peer = partial(oco.BanditGD, oco.Simplex(n)), partial(loops.bandit_descent, x, rng)
    yield beside(f"BanditGD, {label(x)}", 1, partial(play, ours, x), "numba", peer)


def tiny_case(x):
    """Construction is most of the work, so the peer is the shortest way to write Hedge."""

    def one_liner():
        return ((w := np.exp(-0.1 * (x.cumsum(0) - x))) / w.sum(1, keepdims=True) * x).sum()

    ours = repeated(lambda: oco.run(oco.Hedge(3, eta=0.1), x).total_loss, 1000)
    return Case(f"1,000 runs of Hedge, {label(x)}", 1, ours, {"numpy": repeated(one_liner, 1000)})


def cases(rng):
    yield tiny_case(rng.random(TINY))
    for shape in SHAPES:
        x = rng.random(shape)
        yield from loss_cases(x)
        yield from l1_cases(x - 0.5)
        yield from bandit_cases(x, rng)


if __name__ == "__main__":
    report(cases(np.random.default_rng(0)))

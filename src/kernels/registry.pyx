# The rules and domains by name, and the table through which the engine calls the kernels.
#
# setup.py compiles this file once for each instruction set.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdlib cimport calloc

from abi.nodes cimport CompiledLoss
from abi.table cimport Kernels
from kernels.domains cimport (
    ball, box, callback, capped_simplex, l1_ball, polytope, reals, simplex, treeplex,
)
from kernels.domains.geometry cimport Geometry
from kernels.feedback.play cimport play_by_gradient
from kernels.fields cimport declare_common_fields
from kernels.formulas.cholesky cimport factorize
from kernels.loops.game cimport play_game
from kernels.loops.play cimport play_tile
from kernels.losses cimport compiled_losses
from kernels.passes.moments cimport add_to_moments, standardize, write_affines
from kernels.passes.projecting cimport minimize_rows, project_rows
from kernels.passes.tables cimport (
    add_gram, add_rows, digest_rows, draw_index, rescale, transpose_columns, write_tangents,
)
from kernels.rule cimport Rule
from kernels.rules cimport (
    ada_normal_hedge, adagrad, adahedge, ader, bandit_gd, boa, box_entropy, capped_entropy, cfr,
    coin_betting, compiled, constant, correction, delay, exp3, fixed_share, foreign, ftl, ftrl,
    ftrl_proximal, hedge, inverse_loss, least_squares, mean_leader, mixture, ml_poly, ogd, ons,
    optimistic_hedge, optimistic_ogd, regret_matching, screen, stack, strongly_adaptive,
    swap_regret, trader, tsallis_inf,
)
from kernels.simd.matrices cimport mix_rows
from kernels.simd.vector cimport LANES

cdef extern from "entry.h":
    pass

RULES, DOMAINS = {}, {}


cdef int add_rule(str name, void (*describe)(Rule*) noexcept nogil) except -1:
    cdef Rule* rule = <Rule*>calloc(1, sizeof(Rule))
    if not rule:
        raise MemoryError()
    rule.play, rule.scratch = play_by_gradient, 2
    declare_common_fields(rule)
    describe(rule)
    if rule.declared_size != rule.state_size:
        raise TypeError(f"the rule {name!r} must declare each member of its State once")
    if rule.play == play_by_gradient and not rule.step:
        raise TypeError(f"the rule {name!r} has no step")
    RULES[name] = <size_t>rule


cdef int add_domain(str name, void (*describe)(Geometry*) noexcept nogil) except -1:
    cdef Geometry* geometry = <Geometry*>calloc(1, sizeof(Geometry))
    if not geometry:
        raise MemoryError()
    describe(geometry)
    if not geometry.project:
        raise TypeError(f"the domain {name!r} has no projection")
    geometry.info.minimizes_linear = (
        geometry.minimize_linear != NULL and geometry.least_loss != NULL
    )
    DOMAINS[name] = <size_t>geometry


add_rule("ada_normal_hedge", ada_normal_hedge.describe)
add_rule("adagrad", adagrad.describe)
add_rule("adahedge", adahedge.describe)
add_rule("adaptive_box_entropy", box_entropy.describe_adaptive)
add_rule("adaptive_capped_entropy", capped_entropy.describe_adaptive)
add_rule("adaptive_ftrl", ftrl.describe_adaptive)
add_rule("adaptive_ogd", ogd.describe_adaptive)
add_rule("ader", ader.describe)
add_rule("bandit_gd", bandit_gd.describe)
add_rule("boa", boa.describe)
add_rule("box_entropy", box_entropy.describe)
add_rule("cfr", cfr.describe)
add_rule("capped_entropy", capped_entropy.describe)
add_rule("coin_betting", coin_betting.describe)
add_rule("compiled", compiled.describe)
add_rule("constant", constant.describe)
add_rule("correction", correction.describe)
add_rule("delay", delay.describe)
add_rule("exp3", exp3.describe)
add_rule("fixed_share", fixed_share.describe)
add_rule("foreign", foreign.describe)
add_rule("ftl", ftl.describe)
add_rule("ftrl", ftrl.describe)
add_rule("ftrl_proximal", ftrl_proximal.describe)
add_rule("hedge", hedge.describe)
add_rule("inverse_loss", inverse_loss.describe)
add_rule("least_squares", least_squares.describe)
add_rule("mean_leader", mean_leader.describe)
add_rule("mixture", mixture.describe)
add_rule("ml_poly", ml_poly.describe)
add_rule("ogd", ogd.describe)
add_rule("ons", ons.describe)
add_rule("optimistic_hedge", optimistic_hedge.describe)
add_rule("optimistic_ogd", optimistic_ogd.describe)
add_rule("regret_matching", regret_matching.describe)
add_rule("screen", screen.describe)
add_rule("shared_gradient", mixture.describe_shared_gradient)
add_rule("simplex_entropy", hedge.describe_as_leader)
add_rule("stack", stack.describe)
add_rule("strongly_adaptive", strongly_adaptive.describe)
add_rule("swap_regret", swap_regret.describe)
add_rule("trader", trader.describe)
add_rule("tsallis_inf", tsallis_inf.describe)

add_domain("ball", ball.describe)
add_domain("box", box.describe)
add_domain("callback", callback.describe)
add_domain("capped_simplex", capped_simplex.describe)
add_domain("l1_ball", l1_ball.describe)
add_domain("polytope", polytope.describe)
add_domain("reals", reals.describe)
add_domain("simplex", simplex.describe)
add_domain("treeplex", treeplex.describe)

cdef Kernels functions = Kernels(
    lanes=LANES, play=play_tile, project=project_rows, minimize=minimize_rows, add_rows=add_rows,
    tangents=write_tangents, draw=draw_index, transpose=transpose_columns, digest=digest_rows,
    play_game=play_game, rescale=rescale, observe=add_to_moments, standardize=standardize,
    affines=write_affines, mix_rows=mix_rows, compiled_losses=<CompiledLoss*>compiled_losses,
    add_gram=add_gram, factorize=factorize,
)
table = PyCapsule_New(&functions, "ocofast.kernels", NULL)

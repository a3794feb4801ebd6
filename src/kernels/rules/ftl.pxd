# Follow the leader on linear losses.
#
# The leader jumps at a tie, so the sums are kept exactly: then the order of the rounds cannot make
# or break one.

from abi.nodes cimport CUMULATIVE, MINIMIZES_LINEAR, PACKABLE
from kernels.domains.geometry cimport geometry_of
from kernels.fields cimport array, has_state
from kernels.formulas.sums cimport add_stability
from kernels.rule cimport Pack, Round, Rule, in_layout
from kernels.simd.elementary cimport add_exactly
from kernels.simd.layout cimport Shape, entry
from kernels.simd.vector cimport splat, vec

cdef struct State:
    vec* sums
    vec* residues  # what rounding dropped from them


cdef inline void decide(Pack* pack) noexcept nogil:
    cdef const State* state = <State*>pack.state
    pack.scale = geometry_of(pack.domain).minimize_linear(
        pack.shape, pack.domain, state.sums, state.residues, pack.point, pack.scratch
    )


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State state = (<State*>pack.state)[0]
    cdef vec residue
    cdef Py_ssize_t i
    for i in range(shape.size):
        residue = state.residues[i]
        add_exactly(&state.sums[i], &residue, round.slope * entry(shape, round.x, i))
        # Fold the residue back, so that equal sums are equal in both parts.
        state.residues[i] = splat(0)
        add_exactly(&state.sums[i], &state.residues[i], residue)
    decide(pack)
    add_stability(shape, pack, round)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide = step, decide
    rule.info.traits = PACKABLE | CUMULATIVE | MINIMIZES_LINEAR
    has_state(rule, &state, sizeof(state))
    array(rule, "sums", &state.sums)
    array(rule, "residues", &state.residues)

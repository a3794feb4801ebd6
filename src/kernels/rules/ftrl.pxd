# Follow the regularized leader on gradients, with the Euclidean regularizer:
# w = project(start - eta G).

from abi.nodes cimport CUMULATIVE, IGNORES_SHIFTS, PACKABLE, SIMPLEX
from kernels.domains.geometry cimport Move
from kernels.domains.projection cimport project, project_by_pointer
from kernels.fields cimport array, has_state, number, optional_array, optional_number
from kernels.formulas.rates cimport adapted_rate
from kernels.formulas.sums cimport accumulate, add_stability
from kernels.rule cimport Pack, Round, Rule, in_layout
from kernels.simd.layout cimport Shape
from kernels.simd.vector cimport out_of_line, vec

cdef struct State:
    vec eta, least
    vec reach, gradient_norm  # an adaptive rate is their ratio
    vec* sums
    vec* start


cdef inline Move towards_leader(Pack* pack) noexcept nogil:
    cdef const State* state = <State*>pack.state
    return Move(
        base=state.start, direction=state.sums, step=state.eta, offset=state.least,
        centred=state.start == NULL, hint=&pack.threshold,
    )


cdef inline void decide(Pack* pack) noexcept nogil:
    cdef Move move = towards_leader(pack)
    pack.scale = project_by_pointer(pack.shape, pack.domain, move, pack.point, pack.scratch)


cdef inline void learn(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State* state = <State*>pack.state
    cdef vec mean
    state.least = accumulate(shape, pack.domain, state.sums, state.least, round)
    if pack.domain.kind == SIMPLEX and not state.start and not shape.packed:
        # The threshold sinks with the entries of the support, which lose about what the point does.
        mean = round.prediction * (1.0 / pack.domain.radius)
        pack.threshold += state.eta * (state.least - round.slope * (mean - round.offset))
    pack.scale = project(shape, pack.domain, towards_leader(pack), pack.point, pack.scratch)
    add_stability(shape, pack, round)


cdef inline void adapt(Shape shape, Pack* pack, Round round) noexcept nogil:
    cdef State* state = <State*>pack.state
    state.eta = adapted_rate(shape, pack, round, state.reach, &state.gradient_norm)


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    in_layout(learn, pack, round)


cdef inline void step_adaptively(Pack* pack, const Round* round) noexcept nogil:
    in_layout(adapt, pack, round)
    out_of_line(step, pack, round)


cdef inline void describe(Rule* rule) noexcept nogil:
    cdef State state
    rule.step, rule.decide, rule.info.traits = step, decide, PACKABLE | CUMULATIVE | IGNORES_SHIFTS
    has_state(rule, &state, sizeof(state))
    number(rule, "eta", &state.eta)
    number(rule, "least", &state.least)
    optional_number(rule, "reach", &state.reach)
    optional_number(rule, "gradient_norm", &state.gradient_norm)
    array(rule, "sums", &state.sums)
    optional_array(rule, "start", &state.start)


cdef inline void describe_adaptive(Rule* rule) noexcept nogil:
    describe(rule)
    rule.step, rule.info.traits = step_adaptively, PACKABLE

# A point that never moves.

from abi.nodes cimport PACKABLE
from kernels.rule cimport Pack, Round, Rule


cdef inline void step(Pack* pack, const Round* round) noexcept nogil:
    pass


cdef inline void describe(Rule* rule) noexcept nogil:
    rule.step, rule.info.traits = step, PACKABLE

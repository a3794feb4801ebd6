# How a rule declares its state. The names are those of the saved format, and the keywords with
# which the rule's class gives each field its first value.
#
# In a `State`, numbers come before arrays, so that no vector lies across two cache lines.

from abi.nodes cimport MAX_FIELDS, Field
from kernels.rule cimport Pack, Rule
from kernels.simd.vector cimport vec


cdef inline void declare(
    Rule* rule, const char* name, int axes, void* member, bint optional
) noexcept nogil:
    """A pack's state follows it in memory, so one offset finds a field of either."""
    cdef Py_ssize_t in_pack = <size_t>member - rule.state_address
    if rule.info.field_count < MAX_FIELDS:
        rule.info.fields[rule.info.field_count] = Field(name, axes, optional, in_pack)
        rule.info.field_count += 1
        rule.declared_size += sizeof(vec*) if axes else sizeof(vec)


cdef inline void number(Rule* rule, const char* name, vec* member) noexcept nogil:
    declare(rule, name, 0, member, False)


cdef inline void optional_number(Rule* rule, const char* name, vec* member) noexcept nogil:
    declare(rule, name, 0, member, True)


cdef inline void array(Rule* rule, const char* name, vec** member) noexcept nogil:
    declare(rule, name, 1, member, False)


cdef inline void optional_array(Rule* rule, const char* name, vec** member) noexcept nogil:
    declare(rule, name, 1, member, True)


cdef inline void matrix(Rule* rule, const char* name, vec** member) noexcept nogil:
    declare(rule, name, 2, member, False)


cdef inline void has_state(Rule* rule, void* state, size_t size) noexcept nogil:
    """The fields that are declared next are members of this `State`."""
    rule.state_size, rule.state_address = size, <size_t>state - sizeof(Pack)


cdef inline void declare_common_fields(Rule* rule) noexcept nogil:
    cdef Pack pack
    rule.state_address = <size_t>&pack
    number(rule, "scale", &pack.scale)
    number(rule, "age", &pack.age)
    number(rule, "bound_sum", &pack.bound_sum)
    optional_number(rule, "threshold", &pack.threshold)
    optional_number(rule, "point_square", &pack.point_square)
    array(rule, "point", &pack.point)
    rule.declared_size = 0

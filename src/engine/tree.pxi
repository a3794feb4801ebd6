# A tree of nodes. Each has a rule, the records of its members, and its children.

cdef enum:
    LARGE = 4096  # entries; a state below this surely fits in memory, and is quickly copied

ROW_PADDING = PADDING

cdef dict FIELD_NAMES = {}  # of each rule, in the order of its table
cdef dict COMMON_VALUES = {"scale": 1.0, "age": 0.0, "bound_sum": 0.0, "point": 0.0}


cdef tuple field_names(str name, const RuleInfo* rule):
    if name not in FIELD_NAMES:
        FIELD_NAMES[name] = tuple([rule.fields[k].name.decode() for k in range(rule.field_count)])
    return FIELD_NAMES[name]


cdef tuple matrix_shape(str name, value):
    cdef tuple shape = value if type(value) is tuple else np.shape(value)[np.ndim(value) - 2:]
    if len(shape) != 2 or min(shape) < 0:
        raise ValueError(f"{name} must be a matrix or the shape of one, not {value!r}")
    return shape


cdef bint update_traits(Node* node) noexcept nogil:
    """Work out what holds of the whole tree. Returns whether some of its state is foreign."""
    cdef bint has_foreign_state = node.foreign != NULL
    node.calls_python = has_foreign_state or node.domain.callback != NULL
    node.packable = node.rule.traits & PACKABLE and node.spacing == 1 and not (
        node.calls_python or node.domain.geometry.wide_only
    )
    for k in range(node.child_count):
        has_foreign_state |= update_traits(node.children[k])
        node.packable &= node.children[k].packable
        node.calls_python |= node.children[k].calls_python
    return has_foreign_state


cdef Py_ssize_t state_size(const Node* node) noexcept nogil:
    """The entries of the whole tree."""
    cdef Py_ssize_t size = node.members * node.record_size
    for k in range(node.child_count):
        size += state_size(node.children[k])
    return size


@cython.final
@cython.no_gc_clear
cdef class Tree:
    """The state of a rule for each member of a batch, and the states of its children."""

    cdef Node node
    cdef readonly str rule
    cdef readonly tuple children
    cdef readonly object foreign
    cdef readonly bint batched
    cdef readonly Projector projector
    cdef Callback callback
    cdef cnp.ndarray memory, child_addresses
    cdef dict places
    cdef dict first_values  # while they are enough to make the state again
    cdef Support* supports  # of each member, once it has played sparse rounds
    cdef unsigned long long saved_in  # the last change that saved all of it

    def __init__(
        self, str rule, Projector projector not None, dict fields not None, admit=None, *,
        children=(), foreign=None, bint interleaved=False, bint exact=False,
        str feedback="full", loss_range=(0, 0), compiled=None,
    ):
        """Lay out the state, give each of the `fields` its first value, and find the first point.

        None leaves out an optional field. A matrix is given as an array, or as the shape of its
        zeros. `admit(rates, size)` is told which numbers were given as arrays, and the size of a
        record. It returns the size of the batch, if this is one.

        `foreign` is a rule in Python: see docs/architecture.md. If `interleaved`, each coordinate's
        state lies together, and the first point is as given. `compiled` describes a user's compiled
        rule: its address, the sizes of its parameters and its state, and whether to project.
        """
        cdef Node* node = &self.node
        if self.memory is not None:
            raise RuntimeError("a state cannot be initialized twice")
        self.rule, self.projector = rule, projector
        node.rule, node.domain = <RuleInfo*>registered(RULES, rule, "rule"), projector.domain
        if node.rule.traits & MINIMIZES_LINEAR and not node.domain.geometry.minimizes_linear:
            raise ValueError(f"the rule {rule!r} needs a domain that minimizes linear losses")
        node.exact = exact
        node.feedback, (node.lowest_loss, node.highest_loss) = FEEDBACKS[feedback], loss_range
        self.first_values = {**COMMON_VALUES, **fields}
        rates = self.lay_out(interleaved)
        node.fields_size = node.record_size
        if (compiled is None) == (rule == "compiled"):
            raise TypeError(f"the rule {rule!r} was given the wrong parts")
        if compiled is not None:
            address, count, size, projects = compiled
            node.compiled = CompiledRule(<CompiledStep><size_t>address, count, projects)
            node.record_size += padded(count + size)
        wanted = admit is not None and (rates or children or node.record_size > LARGE)
        self.allocate(admit(rates, node.record_size) if wanted else None)
        self.adopt(children, foreign)
        self.begin()

    def __dealloc__(self):
        for member in range(self.node.members if self.supports else 0):
            free(self.supports[member].columns)
        free(self.supports)

    cdef dict lay_out(self, bint interleaved):
        """Give each field its place. Returns the numbers that were given as arrays."""
        cdef Node* node = &self.node
        cdef tuple names = field_names(self.rule, node.rule)
        cdef const Field* field
        cdef Place* place
        cdef dict rates = {}
        cdef Py_ssize_t k, dim = node.domain.dim
        self.places = {}
        for name in self.first_values:
            if name not in names:
                raise TypeError(f"the rule {self.rule!r} has no field {name!r}, only {names}")
        for of_arrays in (False, True):
            node.number_count, node.record_size = node.field_count, padded(node.field_count)
            for k, name in enumerate(names):
                field = &node.rule.fields[k]
                if (field.axes > 0) != of_arrays:
                    continue
                if (value := self.first_values.get(name)) is None:
                    if field.optional:
                        continue
                    raise TypeError(f"the rule {self.rule!r} needs a first value for {name!r}")
                self.places[name], place = node.field_count, &node.places[node.field_count]
                place[0] = Place(node.field_count, field.in_pack, field.axes, 1, dim)
                node.field_count += 1
                if field.axes == 2:
                    place.rows, place.columns = matrix_shape(name, value)
                if field.axes:
                    place.in_record = node.record_size
                    node.record_size += place.rows * padded(place.columns)
                elif cnp.PyArray_Check(value):
                    rates[name] = value
        node.thresholds = "threshold" in self.places and node.domain.kind == SIMPLEX
        node.spacing = node.field_count - node.number_count if interleaved else 1
        for k in range(node.spacing if interleaved else 0):
            node.places[node.number_count + k].in_record = padded(node.number_count) + k
        return rates

    cdef int allocate(self, batch) except -1:
        self.batched, self.node.members = batch is not None, batch or 1
        self.memory = zeros(1, self.node.members * self.node.record_size + PADDING)
        self.node.records = aligned(data_of(self.memory))

    cdef int adopt(self, children, foreign) except -1:
        cdef Node* node = &self.node
        cdef Tree child
        cdef int least = node.rule.least_children
        self.children, self.foreign = tuple(children), foreign
        node.child_count = len(self.children)
        if (foreign is None) == (self.rule == "foreign") or (
            node.child_count < least or node.child_count and not least
        ):
            raise TypeError(f"the rule {self.rule!r} was given the wrong parts")
        if foreign is not None:
            self.callback = Callback(foreign.step, node.domain.dim)
            node.foreign, node.context = call_rule, <void*>self.callback
            self.callback.restart, node.restart = foreign.restart, call_restart
        if node.child_count:
            self.child_addresses = blank(node.child_count, cnp.NPY_UINTP)
            node.children = <Node**>data_of(self.child_addresses)
        for k, child in enumerate(self.children):
            if child is None or child.memory is None:
                raise TypeError("each child must be an initialized Tree")
            if child.node.rule.traits & ~node.rule.traits & FORECASTS_ONLY:
                raise TypeError(f"the rule {self.rule!r} needs points, and {child.rule!r} has none")
            if child.node.members % node.members:
                raise ValueError("a child needs equally many members for each of its parent's")
            node.children[<Py_ssize_t>k] = &child.node
        if node.rule.fits and not node.rule.fits(node):
            raise ValueError(f"the rule {self.rule!r} was given parts of the wrong kind or shape")
        if node.rule.traits & TRANSPARENT:
            node.feedback = node.children[0].feedback
        update_traits(node)

    def begin(self):
        """Make the state before the first round."""
        for name in self.places:
            self.fill(name, self.first_values[name])
        # Interleaved state is vast and mostly zeros, which take no memory until they are touched.
        if self.node.spacing == 1 and not self.decide():
            raise ValueError("the learner's first point overflows: check its parameters")

    def decide(self):
        """Set the point from the rest of the state. Returns whether all is finite."""
        cdef Job job = plain_job(&self.node)
        return succeeded(play_members(&job, NULL, NULL, 1))

    def begin_again(self):
        self.memory[...] = 0
        self.begin()

    cdef int fill(self, str name, value) except -1:
        cdef const Place* place = &self.node.places[<int>self.places[name]]
        if type(value) is tuple and place.axes == 2:
            return 0
        if not isinstance(value, float):
            self.view(name)[...] = value
            return 0
        cdef double number = value
        cdef double* values
        cdef Py_ssize_t member, i
        for member in range(self.node.members if number else 0):
            values = self.node.records + member * self.node.record_size + place.in_record
            for i in range(place.columns if place.axes else 1):
                values[i * self.node.spacing] = number

    cdef view(self, str name):
        cdef const Place* place = &self.node.places[<int>self.places[name]]
        cdef cnp.npy_intp width = sizeof(double)
        cdef cnp.npy_intp[3] shape = [self.node.members, place.rows, place.columns]
        cdef cnp.npy_intp[3] strides = [
            self.node.record_size * width, padded(place.columns) * width, width
        ]
        if place.axes == 1:
            shape[1], strides[1] = place.columns, self.node.spacing * width
        view = cnp.PyArray_New(
            np.ndarray, 1 + place.axes, shape, cnp.NPY_DOUBLE, strides,
            self.node.records + place.in_record, 0, cnp.NPY_ARRAY_WRITEABLE, None,
        )
        cnp.set_array_base(view, self.memory)
        return view

    def __getitem__(self, str name):
        """A view of one field, with a leading axis over the members."""
        self.first_values = None
        return self.view(name)

    @property
    def beyond_fields(self):
        """A view of what a compiled rule keeps: a row for each member."""
        self.first_values = None
        cdef const Node* node = &self.node
        records = self.memory[0, node.records - data_of(self.memory):]
        rows = records[:node.members * node.record_size].reshape(node.members, -1)
        return rows[:, node.fields_size:]

    def __contains__(self, str name):
        return name in self.places

    @property
    def names(self):
        """Those of the fields that are saved. The age is saved apart, and the bound not at all."""
        return [name for name in self.places if name not in ("age", "bound_sum")]

    @property
    def dim(self):
        return self.node.domain.dim

    @property
    def members(self):
        return self.node.members

    @property
    def bound_sums(self):
        """Each member's sum over the rounds of the last run, in its regret bound."""
        cdef cnp.ndarray sums = blank(self.node.members, cnp.NPY_DOUBLE)
        cdef Py_ssize_t member
        for member in range(self.node.members):
            data_of(sums)[member] = self.node.records[member * self.node.record_size + BOUND_SUM_AT]
        return sums

    cdef double greatest_age(self) noexcept:
        cdef double age = 0
        cdef Py_ssize_t member
        for member in range(self.node.members):
            age = max(age, self.node.records[member * self.node.record_size + AGE_AT])
        return age

    def repeated(self, Py_ssize_t copies, children=None):
        """So many copies of all the members. By default the children are repeated too."""
        cdef Tree batch = Tree.__new__(Tree)
        cdef Py_ssize_t k, size = self.node.members * self.node.record_size
        batch.node, batch.rule, batch.projector = self.node, self.rule, self.projector
        batch.places = self.places
        batch.allocate(copies * self.node.members)
        for k in range(copies):
            memcpy(batch.node.records + k * size, self.node.records, size * sizeof(double))
        if children is None:
            children = [child.repeated(copies) for child in self.children]
        batch.adopt(children, self.foreign and self.foreign.repeated(copies))
        return batch

    @property
    def size(self):
        return state_size(&self.node)

    def never_linearize(self):
        """Among forecasts, learn from the experts' own losses whatever the terms say."""
        self.node.never_linearizes = True

    def replace_children(self, children):
        """Before the tree is first played."""
        former = self.children
        try:
            self.adopt(children, self.foreign)
        except BaseException:
            self.adopt(former, self.foreign)
            raise

    cdef void swap(self, Tree other) noexcept:
        """Trade contents, so that a parent's address of this one stays valid."""
        self.node, other.node = other.node, self.node
        self.rule, other.rule = other.rule, self.rule
        self.foreign, other.foreign = other.foreign, self.foreign
        self.callback, other.callback = other.callback, self.callback
        self.memory, other.memory = other.memory, self.memory
        self.places, other.places = other.places, self.places
        self.first_values = other.first_values = None
        self.saved_in = other.saved_in = 0

    # Saving what a call may change

    cdef int save(self, Journal journal, Py_ssize_t rounds=PY_SSIZE_T_MAX) except -1:
        """All of the tree, once in a change. A large state that has not played needs no copy, and
        a long ring only the rows that so many rounds reach."""
        cdef Py_ssize_t size = self.node.members * self.node.record_size
        cdef bint is_saved = self.saved_in == journal.change and journal.undoers is not None
        if not is_saved and is_long_ring(&self.node, rounds) and journal.size < size:
            journal.hold(self.memory)
            if not save_ring(journal, &self.node, rounds):
                raise MemoryError()
        elif not is_saved:
            journal.hold(self.memory)
            if size > LARGE and self.first_values is not None and not self.greatest_age():
                journal.on_failure(self.begin_again)
            elif not journal.save(self.node.records, size):
                raise MemoryError()
            if self.foreign is not None:
                journal.on_failure(self.foreign.checkpoint())
            self.saved_in = journal.change
        for child in self.children:
            (<Tree>child).save(journal, rounds_below(&self.node, rounds))

    cdef int save_columns(self, Journal journal, const int* columns, Py_ssize_t count) except -1:
        """The numbers and these coordinates, or all of it if that is hardly more."""
        cdef const Node* node = &self.node
        cdef Py_ssize_t member, k, i, arrays = node.field_count - node.number_count
        cdef Py_ssize_t entries = node.members * (count * arrays * (1 + ENTRY) + MAX_FIELDS + ENTRY)
        cdef double* record
        journal.hold(self.memory)
        if self.saved_in == journal.change:
            return 0
        is_new = self.first_values is not None and not self.greatest_age()
        if is_new or journal.size + 2 * entries > node.members * node.record_size:
            return self.save(journal)
        if not journal.reserve(entries):
            raise MemoryError()
        for member in range(node.members):
            record = node.records + member * node.record_size
            journal.save(record, node.number_count)
            for k in range(node.number_count, node.field_count):
                for i in range(count):
                    journal.save(record + node.places[k].in_record + columns[i] * node.spacing, 1)

    cdef int save_supports(self, Journal journal) except -1:
        """All that rescaling a ball can change."""
        cdef const Support* support
        for member in range(self.node.members):
            support = &self.supports[member]
            if not support.known:
                return self.save(journal)
            self.save_columns(journal, support.columns, support.count)

    cdef Support* own_supports(self) except NULL:
        if not self.supports:
            self.supports = <Support*>calloc(self.node.members, sizeof(Support))
            if not self.supports:
                raise MemoryError()
        return self.supports

    def forget_supports(self):
        for member in range(self.node.members if self.supports else 0):
            self.supports[member].known = False


cdef inline bint is_long_ring(const Node* node, Py_ssize_t rounds) noexcept nogil:
    return node.rule.traits & RING and rounds < ring_of(node).rows // 2


cdef inline Py_ssize_t rounds_below(const Node* node, Py_ssize_t rounds) noexcept nogil:
    """For how many its children must be saved."""
    return PY_SSIZE_T_MAX if node.rule.traits & RESTARTS else rounds


cdef bint save_ring(Journal journal, const Node* node, Py_ssize_t rounds) noexcept nogil:
    """What so many rounds can change. Returns False if there is no memory."""
    cdef const Place* ring = ring_of(node)
    cdef double* record
    cdef Py_ssize_t member, t
    cdef bint saved = True
    for member in range(node.members):
        record = node.records + member * node.record_size
        saved &= journal.save(record, ring.in_record)
        for t in range(rounds):
            saved &= journal.save(
                record + ring.in_record + ring_row(node, record[AGE_AT] + t), ring.columns
            )
    return saved


cdef bint save_records(Journal journal, const Node* node, Py_ssize_t rounds) noexcept nogil:
    """For a tree without foreign state. Returns False if there is no memory."""
    for k in range(node.child_count):
        if not save_records(journal, node.children[k], rounds_below(node, rounds)):
            return False
    if is_long_ring(node, rounds):
        return save_ring(journal, node, rounds)
    return journal.save(node.records, node.members * node.record_size)


cdef void clear_bounds(const Node* node) noexcept nogil:
    cdef Py_ssize_t member
    for member in range(node.members):
        node.records[member * node.record_size + BOUND_SUM_AT] = 0
    for k in range(node.child_count):
        clear_bounds(node.children[k])

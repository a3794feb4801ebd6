# One round of one short learner, for `update`. Setting up a tile would cost more than the round,
# so the learner keeps one.

cdef enum:
    SHORT = 256  # the most coordinates

cdef struct Line:
    double entries[PADDING]

cdef struct Stepper:
    Pack pack
    Tile tile
    Job job
    vec* numbers[MAX_FIELDS]  # where the pack holds those that begin the record; then NULL
    double old_numbers[MAX_FIELDS]
    Line* arrays  # the rest of the record
    Line* backup
    Py_ssize_t lines


cdef void* new_stepper(const Job* job, void** to_free) noexcept nogil:
    """For a job of one round. NULL if its learner is not short, or there is no memory."""
    cdef const Model* model = job.model
    if job.members > 1 or model.domain.dim > SHORT or not model.packable or model.spacing != 1:
        return NULL
    cdef Py_ssize_t head = sizeof(Stepper) // sizeof(vec) + 1
    cdef Py_ssize_t size = padded(model.domain.dim) // LANES
    cdef Py_ssize_t first_array = padded(model.field_count)
    cdef Py_ssize_t array_size = (model.record_size - first_array) // LANES
    cdef vec* memory = allocate(head + array_size + 5 * size + 2 * PADDING // LANES, to_free)
    if not memory:
        return NULL
    cdef Stepper* kept = <Stepper*>memory
    memset(kept, 0, sizeof(Stepper))
    kept.job, kept.backup = job[0], <Line*>(memory + head)
    kept.arrays, kept.lines = <Line*>(job.records + first_array), array_size * LANES // PADDING
    kept.tile.job, kept.tile.packs, kept.tile.count, kept.tile.once = &kept.job, &kept.pack, 1, True
    kept.tile.shape = shape_of(model.domain.dim, packed=False)
    kept.tile.staging = memory + head + array_size
    kept.pack.members, kept.pack.past = 1, &kept.pack
    kept.pack.domain, kept.pack.spare = &model.domain, kept.tile.staging + 3 * size
    load_pack(kept.tile.shape, job, &kept.pack, NULL)
    cdef const Field* field
    cdef int k
    for k in range(model.field_count):
        field = &model.fields[k]
        if field.axes == 0:
            kept.numbers[field.in_record] = <vec*>(<char*>&kept.pack + field.in_pack)
    return kept


cdef bint step(void* stepper, const double* gradient, Py_ssize_t age, double* loss) noexcept nogil:
    """Returns whether the round was played. If not, the record is as it was."""
    cdef Stepper* kept = <Stepper*>stepper
    cdef double* record = kept.job.records
    cdef Line* arrays = kept.arrays
    cdef Line* backup = kept.backup
    cdef Py_ssize_t i, j, k = 0, lines = kept.lines
    cdef bits faults = as_bits(splat(0))
    kept.job.x.data, kept.job.age, kept.job.losses.data = <double*>gradient, age, loss
    # Other calls change the record too, so nothing that depends on it carries over.
    kept.pack.threshold, kept.pack.recent_projections = splat(0), 0
    while kept.numbers[k]:
        kept.numbers[k][0], kept.old_numbers[k] = splat(record[k]), record[k]
        k += 1
    kept.pack.stretch = splat(1) / kept.pack.scale
    for i in range(lines):
        for j in range(PADDING // LANES):
            (<vec*>&backup[i])[j] = (<vec*>&arrays[i])[j]

    if likely((<Player>kept.job.model.rule)(&kept.tile) == SUCCEEDED):
        for i in range(lines):
            for j in range(PADDING // LANES):
                faults |= as_bits((<vec*>&arrays[i])[j] * 0.0)
        k = 0
        while kept.numbers[k]:
            faults |= as_bits(kept.numbers[k][0] * 0.0)
            record[k] = lane_of(kept.numbers[k][0], 0)
            k += 1
        if likely(not any_lane(~equal(as_vec(faults), splat(0)))):
            return True
    memcpy(record, kept.old_numbers, k * sizeof(double))
    memcpy(arrays, backup, lines * sizeof(Line))
    return False

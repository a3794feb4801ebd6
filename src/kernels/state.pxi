# A learner's state as the rules see it, and how it comes from and returns to its records.

cdef struct Pack:
    # One learner (wide) or LANES of them (packed). A learner holds only the fields that its
    # class names; the other arrays are NULL and the other numbers 0.
    vec* point  # the weights are scale * point
    vec* sums  # the summed gradients; on a simplex, up to a common shift
    vec* residues  # what rounding dropped from the sums
    vec* start  # the centre of the regularizer, or the prior
    vec* regrets  # the summed regret against each expert
    vec* squares  # of those regrets, summed
    vec* rates  # one for each coordinate
    vec* previous  # the last round's gradient or regrets
    vec* magnitudes  # the norm of each coordinate's gradients so far: Euclidean, or for bets L1
    vec* limits  # the largest absolute gradient
    vec* wealth
    vec* metric  # a matrix, whose rows are padded: see `matrix_row`
    vec* inverse  # of that matrix
    aligned_vec scale
    vec least  # on a simplex, the smallest of the sums
    vec eta
    vec decay
    vec reach  # an adaptive rate is reach / gradient_norm, or reach / mixability_gap
    vec gradient_norm  # the root of the summed squared norms of the gradients
    vec mixability_gap
    vec unit  # a power of two, or 0 at first: squares are of the gradients times this
    vec largest_square  # in that unit
    vec point_square  # norm(point)^2 in a ball, or -1 if that is not known
    vec alpha
    vec beta
    vec l1
    vec l2
    vec memory  # 1 if regrets below zero are kept, 0 if they are dropped
    vec optimism  # 1 if the last regrets count twice, else 0
    vec normalizer
    vec baseline  # about which a likely arm's loss is estimated
    vec inverse_inradius  # of the domain, about the centre in `start`
    vec freedom  # the dimension of the domain's interior
    vec probe_radius
    vec probe_decay
    vec mean_loss
    vec summed_loss  # of the points played, on the linearized losses
    vec summed_ranges  # of those losses over the domain, squared
    vec rate_floor  # the default rate of a Newton step never falls
    vec diameter
    vec credit  # the early bets that may yet lose before the stakes are lowered
    vec staked  # the shares of wealth that winning bets risked, summed until they reach 1
    vec threshold  # of the last projection onto a simplex

    # Not stored.
    vec stretch  # 1 / scale, kept beside it by a step in a ball
    vec recent_loss, loss, residue, evidence
    const Domain* domain
    Pack* past  # the pack that keeps `sums` and `least` for this one; usually itself
    vec* spare  # scratch, with room for two points
    # If `owed.row` is set, a rule may leave its step to the pass that reads the next row.
    Owed owed
    unsigned int recent_projections  # onto a ball: four bits for each round
    Py_ssize_t member  # the first in this pack
    int members
    Py_ssize_t rows[LANES]  # where each lane's sequence starts in the job's x
    Py_ssize_t sequences[LANES]


cdef dict field_offsets():
    """For each stored field of a Pack: its offset, and its number of axes."""
    cdef Pack pack
    cdef char* base = <char*>&pack
    return {
        "point": (<char*>&pack.point - base, 1),
        "sums": (<char*>&pack.sums - base, 1),
        "residues": (<char*>&pack.residues - base, 1),
        "start": (<char*>&pack.start - base, 1),
        "regrets": (<char*>&pack.regrets - base, 1),
        "squares": (<char*>&pack.squares - base, 1),
        "rates": (<char*>&pack.rates - base, 1),
        "previous": (<char*>&pack.previous - base, 1),
        "magnitudes": (<char*>&pack.magnitudes - base, 1),
        "limits": (<char*>&pack.limits - base, 1),
        "wealth": (<char*>&pack.wealth - base, 1),
        "metric": (<char*>&pack.metric - base, 2),
        "inverse": (<char*>&pack.inverse - base, 2),
        "scale": (<char*>&pack.scale - base, 0),
        "least": (<char*>&pack.least - base, 0),
        "threshold": (<char*>&pack.threshold - base, 0),
        "eta": (<char*>&pack.eta - base, 0),
        "decay": (<char*>&pack.decay - base, 0),
        "reach": (<char*>&pack.reach - base, 0),
        "gradient_norm": (<char*>&pack.gradient_norm - base, 0),
        "mixability_gap": (<char*>&pack.mixability_gap - base, 0),
        "unit": (<char*>&pack.unit - base, 0),
        "largest_square": (<char*>&pack.largest_square - base, 0),
        "point_square": (<char*>&pack.point_square - base, 0),
        "alpha": (<char*>&pack.alpha - base, 0),
        "beta": (<char*>&pack.beta - base, 0),
        "l1": (<char*>&pack.l1 - base, 0),
        "l2": (<char*>&pack.l2 - base, 0),
        "memory": (<char*>&pack.memory - base, 0),
        "optimism": (<char*>&pack.optimism - base, 0),
        "normalizer": (<char*>&pack.normalizer - base, 0),
        "baseline": (<char*>&pack.baseline - base, 0),
        "inverse_inradius": (<char*>&pack.inverse_inradius - base, 0),
        "freedom": (<char*>&pack.freedom - base, 0),
        "probe_radius": (<char*>&pack.probe_radius - base, 0),
        "probe_decay": (<char*>&pack.probe_decay - base, 0),
        "mean_loss": (<char*>&pack.mean_loss - base, 0),
        "summed_loss": (<char*>&pack.summed_loss - base, 0),
        "summed_ranges": (<char*>&pack.summed_ranges - base, 0),
        "rate_floor": (<char*>&pack.rate_floor - base, 0),
        "diameter": (<char*>&pack.diameter - base, 0),
        "credit": (<char*>&pack.credit - base, 0),
        "staked": (<char*>&pack.staked - base, 0),
    }


cdef inline vec* matrix_row(Shape shape, vec* matrix, Py_ssize_t row) noexcept nogil:
    """A learner that holds a matrix is always wide."""
    return matrix + row * (padded(shape.dim) // LANES)


cdef inline Py_ssize_t vectors_in(Shape shape, const Field* field) noexcept nogil:
    if field.axes == 2:
        return shape.dim * (padded(shape.dim) // LANES)
    return shape.size if field.axes else 1


cdef inline void offsets_of_lanes(Py_ssize_t step, int members, Py_ssize_t* out) noexcept nogil:
    """Lanes beyond the last member repeat it."""
    cdef int lane
    for lane in range(LANES):
        out[lane] = min(lane, members - 1) * step


cdef vec* load_pack(Shape shape, const Job* job, Pack* pack, vec* scratch) noexcept nogil:
    """A wide pack works in its record; a packed one takes from `scratch`. Returns what is left."""
    cdef Py_ssize_t offsets[LANES]
    cdef const Field* field
    cdef double* stored
    cdef char* slot
    cdef int k
    offsets_of_lanes(job.model.record_size, pack.members, offsets)
    for k in range(LANES if job.x.member_step else 0):
        pack.sequences[k] = (pack.member + min(k, pack.members - 1)) // job.sharers
        pack.rows[k] = pack.sequences[k] * job.x.member_step
    for k in range(job.model.field_count):
        field = &job.model.fields[k]
        stored = job.records + pack.member * job.model.record_size + field.in_record
        slot = <char*>pack + field.in_pack
        if field.axes == 0:
            (<vec*>slot)[0] = gather(stored, offsets)
        elif shape.packed:
            read_row(shape, stored, offsets, scratch)
            (<vec**>slot)[0] = scratch
            scratch += shape.size
        else:
            (<vec**>slot)[0] = <vec*>stored
    pack.stretch = splat(1) / pack.scale
    return scratch


cdef bint same_past(Shape shape, const Job* job, Pack* pack, Pack* other) noexcept nogil:
    """Whether two packs have equal sums now and throughout the job, as in a sweep of rates."""
    return (
        job.model.cumulative and job.loss == LINEAR and job.feedback in (FULL, SAMPLED)
        and pack.rows[LANES - 1] == other.rows[0]
        and not pack.residues
        and not any_lane(~equal(pack.least, other.least))
        and memcmp(pack.sums, other.sums, shape.size * sizeof(vec)) == 0
    )


cdef bint store_pack(Shape shape, const Job* job, Pack* pack) noexcept nogil:
    """Returns whether the whole state is finite."""
    cdef Py_ssize_t i, step = job.model.record_size
    cdef bits faults = as_bits(splat(0))
    cdef const Field* field
    cdef double* stored
    cdef vec* values
    cdef int k, lane
    cdef bint checked = job.feedback == SPARSE or job.model.spacing > 1  # as they were written
    pack.sums, pack.least = pack.past.sums, pack.past.least
    for k in range(job.model.field_count):
        field = &job.model.fields[k]
        stored = job.records + pack.member * step + field.in_record
        values = <vec*>(<char*>pack + field.in_pack)
        if field.axes:
            values = (<vec**>values)[0]
            if values != <vec*>stored:
                write_rows(shape, values, splat(1), stored, step, pack.members)
        else:
            for lane in range(pack.members):
                stored[lane * step] = lane_of(values[0], lane)
        for i in range(1 if checked else vectors_in(shape, field)):
            faults |= as_bits(values[i] - values[i])
    return not any_not_finite(as_vec(faults))

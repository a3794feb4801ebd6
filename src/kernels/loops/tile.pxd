# A tile is the packs that take each round together. They may share its row, and fill each other's
# waits. This file lays a tile out in a workspace, and moves its state from and to the records.

from libc.stdlib cimport malloc
from libc.string cimport memset

from abi.jobs cimport MAX_PACKS, Job, Workspace, packing_pays
from abi.nodes cimport BOUND_SUM_AT, FORECAST, FUNCTION, RING, Node, Place, aligned, padded, ring_of
from kernels.rule cimport STAGING, Pack, Rule
from kernels.simd.elementary cimport add_exactly, no_lanes
from kernels.simd.layout cimport Shape, fixed, shape_of
from kernels.simd.rows cimport offsets_of_lanes, read_row, write_rows
from kernels.simd.vector cimport (
    LANES, aligned_vec, as_bits, bits, gather, lane_of, out_of_line, splat, vec,
)

cdef enum:
    CHUNK = 16384  # bytes; the least that a workspace asks for
    TOTAL_ROUNDS = 256  # losses are added plainly for this long, then exactly

cdef struct Player:
    # A pack of the job's own node.
    aligned_vec recent_loss
    vec loss, residue
    vec quantile
    Pack* pack
    Py_ssize_t sequences[LANES]  # that each lane plays
    Py_ssize_t rows[LANES]  # where each of those starts in the job's x

cdef struct Tile:
    Player players[MAX_PACKS]
    int count
    const Job* job
    Workspace* workspace
    vec* staging  # room for three points: the row, and an action and its direction or who is awake


cdef inline void* take(Workspace* workspace, size_t size) noexcept nogil:
    """Memory that starts on a cache line, or NULL."""
    cdef void* chunk
    size = (size + 63) & ~<size_t>63
    if <size_t>(workspace.end - workspace.next) < size:
        chunk = malloc(max(size, <size_t>CHUNK) + 128)
        if not chunk:
            workspace.exhausted = True
            return NULL
        (<void**>chunk)[0], workspace.chunks = workspace.chunks, chunk
        workspace.next = <char*>aligned(<char*>chunk + sizeof(void*))
        workspace.end = workspace.next + max(size, <size_t>CHUNK)
    workspace.next += size
    return workspace.next - size


cdef inline vec* take_points(Workspace* workspace, Shape shape, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t size = shape.size if shape.packed else padded(shape.dim) // LANES
    return <vec*>take(workspace, count * size * sizeof(vec))


cdef inline vec** array_at(Pack* pack, const Place* place) noexcept nogil:
    return <vec**>(<char*>pack + place.in_pack)


cdef inline bint works_in_place(const Job* job, const Pack* pack) noexcept nogil:
    """Otherwise the pack has a copy of its arrays, in the layout that the rules read."""
    return not pack.shape.packed and (pack.node.spacing == 1 or job.sparse.starts != NULL)


cdef inline Pack* new_pack(
    const Job* job, Workspace* workspace, const Node* node, Shape shape, const Pack* twin
) noexcept nogil:
    """Packs of one node take their turns, so each uses the scratch of the `twin` before it."""
    cdef const Rule* rule = <const Rule*>node.rule
    cdef Pack* pack = <Pack*>take(workspace, sizeof(Pack) + rule.state_size)
    if not pack:
        return NULL
    memset(pack, 0, sizeof(Pack) + rule.state_size)
    pack.shape, pack.state, pack.past = shape, pack + 1, pack
    pack.rule, pack.node, pack.domain = rule, node, &node.domain
    if job.sparse.starts:  # that loop works on a view of a few coordinates
        return pack
    if twin:
        pack.scratch, pack.staging, pack.backup = twin.scratch, twin.staging, twin.backup
    else:
        pack.scratch = take_points(
            workspace, shape, rule.scratch + rule.scratch_matrices * shape.dim
        )
        pack.staging = take_points(workspace, shape, STAGING)
        if shape.packed and job.feedback == FORECAST:
            pack.backup = take_points(workspace, shape, node.field_count)
    if job.feedback == FORECAST:
        pack.weights = take_points(workspace, shape, 1)
    return pack


cdef inline void open_pack(
    const Job* job, Workspace* workspace, Pack* pack, double* records, Py_ssize_t member,
    Py_ssize_t member_step, int members,
) noexcept nogil:
    """Give a new pack its members and its arrays, and do the same for all below it."""
    cdef const Node* node = pack.node
    cdef int k
    pack.member, pack.member_step, pack.members = member, member_step, members
    pack.record = records + member * node.record_size
    for k in range(node.number_count, node.field_count):
        if works_in_place(job, pack):
            array_at(pack, &node.places[k])[0] = <vec*>(pack.record + node.places[k].in_record)
        else:
            array_at(pack, &node.places[k])[0] = take_points(workspace, pack.shape, 1)
    if node.child_count:
        out_of_line(open_children, job, workspace, pack)


cdef inline void open_children(const Job* job, Workspace* workspace, Pack* pack) noexcept nogil:
    cdef const Node* node
    cdef Pack** link = &pack.children
    cdef Pack* child
    cdef Py_ssize_t first, count, expert = -1  # the master comes first, and is none
    cdef bint side_by_side
    cdef int k, width
    for k in range(pack.node.child_count):
        node, child, first = pack.node.children[k], NULL, 0
        count = node.members // pack.node.members
        side_by_side = not pack.shape.packed and job.loss != FUNCTION
        side_by_side &= packing_pays(node, count, job.rounds, LANES)
        if side_by_side and not pack.spread:
            pack.spread = take_points(workspace, shape_of(pack.shape.dim, packed=True), 2)
        while first < count:
            width = min(<Py_ssize_t>LANES, count - first) if side_by_side else 1
            link[0] = child = new_pack(
                job, workspace, node, shape_of(node.domain.dim, pack.shape.packed or side_by_side),
                child,
            )
            if not child:
                return
            out_of_line(
                open_pack, job, workspace, child, node.records, pack.member * count + first,
                1 if side_by_side else pack.member_step * count,
                width if side_by_side else pack.members,
            )
            child.expert, link = expert, &child.sibling
            first, expert = first + width, expert + width
    cdef Py_ssize_t rows = pack.rule.expert_rows
    pack.expert_rows = <vec*>take(workspace, rows * (pack.children.shape.size + 1) * sizeof(vec))


cdef inline Tile* open_tile(
    const Job* job, Workspace* workspace, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """For so many members of the job. NULL if there is no memory."""
    cdef Shape shape = shape_of(job.node.domain.dim, job.packed)
    cdef int k, width = LANES if job.packed else 1
    cdef Tile* tile = <Tile*>take(workspace, sizeof(Tile))
    cdef Pack* pack = NULL
    if not tile:
        return NULL
    tile.count, tile.workspace = (count + width - 1) // width, workspace
    tile.staging = NULL if job.sparse.starts else take_points(workspace, shape, 3)
    for k in range(tile.count):
        tile.players[k].pack = pack = new_pack(job, workspace, job.node, shape, pack)
        if not pack:
            return NULL
        out_of_line(
            open_pack, job, workspace, pack, job.records, first + k * width, 1,
            min(width, count - k * width),
        )
    return NULL if workspace.exhausted else tile


cdef inline void copy_in(Pack* pack) noexcept nogil:
    """The state of a pack that does not work in place."""
    cdef const Node* node = pack.node
    cdef Py_ssize_t offsets[LANES]
    cdef const double* stored
    cdef double* values
    cdef Py_ssize_t i
    cdef int k
    offsets_of_lanes(pack.member_step * node.record_size, pack.members, offsets)
    for k in range(node.number_count):
        (<vec*>array_at(pack, &node.places[k]))[0] = gather(pack.record + k, offsets)
    for k in range(node.number_count, node.field_count):
        stored = pack.record + node.places[k].in_record
        values = <double*>array_at(pack, &node.places[k])[0]
        if pack.shape.packed:
            read_row(fixed(pack.shape, packed=True, is_long=True), stored, offsets, <vec*>values)
        else:
            for i in range(pack.shape.size * LANES):
                values[i] = stored[i * node.spacing]


cdef inline void copy_out(Pack* pack, bits* faults) noexcept nogil:
    cdef const Node* node = pack.node
    cdef Py_ssize_t i, step = pack.member_step * node.record_size
    cdef double* stored
    cdef const vec* values
    cdef int k, lane
    for k in range(node.number_count):
        values = <vec*>array_at(pack, &node.places[k])
        faults[0] |= as_bits(values[0] * 0.0) if k != BOUND_SUM_AT else no_lanes()
        for lane in range(pack.members):
            pack.record[k + lane * step] = lane_of(values[0], lane)
    for k in range(node.number_count, node.field_count):
        stored, values = pack.record + node.places[k].in_record, array_at(pack, &node.places[k])[0]
        for i in range(pack.shape.size):
            faults[0] |= as_bits(values[i] * 0.0)
        if pack.shape.packed:
            write_rows(pack.shape, values, splat(1), stored, step, pack.members)
        else:
            for i in range(pack.shape.dim):
                stored[i * node.spacing] = (<const double*>values)[i]


cdef inline void load(const Job* job, Pack* pack) noexcept nogil:
    """Read the state of the pack, and of all below it."""
    cdef const Node* node = pack.node
    cdef Pack* child = pack.children
    cdef int k
    pack.threshold, pack.point_square, pack.recent_projections = splat(0), splat(-1), 0
    if works_in_place(job, pack):
        for k in range(node.number_count):
            (<vec*>array_at(pack, &node.places[k]))[0] = splat(pack.record[k])
    else:
        out_of_line(copy_in, pack)
    pack.inverse_scale = splat(1) / pack.scale
    if job.rounds and not job.sparse.starts:  # only sparse rounds follow it
        pack.point_square = splat(-1)
    while child:
        out_of_line(load, job, child)
        child = child.sibling


cdef inline void store(const Job* job, Pack* pack, bits* faults) noexcept nogil:
    """Write it back. `faults` gets a NaN unless all of it is finite, apart from the bound."""
    cdef const Node* node = pack.node
    cdef Pack* child = pack.children
    cdef bits found = no_lanes()
    cdef vec value
    cdef Py_ssize_t i, first = node.places[node.number_count].in_record
    cdef Py_ssize_t last = ring_of(node).in_record if node.rule.traits & RING else node.fields_size
    cdef int k
    if works_in_place(job, pack):
        for k in range(node.number_count):
            value = (<vec*>array_at(pack, &node.places[k]))[0]
            pack.record[k] = lane_of(value, 0)
            found |= as_bits(value * 0.0) if k != BOUND_SUM_AT else no_lanes()
        # Sparse rounds and rings check what they write.
        for i in range(first // LANES, 0 if job.sparse.starts else last // LANES):
            found |= as_bits((<vec*>pack.record)[i] * 0.0)
        faults[0] |= found
    else:
        out_of_line(copy_out, pack, faults)
    while child:
        out_of_line(store, job, child, faults)
        child = child.sibling


cdef inline Py_ssize_t sequence_of(const Job* job, const Pack* pack, int lane) noexcept nogil:
    return (pack.member + min(lane, pack.members - 1)) // job.sharers


cdef inline void find_sequences(const Job* job, Player* player) noexcept nogil:
    """Find what each lane plays."""
    cdef const Pack* pack = player.pack
    cdef int lane
    player.recent_loss = player.loss = player.residue = splat(0)
    player.quantile = splat(job.quantile)
    for lane in range(LANES):
        player.sequences[lane] = player.rows[lane] = 0
    for lane in range(LANES if job.members > job.sharers else 0):
        player.sequences[lane] = sequence_of(job, pack, lane)
        player.rows[lane] = player.sequences[lane] * job.x.member_step


cdef inline void settle_losses(Player* player) noexcept nogil:
    add_exactly(&player.loss, &player.residue, player.recent_loss)
    player.recent_loss = splat(0)

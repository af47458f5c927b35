"""The loop that feeds 3×3 neighborhoods of all bands to an operator, in the order that suits the layout."""

from libc.stdint cimport uint8_t
from libc.string cimport memset

from imgkit._core.lines cimport EMPTY, MAX_GROUP, Lines, Request, tile_for
from imgkit._core.view cimport View, address, aligned, planes_of, round_up

cdef enum:
    PLANAR_ROWS = 32  # rows whose sums stay cached while planar bands pass by
    LEAD = 32  # room for the left neighbor, without losing alignment

cdef struct Plan:
    Py_ssize_t tile, rows, bands  # the block that is worked on at a time
    Py_ssize_t abreast  # groups of narrow lines that share one PITCH
    Py_ssize_t group, itemsize, sum_bytes
    Py_ssize_t top, left  # where the output starts in the source
    bint one_pass  # all bands at once, so that only the current row needs sums
    char* ring
    char* sums
    uint8_t* states
    Py_ssize_t* clean_bands


cdef inline char* ring_line(const Plan* plan, Py_ssize_t slot, Py_ssize_t band) noexcept nogil:
    cdef unsigned int group = band // MAX_GROUP, abreast = plan.abreast
    cdef Py_ssize_t line = (group // abreast * 3 + slot) * min(plan.bands, MAX_GROUP) + band % MAX_GROUP
    return plan.ring + (line * PITCH + group % abreast * (plan.tile + LEAD) + LEAD) * plan.itemsize


cdef inline void add_lines(
    Stencil stencil, const Plan* plan, const Request* request, Py_ssize_t first_band, const Py_ssize_t* slots,
    void* sums, Target* target,
) noexcept nogil:
    cdef Group group
    cdef Py_ssize_t band, row, held, done = 0
    cdef uint8_t any_state, middle_state
    group.length = round_up(request.length, 32)
    group.bias, group.blank = stencil.source.bias, stencil.source.blank
    while done < request.count:
        group.count = UNROLL if request.count - done >= UNROLL else 1
        group.band = request.band + done
        held, any_state, middle_state = group.band - first_band, 0, EMPTY
        for band in range(held, held + group.count):
            middle_state &= plan.states[slots[1] * plan.bands + band]
            for row in range(3):
                any_state |= plan.states[slots[row] * plan.bands + band]
        if middle_state != EMPTY or not stencil.sum_count:
            group.up = ring_line(plan, slots[0], held)
            group.middle = ring_line(plan, slots[1], held)
            group.down = ring_line(plan, slots[2], held)
            group.gaps = any_state != 0
            stencil.add(&group, sums, target)
            target.clean_bands += 0 if group.gaps else group.count
        done += group.count


cdef void sweep(
    Stencil stencil, Lines source, Lines other, const Plan* plan, const View* out,
    Py_ssize_t top, Py_ssize_t left, Py_ssize_t first_band,
) noexcept nogil:
    """Add one block's bands to the sums of its rows, and finish the rows if no band is left."""
    cdef Py_ssize_t halo = stencil.halo, last_band = min(first_band + plan.bands, source.depth)
    cdef Py_ssize_t y, row, held
    cdef Py_ssize_t slots[3]
    cdef Target target
    cdef Request request
    cdef char* sums
    target.out, target.length = out[0], min(plan.tile, out.columns - left)
    request.x, request.length, request.margin = plan.left + left, target.length, halo
    request.pitch, request.itemsize = PITCH, plan.itemsize
    for y in range(-2 * halo, min(plan.rows, out.rows - top)):
        slots[0], slots[1], slots[2] = ((y + 3) % 3, (y + 4) % 3, (y + 5) % 3)
        if not halo:
            slots[0] = slots[1] = slots[2] = 0
        if other is not None:
            slots[0] = slots[1] = 1
        row = 0 if plan.one_pass else max(y, 0)
        sums, target.out.data = plan.sums + row * plan.sum_bytes, address(out, top + max(y, 0), left, 0)
        target.clean_bands = plan.clean_bands[row] if first_band else 0
        if y >= 0 and first_band == 0:
            stencil.reset(sums, round_up(target.length, 32))
        request.y, request.band = plan.top + top + y + halo, first_band
        while request.band < last_band:
            request.count, held = min(plan.group, last_band - request.band), request.band - first_band
            source.load(&request, ring_line(plan, slots[2], held), plan.states + slots[2] * plan.bands + held)
            if other is not None:
                other.load(&request, ring_line(plan, 1, held), plan.states + plan.bands + held)
            if y >= 0:
                add_lines(stencil, plan, &request, first_band, slots, sums, &target)
            request.band += request.count
        plan.clean_bands[row] = target.clean_bands
        if y >= 0 and last_band == source.depth:
            stencil.finish(sums, &target)


cdef class Stencil:
    """An operator that keeps `sum_count` running sums a pixel, adds bands to them, and finishes them as output."""

    def __cinit__(self, Lines source not None, *options):
        self.source = source

    cdef void reset(self, void* sums, Py_ssize_t length) noexcept nogil:
        cdef Py_ssize_t index
        for index in range(self.sum_count):
            memset(<char*>sums + index * PITCH * self.sum_size, 0, length * self.sum_size)

    cdef void add(self, const Group* group, void* sums, const Target* target) noexcept nogil:
        pass

    cdef void finish(self, const void* sums, const Target* target) noexcept nogil:
        pass

    def run(self, Py_ssize_t top, Py_ssize_t left, out, Lines other=None):
        """Fill the float32 planes `out` from (top, left) on. Lines of `other` arrive as the middle row."""
        cdef View view = planes_of(out, 4)
        cdef Lines source = self.source
        cdef Plan plan
        cdef Py_ssize_t y, x, band
        plan.top, plan.left, plan.itemsize = top, left, self.line_size
        plan.group = source.group if source.interleaved else self.planar_group
        together = source.interleaved or (plan.group > 1 and source.depth <= MAX_GROUP)
        plan.bands = source.depth if together else plan.group
        plan.one_pass = plan.bands == source.depth
        plan.rows = view.rows if plan.one_pass else PLANAR_ROWS
        cdef Py_ssize_t longest = LONGEST * 2 // ((8 if self.sum_size == 8 else plan.itemsize) * min(plan.group, 2))
        plan.tile = tile_for(source, view.columns, longest, 3 * plan.itemsize)
        plan.abreast, plan.sum_bytes = PITCH // (plan.tile + LEAD), self.sum_count * PITCH * self.sum_size
        cdef Py_ssize_t lines = 3 * round_up(plan.bands, MAX_GROUP * plan.abreast) // plan.abreast
        ring = bytearray(lines * PITCH * plan.itemsize + 256)
        sums = bytearray((1 if plan.one_pass else PLANAR_ROWS) * plan.sum_bytes + 64)
        states, clean_bands = bytearray(3 * plan.bands + 64), bytearray(8 * PLANAR_ROWS + 64)
        plan.ring, plan.sums = aligned(ring), aligned(sums)
        plan.states, plan.clean_bands = <uint8_t*>aligned(states), <Py_ssize_t*>aligned(clean_bands)
        with nogil:
            for y in range(round_up(view.rows, plan.rows) // plan.rows):
                for x in range(round_up(view.columns, plan.tile) // plan.tile):
                    for band in range(round_up(source.depth, plan.bands) // plan.bands):
                        sweep(self, source, other, &plan, &view, y * plan.rows, x * plan.tile, band * plan.bands)

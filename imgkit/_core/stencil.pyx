"""The loop that feeds 3×3 neighborhoods of all bands to an operator, in the order that suits the layout."""

from libc.limits cimport INT_MAX

from imgkit._core.lines cimport LANES, LONGEST, MAX_GROUP, WIDEST, Lines, Request, Survey, tile_for
from imgkit._core.view cimport View, address, aligned, fetch_ahead, planes_of, real, round_up

cdef enum:
    PLANAR_ROWS = 32  # rows whose sums stay cached while planar bands pass by
    LEAD = 32  # room for the neighbors at either end, without losing alignment

cdef struct Plan:
    Py_ssize_t tile, rows, bands  # the block that is worked on at a time
    Py_ssize_t group, itemsize, sum_bytes, slot_bytes
    Py_ssize_t kept  # rows of sums
    Py_ssize_t top, left  # where the output starts in the source
    char* ring  # three slots, of one row's lines each
    Py_ssize_t* places  # of the lines in a slot
    char* sums
    Survey* found
    Target* targets


cdef inline char* ring_line(const Plan* plan, Py_ssize_t slot, Py_ssize_t band) noexcept nogil:
    return plan.ring + slot * plan.slot_bytes + plan.places[band]


cdef inline void clear(real* sums, Py_ssize_t count, Py_ssize_t length, int first_lane) noexcept nogil:
    """To -0, which stays negative only until a valid band is added; in each pixel, from `first_lane` on."""
    cdef Py_ssize_t index
    cdef int i
    for index in range(count):
        for i in range(length):
            sums[index * PITCH + i] = <real>-0.0 if (i & (LANES - 1)) >= first_lane else sums[index * PITCH + i]


cdef inline void fold(real* sums, Py_ssize_t count, Py_ssize_t pixels) noexcept nogil:
    """Add up each pixel's lanes, four at a time."""
    cdef real quarters[PITCH]
    cdef Py_ssize_t _, i
    for _ in range(count):
        for i in range(pixels * 4):
            quarters[i] = (sums[4 * i] + sums[4 * i + 1]) + (sums[4 * i + 2] + sums[4 * i + 3])
        for i in range(pixels):
            sums[i] = (quarters[4 * i] + quarters[4 * i + 1]) + (quarters[4 * i + 2] + quarters[4 * i + 3])
        sums += PITCH


cdef inline void reset(Stencil stencil, const Target* target, int first_lane) noexcept nogil:
    cdef Py_ssize_t length = round_up((target.length + 2 * stencil.looks_back) * stencil.source.lanes, 32)
    if stencil.sum_size == 8:
        clear(<double*>target.sums[0], stencil.sum_count, length, first_lane)
    else:
        clear(<float*>target.sums[0], stencil.sum_count, length, first_lane)


cdef inline bint add_lines(
    Stencil stencil, const Plan* plan, const Request* request, Py_ssize_t first_band, const Py_ssize_t* slots,
    Target* target,
) noexcept nogil:
    cdef Group group
    cdef Py_ssize_t band, row, held, start, stop, done = 0, lanes = stencil.source.lanes
    cdef int first, last, inner_first, inner_last
    cdef Py_ssize_t span = (request.length + 2 * request.margin) * lanes, size = stencil.source.itemsize
    cdef const Survey* found
    group.bias, group.blank, group.step = stencil.source.bias, stencil.source.blank, lanes
    group.sample_size = size
    while done < request.count:
        group.count, group.band = UNROLL if request.count - done >= UNROLL else 1, request.band + done
        held, first, last = group.band - first_band, INT_MAX, 0
        group.gaps, group.low, group.high = False, INT_MAX, -INT_MAX
        inner_first, inner_last = -INT_MAX, INT_MAX
        for band in range(held, held + group.count):
            for row in range(3):
                found = plan.found + slots[row] * plan.bands + band
                group.gaps |= found.missing != 0
                group.low, group.high = min(group.low, found.low), max(group.high, found.high)
                if found.missing:
                    inner_first = max(inner_first, found.first)
                    inner_last = min(inner_last, found.last if found.missing + found.last - found.first == span else 0)
                if row == 1:
                    first, last = min(first, found.first), max(last, found.last)
        start, stop = 0, request.length * lanes
        if stencil.sum_count and not stencil.looks_back:  # the ends that lie in a collar add nothing
            start, stop = max(first, 0) & ~31, min(last, stop)
        if request.upcoming != NULL:
            group.upcoming, group.start = request.upcoming + done, start
            for band in range(group.count if stop - start < request.length * lanes else 0):
                fetch_ahead(group.upcoming[band], min(start, span) * size, True)
                fetch_ahead(group.upcoming[band] + stop * size, (span - max(start, stop)) * size, True)
        if start < stop:
            group.length = round_up(stop - start, 32)
            group.inner_start = inner_first + request.margin * lanes - start
            group.inner_stop = inner_last - request.margin * lanes - start
            group.up = ring_line(plan, slots[0], held) + start * plan.itemsize
            group.middle = ring_line(plan, slots[1], held) + start * plan.itemsize
            group.down = ring_line(plan, slots[2], held) + start * plan.itemsize
            if not stencil.add(&group, <char*>target.sums[0] + start * stencil.sum_size, target):
                return False
            target.clean_bands += 0 if group.gaps else group.count
        done += group.count
    return True


cdef bint sweep(
    Stencil stencil, Lines source, Lines other, const Plan* plan, const View* out,
    Py_ssize_t top, Py_ssize_t left, Py_ssize_t first_band,
) noexcept nogil:
    """Add one block's bands to the sums of its rows, and finish the rows if no band is left. False if it gives up."""
    cdef Py_ssize_t halo = stencil.halo, last_band = min(first_band + plan.bands, source.depth)
    cdef Py_ssize_t y, back, held, row = 0
    cdef Py_ssize_t slots[3]
    cdef Target* target
    cdef Request request
    cdef Survey* found
    cdef bint adds
    cdef const char* upcoming[MAX_GROUP]
    cdef Py_ssize_t length = min(plan.tile, out.columns - left), extra = stencil.looks_back
    request.x, request.length, request.margin = plan.left + left - extra, length + 2 * extra, halo - extra
    request.pitch, request.itemsize, request.ahead = PITCH, plan.itemsize, 0
    slots[0], slots[1], slots[2] = other is not None, halo or other is not None, 2 * halo
    for y in range(-2 * halo, min(plan.rows, out.rows - top)):
        if halo:
            slots[0], slots[1], slots[2] = slots[1], slots[2], slots[0]
        target, adds = plan.targets + row, y >= 0 or stencil.looks_back
        if adds and first_band == 0:
            target.out, target.length, target.clean_bands = out[0], length, 0
            target.out.data = address(out, top + y, left, 0) if y >= 0 else NULL
            for back in range(3):
                target.sums[back] = plan.sums + (row - back + 2 * plan.kept) % plan.kept * plan.sum_bytes
            reset(stencil, target, 0)
        if y >= 0 and last_band == source.depth and stencil.sum_count:
            for back in range(out.bands):
                fetch_ahead(target.out.data + back * out.band_step, 4 * length, False)
        request.y, request.band = plan.top + top + y + halo, first_band
        while request.band < last_band:
            request.count, held = min(plan.group, last_band - request.band), request.band - first_band
            if held == 0 and 1 < source.lanes != source.first_lanes:
                request.count = 1  # alone, so that its repeated lanes can be cleared again
            found = plan.found + slots[2] * plan.bands + held
            request.upcoming = &upcoming[0] if adds and stencil.fetches else NULL
            for back in range(request.count):
                upcoming[back] = plan.ring  # if the source announces nothing
            source.load(&request, ring_line(plan, slots[2], held), found)
            if other is not None:
                other.load(&request, ring_line(plan, 1, held), plan.found + plan.bands + held)
            if adds:
                if not add_lines(stencil, plan, &request, first_band, slots, target):
                    return False
                if held == 0 and 1 < source.lanes != source.first_lanes:
                    reset(stencil, target, source.first_lanes)
            request.band += request.count
        if adds and last_band == source.depth:
            if source.lanes > 1 and stencil.sum_size == 8:
                fold(<double*>target.sums[0], stencil.sum_count, request.length)
            elif source.lanes > 1:
                fold(<float*>target.sums[0], stencil.sum_count, request.length)
            stencil.finish(target)
        row = 0 if row + adds == plan.kept else row + adds
    return True


cdef class Stencil:
    """An operator that keeps `sum_count` running sums a pixel, adds bands to them, and finishes them as output.

    One that `looks_back` gets lines that start a pixel to the left, sums the row below, and reads earlier rows' sums.
    """

    cdef bint add(self, const Group* group, void* sums, const Target* target) noexcept nogil:
        """False gives up on these columns."""
        return False

    cdef void finish(self, const Target* target) noexcept nogil:
        pass

    def run(self, Py_ssize_t top, Py_ssize_t left, out):
        """Fill the float32 planes `out` from (top, left) on, and return the spans of columns that were given up."""
        cdef View view = planes_of(out, 4)
        cdef Lines source = self.source, other = self.other
        cdef Plan plan
        cdef Py_ssize_t y, x, band
        plan.top, plan.left, plan.itemsize = top, left, self.line_size
        plan.group = source.group if source.interleaved else self.planar_group
        together = source.interleaved or (plan.group > 1 and source.depth <= MAX_GROUP)
        plan.bands = source.depth if together else plan.group
        plan.rows = view.rows if plan.bands == source.depth else PLANAR_ROWS
        plan.kept = (1 if plan.bands == source.depth else PLANAR_ROWS) + 2 * self.looks_back
        cdef Py_ssize_t longest = LONGEST * 2 // (max(plan.itemsize, self.sum_size // 2) * min(plan.group, 2))
        longest = longest if source.lanes == 1 else min(longest // LANES, WIDEST)
        # Looking back takes two more pixels a line, and so shortens the tiles.
        cdef Py_ssize_t width = view.columns + self.looks_back * (view.columns // 64 + 2)
        plan.tile = tile_for(source, width, longest, 3 * plan.itemsize * source.lanes) - 2 * self.looks_back
        plan.sum_bytes = (self.spare_count + self.sum_count) * PITCH * self.sum_size
        # Groups of narrow lines share one PITCH.
        cdef Py_ssize_t room = round_up(plan.tile, 32) + LEAD, abreast = PITCH // room if source.lanes == 1 else 1
        cdef Py_ssize_t tiles = round_up(view.columns, plan.tile) // plan.tile, group, line
        plan.slot_bytes = min(round_up(plan.bands, MAX_GROUP * abreast) // abreast, plan.bands) * PITCH * plan.itemsize
        memory = [
            bytearray(size + 1024)
            for size in (3 * plan.slot_bytes, plan.kept * plan.sum_bytes, 3 * plan.bands * sizeof(Survey),
                         plan.kept * sizeof(Target), 8 * plan.bands, tiles)
        ]
        plan.ring, plan.sums, plan.found = aligned(memory[0]), aligned(memory[1]), <Survey*>aligned(memory[2])
        plan.sums += self.spare_count * PITCH * self.sum_size
        plan.targets, plan.places = <Target*>aligned(memory[3]), <Py_ssize_t*>aligned(memory[4])
        cdef char* failed = aligned(memory[5])
        for band in range(plan.bands):
            group = band // MAX_GROUP
            line = group // abreast * MAX_GROUP + band % MAX_GROUP
            plan.places[band] = (line * PITCH + group % abreast * room + LEAD) * plan.itemsize
        with nogil:
            for y in range(round_up(view.rows, plan.rows) // plan.rows):
                for x in range(tiles):
                    for band in range(round_up(source.depth, plan.bands) // plan.bands):
                        if not failed[x]:
                            failed[x] = not sweep(
                                self, source, other, &plan, &view, y * plan.rows, x * plan.tile, band * plan.bands
                            )
        spans = []
        for x in range(tiles):
            if failed[x]:
                spans.append(slice(spans.pop().start if x and failed[x - 1] else x * plan.tile, (x + 1) * plan.tile))
        return spans

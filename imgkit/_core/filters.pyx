"""The loop that feeds each band's rows to a filter that treats it alone."""

from libc.string cimport memset

from imgkit._core.lines cimport INTERLEAVED_TILE, TILE, WIDEST, Lines, Request, Survey, tile_for
from imgkit._core.sink cimport Sink
from imgkit._core.view cimport aligned, round_up


cdef class Filter:
    cdef void apply(self, const Task* task) noexcept nogil:
        pass

    cdef void load(self, Lines source, const Request* request, char* lines, Survey* found) noexcept nogil:
        cdef Py_ssize_t _, before, inside, pixel = request.itemsize * source.lanes
        source.load(request, lines, found)
        if self.zero_padding:
            before = min(max(-request.x, 0), request.length)
            inside = min(max(source.values.columns - request.x, before), request.length)
            inside = inside if 0 <= request.y < source.values.rows else before
            for _ in range(request.count if inside - before < request.length else 0):
                memset(lines, 0, before * pixel)
                memset(lines + inside * pixel, 0, (request.length - inside) * pixel)
                lines += request.pitch * request.itemsize

    def run(self, Sink sink not None, Py_ssize_t top, Py_ssize_t left, bint wide):
        """Fill `sink`, whose first pixel reads from (top, left) on."""
        self.wide, self.sink = wide, sink
        cdef Lines source = sink.source
        cdef Py_ssize_t rows = sink.out.rows, columns = sink.out.columns, lanes = source.lanes
        cdef Py_ssize_t size = 8 if wide else 4, held = self.height + (self.stack - 1) * self.down
        cdef Py_ssize_t longest = INTERLEAVED_TILE if source.interleaved else TILE
        cdef Py_ssize_t tile = max(1, tile_for(source, columns * self.across, longest, held * size) // self.across)
        if lanes > 1:
            tile = (WIDEST - self.width) // self.across + 1
        cdef Py_ssize_t pitch = round_up((tile * self.across + self.width) * lanes + 16, 16)
        cdef Py_ssize_t bands = source.together if source.interleaved else 1, group = source.group
        memory = [
            bytearray(each + 64)
            for each in (held * bands * pitch * size, held * bands * sizeof(Survey), held * 8, 6 * pitch * 8)
        ]
        cdef char* ring = aligned(memory[0])
        cdef Survey* found = <Survey*>aligned(memory[1])
        cdef Task task
        cdef Request request
        cdef Py_ssize_t x, y, first, band, row, slot, top_slot = 0, kept, needed
        cdef bint leads  # a group of bands that are loaded together
        request.upcoming = NULL
        task.rows, task.scratch, task.lanes = <const void**>aligned(memory[2]), aligned(memory[3]), lanes
        request.margin, request.pitch, request.itemsize, request.ahead = 0, pitch, size, STACK if self.stack > 1 else 0
        with nogil:
            for first in range(source.depth // bands):
                first *= bands
                for x in range(round_up(columns, tile) // tile):
                    task.x, task.length = x * tile, min(tile, columns - x * tile)
                    request.x = left + task.x * self.across
                    request.length = (task.length - 1) * self.across + self.width
                    for y in range(round_up(rows, self.stack) // self.stack):
                        task.y, task.count = y * self.stack, min(self.stack, rows - y * self.stack)
                        needed = self.height + (task.count - 1) * self.down
                        kept = held - self.stack * self.down if y else 0
                        top_slot = (0 if y == 0 else top_slot + self.stack * self.down) % held
                        for band in range(bands):
                            task.band, task.gaps, slot, leads = first + band, False, top_slot, band & (group - 1) == 0
                            request.band, request.count = task.band, min(group, bands - band)
                            for row in range(held):
                                task.rows[row] = ring + (slot * bands + band) * pitch * size
                                request.y = top + task.y * self.down + row
                                if kept <= row < needed and leads:
                                    self.load(source, &request, <char*>task.rows[row], found + slot * bands + band)
                                task.gaps |= row < needed and found[slot * bands + band].missing != 0
                                slot = slot + 1 if slot + 1 < held else 0
                            self.apply(&task)

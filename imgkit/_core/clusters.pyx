"""Nearest centers by brute force, which vectorizes; and error diffusion."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from imgkit._core.lines cimport Lines, Request, Survey
from imgkit._core.view cimport View, address, aligned, data_of, planes_of, round_up, view_of

cdef enum:
    PIECE = 256
    CENTERS = 4  # compared at a time
    INDEX_BITS = 12

cdef struct Search:
    const float* lines  # one a band, `pitch` apart
    Py_ssize_t pitch, depth, length
    bint gaps


cdef inline void add_distances(
    const Search* search, Py_ssize_t first, int bands, const float** centers, int32_t index, float* sums,
    float* best, int32_t* nearest, bint gaps, bint start, bint finish,
) noexcept nogil:
    """Add `bands` to the distances to CENTERS centers; on `finish`, keep the nearest."""
    cdef float at[CENTERS * 4]
    cdef const float* lines = search.lines + first * search.pitch
    cdef Py_ssize_t i, k, band, pitch = search.pitch
    cdef float total, offset, least
    cdef int32_t found
    for k in range(CENTERS):
        for band in range(bands):
            at[k * 4 + band] = centers[k][first + band]
    for i in range(search.length):
        least, found = best[i], nearest[i]
        for k in range(CENTERS):
            total = 0 if start else sums[k * PIECE + i]
            for band in range(bands):
                offset = lines[band * pitch + i] - at[k * 4 + band]
                offset = 0 if gaps and offset != offset else offset
                total += offset * offset
            if finish:
                least, found = total if total < least else least, index + <int32_t>k if total < least else found
            else:
                sums[k * PIECE + i] = total
        if finish:
            best[i], nearest[i] = least, found


cdef void find_nearest(
    const Search* search, const float* palette, Py_ssize_t count, float* best, int32_t* nearest
) noexcept nogil:
    cdef float sums[CENTERS * PIECE]
    cdef const float* centers[CENTERS]
    cdef Py_ssize_t i, k, band, depth = search.depth
    cdef int32_t index = 0
    for i in range(search.length):
        best[i], nearest[i] = INFINITY, 0
    while index < count:
        for k in range(CENTERS):
            centers[k] = palette + min(index + k, count - 1) * depth
        if depth == 3 and not search.gaps:
            add_distances(search, 0, 3, centers, index, sums, best, nearest, False, True, True)
        elif depth == 3:
            add_distances(search, 0, 3, centers, index, sums, best, nearest, True, True, True)
        elif depth == 4:
            add_distances(search, 0, 4, centers, index, sums, best, nearest, True, True, True)
        else:
            memset(sums, 0, sizeof(sums))
            for band in range(depth // 4):
                if search.gaps:
                    add_distances(search, 4 * band, 4, centers, index, sums, best, nearest, True, False, False)
                else:
                    add_distances(search, 4 * band, 4, centers, index, sums, best, nearest, False, False, False)
            for band in range(depth // 4 * 4, depth):
                add_distances(search, band, 1, centers, index, sums, best, nearest, True, False, False)
            add_distances(search, 0, 0, centers, index, sums, best, nearest, False, False, True)
        index += CENTERS
    for i in range(search.length):  # a repeat of the last center can win by rounding
        nearest[i] = min(nearest[i], <int32_t>(count - 1))


cdef void keep_better(
    const float* distances, const int32_t* nearest, int32_t offset, Py_ssize_t run, Py_ssize_t runs,
    float* totals, float* best, int32_t* chosen,
) noexcept nogil:
    """Give each run of pixels to this palette, if it fits better than those before."""
    cdef Py_ssize_t i, at
    cdef float lanes[8]
    cdef float total
    for at in range(runs):
        memset(lanes, 0, sizeof(lanes))
        for i in range(run):
            lanes[i & 7] += distances[at * run + i]
        total = ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) + ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]))
        if offset == 0 or total < totals[at]:
            totals[at] = total
            for i in range(at * run, (at + 1) * run):
                best[i], chosen[i] = distances[i], nearest[i] + offset


cdef inline void tally(
    const float* lines, Py_ssize_t pitch, Py_ssize_t depth, Py_ssize_t length, const int32_t* chosen,
    const float* centers, float* sums,
) noexcept nogil:
    cdef Py_ssize_t i, band, at
    cdef float offset
    for i in range(length):
        for band in range(depth):
            at = chosen[i] * depth + band
            offset = lines[band * pitch + i] - centers[at]
            if offset == offset:
                sums[4 * at] += 1
                sums[4 * at + 1] += offset
                sums[4 * at + 2] += offset * offset


def assign(Lines source not None, centers, Py_ssize_t run, indices=None, distances=None, sums=None):
    """Give each `run` of pixels in a row the best of the palettes `centers` (palettes, colors, bands).

    Fills, if given: int32 `indices` into all centers, -1 for a pixel with no valid band; squared `distances`; and
    `sums` (centers, bands, 4), to which go the count, sum and sum of squares of the offsets from each center.
    """
    cdef Py_ssize_t palettes = centers.shape[0], colors = centers.shape[1], depth = source.depth
    cdef const float* table = <float*>data_of(centers, np.float32, max(1, palettes * colors) * depth)
    cdef float* totals = NULL if sums is None else <float*>data_of(sums, np.float32, 4 * palettes * colors * depth)
    cdef View index_view, distance_view
    index_view.data = distance_view.data = NULL
    if indices is not None:
        index_view = planes_of(indices, 4)
    if distances is not None:
        distance_view = planes_of(distances, 4)
    cdef Py_ssize_t tile = max(1, PIECE // run) * run, pitch = round_up(tile, 16) + 16, y, x, i, band, palette, done
    memory, surveys = bytearray((depth + 5) * pitch * 4 + 64), bytearray(depth * sizeof(Survey) + 64)
    cdef float* lines = <float*>aligned(memory)
    cdef float* best = lines + depth * pitch
    cdef float* trial = best + pitch
    cdef float* run_totals = trial + pitch
    cdef int32_t* chosen = <int32_t*>(run_totals + pitch)
    cdef int32_t* nearest = chosen + pitch
    cdef Survey* found = <Survey*>aligned(surveys)
    cdef Request request = Request(0, 0, 0, 0, 0, 0, pitch, 4, 0, NULL)
    cdef Search search = Search(lines, pitch, depth, 0, False)
    if source.wide or source.values.columns % run:
        raise TypeError("expected whole runs of samples that fit float32")
    with nogil:
        for y in range(source.values.rows):
            for x in range(round_up(source.values.columns, tile) // tile):
                request.y, request.x, request.length = y, x * tile, min(tile, source.values.columns - x * tile)
                request.band, search.gaps = 0, False
                while request.band < depth:
                    request.count = min(source.group, depth - request.band)
                    source.load(&request, lines + request.band * pitch, found + request.band)
                    request.band += request.count
                for band in range(depth):
                    search.gaps |= found[band].missing != 0
                for palette in range(palettes):
                    for done in range(round_up(request.length, PIECE) // PIECE):
                        search.lines = lines + done * PIECE
                        search.length = round_up(min(PIECE, request.length - done * PIECE), 16)
                        find_nearest(&search, table + palette * colors * depth, colors,
                                     (trial if palettes > 1 else best) + done * PIECE,
                                     (nearest if palettes > 1 else chosen) + done * PIECE)
                    if palettes > 1:
                        keep_better(trial, nearest, palette * colors, run, request.length // run,
                                    run_totals, best, chosen)
                if totals != NULL and depth == 3:
                    tally(lines, pitch, 3, request.length, chosen, table, totals)
                elif totals != NULL:
                    tally(lines, pitch, depth, request.length, chosen, table, totals)
                if index_view.data != NULL:
                    memcpy(address(&index_view, y, request.x, 0), chosen, 4 * request.length)
                    for i in range(request.length if search.gaps else 0):
                        band = 0
                        while band < depth and lines[band * pitch + i] != lines[band * pitch + i]:
                            band += 1
                        if band == depth:
                            (<int32_t*>address(&index_view, y, request.x, 0))[i] = -1
                if distance_view.data != NULL:
                    memcpy(address(&distance_view, y, request.x, 0), best, 4 * request.length)


def diffuse(picture, palettes, choices, indices):
    """Floyd–Steinberg, in a serpentine, on 8-bit RGB or RGBA. `palettes` is float32 (palettes, 4, colors).

    Each pixel takes a color of its palette in the int32 `choices`; one whose choice is -1 is passed over.
    """
    cdef View pixels = view_of(picture, 1), choice = view_of(choices, 4), out = planes_of(indices, 4)
    cdef Py_ssize_t colors = palettes.shape[2], width = pixels.columns, y, step, x, k, channel, ahead
    cdef const float* table = <float*>data_of(palettes, np.float32, 4 * colors)
    errors = np.zeros((2, width + 2, 4), np.float32)
    cdef float* here = <float*>data_of(errors, np.float32, 1) + 4
    cdef float* below = here + 4 * (width + 2)
    cdef const float* palette
    cdef float wanted[4]
    cdef float distance, error
    cdef int32_t least, which
    with nogil:
        for y in range(pixels.rows):
            ahead = -4 if y & 1 else 4
            for step in range(width):
                x = width - 1 - step if y & 1 else step
                which = (<int32_t*>address(&choice, y, x, 0))[0]
                if which < 0:
                    continue
                palette, least = table + which * 4 * colors, 0x7FFFFFFF
                for channel in range(4):
                    wanted[channel] = (<uint8_t*>address(&pixels, y, x, channel))[0] if channel < pixels.bands else 0
                    wanted[channel] = min(max(wanted[channel] + here[4 * x + channel], <float>0), <float>255)
                for k in range(colors):
                    distance = 0
                    for channel in range(4):
                        error = wanted[channel] - palette[channel * colors + k]
                        distance += error * error
                    least = min(least, <int32_t>distance << INDEX_BITS | <int32_t>k)
                k = least & ((1 << INDEX_BITS) - 1)
                (<int32_t*>address(&out, y, x, 0))[0] = which * colors + k
                for channel in range(3):  # alpha is not diffused, so opaque pixels stay opaque
                    error = (wanted[channel] - palette[channel * colors + k]) * <float>0.0625
                    here[4 * x + ahead + channel] += <float>7 * error
                    below[4 * x - ahead + channel] += <float>3 * error
                    below[4 * x + channel] += <float>5 * error
                    below[4 * x + ahead + channel] += error
            memset(here - 4, 0, 16 * (width + 2))
            here, below = below, here

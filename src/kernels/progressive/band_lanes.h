/* The source of the kernels decode_first and decode_refining, which progressive.h describes. They
 * use no vectors, but a tier includes this file to compile them with its own shift instructions.
 *
 * The loops need not compare a lane's position with the end of the data. The padding after the data
 * is no valid code, so a lane fails when it gets there. */
#pragma once

#include "kernels/progressive/progressive.h"

#define LANE_INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))
#define UNROLLED _Pragma("GCC unroll 4")
#define RARELY(condition) __builtin_expect(condition, 0)

enum { VALID_BITS = 57, FIRST_SYMBOLS_IN_ROUND = VALID_BITS / FL_LONGEST_QUICK_FIRST };

/* The functions that return a bool return false if the lane has stopped. */
LANE_INLINE bool fail(fl_band_lane *lane) {
    lane->position = FL_BAD_POSITION;
    return false;
}

LANE_INLINE const fl_band_symbol *look_up(const fl_band *band, uint64_t window) {
    return &band->symbols[window >> (64 - FL_BAND_LOOKUP_BITS)];
}

/* Returns the symbol at the top of `window`, whether or not it is quick. Its `bits` is 0 if it is
 * invalid. */
LANE_INLINE fl_band_symbol any_symbol(const fl_band *band, uint64_t window) {
    fl_band_symbol symbol = *look_up(band, window);
    symbol.bits &= FL_SLOW - 1;
    return symbol.bits > 0 ? symbol : fl_band_find_symbol(band, window);
}

/* ---- A first scan */

/* The part of a lane that the loop keeps in registers. */
typedef struct first_lane {
    uint32_t position, zeros;
    ptrdiff_t offset; /* From the lane's `end` to its block, in bytes. */
} first_lane;

LANE_INLINE first_lane hold(const fl_band_lane *lane) {
    return (first_lane){lane->position, lane->zeros, (char *)lane->block - (char *)lane->end};
}

LANE_INLINE void put_back(fl_band_lane *lane, first_lane held) {
    lane->position = held.offset >= FL_BAD_STEP / 2 ? FL_BAD_POSITION : held.position;
    lane->zeros = held.zeros;
    lane->block = (fl_band_block *)((char *)lane->end + (held.offset < 0 ? held.offset : 0));
    lane->run = held.offset > 0 ? (uint32_t)((size_t)held.offset / sizeof *lane->block) : 0;
}

/* A symbol that ends the band writes 0 to the band's last coefficient. */
LANE_INLINE bool take_first(const fl_band *band, first_lane *lane, fl_band_block *end,
                            const fl_band_symbol *symbol, uint64_t window) {
    uint32_t number = fl_band_number(symbol, window);
    size_t state = lane->zeros + symbol->skip;
    int16_t *coefficients = (int16_t *)((char *)end + lane->offset);
    coefficients[band->places[state]] = (int16_t)(number * symbol->scale);
    lane->position += symbol->bits;
    lane->zeros = band->next[state];
    lane->offset += number * symbol->step + band->steps[state];
    return lane->offset < 0;
}

OUT_OF_LINE first_lane take_first_slowly(const fl_band *band, first_lane lane, fl_band_block *end) {
    uint64_t window = fl_bits_at(band->bytes, lane.position);
    fl_band_symbol symbol = fl_band_find_symbol(band, window);
    if (symbol.bits == 0)
        lane.offset = FL_BAD_STEP;
    else
        take_first(band, &lane, end, &symbol, window);
    return lane;
}

LANE_INLINE bool first_round(const fl_band *band, first_lane *lane, fl_band_block *end) {
    uint64_t window = fl_bits_at(band->bytes, lane->position);
    UNROLLED
    for (int i = 0; i < FIRST_SYMBOLS_IN_ROUND; i++) {
        const fl_band_symbol *symbol = look_up(band, window);
        if (RARELY(symbol->bits == FL_SLOW)) {
            *lane = take_first_slowly(band, *lane, end);
            return lane->offset < 0;
        }
        uint64_t rest = window << symbol->bits;
        if (RARELY(!take_first(band, lane, end, symbol, window)))
            return false;
        window = rest;
    }
    return true;
}

LANE_INLINE void decode_first(const fl_band *restrict band, fl_band_lane *lanes, size_t count) {
    first_lane held[FL_BAND_LANES];
    bool goes_on = true;
    for (size_t i = 0; i < count; i++) {
        held[i] = hold(&lanes[i]);
        held[i].offset += (ptrdiff_t)(lanes[i].run * sizeof(fl_band_block));
        goes_on &= held[i].offset < 0;
    }
    while (goes_on) {
        for (size_t i = 0; i < count && goes_on; i++) {
            first_lane lane = held[i];
            goes_on = first_round(band, &lane, lanes[i].end);
            held[i] = lane;
        }
    }
    for (size_t i = 0; i < count; i++)
        put_back(&lanes[i], held[i]);
}

/* ---- A refining scan */

/* Where a symbol leads: an index in the block's `zeros`, and the place that is listed there. */
typedef struct landing {
    uint32_t index, place, nonzeros, corrections;
} landing;

LANE_INLINE landing land(const fl_band *band, const fl_band_lane *lane,
                         const fl_band_symbol *symbol) {
    uint32_t index = (lane->zeros & symbol->keep) + symbol->skip, place = lane->block->zeros[index];
    uint32_t nonzeros = place - index - band->first;
    return (landing){index, place, nonzeros, nonzeros - lane->nonzeros};
}

/* Appends to the block's corrections the last `count` of the top `end` bits of `window`. */
LANE_INLINE void gather_corrections(fl_band_block *block, uint64_t window, uint32_t end,
                                    uint32_t count) {
    uint64_t bits = window >> (-end & 63) & ((UINT64_C(1) << count) - 1);
    block->corrections = block->corrections << count | bits;
}

/* The same for any number of corrections at the lane's position, which moves past them. */
LANE_INLINE void read_corrections(const fl_band *band, fl_band_lane *lane, uint32_t count) {
    for (uint32_t part; count > 0; count -= part, lane->position += part) {
        part = count < VALID_BITS ? count : VALID_BITS;
        gather_corrections(lane->block, fl_bits_at(band->bytes, lane->position), part, part);
    }
}

/* A symbol that ends the band adds 0 to the band's last coefficient. */
LANE_INLINE bool take_refining(const fl_band *band, fl_band_lane *lane,
                               const fl_band_symbol *symbol, landing at) {
    int16_t *coefficient = &lane->block->coefficients[band->places[at.place]];
    *coefficient = (int16_t)(*coefficient + symbol->value);
    lane->zeros = (at.index + 1) & band->next[at.place];
    lane->nonzeros = at.nonzeros & band->next[at.place];
    lane->block = (fl_band_block *)((char *)lane->block + band->steps[at.place]);
    return lane->block != lane->end;
}

/* A block in a run has no symbols, but it still has its corrections. */
LANE_INLINE bool finish_run(const fl_band *band, fl_band_lane *lane) {
    for (; lane->run > 0 && lane->block != lane->end; lane->run--, lane->block++) {
        if (lane->position > band->bit_count)
            return fail(lane);
        read_corrections(band, lane,
                         lane->block->zeros[FL_END_OF_ZEROS] - FL_END_OF_ZEROS - band->first);
    }
    return lane->block != lane->end;
}

/* Takes a symbol that is not quick, or whose corrections do not fit in the same load. */
OUT_OF_LINE bool refine_slowly(const fl_band *band, fl_band_lane *lane, uint64_t window) {
    fl_band_symbol symbol = any_symbol(band, window);
    landing at = land(band, lane, &symbol);
    if (symbol.bits == 0 || at.place == FL_NO_SUCH_ZERO)
        return fail(lane);
    lane->position += symbol.bits;
    lane->run = symbol.run;
    read_corrections(band, lane, at.corrections);
    return take_refining(band, lane, &symbol, at) && finish_run(band, lane);
}

/* All the look-ups come first, so that the instructions which wait for one lane's look-up do not
 * fill the CPU's queues before the next lane's has begun. */
LANE_INLINE bool refining_round(const fl_band *band, fl_band_lane *lanes, size_t count) {
    uint64_t windows[FL_BAND_LANES];
    const fl_band_symbol *symbols[FL_BAND_LANES];
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        windows[i] = fl_bits_at(band->bytes, lanes[i].position);
        symbols[i] = look_up(band, windows[i]);
    }
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        landing at = land(band, &lanes[i], symbols[i]);
        uint32_t bits = symbols[i]->bits + at.corrections;
        /* FL_SLOW and FL_NO_SUCH_ZERO are both large enough to fail this test. */
        if (RARELY(bits > VALID_BITS)) {
            if (!refine_slowly(band, &lanes[i], windows[i]))
                return false;
            continue;
        }
        lanes[i].position += bits;
        gather_corrections(lanes[i].block, windows[i], bits, at.corrections);
        if (RARELY(!take_refining(band, &lanes[i], symbols[i], at)))
            return false;
    }
    return true;
}

LANE_INLINE void refine_lanes(const fl_band *band, fl_band_lane *lanes, size_t count) {
    while (refining_round(band, lanes, count))
        continue;
}

LANE_INLINE void decode_refining(const fl_band *restrict band, fl_band_lane *restrict lanes,
                                 size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!finish_run(band, &lanes[i]))
            return;
    /* The loop is compiled once for each number of lanes. */
    switch (count) {
    case 1: refine_lanes(band, lanes, 1); break;
    case 2: refine_lanes(band, lanes, 2); break;
    case 3: refine_lanes(band, lanes, 3); break;
    default: refine_lanes(band, lanes, FL_BAND_LANES);
    }
}

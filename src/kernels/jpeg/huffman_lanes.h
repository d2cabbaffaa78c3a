/* The source of the kernels measure_blocks and decode_blocks, which jpeg.h describes. They use no
 * vectors, but a tier includes this file to compile them with its own shift instructions. */
#pragma once

#include "kernels/jpeg/jpeg.h"

#define LANE_INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

enum { SYMBOLS_IN_ROUND = 4 };

/* An invalid code is treated as the end of its block. That lets a lane that started at a wrongly
 * guessed position carry on. */
static const fl_symbol unknown_symbol = {16, FL_END_OF_BLOCK, 0};

/* A copy of one lane of an fl_lanes. */
typedef struct scalar_lane {
    uint32_t position, stop;
    size_t state; /* An index into `states`. */
    uint8_t *out, *end;
    size_t number;
} scalar_lane;

/* Copies the first `count` busy lanes. The loops always run that many, so if there are too few, the
 * last is copied more than once. Its copies only write the same output again. */
LANE_INLINE void take_lanes(scalar_lane *out, size_t count, const fl_lanes *lanes) {
    uint64_t left = lanes->busy;
    for (size_t i = 0, n = 0; i < count; i++, left &= left - 1) {
        n = left ? (size_t)__builtin_ctzll(left) : n;
        out[i] = (scalar_lane){lanes->positions[n],
                               lanes->stops[n],
                               lanes->states[n],
                               lanes->output + lanes->outs[n],
                               lanes->output + lanes->ends[n],
                               n};
    }
}

/* Writes the copies back, and returns a bit for each lane that has stopped. */
LANE_INLINE uint64_t return_lanes(fl_lanes *lanes, const fl_huffman *huffman,
                                  const scalar_lane *copies, size_t count) {
    uint64_t stopped = 0;
    for (const scalar_lane *copy = copies; copy < copies + count; copy++) {
        lanes->positions[copy->number] = copy->position;
        lanes->states[copy->number] = huffman->states[copy->state].next;
        lanes->outs[copy->number] = (uint32_t)(copy->out - lanes->output);
        stopped |= (uint64_t)fl_lane_has_stopped(lanes, copy->number) << copy->number;
    }
    return stopped;
}

/* The part of a lane that the loops keep in registers. `window` holds the next bits of the data, at
 * its top. */
typedef struct registers {
    uint64_t window;
    size_t state;
    uint8_t *out;
} registers;

LANE_INLINE fl_symbol look_up(const fl_huffman *huffman, const registers *lane) {
    const fl_symbol *in_first_table = huffman->symbols + (lane->window >> (64 - FL_LOOKUP_BITS));
    /* The lane's table is known last. This keeps the compiler from adding its offset first. */
    __asm__("" : "+r"(in_first_table)); // NOLINT(portability-no-assembler)
    /* One load is cheaper than a load for each field. */
    uint32_t whole;
    memcpy(&whole, in_first_table + huffman->states[lane->state].table, sizeof whole);
    return (fl_symbol){(uint8_t)whole, (uint8_t)(whole >> 8), (uint16_t)(whole >> 16)};
}

/* ---- Measuring */

/* Returns a symbol that is not quick. If the code is invalid, sets FL_BAD_BLOCK on the block. */
__attribute__((noinline)) static fl_symbol measure_slowly(const fl_huffman *huffman, size_t state,
                                                          uint32_t position, uint32_t *out) {
    fl_symbol symbol =
        fl_find_symbol(huffman, huffman->states[state].table, fl_bits_at(huffman->bytes, position));
    out[-1] |= symbol.bits == 0 ? FL_BAD_BLOCK : 0;
    return symbol.bits == 0 ? unknown_symbol : symbol;
}

LANE_INLINE void measure_symbol(const fl_huffman *huffman, registers *lane, uint32_t *position) {
    fl_symbol quick = look_up(huffman, lane);
    uint32_t bits = quick.bits;
    size_t advance = quick.advance;
    lane->window <<= bits & 63;
    if (__builtin_expect(bits >= FL_SLOW, 0)) {
        fl_symbol symbol = measure_slowly(huffman, lane->state, *position, (uint32_t *)lane->out);
        bits = symbol.bits;
        advance = symbol.advance;
        lane->window = fl_bits_at(huffman->bytes, *position + bits);
    }
    *(uint32_t *)lane->out = *position += bits;
    lane->state = huffman->states[lane->state].next + advance;
    lane->out += huffman->states[lane->state].step;
}

LANE_INLINE void measure_lanes(const fl_huffman *restrict huffman, scalar_lane lanes[restrict]) {
    registers held[FL_MEASURING_LANES];
    uint32_t positions[FL_MEASURING_LANES];
    UNROLLED
    for (int i = 0; i < FL_MEASURING_LANES; i++) {
        held[i] = (registers){0, lanes[i].state, lanes[i].out};
        positions[i] = lanes[i].position;
    }
    for (;;) {
        UNROLLED
        for (int i = 0; i < FL_MEASURING_LANES; i++) {
            if (positions[i] >= lanes[i].stop || held[i].out >= lanes[i].end)
                goto stopped;
            held[i].window = fl_bits_at(huffman->bytes, positions[i]);
        }
        UNROLLED
        for (int symbol = 0; symbol < SYMBOLS_IN_ROUND; symbol++) {
            UNROLLED
            for (int i = 0; i < FL_MEASURING_LANES; i++)
                measure_symbol(huffman, &held[i], &positions[i]);
        }
    }
stopped:
    UNROLLED
    for (int i = 0; i < FL_MEASURING_LANES; i++) {
        lanes[i].position = positions[i];
        lanes[i].state = held[i].state;
        lanes[i].out = held[i].out;
    }
}

LANE_INLINE uint64_t measure_blocks(const fl_huffman *huffman, fl_lanes *lanes) {
    scalar_lane copies[FL_MEASURING_LANES];
    take_lanes(copies, FL_MEASURING_LANES, lanes);
    measure_lanes(huffman, copies);
    return return_lanes(lanes, huffman, copies, FL_MEASURING_LANES);
}

/* ---- Decoding
 *
 * A window's lowest bit is set when the window is loaded. The window is shifted left as bits are
 * consumed, so its trailing zeros count those bits. */

LANE_INLINE uint32_t bits_taken(uint64_t window) { return (uint32_t)__builtin_ctzll(window); }

/* Decodes a symbol that is not quick, and moves the lane's position past it. In the result, `bias`
 * holds the coefficient's value. */
__attribute__((noinline)) static fl_symbol decode_slowly(const fl_huffman *huffman, size_t state,
                                                         uint64_t window, scalar_lane *lane) {
    lane->position += bits_taken(window);
    window = fl_bits_at(huffman->bytes, lane->position);
    fl_symbol symbol = fl_find_symbol(huffman, huffman->states[state].table, window);
    if (symbol.bits == 0)
        symbol = unknown_symbol;
    symbol.bias = fl_symbol_value(symbol, window);
    lane->position += symbol.bits;
    return symbol;
}

LANE_INLINE void decode_symbol(const fl_huffman *huffman, registers *lane, scalar_lane *whole) {
    fl_symbol quick = look_up(huffman, lane);
    uint32_t bits = quick.bits;
    size_t advance = quick.advance;
    uint16_t value;
    if (__builtin_expect(bits < FL_SLOW, 1)) {
        value = (uint16_t)((lane->window >> (-bits & 63)) + quick.bias);
        lane->window <<= bits;
    } else {
        fl_symbol symbol = decode_slowly(huffman, lane->state, lane->window, whole);
        value = symbol.bias;
        advance = symbol.advance;
        lane->window = fl_bits_at(huffman->bytes, whole->position) | 1;
    }
    lane->state = huffman->states[lane->state].next + advance;
    ((uint16_t *)lane->out)[huffman->states[lane->state].place] = value;
    lane->out += huffman->states[lane->state].step;
}

LANE_INLINE void decode_lanes(const fl_huffman *restrict huffman, scalar_lane lanes[restrict]) {
    registers held[FL_DECODING_LANES];
    UNROLLED
    for (int i = 0; i < FL_DECODING_LANES; i++)
        held[i] = (registers){1, lanes[i].state, lanes[i].out};
    for (;;) {
        UNROLLED
        for (int i = 0; i < FL_DECODING_LANES; i++) {
            uint32_t position = lanes[i].position + bits_taken(held[i].window);
            if (position >= lanes[i].stop || held[i].out >= lanes[i].end)
                goto stopped;
            lanes[i].position = position;
            held[i].window = fl_bits_at(huffman->bytes, position) | 1;
        }
        UNROLLED
        for (int symbol = 0; symbol < SYMBOLS_IN_ROUND; symbol++) {
            UNROLLED
            for (int i = 0; i < FL_DECODING_LANES; i++)
                decode_symbol(huffman, &held[i], &lanes[i]);
        }
    }
stopped:
    UNROLLED
    for (int i = 0; i < FL_DECODING_LANES; i++) {
        lanes[i].position += bits_taken(held[i].window);
        lanes[i].state = held[i].state;
        lanes[i].out = held[i].out;
    }
}

LANE_INLINE uint64_t decode_blocks(const fl_huffman *huffman, fl_lanes *lanes) {
    scalar_lane copies[FL_DECODING_LANES];
    take_lanes(copies, FL_DECODING_LANES, lanes);
    decode_lanes(huffman, copies);
    return return_lanes(lanes, huffman, copies, FL_DECODING_LANES);
}

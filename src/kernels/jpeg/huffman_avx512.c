/* The kernels measure_blocks and decode_blocks for AVX-512. Each of 32 lanes is a 16-bit element of
 * a vector, and each step decodes one symbol in every lane.
 *
 * A step reads no memory. It finds a code's length by comparing the data with the limits of the
 * canonical code, and looks the symbol up with permutes, so a long code costs no more than a short
 * one. A round loads 64 bits of data for each lane and then takes a fixed number of steps. A lane
 * that runs out of those bits, or reaches its end, sits out the rest of the round. */
#include <immintrin.h>

#include "kernels/jpeg/jpeg.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")

enum {
    STEPS_IN_ROUND = FL_OVERRUN_MEASURED, /* Each step may end a block. */
    FEWEST_LANES = 12, /* With fewer busy lanes than this, the scalar kernel is faster. */
    WINDOW_WORDS = 4,
    BLOCK_SHIFT = 7, /* A state holds its block above this many bits. */
};
_Static_assert(1 << BLOCK_SHIFT == FL_STATES_IN_BLOCK, "a state's block is found by a shift");

typedef __m512i words; /* A 16-bit number for each lane. */

INLINE __m512i load(const void *at) { return _mm512_loadu_si512(at); }
INLINE words repeat(int value) { return _mm512_set1_epi16((int16_t)value); }
INLINE words look_up(words table, words index) { return _mm512_permutexvar_epi16(index, table); }

INLINE words look_up_in_64(const uint16_t table[64], words index) {
    return _mm512_permutex2var_epi16(load(table), index, load(table + 32));
}

/* Returns the first or second 16 lanes as 32-bit numbers. */
INLINE __m512i widen(words values, size_t half) {
    return _mm512_cvtepu16_epi32(half ? _mm512_extracti64x4_epi64(values, 1)
                                      : _mm512_castsi512_si256(values));
}

/* Narrows a 32-bit number for each lane, saturating. */
INLINE words narrow(const __m512i halves[2]) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvtusepi32_epi16(halves[0])),
                              _mm512_cvtusepi32_epi16(halves[1]), 1);
}

INLINE words count_up(void) {
    return _mm512_set_epi16(31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14,
                            13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
}

/* ---- Finding symbols
 *
 * A code's length is found in two searches, each of which picks one of four ranges. The first picks
 * a quarter of the 16 lengths, and the second picks a length in that quarter. */

typedef struct tables {
    const fl_compact_codes *codes;
    /* The limits between the four ranges of each search, inverted. Both are indexed by 4 * table +
     * quarter, and the first search starts from quarter 0. */
    words between_quarters[3], between_lengths[3];
    /* These are indexed by the block of the MCU. The tables' numbers are multiplied by 4. */
    words dc, ac, next_dc, next_state;
} tables;

INLINE words load_for_blocks(const uint16_t values[FL_MOST_BLOCKS_IN_UNIT]) {
    return _mm512_maskz_loadu_epi16((1 << FL_MOST_BLOCKS_IN_UNIT) - 1, values);
}

INLINE tables load_tables(const fl_compact_codes *codes) {
    words following = load_for_blocks(codes->following),
          quarters = _mm512_slli_epi16(count_up(), 2);
    tables self = {.codes = codes,
                   .dc = _mm512_slli_epi16(load_for_blocks(codes->dc_tables), 2),
                   .ac = _mm512_slli_epi16(load_for_blocks(codes->ac_tables), 2),
                   .next_state = _mm512_slli_epi16(following, BLOCK_SHIFT)};
    self.next_dc = look_up(self.dc, following);
    for (int i = 0; i < 3; i++) {
        self.between_quarters[i] =
            ~look_up_in_64(codes->limits, _mm512_add_epi16(quarters, repeat(4 * i + 3)));
        self.between_lengths[i] =
            ~look_up_in_64(codes->limits, _mm512_add_epi16(quarters, repeat(i)));
    }
    return self;
}

/* Returns `sum` plus the number of the three limits at `index` that `data` has reached. The average
 * of a number and an inverted limit has its top bit set if the number has reached the limit. That
 * has a shorter latency than comparing into a mask. */
INLINE words count_limits(words sum, const words inverted_limits[3], words index, words data) {
    words reached[3];
    for (size_t i = 0; i < 3; i++)
        reached[i] =
            _mm512_srli_epi16(_mm512_avg_epu16(data, look_up(inverted_limits[i], index)), 15);
    return _mm512_add_epi16(_mm512_add_epi16(sum, reached[0]),
                            _mm512_add_epi16(reached[1], reached[2]));
}

/* A permute looks up 128 bytes, so the symbols take three. */
INLINE words symbol_at(const uint8_t symbols[FL_COMPACT_SYMBOLS], words index) {
    words parts[3];
    for (size_t i = 0; i < 3; i++)
        parts[i] =
            _mm512_maskz_permutex2var_epi8(UINT64_C(0x5555555555555555), load(symbols + 128 * i),
                                           index, load(symbols + 128 * i + 64));
    words low =
        _mm512_mask_mov_epi16(parts[0], _mm512_test_epi16_mask(index, repeat(128)), parts[1]);
    return _mm512_mask_mov_epi16(low, _mm512_test_epi16_mask(index, repeat(256)), parts[2]);
}

typedef struct code {
    words symbol, spare; /* `spare` is 16 minus the code's length. */
    __mmask32 is_invalid;
} code;

/* Returns the code at the top of `data`. An invalid code has 16 bits and any symbol. */
INLINE code find_code(const tables *tables, words table, words data) {
    const fl_compact_codes *codes = tables->codes;
    words quarter = count_limits(table, tables->between_quarters, table, data);
    words entry =
        count_limits(_mm512_slli_epi16(quarter, 2), tables->between_lengths, quarter, data);
    words spare = _mm512_andnot_si512(entry, repeat(FL_LONGEST_CODE - 1));
    words index =
        _mm512_add_epi16(_mm512_srlv_epi16(data, spare), look_up_in_64(codes->offsets, entry));
    return (code){symbol_at(codes->symbols, index), spare,
                  _mm512_cmpge_epu16_mask(data, look_up_in_64(codes->limits, entry))};
}

/* ---- The window, which holds each lane's next 64 bits as four words, the earliest first */

/* `count` must be under 16. */
INLINE void skip_bits(words window[WINDOW_WORDS], words count) {
    for (size_t i = 0; i + 1 < WINDOW_WORDS; i++)
        window[i] = _mm512_shldv_epi16(window[i], window[i + 1], count);
    window[WINDOW_WORDS - 1] = _mm512_sllv_epi16(window[WINDOW_WORDS - 1], count);
}

/* Skips 16 bits less `spare`, which must be under 16. */
INLINE void skip_code(words window[WINDOW_WORDS], words spare) {
    for (size_t i = 0; i < WINDOW_WORDS; i++)
        window[i] =
            _mm512_shrdv_epi16(i + 1 < WINDOW_WORDS ? window[i + 1] : repeat(0), window[i], spare);
}

/* Loads the eight bytes from the one that holds each wanted lane's position. */
INLINE void load_window(words window[WINDOW_WORDS], const uint8_t *bytes, const uint32_t *positions,
                        __mmask32 wanted) {
    __m512i loaded[4];
    for (size_t i = 0; i < 4; i++) {
        __m256i offsets = _mm256_srli_epi32(_mm256_loadu_si256((const __m256i *)positions + i), 3);
/* Without optimisation, gcc's header passes the mask as a signed char. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
        loaded[i] = _mm512_mask_i32gather_epi64(_mm512_setzero_si512(), (__mmask8)(wanted >> 8 * i),
                                                offsets, bytes, 1);
#pragma GCC diagnostic pop
    }
    /* A lane's first word is its bytes 0 and 1, swapped because the data is big-endian. */
    words first = _mm512_add_epi16(_mm512_mullo_epi16(count_up(), repeat(0x0808)), repeat(0x0001));
    for (int i = 0; i < WINDOW_WORDS; i++) {
        words control = _mm512_add_epi8(first, _mm512_set1_epi8((char)(2 * i)));
        window[i] = _mm512_mask_mov_epi16(_mm512_permutex2var_epi8(loaded[0], control, loaded[1]),
                                          0xffff0000,
                                          _mm512_permutex2var_epi8(loaded[2], control, loaded[3]));
    }
}

/* Returns the coefficient in the first `size` bits of `data`. A first bit of 0 makes it negative.
 */
INLINE words read_value(words data, words size) {
    words sign = _mm512_srai_epi16(~data, 15);
    return _mm512_sub_epi16(_mm512_shldv_epi16(sign, data, size), sign);
}

/* ---- Rounds */

/* How far each lane has got since the round began. */
typedef struct progress {
    words state;
    words bits; /* Counted from the start of the window's first byte. */
} progress;

typedef struct round_state {
    words window[WINDOW_WORDS];
    words table; /* The table for the next symbol, times 4. */
    /* Every lane takes every step, and `at` follows them. `kept` stays behind when a lane is no
     * longer active, which keeps that test out of the chain of look-ups. */
    progress at, kept;
    __mmask32 active;
} round_state;

/* What a step has found in each lane. */
typedef struct step {
    words value, zigzag; /* The coefficient, and its index in zigzag order. */
    __mmask32 ends_block, is_invalid;
} step;

/* Returns a bit for each of the first `count` lanes that is busy and has stopped. */
INLINE uint64_t find_stopped(const fl_lanes *lanes, size_t count) {
    uint64_t stopped = 0;
    for (size_t i = 0; i < count; i += 16)
        stopped |=
            (uint64_t)(_mm512_cmpge_epu32_mask(load(lanes->positions + i), load(lanes->stops + i)) |
                       _mm512_cmpge_epu32_mask(load(lanes->outs + i), load(lanes->ends + i)))
            << i;
    return stopped & lanes->busy;
}

/* Starts a round for the vector of lanes that begins with lane `first`. */
INLINE round_state start_round(const tables *tables, const uint8_t *bytes, const fl_lanes *lanes,
                               size_t first) {
    const uint32_t *positions = lanes->positions + first;
    __m512i seven = _mm512_set1_epi32(7);
    __m512i first_bits[2] = {load(positions) & seven, load(positions + 16) & seven};
    progress at = {.state = load(lanes->states + first), .bits = narrow(first_bits)};
    round_state self = {.at = at, .kept = at, .active = (__mmask32)(lanes->busy >> first)};
    load_window(self.window, bytes, positions, self.active);
    skip_bits(self.window, at.bits);
    words block = _mm512_srli_epi16(at.state, BLOCK_SHIFT);
    __mmask32 is_past_dc = _mm512_test_epi16_mask(at.state, repeat(FL_BLOCK_SIZE - 1));
    self.table =
        _mm512_mask_mov_epi16(look_up(tables->dc, block), is_past_dc, look_up(tables->ac, block));
    return self;
}

INLINE void finish_round(const round_state *self, fl_lanes *lanes, size_t first) {
    _mm512_storeu_si512(lanes->states + first, self->kept.state);
    for (size_t half = 0; half < 2; half++) {
        uint32_t *positions = lanes->positions + first + 16 * half;
        _mm512_storeu_si512(positions, _mm512_add_epi32(load(positions) & _mm512_set1_epi32(~7),
                                                        widen(self->kept.bits, half)));
    }
}

/* Decodes a symbol in each lane. If `checks` is set, an invalid code ends its block. */
INLINE step take_step(const tables *tables, round_state *self, bool checks) {
    code code = find_code(tables, self->table, self->window[0]);
    words end_of_block = repeat(FL_COMPACT_END_OF_BLOCK), last = repeat(FL_BLOCK_SIZE - 1);
    words symbol =
        checks ? _mm512_mask_mov_epi16(code.symbol, code.is_invalid, end_of_block) : code.symbol;
    words size = symbol & repeat(15), zeros = _mm512_srli_epi16(symbol, 4);
    skip_code(self->window, code.spare);
    words value = read_value(self->window[0], size);
    skip_bits(self->window, size);

    progress *at = &self->at;
    words block = _mm512_srli_epi16(at->state, BLOCK_SHIFT),
          reached = _mm512_add_epi16(at->state, zeros);
    __mmask32 goes_on = _mm512_mask_cmplt_epu16_mask(_mm512_cmpneq_epi16_mask(symbol, end_of_block),
                                                     zeros, ~at->state & last);
    self->table =
        _mm512_mask_mov_epi16(look_up(tables->next_dc, block), goes_on, look_up(tables->ac, block));
    at->state =
        _mm512_mask_add_epi16(look_up(tables->next_state, block), goes_on, reached, repeat(1));
    at->bits = _mm512_add_epi16(
        at->bits, _mm512_add_epi16(_mm512_sub_epi16(repeat(FL_LONGEST_CODE), code.spare), size));

    self->active = _mm512_mask_cmple_epu16_mask(self->active, at->bits, repeat(16 * WINDOW_WORDS));
    self->kept = (progress){_mm512_mask_mov_epi16(self->kept.state, self->active, at->state),
                            _mm512_mask_mov_epi16(self->kept.bits, self->active, at->bits)};
    return (step){value, _mm512_mask_mov_epi16(last, goes_on, reached & last),
                  _kandn_mask32(goes_on, self->active), code.is_invalid};
}

static bool suits_vectors(const fl_huffman *huffman, const fl_lanes *lanes) {
    return huffman->compact.fits && __builtin_popcountll(lanes->busy) >= FEWEST_LANES;
}

/* ---- Measuring
 *
 * Few symbols end a block. A round lists those that do, and writes their positions afterwards. An
 * entry of the list has the lane in its high byte. Its low byte has the lane's progress in bits,
 * and a flag. */

enum { HAS_INVALID_CODE = 0x80 };

INLINE void write_block_ends(fl_lanes *lanes, const uint16_t *list, size_t count) {
    uint8_t *output = lanes->output;
    for (size_t i = 0; i < count; i++) {
        size_t lane = list[i] >> 8;
        uint32_t *out = (uint32_t *)(output + lanes->outs[lane]);
        lanes->outs[lane] += sizeof *out;
        *out = lanes->positions[lane] / 8 * 8 + list[i] % HAS_INVALID_CODE;
        if (__builtin_expect(list[i] & HAS_INVALID_CODE, 0))
            out[-1] |= FL_BAD_BLOCK;
    }
}

/* Takes a step, and appends the lanes whose block it ends to the list. Returns the list's new end.
 */
INLINE uint16_t *measure_step(const tables *tables, round_state *round, int first, uint16_t *list) {
    step step = take_step(tables, round, true);
    words entries =
        _mm512_slli_epi16(_mm512_add_epi16(count_up(), repeat(first)), 8) | round->at.bits;
    entries = _mm512_mask_add_epi16(entries, step.is_invalid, entries, repeat(HAS_INVALID_CODE));
    _mm512_storeu_si512(list, _mm512_maskz_compress_epi16(step.ends_block, entries));
    return list + __builtin_popcount(step.ends_block);
}

/* A step mostly waits for its own look-ups, so two vectors take little longer than one. */
INLINE void measure_round(const tables *tables, const uint8_t *bytes, fl_lanes *lanes) {
    round_state low = start_round(tables, bytes, lanes, 0),
                high = start_round(tables, bytes, lanes, FL_VECTOR_LANES);
    uint16_t list[STEPS_IN_ROUND * FL_MOST_LANES], *end = list;
    for (size_t i = 0; i < STEPS_IN_ROUND; i++) {
        end = measure_step(tables, &low, 0, end);
        end = measure_step(tables, &high, FL_VECTOR_LANES, end);
    }
    write_block_ends(lanes, list, (size_t)(end - list));
    finish_round(&low, lanes, 0);
    finish_round(&high, lanes, FL_VECTOR_LANES);
}

uint64_t fl_measure_blocks_avx512(const fl_huffman *huffman, fl_lanes *lanes) {
    if (!suits_vectors(huffman, lanes))
        return fl_measure_blocks_avx2(huffman, lanes);
    tables tables = load_tables(&huffman->compact);
    uint64_t stopped;
    while (!(stopped = find_stopped(lanes, FL_MOST_LANES)))
        measure_round(&tables, huffman->bytes, lanes);
    return stopped;
}

/* ---- Decoding */

/* A coefficient for each lane, and its offset in the output. */
typedef struct results {
    _Alignas(64) uint32_t offsets[FL_VECTOR_LANES];
    int16_t values[FL_VECTOR_LANES];
} results;

/* A scatter instruction cannot write 16 bits. */
INLINE void scatter(uint8_t *output, const results *results) {
    /* This keeps the compiler from taking the numbers out of the vectors one by one. */
    __asm__("" : : "r"(results) : "memory"); // NOLINT(portability-no-assembler)
    UNROLLED
    for (size_t i = 0; i < FL_VECTOR_LANES; i++)
        *(int16_t *)(output + results->offsets[i]) = results->values[i];
}

/* Each step's results are written during the next step, which would otherwise mostly wait. */
INLINE void decode_round(const tables *tables, const uint8_t *bytes, fl_lanes *lanes) {
    round_state round = start_round(tables, bytes, lanes, 0);
    __m512i outs[2] = {load(lanes->outs), load(lanes->outs + 16)},
            spare = _mm512_set1_epi32((int)lanes->spare);
    __m512i rooms[2] = {_mm512_sub_epi32(load(lanes->ends), outs[0]),
                        _mm512_sub_epi32(load(lanes->ends + 16), outs[1])};
    words room = narrow(rooms), written = repeat(0);
    words places = _mm512_add_epi8(load(tables->codes->places), load(tables->codes->places));
    uint8_t *output = lanes->output;
    results results[STEPS_IN_ROUND];
    for (size_t i = 0; i < STEPS_IN_ROUND; i++) {
        round.active = _mm512_mask_cmplt_epu16_mask(round.active, written, room);
        step step = take_step(tables, &round, false);
        /* A word's high byte looks up the first place, which is 0. */
        words offset = _mm512_add_epi16(written, _mm512_permutexvar_epi8(step.zigzag, places));
        written = _mm512_mask_add_epi16(written, step.ends_block, written, repeat(FL_BLOCK_BYTES));
        _mm512_store_si512(results[i].values, step.value);
        for (size_t half = 0; half < 2; half++)
            _mm512_store_si512(results[i].offsets + 16 * half,
                               _mm512_mask_add_epi32(spare, (__mmask16)(round.active >> 16 * half),
                                                     outs[half], widen(offset, half)));
        if (i > 0)
            scatter(output, &results[i - 1]);
    }
    finish_round(&round, lanes, 0);
    for (size_t half = 0; half < 2; half++)
        _mm512_storeu_si512(lanes->outs + 16 * half,
                            _mm512_add_epi32(outs[half], widen(written, half)));
    scatter(output, &results[STEPS_IN_ROUND - 1]);
}

uint64_t fl_decode_blocks_avx512(const fl_huffman *huffman, fl_lanes *lanes) {
    if (!suits_vectors(huffman, lanes))
        return fl_decode_blocks_avx2(huffman, lanes);
    tables tables = load_tables(&huffman->compact);
    uint64_t stopped;
    while (!(stopped = find_stopped(lanes, FL_VECTOR_LANES)))
        decode_round(&tables, huffman->bytes, lanes);
    return stopped;
}

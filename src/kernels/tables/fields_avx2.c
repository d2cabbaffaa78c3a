#include <immintrin.h>
#include <pthread.h>
#include <stdbool.h>

#include "kernels/tables/cells_avx2.h"
#include "kernels/tables/fields.h"

static __m256i load(const void *at) { return _mm256_loadu_si256(at); }
static void store(void *at, __m256i value) { _mm256_storeu_si256(at, value); }

/* ---- Separators */

static uint64_t bits_of(__m256i low, __m256i high) {
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)(uint32_t)_mm256_movemask_epi8(high)
                                                     << 32;
}

static __m256i breaks_in(__m256i bytes) {
    return _mm256_or_si256(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\n')),
                           _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\r')));
}

static void find_separators_avx2(fl_separators *found, const uint8_t *text, size_t size,
                                 uint8_t delimiter) {
    /* Offsets are written a whole group at a time, even if fewer were found, so that a typical
     * 64-byte block takes one iteration. */
    enum { GROUP = 10 };
    __m256i wanted = _mm256_set1_epi8((char)delimiter);
    uint32_t *ends = found->ends, *breaks = found->breaks, count = 0;
    for (uint32_t at = 0; at < size; at += 64) {
        __m256i low = load(text + at), high = load(text + at + 32);
        uint64_t inside =
            size - at < 64 ? _bzhi_u64(UINT64_MAX, (unsigned)(size - at)) : UINT64_MAX;
        uint64_t lines = bits_of(breaks_in(low), breaks_in(high)) & inside;
        uint64_t all =
            (bits_of(_mm256_cmpeq_epi8(low, wanted), _mm256_cmpeq_epi8(high, wanted)) & inside) |
            lines;
        breaks = fl_list_breaks(breaks, count, all, lines);
        uint32_t *out = ends + count;
        count += (uint32_t)_mm_popcnt_u64(all);
        for (; all; out += GROUP) {
#pragma GCC unroll 10
            for (int i = 0; i < GROUP; i++, all = _blsr_u64(all))
                out[i] = at + (uint32_t)_tzcnt_u64(all);
        }
    }
    found->count = *breaks = count;
}

/* ---- One number, of up to 16 bytes */

/* Says how to read the 16 bytes that end a field. There is a layout for each combination of the
 * field's length and the number of bytes after its decimal point. */
typedef struct layout {
    /* A shuffle that right-aligns the digits and drops the point. */
    _Alignas(32) uint8_t digit_places[16];
    uint64_t least; /* A value below this must have a leading zero. */
    uint32_t decimals;
} layout;

enum { WIDTH = FL_LONGEST_SHORT_NUMBER, TOO_LONG = WIDTH + 1 };

static layout layouts[TOO_LONG + 1][WIDTH + 1];
static pthread_once_t layouts_once = PTHREAD_ONCE_INIT;

static layout make_layout(int length, int after_point) {
    bool has_point = after_point < length;
    int decimals = has_point ? after_point : 0, digits = length - has_point;
    layout made = {.least = UINT64_MAX, .decimals = (uint32_t)decimals};
    if (length == TOO_LONG || digits == decimals || (has_point && decimals == 0) ||
        decimals > FL_CELL_MOST_DECIMALS)
        return made;
    for (int i = 0; i < WIDTH; i++)
        made.digit_places[WIDTH - 1 - i] =
            (uint8_t)(i < digits ? WIDTH - 1 - i - (i >= after_point) : 0x80);
    made.least = digits - decimals > 1;
    for (int i = 1; i < digits; i++)
        made.least *= 10;
    return made;
}

static void make_layouts(void) {
    for (int length = 0; length <= TOO_LONG; length++)
        for (int after_point = 0; after_point <= WIDTH; after_point++)
            layouts[length][after_point] = make_layout(length, after_point);
}

static inline fl_cell parse_one(const uint8_t *text, uint32_t start, uint32_t end, uint8_t point) {
    uint32_t negative = text[start] == '-', length = end - start - negative;
    __m128i bytes = _mm_loadu_si128((const __m128i *)(text + end - WIDTH));
    uint32_t found = (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)point)));
    const layout *how = &layouts[length < TOO_LONG ? length : TOO_LONG][_lzcnt_u32(found) - WIDTH];
    __m128i digits = _mm_shuffle_epi8(_mm_sub_epi8(bytes, _mm_set1_epi8('0')),
                                      _mm_load_si128((const __m128i *)how->digit_places));
    uint32_t strays = (uint32_t)_mm_movemask_epi8(_mm_adds_epu8(digits, _mm_set1_epi8(128 - 10)));
    __m128i pairs = _mm_maddubs_epi16(digits, _mm_set1_epi16(1 << 8 | 10));
    __m128i fours = _mm_madd_epi16(pairs, _mm_set1_epi32(1 << 16 | 100));
    __m128i eights =
        _mm_madd_epi16(_mm_packus_epi32(fours, fours), _mm_set1_epi32(1 << 16 | 10000));
    uint64_t halves = (uint64_t)_mm_cvtsi128_si64(eights);
    uint64_t value = (uint32_t)halves * UINT64_C(100000000) + (halves >> 32);
    bool is_short = (strays == 0) & (value >= how->least) &
                    (value - negative < FL_CELL_DIGITS_BOUND - negative);
    fl_cell cell = fl_cell_make(how->decimals, (int32_t)(((uint32_t)value ^ -negative) + negative));
    return is_short ? cell : FL_CELL_TEXT;
}

void fl_parse_chosen_decimals_avx2(fl_cell *cells, const uint8_t *text, const uint32_t *ends,
                                   size_t first, uint64_t chosen, uint8_t point) {
    for (; chosen; chosen = _blsr_u64(chosen)) {
        size_t i = first + _tzcnt_u64(chosen);
        cells[i] = parse_one(text, i > 0 ? ends[i - 1] + 1 : 0, ends[i], point);
    }
}

/* ---- Eight numbers, of up to 8 bytes. Each has a 64-bit lane, with its last byte at the top. */

typedef struct four_numbers {
    __m256i halves; /* The values of the first four digits and of the last four. */
    /* Byte 0 is the first digit. Byte 1 is the number of digits after the point, or 8 if there is
     * no point. Byte 2 is 255 if there is a minus sign. Byte 3 is not 0 if the field has any other
     * character. */
    __m256i facts;
} four_numbers;

static inline __m256i load_two(const uint8_t *first, const uint8_t *second) {
    return _mm256_castsi128_si256(_mm_unpacklo_epi64(_mm_loadl_epi64((const __m128i *)first),
                                                     _mm_loadl_epi64((const __m128i *)second)));
}

/* Reads the fields that end at ends[0], ends[1], ends[4] and ends[5]. `unused` gives the number of
 * bits in each lane that lie before the field. */
static inline four_numbers read_four(const uint8_t *text, const uint32_t *ends, __m256i unused,
                                     __m256i points) {
    const __m256i zero = _mm256_setzero_si256(), all = _mm256_set1_epi8(-1),
                  ones = _mm256_set1_epi8(1);
    const __m256i low_byte = _mm256_set1_epi64x(0xff);
    text -= 8;
    __m256i bytes = _mm256_permute2x128_si256(load_two(text + ends[0], text + ends[1]),
                                              load_two(text + ends[4], text + ends[5]), 0x20);
    bytes = _mm256_xor_si256(bytes, _mm256_set1_epi8('0'));
    __m256i negative =
        _mm256_cmpeq_epi64(_mm256_and_si256(_mm256_srlv_epi64(bytes, unused), low_byte),
                           _mm256_set1_epi64x('-' ^ '0'));
    unused = _mm256_sub_epi64(unused, _mm256_slli_epi64(negative, 3));
    bytes = _mm256_and_si256(bytes, _mm256_sllv_epi64(all, unused));
    __m256i first = _mm256_and_si256(_mm256_srlv_epi64(bytes, unused), low_byte);

    __m256i point = _mm256_and_si256(_mm256_cmpeq_epi8(bytes, points), ones);
    __m256i next = _mm256_slli_epi64(point, 8);
    __m256i moved = _mm256_andnot_si256(_mm256_or_si256(next, _mm256_cmpeq_epi64(point, zero)),
                                        _mm256_add_epi64(next, all));
    __m256i digits = _mm256_blendv_epi8(bytes, _mm256_slli_epi64(bytes, 8), moved);
    __m256i decimals = _mm256_sad_epu8(_mm256_andnot_si256(moved, ones), zero);
    __m256i strays = _mm256_sad_epu8(_mm256_subs_epu8(digits, _mm256_set1_epi8(9)), zero);
    strays = _mm256_min_epu32(strays, low_byte);

    __m256i pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
    __m256i facts =
        _mm256_or_si256(_mm256_or_si256(first, _mm256_slli_epi64(decimals, 8)),
                        _mm256_or_si256(_mm256_and_si256(negative, _mm256_set1_epi64x(0xff0000)),
                                        _mm256_slli_epi64(strays, 24)));
    return (four_numbers){_mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100)), facts};
}

/* Parses eight fields. Returns a mask of the fields that are over 8 bytes, which the caller must
 * parse again. */
static inline unsigned parse_eight(fl_cell *cells, const uint8_t *text, const uint32_t *ends,
                                   __m256i points) {
    const __m256i zero = _mm256_setzero_si256(), one = _mm256_set1_epi32(1),
                  eight = _mm256_set1_epi32(8);
    __m256i lengths = _mm256_sub_epi32(_mm256_sub_epi32(load(ends), load(ends - 1)), one);
    __m256i unused = _mm256_slli_epi32(_mm256_sub_epi32(eight, lengths), 3);
    four_numbers a = read_four(text, ends, _mm256_unpacklo_epi32(unused, zero), points);
    four_numbers b = read_four(text, ends + 2, _mm256_unpackhi_epi32(unused, zero), points);
    __m256i values = _mm256_madd_epi16(_mm256_packus_epi32(a.halves, b.halves),
                                       _mm256_set1_epi32(1 << 16 | 10000));
    __m256i facts = _mm256_castps_si256(_mm256_shuffle_ps(
        _mm256_castsi256_ps(a.facts), _mm256_castsi256_ps(b.facts), _MM_SHUFFLE(2, 0, 2, 0)));

    __m256i negative = _mm256_srai_epi32(_mm256_slli_epi32(facts, 8), 31);
    __m256i after_point = _mm256_and_si256(_mm256_srli_epi32(facts, 8), _mm256_set1_epi32(15));
    __m256i decimals = _mm256_and_si256(after_point, _mm256_set1_epi32(7));
    __m256i whole =
        _mm256_add_epi32(_mm256_sub_epi32(_mm256_add_epi32(lengths, negative), decimals),
                         _mm256_cmpgt_epi32(eight, after_point));
    __m256i is_padded = _mm256_and_si256(_mm256_cmpeq_epi32(_mm256_slli_epi32(facts, 24), zero),
                                         _mm256_cmpgt_epi32(whole, one));
    __m256i is_other = _mm256_or_si256(
        _mm256_or_si256(is_padded, _mm256_cmpgt_epi32(_mm256_srli_epi32(facts, 24), zero)),
        _mm256_or_si256(
            _mm256_or_si256(_mm256_cmpgt_epi32(one, whole), _mm256_cmpeq_epi32(after_point, zero)),
            _mm256_and_si256(negative, _mm256_cmpeq_epi32(values, zero))));
    values = _mm256_sub_epi32(_mm256_xor_si256(values, negative), negative);
    __m256i made = _mm256_or_si256(_mm256_slli_epi32(values, FL_CELL_TAG_BITS), decimals);
    store(cells, _mm256_blendv_epi8(made, _mm256_set1_epi32(FL_CELL_TEXT), is_other));
    return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(unused));
}

static void parse_decimals_avx2(fl_cell *cells, const uint8_t *text, const uint32_t *ends,
                                size_t count, uint8_t point) {
    __m256i points = _mm256_set1_epi8((char)(point ^ '0'));
    size_t done = count > 0;
    fl_parse_chosen_decimals_avx2(cells, text, ends, 0, done, point);
    while (done + 8 <= count) {
        size_t first = done;
        uint64_t longer = 0;
        for (; done + 8 <= count && done < first + 64; done += 8)
            longer |= (uint64_t)parse_eight(cells + done, text, ends + done, points)
                      << (done - first);
        if (longer)
            fl_parse_chosen_decimals_avx2(cells, text, ends, first, longer, point);
    }
    fl_parse_chosen_decimals_avx2(cells, text, ends, done, (1U << (count - done)) - 1, point);
}

/* ---- Cells */

static __m256i tags_of(__m256i cells) {
    return _mm256_and_si256(cells, _mm256_set1_epi32(FL_CELL_TAG_MASK));
}

static uint64_t take_cells_avx2(fl_cell *out, uint32_t *seen, const fl_cell *cells,
                                const uint32_t *limits, size_t count) {
    if (count < 8)
        return fl_field_kernels_plain.take_cells(out, seen, cells, limits, count);
    uint64_t taken = 0;
    for (size_t done = 0; done < count; done += 8) {
        size_t at = done + 8 <= count ? done : count - 8;
        __m256i some = load(cells + at),
                are_taken = _mm256_cmpgt_epi32(load(limits + at), tags_of(some));
        store(out + at, some);
        some = _mm256_and_si256(_mm256_or_si256(some, _mm256_set1_epi32(FL_ANY_CELL)), are_taken);
        store(seen + at, _mm256_or_si256(load(seen + at), some));
        taken |= (uint64_t)_mm256_movemask_ps(_mm256_castsi256_ps(are_taken)) << at;
    }
    return _bzhi_u64(~taken, (unsigned)count);
}

static bool expand_decimals_avx2(double *out, const fl_cell *const *rows, size_t column,
                                 size_t count) {
    __m256i any_long = _mm256_setzero_si256();
    for (; count >= 8; count -= 8, rows += 8, out += 8) {
        __m256i cells = _mm256_setr_epi32(
            (int)rows[0][column], (int)rows[1][column], (int)rows[2][column], (int)rows[3][column],
            (int)rows[4][column], (int)rows[5][column], (int)rows[6][column], (int)rows[7][column]);
        __m256d values[2];
        fl_cells_to_reals_avx2(values, cells);
        _mm256_storeu_pd(out, values[0]);
        _mm256_storeu_pd(out + 4, values[1]);
        any_long = _mm256_or_si256(any_long, fl_long_numbers_avx2(cells));
    }
    return fl_field_kernels_plain.expand_decimals(out, rows, column, count) ||
           !_mm256_testz_si256(any_long, any_long);
}

void fl_field_kernels_add_avx2(fl_field_kernels *kernels) {
    pthread_once(&layouts_once, make_layouts);
    *kernels = (fl_field_kernels){
        .find_separators = find_separators_avx2,
        .parse_decimals = parse_decimals_avx2,
        .take_cells = take_cells_avx2,
        .expand_decimals = expand_decimals_avx2,
    };
}

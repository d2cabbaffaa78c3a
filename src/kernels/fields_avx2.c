#include <immintrin.h>
#include <pthread.h>
#include <stdbool.h>

#include "kernels/fields.h"

static uint64_t separators_in(const uint8_t *text, __m256i delimiter) {
    __m256i bytes = _mm256_loadu_si256((const __m256i *)text);
    __m256i breaks = _mm256_or_si256(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\n')),
                                     _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\r')));
    return (uint32_t)_mm256_movemask_epi8(
        _mm256_or_si256(breaks, _mm256_cmpeq_epi8(bytes, delimiter)));
}

static size_t find_separators_avx2(uint32_t *ends, const uint8_t *text, size_t size,
                                   uint8_t delimiter) {
    /* Places are written in groups, needed or not, so that the usual block takes one turn. */
    enum { GROUP = 12 };
    __m256i wanted = _mm256_set1_epi8((char)delimiter);
    uint32_t *out = ends;
    for (uint32_t at = 0; at < size; at += 64) {
        uint64_t mask = separators_in(text + at, wanted) | separators_in(text + at + 32, wanted)
                                                               << 32;
        if (size - at < 64)
            mask = _bzhi_u64(mask, (unsigned)(size - at));
        uint32_t *next = out + _mm_popcnt_u64(mask);
        for (; mask; out += GROUP) {
#pragma GCC unroll 12
            for (int i = 0; i < GROUP; i++, mask = _blsr_u64(mask))
                out[i] = at + (uint32_t)_tzcnt_u64(mask);
        }
        out = next;
    }
    return (size_t)(out - ends);
}

/* How to read the last 16 bytes of a field, given its length and what follows its point. */
typedef struct layout {
    _Alignas(32) uint8_t digit_places[16]; /* moves the digits to the right, over the point */
    uint64_t least;                        /* a smaller value has a leading zero */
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

static void parse_decimals_avx2(fl_cell *cells, const uint8_t *text, const uint32_t *ends,
                                size_t count, uint8_t point) {
    __m128i points = _mm_set1_epi8((char)point);
    uint32_t start = 0;
    for (size_t i = 0; i < count; start = ends[i++] + 1) {
        uint32_t negative = text[start] == '-', length = ends[i] - start - negative;
        __m128i bytes = _mm_loadu_si128((const __m128i *)(text + ends[i] - WIDTH));
        uint32_t found = (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, points));
        const layout *how =
            &layouts[length < TOO_LONG ? length : TOO_LONG][_lzcnt_u32(found) - WIDTH];
        __m128i digits = _mm_shuffle_epi8(_mm_sub_epi8(bytes, _mm_set1_epi8('0')),
                                          _mm_load_si128((const __m128i *)how->digit_places));
        uint32_t strays =
            (uint32_t)_mm_movemask_epi8(_mm_adds_epu8(digits, _mm_set1_epi8(128 - 10)));
        __m128i pairs = _mm_maddubs_epi16(digits, _mm_set1_epi16(1 << 8 | 10));
        __m128i fours = _mm_madd_epi16(pairs, _mm_set1_epi32(1 << 16 | 100));
        __m128i eights =
            _mm_madd_epi16(_mm_packus_epi32(fours, fours), _mm_set1_epi32(1 << 16 | 10000));
        uint64_t halves = (uint64_t)_mm_cvtsi128_si64(eights);
        uint64_t value = (uint32_t)halves * UINT64_C(100000000) + (halves >> 32);
        bool is_short = (strays == 0) & (value >= how->least) &
                        (value - negative < FL_CELL_DIGITS_BOUND - negative);
        fl_cell cell =
            fl_cell_make(how->decimals, (int32_t)(((uint32_t)value ^ -negative) + negative));
        cells[i] = is_short ? cell : FL_CELL_TEXT;
    }
}

void fl_field_kernels_add_avx2(fl_field_kernels *kernels) {
    pthread_once(&layouts_once, make_layouts);
    *kernels = (fl_field_kernels){find_separators_avx2, parse_decimals_avx2};
}

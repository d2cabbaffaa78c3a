#include <immintrin.h>

#include "kernels/tables/fields.h"

static __m512i each(int value) { return _mm512_set1_epi32(value); }
static __m512i each_byte(int value) { return _mm512_set1_epi8((char)value); }

/* Byte n of the result is n. */
static __m512i byte_numbers(void) {
    return _mm512_set_epi64(0x3f3e3d3c3b3a3938, 0x3736353433323130, 0x2f2e2d2c2b2a2928,
                            0x2726252423222120, 0x1f1e1d1c1b1a1918, 0x1716151413121110,
                            0x0f0e0d0c0b0a0908, 0x0706050403020100);
}

/* ---- Separators */

static void find_separators_avx512(fl_separators *found, const uint8_t *text, size_t size,
                                   uint8_t delimiter) {
    uint32_t *ends = found->ends, *breaks = found->breaks, count = 0;
    for (uint32_t at = 0; at < size; at += 64) {
        __m512i bytes = _mm512_loadu_si512(text + at);
        uint64_t inside =
            size - at < 64 ? _bzhi_u64(UINT64_MAX, (unsigned)(size - at)) : UINT64_MAX;
        uint64_t lines = (_mm512_cmpeq_epi8_mask(bytes, each_byte('\n')) |
                          _mm512_cmpeq_epi8_mask(bytes, each_byte('\r'))) &
                         inside;
        uint64_t all = (_mm512_cmpeq_epi8_mask(bytes, each_byte(delimiter)) & inside) | lines;
        breaks = fl_list_breaks(breaks, count, all, lines);
        __m512i places = _mm512_maskz_compress_epi8(all, byte_numbers());
        uint32_t *out = ends + count;
        count += (uint32_t)_mm_popcnt_u64(all);
        do {
            __m512i sixteen = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(places));
            _mm512_storeu_si512(out, _mm512_add_epi32(sixteen, each((int)at)));
            places = _mm512_alignr_epi32(places, places, 4);
            out += 16;
        } while (out < ends + count);
    }
    found->count = *breaks = count;
}

/* ---- Sixteen numbers, of up to 8 bytes.
 *
 * Eight fields are taken from one window of text, which begins 8 bytes before the first field's
 * end. Each field gets a 64-bit lane, with its last byte at the top. */

enum { WINDOW = 128 };

typedef struct eight_numbers {
    __m512i halves;      /* The values of the first four digits and of the last four. */
    __m512i after_point; /* The bits that follow the point, or 64 if there is no point. */
    __mmask8 negative, has_strays;
} eight_numbers;

/* `places` has each field's end in its window, less 8. `unused` has the number of bits in its lane
 * that lie before the field. Both hold 16 fields, and `half` says which eight to read. */
static inline eight_numbers read_eight(const uint8_t *window, __m512i places, __m512i unused,
                                       int half, __m512i points) {
    const __m512i all = each(-1), numbers = byte_numbers();
    __m512i own_lane = _mm512_add_epi8(
        _mm512_and_si512(_mm512_srli_epi16(numbers, 1), each_byte(0x1c)), each_byte(32 * half));
    __m512i picks = _mm512_add_epi8(_mm512_permutexvar_epi8(own_lane, places),
                                    _mm512_and_si512(numbers, each_byte(7)));
    __m512i bytes = _mm512_xor_si512(_mm512_permutex2var_epi8(_mm512_loadu_si512(window), picks,
                                                              _mm512_loadu_si512(window + 64)),
                                     each_byte('0'));
    unused = _mm512_maskz_permutexvar_epi8(0x0101010101010101, own_lane, unused);
    __m512i first = _mm512_and_si512(_mm512_srlv_epi64(bytes, unused), _mm512_set1_epi64(0xff));
    __mmask8 negative = _mm512_cmpeq_epi64_mask(first, _mm512_set1_epi64('-' ^ '0'));
    unused = _mm512_mask_add_epi64(unused, negative, unused, _mm512_set1_epi64(8));
    bytes = _mm512_and_si512(bytes, _mm512_sllv_epi64(all, unused));

    /* The digits before the point move up by one byte, which closes the gap. */
    __m512i after_point =
        _mm512_lzcnt_epi64(_mm512_movm_epi8(_mm512_cmpeq_epi8_mask(bytes, points)));
    __m512i moved = _mm512_srlv_epi64(all, after_point);
    __m512i digits = _mm512_or_si512(_mm512_and_si512(moved, _mm512_slli_epi64(bytes, 8)),
                                     _mm512_andnot_si512(moved, bytes));
    __m512i strays = _mm512_subs_epu8(digits, each_byte(9));
    __m512i pairs = _mm512_maddubs_epi16(digits, _mm512_set1_epi16(1 << 8 | 10));
    return (eight_numbers){_mm512_madd_epi16(pairs, each(1 << 16 | 100)), after_point, negative,
                           _mm512_test_epi64_mask(strays, strays)};
}

/* Joins the lower halves of the 64-bit lanes of two vectors, or with `upper` their upper halves. */
static inline __m512i halves_of(__m512i a, __m512i b, int upper) {
    __m512i evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    return _mm512_permutex2var_epi32(a, _mm512_add_epi32(evens, each(upper)), b);
}

static inline __m512i make_cells(eight_numbers a, eight_numbers b, __m512i lengths) {
    /* A value with this many digits has a leading zero if it is less than the entry. */
    const __m512i least = _mm512_setr_epi32(0, 0, 10, 100, 1000, 10000, 100000, 1000000, 10000000,
                                            0, 0, 0, 0, 0, 0, 0);
    const __m512i zero = each(0), one = each(1);
    __m512i values =
        _mm512_add_epi32(_mm512_madd_epi16(halves_of(a.halves, b.halves, 0), each(10000)),
                         halves_of(a.halves, b.halves, 1));
    __m512i after_point = _mm512_srli_epi32(halves_of(a.after_point, b.after_point, 0), 3);
    __m512i decimals = _mm512_and_si512(after_point, each(7));
    __mmask16 negative = _mm512_kunpackb(b.negative, a.negative);
    __m512i digits = _mm512_mask_sub_epi32(lengths, negative, lengths, one);
    digits =
        _mm512_mask_sub_epi32(digits, _mm512_cmpeq_epi32_mask(after_point, decimals), digits, one);
    __m512i whole = _mm512_sub_epi32(digits, decimals);
    __m512i bound =
        _mm512_maskz_permutexvar_epi32(_mm512_cmpgt_epi32_mask(whole, one), digits, least);

    __mmask16 is_short = _mm512_knot(_mm512_kunpackb(b.has_strays, a.has_strays));
    is_short = _mm512_mask_cmpgt_epi32_mask(is_short, whole, zero);
    is_short = _mm512_mask_cmpneq_epi32_mask(is_short, after_point, zero);
    /* A negative number must be at least 1, because -0 has no short form. */
    is_short = _mm512_mask_cmpge_epi32_mask(is_short, values,
                                            _mm512_mask_max_epi32(bound, negative, bound, one));
    values = _mm512_mask_sub_epi32(values, negative, zero, values);
    return _mm512_mask_or_epi32(each(FL_CELL_TEXT), is_short,
                                _mm512_slli_epi32(values, FL_CELL_TAG_BITS), decimals);
}

/* Parses sixteen fields. Returns a mask of those that are over 8 bytes or lie beyond their window,
 * which the caller must parse again. */
static inline __attribute__((always_inline)) unsigned
parse_sixteen(fl_cell *cells, const uint8_t *text, const uint32_t *ends, __m512i points) {
    __m512i own_ends = _mm512_loadu_si512(ends);
    __m512i lengths =
        _mm512_sub_epi32(_mm512_sub_epi32(own_ends, _mm512_loadu_si512(ends - 1)), each(1));
    __m512i places = _mm512_sub_epi32(
        own_ends, _mm512_mask_set1_epi32(each((int)ends[0]), 0xff00, (int)ends[8]));
    __m512i unused = _mm512_slli_epi32(_mm512_sub_epi32(each(8), lengths), 3);
    _mm512_storeu_si512(cells, make_cells(read_eight(text + ends[0] - 8, places, unused, 0, points),
                                          read_eight(text + ends[8] - 8, places, unused, 1, points),
                                          lengths));
    return _mm512_cmpgt_epi32_mask(lengths, each(8)) |
           _mm512_cmpgt_epi32_mask(places, each(WINDOW - 8));
}

static void parse_decimals_avx512(fl_cell *cells, const uint8_t *text, const uint32_t *ends,
                                  size_t count, uint8_t point) {
    __m512i points = each_byte(point ^ '0');
    size_t done = count > 0;
    fl_parse_chosen_decimals_avx2(cells, text, ends, 0, done, point);
    while (done + 16 <= count) {
        size_t first = done;
        uint64_t left = 0;
        for (; done + 16 <= count && done < first + 64; done += 16)
            left |= (uint64_t)parse_sixteen(cells + done, text, ends + done, points)
                    << (done - first);
        if (left)
            fl_parse_chosen_decimals_avx2(cells, text, ends, first, left, point);
    }
    fl_parse_chosen_decimals_avx2(cells, text, ends, done, (1U << (count - done)) - 1, point);
}

void fl_field_kernels_add_avx512(fl_field_kernels *kernels) {
    kernels->find_separators = find_separators_avx512;
    kernels->parse_decimals = parse_decimals_avx512;
}

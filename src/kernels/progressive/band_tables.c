/* Gives meaning to the Huffman codes of a progressive scan, and builds its tables. */
#include "kernels/progressive/progressive.h"

/* What a code stands for. `size` is the length of the number that follows the code. */
typedef struct meaning {
    uint32_t code;
    int length, size, zeros;
    bool ends_band;
} meaning;

static meaning meaning_of(const fl_long_codes *codes, uint32_t code, int length) {
    int symbol = codes->symbols[(int32_t)code + codes->offset[length]];
    int size = symbol & 15, zeros = symbol >> 4;
    bool ends_band = !codes->is_dc && size == 0 && zeros != FL_LONGEST_SKIP;
    return (meaning){code, length, ends_band ? zeros : size, zeros, ends_band};
}

/* Only the number's first bit, which is its sign, affects the entry. */
static fl_band_symbol first_symbol(const fl_band *band, meaning is, uint32_t number) {
    uint32_t largest = (1U << is.size) - 1, code = is.code << is.size;
    uint8_t bits = (uint8_t)(is.length + is.size);
    if (is.ends_band)
        return (fl_band_symbol){bits, FL_END_OF_ZEROS, .bias = (uint16_t)(largest - code),
                                .step = sizeof(fl_band_block)};
    return (fl_band_symbol){bits, (uint8_t)is.zeros,
                            .bias = (uint16_t)((number > largest / 2 ? 0 : -largest) - code),
                            .scale = (uint16_t)(1 << band->shift)};
}

static fl_band_symbol refining_symbol(const fl_band *band, meaning is, uint32_t number) {
    uint8_t bits = (uint8_t)(is.length + is.size);
    if (is.ends_band)
        return (fl_band_symbol){bits, FL_END_OF_ZEROS,
                                .run = (uint16_t)((1U << is.size) + number - 1)};
    if (is.size > 1)
        return (fl_band_symbol){0};
    int value = (number ? 1 : -1) * (is.size << band->shift);
    return (fl_band_symbol){bits, (uint8_t)is.zeros, .keep = UINT16_MAX, .value = (uint16_t)value};
}

static fl_band_symbol make_symbol(const fl_band *band, meaning is, uint32_t number) {
    return band->refines ? refining_symbol(band, is, number) : first_symbol(band, is, number);
}

fl_band_symbol fl_band_find_symbol(const fl_band *band, uint64_t window) {
    /* The length is found by counting, because a search would end in an unpredictable branch. */
    int length = 1;
    for (int i = 1; i <= 16; i++)
        length += (int32_t)(window >> (64 - i)) >= band->codes.end[i];
    if (length > 16)
        return (fl_band_symbol){0};
    meaning is = meaning_of(&band->codes, (uint32_t)(window >> (64 - length)), length);
    return make_symbol(band, is, (uint32_t)(window << length >> 1 >> (63 - is.size)));
}

static fl_band_symbol *repeat(fl_band_symbol *out, fl_band_symbol symbol, size_t count) {
    uint64_t whole;
    memcpy(&whole, &symbol, sizeof whole);
    for (size_t i = 0; i < count; i++)
        memcpy(out + i, &whole, sizeof whole);
    return out + count;
}

/* Writes the entries that begin with one code, and returns the end of those entries. */
static fl_band_symbol *fill_code(const fl_band *band, meaning is, fl_band_symbol *out) {
    int spare = FL_BAND_LOOKUP_BITS - is.length;
    int needed = band->refines ? is.size : is.size > 0 && !is.ends_band;
    if (needed > spare || is.length + is.size > FL_LONGEST_QUICK_FIRST)
        return repeat(out, (fl_band_symbol){FL_SLOW}, (size_t)1 << spare);
    for (uint32_t top = 0; top < 1U << needed; top++) {
        fl_band_symbol symbol = make_symbol(band, is, top << (is.size - needed));
        symbol.bits |= symbol.bits == 0 || (band->refines && symbol.run > 0) ? FL_SLOW : 0;
        out = repeat(out, symbol, (size_t)1 << (spare - needed));
    }
    return out;
}

static void fill_states(fl_band *band) {
    uint32_t start = band->refines ? 0 : band->first;
    for (uint32_t state = 0; state < FL_BAND_STATES; state++) {
        uint32_t place = start + state;
        bool has_ended = place >= band->last,
             is_bad = place > band->last && state < FL_END_OF_ZEROS;
        band->places[state] = (uint8_t)(has_ended ? band->last : place);
        band->steps[state] = is_bad ? FL_BAD_STEP : has_ended ? sizeof(fl_band_block) : 0;
        band->next[state] = has_ended ? 0 : band->refines ? UINT32_MAX : state + 1;
    }
}

void fl_band_fill_tables(fl_band *band) {
    fill_states(band);
    fl_band_symbol *next = band->symbols;
    uint32_t code = 0;
    for (int length = 1; length <= FL_BAND_LOOKUP_BITS; length++, code *= 2)
        for (; (int32_t)code < band->codes.end[length]; code++)
            next = fill_code(band, meaning_of(&band->codes, code, length), next);
    repeat(next, (fl_band_symbol){FL_SLOW},
           (size_t)(band->symbols + (1 << FL_BAND_LOOKUP_BITS) - next));
}

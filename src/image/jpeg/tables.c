/* Builds the look-up tables and the state table that drive the Huffman kernels. Most photographs
 * have their own optimised Huffman codes, so the tables are built for each image. */
#include "image/jpeg/scan.h"

enum {
    TABLE_SIZE = 1 << FL_LOOKUP_BITS,
    FIRST_PAIRS = 2 * FL_MOST_COMPONENTS * TABLE_SIZE,
    /* Two symbols are paired only where the first cannot end the block. */
    LONGEST_FIRST_ADVANCE = 4,
};

static const uint8_t natural_order[FL_BLOCK_SIZE] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

int fl_jpeg_place(const fl_scan_layout *layout, int zigzag) {
    int place = natural_order[zigzag];
    return layout->transposes ? place % 8 * 8 + place / 8 : place;
}

bool fl_jpeg_count_codes(fl_long_codes *codes, fl_huffman_code code, bool is_dc) {
    *codes = (fl_long_codes){.symbols = code.symbols, .is_dc = is_dc};
    if (!code.symbols)
        return false;
    int32_t next = 0, symbols = 0;
    for (int length = 1; length <= 16; length++) {
        int count = code.counts[length - 1];
        codes->offset[length] = symbols - next;
        codes->end[length] = next += count;
        codes->limit[length] = (uint32_t)next << (FL_LONGEST_CODE - length);
        symbols += count;
        if (next >= 1 << length || symbols > 256)
            return false;
        next *= 2;
    }
    for (int i = 0; codes->is_dc && i < symbols; i++)
        if (code.symbols[i] > 15)
            return false;
    return true;
}

static void fill_table(fl_symbol *table, const fl_long_codes *codes, const uint8_t *counts) {
    fl_symbol *next = table;
    for (int length = 1; length < FL_LOOKUP_BITS; length++) {
        size_t copies = (size_t)1 << (FL_LOOKUP_BITS - 1 - length);
        int32_t first = codes->end[length] - counts[length - 1];
        for (int i = 0; i < 2 * counts[length - 1]; i++, next += copies) {
            fl_symbol symbol = fl_make_symbol(codes, (uint32_t)(first + i / 2), length, i % 2);
            symbol.bits |= symbol.bits > FL_LONGEST_QUICK_SYMBOL ? FL_SLOW : 0;
            uint32_t whole;
            memcpy(&whole, &symbol, sizeof whole);
            for (size_t copy = 0; copy < copies; copy++)
                memcpy(next + copy, &whole, sizeof whole);
        }
    }
    while (next < table + TABLE_SIZE)
        *next++ = (fl_symbol){FL_SLOW};
}

/* Sets `*out` to the start of the look-up table for `code`, and builds that table unless another
 * component shares it. `*count` is the number of tables built so far. Returns false if the code is
 * missing or invalid. */
static bool find_table(fl_huffman *huffman, size_t *count, fl_huffman_code code, bool is_dc,
                       uint32_t *out) {
    size_t index = 0;
    while (index < *count && huffman->codes[index].symbols != code.symbols)
        index++;
    *out = (uint32_t)index * TABLE_SIZE;
    if (index < *count)
        return true;
    fl_long_codes *codes = &huffman->codes[(*count)++];
    if (!fl_jpeg_count_codes(codes, code, is_dc))
        return false;
    fill_table(huffman->symbols + *out, codes, code.counts);
    return true;
}

/* Returns false if the first `count` tables do not fit. */
static bool compact_tables(fl_compact_codes *out, const fl_long_codes *tables, size_t count) {
    if (count > FL_COMPACT_TABLES)
        return false;
    int32_t used = 0;
    for (size_t table = 0, at = 0; table < count; table++) {
        const fl_long_codes *codes = &tables[table];
        int32_t symbols = codes->end[FL_LONGEST_CODE] + codes->offset[FL_LONGEST_CODE];
        if (used + symbols > FL_COMPACT_SYMBOLS)
            return false;
        for (int length = 1; length <= FL_LONGEST_CODE; length++, at++) {
            out->limits[at] = (uint16_t)codes->limit[length];
            out->offsets[at] = (uint16_t)(codes->offset[length] + used);
        }
        for (int32_t i = 0; i < symbols; i++)
            out->symbols[used++] = fl_ends_block(codes, codes->symbols[i]) ? FL_COMPACT_END_OF_BLOCK
                                                                           : codes->symbols[i];
    }
    return true;
}

static void make_compact_codes(const fl_jpeg_scan *scan, size_t table_count) {
    const fl_scan_layout *layout = &scan->layout;
    fl_compact_codes *out = &scan->huffman->compact;
    *out = (fl_compact_codes){0};
    out->fits = compact_tables(out, scan->huffman->codes, table_count);
    for (int i = 0; i < FL_BLOCK_SIZE; i++)
        out->places[i] = (uint8_t)fl_jpeg_place(layout, i);
    for (int block = 0; block < layout->blocks_in_unit; block++) {
        out->dc_tables[block] = (uint16_t)(scan->dc_tables[layout->components[block]] / TABLE_SIZE);
        out->ac_tables[block] = (uint16_t)(scan->ac_tables[layout->components[block]] / TABLE_SIZE);
        out->following[block] = (uint16_t)((block + 1) % layout->blocks_in_unit);
    }
}

bool fl_jpeg_build_tables(fl_jpeg_scan *scan) {
    const fl_scan_layout *layout = &scan->layout;
    size_t count = 0;
    for (const int *at = layout->components; at < layout->components + layout->blocks_in_unit; at++)
        if (!find_table(scan->huffman, &count, layout->dc[*at], true, &scan->dc_tables[*at]) ||
            !find_table(scan->huffman, &count, layout->ac[*at], false, &scan->ac_tables[*at]))
            return false;
    make_compact_codes(scan, count);
    return true;
}

/* Fills the state table. A state is a block of the MCU together with the number of its coefficients
 * that are done. A run of zeros that goes past the last coefficient lands on it, as in libjpeg. An
 * end-of-block symbol writes 0 to the last coefficient. */
static void lay_states(const fl_jpeg_scan *scan, const uint32_t early_tables[], uint8_t step) {
    const fl_scan_layout *layout = &scan->layout;
    for (int block = 0; block < layout->blocks_in_unit; block++) {
        int first = block * FL_STATES_IN_BLOCK, following = (block + 1) % layout->blocks_in_unit;
        fl_scan_state *states = scan->huffman->states + first;
        states[0] = (fl_scan_state){.table = scan->dc_tables[layout->components[block]],
                                    .next = (uint16_t)first};
        for (int done = 1; done < FL_BLOCK_SIZE; done++) {
            bool is_early = done + LONGEST_FIRST_ADVANCE < FL_BLOCK_SIZE;
            uint32_t table = (is_early ? early_tables : scan->ac_tables)[layout->components[block]];
            uint8_t place = scan->huffman->compact.places[done - 1];
            states[done] =
                (fl_scan_state){.table = table, .next = (uint16_t)(first + done), .place = place};
        }
        fl_scan_state end = {.table = scan->dc_tables[layout->components[following]],
                             .next = (uint16_t)(following * FL_STATES_IN_BLOCK),
                             .place = FL_BLOCK_SIZE - 1,
                             .step = step};
        for (int done = FL_BLOCK_SIZE; done < FL_STATES_IN_BLOCK; done++)
            states[done] = end;
    }
}

void fl_jpeg_prepare_decoding(const fl_jpeg_scan *scan) {
    lay_states(scan, scan->ac_tables, FL_BLOCK_BYTES);
}

/* Builds a table whose entries cover two symbols at once, which is possible because measuring needs
 * no values. The look-up bits must hold all of the first symbol and the code of the second. Codes
 * are in order of length, so the second symbols that fit come first. */
static void pair_up(fl_symbol *pairs, const fl_symbol *singles, const fl_long_codes *codes) {
    memcpy(pairs, singles, TABLE_SIZE * sizeof *pairs);
    for (size_t start = 0, span; start < TABLE_SIZE; start += span) {
        fl_symbol first = singles[start];
        int rest = FL_LOOKUP_BITS - first.bits;
        span = rest > 0 ? (size_t)1 << rest : 1;
        if (rest <= 0 || first.advance > LONGEST_FIRST_ADVANCE)
            continue;
        for (int32_t i = 0; i < codes->end[rest]; i++) {
            fl_symbol second = singles[i << first.bits];
            int advance = second.advance == FL_END_OF_BLOCK ? FL_END_OF_BLOCK
                                                            : first.advance + second.advance;
            if (first.bits + second.bits <= FL_LONGEST_QUICK_SYMBOL)
                pairs[start + (size_t)i] =
                    (fl_symbol){(uint8_t)(first.bits + second.bits), (uint8_t)advance};
        }
    }
}

void fl_jpeg_prepare_measuring(const fl_jpeg_scan *scan) {
    fl_huffman *huffman = scan->huffman;
    uint32_t pairs[FL_MOST_COMPONENTS];
    for (int i = 0; i <= scan->layout.components[scan->layout.blocks_in_unit - 1]; i++) {
        uint32_t singles = scan->ac_tables[i];
        bool is_shared = i > 0 && singles == scan->ac_tables[i - 1];
        pairs[i] = is_shared ? pairs[i - 1] : FIRST_PAIRS + (uint32_t)i * TABLE_SIZE;
        if (is_shared)
            continue;
        const fl_long_codes *codes = &huffman->codes[singles / TABLE_SIZE];
        huffman->codes[pairs[i] / TABLE_SIZE] = *codes;
        pair_up(huffman->symbols + pairs[i], huffman->symbols + singles, codes);
    }
    lay_states(scan, pairs, sizeof(uint32_t));
}

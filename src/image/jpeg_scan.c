#include "image/jpeg_scan.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum {
    LOOKUP_BITS = 11,
    LAST_COEFFICIENT = 63,
    END_OF_BLOCK = 64, /* as an advance */
    FIRST_RESTART = 0xd0,
    /* The end of the data is checked for after each unit, so one may run this far past it. */
    OVERRUN = FL_MOST_BLOCKS_IN_UNIT * 64 * 4 + 16,
};

/* What to do on meeting a code. The code and the value's bits, read as one number, plus the bias,
 * are the value; so an entry stands for a code and the value's first bit, which is its sign. */
typedef union entry {
    struct {
        uint8_t bits; /* of code and value; 0 if the code is too long for the table */
        uint8_t advance;
        uint16_t bias;
    };
    uint32_t whole;
} entry;

typedef struct table {
    entry entries[1 << LOOKUP_BITS];
    fl_huffman_code code;
    bool is_dc;
    /* By length: the first code that is too large, and what to add to a code to find its symbol. */
    int32_t end[17], offset[17];
} table;

/* The next bits are the top `count` of `window`. Only the low six bits of `count` mean anything. */
typedef struct bit_reader {
    uint64_t window;
    uint32_t count;
    const uint8_t *next;
} bit_reader;

struct fl_jpeg_scan {
    fl_scan_layout layout; /* `data` moves on to each marker in turn */
    bit_reader reader;
    uint8_t *bytes, *end; /* up to that marker, without stuffing */
    int64_t column, units_to_restart, restarts;
    bool met_bad_code;
    uint16_t dc_values[FL_MOST_COMPONENTS];
    const table *dc[FL_MOST_COMPONENTS], *ac[FL_MOST_COMPONENTS];
    int table_count;
    table tables[2 * FL_MOST_COMPONENTS];
};

/* Advances past the last coefficient land on it, as libjpeg's do; an end of block writes 0 there.
 */
#define SIXTEEN(n) n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n
static const uint8_t natural_order[128] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17,          24,          32,          25,         18, 11,
    4,  5,  12, 19, 26, 33, 40, 48, 41,          34,          27,          20,         13, 6,
    7,  14, 21, 28, 35, 42, 49, 56, 57,          50,          43,          36,         29, 22,
    15, 23, 30, 37, 44, 51, 58, 59, 52,          45,          38,          31,         39, 46,
    53, 60, 61, 54, 47, 55, 62, 63, SIXTEEN(63), SIXTEEN(63), SIXTEEN(63), SIXTEEN(63)};

static entry make_entry(const table *self, uint32_t code, int length, bool positive) {
    int symbol = self->code.symbols[(int32_t)code + self->offset[length]];
    int size = symbol & 15, zeros = symbol >> 4;
    bool ends_block = !self->is_dc && size == 0 && zeros != 15;
    uint32_t bias = (positive ? 0 : 1 - (1U << size)) - (code << size);
    return (entry){{(uint8_t)(length + size), ends_block ? END_OF_BLOCK : (uint8_t)(zeros + 1),
                    (uint16_t)bias}};
}

static void build_table(table *self) {
    entry *next = self->entries;
    int32_t code = 0, symbols = 0;
    for (int length = 1; length <= 16; length++) {
        int count = self->code.counts[length - 1];
        self->offset[length] = symbols - code;
        self->end[length] = code + count;
        for (int i = 0; length < LOOKUP_BITS && i < 2 * count; i++) {
            entry made = make_entry(self, (uint32_t)(code + i / 2), length, i % 2);
            for (int copies = 1 << (LOOKUP_BITS - 1 - length); copies > 0; copies--)
                *next++ = made;
        }
        symbols += count;
        code = (code + count) * 2;
    }
    memset(next, 0, (size_t)(self->entries + (1 << LOOKUP_BITS) - next) * sizeof *next);
}

static const table *find_table(fl_jpeg_scan *scan, fl_huffman_code code, bool is_dc) {
    for (const table *built = scan->tables; built < scan->tables + scan->table_count; built++)
        if (built->code.counts == code.counts)
            return built;
    table *fresh = &scan->tables[scan->table_count++];
    fresh->code = code;
    fresh->is_dc = is_dc;
    build_table(fresh);
    return fresh;
}

/* Copies the data up to the next marker. 0xff is stored as 0xff 0, and may be repeated as fill. */
static void start_interval(fl_jpeg_scan *scan) {
    const uint8_t *in = scan->layout.data, *end = in + scan->layout.size;
    uint8_t *out = scan->bytes;
    while (in < end) {
        const uint8_t *mark = memchr(in, 0xff, (size_t)(end - in));
        size_t plain = (size_t)((mark ? mark : end) - in);
        out = (uint8_t *)memcpy(out, in, plain) + plain;
        for (in += plain; in < end && *in == 0xff;)
            in++;
        if (in == end || *in != 0)
            break;
        *out++ = 0xff;
        in++;
    }
    scan->layout.data = in;
    scan->layout.size = (size_t)(end - in);
    scan->end = memset(out, 0, 16);
    scan->reader = (bit_reader){.next = scan->bytes};
    scan->units_to_restart =
        scan->layout.restart_interval > 0 ? scan->layout.restart_interval : INT64_MAX;
    memset(scan->dc_values, 0, sizeof scan->dc_values);
}

static bool restart(fl_jpeg_scan *scan) {
    fl_scan_layout *layout = &scan->layout;
    if (layout->size == 0 || *layout->data != FIRST_RESTART + scan->restarts++ % 8)
        return false;
    layout->data++;
    layout->size--;
    start_interval(scan);
    return true;
}

fl_status fl_jpeg_scan_create(const fl_scan_layout *layout, fl_budget *budget, fl_buffer **out,
                              fl_error *error) {
    FL_TRY(fl_buffer_create(budget, (int64_t)(sizeof(fl_jpeg_scan) + layout->size + OVERRUN), out,
                            error));
    fl_jpeg_scan *scan = memset((*out)->data, 0, offsetof(fl_jpeg_scan, tables));
    scan->layout = *layout;
    scan->bytes = (uint8_t *)(scan + 1);
    for (int block = 0; block < layout->blocks_in_unit; block++) {
        int component = layout->components[block];
        scan->dc[component] = find_table(scan, layout->dc[component], true);
        scan->ac[component] = find_table(scan, layout->ac[component], false);
    }
    start_interval(scan);
    return FL_OK;
}

/* Leaves at least 56 bits, without a branch: enough for two symbols from the table. */
INLINE void refill(bit_reader *reader) {
    uint64_t word;
    memcpy(&word, reader->next, sizeof word);
    reader->window |= __builtin_bswap64(word) >> (reader->count & 63);
    reader->next += (~reader->count & 63) >> 3;
    reader->count |= 56;
}

__attribute__((noinline)) static entry find_long_code(fl_jpeg_scan *scan, const table *self,
                                                      uint64_t window) {
    for (int length = LOOKUP_BITS; length <= 16; length++) {
        uint32_t code = (uint32_t)(window >> (64 - length));
        if ((int32_t)code < self->end[length])
            return make_entry(self, code, length, window >> (63 - length) & 1);
    }
    scan->met_bad_code = true;
    return (entry){{16, END_OF_BLOCK, 0}};
}

/* Returns the advance. */
INLINE uint32_t take_symbol(fl_jpeg_scan *scan, bit_reader *reader, const table *self,
                            uint16_t *value) {
    uint32_t found = self->entries[reader->window >> (64 - LOOKUP_BITS)].whole;
    bool is_long = __builtin_expect(found == 0, 0);
    if (is_long) {
        refill(reader);
        found = find_long_code(scan, self, reader->window).whole;
    }
    *value = (uint16_t)((reader->window >> (-found & 63)) + (found >> 16));
    reader->window <<= found & 63;
    reader->count -= found;
    if (is_long)
        refill(reader);
    return found >> 8 & 0xff;
}

/* `block` is NULL to step over it. */
INLINE void take_block(fl_jpeg_scan *scan, bit_reader *reader, int component, int16_t *block) {
    const table *ac = scan->ac[component];
    uint16_t value;
    refill(reader);
    take_symbol(scan, reader, scan->dc[component], &value);
    scan->dc_values[component] += value;
    if (block)
        block[0] = (int16_t)scan->dc_values[component];
    for (size_t place = 0;;) {
        place += take_symbol(scan, reader, ac, &value);
        if (block)
            block[natural_order[place]] = (int16_t)value;
        if (place >= LAST_COEFFICIENT)
            return;
        refill(reader);
        place += take_symbol(scan, reader, ac, &value);
        if (block)
            block[natural_order[place]] = (int16_t)value;
        if (place >= LAST_COEFFICIENT)
            return;
    }
}

const char *fl_jpeg_scan_next(fl_jpeg_scan *scan, int16_t *const *blocks) {
    const fl_scan_layout *layout = &scan->layout;
    if (scan->units_to_restart == 0 && !restart(scan))
        return "a restart marker is missing";
    scan->units_to_restart--;
    bool wanted =
        blocks && scan->column >= layout->first_wanted && scan->column <= layout->last_wanted;
    scan->column = scan->column + 1 == layout->units_in_row ? 0 : scan->column + 1;

    bit_reader reader = scan->reader;
    for (int i = 0; wanted && i < layout->blocks_in_unit; i++) {
        if (!blocks[i])
            __builtin_unreachable();
        take_block(scan, &reader, layout->components[i], blocks[i]);
    }
    for (int i = 0; !wanted && i < layout->blocks_in_unit; i++)
        take_block(scan, &reader, layout->components[i], NULL);
    scan->reader = reader;

    if ((reader.next - scan->end) * 8 > (reader.count & 63))
        return "its data ends before its last pixel";
    return scan->met_bad_code ? "it holds a code that is not in its tables" : NULL;
}

/* Reads a progressive JPEG's "script", which is the list of its scans, with the Huffman tables and
 * the restart interval that are in force for each. libjpeg has checked the segments before the
 * first scan. After that, only what libjpeg would take without a warning is accepted. */
#include "image/jpeg/progressive/internal.h"
#include "image/jpeg/segments.h"

enum { TABLE_SLOTS = 4, LARGEST_SHIFT = 13, NOT_BEGUN = -1 };

typedef struct reader {
    fl_progression *progression;
    fl_huffman_code tables[2][TABLE_SLOTS]; /* The DC tables, and then the AC tables. */
    int64_t restart_interval;
    /* How many low bits each coefficient of each component still lacks, or NOT_BEGUN. */
    int8_t lacking[FL_MOST_COMPONENTS][FL_BLOCK_SIZE];
} reader;

static bool read_tables(reader *self, fl_bytes in) {
    while (in.size > 0) {
        const uint8_t *head = fl_bytes_take(&in, 17);
        if (!head || head[0] >> 4 > 1 || (head[0] & 15) >= TABLE_SLOTS)
            return false;
        size_t count = 0;
        for (int length = 1; length <= 16; length++)
            count += head[length];
        const uint8_t *symbols = fl_bytes_take(&in, count);
        if (!symbols || count > 256)
            return false;
        self->tables[head[0] >> 4][head[0] & 15] = (fl_huffman_code){head + 1, symbols};
    }
    return true;
}

/* Each component has two bytes: its id, and the slots of its tables. The components must be in the
 * frame's order. Some files repeat an id, which libjpeg resolves by starting its search as here. */
static bool read_components(const reader *self, fl_progressive_scan *scan, const uint8_t *pairs) {
    const fl_scan_layout *layout = &self->progression->layout;
    for (int i = 0; i < scan->component_count; i++, pairs += 2) {
        int found = i, slot = fl_is_dc_scan(scan) ? pairs[1] >> 4 : pairs[1] & 15;
        while (found < layout->component_count && layout->frame[found].id != pairs[0])
            found++;
        if (found == layout->component_count || (i > 0 && found <= scan->components[i - 1]) ||
            slot >= TABLE_SLOTS)
            return false;
        scan->components[i] = found;
        scan->codes[i] = self->tables[!fl_is_dc_scan(scan)][slot];
    }
    return true;
}

/* Returns false unless the scan gives the bits that its coefficients need next. */
static bool note_progress(reader *self, const fl_progressive_scan *scan) {
    for (int i = 0; i < scan->component_count; i++) {
        int8_t *lacking = self->lacking[scan->components[i]];
        for (uint32_t place = scan->first; place <= scan->last; place++) {
            if (lacking[place] != (scan->refines ? scan->shift + 1 : NOT_BEGUN))
                return false;
            lacking[place] = (int8_t)scan->shift;
        }
        if (lacking[0] == NOT_BEGUN)
            return false;
    }
    return true;
}

static void count_units(const reader *self, fl_progressive_scan *scan) {
    const fl_scan_layout *layout = &self->progression->layout;
    const fl_jpeg_component *only = &layout->frame[scan->components[0]];
    bool is_alone = scan->component_count == 1;
    scan->units_across = is_alone ? only->columns : layout->units_across;
    scan->units = scan->units_across * (is_alone ? only->rows : layout->units_down);
    scan->interval = self->restart_interval > 0 ? self->restart_interval : scan->units;
}

static bool read_scan(reader *self, fl_bytes header, fl_bytes data) {
    fl_progression *progression = self->progression;
    int count = header.size > 0 ? header.data[0] : 0;
    if (count < 1 || count > progression->layout.component_count ||
        header.size != 4 + 2 * (size_t)count || progression->scan_count == FL_MOST_SCANS)
        return false;
    const uint8_t *band = header.data + 1 + 2 * count;
    int previous_shift = band[2] >> 4;
    fl_progressive_scan *scan = &progression->scans[progression->scan_count++];
    *scan = (fl_progressive_scan){.stored = data,
                                  .component_count = count,
                                  .first = band[0],
                                  .last = band[1],
                                  .shift = band[2] & 15,
                                  .refines = previous_shift > 0};
    bool has_band = fl_is_dc_scan(scan)
                        ? scan->last == 0
                        : count == 1 && scan->first <= scan->last && scan->last < FL_BLOCK_SIZE;
    if (!has_band || scan->shift > LARGEST_SHIFT ||
        (scan->refines && previous_shift != scan->shift + 1) ||
        !read_components(self, scan, header.data + 1))
        return false;
    count_units(self, scan);
    /* Each restart marker takes two bytes. */
    return fl_interval_count(scan) <= (int64_t)data.size / 2 + 1 && note_progress(self, scan);
}

/* `following` is what lies between the segment and the next marker. */
static bool read_segment(reader *self, const fl_jpeg_segment *segment, fl_bytes following) {
    fl_bytes contents = {segment->data, segment->size};
    bool has_begun = self->progression->scan_count > 0;
    if (segment->marker == FL_JPEG_START_OF_SCAN)
        return read_scan(self, contents, following);
    for (size_t i = 0; has_begun && i < following.size; i++)
        if (following.data[i] != 0xff)
            return false;
    if (segment->marker == FL_JPEG_HUFFMAN_TABLES)
        return fl_load_be16(contents.data - 2) >= 2 && read_tables(self, contents);
    if (segment->marker == FL_JPEG_RESTART_INTERVAL) {
        self->restart_interval = contents.size == 2 ? fl_load_be16(contents.data) : 0;
        return contents.size == 2;
    }
    return !has_begun || segment->marker == FL_JPEG_COMMENT ||
           (segment->marker >= FL_JPEG_FIRST_APPLICATION &&
            segment->marker <= FL_JPEG_LAST_APPLICATION);
}

static bool is_complete(const reader *self) {
    static const int8_t none[sizeof self->lacking];
    size_t components = (size_t)self->progression->layout.component_count;
    return memcmp(self->lacking, none, components * FL_BLOCK_SIZE) == 0;
}

bool fl_progression_read_script(fl_progression *progression) {
    reader self = {.progression = progression};
    memset(self.lacking, NOT_BEGUN, sizeof self.lacking);
    fl_bytes file = progression->layout.file;
    const uint8_t *at = file.data + 2, *end = file.data + file.size;
    for (fl_jpeg_segment segment; fl_jpeg_next_segment(&at, end, &segment);) {
        const uint8_t *next = fl_jpeg_find_marker(at, end);
        if (!next || !read_segment(&self, &segment, (fl_bytes){at, (size_t)(next - at)}))
            return false;
        at = next;
        if (next[1] == FL_JPEG_END_OF_IMAGE) {
            progression->used = (size_t)(next - file.data);
            return is_complete(&self);
        }
    }
    return false;
}

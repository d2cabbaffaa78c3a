#include "dataset/id_list.h"

#include <stdlib.h>
#include <zstd.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "formats/common/compression.h"

void fl_id_list_destroy(fl_id_list *list) {
    if (!list)
        return;
    fl_vector_free(&list->groups);
    fl_vector_free(&list->words);
    free(list);
}

/* ---- Building */

static void begin_group(fl_id_builder *builder, int64_t base) {
    fl_id_group group = {base, (int64_t)FL_VECTOR_COUNT(&builder->words, uint64_t)};
    fl_vector_add(&builder->groups, &group, sizeof group);
}

static void digest_pending(fl_id_builder *builder, int64_t count) {
    if (!builder->digest && !builder->failed) {
        builder->digest = XXH3_createState();
        builder->failed = XXH3_64bits_reset(builder->digest) != XXH_OK;
    }
    if (!builder->failed)
        XXH3_64bits_update(builder->digest, builder->pending, (size_t)count * sizeof(int64_t));
}

static void pack_pending(fl_id_builder *builder, int64_t count) {
    const int64_t *ids = builder->pending;
    int64_t base = ids[0], highest = ids[0];
    for (int64_t i = 1; i < count; i++) {
        base = fl_min(base, ids[i] - i);
        highest = fl_max(highest, ids[i] - i);
    }
    int64_t bits = highest > base ? 64 - __builtin_clzll((uint64_t)(highest - base)) : 0;
    uint64_t words[FL_IDS_IN_GROUP] = {0};
    for (int64_t i = 0; i < count; i++) {
        uint64_t distance = (uint64_t)(ids[i] - i - base);
        int64_t word = i * bits / 64, shift = i * bits % 64;
        words[word] |= distance << shift;
        if (shift + bits > 64)
            words[word + 1] |= distance >> 1 >> (63 - shift);
    }
    begin_group(builder, base);
    fl_vector_add(&builder->words, words, (size_t)bits * sizeof *words);
}

void fl_id_builder_add(fl_id_builder *builder, int64_t id) {
    builder->goes_back |= id < builder->previous;
    builder->stands_still |= id == builder->previous && builder->count > 0;
    builder->previous = builder->pending[builder->count++ % FL_IDS_IN_GROUP] = id;
    if (builder->count % FL_IDS_IN_GROUP == 0) {
        digest_pending(builder, FL_IDS_IN_GROUP);
        pack_pending(builder, FL_IDS_IN_GROUP);
    }
}

fl_status fl_id_builder_finish(fl_id_builder *builder, fl_status status, fl_id_list **out,
                               fl_error *error) {
    int64_t left = builder->count % FL_IDS_IN_GROUP;
    digest_pending(builder, left);
    if (left > 0)
        pack_pending(builder, left);
    begin_group(builder, 0);
    fl_vector_trim(&builder->groups);
    fl_vector_trim(&builder->words);
    bool is_whole = !builder->failed && !builder->groups.failed && !builder->words.failed;
    fl_id_list *list = status == FL_OK && is_whole ? malloc(sizeof *list) : NULL;
    if (list) {
        *list = (fl_id_list){.count = builder->count,
                             .is_sorted = !builder->goes_back,
                             .is_increasing = !builder->goes_back && !builder->stands_still,
                             .digest = XXH3_64bits_digest(builder->digest),
                             .groups = builder->groups,
                             .words = builder->words};
        *out = list;
    } else {
        fl_vector_free(&builder->groups);
        fl_vector_free(&builder->words);
    }
    XXH3_freeState(builder->digest);
    return list || status != FL_OK ? status : FL_OUT_OF_MEMORY(error);
}

/* ---- The serial form */

enum {
    PLAIN_FORM = 1, /* An array of int64. */
    /* For sorted ids: the gaps between them as small numbers, compressed with zstd. */
    GAPS_FORM = 2,
};

static void write_plain(const fl_id_list *list, fl_vector *out) {
    fl_write_number(out, PLAIN_FORM);
    fl_write_number(out, list->count * (int64_t)sizeof(int64_t));
    for (int64_t i = 0; i < list->count; i++)
        fl_write_number(out, fl_id_list_get(list, i));
}

static void write_gaps(const fl_id_list *list, fl_vector *out) {
    fl_vector gaps = {0};
    for (int64_t i = 0, previous = 0; i < list->count; i++) {
        int64_t id = fl_id_list_get(list, i);
        fl_write_small(&gaps, id - previous);
        previous = id;
    }
    size_t room = ZSTD_compressBound(gaps.size);
    void *packed = gaps.failed ? NULL : malloc(room);
    size_t size = packed ? ZSTD_compress(packed, room, gaps.data, gaps.size, 1) : 0;
    out->failed |= !packed || ZSTD_isError(size);
    if (!out->failed) {
        fl_write_number(out, GAPS_FORM);
        fl_write_number(out, (int64_t)gaps.size);
        fl_write_bytes(out, packed, size);
    }
    free(packed);
    fl_vector_free(&gaps);
}

void fl_id_list_write(const fl_id_list *list, fl_vector *out) {
    if (list->is_sorted && list->count > 0)
        write_gaps(list, out);
    else
        write_plain(list, out);
}

static fl_status read_plain(fl_reader *in, int64_t count, int64_t limit, fl_id_builder *builder,
                            fl_error *error) {
    in->failed |= fl_read_count(in) != count * (int64_t)sizeof(int64_t);
    for (int64_t i = 0; i < count && !in->failed; i++)
        fl_id_builder_add(builder, fl_read_bounded(in, 0, limit - 1));
    return fl_reader_check(in, error);
}

static fl_status read_gaps(fl_reader *in, int64_t count, int64_t limit, fl_id_builder *builder,
                           fl_error *error) {
    int64_t size = fl_read_bounded(in, count, FL_HUGE_SIZE);
    fl_bytes packed;
    packed.data = fl_read_bytes(in, &packed.size);
    if (in->failed || limit == 0 || !fl_can_expand(FL_ZSTD, (int64_t)packed.size, size))
        return FL_DAMAGED_DATASET(error);
    uint8_t *bytes = malloc((size_t)size + 1);
    if (!bytes)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_decompress(FL_ZSTD, packed, bytes, (size_t)size, error);
    fl_reader gaps = {.at = bytes, .end = bytes + size, .failed = status != FL_OK};
    for (int64_t i = 0, id = 0; i < count && !gaps.failed; i++) {
        id += fl_read_small(&gaps, limit - 1 - id);
        fl_id_builder_add(builder, id);
    }
    gaps.failed |= gaps.at != gaps.end;
    free(bytes);
    return status == FL_ERROR_MEMORY ? status : fl_reader_check(&gaps, error);
}

fl_status fl_id_list_read(fl_reader *in, int64_t form, int64_t count, int64_t limit,
                          fl_id_list **out, fl_error *error) {
    if (form != PLAIN_FORM && form != GAPS_FORM)
        return FL_DAMAGED_DATASET(error);
    fl_id_builder builder = {0};
    fl_status status = form == PLAIN_FORM ? read_plain(in, count, limit, &builder, error)
                                          : read_gaps(in, count, limit, &builder, error);
    return fl_id_builder_finish(&builder, status, out, error);
}

/* The stored form is a header, the groups' lengths and starts, the rows, and then the sequence and
 * the marks if there are any. */
#include "order/packs/documents.h"

#include <stdlib.h>

#include "base/hash.h"
#include "order/permutation.h"

typedef struct header {
    int64_t count, tokens, groups;
    uint64_t digest;
} header;

/* ---- Writing */

typedef struct group {
    int64_t last_piece, length;
    int64_t code; /* The number that fl_row_shapes gives to rows of this length. */
} group;

static int compare_groups(const void *first, const void *second) {
    const group *a = first, *b = second;
    if (a->last_piece != b->last_piece)
        return a->last_piece < b->last_piece ? -1 : 1;
    return (a->length > b->length) - (a->length < b->length);
}

/* Fills `groups` in sorted order, and returns the totals. */
static header list_groups(const fl_row_shapes *shapes, fl_document_terms terms, group *groups) {
    header totals = {0};
    for (int64_t code = 0; code < shapes->count; code++) {
        int64_t length = *fl_row_shapes_of_code(shapes, code) + terms.added_tokens;
        if (length == 0)
            continue;
        groups[totals.groups++] = (group){length % terms.pack_length, length, code};
        totals.count += shapes->histogram[code];
        totals.tokens += shapes->histogram[code] * length;
    }
    qsort(groups, (size_t)totals.groups, sizeof *groups, compare_groups);
    return totals;
}

/* The arrays of the stored form, while it is being written. */
typedef struct arrays {
    int64_t *lengths, *starts, *marks;
    uint32_t *rows, *sequence;
} arrays;

/* A counting sort. `next_places` has the first place for each code. */
static void place_documents(const fl_row_shapes *shapes, fl_document_terms terms,
                            int64_t *next_places, arrays out) {
    for (int64_t row = 0, number = 0, tokens = 0; row < shapes->rows; row++) {
        int64_t code = fl_row_shapes_code(shapes, row);
        int64_t length = *fl_row_shapes_of_code(shapes, code) + terms.added_tokens;
        if (length == 0)
            continue;
        int64_t place = next_places[code]++;
        out.rows[place] = (uint32_t)row;
        if (!terms.keeps_sequence)
            continue;
        if (number % FL_DOCUMENTS_IN_MARK == 0)
            out.marks[number / FL_DOCUMENTS_IN_MARK] = tokens;
        out.sequence[number++] = (uint32_t)place;
        tokens += length;
    }
}

/* `groups` and `next_places` are scratch space, with an item for each code. */
static fl_status write_all(const fl_row_shapes *shapes, fl_document_terms terms, group *groups,
                           int64_t *next_places, fl_vector *out, fl_error *error) {
    header totals = list_groups(shapes, terms, groups);
    size_t count = (size_t)totals.count, in_sequence = terms.keeps_sequence ? count : 0;
    size_t marks = (size_t)fl_divide_up((int64_t)in_sequence, FL_DOCUMENTS_IN_MARK);
    size_t size = sizeof totals + (2 * (size_t)totals.groups + 1 + marks) * sizeof(int64_t) +
                  (count + in_sequence) * sizeof(uint32_t);
    header *stored = fl_vector_extend(out, size);
    if (!stored)
        return FL_OUT_OF_MEMORY(error);
    arrays parts = {.lengths = (int64_t *)(stored + 1)};
    parts.starts = parts.lengths + totals.groups;
    parts.rows = (uint32_t *)(parts.starts + totals.groups + 1);
    parts.sequence = parts.rows + count;
    parts.marks = (int64_t *)(parts.sequence + count);

    parts.starts[0] = 0;
    for (int64_t i = 0; i < totals.groups; i++) {
        parts.lengths[i] = groups[i].length;
        next_places[groups[i].code] = parts.starts[i];
        parts.starts[i + 1] = parts.starts[i] + shapes->histogram[groups[i].code];
    }
    place_documents(shapes, terms, next_places, parts);
    size_t digested = (size_t)((uint8_t *)parts.sequence - (uint8_t *)parts.lengths);
    totals.digest = fl_hash_bytes(0, parts.lengths, digested);
    *stored = totals;
    return FL_OK;
}

fl_status fl_documents_write(const fl_row_shapes *shapes, fl_document_terms terms, fl_vector *out,
                             fl_error *error) {
    group *groups = calloc((size_t)shapes->count + 1, sizeof *groups);
    int64_t *next_places = calloc((size_t)shapes->count + 1, sizeof *next_places);
    fl_status status = groups && next_places
                           ? write_all(shapes, terms, groups, next_places, out, error)
                           : FL_OUT_OF_MEMORY(error);
    free(groups);
    free(next_places);
    return status;
}

/* ---- Reading */

fl_status fl_documents_open(fl_documents *documents, fl_bytes stored, fl_error *error) {
    header totals;
    memcpy(&totals, stored.data, sizeof totals);
    size_t table_size = (2 * (size_t)totals.groups + 1) * sizeof(int64_t);
    int64_t *table = malloc(table_size);
    if (!table)
        return FL_OUT_OF_MEMORY(error);
    memcpy(table, stored.data + sizeof totals, table_size);
    *documents = (fl_documents){.count = totals.count,
                                .tokens = totals.tokens,
                                .groups = totals.groups,
                                .digest = totals.digest,
                                .group_lengths = table,
                                .group_starts = table + totals.groups,
                                .rows = stored.data + sizeof totals + table_size};
    size_t rows_size = (size_t)totals.count * sizeof(uint32_t);
    if (documents->rows + rows_size < stored.data + stored.size) {
        documents->sequence = documents->rows + rows_size;
        documents->marks = documents->sequence + rows_size;
    }
    return FL_OK;
}

void fl_documents_free(fl_documents *documents) { free(documents->group_lengths); }

static int64_t small_item(const uint8_t *items, int64_t index) {
    uint32_t item;
    memcpy(&item, items + (size_t)index * sizeof item, sizeof item);
    return item;
}

int64_t fl_documents_row(const fl_documents *documents, int64_t place) {
    return small_item(documents->rows, place);
}

int64_t fl_documents_place(const fl_documents *documents, int64_t number) {
    return small_item(documents->sequence, number);
}

int64_t fl_documents_tokens_before_mark(const fl_documents *documents, int64_t mark) {
    int64_t tokens;
    memcpy(&tokens, documents->marks + (size_t)mark * sizeof tokens, sizeof tokens);
    return tokens;
}

int64_t fl_documents_deal(fl_span among, int64_t index, uint64_t deal) {
    if (deal == 0 || among.length == 1)
        return among.start + index;
    fl_permutation shuffled =
        fl_permutation_make(among.length, fl_hash(deal, (uint64_t)among.start));
    return among.start + fl_permute(&shuffled, index);
}

/* Continues an epoch that has lanes (see sequence.h) after the world size has changed. A world span
 * is the part of an epoch that ran at one world size.
 *
 * Each rank reads its own lane from the front. A new world span lays the unread ends of the old
 * lanes end to end, and cuts them evenly into new lanes, so a rank still reads neighbouring rows.
 * In a mix this is done for each source, and the remaining rows get a new schedule, so that every
 * batch keeps its proportions.
 *
 * A mix costs time and memory for each source and each earlier rank. Other datasets need no
 * tables. */
#pragma once

#include "order/sequence.h"

/* During this span, each of `world_size` ranks took `rows` rows. */
typedef struct fl_world_span {
    int64_t world_size, rows;
    /* This many ranks, the first ones, took one row more. That can happen only in the last step of
     * an epoch, so only a phased mix that has been lengthened goes on from such a span. */
    int64_t longer_lanes;
} fl_world_span;

static inline int64_t fl_world_span_rows(fl_world_span span) {
    return span.world_size * span.rows + span.longer_lanes;
}

enum { FL_MAX_WORLD_SPANS = 128 };

/* The spans of one epoch, oldest first. */
typedef struct fl_world_spans {
    int count;
    fl_world_span items[FL_MAX_WORLD_SPANS];
} fl_world_spans;

/* For each world span except the last, the rows of each source of a mix that the span left unread.
 * This is empty unless the dataset is a mix. A zeroed fl_unread_rows is safe to free. */
typedef struct fl_unread_rows {
    int count;
    struct fl_unread_span *items;
    struct fl_streams *streams; /* takes the place of `items` in a phased mix */
} fl_unread_rows;

/* Builds the tables. `unread_rows` must start zeroed, and the caller must free it even on
 * failure. */
FL_CHECKED fl_status fl_unread_rows_init(fl_unread_rows *unread_rows, const fl_sequence *sequence,
                                         const fl_world_spans *world_spans, fl_error *error);
void fl_unread_rows_free(fl_unread_rows *unread_rows);

/* Like fl_sequence_pick, but the positions are those of the last world span. They count only the
 * rows that were unread when that span began, and they are dealt to that span's lanes. */
void fl_world_spans_pick(const fl_world_spans *world_spans, const fl_unread_rows *unread_rows,
                         const fl_sequence *sequence, fl_position_run positions, fl_pick *picks);

/* An epoch of a window or local shuffle that several worlds have worked on.
 *
 * Each rank reads a lane of its own from the front. A new world lays the unread ends of the old
 * lanes end to end and cuts them evenly, so that a rank still reads neighbouring rows. In a mix it
 * does so for each source, and schedules what is left afresh, so that every batch keeps its shares.
 * That takes time and memory for each source and each earlier rank; without a mix it takes none. */
#pragma once

#include "order/sequence.h"

/* Each of `world_size` ranks took `rows` rows. */
typedef struct fl_world_span {
    int64_t world_size, rows;
} fl_world_span;

enum { FL_MAX_WORLD_SPANS = 128 };

typedef struct fl_world_spans {
    int count;
    fl_world_span items[FL_MAX_WORLD_SPANS];
} fl_world_spans;

/* What each world span but the last left unread of each source. A zeroed one can be freed. */
typedef struct fl_unread_rows {
    int count;
    struct fl_unread_span *items;
} fl_unread_rows;

FL_CHECKED fl_status fl_unread_rows_init(fl_unread_rows *unread_rows, const fl_sequence *sequence,
                                         const fl_world_spans *world_spans, fl_error *error);
void fl_unread_rows_free(fl_unread_rows *unread_rows);

/* Like fl_sequence_pick, for positions as the last world span counts them: among the rows that it
 * began with, and in its own lanes. */
void fl_world_spans_pick(const fl_world_spans *world_spans, const fl_unread_rows *unread_rows,
                         const fl_sequence *sequence, fl_position_run positions, fl_pick *picks);

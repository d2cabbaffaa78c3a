/* Continues a phased mix that has lanes after the world size has changed. world_spans.h does the
 * same for other datasets, which have a fixed set of unread rows.
 *
 * In each world span a source has a stream of its own. The stream begins with the rest of the pass
 * that the span before left unfinished, and goes on with whole passes. The unread ends of the old
 * lanes are laid end to end and cut into the new lanes, so a rank still reads neighbouring rows.
 *
 * The streams take memory for each source in each span. */
#pragma once

#include "order/world_spans.h"

typedef struct fl_streams fl_streams;

/* The root of the sequence's tree must be a phased mix, and there must be at least two spans. The
 * sequence and the spans must outlive the streams. */
FL_CHECKED fl_status fl_streams_create(const fl_sequence *sequence,
                                       const fl_world_spans *world_spans, fl_streams **out,
                                       fl_error *error);
void fl_streams_destroy(fl_streams *streams);

/* As fl_world_spans_pick. */
void fl_streams_pick(const fl_streams *streams, fl_position_run positions, fl_pick *picks);
/* Adds to given[i] how many rows source i has given, up to row `rows` of the whole mix. That row
 * must lie in the last span. */
FL_CHECKED fl_status fl_streams_count(const fl_streams *streams, int64_t rows, int64_t *given,
                                      fl_error *error);

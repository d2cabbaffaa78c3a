/* A timetable decides whose turn it is in a phased mix, as a schedule does in other mixes.
 *
 * It deals in turns. A turn is one position of each lane, and all of a turn's positions go to the
 * same source. At every moment a source has therefore given exactly the first positions of its
 * stream, which is its passes laid end to end. No lane can begin a pass before the others have
 * ended the last one. A phase begins with the first turn that starts at or after its first row.
 *
 * A timetable takes memory for each source in each of its phases. It is immutable. */
#pragma once

#include "order/phased/phases.h"
#include "order/schedule.h"

typedef struct fl_timetable fl_timetable;

/* Builds the timetable for some of a mix's rows. Its positions are counted from the first of those
 * rows. `key` decides where in its pattern each phase begins. */
FL_CHECKED fl_status fl_timetable_create(const fl_phases *phases, fl_span rows, int64_t lanes,
                                         uint64_t key, fl_timetable **out, fl_error *error);
void fl_timetable_destroy(fl_timetable *timetable);

/* Splits a run of positions by source. The receiver gets positions in that source's stream. */
void fl_timetable_deal(const fl_timetable *timetable, fl_position_run positions,
                       const fl_receiver *receiver);
/* Adds to given[i] how many of the first `rows` positions come from source i. */
FL_CHECKED fl_status fl_timetable_count(const fl_timetable *timetable, int64_t rows, int64_t *given,
                                        fl_error *error);

/* What the two kinds of mix have in common: one that stops by a rule, and one with phases. */
#pragma once

#include "dataset/dataset.h"

/* Checks one weight for each of `count` datasets, and scales them so that the largest is 1. */
FL_CHECKED fl_status fl_mix_scale_weights(const double *weights, int64_t count, bool allows_zero,
                                          double *out, fl_error *error);

/* Gives each dataset its column FL_TAG_COLUMN. The caller passes the result to
 * fl_mix_release_tagged, even after a failure. */
FL_CHECKED fl_status fl_mix_tag(fl_dataset *const *datasets, size_t count, fl_dataset ***tagged,
                                fl_error *error);
void fl_mix_release_tagged(fl_dataset **tagged, size_t count);

/* Makes a node over tagged datasets, with zeroed `counts`. */
FL_CHECKED fl_status fl_mix_node_create(fl_node_kind kind, fl_dataset *const *datasets,
                                        size_t count, fl_dataset **out, fl_error *error);
/* As fl_node_join, for a mix. */
FL_CHECKED fl_status fl_mix_join(fl_dataset *node, fl_error *error);

/* Like fl_mix and fl_mix_in_phases, for datasets that are tagged already. */
FL_CHECKED fl_status fl_mix_tagged(fl_dataset *const *datasets, const double *weights, size_t count,
                                   fl_stop stop, fl_dataset **out, fl_error *error);
FL_CHECKED fl_status fl_mix_tagged_in_phases(fl_dataset *const *datasets, size_t count,
                                             const fl_phase *phases, size_t phase_count,
                                             int64_t rows, fl_dataset **out, fl_error *error);

/* Writes a phased mix's own data, and makes the mix again from that data and its children. */
void fl_phased_mix_write(const fl_dataset *node, fl_vector *out);
FL_CHECKED fl_status fl_phased_mix_read(fl_reader *in, fl_dataset *const *children, int64_t count,
                                        fl_dataset **out, fl_error *error);

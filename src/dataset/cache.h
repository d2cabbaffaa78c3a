/* What the verbs that keep rows have in common. */
#pragma once

#include "dataset/dataset.h"

/* Warns the thread's cancel scope if keeping the dataset's rows would freeze a random step. `verb`
 * is a name such as "cache()". */
void fl_dataset_warn_of_freezing(const fl_dataset *dataset, const char *verb);

/* The list of source classes. A line here declares a class, and makes it known to fl_dataset_load.
 * If the class has an `open` function, the line also makes it a format of fl_read and of the
 * feedline command.
 *
 * SOURCE(class) is the usual line.
 *
 * SOURCE_THEN(class, function) is for a format whose rows must go through a step before the user
 * sees them. Sources lie below steps in the layers, so a source cannot add the step. Instead,
 * fl_read passes the new dataset to `function`, an fl_source_finisher that a higher layer defines.
 *
 * The command's help shows the formats in this order. Nothing that is saved depends on
 * the order. */
#pragma once

#include "sources/source.h"

// clang-format off
#define FL_SOURCE_LIST(SOURCE, SOURCE_THEN) \
    SOURCE_THEN(fl_images_class, fl_dataset_join_metadata) \
    SOURCE_THEN(fl_videos_class, fl_dataset_decode_clips) \
    SOURCE(fl_parquet_class) \
    SOURCE(fl_csv_class) \
    SOURCE(fl_json_class) \
    SOURCE(fl_text_class) \
    SOURCE(fl_tar_class) \
    SOURCE(fl_tokens_class) \
    SOURCE(fl_files_class) \
    SOURCE_THEN(fl_coco_class, fl_dataset_draw_masks) \
    SOURCE_THEN(fl_yolo_class, fl_dataset_draw_masks) \
    SOURCE(fl_arrays_class) \
    SOURCE(fl_linked_arrow_class) \
    SOURCE(fl_counter_class) \
    SOURCE(fl_flat_map_class) \
    SOURCE(fl_pack_class) \
    SOURCE(fl_memory_class)
// clang-format on

/* Builds the dataset that fl_read returns. `rows` holds the new source, and is borrowed. */
typedef fl_status fl_source_finisher(fl_dataset *rows, fl_dataset **out, fl_error *error);

#define FL_DECLARE_SOURCE(class) extern const fl_source_class class;
#define FL_DECLARE_SOURCE_THEN(class, function)                                                    \
    FL_DECLARE_SOURCE(class) fl_source_finisher function;
FL_SOURCE_LIST(FL_DECLARE_SOURCE, FL_DECLARE_SOURCE_THEN)

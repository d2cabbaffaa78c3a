/* A video's bytes, as FFmpeg's host. They are in memory already, or are read as they are asked for,
 * a window at a time, on the calling thread. */
#pragma once

#include "io/store.h"
#include "video/module.h"

typedef struct fl_video_bytes {
    fl_buffer *owner; /* NULL if they are still to be read */
    const uint8_t *data;
    fl_storage *storage; /* NULL unless they are a file */
    fl_object file;      /* its size is set in any case */
} fl_video_bytes;

/* Start from a zeroed one. */
typedef struct fl_video_input {
    fl_video_host host;
    fl_video_bytes bytes; /* which it holds */
    fl_budget *budget;
    fl_buffer *window;
    int64_t window_start, window_end;
    int64_t bytes_read;
} fl_video_input;

/* Refuses a file that is empty, or shorter than its own header says. It must be freed on failure
 * too. */
FL_CHECKED fl_status fl_video_input_open(fl_video_input *input, const fl_video_bytes *bytes,
                                         fl_budget *budget, fl_error *error);
void fl_video_input_free(fl_video_input *input);

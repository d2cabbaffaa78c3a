/* Supplies FFmpeg with a video's bytes and with frame buffers, by implementing fl_video_host.
 *
 * The bytes are either in memory already, or are read from storage when FFmpeg asks for them. A
 * read blocks the calling thread and fills a window of 64 KiB, or of 1 MiB for a remote file. */
#pragma once

#include "io/storage.h"
#include "video/module.h"

/* Says where a video's bytes are. */
typedef struct fl_video_bytes {
    /* The buffer that holds `data`. If this is NULL, a file is read from `storage`, and the `data`
     * of a video that is not a file must outlive the video. */
    fl_buffer *owner;
    const uint8_t *data;
    fl_storage *storage; /* The storage that holds `file`, or NULL if the video is not a file. */
    fl_object file;      /* `file.size` is the video's size, even if the video is not a file. */
} fl_video_bytes;

static inline bool fl_video_is_in_memory(const fl_video_bytes *bytes) {
    return bytes->owner || !bytes->storage;
}

/* Zero this struct before opening it. Only one thread may use it at a time. */
typedef struct fl_video_input {
    fl_video_host host; /* This must stay first: the callbacks cast the host to the input. */
    /* The input holds references to the buffer and the storage, and its own copy of the path. */
    fl_video_bytes bytes;
    fl_budget *budget; /* The window and the frame buffers are charged to this. It may be NULL. */
    fl_buffer *window;
    int64_t window_start, window_end; /* The range of the file that `window` holds. */
    int64_t bytes_read;               /* Bytes read from storage. The caller may reset the count. */
} fl_video_input;

/* Opens the input. Fails if the file is empty, or is shorter than its RIFF or Matroska header says.
 * Call fl_video_input_free() afterwards, even after a failure. */
FL_CHECKED fl_status fl_video_input_open(fl_video_input *input, const fl_video_bytes *bytes,
                                         fl_budget *budget, fl_error *error);
void fl_video_input_free(fl_video_input *input);

#include "video/input.h"

#include <stdlib.h>
#include <string.h>

#include "base/input_limits.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "io/path.h"

/* At these sizes, transferring a window takes about as long as the latency of the request. */
#define LOCAL_WINDOW (64 * FL_KIB)
#define REMOTE_WINDOW FL_MIB

static fl_status move_window(fl_video_input *input, int64_t offset, fl_error *error) {
    fl_storage *storage = input->bytes.storage;
    int64_t size = fl_path_has_trait(input->bytes.file.path, FL_STORE_HIGH_LATENCY) ? REMOTE_WINDOW
                                                                                    : LOCAL_WINDOW;
    if (!input->window)
        FL_TRY(fl_buffer_create(input->budget, size, &input->window, error));
    /* Windows are aligned to their size, so that a disk cache sees the same ranges for every
     * clip. */
    int64_t start = offset / size * size;
    size = fl_min(size, input->host.size - start);
    input->window_start = input->window_end = start;
    FL_TRY(fl_storage_read(storage, input->bytes.file, start, input->window->data, (size_t)size,
                           error));
    input->window_end += size;
    input->bytes_read += size;
    return FL_OK;
}

static fl_status read_range(fl_video_input *input, int64_t offset, uint8_t *data, int64_t size,
                            fl_error *error) {
    FL_TRY(fl_check_wanted(error));
    if (fl_video_is_in_memory(&input->bytes)) {
        memcpy(data, input->bytes.data + offset, (size_t)size);
        return FL_OK;
    }
    for (int64_t end = offset + size, part; offset < end; offset += part, data += part) {
        if (offset < input->window_start || offset >= input->window_end)
            FL_TRY(move_window(input, offset, error));
        part = fl_min(end, input->window_end) - offset;
        memcpy(data, input->window->data + (offset - input->window_start), (size_t)part);
    }
    return FL_OK;
}

static bool read_for_host(fl_video_host *host, int64_t offset, uint8_t *data, size_t size) {
    return host->failure.status == FL_OK &&
           read_range((fl_video_input *)host, offset, data, (int64_t)size, &host->failure) == FL_OK;
}

static uint8_t *allocate(fl_video_host *host, size_t size, void **owner) {
    fl_buffer *buffer;
    if (fl_buffer_create(((fl_video_input *)host)->budget, (int64_t)size, &buffer,
                         &host->failure) != FL_OK)
        return NULL;
    *owner = buffer;
    return buffer->data;
}

static void release(void *owner, uint8_t *data) { fl_buffer_release(owner); }

enum { HEAD_SIZE = 256 };

/* Returns the offset at which the Matroska element at `start` ends. Returns 0 if the element's ID
 * is not `name`, or if its size is unknown, as in a file that was written as a live stream. */
static int64_t element_end(const uint8_t head[HEAD_SIZE], int64_t start, const char *name) {
    if (start > HEAD_SIZE - 12 || memcmp(head + start, name, 4) != 0 || head[start + 4] == 0)
        return 0;
    int length = __builtin_clz(head[start + 4]) - 23;
    int64_t size = head[start + 4] & 0xff >> length;
    for (int i = 1; i < length; i++)
        size = size << 8 | head[start + 4 + i];
    return size == (INT64_C(1) << 7 * length) - 1 ? 0 : start + 4 + length + size;
}

/* Returns the size that a RIFF (AVI) or Matroska header declares, or 0 if there is none. FFmpeg
 * reads a truncated file of these formats up to the cut and reports no error. */
static int64_t stated_size(const uint8_t head[HEAD_SIZE]) {
    uint32_t riff_size;
    memcpy(&riff_size, head + 4, sizeof riff_size);
    if (memcmp(head, "RIFF", 4) == 0)
        return riff_size == UINT32_MAX ? 0 : riff_size;
    return element_end(head, element_end(head, 0, "\x1a\x45\xdf\xa3"), "\x18\x53\x80\x67");
}

fl_status fl_video_input_open(fl_video_input *input, const fl_video_bytes *bytes, fl_budget *budget,
                              fl_error *error) {
    int64_t size = bytes->file.size;
    input->host = (fl_video_host){
        .size = size,
        .read = read_for_host,
        .allocate = allocate,
        .release = release,
        .most_pixels = fl_limit_value(FL_LIMIT_PIXELS),
    };
    input->budget = budget;
    input->bytes = *bytes;
    if (bytes->owner)
        fl_buffer_retain(bytes->owner);
    if (bytes->storage)
        fl_storage_retain(bytes->storage);
    input->bytes.file.path = bytes->storage ? strdup(bytes->file.path) : NULL;
    if (bytes->storage && !input->bytes.file.path)
        return FL_OUT_OF_MEMORY(error);
    if (size == 0)
        return FL_FAIL(error, FL_ERROR_DATA, "the file is empty");
    uint8_t head[HEAD_SIZE] = {0};
    FL_TRY(read_range(input, 0, head, fl_min(size, HEAD_SIZE), error));
    if (stated_size(head) > size)
        return FL_FAIL(error, FL_ERROR_DATA, "the video is truncated");
    return FL_OK;
}

void fl_video_input_free(fl_video_input *input) {
    fl_buffer_release(input->bytes.owner);
    fl_storage_release(input->bytes.storage);
    free((void *)input->bytes.file.path);
    fl_buffer_release(input->window);
}

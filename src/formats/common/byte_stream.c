#include "formats/common/byte_stream.h"

#include <string.h>

#include "base/numbers.h"
#include "io/path.h"

/* Chooses how much to read next. A remote round trip costs as much as transferring megabytes, and a
 * local read only as much as a page or two. Remote reads start small and grow, because many callers
 * want only the start of the file. */
static int64_t read_size(const fl_byte_stream *stream, int64_t wanted) {
    if (fl_path_has_trait(stream->file.path, FL_STORE_HIGH_LATENCY))
        return fl_clamp(8 * stream->next_read, 256 * FL_KIB, 4 * FL_MIB);
    return stream->inflater ? 128 * FL_KIB : fl_clamp(wanted, 4 * FL_KIB, 128 * FL_KIB);
}

static fl_status refill(fl_byte_stream *stream, int64_t wanted, fl_error *error) {
    int64_t size = fl_min(read_size(stream, wanted), stream->file.size - stream->next_read);
    if (stream->unread.size > 0 || size == 0)
        return FL_OK;
    fl_buffer_release(stream->buffer);
    stream->buffer = NULL;
    FL_TRY(fl_storage_read_buffer(stream->storage, stream->file, stream->next_read, size,
                                  &stream->buffer, error));
    stream->next_read += size;
    stream->unread = (fl_bytes){stream->buffer->data, stream->buffer->size};
    return FL_OK;
}

/* A bzip2 file has a digit for its level after "BZh", and then the mark of its first block. */
static fl_status refuse_other_compressions(fl_bytes head, fl_error *error) {
    if (head.size < 10)
        return FL_OK;
    bool is_xz = memcmp(head.data, "\xfd\x37zXZ", 5) == 0;
    bool is_bzip2 = memcmp(head.data, "BZh", 3) == 0 && memcmp(head.data + 4, "1AY&SY", 6) == 0;
    if (!is_xz && !is_bzip2)
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA,
                   "it is compressed with %s; unpack it, or compress it with gzip instead",
                   is_xz ? "xz" : "bzip2");
}

fl_status fl_byte_stream_open(fl_byte_stream *stream, fl_storage *storage, fl_object file,
                              fl_error *error) {
    file.accepts_gzip = true;
    *stream =
        (fl_byte_stream){.storage = storage, .file = file, .unread = {(const uint8_t *)"", 0}};
    FL_TRY(refill(stream, 0, error));
    uint32_t magic = stream->unread.size < 4 ? 0 : fl_load_le32(stream->unread.data);
    if ((magic & 0xffffff) == 0x088b1f)
        stream->compression = FL_GZIP;
    /* The second number marks a skippable frame, which is how pzstd begins its files. */
    else if (magic == 0xfd2fb528 || magic == 0x184d2a50)
        stream->compression = FL_ZSTD;
    else
        return refuse_other_compressions(stream->unread, error);
    stream->inflater = fl_inflater_create(stream->compression);
    return stream->inflater ? FL_OK : FL_OUT_OF_MEMORY(error);
}

void fl_byte_stream_close(fl_byte_stream *stream) {
    fl_inflater_destroy(stream->inflater);
    fl_buffer_release(stream->buffer);
}

fl_status fl_byte_stream_read(fl_byte_stream *stream, void *out, size_t size, fl_error *error) {
    for (uint8_t *at = out; size > 0;) {
        FL_TRY(refill(stream, (int64_t)size, error));
        bool at_end = stream->unread.size == 0;
        size_t got = size;
        if (stream->inflater) {
            FL_TRY(fl_inflate(stream->inflater, &stream->unread, at, &got, error));
        } else {
            got = (size_t)fl_min((int64_t)size, (int64_t)stream->unread.size);
            memcpy(at, fl_bytes_take(&stream->unread, got), got);
        }
        bool at_restart = stream->inflater && fl_inflater_is_at_restart(stream->inflater);
        if (got == 0 && at_end && !at_restart)
            return !stream->inflater || fl_inflater_is_done(stream->inflater)
                       ? FL_OK
                       : FL_FAIL(error, FL_ERROR_DATA, "it has been cut short");
        stream->position += (int64_t)got;
        at += got;
        size -= got;
        if (at_restart)
            break;
    }
    return FL_OK;
}

fl_status fl_byte_stream_skip(fl_byte_stream *stream, int64_t size, fl_error *error) {
    if (!stream->inflater) {
        size = fl_min(size, stream->file.size - stream->position);
        fl_bytes_take(&stream->unread, (size_t)fl_min(size, (int64_t)stream->unread.size));
        stream->position += size;
        stream->next_read = fl_max(stream->next_read, stream->position);
        return FL_OK;
    }
    uint8_t discarded[32 * 1024];
    for (int64_t end = stream->position + size, before = -1;
         stream->position < end && stream->position > before;) {
        before = stream->position;
        FL_TRY(fl_byte_stream_read(stream, discarded,
                                   (size_t)fl_min(end - before, sizeof discarded), error));
    }
    return FL_OK;
}

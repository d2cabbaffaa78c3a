#include "formats/common/text_stream.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "base/numbers.h"

static bool open_converter(const char *encoding, iconv_t *out) {
    *out = iconv_open(FL_UTF8, encoding);
    return (intptr_t)*out != -1;
}

fl_status fl_encoding_find(const char *name, fl_label *out, fl_error *error) {
    static const char *const aliases[][2] = {{"UTF8", FL_UTF8},         {"UTF8SIG", FL_UTF8},
                                             {"UTF16LE", "UTF-16LE"},   {"UTF16BE", "UTF-16BE"},
                                             {"MACROMAN", "MACINTOSH"}, {"SHIFTJIS", "SHIFT_JIS"}};
    fl_label bare = {""};
    for (size_t i = 0, used = 0; name[i] && used < sizeof bare.text - 1; i++)
        if (isalnum((unsigned char)name[i]))
            bare.text[used++] = (char)toupper(name[i]);
    const char *tries[] = {name, bare.text};
    for (size_t i = 0; i < FL_COUNT(aliases); i++)
        if (strcmp(bare.text, aliases[i][0]) == 0)
            tries[0] = aliases[i][1];
    /* A name with a slash is refused. The slash would introduce iconv's options, such as //IGNORE,
     * which drops whatever cannot be read. */
    for (size_t i = 0; i < FL_COUNT(tries) && *bare.text && !strchr(name, '/'); i++) {
        iconv_t converter;
        if (open_converter(tries[i], &converter)) {
            iconv_close(converter);
            snprintf(out->text, sizeof out->text, "%s", tries[i]);
            return FL_OK;
        }
    }
    return FL_REFUSE(error, "there is no encoding \"%s\"; iconv -l lists them", name);
}

fl_status fl_text_stream_open(fl_text_stream *stream, fl_storage *storage, fl_object file,
                              const fl_label *encoding, fl_error *error) {
    *stream = (fl_text_stream){.encoding = *encoding};
    FL_TRY(fl_byte_stream_open(&stream->raw, storage, file, error));
    if (strcmp(encoding->text, FL_UTF8) == 0)
        return FL_OK;
    stream->converts = open_converter(encoding->text, &stream->converter);
    return stream->converts ? FL_OK : fl_error_from_errno(error, errno, "cannot convert its text");
}

void fl_text_stream_close(fl_text_stream *stream) {
    fl_byte_stream_close(&stream->raw);
    if (stream->converts)
        iconv_close(stream->converter);
    fl_vector_free(&stream->unconverted);
}

static fl_status read_raw(fl_byte_stream *raw, fl_vector *bytes, size_t size, bool *ended,
                          fl_error *error) {
    void *room = fl_vector_extend(bytes, size);
    if (!room)
        return FL_OUT_OF_MEMORY(error);
    int64_t before = raw->position;
    fl_status status = fl_byte_stream_read(raw, room, size, error);
    size_t lacking = size - (size_t)(raw->position - before);
    bytes->size -= lacking;
    *ended = lacking > 0;
    return status;
}

fl_status fl_text_stream_read(fl_text_stream *stream, fl_vector *text, size_t size, bool *ended,
                              fl_error *error) {
    enum { MOST_GROWTH = 4 };
    if (!stream->converts)
        return read_raw(&stream->raw, text, size, ended, error);
    fl_vector *raw = &stream->unconverted;
    FL_TRY(read_raw(&stream->raw, raw, size, ended, error));
    size_t room = MOST_GROWTH * raw->size;
    char *in = raw->data, *out = fl_vector_extend(text, room);
    if (!out)
        return FL_OUT_OF_MEMORY(error);
    bool stopped = iconv(stream->converter, &in, &raw->size, &out, &room) == (size_t)-1;
    text->size -= room;
    if (stopped && (errno != EINVAL || *ended))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the byte 0x%02x is not %s here; pass the file's encoding=", (uint8_t)*in,
                       stream->encoding.text);
    memmove(raw->data, in, raw->size);
    return FL_OK;
}

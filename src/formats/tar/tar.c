#include "formats/tar/tar.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/input_limits.h"
#include "base/numbers.h"
#include "formats/common/byte_stream.h"
#include "io/path.h"

#define BAD_TAR(error, ...) FL_FAIL(error, FL_ERROR_DATA, __VA_ARGS__)
#define LONGEST_EXTENSION FL_MIB

typedef struct header {
    char name[100], mode[8], owner[8], group[8], size[12], time[12], checksum[8], kind, link[100];
    char magic[6], version[2], owner_name[32], group_name[32], devices[16], prefix[155], rest[12];
} header;

_Static_assert(sizeof(header) == FL_TAR_BLOCK, "a header is one block");

/* The values that GNU or PAX extension headers have set for the next member. */
typedef struct overrides {
    char name[PATH_MAX], link[PATH_MAX];
    int64_t size; /* -1 if no header has set it */
    bool is_sparse;
} overrides;

uint32_t fl_tar_hash_header(const uint8_t *bytes) {
    return (uint32_t)XXH3_64bits(bytes, FL_TAR_BLOCK);
}

/* Reads a numeric field, which is octal text or, if its first byte is 0x80, big-endian binary.
 * Returns -1 if the field is neither. */
static int64_t read_number(const char *field, size_t size) {
    int64_t number = 0;
    if ((uint8_t)field[0] == 0x80) {
        for (size_t i = 1; i < size; i++)
            number = fl_min(fl_size_product(number, 256) + (uint8_t)field[i], FL_HUGE_SIZE);
        return number;
    }
    char text[16], *end;
    snprintf(text, sizeof text, "%.*s", (int)size, field);
    number = strtoll(text, &end, 8);
    return end[strspn(end, " ")] == '\0' && number >= 0 ? number : -1;
}

/* Old writers summed the bytes as signed numbers, so either sum is accepted. */
static bool has_right_checksum(const header *block) {
    header blanked = *block;
    memset(blanked.checksum, ' ', sizeof blanked.checksum);
    int64_t sum = 0, signed_sum = 0, stated = read_number(block->checksum, sizeof block->checksum);
    for (size_t i = 0; i < sizeof blanked; i++) {
        sum += ((const uint8_t *)&blanked)[i];
        signed_sum += ((const int8_t *)&blanked)[i];
    }
    return stated == sum || stated == signed_sum;
}

static bool is_blank(const header *block) {
    static const header blank;
    return memcmp(block, &blank, sizeof blank) == 0;
}

static fl_status set_name(char to[PATH_MAX], const char *name, fl_error *error) {
    if (snprintf(to, PATH_MAX, "%s", name) >= PATH_MAX)
        return BAD_TAR(error, "a member's name is over %d bytes long", PATH_MAX - 1);
    return FL_OK;
}

/* Parses the records of a PAX header. Each record is "length key=value\n". */
static fl_status read_records(char *text, int64_t size, overrides *next, fl_error *error) {
    for (int64_t length; size > 0 && *text; text += length, size -= length) {
        char *key;
        length = strtoll(text, &key, 10);
        if (length <= key - text + 1 || length > size || *key++ != ' ' || text[length - 1] != '\n')
            return BAD_TAR(error, "a PAX header is damaged");
        text[length - 1] = '\0';
        if (strncmp(key, "path=", 5) == 0)
            FL_TRY(set_name(next->name, key + 5, error));
        else if (strncmp(key, "linkpath=", 9) == 0)
            FL_TRY(set_name(next->link, key + 9, error));
        else if (strncmp(key, "size=", 5) == 0)
            next->size = fl_clamp(strtoll(key + 5, NULL, 10), 0, FL_HUGE_SIZE);
        next->is_sparse |= strncmp(key, "GNU.sparse.", 11) == 0;
    }
    return FL_OK;
}

static fl_status read_extension(fl_byte_stream *in, char kind, int64_t size, overrides *next,
                                fl_error *error) {
    if (size > LONGEST_EXTENSION)
        return BAD_TAR(error, "an extension header is over 1 MiB long");
    char *text = calloc((size_t)size + 1, 1);
    if (!text)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_byte_stream_read(in, text, (size_t)size, error);
    if (status == FL_OK)
        status = kind == 'L' || kind == 'K'
                     ? set_name(kind == 'L' ? next->name : next->link, text, error)
                     : read_records(text, size, next, error);
    free(text);
    return status;
}

static fl_status read_member(fl_byte_stream *in, const header *block, int64_t size, overrides *next,
                             fl_tar_visitor *visitor, fl_error *error) {
    /* Only POSIX headers have a name prefix. GNU's format uses those bytes for other things. */
    int prefix = memcmp(block->magic, "ustar", 6) == 0
                     ? (int)strnlen(block->prefix, sizeof block->prefix)
                     : 0;
    if (!*next->name)
        snprintf(next->name, PATH_MAX, "%.*s%s%.100s", prefix, block->prefix, prefix ? "/" : "",
                 block->name);
    if (!*next->link)
        snprintf(next->link, PATH_MAX, "%.100s", block->link);
    if (block->kind == '2' || block->kind == 'S' || next->is_sparse)
        return BAD_TAR(error, "%s is a %s; make the archive with tar -h and without -S", next->name,
                       block->kind == '2' ? "symbolic link" : "sparse file");
    if (!strchr("017", block->kind) || *fl_path_name(next->name) == '\0')
        return FL_OK;
    FL_TRY(fl_limit_check(FL_LIMIT_ROW, size, next->name, error));
    char contents[FL_TAR_SMALL + 1] = "";
    fl_tar_member member = {.name = next->name,
                            .offset = in->position,
                            .size = size,
                            .header_hash = fl_tar_hash_header((const uint8_t *)block),
                            .contents = size <= FL_TAR_SMALL ? contents : NULL,
                            .link_name = block->kind == '1' ? next->link : NULL};
    if (member.contents)
        FL_TRY(fl_byte_stream_read(in, contents, (size_t)size, error));
    return visitor->visit(visitor, &member, error);
}

static fl_status read_entry(fl_byte_stream *in, const header *block, overrides *next,
                            fl_tar_visitor *visitor, fl_error *error) {
    int64_t start = in->position, size = read_number(block->size, sizeof block->size);
    if (size < 0 || !has_right_checksum(block))
        return start == FL_TAR_BLOCK ? BAD_TAR(error, "it is not a tar archive, plain or gzipped")
                                     : BAD_TAR(error, "the header at byte %lld is damaged",
                                               (long long)start - FL_TAR_BLOCK);
    if (block->kind && strchr("LKxX", block->kind)) {
        FL_TRY(read_extension(in, block->kind, size, next, error));
    } else {
        if (block->kind >= '1' && block->kind <= '6')
            size = 0;
        else if (next->size >= 0 && block->kind != 'g')
            size = next->size;
        FL_TRY(read_member(in, block, size, next, visitor, error));
        next->name[0] = next->link[0] = '\0';
        next->size = -1;
    }
    FL_TRY(fl_byte_stream_skip(in, start + fl_round_up(size, FL_TAR_BLOCK) - in->position, error));
    return in->position < start + size ? BAD_TAR(error, "it has been cut short") : FL_OK;
}

/* Blank blocks mark the end of an archive. Reading continues past them, because archives may have
 * been concatenated. */
static fl_status read_entries(fl_byte_stream *in, fl_tar_visitor *visitor, fl_error *error) {
    overrides next = {.size = -1};
    for (bool has_ended = false;;) {
        header block = {0};
        int64_t start = in->position;
        FL_TRY(fl_byte_stream_read(in, &block, sizeof block, error));
        if (in->position == start || (in->position < start + FL_TAR_BLOCK && start > 0))
            return has_ended && is_blank(&block) ? FL_OK : BAD_TAR(error, "it has been cut short");
        has_ended = is_blank(&block);
        if (in->position < FL_TAR_BLOCK)
            return BAD_TAR(error, "it is not a tar archive, plain or gzipped");
        if (!has_ended)
            FL_TRY(read_entry(in, &block, &next, visitor, error));
    }
}

fl_status fl_tar_scan(fl_storage *storage, fl_object file, fl_tar_visitor *visitor,
                      int64_t *inflated_size, fl_error *error) {
    fl_byte_stream in;
    fl_status status = fl_byte_stream_open(&in, storage, file, error);
    if (status == FL_OK && in.compression == FL_ZSTD)
        status = BAD_TAR(error, "it is compressed with zstd; shards must be plain or gzipped");
    if (status == FL_OK)
        status = read_entries(&in, visitor, error);
    *inflated_size = in.inflater ? in.position : 0;
    fl_byte_stream_close(&in);
    return status;
}

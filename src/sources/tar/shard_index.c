/* Builds and reads the index of one shard's members. */
#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "io/find/walk.h"
#include "sources/tar/internal.h"

/* A member, as the scan found it. */
typedef struct scanned {
    size_t key, extension; /* offsets into the scanner's `names` */
    int64_t offset, size;
    uint32_t header_hash;
    char contents[FL_TAR_SMALL + 1];
    int64_t place;  /* the member's position among the archive's members */
    int64_t sample; /* the position of its sample's first member */
} scanned;

typedef struct scanner {
    fl_tar_visitor visitor;
    fl_vector names, members;
    int64_t left_out;
    json_t *places; /* a table from name to position, for the first `entered` members */
    size_t entered;
} scanner;

static const char *without_dot_slash(const char *name) {
    while (name[0] == '.' && name[1] == '/')
        name += 2;
    return name;
}

/* Appends the key and then the extension to `names`. The extension is put in lower case. Returns
 * the extension's offset. */
static size_t add_name(scanner *self, const char *name, const char *dot) {
    size_t extension = self->names.size + (size_t)(dot - name) + 1;
    fl_vector_add(&self->names, name, strlen(name) + 1);
    if (self->names.failed)
        return 0;
    char *text = (char *)self->names.data + extension;
    for (text[-1] = '\0'; *text; text++)
        *text = (char)(*text & 0x80 ? *text : tolower(*text));
    return extension;
}

/* The size of a key, the zero byte after it, and the extension that follows. */
static size_t name_size(const char *key) { return strlen(key) + 1 + strlen(key + strlen(key) + 1); }

/* tar stores a repeated file as a link to the earlier member. Most archives have no links, so the
 * table of members is filled only when a link is met. */
static fl_status follow_link(scanner *self, const char *link, scanned *out, fl_error *error) {
    const scanned *members = self->members.data;
    self->places = self->places ? self->places : json_object();
    for (; self->entered < FL_VECTOR_COUNT(&self->members, scanned); self->entered++) {
        const char *key = (const char *)self->names.data + members[self->entered].key;
        if (json_object_setn_new_nocheck(self->places, key, name_size(key),
                                         json_integer((json_int_t)self->entered)) != 0)
            return FL_OUT_OF_MEMORY(error);
    }
    const char *name = without_dot_slash(link), *dot = strchr(fl_path_name(name), '.');
    size_t start = self->names.size;
    if (dot)
        add_name(self, name, dot);
    FL_TRY(fl_vector_check(&self->names, error));
    const json_t *place =
        dot ? json_object_getn(self->places, (char *)self->names.data + start, strlen(name)) : NULL;
    self->names.size = start;
    if (!place)
        return FL_FAIL(error, FL_ERROR_DATA, "it is a link to %s, which is no sample's member",
                       link);
    *out = members[json_integer_value(place)];
    return FL_OK;
}

static fl_status add_member(fl_tar_visitor *visitor, const fl_tar_member *member, fl_error *error) {
    scanner *self = (scanner *)visitor;
    const char *name = without_dot_slash(member->name), *base = fl_path_name(name);
    const char *dot = strchr(base, '.');
    /* WebDataset reserves names such as __meta__ for files that are not samples. */
    size_t top = strcspn(name, "/");
    bool is_aside =
        top >= 4 && strncmp(name, "__", 2) == 0 && strncmp(name + top - 2, "__", 2) == 0;
    if (dot == base || is_aside || fl_is_system_file(base) || strncmp(name, "__MACOSX/", 9) == 0)
        return FL_OK;
    if (!dot || dot[1] == '\0') {
        self->left_out++;
        return FL_OK;
    }
    scanned found = {
        .offset = member->offset, .size = member->size, .header_hash = member->header_hash};
    if (member->contents)
        memcpy(found.contents, member->contents, sizeof found.contents);
    fl_status status =
        member->link_name ? follow_link(self, member->link_name, &found, error) : FL_OK;
    if (status != FL_OK) {
        fl_error_prefix(error, "%s", name);
        return status;
    }
    found.key = self->names.size;
    found.extension = add_name(self, name, dot);
    found.place = (int64_t)FL_VECTOR_COUNT(&self->members, scanned);
    fl_vector_add(&self->members, &found, sizeof found);
    FL_TRY(fl_vector_check(&self->names, error));
    return fl_vector_check(&self->members, error);
}

static int compare_keys(const void *first, const void *second, void *names) {
    const scanned *a = first, *b = second;
    int order = strcmp((char *)names + a->key, (char *)names + b->key);
    return order != 0 ? order : (int)fl_clamp(a->place - b->place, -1, 1);
}

static int compare_samples(const void *first, const void *second) {
    const scanned *a = first, *b = second;
    return (int)fl_clamp(a->sample != b->sample ? a->sample - b->sample : a->place - b->place, -1,
                         1);
}

/* Sorts the members by sample. A sample's members need not be adjacent in the archive, because tar
 * writes a folder's files in any order. If a key has the same extension twice, the second member
 * starts a new sample. */
static void group_samples(scanned *members, size_t count, char *names) {
    qsort_r(members, count, sizeof *members, compare_keys, names);
    for (size_t i = 0, first = 0; i < count; i++) {
        bool joins = strcmp(names + members[i].key, names + members[first].key) == 0;
        for (size_t earlier = first; joins && earlier < i; earlier++)
            joins = strcmp(names + members[i].extension, names + members[earlier].extension) != 0;
        first = joins ? first : i;
        members[i].sample = members[first].place;
    }
    qsort(members, count, sizeof *members, compare_samples);
}

static void write_string(fl_vector *out, const char *text) {
    fl_vector_add(out, text, strlen(text) + 1);
}

static void write_index(const scanner *self, int64_t inflated_size, fl_vector *out) {
    const scanned *members = self->members.data;
    size_t count = FL_VECTOR_COUNT(&self->members, scanned);
    fl_write_small(out, inflated_size);
    fl_write_small(out, (int64_t)count);
    fl_write_small(out, self->left_out);
    for (const scanned *member = members; count-- > 0; member++) {
        const char *names = self->names.data, *extension = names + member->extension;
        write_string(out, member->sample == member->place ? names + member->key : "");
        write_string(out, extension);
        fl_write_small(out, member->offset / FL_TAR_BLOCK);
        fl_write_small(out, member->size);
        fl_write_small(out, member->header_hash);
        if (strcmp(extension, FL_LABEL_EXTENSION) == 0)
            write_string(out, member->contents);
    }
}

fl_status fl_shard_index_build(fl_storage *storage, fl_object file, fl_vector *index,
                               fl_error *error) {
    scanner self = {.visitor = {.visit = add_member}};
    int64_t inflated_size;
    fl_status status = fl_tar_scan(storage, file, &self.visitor, &inflated_size, error);
    if (status == FL_OK && self.members.size > 0)
        group_samples(self.members.data, FL_VECTOR_COUNT(&self.members, scanned), self.names.data);
    if (status == FL_OK)
        write_index(&self, inflated_size, index);
    json_decref(self.places);
    fl_vector_free(&self.names);
    fl_vector_free(&self.members);
    return status;
}

static const char *read_string(fl_reader *in) {
    const char *text = (const char *)in->at;
    const uint8_t *end = in->failed ? NULL : memchr(in->at, '\0', (size_t)(in->end - in->at));
    in->failed = !end;
    in->at = end ? end + 1 : in->at;
    return end ? text : "";
}

fl_shard_summary fl_shard_read_summary(fl_reader *in) {
    fl_shard_summary summary = {.inflated_size = fl_read_small(in, FL_HUGE_SIZE)};
    summary.members = fl_read_small(in, in->end - in->at);
    summary.left_out = fl_read_small(in, FL_HUGE_SIZE);
    return summary;
}

fl_shard_member fl_shard_read_member(fl_reader *in) {
    const char *key = read_string(in);
    fl_shard_member member = {.key = *key ? key : NULL, .extension = read_string(in)};
    member.offset = fl_read_small(in, FL_HUGE_SIZE / FL_TAR_BLOCK) * FL_TAR_BLOCK;
    member.size = fl_read_small(in, FL_HUGE_SIZE);
    member.header_hash = (uint32_t)fl_read_small(in, UINT32_MAX);
    member.label = strcmp(member.extension, FL_LABEL_EXTENSION) == 0 ? read_string(in) : NULL;
    in->failed |= member.offset == 0;
    return member;
}

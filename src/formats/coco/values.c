/* Reads single values. Converters and spreadsheets often turn a whole number into a float or a
 * string, so each of those spellings is accepted. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/coco/internal.h"
#include "formats/common/real.h"

int64_t fl_coco_add_text(fl_coco_draft *draft, fl_bytes text) {
    int64_t offset = (int64_t)draft->pool->size;
    fl_vector_add(draft->pool, text.data, text.size);
    fl_vector_add(draft->pool, "", 1);
    return offset;
}

/* If a key is repeated its last value counts, as in Python. */
fl_status fl_coco_find_fields(const fl_json_token *object, fl_names names,
                              const fl_json_token **values, fl_error *error) {
    for (size_t i = 0; i < names.count; i++)
        values[i] = NULL;
    if (object->kind != FL_JSON_OBJECT)
        return FL_MALFORMED(error, "it is %s, not an object", fl_json_kind_name(object->kind));
    for (const fl_json_token *key = object + 1; key < fl_json_after(object);
         key = fl_json_after(key + 1))
        for (size_t i = 0; key->size > 0 && i < names.count; i++)
            if (*key->text == (uint8_t)*names.items[i] &&
                fl_bytes_are(fl_json_text(key), names.items[i]))
                values[i] = key[1].kind == FL_JSON_NULL ? NULL : key + 1;
    return FL_OK;
}

static bool convert_number(const fl_json_token *value, double *out) {
    switch (value->kind) {
    case FL_JSON_INTEGER: *out = (double)value->integer; return true;
    case FL_JSON_UNSIGNED: *out = (double)value->natural; return true;
    case FL_JSON_HUGE:
    case FL_JSON_REAL: *out = value->real; return true;
    case FL_JSON_TEXT: return fl_parse_float64((const char *)value->text, value->size, '.', out);
    default: return false;
    }
}

fl_status fl_coco_read_number(const fl_json_token *value, const char *field, double *out,
                              fl_error *error) {
    if (!convert_number(value, out))
        return FL_MALFORMED(error, "its %s has %s in place of a number", field,
                            fl_json_kind_name(value->kind));
    /* A box's corner is the sum of two numbers. */
    if (isnan(*out) || fabs(*out) > FLT_MAX / 2)
        return FL_MALFORMED(error, "its %s has the number %g", field, *out);
    return FL_OK;
}

fl_status fl_coco_read_count(const fl_json_token *value, const char *field, uint32_t *out,
                             fl_error *error) {
    double number;
    FL_TRY(fl_coco_read_number(value, field, &number, error));
    if (number < 0 || number > UINT32_MAX || number != floor(number))
        return FL_MALFORMED(error, "its %s has %g in place of a number of pixels", field, number);
    *out = (uint32_t)number;
    return FL_OK;
}

/* ---- Ids */

static fl_label spell_integer(int64_t number) {
    fl_label label;
    snprintf(label.text, sizeof label.text, "%lld", (long long)number);
    return label;
}

bool fl_coco_id_is_number(const char *id, int64_t *out) {
    *out = strtoll(id, NULL, 10);
    return strcmp(spell_integer(*out).text, id) == 0;
}

static fl_status enter_text(fl_coco_draft *draft, fl_coco_ids *ids, fl_bytes text, int32_t *out,
                            fl_error *error) {
    *out = (int32_t)fl_strings_find_part(&ids->texts, (const char *)text.data, text.size);
    if (*out != FL_COCO_NONE)
        return FL_OK;
    draft->words.size = 0;
    fl_vector_add(&draft->words, text.data, text.size);
    FL_TRY(fl_vector_check(&draft->words, error));
    FL_TRY(fl_strings_add(&ids->texts, draft->words.data, error));
    *out = (int32_t)FL_VECTOR_COUNT(&ids->owners, int32_t);
    fl_vector_add(&ids->owners, &(int32_t){FL_COCO_NONE}, sizeof(int32_t));
    return fl_vector_check(&ids->owners, error);
}

/* Finding every id by its text would take a quarter of the time to open a large file. */
static fl_status enter_integer(fl_coco_draft *draft, fl_coco_ids *ids, int64_t id, int32_t *out,
                               fl_error *error) {
    enum { MOST_SHORTCUTS = 1 << 22 };
    fl_vector *shortcuts = &ids->shortcuts;
    if (id < 0 || id >= MOST_SHORTCUTS)
        return enter_text(draft, ids, fl_bytes_of(spell_integer(id).text), out, error);
    size_t needed = ((size_t)id + 1) * sizeof(int32_t);
    if (needed > shortcuts->size) {
        size_t lacking = needed - shortcuts->size;
        void *room = fl_vector_extend(shortcuts, lacking);
        if (!room)
            return FL_OUT_OF_MEMORY(error);
        memset(room, FL_COCO_NONE, lacking);
    }
    int32_t *shortcut = (int32_t *)shortcuts->data + id;
    if (*shortcut == FL_COCO_NONE)
        FL_TRY(enter_text(draft, ids, fl_bytes_of(spell_integer(id).text), shortcut, error));
    *out = *shortcut;
    return FL_OK;
}

fl_status fl_coco_read_id(fl_coco_draft *draft, fl_coco_ids *ids, const fl_json_token *value,
                          const char *field, int32_t *out, fl_error *error) {
    if (!value)
        return FL_MALFORMED(error, "it has no %s", field);
    if (value->kind == FL_JSON_INTEGER)
        return enter_integer(draft, ids, value->integer, out, error);
    if (value->kind == FL_JSON_REAL && fabs(value->real) < 0x1p63 &&
        value->real == floor(value->real))
        return enter_integer(draft, ids, (int64_t)value->real, out, error);
    if (value->kind == FL_JSON_TEXT && !memchr(value->text, '\0', value->size))
        return enter_text(draft, ids, fl_json_text(value), out, error);
    if (value->kind != FL_JSON_UNSIGNED && value->kind != FL_JSON_HUGE)
        return FL_MALFORMED(error, "its %s is neither a whole number nor a name", field);
    fl_bytes digits;
    FL_TRY(fl_json_spelling(draft->parser, value, &digits, error));
    return enter_text(draft, ids, digits, out, error);
}

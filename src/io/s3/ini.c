#include "io/s3/ini.h"

#include <ctype.h>

#include "base/vector.h"

#define SPACES " \t\v\f\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A section keeps a description of its first bad line under this key, which no setting has. */
#define FAULT ""

typedef struct parser {
    json_t *sections;
    json_t *section; /* The current section, or NULL before the first heading. */
    int line;        /* The number of the current line. */
    bool out_of_memory;

    /* The current setting. Each later line that is indented more deeply continues its value. */
    const char *name; /* NULL if there is no current setting. */
    fl_vector value;
    size_t indent;
    int first_line;
} parser;

static char *trim(char *text) {
    text += strspn(text, SPACES);
    for (size_t length = strlen(text); length > 0 && strchr(SPACES, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* Takes ownership of `value`. A NULL object or value means that memory has run out. */
static void set(parser *self, json_t *object, const char *key, json_t *value) {
    self->out_of_memory |= json_object_set_new_nocheck(object, key, value) != 0;
}

static void note_fault(parser *self, int line, const char *problem) {
    if (!self->section || json_object_get(self->section, FAULT))
        return;
    char description[128];
    snprintf(description, sizeof description, "line %d %s", line, problem);
    set(self, self->section, FAULT, json_string_nocheck(description));
}

/* A value that begins on the line after its name is a list of nested settings. */
static json_t *parse_nested(parser *self, char *lines) {
    json_t *nested = json_object();
    while (lines) {
        char *value = strsep(&lines, "\n"), *name = strsep(&value, "=");
        if (value)
            set(self, nested, trim(name), json_string_nocheck(trim(value)));
        else
            note_fault(self, self->first_line, "has a nested setting without \"=\"");
    }
    return nested;
}

static void end_setting(parser *self) {
    if (self->name && !self->value.failed) {
        char *text = self->value.data;
        json_t *value = *text == '\n' ? parse_nested(self, text + 1) : json_string_nocheck(text);
        const json_t *earlier = json_object_get(self->section, self->name);
        if (earlier && !json_equal(earlier, value))
            note_fault(self, self->first_line, "gives a setting a second value");
        set(self, self->section, self->name, value);
    }
    self->name = NULL;
    self->value.size = 0;
}

static void begin_section(parser *self, const char *heading) {
    if (!json_object_get(self->sections, heading))
        set(self, self->sections, heading, json_object());
    self->section = json_object_get(self->sections, heading);
}

static void begin_setting(parser *self, char *text) {
    char *delimiter = strpbrk(text, "=:");
    if (!delimiter || delimiter == text) {
        note_fault(self, self->line, "is neither a [heading] nor a setting with a value");
        return;
    }
    *delimiter = '\0';
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    self->name = trim(text);
    self->first_line = self->line;
    fl_vector_print(&self->value, "%s", trim(delimiter + 1));
}

/* A comment takes a whole line. Elsewhere "#" and ";" are part of the value. */
static void parse_line(parser *self, char *line) {
    size_t indent = strspn(line, SPACES);
    char *text = trim(line);
    if (*text == '\0' || *text == '#' || *text == ';')
        return;
    if (self->name && indent > self->indent) {
        fl_vector_print(&self->value, "\n%s", text);
        return;
    }
    end_setting(self);
    self->indent = indent;
    char *bracket = strrchr(text, ']');
    if (*text == '[' && bracket && bracket > text + 1) {
        *bracket = '\0';
        begin_section(self, text + 1);
    } else if (self->section) {
        begin_setting(self, text);
    }
}

/* A line ends with "\n", "\r\n" or "\r". */
static void parse_lines(parser *self, char *text) {
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    for (self->line = 1; *text; self->line++) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        parse_line(self, text);
        text = next;
    }
    end_setting(self);
}

fl_status fl_ini_parse(fl_bytes text, json_t **out, fl_error *error) {
    parser self = {.sections = json_object()};
    fl_vector copy = {0};
    fl_vector_add(&copy, text.data, text.size);
    if (copy.size > 0)
        parse_lines(&self, copy.data);
    bool complete = self.sections && !self.out_of_memory && !copy.failed && !self.value.failed;
    fl_vector_free(&copy);
    fl_vector_free(&self.value);
    if (!complete) {
        json_decref(self.sections);
        return FL_OUT_OF_MEMORY(error);
    }
    *out = self.sections;
    return FL_OK;
}

static fl_status add_settings(json_t *section, json_t *settings, fl_error *error) {
    const char *fault = json_string_value(json_object_get(section, FAULT));
    if (fault)
        return FL_REFUSE(error, "%s", fault);
    return !section || json_object_update(settings, section) == 0 ? FL_OK : FL_OUT_OF_MEMORY(error);
}

fl_status fl_ini_take_section(const json_t *sections, const char *heading, json_t *settings,
                              fl_error *error) {
    FL_TRY(add_settings(json_object_get(sections, "DEFAULT"), settings, error));
    return add_settings(json_object_get(sections, heading), settings, error);
}

/* Guesses a file's text encoding from its first bytes. */
#include <stdio.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "formats/csv/csv.h"

enum { BYTES_HASHED = 4096 };

static bool begins_with(fl_bytes head, const char *magic, size_t size) {
    return head.size >= size && memcmp(head.data, magic, size) == 0;
}

static fl_status refuse_other_formats(fl_bytes head, fl_error *error) {
    static const char *const formats[][2] = {
        {"PK\x03\x04", "a zip archive or a workbook; save or unpack it as CSV"},
        {"\xd0\xcf\x11\xe0", "a workbook; save it as CSV"},
        {"PAR1\x15", "Parquet; use read_parquet"},
    };
    for (size_t i = 0; i < FL_COUNT(formats); i++)
        if (begins_with(head, formats[i][0], strlen(formats[i][0])))
            return FL_FAIL(error, FL_ERROR_DATA, "it is %s", formats[i][1]);
    return FL_OK;
}

static const char *find_wide_encoding(fl_bytes head) {
    if (begins_with(head, "\xff\xfe\0\0", 4))
        return "UTF-32LE";
    if (begins_with(head, "\0\0\xfe\xff", 4))
        return "UTF-32BE";
    size_t zeros[2] = {0};
    for (size_t i = 0; i < head.size; i++)
        zeros[i % 2] += head.data[i] == 0;
    if (begins_with(head, "\xff\xfe", 2) || zeros[1] > 8 * zeros[0] + head.size / 8)
        return "UTF-16LE";
    return begins_with(head, "\xfe\xff", 2) || zeros[0] > 8 * zeros[1] + head.size / 8 ? "UTF-16BE"
                                                                                       : NULL;
}

/* Returns true if four bytes in a row are not ASCII. Western languages have only an accent here and
 * there, whereas other scripts have whole words of such bytes. */
static bool looks_foreign(fl_bytes head) {
    for (size_t i = 0, run = 0; i < head.size; i++)
        if ((run = head.data[i] >= 0x80 ? run + 1 : 0) == 4)
            return true;
    return false;
}

static const char *find_narrow_encoding(fl_bytes head, bool is_whole, fl_csv_dialect *dialect) {
    while (!is_whole && head.size > 0 && head.data[head.size - 1] >= 0x80)
        head.size--;
    size_t sound = fl_utf8_length(head.data, head.size), ascii = 0;
    while (ascii < head.size && head.data[ascii] < 0x80)
        ascii++;
    dialect->encoding_is_sure = ascii < head.size;
    /* If some valid UTF-8 comes before a stray byte, the file is still UTF-8. The stray byte is
     * reported later, with its line number. */
    if (sound == head.size || sound > ascii)
        return FL_UTF8;
    if (looks_foreign(head))
        snprintf(dialect->doubt, sizeof dialect->doubt,
                 "it is not UTF-8 and was read as Windows-1252, but does not look like Western "
                 "text; pass its encoding=");
    return FL_WESTERN_ENCODING;
}

fl_status fl_csv_guess_encoding(fl_bytes head, bool is_whole, fl_csv_dialect *dialect,
                                fl_error *error) {
    dialect->head_hash =
        fl_hash_bytes(0, head.data, (size_t)fl_min((int64_t)head.size, BYTES_HASHED));
    FL_TRY(refuse_other_formats(head, error));
    dialect->encoding_is_sure = true;
    if (*dialect->encoding.text)
        return FL_OK;
    const char *name = find_wide_encoding(head);
    if (!name && memchr(head.data, 0, head.size))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it has zero bytes, so it is not text; if it is, pass its encoding=");
    name = name ? name : find_narrow_encoding(head, is_whole, dialect);
    snprintf(dialect->encoding.text, sizeof dialect->encoding.text, "%s", name);
    return FL_OK;
}

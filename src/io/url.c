#include "io/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"

void fl_url_encode(fl_vector *out, const char *text, const char *kept) {
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte < 128 && (isalnum(byte) || strchr(kept, byte)))
            fl_vector_add(out, text, 1);
        else
            fl_vector_print(out, "%%%02X", byte);
    }
}

void fl_url_decode(char *text, bool plus_is_space) {
    char *out = text;
    for (; *text; text++) {
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *out++ = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else {
            *out++ = (char)(plus_is_space && *text == '+' ? ' ' : *text);
        }
    }
    *out = '\0';
}

void fl_url_add_endpoint(fl_vector *out, const char *endpoint) {
    size_t length = strlen(endpoint);
    while (length > 0 && endpoint[length - 1] == '/')
        length--;
    fl_vector_add(out, endpoint, length);
}

bool fl_query_is_signed(const char *query) {
    return strcasestr(query, "Signature=") || strcasestr(query, "sig=");
}

bool fl_parameter_is_signature(const char *parameter) {
    static const char *const starts[] = {"X-Amz-",
                                         "X-Goog-",
                                         "AWSAccessKeyId=",
                                         "GoogleAccessId=",
                                         "Signature=",
                                         "Expires=",
                                         "Key-Pair-Id=",
                                         "Policy=",
                                         "sig=",
                                         "se=",
                                         "st="};
    for (size_t i = 0; i < FL_COUNT(starts); i++)
        if (strncasecmp(parameter, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

/* Loads the system's libcurl on first use, and keeps a pool of connections for the whole process.
 * Feedline neither links nor bundles libcurl, so every call goes through the table fl_curl. */
#pragma once

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/error.h"

#define FL_CURL_FUNCTIONS(each)                                                                    \
    each(global_init) each(version_info) each(easy_init) each(easy_reset) each(easy_setopt)        \
        each(easy_cleanup) each(easy_strerror) each(multi_init) each(multi_add_handle)             \
            each(multi_remove_handle) each(multi_perform) each(multi_poll) each(multi_info_read)   \
                each(multi_cleanup) each(slist_append) each(slist_free_all)

#define FL_CURL_MEMBER(name) __typeof__(curl_##name) *(name);

typedef struct fl_curl_functions {
    FL_CURL_FUNCTIONS(FL_CURL_MEMBER)
} fl_curl_functions;

/* Valid once fl_connection_take has succeeded. */
extern fl_curl_functions fl_curl;

/* Carries one transfer at a time. The multi handle keeps the sockets open between transfers, and
 * lets a thread wait in short steps so that the transfer can be cancelled. */
typedef struct fl_connection {
    CURLM *multi;
    CURL *easy;
    struct fl_connection *next_idle;
} fl_connection;

/* Takes an idle connection from the pool, or makes a new one. Fails if libcurl is missing. */
FL_CHECKED fl_status fl_connection_take(fl_connection **out, fl_error *error);
/* Resets the connection's options and returns it to the pool, or closes it if the pool is full. */
void fl_connection_give_back(fl_connection *connection);

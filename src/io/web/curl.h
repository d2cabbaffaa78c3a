/* The system's libcurl, which Feedline neither links nor bundles, and a pool of its connections. */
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

/* Set once a connection has been taken. */
extern fl_curl_functions fl_curl;

/* The multi handle keeps the sockets, and lets a wait be cut short. */
typedef struct fl_connection {
    CURLM *multi;
    CURL *easy;
    struct fl_connection *next_idle;
} fl_connection;

FL_CHECKED fl_status fl_connection_take(fl_connection **out, fl_error *error);
void fl_connection_give_back(fl_connection *connection);

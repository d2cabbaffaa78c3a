/* Loads the system's libcurl on first use, and keeps a pool of connections for the whole process.
 * Feedline neither links nor bundles libcurl, so every call goes through the table fl_curl. */
#pragma once

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/list.h"
#include "base/vector.h"

// clang-format off
#define FL_CURL_FUNCTIONS(each) \
    each(global_init) each(version_info) each(slist_append) each(slist_free_all) each(free) \
    each(easy_init) each(easy_reset) each(easy_setopt) each(easy_getinfo) each(easy_cleanup) \
    each(easy_strerror) each(multi_init) each(multi_setopt) each(multi_add_handle) \
    each(multi_remove_handle) each(multi_perform) each(multi_poll) each(multi_info_read) \
    each(multi_cleanup) each(url) each(url_get) each(url_set) each(url_cleanup)
// clang-format on

#define FL_CURL_MEMBER(name) __typeof__(curl_##name) *(name);

typedef struct fl_curl_functions {
    FL_CURL_FUNCTIONS(FL_CURL_MEMBER)
} fl_curl_functions;

/* Valid once fl_curl_load has succeeded. */
extern fl_curl_functions fl_curl;

/* Fails if libcurl is missing. Only the first call does any work. */
FL_CHECKED fl_status fl_curl_load(fl_error *error);
/* Looks for a function in the loaded libcurl and in the libraries that it uses. */
bool fl_curl_find(const char *name, void **function);

/* Carries one transfer at a time, to one server. The multi handle keeps the socket open between
 * transfers, and lets a thread wait in short steps so that the transfer can be cancelled. */
typedef struct fl_connection {
    CURLM *multi;
    CURL *easy;
    uint64_t server; /* Only requests with this hash may use the connection. */
    /* trust.c sets these three. */
    const char *certificates;       /* The file of trusted authorities. */
    fl_vector verified_certificate; /* The server's, once it has been verified. */
    CURLcode verdict;               /* Why the server was refused, or CURLE_OK. */
    fl_link link;                   /* It is in the pool's list while it is idle. */
} fl_connection;

/* Takes an idle connection to the server from the pool, or makes a new one. */
FL_CHECKED fl_status fl_connection_take(uint64_t server, fl_connection **out, fl_error *error);
/* Resets the connection's options and returns it to the pool. */
void fl_connection_give_back(fl_connection *connection);
/* Closes a connection that was taken, instead of giving it back. */
void fl_connection_close(fl_connection *connection);

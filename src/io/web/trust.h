/* Tells a connection which certificate authorities to trust.
 *
 * libcurl parses the whole file of authorities for each connection, which takes about 45 ms and a
 * megabyte. Its own cache belongs to one multi handle, and is off wherever a folder of authorities
 * is configured too. So the file is parsed once here, by the TLS library that libcurl uses, and all
 * connections share the result. That works for OpenSSL and GnuTLS. With any other library, libcurl
 * reads the file itself. */
#pragma once

#include "io/web/curl.h"
#include "io/web/http.h"

/* The file that the request, the environment or libcurl's build names, or NULL if none does. */
const char *fl_trust_file(const fl_request *request);
/* Sets the options for one transfer over TLS. `file` must outlive the transfer, and must be the
 * same for all the transfers of a connection. If the transfer is stopped because of a certificate,
 * connection->verdict may hold a more exact result than libcurl's. */
void fl_trust_apply(fl_connection *connection, const char *file);

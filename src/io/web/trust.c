#include "io/web/trust.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/environment.h"
#include "base/hash.h"

/* ---- Parsed files */

/* Returns the TLS library's form of the authorities in a file and in a folder, which may be NULL.
 * Returns NULL if the file holds no certificate. */
typedef void *parse_function(const char *file, const char *folder);

typedef struct bundle {
    uint64_t identity; /* It changes when the file does. */
    void *authorities;
    struct bundle *next;
} bundle;

/* Bundles are never freed, since connections go on using them. A process meets very few. */
static struct {
    pthread_mutex_t lock; /* It is held while a file is parsed, so that other threads wait. */
    bundle *first;
} bundles = {PTHREAD_MUTEX_INITIALIZER};

/* A bundle has locks of its own, which a thread of the parent may have held during the fork. */
static void forget_bundles(void) {
    pthread_mutex_init(&bundles.lock, NULL);
    bundles.first = NULL;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_bundles);
}

static void *find_authorities(const char *file, parse_function *parse) {
    struct stat info;
    if (stat(file, &info) != 0)
        return NULL;
    int64_t facts[] = {(int64_t)info.st_ino, info.st_size, info.st_mtim.tv_sec,
                       info.st_mtim.tv_nsec};
    uint64_t identity = fl_hash_bytes(fl_hash_text(0, file), facts, sizeof facts);
    pthread_mutex_lock(&bundles.lock);
    bundle *found = bundles.first;
    while (found && found->identity != identity)
        found = found->next;
    if (!found && (found = malloc(sizeof *found))) {
        *found = (bundle){.identity = identity, .next = bundles.first};
        bundles.first = found;
    }
    if (found && !found->authorities)
        found->authorities = parse(file, fl_curl.version_info(CURLVERSION_NOW)->capath);
    void *authorities = found ? found->authorities : NULL;
    pthread_mutex_unlock(&bundles.lock);
    return authorities;
}

/* ---- OpenSSL. These functions and numbers are the same in every version from 1.1.0 on. */

enum { SSL_CTRL_SET_VERIFY_CERT_STORE = 106, X509_V_FLAG_PARTIAL_CHAIN = 0x80000 };

static struct {
    void *(*X509_STORE_new)(void);
    void (*X509_STORE_free)(void *store);
    int (*X509_STORE_load_locations)(void *store, const char *file, const char *folder);
    int (*X509_STORE_set_flags)(void *store, unsigned long flags);
    long (*SSL_CTX_ctrl)(void *context, int command, long number, void *pointer);
} openssl;

#define FIND(library, name) fl_curl_find(#name, (void **)&(library).name)

static bool find_openssl(void) {
    return FIND(openssl, X509_STORE_new) && FIND(openssl, X509_STORE_free) &&
           FIND(openssl, X509_STORE_load_locations) && FIND(openssl, X509_STORE_set_flags) &&
           FIND(openssl, SSL_CTX_ctrl);
}

static void *parse_with_openssl(const char *file, const char *folder) {
    void *store = openssl.X509_STORE_new();
    /* libcurl sets this flag too. It lets an intermediate certificate in the file end a chain. */
    if (store && openssl.X509_STORE_load_locations(store, file, folder) &&
        openssl.X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN))
        return store;
    openssl.X509_STORE_free(store);
    return NULL;
}

/* Some versions of libcurl change the context's main store after this call. The verification store
 * takes precedence over the main store, and libcurl never touches it. */
static CURLcode on_openssl_context(CURL *easy, void *context, void *file) {
    void *store = find_authorities(file, parse_with_openssl);
    return store && openssl.SSL_CTX_ctrl(context, SSL_CTRL_SET_VERIFY_CERT_STORE, 1, store)
               ? CURLE_OK
               : CURLE_SSL_CACERT_BADFILE;
}

static bool share_with_openssl(fl_connection *connection) {
    CURL *easy = connection->easy;
    return fl_curl.easy_setopt(easy, CURLOPT_SSL_CTX_DATA, connection->certificates) == CURLE_OK &&
           fl_curl.easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, on_openssl_context) == CURLE_OK;
}

/* ---- GnuTLS. libcurl offers no call before its handshake. The chain is therefore verified after
 * the handshake, and before the request is sent. libcurl still checks the host's name. */

enum { GNUTLS_X509_FMT_PEM = 1, GNUTLS_CRD_CERTIFICATE = 1 };
/* These are CURLOPT_PREREQFUNCTION, CURLOPT_PREREQDATA and that function's results, which headers
 * before libcurl 7.80 lack. */
enum { BEFORE_REQUEST = CURLOPTTYPE_FUNCTIONPOINT + 312 };
enum { BEFORE_REQUEST_DATA = CURLOPTTYPE_OBJECTPOINT + 313 };
enum { SEND_REQUEST = 0, ABORT_REQUEST = 1 };

typedef struct gnutls_datum {
    const uint8_t *data;
    unsigned size;
} gnutls_datum;

static struct {
    int (*gnutls_certificate_allocate_credentials)(void **credentials);
    void (*gnutls_certificate_free_credentials)(void *credentials);
    int (*gnutls_certificate_set_x509_trust_file)(void *credentials, const char *file, int format);
    int (*gnutls_certificate_set_x509_trust_dir)(void *credentials, const char *folder, int format);
    int (*gnutls_credentials_set)(void *session, int type, void *credentials);
    const gnutls_datum *(*gnutls_certificate_get_peers)(void *session, unsigned *count);
    int (*gnutls_certificate_verify_peers2)(void *session, unsigned *faults);
} gnutls;

static bool find_gnutls(void) {
    return FIND(gnutls, gnutls_certificate_allocate_credentials) &&
           FIND(gnutls, gnutls_certificate_free_credentials) &&
           FIND(gnutls, gnutls_certificate_set_x509_trust_file) &&
           FIND(gnutls, gnutls_certificate_set_x509_trust_dir) &&
           FIND(gnutls, gnutls_credentials_set) && FIND(gnutls, gnutls_certificate_get_peers) &&
           FIND(gnutls, gnutls_certificate_verify_peers2);
}

static void *parse_with_gnutls(const char *file, const char *folder) {
    void *credentials;
    if (gnutls.gnutls_certificate_allocate_credentials(&credentials) < 0)
        return NULL;
    if (gnutls.gnutls_certificate_set_x509_trust_file(credentials, file, GNUTLS_X509_FMT_PEM) < 1) {
        gnutls.gnutls_certificate_free_credentials(credentials);
        return NULL;
    }
    if (folder)
        gnutls.gnutls_certificate_set_x509_trust_dir(credentials, folder, GNUTLS_X509_FMT_PEM);
    return credentials;
}

/* This runs for every request, so a certificate that has passed once is not verified again. */
static CURLcode verify_with_gnutls(fl_connection *connection) {
    struct curl_tlssessioninfo *tls;
    if (fl_curl.easy_getinfo(connection->easy, CURLINFO_TLS_SSL_PTR, &tls) != CURLE_OK ||
        tls->backend != CURLSSLBACKEND_GNUTLS || !tls->internals)
        return CURLE_PEER_FAILED_VERIFICATION;
    unsigned count = 0, faults = 0;
    const gnutls_datum *leaf = gnutls.gnutls_certificate_get_peers(tls->internals, &count);
    if (!leaf || count == 0 || leaf->size == 0)
        return CURLE_PEER_FAILED_VERIFICATION;
    fl_vector *verified = &connection->verified_certificate;
    if (verified->size == leaf->size && memcmp(verified->data, leaf->data, leaf->size) == 0)
        return CURLE_OK;
    void *credentials = find_authorities(connection->certificates, parse_with_gnutls);
    if (!credentials)
        return CURLE_SSL_CACERT_BADFILE;
    if (gnutls.gnutls_credentials_set(tls->internals, GNUTLS_CRD_CERTIFICATE, credentials) < 0 ||
        gnutls.gnutls_certificate_verify_peers2(tls->internals, &faults) < 0 || faults != 0)
        return CURLE_PEER_FAILED_VERIFICATION;
    fl_vector_free(verified);
    fl_vector_add(verified, leaf->data, leaf->size);
    return CURLE_OK;
}

static int before_gnutls_request(void *context, const char *remote, const char *local,
                                 int remote_port, int local_port) {
    fl_connection *connection = context;
    connection->verdict = verify_with_gnutls(connection);
    return connection->verdict == CURLE_OK ? SEND_REQUEST : ABORT_REQUEST;
}

/* libcurl's own verification is turned off only once ours is in place. */
static bool share_with_gnutls(fl_connection *connection) {
    CURL *easy = connection->easy;
    return fl_curl.easy_setopt(easy, (CURLoption)BEFORE_REQUEST_DATA, connection) == CURLE_OK &&
           fl_curl.easy_setopt(easy, (CURLoption)BEFORE_REQUEST, before_gnutls_request) ==
               CURLE_OK &&
           fl_curl.easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L) == CURLE_OK;
}

/* ---- Any library */

static pthread_once_t choosing = PTHREAD_ONCE_INIT;
static bool (*share)(fl_connection *connection);

static void choose_library(void) {
    const char *name = fl_curl.version_info(CURLVERSION_NOW)->ssl_version;
    if (name && strncmp(name, "OpenSSL/", strlen("OpenSSL/")) == 0 && find_openssl())
        share = share_with_openssl;
    else if (name && strncmp(name, "GnuTLS/", strlen("GnuTLS/")) == 0 && find_gnutls())
        share = share_with_gnutls;
}

const char *fl_trust_file(const fl_request *request) {
    const char *variable = request->certificates_variable;
    const char *file = variable ? fl_environment(variable) : NULL;
    file = file ? file : request->certificates;
    file = file ? file : fl_environment("CURL_CA_BUNDLE");
    file = file ? file : fl_environment("SSL_CERT_FILE");
    return file ? file : fl_curl.version_info(CURLVERSION_NOW)->cainfo;
}

void fl_trust_apply(fl_connection *connection, const char *file) {
    pthread_once(&choosing, choose_library);
    connection->certificates = file;
    bool is_shared = share && share(connection);
    fl_curl.easy_setopt(connection->easy, CURLOPT_CAINFO, is_shared ? NULL : file);
    if (is_shared)
        fl_curl.easy_setopt(connection->easy, CURLOPT_CAPATH, NULL);
}

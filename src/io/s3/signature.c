#include "io/s3/signature.h"

#include <sha2.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define EMPTY_BODY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

enum { DAY_LENGTH = sizeof "20260131" - 1 };

/* ---- SHA-256 and HMAC */

typedef struct digest {
    uint8_t bytes[SHA256_DIGEST_LENGTH];
} digest;

typedef struct hex_digest {
    char text[SHA256_DIGEST_STRING_LENGTH];
} hex_digest;

static hex_digest in_hex(digest value) {
    hex_digest hex = {""};
    for (size_t i = 0; i < 2 * sizeof value.bytes; i++)
        hex.text[i] = "0123456789abcdef"[value.bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return hex;
}

static digest hash_two(const void *first, size_t first_size, const void *second,
                       size_t second_size) {
    SHA2_CTX hash;
    digest result;
    SHA256Init(&hash);
    SHA256Update(&hash, first, first_size);
    SHA256Update(&hash, second, second_size);
    SHA256Final(result.bytes, &hash);
    return result;
}

/* HMAC-SHA256, as RFC 2104 defines it. */
static digest hmac(const void *key, size_t key_size, const char *message) {
    uint8_t inner_key[SHA256_BLOCK_LENGTH] = {0}, outer_key[SHA256_BLOCK_LENGTH];
    if (key_size > sizeof inner_key)
        memcpy(inner_key, hash_two(key, key_size, "", 0).bytes, SHA256_DIGEST_LENGTH);
    else
        memcpy(inner_key, key, key_size);
    for (size_t i = 0; i < sizeof inner_key; i++) {
        outer_key[i] = inner_key[i] ^ 0x5c;
        inner_key[i] ^= 0x36;
    }
    digest inner = hash_two(inner_key, sizeof inner_key, message, strlen(message));
    return hash_two(outer_key, sizeof outer_key, inner.bytes, sizeof inner.bytes);
}

/* ---- Signing */

static void add_header(fl_signed_headers *headers, const char *name, const char *value) {
    headers->items[headers->count++] = (fl_http_header){name, value};
}

/* The signature needs the names in lower case and in alphabetical order. Host is among the headers,
 * so that the host which is sent is always the host which was signed. */
static void choose_headers(const fl_unsigned_request *request, const fl_credentials *credentials,
                           fl_signed_headers *out) {
    struct tm parts;
    strftime(out->date, sizeof out->date, "%Y%m%dT%H%M%SZ", gmtime_r(&request->time, &parts));
    out->count = 0;
    add_header(out, "host", request->host);
    add_header(out, "x-amz-content-sha256", EMPTY_BODY_SHA256);
    add_header(out, "x-amz-date", out->date);
    if (request->requester_pays)
        add_header(out, "x-amz-request-payer", "requester");
    if (*credentials->token)
        add_header(out, "x-amz-security-token", credentials->token);
}

static fl_label join_names(const fl_signed_headers *headers) {
    fl_label names = {""};
    for (size_t i = 0, used = 0; i < headers->count; i++, used = strlen(names.text))
        snprintf(names.text + used, sizeof names.text - used, "%s%s", i > 0 ? ";" : "",
                 headers->items[i].name);
    return names;
}

/* Adds the text, and then one more character. */
static void hash_field(SHA2_CTX *hash, const char *text, uint8_t end) {
    SHA256Update(hash, (const uint8_t *)text, strlen(text));
    SHA256Update(hash, &end, 1);
}

static digest hash_canonical_request(const fl_unsigned_request *request,
                                     const fl_signed_headers *headers, const char *names) {
    SHA2_CTX hash;
    SHA256Init(&hash);
    hash_field(&hash, "GET", '\n');
    hash_field(&hash, request->path, '\n');
    hash_field(&hash, request->query ? request->query : "", '\n');
    for (size_t i = 0; i < headers->count; i++) {
        hash_field(&hash, headers->items[i].name, ':');
        hash_field(&hash, headers->items[i].value, '\n');
    }
    hash_field(&hash, "", '\n');
    hash_field(&hash, names, '\n');
    SHA256Update(&hash, (const uint8_t *)EMPTY_BODY_SHA256, strlen(EMPTY_BODY_SHA256));
    digest result;
    SHA256Final(result.bytes, &hash);
    return result;
}

static digest derive_key(const fl_credentials *credentials, const char *day, const char *region) {
    char secret[sizeof "AWS4" + sizeof credentials->secret];
    snprintf(secret, sizeof secret, "AWS4%s", credentials->secret);
    digest key = hmac(secret, strlen(secret), day);
    const char *parts[] = {region, "s3", "aws4_request"};
    for (size_t i = 0; i < FL_COUNT(parts); i++)
        key = hmac(key.bytes, sizeof key.bytes, parts[i]);
    return key;
}

void fl_s3_sign(const fl_unsigned_request *request, const fl_credentials *credentials,
                fl_signed_headers *out) {
    choose_headers(request, credentials, out);
    fl_label names = join_names(out);
    char day[DAY_LENGTH + 1], scope[64], to_sign[192];
    snprintf(day, sizeof day, "%.*s", DAY_LENGTH, out->date);
    snprintf(scope, sizeof scope, "%s/%s/s3/aws4_request", day, request->region);
    snprintf(to_sign, sizeof to_sign, ALGORITHM "\n%s\n%s\n%s", out->date, scope,
             in_hex(hash_canonical_request(request, out, names.text)).text);
    digest key = derive_key(credentials, day, request->region);
    snprintf(out->authorization, sizeof out->authorization,
             ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", credentials->key, scope,
             names.text, in_hex(hmac(key.bytes, sizeof key.bytes, to_sign)).text);
    add_header(out, "Authorization", out->authorization);
}

/* Carries errors between processes, each with the bytes that the front attached to it.
 *
 * Nobody claims the errors of replaced rows and cancelled batches, so attachments lie in a ring,
 * where a new one pushes out an old one. When many rows fail, the engine reports one of the first.
 * The first attachments since the last claim therefore take the even places, and later ones take
 * the odd places. The ring has no lock, and so is safe across a fork. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "workers/workers.h"

enum { RING_LENGTH = 2048 };

#define ATTACHMENT_BIT (UINT64_C(1) << 63)

typedef struct attachment {
    uint64_t tag;
    size_t size;
    uint8_t bytes[];
} attachment;

static _Atomic(attachment *) ring[RING_LENGTH];
static _Atomic(uint64_t) tags_given[2]; /* Even tags, and odd tags. */
static _Atomic(uint64_t) kept_since_claim;

uint64_t fl_attachment_keep(const void *bytes, size_t size) {
    attachment *kept = malloc(sizeof *kept + size);
    if (!kept)
        return 0;
    bool is_odd = atomic_fetch_add(&kept_since_claim, 1) >= RING_LENGTH / 2;
    uint64_t tag = (2 * atomic_fetch_add(&tags_given[is_odd], 1) + is_odd) | ATTACHMENT_BIT;
    kept->tag = tag;
    kept->size = size;
    memcpy(kept->bytes, bytes, size);
    free(atomic_exchange(&ring[tag % RING_LENGTH], kept));
    return tag;
}

void *fl_attachment_take(uint64_t tag, size_t *size) {
    if (!(tag & ATTACHMENT_BIT))
        return NULL;
    atomic_store(&kept_since_claim, 0);
    attachment *kept = atomic_exchange(&ring[tag % RING_LENGTH], NULL);
    if (!kept)
        return NULL;
    if (kept->tag != tag) {
        free(atomic_exchange(&ring[tag % RING_LENGTH], kept));
        return NULL;
    }
    *size = kept->size;
    return memmove(kept, kept->bytes, *size);
}

fl_outgoing_error fl_outgoing_error_of(const fl_error *error) {
    fl_outgoing_error outgoing = {.error = error};
    outgoing.attachment = fl_attachment_take(error->tag, &outgoing.attachment_size);
    return outgoing;
}

void fl_wire_put_error(fl_wire *wire, const fl_outgoing_error *outgoing) {
    fl_wire_put_number(wire, outgoing->error->status);
    fl_wire_put_number(wire, outgoing->error->row);
    fl_wire_put_text(wire, outgoing->error->message);
    fl_wire_put_sized(wire, outgoing->attachment, outgoing->attachment_size);
}

fl_status fl_wire_get_error(fl_reader *in, fl_error *error) {
    int64_t status = fl_wire_get_number(in), row = fl_wire_get_number(in);
    const char *message = fl_wire_get_text(in);
    size_t size;
    const void *bytes = fl_wire_get_sized(in, &size);
    in->failed |= status < FL_ERROR_ARGUMENT || status > FL_ERROR_CANCELLED;
    FL_TRY(fl_wire_check(in, error));
    error->status = (fl_status)status;
    error->row = row;
    error->tag = size > 0 ? fl_attachment_keep(bytes, size) : 0;
    snprintf(error->message, sizeof error->message, "%s", message);
    return error->status;
}

#include "workers/processes/mailbox.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/numbers.h"

enum { FIRST_CAPACITY = 64 * 1024, HEADER_ROOM = 64 };

static fl_status fail_to_share(fl_error *error) {
    fl_error_from_errno(error, errno, "cannot share memory with a worker process");
    return error->status = FL_ERROR_MEMORY;
}

static uint8_t *contents_of(const fl_mailbox *mailbox) {
    return (uint8_t *)mailbox->header + HEADER_ROOM;
}

int fl_memory_file_create(void) { return memfd_create("feedline", MFD_CLOEXEC); }

fl_status fl_mailbox_open(fl_mailbox *mailbox, int descriptor, fl_error *error) {
    void *memory = mmap(NULL, FIRST_CAPACITY, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED) {
        fl_status status = fail_to_share(error);
        close(descriptor);
        return status;
    }
    *mailbox = (fl_mailbox){.descriptor = descriptor, .header = memory, .mapped = FIRST_CAPACITY};
    return FL_OK;
}

fl_status fl_mailbox_create(fl_mailbox *mailbox, fl_error *error) {
    int descriptor = fl_memory_file_create();
    if (descriptor < 0)
        return fail_to_share(error);
    if (ftruncate(descriptor, FIRST_CAPACITY) != 0) {
        fl_status status = fail_to_share(error);
        close(descriptor);
        return status;
    }
    FL_TRY(fl_mailbox_open(mailbox, descriptor, error));
    mailbox->header->capacity = FIRST_CAPACITY;
    return FL_OK;
}

void fl_mailbox_close(fl_mailbox *mailbox) {
    if (!mailbox->header)
        return;
    munmap(mailbox->header, (size_t)mailbox->mapped);
    close(mailbox->descriptor);
    *mailbox = (fl_mailbox){.descriptor = -1};
}

/* Maps the whole file, which either process may have grown. */
static fl_status follow_growth(fl_mailbox *mailbox, fl_error *error) {
    int64_t capacity = mailbox->header->capacity;
    if (capacity <= mailbox->mapped)
        return FL_OK;
    void *memory =
        mremap(mailbox->header, (size_t)mailbox->mapped, (size_t)capacity, MREMAP_MAYMOVE);
    if (memory == MAP_FAILED)
        return fail_to_share(error);
    mailbox->header = memory;
    mailbox->mapped = capacity;
    return FL_OK;
}

fl_status fl_mailbox_append(fl_mailbox *mailbox, void (*write)(fl_wire *wire, const void *subject),
                            const void *subject, fl_error *error) {
    int64_t start = atomic_load(&mailbox->header->size);
    fl_wire wire = {.size = start};
    write(&wire, subject);
    if (HEADER_ROOM + wire.size > mailbox->header->capacity) {
        /* A page takes no memory until it is written, so the spare half is free. */
        int64_t capacity = fl_round_up(2 * (HEADER_ROOM + wire.size), FIRST_CAPACITY);
        if (ftruncate(mailbox->descriptor, capacity) != 0)
            return fail_to_share(error);
        mailbox->header->capacity = capacity;
    }
    FL_TRY(follow_growth(mailbox, error));
    wire = (fl_wire){.data = contents_of(mailbox), .size = start};
    write(&wire, subject);
    atomic_store_explicit(&mailbox->header->size, wire.size, memory_order_release);
    return FL_OK;
}

void fl_mailbox_clear(fl_mailbox *mailbox, bool for_results) {
    atomic_store(&mailbox->header->size, 0);
    atomic_store(&mailbox->header->has_results, for_results);
}

fl_status fl_mailbox_read(fl_mailbox *mailbox, fl_reader *in, fl_error *error) {
    FL_TRY(follow_growth(mailbox, error));
    int64_t size = fl_clamp(atomic_load(&mailbox->header->size), 0, mailbox->mapped - HEADER_ROOM);
    *in = (fl_reader){.at = contents_of(mailbox), .end = contents_of(mailbox) + size};
    return FL_OK;
}

bool fl_send_notice(int socket, int32_t number) {
    return TEMP_FAILURE_RETRY(send(socket, &number, sizeof number, MSG_NOSIGNAL)) == sizeof number;
}

bool fl_receive_notice(int socket, int32_t *number) {
    return TEMP_FAILURE_RETRY(recv(socket, number, sizeof *number, 0)) == sizeof *number;
}

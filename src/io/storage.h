/* How the rest of the library reaches files, wherever they lie.
 *
 * A storage holds the user's options and one store of each class in list.h. It sends each call to
 * the store that serves the path's scheme. Every path must come from fl_storage_resolve.
 *
 * Any number of threads may use a storage at once. A call that waits for the network gives up when
 * the thread's cancel scope says so. An error gives only the cause, and the caller adds the path
 * to the message. */
#pragma once

#include "base/memory.h"
#include "base/serial.h"
#include "base/text.h"
#include "base/threads/task_pool.h"
#include "io/object.h"

fl_storage *fl_storage_retain(fl_storage *storage);
/* Retains `given`. If `given` is NULL, creates a storage with the default options instead. */
FL_CHECKED fl_status fl_storage_choose(fl_storage *given, fl_storage **out, fl_error *error);
/* Makes a storage that is like `original`, except that fl_storage_read_whole gives up early on a
 * web server, with FL_UNREACHABLE. It remembers dead hosts for as long as it lives. */
FL_CHECKED fl_status fl_storage_for_links(fl_storage *original, fl_storage **out, fl_error *error);
/* Writes the storage's options, which hold no secret. */
void fl_storage_save(const fl_storage *storage, fl_vector *out);
FL_CHECKED fl_status fl_storage_load(fl_reader *in, fl_storage **out, fl_error *error);

/* Is like fl_path_resolve, but also suits the path to the filesystem that will serve it, if any. A
 * scheme that nothing serves is refused. */
FL_CHECKED fl_status fl_storage_resolve(const fl_storage *storage, const char *typed, char **path,
                                        fl_error *error);
/* Returns the end of a resolved path whose folders can be listed, or NULL if none can. */
const char *fl_storage_listable_part(const fl_storage *storage, const char *path);

/* ---- Calls that block the calling thread */

/* Replaces a path whose contents can change, such as one on a branch, with a path that will always
 * mean what the first means now. Most stores leave every path as it is. All paths that are pinned
 * with the same `pins` see one moment; start from an empty list, and free it afterwards. */
FL_CHECKED fl_status fl_storage_pin(fl_storage *storage, char **path, fl_strings *pins,
                                    fl_error *error);
FL_CHECKED fl_status fl_storage_stat(fl_storage *storage, const char *path, fl_entry *out,
                                     fl_error *error);
/* Gives the lister the files and folders that lie directly in `folder`, in any order. */
FL_CHECKED fl_status fl_storage_list(fl_storage *storage, const char *folder,
                                     const fl_lister *lister, fl_error *error);
/* Reads exactly `size` bytes, starting at `offset`. */
FL_CHECKED fl_status fl_storage_read(fl_storage *storage, fl_object object, int64_t offset,
                                     void *data, size_t size, fl_error *error);
/* Reads a range into a new buffer that counts against no budget. */
FL_CHECKED fl_status fl_storage_read_buffer(fl_storage *storage, fl_object object, int64_t offset,
                                            int64_t size, fl_buffer **out, fl_error *error);
/* Reads all of a file that was never listed, into a new buffer from `budget`. */
FL_CHECKED fl_status fl_storage_read_whole(fl_storage *storage, const char *path, fl_budget *budget,
                                           fl_buffer **out, fl_error *error);

/* ---- Reads in the background */

/* The request, and everything that it points to, must stay alive until `done` is called. */
typedef struct fl_read_request {
    fl_object object;
    int64_t offset;
    /* Receives the range, whose length is this buffer's size. If the object's size is
     * FL_UNKNOWN_SIZE, leave this NULL: it is set to a buffer from `budget` with the whole file. */
    fl_buffer *into;
    fl_budget *budget;
    /* Is called exactly once, on another thread, and never from within fl_storage_submit or
     * fl_storage_cancel. `error` is NULL on success. */
    void (*done)(struct fl_read_request *read, const fl_error *error);

    /* The caller sets task.priority and zeroes the rest of these three. */
    fl_task task;
    fl_storage *storage;
    atomic_bool cancelled;
} fl_read_request;

/* Starts the read. It may block threads of the pool `blocking`, and no other threads. */
void fl_storage_submit(fl_storage *storage, fl_read_request *read, fl_task_pool *blocking);
/* Asks for the read to end early. `done` is still called, and may report FL_ERROR_CANCELLED. */
void fl_storage_cancel(fl_storage *storage, fl_read_request *read);
/* Returns true if submitting the read would lead to one blocking call and nothing else. A thread
 * that may block can then call fl_storage_read_now instead. */
bool fl_storage_is_one_call(const fl_storage *storage, const fl_read_request *read);
/* Makes such a read on the calling thread, under its cancel scope. It does not call `done`. */
FL_CHECKED fl_status fl_storage_read_now(fl_storage *storage, fl_read_request *read,
                                         fl_error *error);
/* The most reads that should be in flight at once if any of them may go over a network. */
int64_t fl_storage_most_remote_reads(void);

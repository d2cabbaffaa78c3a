/* What the Python package needs from the library beyond the public API.
 *
 * This header is not installed, and may change in any release. Its functions are exported only from
 * the copy of the library that is inside the package. The rules in feedline.h apply. */
#ifndef FEEDLINE_FRONT_H
#define FEEDLINE_FRONT_H

#include "feedline.h"

#ifdef FL_EXPORTS_FRONT
#define FL_FRONT_API FL_API
#else
#define FL_FRONT_API
#endif

/* ---- Serving a framework's own loader, such as torch's DataLoader. */

/* Returns the name of a built-in random step that the dataset applies, or NULL. */
FL_FRONT_API const char *fl_dataset_random_step(const fl_dataset *dataset);
/* Makes an iterator with one batch, which has these rows in this order. They are numbered as for
 * fl_dataset_take. Random steps depend on `seed` and on the whole list of rows. */
FL_FRONT_API FL_CHECKED fl_status fl_dataset_scan_rows(fl_dataset *dataset, const int64_t *rows,
                                                       int64_t count, uint64_t seed,
                                                       const fl_monitor *monitor, fl_iterator **out,
                                                       fl_error *error);
/* Says that this process is one of `parts` processes that share its rank's work, as the workers of
 * a torch DataLoader do. Once the loader next looks for its ranks, every part counts as a rank. A
 * loader whose options give its rank, or turn sharding off, keeps its rows. */
FL_FRONT_API FL_CHECKED fl_status fl_loader_split_rank(fl_loader *loader, int64_t part,
                                                       int64_t parts, fl_error *error);

/* A feeder makes batches of the rows that its caller names, as a torch sampler does. It has the
 * loader's steps and options, but not its order, and its batches count in the loader's statistics.
 * It works on as many batches at once as the loader would prefetch. A loader may have several
 * feeders. One thread uses a feeder at a time. */
typedef struct fl_feeder fl_feeder;

FL_FRONT_API FL_CHECKED fl_status fl_feeder_create(fl_loader *loader, fl_feeder **out,
                                                   fl_error *error);
/* Drops the batches that have not been taken. */
FL_FRONT_API void fl_feeder_release(fl_feeder *feeder);
/* Asks for one more batch, of any size. Its random steps depend on `key` and on the rows. */
FL_FRONT_API FL_CHECKED fl_status fl_feeder_add(fl_feeder *feeder, const int64_t *rows,
                                                int64_t count, uint64_t key, fl_error *error);
/* Takes the oldest batch. Returns FL_PENDING after the timeout, and FL_END if none was asked for.
 * If the batch has failed, or a step has warned about one of its rows, the result is FL_OK with a
 * NULL batch, and `error` gives the cause. The next call goes on with the next batch. */
FL_FRONT_API FL_CHECKED fl_status fl_feeder_take(fl_feeder *feeder, int timeout_ms, fl_batch **out,
                                                 fl_error *error);

/* A step runner applies some steps to one value at a time, on the calling thread. */
typedef struct fl_step_runner fl_step_runner;

FL_FRONT_API FL_CHECKED fl_status fl_step_runner_create(fl_step *const *steps, int count,
                                                        fl_step_runner **out, fl_error *error);
FL_FRONT_API void fl_step_runner_release(fl_step_runner *runner);
/* Random steps depend on `key`. The caller releases `out->owner`. */
FL_FRONT_API FL_CHECKED fl_status fl_step_runner_apply(const fl_step_runner *runner,
                                                       const fl_array *value, uint64_t key,
                                                       fl_array *out, fl_error *error);

/* Asks whether a state lies part way through a mix that is counted in rows, and that now has `rows`
 * rows. If so, sets `*epoch` to the epoch in which the state goes on, and otherwise to -1. For a
 * state that was saved at the end of a shorter mix, this is the epoch before the one that
 * fl_state_position gives. */
FL_FRONT_API FL_CHECKED fl_status fl_state_unfinished_run(const char *json, int64_t rows,
                                                          int64_t *epoch, fl_error *error);

/* ---- Serving a framework's training loop, such as transformers' Trainer. */

/* Returns how many batches the next iteration has. That is fewer than fl_loader_batches gives if a
 * state has put its start in the middle of an epoch. */
FL_FRONT_API int64_t fl_loader_batches_left(fl_loader *loader);
/* Like fl_loader_state, for the position after the first `batches` batches of the next iteration,
 * or after all of them if it has fewer. Nothing is loaded, and the loader stays where it is. */
FL_FRONT_API FL_CHECKED fl_status fl_loader_state_ahead(fl_loader *loader, int64_t batches,
                                                        char **json, fl_error *error);
/* Gives the id of each row of the latest batch, or -1 for padding and for a bad row's replacement.
 * Unless the dataset is mixed or resampled, a row's id is its number. Release `*ids` with fl_free.
 */
FL_FRONT_API FL_CHECKED fl_status fl_loader_latest_ids(fl_loader *loader, int64_t **ids,
                                                       int64_t *count, fl_error *error);

/* ---- Collation */

/* Checks a collator's name and arguments, as a loader would check those of an fl_collation. */
FL_FRONT_API FL_CHECKED fl_status fl_collator_check(const char *name, const char *arguments,
                                                    fl_error *error);
/* Has the output of a collate_fn carry an object to the trainer. `release` may be called on any
 * thread, and must not wait. Returns false, and does nothing, in a worker process. */
FL_FRONT_API bool fl_batch_keep_object(fl_batch *batch, void *object, void (*release)(void *));
/* Returns that object, or NULL. */
FL_FRONT_API void *fl_batch_object(const fl_batch *batch);
/* Returns true if the first dimension of a column of the batches is their rows. */
FL_FRONT_API bool fl_loader_column_has_rows(fl_loader *loader, int column);

/* ---- Batches */

/* A column of strings, or of lists of strings. */
typedef struct fl_joined_strings {
    fl_dtype dtype;       /* FL_TEXT or FL_BYTES */
    const uint8_t *data;  /* all the strings, end to end */
    const int64_t *sizes; /* each string's size, or -1 for a null */
    /* Each row's number of strings, or -1 for a null. NULL if each row is a single string. */
    const int64_t *lengths;
} fl_joined_strings;

/* Copies a whole column into a batch from fl_batch_create. */
FL_FRONT_API FL_CHECKED fl_status fl_batch_set_strings(fl_batch *batch, const char *name,
                                                       const fl_joined_strings *strings,
                                                       fl_error *error);

/* ---- Nested values */

/* Returns true if a row of the column may have the dtype FL_NESTED. */
FL_FRONT_API bool fl_dataset_holds_nested(const fl_dataset *dataset, int column);
/* Makes a nested value of the items that fl_nested_next would give for it. Release out->data with
 * fl_free. */
FL_FRONT_API FL_CHECKED fl_status fl_nested_encode(const fl_item *items, size_t count,
                                                   fl_array *out, fl_error *error);

/* ---- Sources */

/* Like fl_from_arrow, but the dataset has these classes, and fl_dataset_save writes `tag` in place
 * of the rows. An fl_relinker must then provide the table again. */
FL_FRONT_API FL_CHECKED fl_status fl_from_linked_arrow(struct ArrowArrayStream *stream,
                                                       uint64_t tag, fl_names classes,
                                                       const fl_monitor *monitor, fl_dataset **out,
                                                       fl_error *error);

/* ---- Statistics */

/* For a front that converts each batch before the trainer gets it. Call this once the conversion
 * is done, and the statistics count the time since fl_iterator_next as part of the wait. */
FL_FRONT_API void fl_iterator_count_hand_over(fl_iterator *iterator);

/* ---- Storages */

/* Returns the storage's `arguments` as they are saved with a dataset: a credential that is spelt
 * out in "headers" is left out. The text lives as long as the storage. */
FL_FRONT_API const char *fl_storage_arguments(const fl_storage *storage);

/* ---- Workers: other processes that do some of a loader's work. */

typedef struct fl_workers fl_workers;

/* Ends the workers. Work that is in progress fails, and so does any later work. */
FL_FRONT_API void fl_workers_stop(fl_workers *workers);
FL_FRONT_API void fl_workers_release(fl_workers *workers);

typedef struct fl_front_options {
    /* Optional. The loader retains these workers, and stops them when it is closed. */
    fl_workers *workers;
    /* Optional. Takes the interpreter's lock and gives it back. Returns true if it had to wait. It
     * is called from inside fl_iterator_next, to learn whether callbacks hold that lock. */
    bool (*is_lock_taken)(void);
    /* Optional. It is called on each finished batch, in the workers if there are any. Its output
     * has one row, and the loader hands that over in place of the batch. It must have no `release`.
     */
    const fl_callback *collate_fn;
} fl_front_options;

/* Like fl_loader_create. */
FL_FRONT_API FL_CHECKED fl_status fl_loader_create_for_front(fl_dataset *dataset,
                                                             const fl_loader_options *options,
                                                             const fl_front_options *front,
                                                             fl_loader **out, fl_error *error);

/* ---- Worker processes, which run a dataset's callbacks on this machine.
 *
 * When the first call comes, the library starts a fork server, which is a program of the front's.
 * The server gets a socket and a file as these descriptors. Each message on the socket carries the
 * descriptors of one new worker, and the first of those is that worker's socket. The server forks,
 * and the child calls fl_worker_serve. When the child has ended, the server sends the wait status,
 * as an int32, on the child's socket. When its own socket closes, the server ends its workers. */

enum { FL_SERVER_SOCKET = 3, FL_SERVER_FILE = 4, FL_WORKER_DESCRIPTORS = 3 };

/* `command` is the fork server's path and arguments. `environment` has items like NAME=value.
 * `file` is set to an empty file in memory, which the workers own. The caller writes there whatever
 * the server needs in order to run the callbacks. */
FL_FRONT_API FL_CHECKED fl_status fl_processes_create(int64_t count, fl_names command,
                                                      fl_names environment, int *file,
                                                      fl_workers **out, fl_error *error);

/* A fork server calls this first. From then on the server, and every process that it or a worker
 * starts, is killed when the loader's process ends. */
FL_FRONT_API void fl_server_follow_loader(void);

/* Answers calls until there will be no more. `run` is given the `context` that the callback has in
 * the loader's process. `server` is the process that forked this one. */
FL_FRONT_API void fl_worker_serve(const int descriptors[FL_WORKER_DESCRIPTORS], int64_t server,
                                  fl_status (*run)(void *context, const fl_call *call,
                                                   fl_error *error));

/* ---- Actors: workers that make whole batches, on any machine.
 *
 * The front carries the messages. A loader writes a request for each batch, the front takes it to a
 * batch server that has the same dataset, and the front brings back the reply. Any server can
 * answer any request, and they all give the same batch. */

typedef struct fl_exchange fl_exchange;

typedef struct fl_transport {
    void *context;
    /* Has a request answered, and passes the reply to fl_exchange_finish. Several threads are in
     * this function at once. Requests with lower numbers are needed sooner. */
    fl_status (*exchange)(void *context, fl_exchange *exchange, int64_t number, const void *request,
                          size_t size, fl_error *error);
    /* Optional. As in an fl_callback. */
    void (*host_thread)(void (*body)(void *), void *argument);
    /* Optional. Is called once, by fl_workers_stop or by the last fl_workers_release. */
    void (*stop)(void *context);
} fl_transport;

FL_FRONT_API FL_CHECKED fl_status fl_actors_create(int64_t count, const fl_transport *transport,
                                                   fl_workers **out, fl_error *error);
/* Tells the statistics how many actors are up. */
FL_FRONT_API void fl_exchange_report_actors(fl_exchange *exchange, int64_t up);
/* Returns false once the loader has no use for the reply. */
FL_FRONT_API bool fl_exchange_is_wanted(const fl_exchange *exchange);
/* Reads the reply, which must be aligned to 8 bytes. If the batch failed, so does this call. */
FL_FRONT_API FL_CHECKED fl_status fl_exchange_finish(fl_exchange *exchange, const void *reply,
                                                     size_t size, fl_error *error);

/* A batch server answers one request at a time. */
typedef struct fl_batch_server fl_batch_server;

/* `processes` run the dataset's callbacks, and may be NULL. */
FL_FRONT_API FL_CHECKED fl_status fl_batch_server_create(fl_dataset *dataset, int64_t threads,
                                                         fl_workers *processes,
                                                         fl_batch_server **out, fl_error *error);
FL_FRONT_API void fl_batch_server_release(fl_batch_server *server);
/* Sets `reply` to an array of bytes, whose owner the caller must release. A batch that fails has a
 * reply too. The request must be aligned to 8 bytes. */
FL_FRONT_API FL_CHECKED fl_status fl_batch_server_answer(fl_batch_server *server,
                                                         const void *request, size_t size,
                                                         fl_array *reply, fl_error *error);

/* ---- Rows that are kept in the cache folder, for every process that sees that folder. */

typedef struct fl_keep_options {
    /* Stands for the dataset's callbacks in the name of the rows. If it is NULL, the rows last only
     * while some process has the dataset. */
    const char *key;
    const void *contents; /* Anything else that the rows depend on. */
    size_t contents_size;
    /* If true, a loader reads the rows in any order, and makes those that are missing before it
     * starts. If false, a loader keeps the rows as it makes them. */
    bool materializes;
    fl_monitor monitor;
} fl_keep_options;

/* Makes no rows, except one or two that it compares with rows that were kept before. */
FL_FRONT_API FL_CHECKED fl_status fl_dataset_keep(fl_dataset *dataset,
                                                  const fl_keep_options *options, fl_dataset **out,
                                                  fl_error *error);
/* `kept` must come straight from fl_dataset_keep. Returns the dataset for which the workers of
 * fl_kept_dataset_fill must be made. The caller releases it. */
FL_FRONT_API fl_dataset *fl_kept_dataset_input(const fl_dataset *kept);
/* Makes the rows that the cache folder lacks. `workers` may be NULL. */
FL_FRONT_API FL_CHECKED fl_status fl_kept_dataset_fill(const fl_dataset *kept, fl_workers *workers,
                                                       const fl_monitor *monitor, fl_error *error);

/* ---- filter and flat_map. Of their options, `materializes` is ignored. */

#define FL_CALL_RESULT "result"

/* Makes a dataset whose one column, FL_CALL_RESULT, has the single value that the callback gives
 * for each row. The callback is not tried now. The rows are those that fl_dataset_scan gives. */
FL_FRONT_API FL_CHECKED fl_status fl_dataset_call(fl_dataset *dataset, const fl_callback *callback,
                                                  fl_dtype dtype, fl_dataset **out,
                                                  fl_error *error);

/* Keeps the rows whose verdict is true. `verdicts` must come from fl_dataset_call on `dataset`,
 * with FL_BOOL. `workers` must have been made for `verdicts`, and may be NULL. */
FL_FRONT_API FL_CHECKED fl_status fl_dataset_filter(fl_dataset *dataset, fl_dataset *verdicts,
                                                    const fl_keep_options *options,
                                                    fl_workers *workers, fl_dataset **out,
                                                    fl_error *error);

/* A flat_map's callback packs the new rows for each input into a parcel, and gives its bytes. */
typedef struct fl_parcel fl_parcel;

/* Large values go at once to `folder`, which comes from fl_flat_map_folder. If it is NULL, they
 * stay in the parcel. A sample takes only the first rows. */
FL_FRONT_API FL_CHECKED fl_status fl_parcel_create(const char *folder, bool is_sample,
                                                   fl_parcel **out, fl_error *error);
FL_FRONT_API void fl_parcel_release(fl_parcel *parcel);
/* Returns a batch of one row, which the parcel owns. Fill it and end it for each new row. */
FL_FRONT_API fl_batch *fl_parcel_row(fl_parcel *parcel);
/* Returns FL_END if the parcel is a sample and has enough rows. */
FL_FRONT_API FL_CHECKED fl_status fl_parcel_end_row(fl_parcel *parcel, fl_error *error);
/* The bytes last as long as the parcel. */
FL_FRONT_API FL_CHECKED fl_status fl_parcel_finish(fl_parcel *parcel, fl_array *bytes,
                                                   fl_error *error);

typedef struct fl_flat_map fl_flat_map;

/* `parcels` must come from fl_dataset_call, with FL_BYTES. `empty_object` is what an empty list
 * becomes in a column of objects. */
FL_FRONT_API FL_CHECKED fl_status fl_flat_map_create(fl_dataset *parcels,
                                                     const fl_keep_options *options,
                                                     const fl_array *empty_object,
                                                     fl_flat_map **out, fl_error *error);
FL_FRONT_API void fl_flat_map_release(fl_flat_map *flat_map);
FL_FRONT_API const char *fl_flat_map_folder(const fl_flat_map *flat_map);
/* Returns the dataset for which the workers must be made. The caller releases it. */
FL_FRONT_API fl_dataset *fl_flat_map_input(const fl_flat_map *flat_map);
/* Warns if the callback no longer gives the rows that were kept before. During this call, the
 * callback must make samples without a folder. */
FL_FRONT_API FL_CHECKED fl_status fl_flat_map_check(const fl_flat_map *flat_map,
                                                    const fl_monitor *monitor, fl_error *error);
/* Makes the rows that the cache folder lacks, and gives them all. `workers` may be NULL. */
FL_FRONT_API FL_CHECKED fl_status fl_flat_map_run(const fl_flat_map *flat_map, fl_workers *workers,
                                                  const fl_monitor *monitor, fl_dataset **out,
                                                  fl_error *error);

/* ---- Attachments: bytes that follow an error from one process to the next, such as a pickled
 * exception. The error's `tag` names them. New attachments push out old ones that nobody has
 * taken. */

/* Copies the bytes, and returns a tag that has its highest bit set, or 0 if memory ran out. */
FL_FRONT_API uint64_t fl_attachment_keep(const void *bytes, size_t size);
/* Returns the bytes, which the caller releases with fl_free, or NULL if there are none. */
FL_FRONT_API void *fl_attachment_take(uint64_t tag, size_t *size);

#endif

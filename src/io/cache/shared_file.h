/* A shared file is written once into the cache folder, and is then mapped by any number of
 * processes, which share its pages. It holds a label, the caller's data, and notes that describe
 * the data. The notes are checked against a hash here, and the caller checks the data.
 *
 * A file has no name until it is whole, so a writer that is killed leaves nothing. Deleting a file
 * does not affect its readers. Changing one would: a mapped file that shrinks raises SIGBUS. Each
 * reader therefore holds a lease, which fcntl(2) describes. The kernel tells the lease's holder of
 * any attempt to write or truncate the file, and delays that attempt by 45 seconds.
 *
 * Only a file's owner can have a lease, and network file systems have no nameless files. So each
 * user has files of their own, and only on a local disk. No failure here is reported as an error,
 * because the caller can always keep its data to itself. */
#pragma once

#include "base/bytes.h"
#include "base/text.h"
#include "io/cache/folder.h"

/* What some shared files are made from. */
typedef struct fl_shared_subject {
    uint64_t place;   /* a hash of the paths of the inputs */
    uint64_t version; /* a hash that changes whenever the inputs do */
    const char *path; /* the first input, for the label */
    int64_t likely_size;
} fl_shared_subject;

/* ---- The shelf (shared_shelf.c) */

/* A shared file begins with this, its label and a zero byte. */
#define FL_SHARED_LABEL "table of "
/* The number of hexadecimal digits in a file's name. */
enum { FL_SHARED_NAME_DIGITS = 48 };

/* Returns a file's name on the shelf FL_TABLES. `key` tells a subject's files apart. */
fl_label fl_shared_name(const fl_shared_subject *subject, fl_cache_key key);
/* Deletes the files that were made from other versions of the subject. Then deletes the files that
 * have gone unused for longest, until the shelf and the subject's likely size fit in a tenth of the
 * space that the shelf could use. Files that are in use stay. Returns whether a file of
 * the subject can now be created. */
bool fl_shared_make_room(const fl_shared_subject *subject);

/* ---- Writing */

typedef struct fl_shared_file fl_shared_file;

/* Starts a file. Returns NULL if the cache folder cannot take one of the subject's likely size. */
fl_shared_file *fl_shared_file_create(const fl_shared_subject *subject);
/* Appends the parts end to end, at a multiple of 8 bytes. Returns their offset, or -1 if they could
 * not be written or the disk is nearly full. Any thread may call this. */
int64_t fl_shared_file_append(fl_shared_file *file, const fl_bytes *parts, int count);
/* Ends the file with its notes, and offers it to other processes. If this returns true, the file
 * may be read as if it had been opened. */
bool fl_shared_file_publish(fl_shared_file *file, fl_cache_key key, const fl_vector *notes);

/* ---- Reading */

/* Returns NULL if there is no such file, or it is damaged. Free `notes` in either case. */
fl_shared_file *fl_shared_file_open(const fl_shared_subject *subject, fl_cache_key key,
                                    fl_vector *notes);
void fl_shared_file_close(fl_shared_file *file);
/* Returns the offset at which the appended data ends. */
int64_t fl_shared_file_size(const fl_shared_file *file);
/* Returns a descriptor for pread, which the file keeps. */
int fl_shared_file_descriptor(const fl_shared_file *file);
/* Maps the first `size` bytes until the file is closed, or returns NULL. Call this only once. */
const uint8_t *fl_shared_file_map(fl_shared_file *file, int64_t size);
/* Call this before each short spell of reading. It returns false, from then on, once something has
 * tried to change the file. The file must then not be read again. */
bool fl_shared_file_is_unchanged(const fl_shared_file *file);
/* Deletes a file whose data has proved to be damaged, so that a later run writes it again. */
void fl_shared_file_discard(const fl_shared_file *file);

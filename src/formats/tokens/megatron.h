/* Reads the .idx file that Megatron keeps beside a .bin file of tokens.
 *
 * The .bin is cut into sequences, and a document is a run of sequences. Most documents are a single
 * sequence. All numbers are little-endian. There are three layouts:
 *  - "MMIDIDX": a header; the sequences' int32 lengths; their int64 offsets in bytes; each
 *    document's first sequence as int64, followed by the number of sequences; and sometimes an int8
 *    mode for each sequence.
 *  - fairseq's "MMIDIDX", from which that came. It has sequences but no documents.
 *  - "TNTIDX", which Megatron wrote until 2023 for --dataset-impl lazy or cached. Its offsets count
 *    tokens. */
#pragma once

#include "base/bytes.h"
#include "io/storage.h"

enum { FL_MEGATRON_HEADER_SIZE = 56 }; /* for the longest of the three */

typedef struct fl_megatron_index {
    fl_dtype dtype;
    int64_t sequences, documents;
    /* Where each array lies in the .idx. Only "TNTIDX" has a `lengths_at` of 0. A `documents_at` of
     * 0 means that each sequence is a document. */
    int64_t lengths_at, offsets_at, documents_at;
} fl_megatron_index;

/* `start` is the beginning of an .idx of `file_size` bytes. Returns FL_DECLINED if it has none of
 * Megatron's magic numbers. */
FL_CHECKED fl_status fl_megatron_parse(fl_bytes start, int64_t file_size, fl_megatron_index *out,
                                       fl_error *error);

typedef struct fl_megatron_file {
    fl_storage *storage; /* borrowed */
    fl_object object;    /* the .idx */
    int64_t data_size;   /* of the .bin, in bytes */
    fl_megatron_index index;
} fl_megatron_file;

/* Fills in `file->index`, and checks that the last sequence ends where the .bin does. This takes
 * three small reads. Returns FL_DECLINED as fl_megatron_parse does. */
FL_CHECKED fl_status fl_megatron_open(fl_megatron_file *file, fl_error *error);
/* Sets ends[i] to the number of tokens in the .bin up to the end of document `first + i`. Fails
 * unless the documents follow one another without gaps. */
FL_CHECKED fl_status fl_megatron_read_ends(const fl_megatron_file *file, int64_t first,
                                           int64_t count, int64_t *ends, fl_error *error);

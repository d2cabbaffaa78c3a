#include "formats/tokens/megatron.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "kernels/cast.h"

enum { SEQUENCES_IN_READ = 1 << 16 };

/* ---- The header */

static bool take_magic(fl_bytes *in, const char *magic, size_t size) {
    return in->size >= size && memcmp(in->data, magic, size) == 0 && fl_bytes_take(in, size);
}

/* A number that is missing, or too large to be right, becomes FL_HUGE_SIZE. */
static int64_t take_number(fl_bytes *in, size_t size) {
    uint64_t number = 0;
    const uint8_t *bytes = fl_bytes_take(in, size);
    if (bytes)
        memcpy(&number, bytes, size);
    return bytes && number < FL_HUGE_SIZE ? (int64_t)number : FL_HUGE_SIZE;
}

static fl_status refuse_size(fl_error *error) {
    return FL_FAIL(error, FL_ERROR_DATA,
                   "its size does not match its header, so it was cut short or is damaged");
}

/* Codes 6 and 7 are floats, whose widths Megatron has changed over time. Codes 9 and 10 are
 * fairseq's, and some forks of Megatron use them too. */
static fl_status take_version_and_dtype(fl_bytes *in, size_t code_size, fl_dtype *out,
                                        fl_error *error) {
    static const fl_dtype dtypes[] = {[1] = FL_UINT8,  [2] = FL_INT8,   [3] = FL_INT16,
                                      [4] = FL_INT32,  [5] = FL_INT64,  [8] = FL_UINT16,
                                      [9] = FL_UINT32, [10] = FL_UINT64};
    int64_t version = take_number(in, 8), code = take_number(in, code_size);
    if (version == FL_HUGE_SIZE || code == FL_HUGE_SIZE)
        return refuse_size(error);
    if (version != 1)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it is in version %lld of Megatron's format, but only 1 is known",
                       (long long)version);
    *out = code < (int64_t)FL_COUNT(dtypes) ? dtypes[code] : FL_BOOL;
    if (*out == FL_BOOL)
        return FL_FAIL(error, FL_ERROR_DATA, "its dtype code is %lld, which is not an integer type",
                       (long long)code);
    return FL_OK;
}

/* A list of documents ends with the number of sequences. A writer that was never told where
 * documents end leaves only a zero there. */
static void set_documents(fl_megatron_index *index, int64_t at, int64_t entries) {
    index->documents_at = entries > 1 ? at : 0;
    index->documents = entries > 1 ? entries - 1 : index->sequences;
}

static fl_status parse_mapped(fl_bytes in, int64_t file_size, fl_megatron_index *out,
                              fl_error *error) {
    enum { FAIRSEQ_HEADER_SIZE = 26, HEADER_SIZE = 34 };
    FL_TRY(take_version_and_dtype(&in, 1, &out->dtype, error));
    int64_t sequences = out->sequences = take_number(&in, 8);
    bool is_fairseq = file_size == FAIRSEQ_HEADER_SIZE + 12 * sequences;
    int64_t entries = is_fairseq ? 0 : take_number(&in, 8);
    out->lengths_at = is_fairseq ? FAIRSEQ_HEADER_SIZE : HEADER_SIZE;
    out->offsets_at = out->lengths_at + 4 * sequences;
    set_documents(out, out->offsets_at + 8 * sequences, entries);
    int64_t modes = file_size - (out->offsets_at + 8 * sequences + 8 * entries);
    return modes == 0 || modes == sequences ? FL_OK : refuse_size(error);
}

/* The arrays are the sequences' places among the dimensions, their offsets, the dimensions, and the
 * documents. The first two have an extra entry for the end. */
static fl_status parse_lazy(fl_bytes in, int64_t file_size, fl_megatron_index *out,
                            fl_error *error) {
    FL_TRY(take_version_and_dtype(&in, 8, &out->dtype, error));
    int64_t width = take_number(&in, 8), sequences = out->sequences = take_number(&in, 8);
    int64_t dimensions = take_number(&in, 8), entries = take_number(&in, 8);
    out->offsets_at = FL_MEGATRON_HEADER_SIZE + 8 * (sequences + 1);
    int64_t documents_at = out->offsets_at + 8 * (sequences + 1) + 8 * dimensions;
    set_documents(out, documents_at, entries);
    if (file_size == documents_at - 8)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it is in fairseq's old format, which adds 1 to each token; write it again "
                       "with --dataset-impl mmap");
    bool is_sound = width == fl_dtype_size(out->dtype) && file_size == documents_at + 8 * entries;
    return is_sound ? FL_OK : refuse_size(error);
}

fl_status fl_megatron_parse(fl_bytes start, int64_t file_size, fl_megatron_index *out,
                            fl_error *error) {
    *out = (fl_megatron_index){0};
    if (take_magic(&start, "MMIDIDX\0\0", 9))
        return parse_mapped(start, file_size, out, error);
    if (take_magic(&start, "TNTIDX\0\0", 8))
        return parse_lazy(start, file_size, out, error);
    return FL_DECLINED;
}

/* ---- The arrays */

static fl_status read_items(const fl_megatron_file *file, int64_t array_at, int64_t first,
                            int64_t count, int64_t width, void *out, fl_error *error) {
    return count == 0 ? FL_OK
                      : fl_storage_read(file->storage, file->object, array_at + first * width, out,
                                        (size_t)(count * width), error);
}

static fl_status refuse_sequence(const fl_megatron_file *file, int64_t sequence, fl_error *error) {
    if (sequence + 1 < file->index.sequences)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "sequence %lld does not lie between its neighbours in the .bin, so the "
                       ".idx is damaged",
                       (long long)sequence);
    return FL_FAIL(error, FL_ERROR_DATA,
                   "its sequences do not end where the .bin does, at byte %lld; the .bin was cut "
                   "short, or belongs to another .idx",
                   (long long)file->data_size);
}

/* Sets starts[0] to starts[count] to the first token of each sequence from `first` on. The entry
 * after the last sequence is the number of tokens. `lengths` is room for `count` items. */
static fl_status read_starts(const fl_megatron_file *file, int64_t first, int64_t count,
                             int64_t *starts, int32_t *lengths, fl_error *error) {
    const fl_megatron_index *index = &file->index;
    int64_t width = fl_dtype_size(index->dtype), unit = index->lengths_at ? width : 1;
    int64_t end = file->data_size / width * unit;
    bool reaches_end = first + count == index->sequences;
    starts[count] = end;
    FL_TRY(read_items(file, index->offsets_at, first, count + !(reaches_end && index->lengths_at),
                      8, starts, error));
    FL_TRY(read_items(file, index->lengths_at, first, index->lengths_at ? count : 0, 4, lengths,
                      error));
    if (reaches_end && starts[count] != end)
        return refuse_sequence(file, index->sequences, error);
    if (starts[0] < 0 || starts[0] > end || starts[0] % unit != 0 || (first == 0 && starts[0] != 0))
        return refuse_sequence(file, first, error);
    for (int64_t i = 0; i < count; i++)
        if (starts[i + 1] < starts[i] || starts[i + 1] > end ||
            (index->lengths_at && starts[i + 1] - starts[i] != lengths[i] * unit))
            return refuse_sequence(file, first + i, error);
    for (int64_t i = 0, shift = __builtin_ctzll((uint64_t)unit); i <= count; i++)
        starts[i] >>= shift;
    return FL_OK;
}

fl_status fl_megatron_open(fl_megatron_file *file, fl_error *error) {
    uint8_t header[FL_MEGATRON_HEADER_SIZE];
    int64_t size = fl_min(file->object.size, sizeof header);
    FL_TRY(read_items(file, 0, 0, size, 1, header, error));
    FL_TRY(fl_megatron_parse((fl_bytes){header, (size_t)size}, file->object.size, &file->index,
                             error));
    int64_t count = fl_min(file->index.sequences, 1), starts[2];
    int32_t length;
    return read_starts(file, file->index.sequences - count, count, starts, &length, error);
}

/* Sets ends[i] to the number of sequences up to the end of document `first + i`, and `*start` to
 * the first sequence of document `first`. */
static fl_status read_documents(const fl_megatron_file *file, int64_t first, int64_t count,
                                int64_t *start, int64_t *ends, fl_error *error) {
    const fl_megatron_index *index = &file->index;
    *start = first;
    for (int64_t i = 0; i < count; i++)
        ends[i] = first + i + 1;
    if (index->documents_at == 0)
        return FL_OK;
    FL_TRY(read_items(file, index->documents_at, first, 1, 8, start, error));
    FL_TRY(read_items(file, index->documents_at, first + 1, count, 8, ends, error));
    bool is_sound = (first == 0 ? *start == 0 : *start >= 0) &&
                    (first + count < index->documents || ends[count - 1] == index->sequences);
    for (int64_t i = 0; i < count; i++)
        is_sound &= ends[i] >= (i > 0 ? ends[i - 1] : *start) && ends[i] <= index->sequences;
    if (is_sound)
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA,
                   "its documents do not cover its %lld sequences in order; pass length to read "
                   "the tokens in windows",
                   (long long)index->sequences);
}

fl_status fl_megatron_read_ends(const fl_megatron_file *file, int64_t first, int64_t count,
                                int64_t *ends, fl_error *error) {
    int64_t sequence;
    FL_TRY(read_documents(file, first, count, &sequence, ends, error));
    int64_t last = ends[count - 1], most = fl_min(last - sequence, SEQUENCES_IN_READ);
    int64_t *starts = malloc((size_t)(most + 1) * (sizeof(int64_t) + sizeof(int32_t)));
    fl_status status = starts ? FL_OK : FL_OUT_OF_MEMORY(error);
    for (int64_t done = 0; status == FL_OK && done < count; sequence += most) {
        int64_t length = fl_min(last - sequence, most);
        status = read_starts(file, sequence, length, starts, (int32_t *)(starts + most + 1), error);
        for (; status == FL_OK && done < count && ends[done] <= sequence + length; done++)
            ends[done] = starts[ends[done] - sequence];
    }
    free(starts);
    return status;
}

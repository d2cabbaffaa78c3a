#include "formats/tokens/shard.h"

#include "base/numbers.h"
#include "formats/npy/npy.h"
#include "kernels/cast.h"

/* llm.c's header is 256 int32, of which the first three are a magic number, a version and the
 * number of tokens. */
enum {
    LLMC_HEADER_SIZE = 1024,
    LLMC_GPT2 = 20240520,       /* uint16 */
    LLMC_LLAMA3 = 20240801,     /* uint32 */
    LLMC_EVALUATION = 20240522, /* questions and their answers, such as HellaSwag's */
};

static fl_status parse_llmc(const uint8_t *header, int64_t file_size, fl_token_layout *out,
                            fl_error *error) {
    int64_t count = fl_load_le32(header + 8), data_size = file_size - LLMC_HEADER_SIZE;
    /* Some of llm.c's descendants write uint32 under GPT-2's magic number. */
    bool is_wide = fl_load_le32(header) == LLMC_LLAMA3 || data_size == 4 * count;
    *out = (fl_token_layout){
        .dtype = is_wide ? FL_UINT32 : FL_UINT16, .offset = LLMC_HEADER_SIZE, .count = count};
    if (data_size == count * fl_dtype_size(out->dtype))
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA,
                   "its llm.c header describes %lld tokens of %s, or %lld bytes, but it has %lld",
                   (long long)count, fl_dtype_name(out->dtype),
                   (long long)(LLMC_HEADER_SIZE + count * fl_dtype_size(out->dtype)),
                   (long long)file_size);
}

static fl_status parse_npy(fl_bytes start, int64_t file_size, fl_token_layout *out,
                           fl_error *error) {
    fl_npy_header header;
    FL_TRY(fl_npy_parse(start, file_size, &header, error));
    if (!fl_is_token_dtype(header.dtype))
        return FL_FAIL(error, FL_ERROR_DATA, "it holds %s, but tokens are integers",
                       fl_dtype_name(header.dtype));
    if (header.is_fortran_order)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "its array is in Fortran order, so a row's tokens do not lie together; save "
                       "np.ascontiguousarray(array) instead");
    if (header.data_offset + header.data_size < file_size)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "%lld bytes follow its array; save each array in a file of its own",
                       (long long)(file_size - header.data_offset - header.data_size));
    *out = (fl_token_layout){header.dtype, header.is_big_endian, header.data_offset,
                             header.data_size / fl_dtype_size(header.dtype)};
    return FL_OK;
}

fl_status fl_token_header_parse(fl_bytes start, int64_t file_size, fl_token_layout *out,
                                fl_error *error) {
    if (fl_is_npy(start))
        return parse_npy(start, file_size, out, error);
    switch (start.size >= 3 * sizeof(int32_t) ? fl_load_le32(start.data) : 0) {
    case LLMC_GPT2:
    case LLMC_LLAMA3: return parse_llmc(start.data, file_size, out, error);
    case LLMC_EVALUATION:
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it is one of llm.c's evaluation files, and not a shard of tokens; name the "
                       "shards with a pattern that leaves it out");
    default: return FL_DECLINED;
    }
}

fl_status fl_token_layout_of_bare(fl_dtype dtype, int64_t file_size, fl_token_layout *out,
                                  fl_error *error) {
    if (file_size % fl_dtype_size(dtype) != 0)
        return FL_FAIL(error, FL_ERROR_DATA, "its %lld bytes are not a whole number of %s tokens",
                       (long long)file_size, fl_dtype_name(dtype));
    *out = (fl_token_layout){.dtype = dtype, .count = file_size / fl_dtype_size(dtype)};
    return FL_OK;
}

static void swap_bytes(uint8_t *numbers, int64_t count, int64_t width) {
    for (uint8_t *number = numbers; number < numbers + count * width; number += width) {
        for (uint8_t *low = number, *high = number + width - 1; low < high; low++, high--) {
            uint8_t byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

#define WIDEN(type)                                                                                \
    for (int64_t i = 0; i < count; i++)                                                            \
        out[i] = (int64_t)((const type *)in)[i];                                                   \
    return true

/* Returns false if a token is too large. */
static bool widen(int64_t *restrict out, const void *restrict in, fl_dtype dtype, int64_t count) {
    switch (dtype) {
    case FL_UINT8: WIDEN(uint8_t);
    case FL_INT8: WIDEN(int8_t);
    case FL_UINT16: WIDEN(uint16_t);
    case FL_INT16: WIDEN(int16_t);
    case FL_UINT32: WIDEN(uint32_t);
    case FL_INT32: WIDEN(int32_t);
    default: return fl_cast(out, FL_INT64, in, dtype, count, false) == count;
    }
}

/* Each piece is copied aside before its result is written, and the result never reaches the stored
 * tokens of later pieces. */
fl_status fl_tokens_widen(const fl_token_layout *layout, const uint8_t *stored, int64_t count,
                          int64_t *out, fl_error *error) {
    enum { PIECE = 1024 };
    int64_t width = fl_dtype_size(layout->dtype);
    for (int64_t done = 0; done < count; done += PIECE) {
        _Alignas(int64_t) uint8_t piece[PIECE * sizeof(int64_t)];
        int64_t length = fl_min(count - done, PIECE);
        memcpy(piece, stored + done * width, (size_t)(length * width));
        if (layout->is_big_endian)
            swap_bytes(piece, length, width);
        if (!widen(out + done, piece, layout->dtype, length))
            return FL_FAIL(error, FL_ERROR_DATA, "a token is too large for int64");
    }
    return FL_OK;
}

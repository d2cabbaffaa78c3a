#include "formats/parquet/encoding.h"

#include <string.h>

#include "base/input_limits.h"
#include "base/numbers.h"

/* Returns the `index`th number of `bits` bits, packed from the lowest bit. Bits past the end of the
 * input read as 0. */
static inline uint64_t packed_at(fl_bytes in, int bits, int64_t index) {
    size_t first_bit = (size_t)index * (size_t)bits, at = first_bit / 8;
    __extension__ unsigned __int128 word = 0;
    if (at + sizeof word <= in.size)
        memcpy(&word, in.data + at, sizeof word);
    else if (at < in.size)
        memcpy(&word, in.data + at, in.size - at);
    return (uint64_t)(word >> first_bit % 8) &
           (bits == 64 ? UINT64_MAX : (UINT64_C(1) << bits) - 1);
}

static inline void put(void *out, size_t size, int64_t index, uint64_t value) {
    if (size == 1)
        ((uint8_t *)out)[index] = (uint8_t)value;
    else if (size == 4)
        ((uint32_t *)out)[index] = (uint32_t)value;
    else
        ((uint64_t *)out)[index] = value;
}

/* Consumes a bit-packed group of `stored` numbers. Only the first `wanted` must be present, because
 * writers may leave out the padding after them. */
static bool take_packed(fl_bytes *in, int bits, int64_t stored, int64_t wanted, fl_bytes *out) {
    *out = *in;
    if ((size_t)fl_divide_up(wanted * bits, 8) > in->size)
        return false;
    return fl_bytes_take(in, (size_t)fl_min(stored * bits / 8, (int64_t)in->size));
}

/* The fast path for dictionary indexes. Unpacks as many as can be read with whole 8-byte loads, and
 * returns how many that was. */
static int64_t unpack_indexes(fl_bytes in, int bits, uint32_t *out, int64_t count) {
    uint64_t mask = (UINT64_C(1) << bits) - 1, word;
    count = in.size < sizeof word || bits == 0
                ? 0
                : fl_min(count, (int64_t)(in.size - sizeof word) * 8 / bits);
    for (size_t i = 0, at = 0; i < (size_t)count; i++, at += (size_t)bits) {
        memcpy(&word, in.data + at / 8, sizeof word);
        out[i] = (uint32_t)(word >> at % 8 & mask);
    }
    return count;
}

bool fl_decode_runs(fl_bytes in, int bits, void *out, size_t size, int64_t count) {
    for (int64_t done = 0, length; done < count; done += length) {
        uint64_t header;
        if (!fl_bytes_varint(&in, &header) || header >> 1 == 0 || header > UINT32_MAX)
            return false;
        int64_t stored = (int64_t)(header >> 1) * (header & 1 ? 8 : 1);
        length = fl_min(stored, count - done);
        fl_bytes packed = in;
        if (header & 1 ? !take_packed(&in, bits, stored, length, &packed)
                       : !fl_bytes_take(&in, (size_t)fl_divide_up(bits, 8)))
            return false;
        uint64_t repeated = packed_at(packed, bits, 0);
        int64_t quickly = header & 1 && size == 4
                              ? unpack_indexes(packed, bits, (uint32_t *)out + done, length)
                              : 0;
        for (int64_t i = quickly; header & 1 && i < length; i++)
            put(out, size, done + i, packed_at(packed, bits, i));
        if (!(header & 1) && size == 1)
            memset((uint8_t *)out + done, (uint8_t)repeated, (size_t)length);
        for (int64_t i = 0; !(header & 1) && size > 1 && i < length; i++)
            put(out, size, done + i, repeated);
    }
    return true;
}

static bool take_sized(fl_bytes *in, fl_bytes *out) {
    const uint8_t *size = fl_bytes_take(in, 4);
    out->size = size ? fl_load_le32(size) : 0;
    out->data = fl_bytes_take(in, out->size);
    return size && out->data;
}

bool fl_decode_levels(fl_bytes *in, int64_t encoding, int highest, uint8_t *out, int64_t count) {
    int bits = fl_bits_for(highest);
    fl_bytes levels;
    if (encoding == FL_ENCODING_RLE)
        return take_sized(in, &levels) && fl_decode_runs(levels, bits, out, 1, count);
    /* The deprecated BIT_PACKED encoding packs from the highest bit. */
    const uint8_t *packed = fl_bytes_take(in, (size_t)fl_divide_up(count * bits, 8));
    memset(out, 0, (size_t)count);
    for (int64_t bit = 0; packed && bit < count * bits; bit++)
        out[bit / bits] = (uint8_t)(out[bit / bits] << 1 | (packed[bit / 8] >> (7 - bit % 8) & 1));
    return packed && encoding == FL_ENCODING_BIT_PACKED;
}

/* Decodes DELTA_BINARY_PACKED integers of `size` bytes each, and consumes them from `in`. */
static bool decode_deltas(fl_bytes *in, void *out, size_t size, int64_t count) {
    uint64_t block, parts, total, value, least;
    if (!fl_bytes_varint(in, &block) || !fl_bytes_varint(in, &parts) ||
        !fl_bytes_varint(in, &total) || !fl_bytes_varint(in, &value) || total != (uint64_t)count ||
        block > INT32_MAX || parts == 0 || block / parts == 0 || block / parts % 8 != 0)
        return false;
    value = (uint64_t)fl_unzigzag(value);
    if (count > 0)
        put(out, size, 0, value);
    for (int64_t done = 1, each = (int64_t)(block / parts); done < count;) {
        const uint8_t *widths = fl_bytes_varint(in, &least) ? fl_bytes_take(in, parts) : NULL;
        if (!widths)
            return false;
        for (uint64_t part = 0; part < parts && done < count; part++) {
            int64_t length = fl_min(each, count - done);
            fl_bytes packed;
            if (widths[part] > 64 || !take_packed(in, widths[part], each, length, &packed))
                return false;
            for (int64_t i = 0; i < length; i++) {
                value += (uint64_t)fl_unzigzag(least) + packed_at(packed, widths[part], i);
                put(out, size, done++, value);
            }
        }
    }
    return true;
}

static bool decode_delta_lengths(fl_bytes in, uint32_t *lengths, fl_bytes *out, int64_t count) {
    bool sound = decode_deltas(&in, lengths, 4, count);
    for (int64_t i = 0; sound && i < count; i++) {
        out[i] = (fl_bytes){fl_bytes_take(&in, lengths[i]), lengths[i]};
        sound = out[i].data != NULL;
    }
    return sound;
}

#define DAMAGED(error) FL_BAD_PARQUET(error, "a page's values are damaged")

/* Allocates memory that lasts as long as the decoded values that point into it. */
static fl_status keep_memory(const fl_decoding *how, int64_t size, uint8_t **out, fl_error *error) {
    fl_buffer *buffer;
    FL_TRY(fl_buffer_create(how->budget, size, &buffer, error));
    fl_buffer_attach(how->keeper, buffer);
    *out = buffer->data;
    return FL_OK;
}

/* Decodes DELTA_BYTE_ARRAY, in which each value is a prefix of the previous value followed by bytes
 * of its own. */
static fl_status decode_delta_bytes(const fl_decoding *how, fl_bytes in, uint32_t *lengths,
                                    fl_bytes *out, int64_t count, fl_error *error) {
    uint32_t *shared = lengths + count;
    if (!decode_deltas(&in, shared, 4, count) || !decode_delta_lengths(in, lengths, out, count))
        return DAMAGED(error);
    int64_t total = 0;
    for (int64_t i = 0, before = 0; i < count; i++) {
        if (shared[i] > before)
            return DAMAGED(error);
        before = (int64_t)shared[i] + lengths[i];
        total = fl_min(total + before, FL_HUGE_SIZE);
    }
    FL_TRY(fl_limit_check(FL_LIMIT_PAGE, total, "a page", error));
    uint8_t *at;
    FL_TRY(keep_memory(how, total, &at, error));
    for (int64_t i = 0; i < count; at += out[i++].size) {
        if (i > 0)
            memcpy(at, out[i - 1].data, shared[i]);
        memcpy(at + shared[i], out[i].data, out[i].size);
        out[i] = (fl_bytes){at, (size_t)shared[i] + lengths[i]};
    }
    return FL_OK;
}

/* Returns the size of a value in a PLAIN page. For booleans and for byte strings of variable
 * length, returns the size once decoded. */
static size_t physical_size(const fl_parquet_leaf *leaf) {
    static const size_t sizes[] = {1, 4, 8, 12, 4, 8, sizeof(fl_bytes)};
    return leaf->physical == FL_PHYSICAL_FIXED_BYTES ? (size_t)leaf->fixed_length
                                                     : sizes[leaf->physical];
}

static bool decode_plain(const fl_parquet_leaf *leaf, fl_bytes in, void *out, int64_t count) {
    size_t size = physical_size(leaf);
    if (leaf->physical == FL_PHYSICAL_BYTES) {
        for (int64_t i = 0; i < count; i++)
            if (!take_sized(&in, (fl_bytes *)out + i))
                return false;
    } else if (leaf->physical == FL_PHYSICAL_BOOLEAN) {
        for (int64_t i = 0; i < count; i++)
            put(out, 1, i, packed_at(in, 1, i));
        return (size_t)fl_divide_up(count, 8) <= in.size;
    } else if ((size_t)count * size > in.size) {
        return false;
    } else if (leaf->physical == FL_PHYSICAL_FIXED_BYTES) {
        for (int64_t i = 0; i < count; i++)
            ((fl_bytes *)out)[i] = (fl_bytes){in.data + (size_t)i * size, size};
    } else {
        memcpy(out, in.data, (size_t)count * size);
    }
    return true;
}

/* Decodes BYTE_STREAM_SPLIT, which stores the first byte of every value, then the second byte of
 * every value, and so on. */
static fl_status decode_split(const fl_decoding *how, fl_bytes in, void *out, int64_t count,
                              fl_error *error) {
    size_t size = physical_size(how->leaf);
    if (how->leaf->physical == FL_PHYSICAL_BOOLEAN || how->leaf->physical == FL_PHYSICAL_BYTES ||
        (size_t)count * size != in.size)
        return DAMAGED(error);
    uint8_t *joined = out;
    if (how->leaf->physical == FL_PHYSICAL_FIXED_BYTES)
        FL_TRY(keep_memory(how, (int64_t)in.size, &joined, error));
    for (size_t byte = 0; byte < size; byte++)
        for (size_t i = 0; i < (size_t)count; i++)
            joined[i * size + byte] = in.data[byte * (size_t)count + i];
    if (joined != out)
        decode_plain(how->leaf, (fl_bytes){joined, in.size}, out, count);
    return FL_OK;
}

/* For byte strings, `out` must be followed by scratch space for two uint32_t for each value. */
static fl_status decode_physical(const fl_decoding *how, int64_t encoding, fl_bytes in, void *out,
                                 int64_t count, fl_error *error) {
    fl_physical physical = (fl_physical)how->leaf->physical;
    bool sound;
    fl_bytes runs;
    if (encoding == FL_ENCODING_BYTE_STREAM_SPLIT)
        return decode_split(how, in, out, count, error);
    if (encoding == FL_ENCODING_DELTA_BYTES && physical >= FL_PHYSICAL_BYTES)
        return decode_delta_bytes(how, in, (uint32_t *)((fl_bytes *)out + count), out, count,
                                  error);
    if (encoding == FL_ENCODING_PLAIN)
        sound = decode_plain(how->leaf, in, out, count);
    else if (encoding == FL_ENCODING_RLE && physical == FL_PHYSICAL_BOOLEAN)
        sound = take_sized(&in, &runs) && fl_decode_runs(runs, 1, out, 1, count);
    else if (encoding == FL_ENCODING_DELTA &&
             (physical == FL_PHYSICAL_INT32 || physical == FL_PHYSICAL_INT64))
        sound = decode_deltas(&in, out, physical_size(how->leaf), count);
    else if (encoding == FL_ENCODING_DELTA_LENGTHS && physical == FL_PHYSICAL_BYTES)
        sound = decode_delta_lengths(in, (uint32_t *)((fl_bytes *)out + count), out, count);
    else
        return FL_BAD_PARQUET(error, "encoding number %lld cannot be read for this type",
                              (long long)encoding);
    return sound ? FL_OK : DAMAGED(error);
}

fl_status fl_decode_values(const fl_decoding *how, int64_t encoding, fl_bytes in, void *out,
                           int64_t count, fl_error *error) {
    if (count == 0)
        return FL_OK;
    size_t size = how->leaf->physical >= FL_PHYSICAL_BYTES ? sizeof(fl_bytes) + 2 * sizeof(uint32_t)
                                                           : physical_size(how->leaf);
    fl_buffer *physical;
    FL_TRY(fl_buffer_create(how->budget, count * (int64_t)size, &physical, error));
    fl_status status = decode_physical(how, encoding, in, physical->data, count, error);
    if (status == FL_OK)
        status = fl_convert_values(how->leaf, physical->data, out, count, error);
    fl_buffer_release(physical);
    return status;
}

"""XXH64 with seed 0, as xxHash's specification defines it. It shares no code with libxxhash."""

import struct

PRIME_1, PRIME_2, PRIME_3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
PRIME_4, PRIME_5 = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5
MASK = 2**64 - 1


def rotate(value, bits):
    value &= MASK
    return (value << bits | value >> (64 - bits)) & MASK


def absorb(lane, word):
    return rotate(lane + word * PRIME_2, 31) * PRIME_1 & MASK


def hash_stripes(data):
    lanes = [PRIME_1 + PRIME_2, PRIME_2, 0, -PRIME_1]
    for words in struct.iter_unpack("<4Q", data):
        lanes = list(map(absorb, lanes, words))
    state = sum(map(rotate, lanes, (1, 7, 12, 18)))
    for lane in lanes:
        state = ((state ^ absorb(0, lane)) * PRIME_1 + PRIME_4) & MASK
    return state


def xxh64(data):
    whole = len(data) // 32 * 32
    state, rest = (hash_stripes(data[:whole]) if whole else PRIME_5) + len(data), data[whole:]
    while len(rest) >= 8:
        state = rotate(state ^ absorb(0, int.from_bytes(rest[:8], "little")), 27)
        state, rest = state * PRIME_1 + PRIME_4, rest[8:]
    if len(rest) >= 4:
        state = rotate(state ^ int.from_bytes(rest[:4], "little") * PRIME_1, 23)
        state, rest = state * PRIME_2 + PRIME_3, rest[4:]
    for byte in rest:
        state = rotate(state ^ byte * PRIME_5, 11) * PRIME_1
    state &= MASK
    state = (state ^ state >> 33) * PRIME_2 & MASK
    state = (state ^ state >> 29) * PRIME_3 & MASK
    return state ^ state >> 32

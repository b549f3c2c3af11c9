/* The accelerator's arithmetic in C, for the software that it is compared with. */
#include <stdint.h>

#include "accel_regs.h"

#define INLINE static inline __attribute__((always_inline))
#define POINT ACCEL_FRAC_BITS
#define ONE (1 << POINT)
#define HALF (ONE / 2)
#define WORD_MAX ((1 << (ACCEL_WORD_BITS - 1)) - 1)
#define SUM_LIMIT ((int64_t)(WORD_MAX + 1) << POINT)

INLINE int fits(int64_t sum)
{
    return __builtin_expect((uint64_t)(sum + SUM_LIMIT) < 2 * SUM_LIMIT, 1);
}

/* To the nearest even word, saturated. */
INLINE int32_t rounded(int64_t sum)
{
    sum += (HALF - 1) + ((uint32_t)sum >> POINT & 1);
    return fits(sum) ? (int32_t)(sum >> POINT) : sum < 0 ? ~WORD_MAX : WORD_MAX;
}

/* With the whole part saturated, and all the fraction bits. */
INLINE int64_t kept(int64_t sum)
{
    if (fits(sum + HALF))
        return sum;
    return (sum < 0 ? -SUM_LIMIT : SUM_LIMIT - ONE) + ((sum + HALF) & (ONE - 1)) - HALF;
}

/* TANH_TABLE and its constants come from the file that includes this one. */
INLINE int32_t tanh_word(int32_t word)
{
    uint32_t position = (uint32_t)(word < 0 ? -word : word) << 1;
    position = position > LAST_POSITION ? LAST_POSITION : position;
    const uint32_t *ends = &TANH_TABLE[position >> OFFSET_BITS];
    uint32_t rise = (ends[1] - ends[0]) * (position & ((1 << OFFSET_BITS) - 1)) >> OFFSET_BITS;
    int32_t swing = (ends[0] + rise + (1 << (GUARD_BITS - 1))) >> GUARD_BITS;
    return word < 0 ? -swing : swing;
}

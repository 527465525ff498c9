/* SPDX-License-Identifier: Apache-2.0 */
#include "tar/tar.h"

#include <string.h>

static bool base256_number(const uint8_t *field, size_t size, int64_t *ret)
{
        const uint8_t invert = field[0] & 0x40 ? 0xff : 0;
        uint64_t value = (field[0] ^ invert) & 0x7f;

        for (size_t i = 1; i < size; i++) {
                if (value >> 55)
                        return false;
                value = value << 8 | (uint8_t) (field[i] ^ invert);
        }

        *ret = invert ? -(int64_t) value - 1 : (int64_t) value;
        return true;
}

bool tar_number(const char *field, size_t size, int64_t *ret)
{
        int64_t value = 0;
        size_t i = 0;

        if (field[0] & 0x80)
                return base256_number((const uint8_t *) field, size, ret);

        while (i < size && (field[i] == ' ' || field[i] == '\0'))
                i++;
        for (; i < size && field[i] >= '0' && field[i] <= '7'; i++)
                value = value * 8 + (field[i] - '0');
        while (i < size && field[i] == ' ')
                i++;

        *ret = value;
        return i == size || field[i] == '\0';
}

unsigned tar_checksum(const struct tar_header *header)
{
        const uint8_t *bytes = (const uint8_t *) header;
        unsigned sum = 0;

        for (size_t i = 0; i < TAR_BLOCK; i++)
                sum += bytes[i];
        for (size_t i = 0; i < sizeof(header->checksum); i++)
                sum += ' ' - (uint8_t) header->checksum[i];
        return sum;
}

bool tar_checksum_valid(const struct tar_header *header)
{
        int64_t stated, sum = tar_checksum(header);

        if (!tar_number(header->checksum, sizeof(header->checksum), &stated))
                return false;
        if (stated == sum)
                return true;

        /* Some old programs summed signed bytes. */
        for (size_t i = 0; i < TAR_BLOCK; i++)
                if (((const uint8_t *) header)[i] & 0x80)
                        sum -= 256;
        return stated == sum;
}

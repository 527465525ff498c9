/* SPDX-License-Identifier: Apache-2.0 */
#include "records/checksum.h"

#include <endian.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "records/format.h"

#define COVERED (SECTOR_SIZE - sizeof(uint64_t))

uint64_t checksum(const void *data, size_t size)
{
        return XXH3_64bits(data, size);
}

void checksum_seal(void *sector)
{
        uint64_t sum = htole64(checksum(sector, COVERED));

        memcpy((char *) sector + COVERED, &sum, sizeof(sum));
}

bool checksum_holds(const void *sector)
{
        uint64_t sum = htole64(checksum(sector, COVERED));

        return memcmp((const char *) sector + COVERED, &sum, sizeof(sum)) == 0;
}

/* SPDX-License-Identifier: Apache-2.0 */
/* The tar of an arriving layer, as a source that waits for each file that is still missing. */
#pragma once

#include "content/arriving-files.h"
#include "unpack/reassembly-record.h"

struct arriving_tar {
        struct source source;
        const struct arriving_files *files;
        struct reassembly_reader *record;
        struct reassembly_item item; /* what is left of it */
        int fd;                      /* of the file being read */
};

/* It can be closed whatever the result, and also if it is all zeros. */
int arriving_tar_open(struct arriving_tar *tar, const struct arriving_files *files);
void arriving_tar_close(struct arriving_tar *tar);

static inline bool arriving_tar_has_ended(const struct arriving_tar *tar)
{
        return tar->item.type == ITEM_TAR_END;
}

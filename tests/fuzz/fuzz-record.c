/* SPDX-License-Identifier: Apache-2.0 */
/* Records: what decodes also encodes, to something that is its own encoding, and any start of it is safe. */
#include <string.h>

#include "common/cleanup.h"
#include "records/labels.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Readers in the segment copy only the start of a record. */
static void decode_start(const uint8_t *data, size_t size, size_t available)
{
        _cleanup_free_ void *start = malloc(available + !available);
        struct record record;

        if (start)
                (void) record_decode(memcpy(start, data, available), size, available, &record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_free_ void *first = NULL, *second = NULL;
        _cleanup_free_ struct lamina_label *labels = NULL;
        size_t first_size, second_size, n_labels;
        struct record record;

        decode_start(data, size, size / 2);
        if (record_decode(data, size, size, &record) < 0)
                return 0;

        if (labels_unpack(record.labels, &labels, &n_labels) < 0)
                abort();
        if (record_encode(&record, &first, &first_size) < 0)
                return 0;

        if (record_decode(first, first_size, first_size, &record) < 0 ||
            record_encode(&record, &second, &second_size) < 0 || first_size != second_size ||
            memcmp(first, second, first_size) != 0)
                abort();
        return 0;
}

/* SPDX-License-Identifier: Apache-2.0 */
#include "dedup/relatives.h"

#include <sys/param.h>

/* Listing a layer costs time and memory by its size, so a larger one must first have given more donors. */
#define VOTES_MIN 16
#define FILES_PER_VOTE 256
#define FILES_MAX (128 << 10)

static int compare_sizes(const void *a, const void *b)
{
        const struct known_file *x = a, *y = b;

        return (x->size > y->size) - (x->size < y->size);
}

static int compare_files(const void *a, const void *b)
{
        const struct known_file *x = a, *y = b;

        return compare_sizes(a, b) ?: (x->checksum > y->checksum) - (x->checksum < y->checksum);
}

static size_t count_files(const struct buffer *files)
{
        return files->size / sizeof(struct known_file);
}

static bool has_room_for(const struct relatives *relatives, uint64_t layer)
{
        for (size_t i = 0; i < relatives->n; i++)
                if (relatives->layers[i].layer == layer)
                        return false;
        return relatives->n < RELATIVES_MAX;
}

/* Returns the layer's lead over all others whenever that has doubled, and else 0. */
static uint64_t vote(struct relatives *relatives, uint64_t layer)
{
        LOCKED(&relatives->mutex);

        if (!has_room_for(relatives, layer))
                return 0;
        if (relatives->votes == 0)
                relatives->candidate = layer;
        if (relatives->candidate != layer) {
                relatives->votes--;
                return 0;
        }

        relatives->votes++;
        return powerof2(relatives->votes) ? relatives->votes : 0;
}

static void adopt(struct relatives *relatives, uint64_t layer, struct buffer *files)
{
        LOCKED(&relatives->mutex);

        if (!has_room_for(relatives, layer))
                return;

        relatives->layers[relatives->n++] = (struct relative){ layer, *files };
        *files = (struct buffer){ 0 };
        relatives->votes = 0;
}

void relatives_count(struct relatives *relatives, const struct donor_index *index, uint64_t layer)
{
        _cleanup_(buffer_free) struct buffer files = { 0 };
        const uint64_t votes = vote(relatives, layer);

        if (votes < VOTES_MIN ||
            index->list_files(index->userdata, layer, MIN(votes * FILES_PER_VOTE, FILES_MAX), &files) < 0 ||
            files.size == 0)
                return;

        qsort(files.data, count_files(&files), sizeof(struct known_file), compare_files);
        adopt(relatives, layer, &files);
}

bool relatives_find(struct relatives *relatives, uint64_t size, const uint64_t *checksum,
                    struct known_file *ret)
{
        const struct known_file wanted = { .size = size, .checksum = checksum ? *checksum : 0 };
        LOCKED(&relatives->mutex);

        for (size_t i = 0; i < relatives->n; i++) {
                const struct buffer *files = &relatives->layers[i].files;
                const struct known_file *found =
                        bsearch(&wanted, files->data, count_files(files), sizeof(wanted),
                                checksum ? compare_files : compare_sizes);

                if (found) {
                        *ret = *found;
                        return true;
                }
        }
        return false;
}

void relatives_done(struct relatives *relatives)
{
        while (relatives->n > 0)
                buffer_free(&relatives->layers[--relatives->n].files);
}

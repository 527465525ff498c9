/* SPDX-License-Identifier: Apache-2.0 */
/* The files of an image archive, in a directory or at known places in a tar, as an origin of blobs. */
#pragma once

#include "image/blob.h"
#include "tar/tar.h"

#define FILE_OCI_LAYOUT "oci-layout"
#define FILE_OCI_INDEX "index.json"
#define FILE_DOCKER_MANIFEST "manifest.json"

struct member;

struct bundle {
        struct origin origin;
        int fd; /* borrowed */
        bool is_directory;
        bool follow_links; /* out of a directory */
        bool is_flat;      /* blobs lie at its top, as in the "dir" format */

        void *members; /* a search tree */
        size_t n_members;
        size_t names_size;
};

void bundle_init(struct bundle *bundle, struct observer *observer);
void bundle_done(struct bundle *bundle);

/* Notes a tar's entry, whose clean path is `path` and whose content is at `offset` of `fd`. The last one
 * wins. */
int bundle_add(struct bundle *bundle, const char *path, const struct tar_entry *entry, uint64_t offset);

bool bundle_has_file(struct bundle *bundle, const char *path);
int bundle_read_json(struct bundle *bundle, const char *path, json_t **ret);

/* Whether a manifest.json is that of skopeo's "dir" format. */
bool bundle_is_dir_format(const json_t *manifest);

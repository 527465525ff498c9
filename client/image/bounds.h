/* SPDX-License-Identifier: Apache-2.0 */
/* Limits on images, far above real ones. docs/images.md lists them. */
#pragma once

#define MANIFEST_SIZE_MAX                                                                                    \
        (4 << 20) /* also of an index and of manifest.json; the size that registries accept */
#define CONFIG_SIZE_MAX (8 << 20)
#define INDEX_DEPTH_MAX 8
#define MANIFESTS_MAX 4096 /* visited in one archive or pull, since nested indexes multiply */
#define TAGS_MAX 1024      /* of one image in an archive */
#define MEMBERS_MAX 100000 /* entries in an image archive */
#define MEMBER_NAMES_MAX (16 << 20)
#define MEMBER_LINKS_MAX 40

#define JOBS_DEFAULT 4
#define JOBS_MAX 32

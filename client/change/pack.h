/* SPDX-License-Identifier: Apache-2.0 */
/* Writing changes as a layer tar. The same changes give the same bytes. */
#pragma once

#include "base/epoch.h"
#include "change/compare.h"
#include "unpack/omissions.h"

struct pack_report {
        struct omissions left_out;
        struct omissions changed; /* files that were written to while they were read */
        struct omissions sparse;
        struct omissions init_changed, init_moved, init_copied;
};

/* No file's time is later than `epoch`. The sink also gets empty writes, at which it may report progress. */
int changes_pack(const struct change_set *set, int64_t epoch, struct sink *sink, struct pack_report *report);

/* The same for the changes that `list` visits, each directory before what is in it. */
int changes_pack_from(int (*list)(void *context, change_visitor visit, void *userdata), void *context,
                      int64_t epoch, struct sink *sink, struct pack_report *report);

void pack_report_warn(const struct pack_report *report, lamina_warning_fn warning, void *userdata);

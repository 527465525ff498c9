/* SPDX-License-Identifier: Apache-2.0 */
/* The caller's descriptor as a sink that can be cancelled while its reader stalls. */
#pragma once

#include "base/stream.h"
#include "image/observer.h"

struct outlet {
        struct sink sink;
        int fd;
        int write_flags;
        struct observer *observer;
};

void outlet_init(struct outlet *outlet, int fd, struct observer *observer);

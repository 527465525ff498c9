/* SPDX-License-Identifier: Apache-2.0 */
/* What it costs to keep a call's message. sd-bus does not tell, so its arguments are added up. */
#pragma once

#include <stdint.h>
#include <systemd/sd-bus.h>

struct request_size {
        uint64_t bytes;
        uint64_t n_fds;
};

/* Stops counting once it is past `max_bytes`. Leaves the message rewound. */
int request_measure(sd_bus_message *message, uint64_t max_bytes, struct request_size *ret);

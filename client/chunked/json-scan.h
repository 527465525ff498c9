/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Picking values out of JSON as it arrives, with memory for one string. Jansson would not do: it builds the
 * whole document, which takes many times its size, and a large layer has tens of megabytes of it.
 *
 * It is no validator: commas and colons count as blanks. Damage gives -EBADMSG.
 */
#pragma once

#include "base/observer.h"
#include "base/stream.h"
#include "common/buffer.h"

/* Starts with its first two members set. */
struct json_scan {
        struct source *source;
        struct observer *observer;
        struct buffer text; /* read and not yet scanned */
};

void json_scan_done(struct json_scan *scan);

/* Returns 1 if anything follows, and 0 once the source has ended. */
int json_scan_more(struct json_scan *scan);

/* Enters an object or an array. Returns 1, or 0 for a null. */
int json_scan_enter(struct json_scan *scan, char bracket);

/* Each returns 1 before the next value, or 0 after leaving the array or object. A key is lent as a string is.
 */
int json_scan_element(struct json_scan *scan);
int json_scan_member(struct json_scan *scan, const char **ret_key);

/* Lends a string, with its escapes as they are, until the next call. Returns its length. A null is empty. */
int json_scan_string(struct json_scan *scan, const char **ret);

/* A whole number from 0 to 10^18 - 1. */
int json_scan_number(struct json_scan *scan, uint64_t *ret);

int json_scan_skip(struct json_scan *scan);

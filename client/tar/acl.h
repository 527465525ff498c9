/* SPDX-License-Identifier: Apache-2.0 */
/*
 * POSIX ACLs in the text form that GNU tar, star and bsdtar write. libacl would look names up among this
 * machine's users, who are not the image's.
 */
#pragma once

#include "common/buffer.h"

/*
 * Fills `value` with the xattr that Linux takes for the ACL, and returns its number of entries. Sets no
 * message: -ESRCH is for a name that comes without a number, and -EINVAL for a malformed text.
 */
int acl_encode(const char *text, struct buffer *value);

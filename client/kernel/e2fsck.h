/* SPDX-License-Identifier: Apache-2.0 */
/* Running e2fsck(8), whose work no library does. */
#pragma once

#include <stdbool.h>

/*
 * Checks an image that is not mounted. -EUCLEAN, with the first fault as the message, if faults remain.
 * The program shares the open file, so a lock on it lasts until the program ends, even if we die first.
 */
int e2fsck_run(int image_fd, bool repair);

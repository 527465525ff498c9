/* SPDX-License-Identifier: Apache-2.0 */
/* One mutex for state of the whole process. fork() waits for it, so no child finds that state half changed.
 */
#pragma once

#include <pthread.h>

extern pthread_mutex_t fork_mutex;

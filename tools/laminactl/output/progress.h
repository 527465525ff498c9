/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Progress bars on standard error, if that is a terminal: one for each subject that is being worked on.
 * Call progress_begin(), give the library the two callbacks with any userdata, then call progress_clear().
 */
#pragma once

#include <lamina.h>

/* From here on, Ctrl-C cancels the call that reports its progress. */
void progress_begin(void);

/* The same, but signals stay as they are. */
void progress_show(void);

int progress_report(void *userdata, const struct lamina_progress *progress);
void progress_warning(void *userdata, const char *message);

/* Takes the bars off the screen. Messages do this themselves. */
void progress_clear(void);

/* After that, leaves a line with what a pull took. */
void progress_sum_up(uint64_t downloaded, uint64_t spared);

/* SPDX-License-Identifier: Apache-2.0 */
/* Messages for the operator: to the journal if standard error leads there, else to standard error. */
#pragma once

#include <syslog.h>

#include "common/cleanup.h"

/* Call once, before there are threads. $LAMINA_LOG_LEVEL is error, warning, info (the default) or debug. */
void log_open(void);

/* Safe from any thread. Control characters are escaped. A negative `code` appends its description. */
void log_message(int priority, int code, const char *format, ...) _printf_(3, 4);

#define log_debug(...) log_message(LOG_DEBUG, 0, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, 0, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, 0, __VA_ARGS__)
#define log_error(...) log_message(LOG_ERR, 0, __VA_ARGS__)

/* These take a negative errno, and return it. */
#define log_errno(priority, code, ...)                                                                       \
        ({                                                                                                   \
                int logged_ = (code);                                                                        \
                log_message(priority, logged_, __VA_ARGS__);                                                 \
                logged_ < 0 ? logged_ : -EIO;                                                                \
        })
#define log_warning_errno(code, ...) log_errno(LOG_WARNING, code, __VA_ARGS__)
#define log_error_errno(code, ...) log_errno(LOG_ERR, code, __VA_ARGS__)

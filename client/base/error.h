/* SPDX-License-Identifier: Apache-2.0 */
/* The calling thread's last error message. All of these take and return a negative errno. */
#pragma once

#include <stdbool.h>

#include "common/cleanup.h"

#define ERROR_SIZE 4096

void error_format(int code, bool described, const char *format, ...) _printf_(3, 4);
void error_format_prefix(int code, const char *format, ...) _printf_(2, 3);

/* Sets the message. Control characters and invalid UTF-8 in the arguments are escaped. */
#define error_set(code, ...)                                                                                 \
        ({                                                                                                   \
                int code_ = (code);                                                                          \
                error_format(code_, false, __VA_ARGS__);                                                     \
                code_ < 0 ? code_ : -EIO;                                                                    \
        })

/* The same, followed by ": " and the errno's description. */
#define error_errno(code, ...)                                                                               \
        ({                                                                                                   \
                int code_ = (code);                                                                          \
                error_format(code_, true, __VA_ARGS__);                                                      \
                code_ < 0 ? code_ : -EIO;                                                                    \
        })

/* Puts what was being done, and ": ", before the message that a callee has set. */
#define error_prefix(code, ...)                                                                              \
        ({                                                                                                   \
                int code_ = (code);                                                                          \
                error_format_prefix(code_, __VA_ARGS__);                                                     \
                code_ < 0 ? code_ : -EIO;                                                                    \
        })

#define error_oom() error_set(-ENOMEM, "out of memory")

/* Keeps a message across clean-up that may fail in turn, or carries it to another thread. */
struct saved_error {
        int code;
        char message[ERROR_SIZE];
};

void error_save(struct saved_error *saved);
void error_restore(const struct saved_error *saved);

/* Whatever fails in the rest of this scope leaves the message as it is now. */
#define KEEP_ERROR()                                                                                         \
        _cleanup_(error_restore) struct saved_error saved_error_;                                            \
        error_save(&saved_error_)

/* SPDX-License-Identifier: Apache-2.0 */
#include "base/error.h"

#include <lamina.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static _Thread_local char last_error[ERROR_SIZE];
static _Thread_local int last_code;

/* A long subject is cut so that the cause, which follows it, always fits. */
static void compose(const char *subject, const char *cause)
{
        char message[ERROR_SIZE];
        size_t cause_size = cause ? strlen(cause) : 0, used;

        if (cause_size > ERROR_SIZE - 64)
                return;

        used = utf8_escape(message, sizeof(message) - cause_size - 2, subject);
        if (cause)
                (void) stpcpy(stpcpy(message + used, ": "), cause);
        (void) stpcpy(last_error, message);
}

static const char *describe(int code)
{
        if (code == -ENOSYS)
                return "a system call is missing (Lamina needs Linux 5.12, and no seccomp filter that hides it)";
        return strerrordesc_np(-code);
}

void error_format(int code, bool described, const char *format, ...)
{
        char subject[ERROR_SIZE];
        va_list arguments;

        va_start(arguments, format);
        (void) vsnprintf(subject, sizeof(subject), format, arguments);
        va_end(arguments);

        last_code = code < 0 ? code : -EIO;
        compose(subject, described && code < 0 ? describe(code) : NULL);
}

void error_format_prefix(int code, const char *format, ...)
{
        char subject[ERROR_SIZE];
        va_list arguments;

        va_start(arguments, format);
        (void) vsnprintf(subject, sizeof(subject), format, arguments);
        va_end(arguments);

        last_code = code < 0 ? code : -EIO;
        compose(subject, last_error);
}

void error_save(struct saved_error *saved)
{
        saved->code = last_code;
        (void) stpcpy(saved->message, last_error);
}

void error_restore(const struct saved_error *saved)
{
        last_code = saved->code;
        (void) stpcpy(last_error, saved->message);
}

const char *lamina_last_error(void)
{
        return last_error;
}

int lamina_last_error_code(void)
{
        return last_code;
}

/* SPDX-License-Identifier: Apache-2.0 */
#include "output/message.h"

#include <poll.h>
#include <stdarg.h>

#include "output/failure.h"
#include "output/progress.h"
#include "output/text.h"

#define MESSAGE_SIZE 8192

static bool left;

bool reader_left(void)
{
        return left;
}

static bool is_about_closed_output(int error, const char *text)
{
        struct pollfd output = { .fd = STDOUT_FILENO };

        if (abs(error) != EPIPE && !strstr(text, strerror(EPIPE)))
                return false;
        return poll(&output, 1, 0) > 0 && (output.revents & (POLLERR | POLLHUP));
}

/* One write, so that the messages of many processes do not mix. */
static void print(const char *kind, const char *text)
{
        _cleanup_free_ char *escaped = text_escaped(text);

        progress_clear();
        fprintf(stderr, "laminactl: %s%s\n", kind, escaped);
}

void message_print(const char *kind, const char *format, ...)
{
        char text[MESSAGE_SIZE];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        print(kind, text);
}

void message_failure(int error, const char *format, ...)
{
        const char *cause = lamina_last_error();
        _cleanup_free_ char *whole = NULL;
        char text[MESSAGE_SIZE];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        if (is_about_closed_output(error, text)) {
                left = true;
                return;
        }

        whole = format_string("%s%s%s", text, error ? ": " : "", error ? strerror(abs(error)) : "");
        print("", whole);

        /* A message that quotes the library's has its cause. */
        failure_note(abs(error == 0 && *cause && strstr(text, cause) ? lamina_last_error_code() : error),
                     whole);
}

void message_usage(const struct cli *cli, const char *format, ...)
{
        const struct command *command = cli ? cli->command : NULL;
        char text[MESSAGE_SIZE];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        print("", text);
        failure_note(FAILURE_USAGE, text);
        fprintf(stderr, "Try \"laminactl %s%s--help\".\n", command ? command->name : "", command ? " " : "");
}

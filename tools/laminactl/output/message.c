/* SPDX-License-Identifier: Apache-2.0 */
#include "output/message.h"

#include <poll.h>
#include <stdarg.h>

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

void message_print(const char *kind, int error, const char *format, ...)
{
        _cleanup_free_ char *escaped = NULL;
        char text[MESSAGE_SIZE];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        if (is_about_closed_output(error, text)) {
                left = true;
                return;
        }

        /* One write, so that the messages of many processes do not mix. */
        progress_clear();
        escaped = text_escaped(text);
        fprintf(stderr, "laminactl: %s%s%s%s\n", kind, escaped, error ? ": " : "",
                error ? strerror(abs(error)) : "");
}

void message_usage(const struct cli *cli, const char *format, ...)
{
        const struct command *command = cli ? cli->command : NULL;
        char text[MESSAGE_SIZE];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        note("%s", text);
        fprintf(stderr, "Try \"laminactl %s%s--help\".\n", command ? command->name : "", command ? " " : "");
}

/* SPDX-License-Identifier: Apache-2.0 */
#include "log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#define MESSAGE_SIZE 4096

static int max_priority = LOG_INFO;
static bool use_journal;

/* The variable alone does not tell: it is inherited by children whose output goes elsewhere. */
static bool stderr_is_journal(void)
{
        const char *stream = getenv("JOURNAL_STREAM");
        char expected[64];
        struct stat st;

        if (!stream || fstat(STDERR_FILENO, &st) < 0)
                return false;

        (void) snprintf(expected, sizeof(expected), "%ju:%ju", (uintmax_t) st.st_dev, (uintmax_t) st.st_ino);
        return strcmp(stream, expected) == 0;
}

void log_open(void)
{
        static const char *const names[] = {
                [LOG_ERR] = "error", [LOG_WARNING] = "warning", [LOG_INFO] = "info", [LOG_DEBUG] = "debug"
        };
        const char *level = getenv("LAMINA_LOG_LEVEL");

        use_journal = stderr_is_journal();
        if (!level)
                return;

        for (int priority = 0; priority < (int) ELEMENTSOF(names); priority++)
                if (names[priority] && strcmp(level, names[priority]) == 0) {
                        max_priority = priority;
                        return;
                }
        log_warning("ignoring LAMINA_LOG_LEVEL=%s (use error, warning, info or debug)", level);
}

/* `escaped` has room for four times the text. C1 controls are 0xc2 and a byte below 0xa0. */
static void escape(char *escaped, const char *text)
{
        for (const unsigned char *c = (const unsigned char *) text; *c; c++)
                if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
                        escaped += sprintf(escaped, "\\xc2\\x%02x", *++c);
                else if (*c < ' ' || *c == 0x7f)
                        escaped += sprintf(escaped, "\\x%02x", *c);
                else
                        *escaped++ = (char) *c;
        *escaped = '\0';
}

void log_message(int priority, int code, const char *format, ...)
{
        const char *cause = code < 0 ? strerrordesc_np(-code) : NULL;
        char text[MESSAGE_SIZE], escaped[4 * MESSAGE_SIZE];
        va_list arguments;

        if (priority > max_priority)
                return;

        va_start(arguments, format);
        (void) vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);
        escape(escaped, text);

        if (!use_journal || sd_journal_print(priority, "%s%s%s", escaped, cause ? ": " : "", cause ?: "") < 0)
                (void) fprintf(stderr, "laminad: %s%s%s\n", escaped, cause ? ": " : "", cause ?: "");
}

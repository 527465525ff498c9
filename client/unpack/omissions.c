/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/omissions.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void omissions_add(struct omissions *omissions, const char *format, ...)
{
        char text[sizeof(omissions->first)];
        va_list arguments;

        if (omissions->count++ > 0)
                return;

        va_start(arguments, format);
        (void) vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);
        utf8_escape(omissions->first, sizeof(omissions->first), text);
}

void omissions_warn(const struct omissions *omissions, const char *what, lamina_warning_fn warning,
                    void *userdata)
{
        char message[2 * sizeof(omissions->first)], more[40] = "";

        if (omissions->count == 0 || !warning)
                return;

        if (omissions->count > 1)
                (void) snprintf(more, sizeof(more), ", and %" PRIu64 " more", omissions->count - 1);
        (void) snprintf(message, sizeof(message), "%s: %s%s", what, omissions->first, more);
        warning(userdata, message);
}

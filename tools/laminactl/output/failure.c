/* SPDX-License-Identifier: Apache-2.0 */
#include "output/failure.h"

#include "output/json.h"
#include "util.h"

static char *first_message;
static int first_error;

static const char *code_of(int error)
{
        static const struct {
                int error;
                const char *code;
        } codes[] = {
                { FAILURE_USAGE, "usage" },
                { ENOENT, "not-found" },
                { ENOEXEC, "no-platform" },
                { ENOTUNIQ, "ambiguous" },
                { EEXIST, "exists" },
                { EBUSY, "busy" },
                { ENOTEMPTY, "busy" },
                { EACCES, "denied" },
                { EPERM, "denied" },
                { ECONNREFUSED, "unreachable" },
                { ECONNRESET, "unreachable" },
                { EHOSTUNREACH, "unreachable" },
                { ETIMEDOUT, "timed-out" },
                { EKEYREJECTED, "untrusted" },
                { EREMOTEIO, "registry-error" },
                { EPROTO, "protocol-error" },
                { EBADMSG, "damaged" },
                { EUCLEAN, "damaged" },
                { ENOSPC, "no-space" },
                { EDQUOT, "no-space" },
                { EFBIG, "too-large" },
                { E2BIG, "too-large" },
                { EINVAL, "invalid" },
                { EOPNOTSUPP, "unsupported" },
                { EMEDIUMTYPE, "unsupported" },
                { ECANCELED, "cancelled" },
        };

        for (size_t i = 0; i < ELEMENTSOF(codes); i++)
                if (codes[i].error == error)
                        return codes[i].code;
        return "failed";
}

void failure_note(int error, const char *message)
{
        if (first_message)
                return;

        first_message = format_string("%s", message);
        first_error = error;
}

void failure_print(bool taken)
{
        struct json json = { .one_line = true };

        if (!first_message || ((taken || json_was_written()) && dup2(STDERR_FILENO, STDOUT_FILENO) < 0))
                return;

        json_begin_object(&json, NULL);
        json_begin_object(&json, "error");
        json_string(&json, "code", code_of(first_error));
        json_string(&json, "message", first_message);
        json_end_object(&json);
        json_end_object(&json);
        (void) fflush(stdout);
}

/* SPDX-License-Identifier: Apache-2.0 */
#include "base/epoch.h"

#include <inttypes.h>

#include "base/error.h"

#define EPOCH_MAX INT64_C(253402300799) /* the last second that RFC 3339 can write */

int epoch_choose(bool given, uint64_t value, int64_t *ret)
{
        const char *text = secure_getenv("SOURCE_DATE_EPOCH");
        char *rest;

        *ret = EPOCH_NONE;
        if (given) {
                *ret = (int64_t) value;
                return value <= EPOCH_MAX
                               ? 0
                               : error_set(-EINVAL, "the epoch %" PRIu64 " is past the year 9999", value);
        }
        if (!text || *text == '\0')
                return 0;

        *ret = strtoll(text, &rest, 10);
        if (*text < '0' || *text > '9' || *rest != '\0' || *ret > EPOCH_MAX)
                return error_set(-EINVAL,
                                 "SOURCE_DATE_EPOCH is \"%s\", which is not a time in seconds since 1970",
                                 text);
        return 0;
}

/* SPDX-License-Identifier: Apache-2.0 */
/* The release, as the build gives it. */
#include <lamina.h>

const char *lamina_version(void)
{
        return LAMINA_VERSION;
}

/* SPDX-License-Identifier: Apache-2.0 */
#include "common/lazy.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/fork-mutex.h"

/* dlopen() leaves no errno, and may blame the last directory that it searched. */
static int explain(const char *soname, char error[static LAZY_ERROR_SIZE])
{
        _cleanup_close_ int fd = open("/", O_PATH | O_CLOEXEC);
        const int cause = fd < 0 ? errno : 0;

        if (cause == EMFILE || cause == ENFILE) {
                (void) snprintf(error, LAZY_ERROR_SIZE, "cannot load %s: %s", soname, strerror(cause));
                return -cause;
        }

        (void) snprintf(error, LAZY_ERROR_SIZE, "cannot load %s (is it installed?): %s", soname, dlerror());
        return -ELIBACC;
}

static int resolve(const struct lazy_library *library, char error[static LAZY_ERROR_SIZE])
{
        void *handle = dlopen(library->soname, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);

        if (!handle)
                return explain(library->soname, error);

        for (const struct lazy_symbol *symbol = library->symbols; symbol->name; symbol++) {
                void *address = dlsym(handle, symbol->name);

                if (!address) {
                        (void) snprintf(error, LAZY_ERROR_SIZE, "%s has no %s", library->soname,
                                        symbol->name);
                        return -ELIBBAD;
                }
                memcpy(symbol->pointer, &address, sizeof(address));
        }
        return 0;
}

int lazy_load(struct lazy_library *library, char error[static LAZY_ERROR_SIZE])
{
        int r = 0;

        if (atomic_load(&library->loaded))
                return 0;

        LOCKED(&fork_mutex);
        if (!atomic_load(&library->loaded)) {
                r = resolve(library, error);
                atomic_store(&library->loaded, r == 0);
        }
        return r;
}

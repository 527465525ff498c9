/* SPDX-License-Identifier: Apache-2.0 */
#include "base/lazy.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include "base/error.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
        pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
        pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void guard_fork(void)
{
        (void) pthread_atfork(lock, unlock, unlock);
}

static int resolve(const char *soname, const struct lazy_symbol *symbols)
{
        void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);

        if (!library)
                return error_set(-ELIBACC, "cannot load %s (is it installed?): %s", soname, dlerror());

        for (const struct lazy_symbol *symbol = symbols; symbol->name; symbol++) {
                void *address = dlsym(library, symbol->name);

                if (!address)
                        return error_set(-ELIBBAD, "%s has no %s", soname, symbol->name);
                memcpy(symbol->pointer, &address, sizeof(address));
        }
        return 0;
}

int lazy_load(atomic_bool *loaded, const char *soname, const struct lazy_symbol *symbols)
{
        int r = 0;

        if (atomic_load(loaded))
                return 0;

        lock();
        if (!atomic_load(loaded)) {
                r = resolve(soname, symbols);
                atomic_store(loaded, r == 0);
        }
        unlock();
        return r;
}

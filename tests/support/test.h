/* SPDX-License-Identifier: Apache-2.0 */
/* cmocka, and assertions on liblamina's results. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <lamina.h>

/* Unlike cmocka's own, these tell the compiler and the analyser that a failure does not return. */
#define test_fail(...)                                                                                       \
        do {                                                                                                 \
                fail_msg(__VA_ARGS__);                                                                       \
                __builtin_abort();                                                                           \
        } while (0)

#define assert_ok(call)                                                                                      \
        do {                                                                                                 \
                int result_ = (call);                                                                        \
                if (result_ < 0)                                                                             \
                        test_fail("%s gave %d: %s", #call, result_, lamina_last_error());                    \
        } while (0)

/* The call fails with the negative errno `code`, and its message contains `cause`. */
#define assert_fails(call, code, cause)                                                                      \
        do {                                                                                                 \
                int result_ = (call);                                                                        \
                if (result_ != (code) || !strstr(lamina_last_error(), cause))                                \
                        test_fail("%s gave %d (%s), not %s (%s)", #call, result_, lamina_last_error(),       \
                                  #code, cause);                                                             \
        } while (0)
